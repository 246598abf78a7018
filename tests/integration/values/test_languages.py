"""Names, labels, headers and buttons are resolved in the user's language and in English."""

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import expect_error


@pytest.fixture
def italian_agent(get_agent):
    """An agent whose Odoo user has the language `it_IT`."""
    return get_agent("italian")


@pytest.mark.parametrize("country", ["Italy", "Italia"])
def test_record_name_resolves_in_both_languages(odoo, italian_agent, country):
    [lead] = italian_agent.odoo_create(model="crm.lead", values={"name": make_unique_name(), "country_id": country})[
        "ids"
    ]
    assert odoo.read_field("crm.lead", lead, "country_id")[0] == odoo.resolve_xml_id("base.it")
    assert italian_agent.search_ids("crm.lead", [["id", "=", lead], ["country_id", "=", country]]) == [lead]


def test_english_selection_label_and_activity_type_resolve(odoo, italian_agent):
    [lead] = italian_agent.odoo_create(model="crm.lead", values={"name": make_unique_name(), "priority": "Very High"})[
        "ids"
    ]
    activity = italian_agent.odoo_schedule_activity(model="crm.lead", id=lead, summary="x", activity_type="Call")
    assert odoo.read_field("mail.activity", activity["id"], "activity_type_id")[1] == "Call"
    assert odoo.read_field("crm.lead", lead, "priority") == "3"


def test_english_button_label_resolves(odoo, italian_agent):
    order = odoo.create_order()
    italian_agent.odoo_call_method(model="sale.order", ids=[order], method="Confirm")
    assert "wizard" in italian_agent.odoo_call_method(model="sale.order", ids=[order], method="Create Invoice")


@pytest.mark.parametrize("header", ["Opportunity,Country", "Opportunità,Country"])
def test_import_header_matches_in_both_languages(odoo, italian_agent, header):
    name = make_unique_name()
    italian_agent.data_import(model="crm.lead", format="csv", data=f"{header}\n{name},Spain\n")
    assert odoo.count_records("crm.lead", ["name", "=", name], ["country_id", "=", odoo.resolve_xml_id("base.es")]) == 1


def test_newly_activated_language_is_accepted(odoo, start_service):
    agent = start_service()
    [dutch] = odoo.search_ids("res.lang", ["code", "=", "nl_NL"], context={"active_test": False})
    read_arguments = {"model": "res.country", "ids": [1], "fields": ["code"], "context": {"lang": "nl_NL"}}
    with expect_error("invalid_input", "nl_NL"):
        agent.odoo_read(**read_arguments)
    with odoo.override_values("res.lang", dutch, active=True):
        assert agent.odoo_read(**read_arguments)["records"]


def test_write_note_names_affected_language_or_company(odoo, italian_agent, start_service):
    product = odoo.create_product()
    assert (
        "it_IT only"
        in italian_agent.odoo_write(model="product.product", ids=[product], values={"name": "Sedia"})["note"]
    )
    odoo.create("res.company", name=make_unique_name("Company"))
    result = start_service().odoo_write(model="product.product", ids=[product], values={"standard_price": 5})
    assert "company 1 only" in result["note"]


def test_odoo_renders_barcode_as_png(odoo):
    type_parameter = odoo.select_by_version(15, "barcode_type", "type")
    response = odoo.http.get(
        "/report/barcode/", params={type_parameter: "Code128", "value": "WH/OUT/1"}, follow_redirects=True
    )
    assert response.content.startswith(b"\x89PNG")


def test_empty_search_notes_matches_in_english(odoo, italian_agent):
    search_arguments = {"model": "res.country", "domain": [["name", "=", "Germany"]], "fields": ["code"]}
    empty_result = italian_agent.odoo_search_read(**search_arguments)
    assert empty_result["records"] == [] and "1 record matches in English" in empty_result["note"]
    assert italian_agent.odoo_search_read(**search_arguments, context={"lang": "en_US"})["records"][0]["code"] == "DE"
    assert "note" not in italian_agent.odoo_search_read(
        **search_arguments | {"domain": [["name", "=", make_unique_name()]]}
    )


def test_list_models_returns_models_matching_most_search_terms(italian_agent):
    assert "sandbox.rental" in italian_agent.odoo_list_models(search="noleggio rental")["models"]
    assert "sale.order" not in italian_agent.odoo_list_models(search="sale order line")["models"]
    assert italian_agent.odoo_list_models(search=make_unique_name().split()[1])["models"] == {}
