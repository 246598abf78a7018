"""Measures the calls and bytes of each scenario, and times every tool over every transport with the official client."""

import json
from contextlib import AsyncExitStack
from statistics import median

import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import FIELDS, SETTINGS, TOKEN, McpClient, create_http_session, measure_seconds, print_table
from tests.support.odoo import make_unique_name
from tests.support.scenarios import SCENARIOS, build_quote_to_payment_steps, build_step
from tests.support.service import COMMAND, AgentClient, build_environment

REPEAT_COUNT = 5
AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}


async def measure_scenarios(harness):
    """Print the calls and response bytes of each scenario, and the size of each server's tool list."""
    urls = {user: harness.start_service(**harness.odoo.get_account_settings(user)).url for user in ("admin", "sales")}
    rows = []
    for scenario in SCENARIOS:
        agent = AgentClient(urls[scenario.user], TOKEN)
        scenario.run(agent, harness.odoo)
        rows.append([scenario.title, agent.call_count, agent.response_bytes])
    print_table(["Job", "Calls", "Bytes"], [*rows, ["All", sum(row[1] for row in rows), sum(row[2] for row in rows)]])

    servers = {
        "This service": urls["admin"],
        **{name.upper(): harness.start_peer(name, harness.odoo.url).url for name in "ab"},
    }
    async with create_http_session() as http:
        tool_lists = {
            name: await (await McpClient(http, url).initialize()).send_request("tools/list", {})
            for name, url in servers.items()
        }
    print_table(
        ["Server", "Bytes of `tools/list`"], [[name, len(json.dumps(tools))] for name, tools in tool_lists.items()]
    )


