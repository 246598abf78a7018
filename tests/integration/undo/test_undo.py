"""Undo restores the stored values, or changes nothing and reports the conflict."""

import json
import os
import random
import time

import pytest

from app.undo import recorder
from tests.support.approvals import run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.service import expect_error

SEED = int(os.environ.get("ODOO_TEST_SEED", 1))
# Odoo updates these columns on any write, or when a lead's stage, owner or probability is set, including by an undo.
TIMESTAMP_COLUMNS = {
    "write_date",
    "write_uid",
    "date_last_stage_update",
    "day_open",
    "day_close",
    "date_automation_last",
}


def undo_change(agent, result, **arguments):
    undo_result = agent.odoo_undo(change=result["change"], **arguments)
    assert "not_stored" not in undo_result, undo_result
    return undo_result


class RandomChangeGenerator:
    """Creates records in several Odoo apps, applies seeded random changes, and reads the records' database rows."""

    def __init__(self, odoo, agent, seed):
        self.odoo, self.agent, self.random, self.name_prefix = odoo, agent, random.Random(seed), make_unique_name("W")
        self.countries = [odoo.resolve_xml_id(f"base.{code}") for code in ("it", "us", "be")]
        self.tags = [odoo.create("res.partner.category", name=make_unique_name()) for _ in range(3)]
        self.terms = odoo.search_ids("account.payment.term")[:3]
        self.company = odoo.create_partner(
            is_company=True, country_id=self.countries[1], state_id=odoo.resolve_xml_id("base.state_us_5")
        )
        child = odoo.create_partner(parent_id=self.company, email="child@example.com")
        self.contacts = [
            self.company,
            child,
            odoo.create_partner(category_id=[[6, 0, self.tags[:2]]], property_payment_term_id=self.terms[1]),
        ]
        tax = odoo.search_ids("account.tax", ["type_tax_use", "=", "sale"])[:1]
        self.products = [odoo.create_product(list_price=price, taxes_id=[[6, 0, tax]]) for price in (10, 25.5, 80)]
        self.order = odoo.create_order([1, 2, 3], partner_id=self.company)
        self.invoice = odoo.create_invoice(post=False, partner_id=self.company)
        self.lead = odoo.create("crm.lead", name="Deal", type="opportunity", partner_id=self.contacts[2])
        odoo(
            "sale.order.line",
            "write",
            self.read_line_ids("sale.order", self.order, "order_line")[:1],
            {"price_unit": 77.7},
        )

    def read_line_ids(self, model, record_id, field):
        return self.odoo.read_field(model, record_id, field)

    def read_database_state(self):
        """Return the records' database rows. Line rows omit `id`, since a recreated line has a new id."""

        def select_rows(table, condition, *ignored_columns):
            output = self.odoo.run_sql(
                f"select coalesce(json_agg(t order by id), '[]') from {table} t where {condition}"
            )
            return [
                {key: value or None for key, value in row.items() if key not in {*TIMESTAMP_COLUMNS, *ignored_columns}}
                for row in json.loads(output)
            ]

        def format_id_list(ids):
            return f"({', '.join(map(str, ids))})"

        def sort_rows(lines):
            return sorted(lines, key=lambda line: json.dumps(line, sort_keys=True))

        taxes = self.odoo.find_field_name("sale.order.line", "tax_ids", "tax_id")
        lines = self.odoo(
            "sale.order.line", "read", self.read_line_ids("sale.order", self.order, "order_line"), ["name", taxes]
        )
        tables = (
            "res_partner",
            "res_partner_category",
            "sale_order",
            "sale_order_line",
            "product_template",
            "crm_lead",
        )
        return {
            "contacts": select_rows("res_partner", f"id in {format_id_list(self.contacts)}"),
            "tags and terms": self.odoo(
                "res.partner", "read", self.contacts, ["category_id", "property_payment_term_id"]
            ),
            "products": self.odoo(
                "product.product",
                "read",
                self.products,
                ["name", "list_price", "standard_price", "taxes_id", "active", "default_code"],
            ),
            "order": select_rows("sale_order", f"id = {self.order}"),
            "order lines": sort_rows(select_rows("sale_order_line", f"order_id = {self.order}", "id", "create_date")),
            "line taxes": sorted((line["name"], line[taxes]) for line in lines),
            "invoice": select_rows("account_move", f"id = {self.invoice}", "is_manually_modified"),
            "items": sort_rows(select_rows("account_move_line", f"move_id = {self.invoice}", "id", "create_date")),
            "lead": select_rows("crm_lead", f"id = {self.lead}"),
            "counts": self.odoo.run_sql("select " + ", ".join(f"(select count(*) from {table})" for table in tables)),
        }

    def sample_values(self, candidates):
        return dict(self.random.sample(list(candidates.items()), self.random.randint(1, min(3, len(candidates)))))

    def generate_text(self):
        return f"{self.name_prefix} {self.random.randrange(10**6)}"

    def generate_price(self):
        return round(self.random.uniform(1, 500), 2)

    def generate_contact_values(self):
        rng = self.random
        tags = rng.choice(
            [rng.sample(self.tags, rng.randint(0, 3)), [[4, rng.choice(self.tags)]], [{"name": self.generate_text()}]]
        )
        return self.sample_values(
            {
                "name": self.generate_text(),
                "street": self.generate_text(),
                "email": rng.choice([None, f"{rng.randrange(999)}@example.com"]),
                "country_id": rng.choice([None, *self.countries]),
                "category_id": tags,
                "comment": f"One\n{self.generate_text()} <3",
                "active": False,
                "property_payment_term_id": rng.choice(self.terms),
                "child_ids": [{"name": self.generate_text()}],
            }
        )

    def generate_line_commands(self, model, record_id, field, quantity_field):
        rng, lines = self.random, self.read_line_ids(model, record_id, field)
        line_values = self.sample_values(
            {
                quantity_field: rng.randint(4, 9),
                "price_unit": self.generate_price(),
                "product_id": rng.choice(self.products),
                "discount": 5,
            }
        )
        commands = [{"id": lines[0], **line_values}, {"product_id": rng.choice(self.products), quantity_field: 2}]
        return rng.sample(commands + [[2, line] for line in lines[1:2]], rng.randint(1, 2))

    def apply_random_change(self):
        rng, agent = self.random, self.agent

        def build_write_call(model, ids, values):
            return lambda: agent.odoo_write(model=model, ids=ids, values=values)

        partner_values = {"partner_id": rng.choice(self.contacts)}
        order_lines = self.generate_line_commands("sale.order", self.order, "order_line", "product_uom_qty")
        invoice_lines = self.generate_line_commands("account.move", self.invoice, "invoice_line_ids", "quantity")
        product_values = {
            "list_price": self.generate_price(),
            "standard_price": self.generate_price(),
            "name": self.generate_text(),
            "taxes_id": [],
            "active": False,
        }
        lead_values = {
            "stage_id": rng.choice(self.odoo.search_ids("crm.stage")),
            "email_from": "lead@example.com",
            "expected_revenue": self.generate_price(),
            **partner_values,
        }
        contact_rows = [
            {"id": record_id, "ref": self.generate_text(), "city": self.generate_text()} for record_id in self.contacts
        ] + [{"name": self.generate_text()}]
        price_rows = [
            {"id": record_id, "list_price": self.generate_price(), "default_code": self.generate_text()}
            for record_id in self.products
        ]
        new_order = {**partner_values, "order_line": [{"product_id": record_id} for record_id in self.products]}
        return rng.choice(
            [
                build_write_call(
                    "res.partner", rng.sample(self.contacts, rng.randint(1, 2)), self.generate_contact_values()
                ),
                build_write_call("res.partner", [self.company], self.generate_contact_values()),
                build_write_call("product.product", rng.sample(self.products, 2), self.sample_values(product_values)),
                build_write_call(
                    "sale.order", [self.order], self.sample_values({**partner_values, "order_line": order_lines})
                ),
                build_write_call("sale.order", [self.order], {"order_line": order_lines}),
                build_write_call(
                    "account.move",
                    [self.invoice],
                    self.sample_values(
                        {
                            **partner_values,
                            "invoice_line_ids": invoice_lines,
                            "invoice_payment_term_id": rng.choice(self.terms),
                        }
                    ),
                ),
                build_write_call("crm.lead", [self.lead], self.sample_values(lead_values)),
                lambda: agent.odoo_create(
                    model="res.partner",
                    records=[{"name": self.generate_text(), **self.generate_contact_values()} for _ in range(2)],
                ),
                lambda: agent.odoo_create(model="sale.order", values=new_order),
                lambda: agent.odoo_create(model="product.template", values={"name": self.generate_text()}),
                lambda: agent.import_rows("res.partner", contact_rows),
                lambda: agent.import_rows("product.product", price_rows),
                lambda: agent.odoo_execute_kw(model="res.partner", method="action_archive", args=[self.contacts[1:]]),
            ]
        )()


