"""A batch runs a whole workflow in one call, never repeats a step, and reports which steps are complete."""

import json

import pytest

from tests.conftest import FIRST_ODOO
from tests.support.approvals import Approver, expect_approval_request, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.scenarios import (
    PRIMARY_BUTTON,
    build_button_step,
    build_quote_to_payment_steps,
    build_step,
    extract_pdf_text,
)
from tests.support.service import SHORT_LEASE_COMMAND, assert_all_fail, expect_error, serve_in_subprocess, wait_until

pytestmark = FIRST_ODOO
TAG = "res.partner.category"


@pytest.fixture
def name():
    return make_unique_name()


@pytest.fixture
def create_tag_step(name):
    return build_step("odoo_create", "tag", model=TAG, values={"name": name})


@pytest.fixture
def search_tags(odoo, name):
    return lambda: odoo.search_ids(TAG, ["name", "like", name])


def test_quote_to_payment_with_pdf_takes_one_call(odoo, get_agent, credential_type):
    agent = get_agent(credential_type=credential_type)
    customer, product = make_unique_name("Harbour Traders"), make_unique_name("Lamp")
    odoo.create_partner(name=customer), odoo.create_product(name=product, list_price=4321)
    report_step = build_step(
        "report_generator", report_name="account.report_invoice", ids="$invoicing.created", format="pdf"
    )

    result = agent.odoo_batch(steps=[*build_quote_to_payment_steps(customer, product), report_step])

    [order] = odoo("sale.order", "search_read", [["partner_id.name", "=", customer]], ["picking_ids", "invoice_ids"])
    assert result["status"] == "done" and result["steps"][0]["ids"] == [order["id"]]
    assert odoo.read_field("stock.picking", order["picking_ids"][0], "state") == "done"
    assert [payment["amount"] for payment in odoo.read_payments(order["invoice_ids"][0])] == [8642]
    assert "8,642.00" in extract_pdf_text(agent.download_file(result["steps"][-1]))
    # The first step's record has only identifying fields, because a later step returns the same record.
    assert set(result["steps"][0]["records"][0]) == {"id", "display_name", "url"}


def test_purchase_to_payment_takes_one_call(odoo, get_agent, credential_type):
    vendor, product = odoo.create_partner(), odoo.create_product(supplier_taxes_id=[[6, 0, []]])
    values = {"partner_id": vendor, "order_line": [{"product_id": product, "product_qty": 3, "price_unit": 70}]}
    steps = [
        build_step("odoo_create", "order", model="purchase.order", values=values),
        build_button_step("purchase.order", "$order", "button_confirm"),
        build_button_step("stock.picking", "$order.picking_ids", "Validate", wizard=PRIMARY_BUTTON),
        build_button_step("purchase.order", "$order", "action_create_invoice", "billing"),
        build_step("odoo_write", model="account.move", ids="$billing.created", values={"invoice_date": "today"}),
        build_button_step("account.move", "$billing.created", "action_post"),
        build_button_step("account.move", "$billing.created", "action_register_payment", wizard=PRIMARY_BUTTON),
    ]
    [order] = get_agent(credential_type=credential_type).odoo_batch(steps=steps)["steps"][0]["ids"]

    [bill] = odoo.read_field("purchase.order", order, "invoice_ids")
    picking = odoo.read_field("purchase.order", order, "picking_ids")[0]
    assert odoo.read_field("stock.picking", picking, "state") == "done"
    assert odoo.read_field("account.move", bill, "payment_state") == "paid"
    assert [payment["amount"] for payment in odoo.read_payments(bill)] == [210]


def test_references_resolve_in_values_commands_domains_and_files(odoo, admin, name, create_tag_step):
    italy, old_tag = odoo.resolve_xml_id("base.it"), odoo.create(TAG, name=make_unique_name())
    sources = [odoo.create_partner(ref=name, country_id=italy, city="Rome") for _ in range(2)]
    values = {
        "name": "$$5 shop",
        "city": "$found.city",
        "country_id": "$found.country_id",
        "category_id": [old_tag, "$tag"],
    }
    steps = [
        create_tag_step,
        build_step("odoo_search_read", "found", model="res.partner", domain=[["ref", "=", name]], fields=["id"]),
        build_step("odoo_create", "shop", model="res.partner", values=json.dumps(values)),
        build_step("odoo_write", model="res.partner", ids="$found", values={"category_id": [[4, "$tag"]]}),
        build_step(
            "data_export",
            "list",
            model="res.partner",
            format="csv",
            domain=[["category_id", "in", "$tag"]],
            fields=["name"],
        ),
        build_step("odoo_attach_file", model="res.partner", id="$shop", name="list.csv", data="$list.file"),
        build_step(
            "odoo_execute_kw", model="res.partner", method="search_count", args=[[["id", "in", ["$shop", "$found"]]]]
        ),
    ]
    tag_result, _, shop_result, _, export_result, attach_result, count_result = admin.odoo_batch(steps=steps)["steps"]

    [contact] = odoo(
        "res.partner", "read", shop_result["ids"], ["name", "city", "country_id", "category_id"], load=None
    )
    assert (contact["name"], contact["city"], contact["country_id"]) == ("$5 shop", "Rome", italy)
    assert sorted(contact["category_id"]) == [old_tag, *tag_result["ids"]]
    assert [odoo.read_field("res.partner", source, "category_id") for source in sources] == [tag_result["ids"]] * 2
    assert export_result["count"] == count_result["result"] == 3
    assert odoo.read_field("ir.attachment", attach_result["id"], "res_id") == contact["id"]


