"""Normalization and validation of tool arguments, in the forms that agents send."""

import json

import pytest

from tests.support.service import expect_error

SEARCH_ARGUMENTS = {"model": "res.partner", "domain": [["is_company", "=", True]], "fields": ["id", "name"]}


def test_basic_reads_work_with_every_credential_type(odoo, get_agent, credential_type):
    agent = get_agent("admin", credential_type)
    limited_result = agent.odoo_execute_kw(
        model="res.partner", method="search_read", args=[[], ["id", "name"]], kwargs={"limit": 10}
    )
    assert limited_result == {"result": odoo("res.partner", "search_read", [], ["id", "name"], limit=10)}

    default_result = agent.odoo_execute_kw(model="res.partner", method="search_read")
    assert (
        0 < len(default_result["result"]) <= 50
        and "default" in default_result["note"]
        and len(json.dumps(default_result)) < 15_000
    )

    companies = agent.odoo_search_read(**SEARCH_ARGUMENTS)
    expected = odoo("res.partner", "search_read", SEARCH_ARGUMENTS["domain"], ["name"], order="id desc")
    assert (companies["records"], companies["total"]) == (expected[:50], len(expected))


@pytest.mark.parametrize(
    "raw_arguments",
    [
        SEARCH_ARGUMENTS,
        SEARCH_ARGUMENTS | {"toolCallId": "call_1", "sessionId": "s", "action": "sendMessage", "chatInput": "hi"},
        {"arguments": json.dumps(SEARCH_ARGUMENTS)},
        {"arguments": SEARCH_ARGUMENTS, "toolCallId": "call_1", "whatever": [1]},
        {"arguments": {"arguments": SEARCH_ARGUMENTS}},
        {"arguments": SEARCH_ARGUMENTS | {"domain": "[('is_company', '=', True)]", "fields": '["id", "name"]'}},
        {"arguments": SEARCH_ARGUMENTS | {"domain": ["is_company", "=", True], "fields": "id, name"}},
        {"arguments": SEARCH_ARGUMENTS | {"domain": [[["is_company", "==", "true"]]], "limit": "50"}},
        {"arguments": SEARCH_ARGUMENTS | {"limit": 0, "offset": None, "order": "", "context": []}},
    ],
)
def test_lenient_argument_forms_return_same_result(admin, raw_arguments):
    assert admin.call_tool("odoo_search_read", raw_arguments) == admin.odoo_search_read(**SEARCH_ARGUMENTS)


def test_empty_parameters_use_defaults(any_agent):
    result = any_agent.odoo_search_read(model="res.country", fields=[], limit=0, order="")
    assert len(result["records"]) == result["next_offset"] == 50
    assert set(result["records"][0]) == {"id", "name", "code"}


@pytest.mark.parametrize(
    ("overrides", "expected_hint"),
    [
        ({"fields": ["emial"]}, "email"),
        ({"fields": ["country_id.cod"]}, "code"),
        ({"fields": ["name.first"]}, "not a relation"),
        ({"domain": [["emial", "=", "x"]]}, "email"),
        ({"order": "nmae desc"}, "name"),
        ({"order": "name; drop table"}, "order"),
        ({"model": "res.partnr"}, "res.partner"),
        ({"model": "../../web/login"}, "Unknown model"),
        ({"domian": []}, "domain"),
        ({"domain": True}, "domain"),
        ({"domain": False}, "domain"),
        ({"domain": "is a company"}, "domain"),
        ({"domain": {"is_company": True}}, "domain"),
        ({"domain": ["|", ["id", "=", 1]]}, "lacks a condition"),
        ({"domain": [["id", "=", 1], "or", ["id", "=", 2]]}, "'or'"),
        ({"domain": [["name", "contains", "a"]]}, "ilike"),
        ({"domain": [["type", "=", "invoce"]]}, "invoice"),
        ({"domain": [["create_date", ">", "last week"]]}, "not a date"),
        ({"limit": 1001}, "1000"),
        ({"limit": -1}, "limit"),
        ({"context": {"tz": "Rome"}}, "Europe/Rome"),
        ({"context": {"lang": "xx_XX"}}, "en_US"),
    ],
)
def test_invalid_argument_error_includes_hint(get_agent, credential_type, overrides, expected_hint):
    with expect_error("invalid_input", expected_hint):
        get_agent("sales", credential_type).odoo_search_read(**SEARCH_ARGUMENTS | overrides)


def test_parameter_outside_wrapper_is_rejected(admin):
    with expect_error("invalid_input", "domain"):
        admin.call_tool("odoo_search_read", {"arguments": {"model": "res.partner"}, "domain": [["id", "=", 1]]})


