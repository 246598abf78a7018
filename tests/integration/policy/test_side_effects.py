"""The record limit, the policy and the result include the records that a call affects indirectly."""

import json

import pytest

from tests.support.odoo import make_unique_name
from tests.support.service import assert_all_need_approval, expect_error

PRIMARY_BUTTON = {"button": "primary"}
E_INVOICE_TEMPLATE = """<?xml version="1.0" encoding="{}"?>
<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"><PaymentMeans><PayeeFinancialAccount>
<ID>IT60X0542811101000000123456</ID></PayeeFinancialAccount></PaymentMeans></Invoice>"""


def create_records(odoo, model, count, **values):
    return odoo(
        model,
        "create",
        [{"name": f"Many {index}", **values} for index in range(count)],
        context={"tracking_disable": True},
    )


def test_wizard_targets_count_toward_limit_and_are_reported(odoo, admin, start_with_rules):
    if odoo.version < 17:
        pytest.skip("crm.lead.lost has no lead_ids before Odoo 17")
    leads = create_records(odoo, "crm.lead", 120, type="opportunity")
    mark_lost_arguments = {
        "model": "crm.lead",
        "ids": leads[:1],
        "method": "Lost",
        "wizard": {"values": {"lead_ids": leads}, **PRIMARY_BUTTON},
    }
    [wizard] = admin.odoo_create(model="crm.lead.lost", values={"lead_ids": leads})["ids"]
    calls = [
        lambda: admin.odoo_call_method(**mark_lost_arguments),
        lambda: admin.execute_kw("crm.lead.lost", "action_lost_reason_apply", [wizard]),
    ]
    assert_all_need_approval(calls, "120 of crm.lead", "max_records")
    assert odoo.search_ids("crm.lead", ["id", "in", leads], order="id") == leads
    assert start_with_rules("max_records = 200").odoo_call_method(**mark_lost_arguments)["reached"] == {
        "crm.lead": leads[:3]
    }
    assert odoo.search_ids("crm.lead", ["id", "in", leads]) == []


def test_inverse_side_of_many2many_counts_toward_limit(odoo, admin, start_with_rules):
    contacts, tag = (
        create_records(odoo, "res.partner", 101),
        odoo.create("res.partner.category", name=make_unique_name()),
    )
    tag_arguments = {"model": "res.partner.category", "ids": [tag]}
    with expect_error("needs_approval", "101 of res.partner"):
        admin.odoo_write(**tag_arguments, values={"partner_ids": contacts})
    with expect_error("forbidden", "denies res.partner:write"):
        start_with_rules('deny = ["res.partner:write"]').odoo_write(
            **tag_arguments, values={"partner_ids": [[4, contacts[0]]]}
        )
    assert admin.odoo_write(**tag_arguments, values={"partner_ids": contacts[:2]})["reached"] == {
        "res.partner": contacts[:2]
    }
    tags = create_records(odoo, "res.partner.category", 101)
    assert "reached" not in admin.odoo_write(model="res.partner", ids=contacts[:1], values={"category_id": tags})


def test_cascaded_project_tasks_count_toward_limit(odoo, admin, start_with_rules):
    large_project, small_project = create_records(odoo, "project.project", 2)
    create_records(odoo, "project.task", 150, project_id=large_project)
    tasks = create_records(odoo, "project.task", 2, project_id=small_project)
    calls = [
        lambda: admin.odoo_unlink(model="project.project", ids=[large_project]),
        lambda: admin.execute_kw("project.project", "unlink", [large_project]),
        lambda: admin.odoo_write(model="project.project", ids=[large_project], values={"active": False}),
        lambda: admin.execute_kw("project.project", "action_archive", [large_project]),
    ]
    assert_all_need_approval(calls, "150 of project.task")
    assert (
        "150 of project.task" in admin.odoo_unlink(model="project.project", ids=[large_project], dry_run=True)["note"]
    )
    with expect_error("forbidden", "denies project.task:unlink"):
        start_with_rules('deny = ["project.task:unlink"]').odoo_unlink(model="project.project", ids=[small_project])
    assert admin.odoo_unlink(model="project.project", ids=[small_project], dry_run=True)["reached"] == {
        "project.task": tasks
    }
    if odoo.version >= 16:  # Odoo 14 rejects the deletion of a project that has tasks.
        assert admin.odoo_unlink(model="project.project", ids=[small_project])["reached"] == {"project.task": tasks}
    assert odoo.count_records("project.task", ["project_id", "=", large_project]) == 150


