"""The approval of a batch applies only to the records and values that the approval page displayed."""

from functools import partial

import pytest

from tests.conftest import FIRST_ODOO
from tests.support.approvals import Approver, expect_approval_request, extract_page_text, run_with_approval
from tests.support.odoo import make_unique_name
from tests.support.scenarios import build_button_step, build_quote_to_payment_steps, build_step

pytestmark = FIRST_ODOO
CONTACT, BANK_ACCOUNT = "res.partner", "res.partner.bank"


@pytest.fixture
def _writable_invoice_lines(odoo):
    if odoo.version < 16:
        pytest.skip("Odoo doesn't rebalance an invoice whose line is written directly")


def create_contacts(odoo, count, **values):
    return odoo(CONTACT, "create", [{"name": make_unique_name("Contact"), **values} for _ in range(count)])


def build_account_step(holder, number):
    return build_step("odoo_create", model=BANK_ACCOUNT, values={"partner_id": holder, "acc_number": number})


def build_unpredictable_search_steps(name, model, record_id, field):
    """Return steps that mark `record_id` in `field`, and then search for the mark. A preview finds no record."""
    marker = make_unique_name()
    return [
        build_step("odoo_write", model=model, ids=[record_id], values={field: marker}),
        build_step("odoo_search_read", name, model=model, domain=[[field, "=", marker]], fields=["id"]),
    ]


def approve_first_request(agent, steps):
    """Approve the first request of the batch `steps`, assert that a second follows, and return its `Approver`."""
    error = expect_approval_request(lambda: agent.odoo_batch(steps=steps))
    assert "later part" in extract_page_text(Approver(error["url"]).submit_decision("approve"))
    # Repeating the call returns the pending request immediately, whereas `odoo_job` would wait for a decision.
    second_error = expect_approval_request(lambda: agent.odoo_batch(steps=steps))
    assert second_error["job"] == error["job"] and second_error["url"] != error["url"]
    return Approver(second_error["url"])


def test_import_of_a_query_file_is_listed_on_the_page(odoo, admin):
    contacts, vendor, number = create_contacts(odoo, 101), odoo.create_partner(), make_unique_name("IBAN")
    tables = [{"name": "p", "model": CONTACT, "domain": [["id", "=", vendor]]}]
    sql = f"select id, '{number}' as \"bank_ids.acc_number\" from p"
    steps = [
        build_step("odoo_write", model=CONTACT, ids=contacts, values={"function": "Buyer"}),
        build_step("odoo_query", "q", tables=tables, sql=sql, format="csv"),
        build_step("data_import", model=CONTACT, format="csv", data="$q.file", key=["id"]),
    ]
    assert run_with_approval(admin, lambda: admin.odoo_batch(steps=steps), number)["status"] == "done"

    assert odoo.count_records(CONTACT, ["id", "in", contacts], ["function", "=", "Buyer"]) == 101
    assert odoo.count_records(BANK_ACCOUNT, ["partner_id", "=", vendor], ["acc_number", "=", number]) == 1


def test_deletion_of_search_results_is_listed_on_the_page(odoo, admin):
    marker, vendor = make_unique_name(), odoo.create_partner()
    create_contacts(odoo, 150, ref=marker)
    steps = [
        build_account_step(vendor, make_unique_name("IBAN")),
        build_step(
            "odoo_search_read", "search", model=CONTACT, domain=[["ref", "=", marker]], fields=["id"], limit=200
        ),
        build_step("odoo_unlink", model=CONTACT, ids="$search"),
    ]
    page = Approver(expect_approval_request(lambda: admin.odoo_batch(steps=steps))["url"])

    assert "Delete: 150 × Contact" in page.page_text
    page.submit_decision("decline").raise_for_status()
    assert odoo.count_records(BANK_ACCOUNT, ["partner_id", "=", vendor]) == 0
    assert odoo.count_records(CONTACT, ["ref", "=", marker]) == 150


def test_name_that_resolves_to_another_record_requires_a_new_approval(odoo, admin):
    name, number = make_unique_name("Vendor"), make_unique_name("IBAN")
    vendor, other = odoo.create_partner(name=name), odoo.create_partner()
    renames = [{"id": vendor, "name": make_unique_name()}, {"id": other, "name": name}]
    steps = [build_step("odoo_write", model=CONTACT, records=renames), build_account_step(name, number)]

    assert f"#{other}" in approve_first_request(admin, steps).page_text
    assert odoo.search_ids(BANK_ACCOUNT, ["acc_number", "=", number]) == []


