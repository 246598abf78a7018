"""A user who is no administrator can undo the creation of a draft document."""

from tests.conftest import FIRST_ODOO
from tests.support.odoo import make_unique_name

MANAGER_GROUPS = (
    "account.group_account_manager",
    "project.group_project_manager",
    "purchase.group_purchase_manager",
    "stock.group_stock_manager",
)


@FIRST_ODOO
def test_manager_undoes_new_draft_documents(odoo, start_service):
    user_id, login = odoo.create_base_user()
    commands = [[4, odoo.resolve_xml_id(group)] for group in MANAGER_GROUPS]
    odoo("res.users", "write", [user_id], {odoo.find_field_name("res.users", "group_ids", "groups_id"): commands})
    manager = start_service(odoo_user=login, odoo_password="a long password")
    partner_id, line = odoo.create_partner(), {"product_id": odoo.create_product()}
    values_by_model = {
        "project.task": {"name": "Task", "project_id": odoo.create("project.project", name=make_unique_name())},
        "purchase.order": {"partner_id": partner_id, "order_line": [line]},
        "account.move": {"move_type": "out_invoice", "partner_id": partner_id, "invoice_line_ids": [line]},
        "stock.picking": {"picking_type_id": odoo.resolve_xml_id("stock.picking_type_in")},
    }

    for model, values in values_by_model.items():
        result = manager.odoo_create(model=model, values=values)
        manager.odoo_undo(change=result["change"])
        assert odoo.search_ids(model, ["id", "in", result["ids"]]) == []