def find_differences(before, after, path=""):
    if isinstance(before, dict):
        return [
            difference for key in before for difference in find_differences(before[key], after[key], f"{path}/{key}")
        ]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [
            difference
            for old, new in zip(before, after, strict=True)
            for difference in find_differences(old, new, path)
        ]
    return [] if before == after else [(path, before, after)]


def test_undo_of_random_changes_restores_the_database_rows(odoo, admin):
    generator = RandomChangeGenerator(odoo, admin, SEED)
    draw_count, undo_count = int(os.environ.get("ODOO_TEST_DRAWS", 14)), 0
    for _ in range(draw_count):
        before = generator.read_database_state()
        result = generator.apply_random_change()
        if "change" in result:
            undo_result = admin.odoo_undo(change=result["change"])
            assert find_differences(before, generator.read_database_state()) == [], (result, undo_result)
            assert "not_stored" not in undo_result, result
            undo_count += 1
    assert undo_count >= draw_count * 2 / 3


def test_changes_must_be_undone_in_reverse_order(odoo, admin):
    created = admin.odoo_create(model="res.partner", values={"name": make_unique_name(), "city": "Rome"})
    target = {"model": "res.partner", "ids": created["ids"]}
    first, second = (admin.odoo_write(**target, values={"city": city}) for city in ("Milan", "Turin"))

    for earlier_change in (created, first):
        with expect_error("rejected", "Nothing was undone", "Turin"):
            undo_change(admin, earlier_change)
    preview = undo_change(admin, second, dry_run=True)
    assert [(change["before"], change["after"]) for change in preview["changes"]] == [
        ({"city": "Turin"}, {"city": "Milan"})
    ]
    assert odoo.read_field("res.partner", created["ids"][0], "city") == "Turin"

    assert undo_change(admin, second) == undo_change(admin, first) == {"restored": {"res.partner": 1}}
    assert undo_change(admin, created) == {"deleted": {"res.partner": 1}}
    assert odoo.count_records("res.partner", ["id", "in", created["ids"]]) == 0
    with expect_error("rejected", "undone already"):
        undo_change(admin, created)


