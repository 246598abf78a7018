"""Input values of every field type are validated before a write, and compared with the stored values afterwards."""

import random

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import assert_all_fail, expect_error

RENTAL_MODEL = "sandbox.rental"
PROPERTY_DEFINITIONS = [
    {"name": "aa11", "string": "Colour", "type": "selection", "selection": [["r", "Red"], ["b", "Blue"]]},
    {"name": "bb22", "string": "Seats", "type": "integer"},
    {"name": "cc33", "string": "Origin", "type": "many2one", "comodel": "res.country"},
]


@pytest.fixture
def team(odoo):
    if odoo.version < 16:
        pytest.skip("properties need Odoo 16")
    return odoo.create("crm.team", name=make_unique_name(), lead_properties_definition=PROPERTY_DEFINITIONS)


@pytest.fixture
def lead(odoo, team):
    values = {"aa11": "r", "bb22": 4, "cc33": odoo.resolve_xml_id("base.fr")}
    return odoo.create("crm.lead", name=make_unique_name(), team_id=team, lead_properties=values)


def read_property_values(odoo, lead):
    values = [entry.get("value") for entry in odoo.read_field("crm.lead", lead, "lead_properties")]
    return [value[1] if isinstance(value, list) else value for value in values]


@pytest.mark.parametrize("tool", ["odoo_write", "odoo_execute_kw", "data_import"])
def test_value_that_odoo_discards_is_reported_as_not_stored(odoo, admin, tool):
    rental = odoo.create(RENTAL_MODEL, plate="AB 1")
    values = {"plate": "CD 2", "name": "Kept"}
    result = {
        "odoo_write": lambda: admin.odoo_write(model=RENTAL_MODEL, ids=[rental], values=values),
        "odoo_execute_kw": lambda: admin.odoo_execute_kw(model=RENTAL_MODEL, method="write", args=[[rental], values]),
        "data_import": lambda: admin.import_rows(RENTAL_MODEL, [{"id": rental, **values}]),
    }[tool]()
    assert result["not_stored"] == [
        {"model": RENTAL_MODEL, "id": rental, "field": "plate", "given": "CD 2", "stored": "AB 1"}
    ]


def test_rounding_and_formatting_are_not_reported(odoo, admin):
    contact = {"name": make_unique_name(), "website": "example.com", "comment": "a <b>note", "country_id": "Belgium"}
    assert "not_stored" not in admin.odoo_create(model="res.partner", values=contact | {"phone": "0470 12 34 56"})
    assert "not_stored" not in admin.odoo_create(model="product.template", values={"name": "x", "list_price": 1.2345})


def test_variant_prices_overwritten_through_the_template_are_reported(odoo, admin):
    sizes = [[0, 0, {"name": size}] for size in "SML"]
    attribute = odoo.create("product.attribute", name=make_unique_name(), value_ids=sizes)
    line = {
        "attribute_id": attribute,
        "value_ids": [[6, 0, odoo.read_field("product.attribute", attribute, "value_ids")]],
    }
    template = odoo.create("product.template", name=make_unique_name(), attribute_line_ids=[[0, 0, line]])
    variants = odoo.search_ids("product.product", ["product_tmpl_id", "=", template], order="id")
    rows = [{"id": variant, "lst_price": price} for variant, price in zip(variants, (10, 20, 30), strict=True)]
    result = admin.import_rows("product.product", rows)
    prices = [odoo.read_field("product.product", variant, "lst_price") for variant in variants]
    overwritten_prices = [
        (row["id"], row["lst_price"], price)
        for row, price in zip(rows, prices, strict=True)
        if price != row["lst_price"]
    ]
    assert len(overwritten_prices) == 2
    assert [(entry["id"], entry["given"], entry["stored"]) for entry in result["not_stored"]] == overwritten_prices


def generate_values(rng, odoo):
    """Return a random model and three dicts of values. Onchanges, computed fields or `write` overwrite some values."""
    countries = [odoo.resolve_xml_id(f"base.{code}") for code in ("us", "it")]
    choices = {
        RENTAL_MODEL: {
            "vehicle": ["bike", "van"],
            "rate": [0, 7.5],
            "days": [2, 45],
            "deposit": [0, 9],
            "plate": ["A", "B"],
        },
        "res.partner": {
            "country_id": countries,
            "state_id": [odoo.resolve_xml_id("base.state_us_5"), False],
            "parent_id": [odoo.create_partner(is_company=True, city="Gent", vat="BE0477472701"), False],
            "city": ["Rome", "Oslo"],
            "type": ["contact", "delivery"],
            "is_company": [True, False],
        },
        "crm.lead": {
            "probability": [0, 37.5],
            "stage_id": [odoo.resolve_xml_id(f"crm.stage_lead{number}") for number in (1, 2, 3)],
            "partner_id": [odoo.create_partner(city="Gent", function="Buyer"), False],
            "city": ["Rome", False],
            "function": ["Boss", False],
            "country_id": countries,
        },
        "product.template": {
            odoo.find_field_name("product.template", "detailed_type", "type"): ["consu", "service"],
            "tracking": ["none", "lot"],
            "sale_ok": [True, False],
            "invoice_policy": ["order", "delivery"],
            "list_price": [0, 12.25],
        },
    }
    model = rng.choice(list(choices))
    fields = choices[model]
    return model, [{name: rng.choice(fields[name]) for name in rng.sample(list(fields), 3)} for _ in range(3)]