def test_domain_that_matches_more_records_requires_a_new_approval(odoo, start_with_rules):
    agent, marker = start_with_rules("max_records = 2"), make_unique_name()
    create_contacts(odoo, 3, ref=marker)
    steps = [
        build_step("odoo_write", model=CONTACT, ids=create_contacts(odoo, 1), values={"ref": marker}),
        build_step("odoo_write", model=CONTACT, domain=[["ref", "=", marker]], values={"city": "Rome"}),
    ]
    approve_first_request(agent, steps)
    assert odoo.count_records(CONTACT, ["ref", "=", marker], ["city", "=", "Rome"]) == 0


def test_undo_step_is_listed_on_the_first_page(odoo, start_with_rules):
    agent, marker = start_with_rules("max_records = 2"), make_unique_name()
    names = [make_unique_name("Contact") for _ in range(3)]
    change = agent.odoo_create(model=CONTACT, records=[{"name": name, "ref": marker} for name in names])["change"]
    steps = [
        build_account_step(odoo.create_partner(), make_unique_name("IBAN")),
        build_step("odoo_undo", change=change),
    ]

    result = run_with_approval(agent, lambda: agent.odoo_batch(steps=steps), "Step 2", "Delete", *names)

    assert result["status"] == "done"
    assert odoo.count_records(CONTACT, ["ref", "=", marker]) == 0


@pytest.mark.parametrize("is_batch_step", [False, True], ids=["single call", "batch step"])
def test_approved_message_attaches_each_upload_once(odoo, start_with_rules, is_batch_step):
    agent = start_with_rules('ask = ["*"]')
    lead, body = odoo.create("crm.lead", name="x"), make_unique_name()
    uploads = [agent.upload_file(b"x", name) for name in ("prices.txt", "terms.txt")]
    arguments = {"model": "crm.lead", "id": lead, "body": body, "attachments": uploads}
    steps = [
        build_step("odoo_create", model="res.partner.category", values={"name": body}),
        build_step("odoo_post_message", **arguments),
    ]
    send_call = (
        partial(agent.odoo_batch, steps=steps) if is_batch_step else partial(agent.odoo_post_message, **arguments)
    )

    for _ in range(4):  # At most one approval request for each change: the tag, two attachments and the message.
        error = expect_approval_request(send_call)
        response = Approver(error["url"]).submit_decision("approve").raise_for_status()
        if "later part" not in extract_page_text(response):
            break

    assert agent.odoo_job(job=error["job"])["status"] == "done"
    [message] = odoo.search_ids("mail.message", ["body", "like", body], ["model", "=", "crm.lead"])
    attachments = odoo.search_ids("ir.attachment", ["res_model", "=", "crm.lead"], ["res_id", "=", lead], order="name")
    assert [odoo.read_field("ir.attachment", item, "name") for item in attachments] == ["prices.txt", "terms.txt"]
    assert sorted(odoo.read_field("mail.message", message, "attachment_ids")) == sorted(attachments)


def test_steps_on_the_same_records_need_one_approval(odoo, start_with_rules):
    agent, contacts = start_with_rules("max_records = 2"), create_contacts(odoo, 3)
    tags = [odoo.create("res.partner.category", name=make_unique_name()) for _ in range(2)]
    steps = [
        *(
            build_step("odoo_write", model=CONTACT, ids=contacts, values={"category_id": {"add": [tag]}})
            for tag in tags
        ),
        build_step("odoo_write", model=CONTACT, ids=contacts, values={"email": "new@example.com"}),
        build_step("odoo_write", model=CONTACT, ids=contacts, values={"city": "Rome"}),
        build_step(
            "odoo_write", model=CONTACT, domain=[["id", "=", odoo.create_partner()]], values={"category_id": "$tag"}
        ),
    ]
    steps.insert(0, build_step("odoo_create", "tag", model="res.partner.category", values={"name": make_unique_name()}))

    assert run_with_approval(agent, lambda: agent.odoo_batch(steps=steps))["status"] == "done"
    assert [sorted(odoo.read_field(CONTACT, contact, "category_id")) for contact in contacts] == [tags] * 3


def test_steps_on_records_that_the_batch_creates_need_one_approval(odoo, start_with_rules):
    agent, customer, product = start_with_rules('ask = ["*"]'), make_unique_name("Customer"), make_unique_name("Lamp")
    odoo.create_partner(name=customer), odoo.create_product(name=product, list_price=10)
    steps = build_quote_to_payment_steps(customer, product)

    assert run_with_approval(agent, lambda: agent.odoo_batch(steps=steps))["status"] == "done"
    [invoice] = odoo.search_ids("account.move", ["partner_id.name", "=", customer], ["move_type", "=", "out_invoice"])
    assert odoo.read_field("account.move", invoice, "payment_state") == "paid"