def test_conflict_blocks_undo_and_later_write_to_another_field_is_preserved(odoo, admin):
    contacts = [odoo.create_partner(ref="old") for _ in range(3)]
    result = admin.odoo_write(model="res.partner", ids=contacts, values={"ref": "new"})
    odoo("res.partner", "write", contacts[:1], {"city": "Rome"})

    with odoo.override_values("res.partner", contacts[1], ref="theirs"), expect_error("rejected") as error:
        undo_change(admin, result)
    assert [(conflict["id"], conflict["field"], conflict["found"]) for conflict in error["conflicts"]] == [
        (contacts[1], "ref", "theirs")
    ]
    assert odoo.count_records("res.partner", ["id", "in", contacts], ["ref", "=", "new"]) == 3

    undo_change(admin, result)
    assert odoo.count_records("res.partner", ["id", "in", contacts], ["ref", "=", "old"]) == 3
    assert odoo.read_field("res.partner", contacts[0], "city") == "Rome"


def test_undo_of_create_is_rejected_after_later_changes(odoo, admin):
    def create_record(model, **values):
        result = admin.odoo_create(model=model, values=values)
        return result, result["ids"][0]

    def create_order():
        return create_record(
            "sale.order", partner_id=odoo.create_partner(), order_line=[{"product_id": odoo.create_product()}]
        )

    (edited, contact), (used, customer) = (create_record("res.partner", name=make_unique_name()) for _ in range(2))
    (confirmed, order), (extended, extended_order) = create_order(), create_order()
    odoo("res.partner", "write", [contact], {"phone": "123"})
    odoo.create("crm.lead", name="x", type="opportunity", partner_id=customer)
    odoo("sale.order", "action_confirm", [order])
    odoo.create("sale.order.line", order_id=extended_order, product_id=odoo.create_product())

    for result, cause in ((edited, "phone"), (used, "crm.lead"), (confirmed, "state"), (extended, "order_line")):
        with expect_error("rejected", "Nothing was undone", cause):
            undo_change(admin, result)