@pytest.mark.parametrize("seed", range(16))
def test_random_input_value_is_stored_or_reported(odoo, admin, seed):
    model, (create_values, write_values, import_values) = generate_values(random.Random(seed), odoo)

    def assert_differences_reported(result, record_id, values):
        [row] = odoo(model, "read", [record_id], list(values), load=None)
        differences = {name: row[name] or None for name, value in values.items() if row[name] != value}
        assert {entry["field"] for entry in result.get("not_stored", ())} == differences.keys(), (model, values, row)

    created = admin.odoo_create(model=model, values={"name": make_unique_name(), **create_values})
    [record_id] = created["ids"]
    assert_differences_reported(created, record_id, create_values)
    assert_differences_reported(
        admin.odoo_write(model=model, ids=[record_id], values=write_values), record_id, write_values
    )
    assert_differences_reported(
        admin.import_rows(model, [{"id": record_id, **import_values}], clear_blanks=True), record_id, import_values
    )


def test_write_by_property_name_or_label_preserves_other_properties(odoo, admin, lead):
    changes = {
        ("b", 4, "France"): {"lead_properties": {"Colour": "Blue"}},
        ("b", 5, "France"): {"lead_properties": {"bb22": 5}},
        ("b", 5, "Italy"): {"lead_properties.origin": "Italy"},
        ("r", 5, "Italy"): {"lead_properties": [{"name": "aa11", "value": "r"}]},
    }
    for expected, values in changes.items():
        assert "not_stored" not in admin.odoo_write(model="crm.lead", ids=[lead], values=values)
        assert read_property_values(odoo, lead) == list(expected)
    admin.import_rows("crm.lead", [{"id": lead, "lead_properties.Seats": 9}])
    assert read_property_values(odoo, lead) == ["r", 9, "Italy"]


def test_invalid_property_is_rejected(odoo, admin, lead):
    def build_write_call(values):
        return lambda: admin.odoo_write(model="crm.lead", ids=[lead], values={"lead_properties": values})

    assert_all_fail(
        "invalid_input",
        [
            build_write_call({"Size": 1}),
            build_write_call({"Seats": "many"}),
            build_write_call({"Colour": "Green"}),
            build_write_call(5),
        ],
    )
    assert_all_fail("not_found", [build_write_call({"Origin": "Atlantis"}), build_write_call({"Origin": 999999})])
    assert read_property_values(odoo, lead) == ["r", 4, "France"]


def test_property_can_be_read_searched_and_grouped(odoo, admin, lead, team):
    if odoo.version < 17:
        pytest.skip("Odoo 16 can't search or group by a property")
    team_condition = ["team_id", "=", team]
    result = admin.odoo_search_read(
        model="crm.lead",
        domain=[team_condition, ["lead_properties.Colour", "=", "Red"]],
        fields=["lead_properties.Seats"],
    )
    assert result["records"] == [{"id": lead, "lead_properties.Seats": 4}]
    assert admin.search_ids("crm.lead", [team_condition, ["lead_properties.Colour", "=", "Blue"]]) == []
    [group] = admin.odoo_aggregate(model="crm.lead", domain=[team_condition], group_by=["lead_properties.Colour"])[
        "groups"
    ]
    assert group["lead_properties.Colour"] == "r"


def test_property_definition_change_is_checked_as_a_write_to_its_parent(odoo, start_with_rules, lead, team):
    agent = start_with_rules('deny = ["crm.team:write"]')
    values = {"lead_properties": [{"name": "zz99", "string": "New", "type": "char", "definition_changed": True}]}
    with expect_error("forbidden", "crm.team"):
        agent.odoo_write(model="crm.lead", ids=[lead], values=values)
    with expect_error("forbidden", "crm.team"):
        agent.execute_kw("crm.lead", "write", [lead], values)
    assert len(odoo.read_field("crm.team", team, "lead_properties_definition")) == len(PROPERTY_DEFINITIONS)


def test_analytic_distribution_accepts_names_and_rejects_unknown_accounts(odoo, admin):
    if odoo.version < 16:
        pytest.skip("analytic distributions need Odoo 16")
    name, plan = make_unique_name(), odoo.create("account.analytic.plan", name=make_unique_name())
    account = odoo.create("account.analytic.account", name=name, plan_id=plan)
    [line] = odoo.read_field("account.move", odoo.create_bill(post=False), "invoice_line_ids")

    def write_distribution(value):
        return admin.odoo_write(model="account.move.line", ids=[line], values={"analytic_distribution": value})

    assert "not_stored" not in write_distribution({name: 100})
    assert_all_fail(
        "not_found", [lambda: write_distribution({"999999": 100}), lambda: write_distribution({"No such account": 100})]
    )
    assert_all_fail(
        "invalid_input", [lambda: write_distribution({name: "half"}), lambda: write_distribution([account])]
    )
    assert odoo.read_field("account.move.line", line, "analytic_distribution") == {str(account): 100}


def test_reference_field_requires_an_existing_record(odoo, admin):
    rental = odoo.create(RENTAL_MODEL)

    def build_write_call(value):
        return lambda: admin.odoo_write(model=RENTAL_MODEL, ids=[rental], values={"subject": value})

    build_write_call("res.country,Italy")()
    assert_all_fail(
        "not_found", [build_write_call("res.country,999999"), build_write_call("res.partner,Nobody at all")]
    )
    assert_all_fail("invalid_input", [build_write_call("crm.lead,1"), build_write_call("Italy"), build_write_call(5)])
    assert odoo.read_field(RENTAL_MODEL, rental, "subject") == f"res.country,{odoo.resolve_xml_id('base.it')}"
