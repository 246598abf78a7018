"""Measures calls to an Odoo with network latency, both with a warm cache and after an idle period."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from benchmarks.harness import FIELDS, McpClient, create_http_session, measure_seconds, print_table, run_delay_proxy
from tests.support.odoo import make_unique_name

DELAY_SECONDS = 0.05
PAUSE_SECONDS = 125  # Longer than the time after which cached metadata is refreshed.
ROUNDS = 3
PAYMENT_ARGUMENTS = {"model": "account.move", "method": "action_register_payment", "wizard": {"button": "primary"}}


@dataclass
class ToolCallCase:
    """One tool call to one server. Each instance has its own server process, so no other call refreshes the cache."""

    server: str
    title: str
    tool: str
    build_arguments: Callable[[], dict]
    expected_text: str
    client: Any = None  # `client` and `proxy` are set when the server process starts.
    proxy: Any = None
    measurements: dict = field(default_factory=dict)

    async def measure_call(self):
        """Make the call, and return the number of requests to Odoo and the elapsed milliseconds."""
        arguments, initial_count = await asyncio.to_thread(self.build_arguments), self.proxy.request_count
        raw_arguments = arguments if self.server in "AB" else {"arguments": arguments}
        seconds, result = await measure_seconds(self.client.call_raw_tool(self.tool, raw_arguments))
        assert self.expected_text in json.dumps(result), result
        return self.proxy.request_count - initial_count, seconds * 1000


def build_tool_call_cases(odoo):
    """Return the tool calls to measure, for the peer MCP servers and for this service."""
    contact, order = odoo.create_partner(), odoo.create_order([1] * 5)
    search = {"model": "res.partner", "fields": FIELDS, "limit": 10, "order": "id desc"}
    line_fields = ["name", "partner_id.email", "order_line.product_id.name", "order_line.price_unit"]

    def build_write_arguments():
        return {"model": "res.partner", "ids": [contact], "values": {"city": make_unique_name()}}

    def build_confirm_arguments():
        return {"model": "sale.order", "ids": [odoo.create_order()], "method": "Confirm"}

    service_cases = [
        ("Search contacts", "odoo_search_read", search.copy, "Partner"),
        (
            "An order with its lines",
            "odoo_read",
            {"model": "sale.order", "ids": [order], "fields": line_fields}.copy,
            "100.0",
        ),
        ("Change a contact", "odoo_write", build_write_arguments, "after"),
        ("Confirm an order", "odoo_call_method", build_confirm_arguments, "stock.picking"),
        ("Pay an invoice", "odoo_call_method", lambda: PAYMENT_ARGUMENTS | {"ids": [odoo.create_invoice()]}, '"paid"'),
    ]
    peers = [ToolCallCase(peer, "Search contacts", "search_records", search.copy, "Partner") for peer in "BA"]
    return [*peers, *(ToolCallCase("This service", *case) for case in service_cases)]


async def measure_remote_calls(harness):
    """Measure each tool call through a proxy that adds latency, before and after an idle period of `PAUSE_SECONDS`."""
    routes = build_tool_call_cases(harness.odoo)
    async with AsyncExitStack() as exit_stack:
        http = await exit_stack.enter_async_context(create_http_session())
        for route in routes:
            route.proxy = await exit_stack.enter_async_context(run_delay_proxy(harness.odoo.url, DELAY_SECONDS))
            if route.server in "AB":
                process = await asyncio.to_thread(harness.start_peer, route.server.lower(), route.proxy.url)
            else:
                process = await asyncio.to_thread(harness.start_service, "key", odoo_url=route.proxy.url)
            route.client = await McpClient(http, process.url).initialize()
            await route.measure_call()
            route.measurements["warm"] = [await route.measure_call() for _ in range(ROUNDS)]
        await asyncio.sleep(PAUSE_SECONDS)
        for route in routes:
            route.measurements["paused"] = [await route.measure_call()]
            await asyncio.sleep(4)  # Wait for the background metadata refresh, which would slow the next measurement.
        await asyncio.to_thread(harness.exit_stack.close)

    def format_medians(route):
        return [
            f"{median(column):.0f}" for samples in route.measurements.values() for column in zip(*samples, strict=True)
        ]

    header = ["Call", "Server", "Warm: requests", "ms", "After a pause: requests", "ms"]
    print_table(header, [[route.title, route.server, *format_medians(route)] for route in routes])