def test_tasks_archived_before_their_project_stay_archived(odoo, admin):
    project = odoo.create("project.project", name=make_unique_name())
    tasks = [odoo.create("project.task", name="x", project_id=project, active=active) for active in (True, False)]
    undo_change(admin, admin.odoo_write(model="project.project", ids=[project], values={"active": False}))
    assert [odoo.read_field("project.task", task, "active") for task in tasks] == [True, False]


def test_undo_reverts_translation_image_and_attachment(odoo, admin, get_agent):
    product, italian = odoo.create_product(name="Chair"), get_agent("italian")
    odoo("product.product", "write", [product], {"name": "Sedia"}, context={"lang": "it_IT"})
    undo_change(italian, italian.odoo_write(model="product.product", ids=[product], values={"name": "Poltrona"}))
    names = [
        odoo("product.product", "read", [product], ["name"], context={"lang": lang})[0]["name"]
        for lang in ("en_US", "it_IT")
    ]
    assert names == ["Chair", "Sedia"]

    image = odoo.read_field("res.partner", 1, "image_128")
    contact = odoo.create_partner(image_1920=image)
    stored_image = odoo.read_field("res.partner", contact, "image_1920")
    undo_change(admin, admin.odoo_write(model="res.partner", ids=[contact], values={"image_1920": None}))
    assert odoo.read_field("res.partner", contact, "image_1920") == stored_image

    attachment = admin.odoo_attach_file(model="res.partner", id=contact, name="a.txt", text="x")
    undo_change(admin, attachment)
    assert odoo.search_ids("ir.attachment", ["id", "=", attachment["id"]]) == []


def test_undo_of_irreversible_change_is_rejected_with_the_reason(odoo, admin):
    company = odoo.create_partner(is_company=True)
    child = odoo.create_partner(parent_id=company)
    results = {
        "deleted res.partner": admin.odoo_unlink(model="res.partner", ids=[odoo.create_partner()]),
        "action_confirm": admin.odoo_call_method(
            model="sale.order", ids=[odoo.create_order()], method="action_confirm"
        ),
        "message": admin.odoo_post_message(model="res.partner", id=company, body="Hello"),
        "It deleted res.partner": admin.odoo_write(
            model="res.partner", ids=[company], values={"child_ids": [[2, child]]}
        ),
    }
    for cause, result in results.items():
        with expect_error("rejected", "can't be undone", cause):
            undo_change(admin, result)


def test_undo_is_scoped_to_the_caller_and_checked_by_the_policy(odoo, start_service, start_with_rules):
    agent = start_service()
    created = agent.odoo_create(model="res.partner", values={"name": make_unique_name()})
    with expect_error("not_found"):
        undo_change(start_service(user="sales"), created)
    with expect_error("forbidden", "res.partner:unlink"):
        undo_change(start_with_rules('deny = ["res.partner:unlink"]'), created)

    limited_agent, name = start_with_rules("max_records = 2"), make_unique_name()
    imported = limited_agent.import_rows("res.partner", [{"name": name}] * 3)
    assert run_with_approval(limited_agent, lambda: undo_change(limited_agent, imported), "Delete: 3", name) == {
        "deleted": {"res.partner": 3}
    }
    assert odoo.count_records("res.partner", ["name", "=", name]) == 0


def test_undo_of_bulk_create_detects_later_writes_by_write_date(odoo, admin, monkeypatch):
    monkeypatch.setattr(recorder, "BULK_CREATE_THRESHOLD", 3)
    name = make_unique_name()
    unmodified, modified = (admin.import_rows("res.partner", [{"name": name}] * 3) for _ in range(2))
    odoo.run_sql(f"update res_partner set write_date = write_date + interval '5 s' where id = {modified['ids'][1]}")

    with expect_error("rejected", "changed since"):
        undo_change(admin, modified)
    undo_change(admin, unmodified)
    assert sorted(odoo.search_ids("res.partner", ["name", "=", name])) == modified["ids"]


def test_change_over_the_undo_log_limit_is_reported_as_irreversible(odoo, start_with_rules):
    admin = start_with_rules('open = ["res.partner:without_undo"]')
    contact = odoo.create_partner(street2="x" * 5_000_000)
    result = admin.odoo_execute_kw(model="res.partner", method="write", args=[[contact], {"street2": "y" * 5_000_000}])
    odoo("res.partner", "unlink", [contact])
    assert "can't be undone" in result["note"] and "8 MiB" in result["note"]
    with expect_error("rejected", "too large"):
        undo_change(admin, result)