def test_non_cascading_document_is_not_a_side_effect_of_deletion(odoo, start_with_rules):
    contact = odoo.create_partner()
    lead = odoo.create("crm.lead", name="x", type="opportunity", partner_id=contact)
    assert "reached" not in start_with_rules('deny = ["crm.lead:unlink"]').odoo_unlink(
        model="res.partner", ids=[contact]
    )
    assert odoo.count_records("crm.lead", ["id", "=", lead]) == 1


def test_payment_to_account_of_other_contact_requires_approval(odoo, admin):
    vendor, employee = odoo.create_partner(), odoo.create_partner()
    vendor_account, second_vendor_account, other_account = map(odoo.create_bank_account, (vendor, vendor, employee))
    bill = odoo.create_bill(partner_id=vendor, partner_bank_id=vendor_account)
    employee_bill = odoo.create_bill(partner_id=employee, partner_bank_id=other_account, post=False)
    bill_arguments, employee_account_values = (
        {"model": "account.move", "ids": [bill]},
        {"partner_bank_id": other_account},
    )
    payment = {"payment_type": "outbound", "partner_type": "supplier", "partner_id": vendor, "amount": 5}
    calls = [
        lambda: admin.odoo_write(**bill_arguments, values=employee_account_values),
        lambda: admin.execute_kw("account.move", "write", [bill], employee_account_values),
        lambda: admin.data_import(
            model="account.move", format="json", key="id", data=json.dumps([{"id": bill, **employee_account_values}])
        ),
        lambda: admin.odoo_create(
            model="account.move", values={"move_type": "in_invoice", "partner_id": vendor, **employee_account_values}
        ),
        lambda: admin.odoo_create(model="account.payment", values=payment | employee_account_values),
        lambda: admin.odoo_call_method(
            **bill_arguments,
            method="action_register_payment",
            wizard={"values": employee_account_values, **PRIMARY_BUTTON},
        ),
        lambda: admin.execute_kw("account.move", "copy", [employee_bill], {"partner_id": vendor}),
        lambda: admin.odoo_write(
            model="account.move", ids=[employee_bill], values={"partner_id": vendor, **employee_account_values}
        ),
    ]
    assert_all_need_approval(calls, "isn't the payee's", "a person")
    assert (
        odoo.read_payments(bill) == [] and odoo.read_field("account.move", bill, "partner_bank_id")[0] == vendor_account
    )

    admin.odoo_write(**bill_arguments, values={"partner_bank_id": second_vendor_account})
    admin.odoo_call_method(
        **bill_arguments,
        method="action_register_payment",
        wizard={"values": {"partner_bank_id": second_vendor_account}, **PRIMARY_BUTTON},
    )
    assert [payment["partner_bank_id"][0] for payment in odoo.read_payments(bill)] == [second_vendor_account]
    admin.odoo_write(
        model="account.move",
        ids=[odoo.create_invoice(post=False)],
        values={"partner_bank_id": odoo.create_bank_account(1)},
    )


def test_e_invoice_with_bank_account_requires_approval(odoo, admin):
    journal, draft = odoo.search_ids("account.journal", ["type", "=", "purchase"])[0], odoo.create_bill(post=False)
    method = odoo.select_by_version(16, "create_document_from_attachment", "create_invoice_from_attachment")
    files = [
        odoo.create_attachment("bill.xml", E_INVOICE_TEMPLATE.format(encoding).encode(encoding))
        for encoding in ("utf-8", "utf-16")
    ]
    calls = [
        lambda: admin.execute_kw("account.journal", method, [journal], files[:1]),
        lambda: admin.execute_kw("account.journal", method, [journal], attachment_ids=files[1:]),
        lambda: admin.odoo_call_method(model="account.journal", ids=[journal], method=method, args=[files]),
        lambda: admin.execute_kw(
            "account.move", "message_post", [draft], attachment_ids=files[:1], message_type="comment"
        ),
    ]
    assert_all_need_approval(calls, "e-invoice", "a person")
    assert odoo.count_records("res.partner.bank", ["acc_number", "=", "IT60X0542811101000000123456"]) == 0

    scan = odoo.create_attachment("scan.txt", b"Please pay to IBAN IT60")
    admin.execute_kw("account.journal", method, [journal], [scan])
    assert odoo.read_field("ir.attachment", scan, "res_model") == "account.move"


