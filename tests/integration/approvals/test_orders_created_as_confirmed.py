"""An order that was created as confirmed has no confirmation message, but deleting it needs approval."""

import pytest

from tests.support.approvals import expect_approval_request

MANAGER_GROUPS = ("sales_team.group_sale_manager", "purchase.group_purchase_manager")


@pytest.fixture
def manager(odoo, start_service):
    """An agent whose user may delete orders, but can't read tracking values."""
    user_id, login = odoo.create_base_user()
    commands = [[4, odoo.resolve_xml_id(group)] for group in MANAGER_GROUPS]
    odoo("res.users", "write", [user_id], {odoo.find_field_name("res.users", "group_ids", "groups_id"): commands})
    return start_service(odoo_user=login, odoo_password="a long password")


def test_only_an_order_that_was_confirmed_needs_approval(odoo, manager):
    service_id = odoo("product.product", "create", {"name": "Consulting", "type": "service"})

    def create_order(state, *methods, is_imported=False):
        lines = [[0, 0, {"product_id": service_id}]]
        values = {"partner_id": odoo.create_partner(), "state": state, "order_line": lines}
        order = odoo("sale.order", "create", values, context={"tracking_disable": is_imported})
        for method in methods:
            odoo("sale.order", method, [order], context={"disable_cancel_warning": True})
        return order

    confirmed_ids = [
        create_order("sale", "action_cancel"),
        create_order("sale", "action_cancel", "action_draft"),
        create_order("sale", "action_cancel", "action_draft", is_imported=True),
    ]
    draft_ids = [create_order("draft", is_imported=True), create_order("draft", "action_cancel", "action_draft")]
    if odoo.version != 18:  # Odoo 18 returns no tracked values to this user.
        draft_ids.append(create_order("draft", "action_cancel"))

    for order in confirmed_ids:
        expect_approval_request(lambda order=order: manager.odoo_unlink(model="sale.order", ids=[order]), "confirmed")
    manager.odoo_unlink(model="sale.order", ids=draft_ids)
    assert sorted(odoo.search_ids("sale.order", ["id", "in", confirmed_ids + draft_ids])) == confirmed_ids

    created = manager.odoo_create(model="purchase.order", values={"partner_id": odoo.create_partner()})
    manager.odoo_undo(change=created["change"])
    assert odoo.search_ids("purchase.order", ["id", "in", created["ids"]]) == []