@pytest.mark.parametrize("user", ["admin", "sales"])
def test_undo_of_create_is_rejected_if_the_record_has_dependents(odoo, get_agent, user):
    agent, owner = get_agent(user), odoo.search_ids("res.users", ["login", "=", user])[0]
    later_changes = [
        (
            "res.partner",
            lambda new_id: odoo.create_attachment("contract.pdf", b"x", res_model="res.partner", res_id=new_id),
        ),
        ("res.partner", lambda new_id: odoo("res.partner", "message_post", [new_id], body="x", message_type="comment")),
        ("crm.tag", lambda new_id: odoo.create("crm.lead", name="x", user_id=owner, tag_ids=[[4, new_id]])),
    ]
    if user == "admin":
        later_changes += [
            ("account.payment.term", lambda new_id: odoo.create_order(payment_term_id=new_id)),
            ("product.product", lambda new_id: odoo("product.product", "write", [new_id], {"list_price": 77})),
            ("product.template", lambda new_id: odoo("product.template", "write", [new_id], {"default_code": "X"})),
            (
                "product.template",
                lambda new_id: odoo.create(
                    "product.supplierinfo",
                    product_tmpl_id=new_id,
                    **{odoo.select_by_version(16, "partner_id", "name"): 1},
                ),
            ),
        ]
    results = [agent.odoo_create(model=model, values={"name": make_unique_name()}) for model, _ in later_changes]
    # Undo treats a dependent record whose timestamps equal the record's `create_date` as part of the same create.
    time.sleep(1)
    for (_, make_later_change), result in zip(later_changes, results, strict=True):
        make_later_change(result["ids"][0])
        with expect_error("rejected", "Nothing was undone"):
            undo_change(agent, result)


def test_undo_deletes_new_documents_with_their_components(odoo, admin):
    vendor, product = odoo.create_partner(), odoo.create_product()
    values_by_model = {
        "purchase.order": {"partner_id": vendor, "order_line": [{"product_id": product}]},
        "account.move": {
            "move_type": "out_invoice",
            "partner_id": vendor,
            "invoice_line_ids": [{"product_id": product}],
        },
        "mrp.production": {
            "product_id": odoo.read_field(
                "mrp.bom", odoo.search_ids("mrp.bom", ["type", "=", "normal"])[0], "product_tmpl_id"
            )[1]
        },
        "product.product": {"name": make_unique_name()},
        "project.task": {"name": make_unique_name()},
        "crm.lead": {"name": make_unique_name()},
        "hr.employee": {"name": make_unique_name()},
        "calendar.event": {"name": make_unique_name(), "start": "2031-01-01T10:00Z", "stop": "2031-01-01T11:00Z"},
    }
    for model, values in values_by_model.items():
        result = admin.odoo_create(model=model, values=values)
        undo_change(admin, result)
        assert odoo.count_records(model, ["id", "in", result["ids"]]) == 0, model


def test_undo_restores_move_demand_without_writing_computed_quantity(odoo, admin):
    order = odoo.create_order([5])
    odoo("sale.order", "action_confirm", [order])
    odoo(
        "stock.picking",
        "copy",
        odoo.read_field("sale.order", order, "picking_ids"),
        {"origin": (origin := make_unique_name())},
    )
    [move] = odoo.search_ids("stock.move", ["picking_id.origin", "=", origin])
    undo_change(admin, admin.odoo_write(model="stock.move", ids=[move], values={"product_uom_qty": 9}))
    assert (
        odoo.read_field("stock.move", move, "product_uom_qty"),
        odoo.read_field("stock.move", move, "product_qty"),
    ) == (5, 5)


def test_write_that_creates_variants_is_reported_as_irreversible(odoo, admin):
    colour = odoo.create(
        "product.attribute", name=make_unique_name(), value_ids=[[0, 0, {"name": name}] for name in "AB"]
    )
    line = {"attribute_id": colour, "value_ids": odoo.read_field("product.attribute", colour, "value_ids")}
    template = odoo.create("product.template", name=make_unique_name())
    result = admin.odoo_write(model="product.template", ids=[template], values={"attribute_line_ids": [line]})
    assert "can't be undone" in result["note"]
    with expect_error("rejected", "variants"):
        undo_change(admin, result)