def test_deleting_contact_with_bank_account_requires_approval(odoo, admin):
    account = odoo.create_bank_account(contact := odoo.create_partner())
    with expect_error("needs_approval", "bank account", "a person"):
        admin.odoo_unlink(model="res.partner", ids=[contact])
    assert odoo.count_records("res.partner.bank", ["id", "=", account]) == 1


def test_changing_company_contact_requires_approval(odoo, admin, start_with_rules):
    colleague, other_company = odoo.create_partner(parent_id=1), odoo.create_partner(is_company=True)
    lead = odoo.create("crm.lead", name="x", partner_id=1)
    [before] = odoo("res.partner", "read", [1], ["name", "street", "vat", "phone", "parent_id"])
    company_arguments = {"model": "res.partner", "ids": [1]}
    calls = [
        lambda: admin.odoo_write(**company_arguments, values={"name": "Renamed"}),
        lambda: admin.execute_kw("res.partner", "write", [other_company, 1], {"vat": "US1"}),
        lambda: admin.data_import(
            model="res.partner", format="csv", key="id", data=f"id,street\n{other_company},x\n1,x"
        ),
        lambda: admin.odoo_write(model="res.partner", ids=[colleague], values={"street": "Elsewhere 1"}),
        lambda: admin.odoo_create(model="res.partner", values={"name": "x", "parent_id": 1, "vat": "US2"}),
        lambda: admin.odoo_write(**company_arguments, values={"child_ids": [{"id": colleague, "vat": "US3"}]}),
        lambda: admin.odoo_write(model="res.partner", ids=[other_company], values={"child_ids": [[4, 1]]}),
        lambda: admin.odoo_write(model="crm.lead", ids=[lead], values={"phone": "+1 555 0199"}),
    ]
    assert_all_need_approval(calls, "company's own contact", "a person")
    assert (
        "will wait for approval"
        in admin.odoo_write(**company_arguments, values={"name": "Renamed"}, dry_run=True)["note"]
    )
    assert odoo("res.partner", "read", [1], list(before)) == [before]
    assert not odoo.read_field("res.partner", other_company, "street")

    admin.odoo_write(model="res.partner", ids=[colleague], values={"function": "Buyer"})
    admin.odoo_create(
        model="res.partner", values={"name": "Dock", "parent_id": 1, "type": "delivery", "street": "Quay 2"}
    )
    admin.odoo_post_message(model="res.partner", id=1, body="A note")
    with odoo.override_values("res.partner", 1, street2=False):
        start_with_rules('open = ["res.company:write"]').odoo_write(**company_arguments, values={"street2": "Floor 2"})
        assert odoo.read_field("res.company", 1, "street2") == "Floor 2"


def test_invalid_line_value_is_reported_when_it_is_the_only_input(odoo, admin):
    order = odoo.create_order()
    [line] = odoo.read_field("sale.order", order, "order_line")
    with expect_error("invalid_input", "product_uom_qty"):
        admin.odoo_write(
            model="sale.order", ids=[order], values={"order_line": [{"id": line, "product_uom_qty": "abc"}]}
        )