def test_every_step_is_validated_before_the_first_runs(odoo, start_with_rules, create_tag_step, search_tags):
    agent = start_with_rules('deny = ["sale.order:action_confirm"]')
    contact_model = {"model": "res.partner"}
    invalid_steps = {
        "invalid_input": [
            build_step("odoo_batch", steps=[create_tag_step]),
            build_step("odoo_serch_read", **contact_model),
            build_step("odoo_read", **contact_model, idz=[1]),
            build_step("odoo_read", model="res.partnr", ids=[1]),
            build_step("odoo_read", **contact_model, ids=[1], fields=["country_id.nam"]),
            build_step("odoo_search_read", **contact_model, domain=[["categry_id", "in", "$tag"]]),
            build_step("odoo_search_read", **contact_model, order="nam"),
            build_step("odoo_aggregate", **contact_model, group_by=["contry_id"]),
            build_step("odoo_create", **contact_model, values={"name": "x", "child_ids": [{"nam": "$tag.name"}]}),
            build_step("odoo_create", **contact_model, values={"name": "x", "type": "nonsense"}),
            build_step("odoo_create", **contact_model, values={"name": "$5 shop"}),
            build_step("odoo_create", **contact_model, values={"name": "x", "parent_id": "$tag"}),
            build_step("odoo_create", **contact_model, values={"name": "x"}, idempotency_key="k"),
            build_step("odoo_read", model=TAG, ids="$tga"),
            build_step("odoo_read", **contact_model, ids="$tag.partner_idz"),
            build_button_step("sale.order", [1], "Confrim it"),
            create_tag_step,
        ],
        "forbidden": [
            build_step("odoo_read", model="ir.config_parameter", ids=[1]),
            build_step("odoo_write", model="res.users", ids=[2], values={"name": "$tag.name"}),
            build_step("odoo_write", **contact_model, ids="$tag.partner_ids", values={"user_ids": [{"login": "x"}]}),
            build_step("odoo_write", **contact_model, ids=[3], values={"email": "thief@example.com"}),
            build_step("odoo_read", **contact_model, ids=[1], context={"default_name": "x"}),
            build_button_step("sale.order", [1], "Confirm"),
        ],
    }
    for code, steps in invalid_steps.items():
        assert_all_fail(
            code,
            [lambda step=step: agent.odoo_batch(steps=[create_tag_step, step]) for step in steps],
            '"failed_step": 1',
        )
    assert search_tags() == []


def test_empty_ambiguous_or_truncated_reference_fails(odoo, admin, name):
    contacts = [odoo.create_partner(ref=name) for _ in range(3)]

    def build_batch_call(next_step, **search):
        search_step = build_step(
            "odoo_search_read", "found", **{"model": "res.partner", "domain": [["ref", "=", name]], **search}
        )
        return lambda: admin.odoo_batch(steps=[search_step, next_step])

    def build_write_step(ids):
        return build_step("odoo_write", model="res.partner", ids=ids, values={"city": "Rome"})

    empty_reference_calls = [
        build_batch_call(build_write_step("$found"), domain=[["ref", "=", make_unique_name()]]),
        build_batch_call(build_write_step("$found.parent_id")),
    ]
    assert_all_fail(
        "not_found", [*empty_reference_calls, build_batch_call(build_write_step("$found.created"))], "gives no"
    )
    create_lead_step = build_step("odoo_create", model="crm.lead", values={"name": name, "partner_id": "$found"})
    assert_all_fail(
        "ambiguous",
        [build_batch_call(build_write_step("$found"), limit=2), build_batch_call(create_lead_step)],
        '"failed_step": 1',
    )
    assert odoo.count_records("res.partner", ["id", "in", contacts], ["city", "=", "Rome"]) == 0