def build_cases(odoo, agent):
    """Return tuples of a tool name, a label, the arguments or an argument factory, and the expected result text."""
    contacts = odoo(
        "res.partner",
        "create",
        [{"name": f"Contact {index}", "email": f"c{index}@example.com"} for index in range(1000)],
    )
    order, invoice, lead = odoo.create_order(), odoo.create_invoice(), odoo.create("crm.lead", name="Lead")
    large_order, customer, product = odoo.create_order([1] * 50), make_unique_name(), make_unique_name()
    odoo.create_partner(name=customer)
    odoo.create_product(name=product)
    lead_arguments, contact_arguments = {"model": "crm.lead", "id": lead}, {"model": "res.partner"}
    small_attachment, large_attachment = (
        odoo.create("ir.attachment", name="a.txt", datas="YWJj" * size) for size in (10, 350_000)
    )
    line_fields = ["name", "partner_id.email", "order_line.product_id.name", "order_line.price_unit"]

    def build_order_arguments(count):
        return {
            "model": "sale.order",
            "values": {"partner_id": customer, "order_line": [{"product_id": product}] * count},
        }

    def create_contacts(count):
        return odoo("res.partner", "create", [{"name": "To delete"}] * count)

    def build_import_arguments(count):
        return {**contact_arguments, "format": "csv", "data": "Name;Country\n" + "New;Italy\n" * count}

    def prepare_payment():
        return {
            "model": "account.move",
            "ids": [odoo.create_invoice()],
            "method": "action_register_payment",
            "wizard": {"button": "primary"},
        }

    def prepare_undo(count):
        result = agent.odoo_write(**contact_arguments, ids=contacts[:count], values={"city": make_unique_name()})
        return {"change": result["change"]}

    customer_query = {
        "tables": [{"name": "orders", "model": "sale.order"}],
        "sql": "select partner_id.name as who, count(*) as n from orders group by 1 order by 2 desc limit 20",
    }
    monthly_aggregate = {
        "model": "account.move.line",
        "group_by": ["date:month", "account_id"],
        "aggregates": ["balance"],
    }
    return [
        ("odoo_search_read", "10 contacts", {**contact_arguments, "fields": FIELDS, "limit": 10}, "total"),
        ("odoo_search_read", "1,000 contacts", {**contact_arguments, "fields": ["name"], "limit": 1000}, "total"),
        ("odoo_search_read", "invoices, default fields", {"model": "account.move"}, "INV/"),
        ("odoo_search_read", "orders with lines", {"model": "sale.order", "fields": line_fields}, "price_unit"),
        (
            "odoo_read",
            "a product, default fields",
            {"model": "product.product", "ids": [odoo.create_product()]},
            "lst_price",
        ),
        ("odoo_read", "200 contacts", {**contact_arguments, "ids": contacts[:200], "fields": FIELDS}, "Contact 199"),
        ("odoo_aggregate", "leads by stage", {"model": "crm.lead", "group_by": ["stage_id"]}, "Qualified"),
        ("odoo_aggregate", "balances by month", monthly_aggregate, "USD"),
        ("odoo_create", "a contact", {**contact_arguments, "values": {"name": "New", "country_id": "Italy"}}, "Italy"),
        ("odoo_create", "an order of 20 lines", build_order_arguments(20), "2000"),
        (
            "odoo_write",
            "a contact",
            lambda: {**contact_arguments, "ids": contacts[:1], "values": {"city": make_unique_name()}},
            "Test",
        ),
        (
            "odoo_write",
            "100 contacts",
            lambda: {**contact_arguments, "ids": contacts[:100], "values": {"city": make_unique_name()}},
            "Test",
        ),
        ("odoo_unlink", "a contact", lambda: {**contact_arguments, "ids": create_contacts(1)}, "To delete"),
        ("odoo_unlink", "100 contacts", lambda: {**contact_arguments, "ids": create_contacts(100)}, "To delete"),
        (
            "odoo_call_method",
            "confirm an order",
            lambda: {"model": "sale.order", "ids": [odoo.create_order()], "method": "Confirm"},
            "stock.picking",
        ),
        ("odoo_call_method", "pay through the wizard", prepare_payment, '"paid"'),
        ("odoo_execute_kw", "search_count", {"model": "res.country", "method": "search_count", "args": [[]]}, "result"),
        (
            "odoo_execute_kw",
            "read 200 contacts",
            {**contact_arguments, "method": "read", "args": [contacts[:200], FIELDS]},
            "Contact 199",
        ),
        ("odoo_batch", "quote to payment", {"steps": build_quote_to_payment_steps(customer, product)}, '"paid"'),
        (
            "odoo_batch",
            "50 reads",
            {"steps": [build_step("odoo_read", **contact_arguments, ids=1, fields="name")] * 50},
            "done",
        ),
        ("odoo_undo", "a write to a contact", lambda: prepare_undo(1), '"res.partner":1'),
        ("odoo_undo", "a write to 100 contacts", lambda: prepare_undo(100), '"res.partner":100'),
        ("odoo_job", "the recent ones", {}, "jobs"),
        ("odoo_find", "two numbers", {"text": ["S00007", "WH/OUT/00002"]}, "stock.picking"),
        ("odoo_query", "orders by customer", customer_query, "Gemini"),
        (
            "odoo_query",
            "the same with a chart",
            {**customer_query, "chart": {"type": "bar", "x": "who", "y": "n"}},
            "png",
        ),
        ("odoo_changes", "today's orders", {"model": "sale.order"}, "cursor"),
        ("odoo_whoami", "", {}, "admin"),
        ("odoo_list_models", "", {}, "sale.order"),
        ("odoo_describe_model", "invoices", {"model": "account.move"}, "action_post"),
        ("odoo_post_message", "", {**lead_arguments, "body": "A **note**"}, "internal"),
        ("odoo_schedule_activity", "", {**lead_arguments, "summary": "Ring", "activity_type": "Call"}, "Call"),
        (
            "data_export",
            "an order as CSV",
            {"model": "sale.order", "ids": [large_order], "fields": line_fields, "format": "csv"},
            '"count":1',
        ),
        (
            "data_export",
            "1,000 contacts as Excel",
            {**contact_arguments, "ids": contacts, "fields": FIELDS, "format": "excel"},
            '"count":1000',
        ),
        ("data_import", "1 row", build_import_arguments(1), '"created":1'),
        ("data_import", "200 rows", build_import_arguments(200), '"created":200'),
        (
            "report_generator",
            "an order",
            {"report_name": "sale.report_saleorder", "ids": [order], "format": "pdf"},
            "application/pdf",
        ),
        (
            "report_generator",
            "an invoice",
            {"report_name": "account.report_invoice", "ids": [invoice], "format": "pdf"},
            "application/pdf",
        ),
        ("odoo_attach_file", "30 bytes", {**lead_arguments, "name": "a.txt", "text": "abc" * 10}, '"size":30'),
        ("odoo_attach_file", "1 MB", {**lead_arguments, "name": "a.bin", "data": "YWJj" * 350_000}, '"size":1050000'),
        ("odoo_read_file", "30 bytes", {"attachment_id": small_attachment}, "abcabc"),
        ("odoo_read_file", "1 MB", {"attachment_id": large_attachment}, '"size":1050000'),
    ]