def test_wizard_that_the_page_showed_needs_one_approval(odoo, admin):
    duplicates = [odoo.create_partner(name="Gemini Ltd") for _ in range(2)]
    merge = build_step("odoo_call_method", model=CONTACT, ids=duplicates, method="Merge", wizard={"button": "primary"})
    steps = [build_account_step(odoo.create_partner(), make_unique_name("IBAN")), merge]

    assert run_with_approval(admin, lambda: admin.odoo_batch(steps=steps), "Gemini Ltd")["status"] == "done"
    assert odoo.count_records(CONTACT, ["id", "in", duplicates]) == 1


@pytest.mark.usefixtures("_writable_invoice_lines")
def test_button_requires_a_new_approval_after_an_undisplayed_change_to_its_record(odoo, start_with_rules):
    agent, invoice = start_with_rules('ask = ["account.move:action_post"]'), odoo.create_invoice(10, post=False)
    [line] = odoo.read_field("account.move", invoice, "invoice_line_ids")
    steps = [
        build_account_step(odoo.create_partner(), make_unique_name("IBAN")),
        *build_unpredictable_search_steps("lines", "account.move.line", line, "name"),
        build_step("odoo_write", model="account.move.line", ids="$lines", values={"price_unit": 5000}),
        build_button_step("account.move", [invoice], "action_post"),
    ]
    assert "5,000.00" in approve_first_request(agent, steps).page_text
    assert odoo.read_field("account.move", invoice, "state") == "draft"


def test_unaffected_step_stays_approved_after_an_undisplayed_change(odoo, admin):
    numbers, contact = [make_unique_name("IBAN") for _ in range(2)], odoo.create_partner()
    steps = [
        build_account_step(odoo.create_partner(), numbers[0]),
        *build_unpredictable_search_steps("search", CONTACT, contact, "ref"),
        build_step("odoo_write", model=CONTACT, ids="$search", values={"city": "Rome"}),
        build_account_step(odoo.create_partner(), numbers[1]),
    ]
    assert run_with_approval(admin, lambda: admin.odoo_batch(steps=steps))["status"] == "done"
    assert odoo.count_records(BANK_ACCOUNT, ["acc_number", "in", numbers]) == 2


def test_wizard_on_a_new_record_requires_approval_to_merge_existing_records(odoo, start_with_rules):
    agent = start_with_rules('ask = ["crm.lead*"]\nopen = ["crm.lead:merge_opportunity"]')
    email = f"{make_unique_name().replace(' ', '.')}@example.com"
    existing = [odoo.create("crm.lead", name="x", type="opportunity", email_from=email) for _ in range(2)]
    steps = [
        build_step("odoo_create", "lead", model="crm.lead", values={"name": "x", "type": "lead", "email_from": email}),
        build_button_step("crm.lead", "$lead", "Convert to Opportunity", wizard={"button": "primary"}),
    ]
    approve_first_request(agent, steps)
    assert odoo.count_records("crm.lead", ["id", "in", existing]) == 2


def test_datetime_that_differs_from_the_page_requires_a_new_approval(odoo, start_with_rules):
    agent = start_with_rules('ask = ["sale.order:write"]')
    source, order = odoo.create_order(commitment_date="2027-03-01 12:00:00"), odoo.create_order()
    update = partial(build_step, "odoo_write", model="sale.order")
    steps = [
        build_step("odoo_read", "source", model="sale.order", ids=[source]),
        update(ids=[source], values={"commitment_date": "2031-09-09T12:00:00Z"}),
        update(ids=[order], values={"commitment_date": "$source.commitment_date"}),
    ]
    assert "2031-09-09" in approve_first_request(agent, steps).page_text
    assert odoo.read_field("sale.order", order, "commitment_date") is False


def test_wizards_with_displayed_input_need_one_approval(odoo, start_with_rules):
    agent = start_with_rules('ask = ["account.payment.register"]')
    invoices = [odoo.create_invoice(100) for _ in range(3)]
    wizard = {"button": "primary", "values": {"amount": 61}}
    steps = [
        build_button_step("account.move", [invoice], "action_register_payment", wizard=wizard) for invoice in invoices
    ]

    result = run_with_approval(agent, lambda: agent.odoo_batch(steps=steps), "Step 3", '{"amount":61}')
    assert result["status"] == "done"
    assert [odoo.read_field("account.move", invoice, "amount_residual") for invoice in invoices] == [39] * 3


def test_displayed_wizard_input_does_not_approve_a_payment_to_another_holder(odoo, admin):
    bill, foreign_account = odoo.create_bill(), odoo.create_bank_account(odoo.create_partner())
    wizard = {"button": "primary", "values": {"partner_bank_id": foreign_account}}
    steps = [
        build_account_step(odoo.create_partner(), make_unique_name("IBAN")),
        build_button_step("account.move", [bill], "action_register_payment", wizard=wizard),
    ]
    assert "isn't the payee's" in approve_first_request(admin, steps).page_text
    assert odoo.read_field("account.move", bill, "payment_state") == "not_paid"