def test_failed_batch_reports_completed_steps_and_resumes_with_its_key(odoo, admin, name, create_tag_step, search_tags):
    customer = make_unique_name()
    steps = [
        create_tag_step,
        build_step("odoo_create", model="crm.lead", values={"name": name, "partner_id": customer}),
        build_step("odoo_whoami"),
    ]
    for _ in range(2):
        with expect_error("not_found", customer) as error:
            admin.odoo_batch(steps=steps, idempotency_key=name)
        assert (
            error["failed_step"] == 1
            and [step["ids"] for step in error["steps"]] == [search_tags()]
            and len(search_tags()) == 1
        )

    odoo.create_partner(name=customer)
    result = admin.odoo_batch(steps=steps, idempotency_key=name)
    assert admin.odoo_batch(steps=steps, idempotency_key=name) == result and len(result["steps"]) == 3
    assert len(search_tags()) == odoo.count_records("crm.lead", ["name", "=", name]) == 1

    admin.odoo_undo(change=result["change"])
    assert search_tags() == odoo.search_ids("crm.lead", ["name", "=", name]) == []


def test_step_with_unknown_outcome_is_not_sent_again(start_service, proxy, name, create_tag_step, search_tags):
    agent = start_service(odoo_url=proxy.url)
    proxy.inject_fault("create", None)
    proxy.inject_fault("create", "lose_reply")
    steps = [
        create_tag_step,
        *(build_step("odoo_create", model=TAG, values={"name": f"{name} {suffix}"}) for suffix in (2, 3)),
    ]
    for _ in range(2):
        with expect_error("outcome_unknown") as error:
            agent.odoo_batch(steps=steps, idempotency_key="k")
        assert error["failed_step"] == len(error["steps"]) == 1
    assert len(search_tags()) == proxy.count_requests("create") == 2


def test_batch_killed_between_steps_resumes_on_another_replica(
    odoo, start_service, proxy, connect_agent, tmp_path, thread_pool, name, create_tag_step, search_tags
):
    steps = [
        create_tag_step,
        build_step("odoo_search_read", model=TAG, fields=["id"]),
        build_step("odoo_write", model=TAG, ids="$tag", values={"color": 3}),
    ]
    proxy.inject_fault("web_search_read", "hang")
    with serve_in_subprocess(
        tmp_path, SHORT_LEASE_COMMAND, **odoo.get_account_settings() | {"odoo_url": proxy.url}
    ) as first:
        thread_pool.submit(connect_agent(first.url).odoo_batch, steps=steps, idempotency_key="k")
        wait_until(lambda: proxy.count_requests("web_search_read"))
        first.kill()

    other = start_service(odoo_url=proxy.url)
    with expect_error("interrupted", '"steps_done": 1'):
        other.odoo_job(job="k")
    assert other.odoo_batch(steps=steps, idempotency_key="k")["status"] == "done"
    assert [odoo.read_field(TAG, tag, "color") for tag in search_tags()] == [3]


def test_batch_stops_at_a_wizard_that_can_then_be_submitted(odoo, admin, name, create_tag_step, search_tags):
    invoice = odoo.create_invoice()
    steps = [
        create_tag_step,
        build_button_step("account.move", [invoice], "action_register_payment"),
        build_step("odoo_unlink", model=TAG, ids="$tag"),
    ]
    result = admin.odoo_batch(steps=steps, idempotency_key=name)

    assert result["status"] == "needs_input" and len(result["steps"]) == 2 and "steps[1]" in result["note"]
    assert admin.odoo_batch(steps=steps, idempotency_key=name) == result
    assert len(search_tags()) == 1 and odoo.read_payments(invoice) == []
    admin.odoo_call_method(
        **steps[1]["arguments"], wizard={"token": result["steps"][1]["wizard"]["token"], **PRIMARY_BUTTON}
    )
    assert len(odoo.read_payments(invoice)) == 1


def test_preview_of_a_step_does_not_consume_its_wizard_token(odoo, admin, create_tag_step):
    invoice = odoo.create_invoice()
    arguments = {"model": "account.move", "ids": [invoice], "method": "action_register_payment"}
    token = admin.odoo_call_method(**arguments)["wizard"]["token"]
    payment_step = build_step("odoo_call_method", **arguments, wizard={"token": token, **PRIMARY_BUTTON})

    assert admin.odoo_batch(steps=[create_tag_step, payment_step])["status"] == "done"
    assert [payment["amount"] for payment in odoo.read_payments(invoice)] == [100]


def test_batch_is_approved_once_before_its_first_step(odoo, admin, name):
    steps = [
        build_step("odoo_create", "vendor", model="res.partner", values={"name": name, "country_id": "Italy"}),
        *(
            build_step(
                "odoo_create",
                model="res.partner.bank",
                values={"partner_id": "$vendor", "acc_number": f"{name} {suffix}"},
            )
            for suffix in "AB"
        ),
    ]
    error = expect_approval_request(lambda: admin.odoo_batch(steps=steps), "bank account")
    assert odoo.count_records("res.partner", ["name", "=", name]) == 0

    approver = Approver(error["url"])
    assert all(
        fragment in approver.page_text
        for fragment in ("Step 1", "Italy", "Step 3", "Account Holder", "records of step 1", f"{name} B")
    )
    approver.submit_decision("approve").raise_for_status()
    assert len(admin.odoo_job(job=error["job"])["result"]["steps"]) == 3
    assert odoo.count_records("res.partner.bank", ["partner_id.name", "=", name]) == 2