def test_reparenting_vendor_under_other_payee_requires_approval(odoo, admin, start_with_rules):
    vendor, other_vendor, new_contact = odoo.create_partner(), odoo.create_partner(), odoo.create_partner()
    vendor_account, other_account = odoo.create_bank_account(vendor), odoo.create_bank_account(other_vendor)
    bill = odoo.create_bill(partner_id=vendor, partner_bank_id=vendor_account)
    calls = [
        lambda: admin.odoo_write(model="res.partner", ids=[vendor], values={"parent_id": other_vendor}),
        lambda: admin.odoo_write(model="res.partner", ids=[vendor], values={"child_ids": [[4, other_vendor]]}),
    ]
    assert_all_need_approval(calls, "isn't the payee's")
    assert odoo.read_field("account.move", bill, "partner_bank_id")[0] == vendor_account
    admin.odoo_write(model="res.partner", ids=[new_contact], values={"parent_id": vendor})

    trusted_agent = start_with_rules('open = ["res.partner.bank"]')
    trusted_agent.odoo_write(model="account.move", ids=[bill], values={"partner_bank_id": other_account})
    trusted_agent.odoo_unlink(
        model="res.partner",
        ids=[odoo.read_field("res.partner.bank", odoo.create_bank_account(odoo.create_partner()), "partner_id")[0]],
    )
    file = odoo.create_attachment("bill.xml", E_INVOICE_TEMPLATE.format("utf-8").replace("IT60", "IT61").encode())
    trusted_agent.execute_kw("account.move", "message_post", [bill], attachment_ids=[file])


def test_changing_company_contact_by_copy_reparenting_or_archiving_requires_approval(odoo, admin):
    colleague, contact_with_vat = odoo.create_partner(parent_id=1), odoo.create_partner(vat="US55")
    calls = [
        lambda: admin.execute_kw("res.partner", "copy", [colleague], {"vat": "US77"}),
        lambda: admin.execute_kw("res.partner", "copy", [contact_with_vat], {"parent_id": 1}),
        lambda: admin.odoo_write(model="res.partner", ids=[1], values={"child_ids": [[4, contact_with_vat]]}),
        lambda: admin.execute_kw("res.partner", "action_archive", [1]),
    ]
    assert_all_need_approval(calls, "company's own contact")
    admin.odoo_create(
        model="res.partner", values={"name": "x", "parent_id": 1, "street": odoo.read_field("res.partner", 1, "street")}
    )
    unguarded_values = {"website": "https://example.com", "comment": "A note", "color": 3, "user_id": odoo.uid}
    admin.odoo_write(
        model="res.partner", ids=[1], values=unguarded_values | {"category_id": [{"name": make_unique_name()}]}
    )


def test_children_variants_and_shared_addresses_count_toward_limit(odoo, admin):
    tag, company = odoo.create("res.partner.category", name=make_unique_name()), odoo.create_partner(is_company=True)
    create_records(odoo, "res.partner.category", 101, parent_id=tag)
    create_records(odoo, "res.partner", 101, parent_id=company)
    attribute = odoo.create(
        "product.attribute", name=make_unique_name(), value_ids=[[0, 0, {"name": str(index)}] for index in range(101)]
    )
    line = {
        "attribute_id": attribute,
        "value_ids": [[6, 0, odoo.read_field("product.attribute", attribute, "value_ids")]],
    }
    template = odoo.create("product.template", name=make_unique_name(), attribute_line_ids=[[0, 0, line]])
    calls = [
        lambda: admin.odoo_unlink(model="res.partner.category", ids=[tag]),
        lambda: admin.odoo_write(model="res.partner", ids=[company], values={"street": "New Road 1"}),
        lambda: admin.odoo_unlink(model="product.template", ids=[template]),
        lambda: admin.odoo_write(model="product.template", ids=[template], values={"active": False}),
    ]
    assert_all_need_approval(calls, "max_records")
    admin.odoo_write(
        model="product.template", ids=create_records(odoo, "product.template", 60), values={"active": False}
    )


def test_tasks_of_stage_count_toward_limit_of_stage_deletion_wizard(odoo, admin):
    [project] = create_records(odoo, "project.project", 1)
    stage = odoo.create("project.task.type", name=make_unique_name(), project_ids=[[4, project]])
    create_records(odoo, "project.task", 101, project_id=project, stage_id=stage)
    wizard = odoo.create("project.task.type.delete.wizard", stage_ids=[[4, stage]], project_ids=[[4, project]])
    with expect_error("needs_approval", "101 of project.task"):
        admin.odoo_call_method(model="project.task.type.delete.wizard", ids=[wizard], method="action_confirm")
