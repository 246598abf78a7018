"""A read-only caller doesn't modify Odoo's database."""

import json
import re

from tests.conftest import FIRST_ODOO, LAST_ODOO
from tests.support.examples import parse_example
from tests.support.odoo import ROOT

# Odoo writes to these tables at each sign-in and cache invalidation.
TECHNICAL_TABLE_PATTERN = re.compile(r"res_users_log|res_device_log|orm_signaling.*|bus_bus")
# The hashes exclude the asset bundles that Odoo stores as attachments when it first renders a report, and the
# `write_date` and `write_uid` that Odoo 19 updates when it prints an invoice.
TABLE_HASHES_SQL = """
SELECT table_name, (xpath('//hash/text()', query_to_xml(format(
    'SELECT md5(string_agg(r, chr(10) ORDER BY r)) hash FROM (SELECT (to_jsonb(t) %s)::text r FROM %I t %s) rows',
    CASE WHEN table_name IN ('account_move', 'account_move_line') THEN $$- 'write_date' - 'write_uid'$$ END, table_name,
    CASE table_name WHEN 'ir_attachment' THEN $$WHERE url IS NULL OR url NOT LIKE '/web/%'$$ END), false, true, '')))[1]
FROM information_schema.tables WHERE table_schema = 'public' AND table_type = 'BASE TABLE'"""


def assert_no_tool_changes_a_table(odoo, start_service, admin, credential_type):
    agent, invoice = start_service(credential_type=credential_type, mcp_read_only=True), odoo.create_invoice()
    calls = [(tool["name"], parse_example(tool["description"])) for tool in admin.send_request("tools/list")["tools"]]
    for page in ROOT.glob("docs/*.md"):
        calls += [
            (tool, json.loads(text)) for tool, text in re.findall(r"```json (\w+)\n(.*?)```", page.read_text(), re.S)
        ]
    for model in ("account.move", "sale.order", "purchase.order", "stock.picking"):
        ids = [invoice] if model == "account.move" else odoo.search_ids(model, limit=1, order="id")
        calls += [("odoo_read", {"model": model, "ids": ids}), ("data_export", {"model": model, "format": "excel"})]
        reports = admin.odoo_describe_model(model=model)["reports"]
        calls += [("report_generator", {"report_name": name, "ids": ids, "format": "html"}) for name in reports]
    calls.append(("report_generator", {"report_name": "account.report_invoice", "ids": [invoice], "format": "pdf"}))

    hashes_before = set(odoo.run_sql(TABLE_HASHES_SQL).splitlines())
    results = [agent.send_request("tools/call", {"name": tool, "arguments": arguments}) for tool, arguments in calls]
    changed_tables = {
        line.partition("|")[0] for line in hashes_before ^ set(odoo.run_sql(TABLE_HASHES_SQL).splitlines())
    }
    assert len(hashes_before) > 300 and sum(not result["isError"] for result in results) > 20
    assert {table for table in changed_tables if not TECHNICAL_TABLE_PATTERN.fullmatch(table)} == set()


@FIRST_ODOO
def test_read_only_caller_with_an_api_key_changes_no_table(odoo, start_service, admin):
    assert_no_tool_changes_a_table(odoo, start_service, admin, "key")


@LAST_ODOO
def test_read_only_caller_with_a_password_changes_no_table(odoo, start_service, admin):
    assert_no_tool_changes_a_table(odoo, start_service, admin, "password")