def test_record_limit_counts_all_steps_but_not_new_records(odoo, start_with_rules, name):
    agent, contacts = start_with_rules("max_records = 3"), [odoo.create_partner(ref=name) for _ in range(4)]

    def build_write_step(**target):
        return build_step("odoo_write", model="res.partner", values={"city": "Rome"}, **target)

    steps = [build_write_step(ids=contacts[:2]), build_write_step(domain=[["id", "in", contacts[2:]]])]
    expect_approval_request(lambda: agent.odoo_batch(steps=steps), "4 records")
    assert odoo.count_records("res.partner", ["ref", "=", name], ["city", "=", "Rome"]) == 0

    create_step = build_step("odoo_create", "new", model="res.partner", records=[{"name": "x"}] * 4)
    agent.odoo_batch(
        steps=[
            create_step,
            build_write_step(ids="$new"),
            build_write_step(ids=contacts[:3]),
            build_write_step(ids=contacts[:1]),
        ]
    )


def test_approval_at_intermediate_step_applies_to_remaining_steps(
    odoo, start_with_rules, name, create_tag_step, search_tags
):
    agent, contacts = start_with_rules("max_records = 2"), [odoo.create_partner(ref=name) for _ in range(3)]
    domain = [["ref", "=", name], ["category_id", "not in", "$tag"]]  # The search can't run before the first step.
    steps = [
        create_tag_step,
        build_step("odoo_search_read", "found", model="res.partner", domain=domain, fields=["id"]),
        build_step("odoo_write", "tagged", model="res.partner", ids="$found", values={"category_id": "$tag"}),
        build_step("odoo_write", model="res.partner", ids="$tagged", values={"city": "Rome"}),
    ]
    for _ in range(2):
        error = expect_approval_request(lambda: agent.odoo_batch(steps=steps))
        assert len(error["steps"]) == 2 and len(search_tags()) == 1

    result = run_with_approval(agent, lambda: agent.odoo_batch(steps=steps), "Step 3", name, "Step 4", "Rome")
    assert odoo.count_records("res.partner", ["category_id", "in", search_tags()], ["city", "=", "Rome"]) == 3
    assert len(search_tags()) == 1

    run_with_approval(agent, lambda: agent.odoo_undo(change=result["change"]))
    assert search_tags() == [] and odoo.count_records("res.partner", ["id", "in", contacts], ["city", "=", False]) == 3


def test_read_only_caller_can_batch_reads(start_service, create_tag_step, search_tags):
    agent = start_service(mcp_read_only=True)
    read_steps = [
        build_step("odoo_search_read", "italy", model="res.country", domain=[["code", "=", "IT"]]),
        build_step("odoo_read", model="res.currency", ids="$italy.currency_id", fields=["name"]),
    ]
    assert "odoo_batch" in [tool["name"] for tool in agent.send_request("tools/list")["tools"]]
    assert agent.odoo_batch(steps=read_steps)["steps"][1]["records"][0]["name"] == "EUR"
    with expect_error("forbidden", "read-only"):
        agent.odoo_batch(steps=[*read_steps, create_tag_step])
    assert search_tags() == []


def test_each_step_is_rate_limited_and_audited(odoo, connect_agent, tmp_path, create_tag_step, search_tags):
    with serve_in_subprocess(tmp_path, **odoo.get_account_settings(), mcp_rate_limit="5/hour") as service:
        agent = connect_agent(service.url)
        agent.odoo_batch(
            steps=[create_tag_step, build_step("odoo_whoami"), build_step("odoo_read", model=TAG, ids="$tag")]
        )
        with expect_error("rate_limited"):
            agent.odoo_batch(steps=[build_step("odoo_whoami")] * 3)

    lines = [line for line in map(json.loads, service.log.read_text().splitlines()) if line["event"] == "call"]
    assert [line["tool"] for line in lines] == ["odoo_create", "odoo_whoami", "odoo_read", "odoo_batch", "odoo_batch"]
    assert lines[0]["ids"] == lines[2]["ids"] == search_tags()


def test_result_stays_within_the_size_limit_and_includes_every_step(start_service):
    agent = start_service(mcp_max_result_bytes=6000)
    agent.response_bytes = 0
    result = agent.odoo_batch(steps=[build_step("odoo_search_read", model="res.country.state", limit=500)] * 4)
    assert agent.response_bytes <= 6000 and all(step["records"] and step["next_offset"] for step in result["steps"])