async def measure_tools(harness):
    """Time each case over /mcp, /sse and stdio, with a password and with an API key."""
    async with AsyncExitStack() as exit_stack:
        http = await exit_stack.enter_async_context(httpx2.AsyncClient(headers=AUTH_HEADERS, timeout=120))
        log = exit_stack.enter_context((harness.directory / "stdio.log").open("w"))
        clients, urls = {}, {}
        for credential_type in ("password", "key"):
            url = urls[credential_type] = harness.start_service(credential_type).url
            env = build_environment(
                **harness.odoo.get_account_settings(credential_type=credential_type),
                **SETTINGS,
                mcp_data_dir=harness.directory / "data",
            )
            stdio = StdioServerParameters(command=COMMAND, args=["serve", "--stdio"], env=env, cwd=harness.directory)
            for name, client in {
                "/mcp": mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)),
                "/sse": mcp.Client(sse_client(f"{url}/sse", AUTH_HEADERS), mode="legacy"),
                "stdio": mcp.Client(stdio_client(stdio, errlog=log)),
            }.items():
                clients[credential_type, name] = await exit_stack.enter_async_context(client)

        async def fetch_odoo_metrics(credential_type):
            """Return the number of requests that the service has sent to Odoo, and their total seconds."""
            families = text_string_to_metric_families((await http.get(f"{urls[credential_type]}/metrics")).text)
            samples = {sample.name: sample.value for family in families for sample in family.samples}
            return samples["odoo_request_seconds_count"], samples["odoo_request_seconds_sum"]

        rows, failures = [], {}
        for tool, label, case_arguments, expected_text in build_cases(
            harness.odoo, AgentClient(urls["password"], TOKEN)
        ):
            row = [f"`{tool}` {label}".strip()]
            for (credential_type, transport), client in clients.items():
                measurements = []
                for _ in range(1 + REPEAT_COUNT):
                    arguments = case_arguments() if callable(case_arguments) else case_arguments
                    initial_count, initial_seconds = await fetch_odoo_metrics(credential_type)
                    seconds, result = await measure_seconds(client.call_tool(tool, {"arguments": arguments}))
                    if result.is_error or expected_text not in result.content[0].text:
                        failures[row[0], credential_type] = result.content[0].text[:300]
                    final_count, final_seconds = await fetch_odoo_metrics(credential_type)
                    measurements.append((seconds, final_count - initial_count, final_seconds - initial_seconds))
                seconds, request_count, odoo_seconds = map(median, zip(*measurements[1:], strict=True))
                if transport == "/mcp":
                    row += [f"{request_count:g}", f"{odoo_seconds * 1000:.0f}"]
                row.append(f"{seconds * 1000:.0f}")
            rows.append(row)
    columns = ["in Odoo", "`/mcp`", "`/sse`", "stdio"]
    print_table(["Call", "Password: requests", *columns, "Key: requests", *columns], rows)
    assert not failures, failures