def test_steps_on_the_lines_of_new_records_need_one_approval(odoo, start_with_rules):
    agent, customer = start_with_rules('ask = ["sale.order*"]'), odoo.create_partner()
    values = {"partner_id": customer, "order_line": [{"product_id": odoo.create_product()}]}
    steps = [
        build_step("odoo_create", "order", model="sale.order", values=values),
        build_step("odoo_write", model="sale.order.line", ids="$order.order_line", values={"product_uom_qty": 7}),
        build_button_step("sale.order", "$order", "action_confirm"),
    ]
    assert run_with_approval(agent, lambda: agent.odoo_batch(steps=steps))["status"] == "done"
    domain = [["order_id.partner_id", "=", customer], ["state", "=", "sale"], ["product_uom_qty", "=", 7]]
    assert odoo.count_records("sale.order.line", *domain) == 1


def test_message_with_uploads_is_displayed_and_needs_one_approval(odoo, start_with_rules):
    agent, lead, body = start_with_rules('ask = ["*"]'), odoo.create("crm.lead", name="x"), make_unique_name()
    uploads = [agent.upload_file(b"x", name) for name in ("prices.txt", "terms.txt")]
    steps = [build_step("odoo_post_message", model="crm.lead", id=lead, body=body, attachments=uploads)]

    assert run_with_approval(agent, lambda: agent.odoo_batch(steps=steps), body, "terms.txt")["status"] == "done"
    [message] = odoo.search_ids("mail.message", ["body", "like", body])
    assert len(odoo.read_field("mail.message", message, "attachment_ids")) == 2


@pytest.mark.usefixtures("_writable_invoice_lines")
def test_button_after_a_write_to_search_results_needs_one_approval(odoo, start_with_rules):
    agent, invoice = start_with_rules('ask = ["account.move:action_post"]'), odoo.create_invoice(10, post=False)
    domain = [["id", "in", odoo.read_field("account.move", invoice, "invoice_line_ids")]]
    steps = [
        build_step("odoo_search_read", "lines", model="account.move.line", domain=domain),
        build_step("odoo_write", model="account.move.line", ids="$lines", values={"price_unit": 5000}),
        build_button_step("account.move", [invoice], "action_post"),
    ]
    assert run_with_approval(agent, lambda: agent.odoo_batch(steps=steps), "5,000.00")["status"] == "done"
    assert odoo.read_field("account.move", invoice, "state") == "posted"


def test_existing_records_below_a_new_record_require_their_own_approval(odoo, admin):
    contact, number = odoo.create_partner(), make_unique_name("IBAN")
    account = odoo.create(BANK_ACCOUNT, partner_id=contact, acc_number=number)
    odoo.run_sql(f"update res_partner_bank set create_date = create_date - interval '1 minute' where id = {account}")
    values = {"name": make_unique_name(), "is_company": True, "child_ids": [contact]}
    steps = [
        build_step("odoo_create", "company", model=CONTACT, values=values),
        build_step("odoo_write", model=BANK_ACCOUNT, ids="$company.child_ids.bank_ids", values={"acc_number": "NEW"}),
    ]
    assert number in approve_first_request(admin, steps).page_text
    assert odoo.read_field(BANK_ACCOUNT, account, "acc_number") == number


def test_name_in_displayed_arguments_requires_a_new_approval_after_an_undisplayed_rename(odoo, start_with_rules):
    agent, name = start_with_rules('ask = ["crm.lead*"]'), make_unique_name("Recipient")
    recipient, other = odoo.create_partner(name=name, email="a@example.com"), odoo.create_partner(email="b@example.com")
    lead, upload = odoo.create("crm.lead", name="x"), agent.upload_file(b"x", "terms.txt")
    steps = [build_step("odoo_create", model="crm.lead", values={"name": "x"})]
    for step_name, contact, new_name in (("old", recipient, make_unique_name()), ("new", other, name)):
        steps += build_unpredictable_search_steps(step_name, CONTACT, contact, "ref")
        steps.append(build_step("odoo_write", model=CONTACT, ids=f"${step_name}", values={"name": new_name}))
    steps.append(build_step("odoo_post_message", model="crm.lead", id=lead, body="Hi", to=[name], attachments=[upload]))

    assert "b@example.com" in approve_first_request(agent, steps).page_text
    assert odoo.search_ids("mail.message", ["partner_ids", "in", [other]]) == []
