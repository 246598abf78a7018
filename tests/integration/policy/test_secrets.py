"""Wildcards in `open` and `open_fields`."""

from tests.conftest import LAST_ODOO
from tests.support.service import assert_all_forbidden

SECRET_DOMAIN = [["key", "=", "database.secret"]]


@LAST_ODOO
def test_wildcards_open_no_secret_and_no_code(odoo, start_with_rules):
    agent, order = start_with_rules('open = ["*"]\nopen_fields = ["*:*"]\nask = ["*"]'), odoo.create_order()
    user = odoo.resolve_xml_id("base.user_admin")
    contact = odoo.read_field("res.users", user, "partner_id")[0]
    cron = odoo.search_ids("ir.cron")[0]

    assert_all_forbidden(
        [
            lambda: agent.odoo_search_read(model="ir.config_parameter", domain=SECRET_DOMAIN),
            lambda: agent.odoo_read(model="sale.order", ids=[order], fields=["access_token"]),
            lambda: agent.execute_kw("sale.order", "get_portal_url", [order]),
            lambda: agent.odoo_write(model="ir.cron", ids=[cron], values={"code": "pass"}),
            lambda: agent.odoo_write(model="res.users", ids=[user], values={"password": "another password"}),
            lambda: agent.odoo_write(model="res.partner", ids=[contact], values={"email": "other@example.com"}),
            lambda: agent.execute_kw("res.users", "action_reset_password", [user]),
        ]
    )


@LAST_ODOO
def test_exact_rule_opens_a_secret_model(odoo, start_with_rules):
    agent = start_with_rules('open = ["ir.config_parameter:read"]')

    [record] = agent.odoo_search_read(model="ir.config_parameter", domain=SECRET_DOMAIN, fields=["value"])["records"]
    assert record["value"] == odoo("ir.config_parameter", "get_param", "database.secret")