def test_field_of_older_version_suggests_replacement(odoo, any_agent):
    model, old_field, new_field = odoo.select_by_version(
        19, ("res.partner", "mobile", "phone"), ("account.move", "type", "move_type")
    )
    with expect_error("invalid_input", new_field):
        any_agent.odoo_search_read(model=model, fields=[old_field])


@pytest.mark.parametrize("ids", [1, ["1"], "1", "[1]", [1, 1]])
def test_ids_are_coerced_to_list(admin, ids):
    assert [record["id"] for record in admin.odoo_read(model="res.partner", ids=ids, fields=["name"])["records"]] == [1]


@pytest.mark.parametrize("ids", [[True], True, [], [1.5], [0], ["one"], None, [2**40]])
def test_invalid_ids_are_rejected(admin, ids):
    with expect_error("invalid_input", "ids"):
        admin.odoo_unlink(model="res.partner", ids=ids)


def test_parameter_in_args_and_kwargs_must_be_equal(admin):
    assert admin.execute_kw(
        "res.partner", "search_read", [["id", "=", 1]], ["id"], domain=[["id", "=", 1]], fields=["id"]
    ) == [{"id": 1}]
    with expect_error("invalid_input", "args", "kwargs", "name", "email"):
        admin.execute_kw("res.partner", "search_read", [], ["name"], fields=["email"])


@pytest.mark.parametrize(
    ("method", "args", "corrected_call"),
    [
        ("read", [1, 2, 3], '"args":[[1,2,3]]'),
        ("unlink", [1, 2], '"args":[[1,2]]'),
        ("read_group", [{"domain": [], "fields": ["color"], "groupby": ["type"]}], '"kwargs":{"domain":[]'),
        ("search_read", [[], {"limit": 1}], '"kwargs":{"limit":1}'),
        ("search", [["id", ">", 1], ["id", "<", 5]], '"args":[[["id",">",1],["id","<",5]]]'),
    ],
)
def test_misplaced_arguments_error_includes_corrected_call(admin, method, args, corrected_call):
    with expect_error("invalid_input", corrected_call):
        admin.execute_kw("res.partner", method, *args)


def test_unknown_method_error_suggests_buttons(odoo, get_agent, credential_type):
    agent, order = get_agent("sales", credential_type), odoo.create_order(user_id=False)
    with expect_error("invalid_input", "Did you mean: Confirm?"):
        agent.odoo_call_method(model="sale.order", method="confirm_order", ids=[order])
    with expect_error("invalid_input", "Did you mean: Confirm?"):
        agent.execute_kw("sale.order", "confirm_order", [order])


def test_positional_arguments_are_passed_to_business_method(odoo, get_agent, credential_type):
    agent, lead, partner = (
        get_agent("admin", credential_type),
        odoo.create("crm.lead", name="Lead"),
        odoo.create_partner(),
    )
    assert agent.execute_kw("crm.lead", "message_subscribe", [lead], [partner]) is True
    assert partner in odoo.read_field("crm.lead", lead, "message_partner_ids")
    result = agent.execute_kw("res.partner", "find_or_create", "positional@example.com")
    assert str(odoo.search_ids("res.partner", ["email", "=", "positional@example.com"])[0]) in str(result)


def test_execute_kw_returns_odoo_result_formats(odoo, get_agent, credential_type):
    agent = get_agent("admin", credential_type)
    partner_id = agent.execute_kw("res.partner", "create", {"name": "One"})
    assert odoo.read_field("res.partner", partner_id, "name") == "One"
    assert agent.execute_kw("res.partner", "write", [partner_id], {"ref": "R"}) is True
    fields = ["email", "country_id", "create_date", "ref"]
    assert agent.execute_kw("res.partner", "read", [partner_id], fields) == odoo(
        "res.partner", "read", [partner_id], fields
    )
    for method, args in [("search_count", [[]]), ("name_search", ["Azure"]), ("default_get", [["type"]])]:
        assert agent.execute_kw("res.partner", method, *args) == odoo("res.partner", method, *args)
    grouped = agent.execute_kw("res.partner", "read_group", [["id", "=", partner_id]], ["color:sum"], ["type"])
    assert grouped[0]["type_count"] == 1
    partner_ids = agent.execute_kw("res.partner", "create", [{"name": "Two"}, {"name": "Three"}])
    assert agent.execute_kw("res.partner", "unlink", [partner_id, *partner_ids]) is True
    assert odoo.count_records("res.partner", ["id", "in", [partner_id, *partner_ids]]) == 0
