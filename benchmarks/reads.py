"""Compares a simple read over four routes: this service, two peer MCP servers and Odoo's API. Runs are interleaved."""

import asyncio
import time
from collections import defaultdict
from functools import partial
from statistics import median

import orjson

from benchmarks import chart
from benchmarks.harness import FIELDS, McpClient, StatelessMcpClient, create_http_session, measure_seconds, print_table

ROUNDS = 7
SEQUENTIAL_CALL_COUNT = 15
CLIENT_COUNT = 16
LOAD_SECONDS = 0.6


async def measure_reads(harness):
    """Measure the latency and throughput of each route, and write the chart."""
    countries = harness.odoo.search_ids("res.country", limit=20)
    contacts = [
        {"name": f"Read {index}", "email": f"read{index}@example.com", "country_id": countries[index % 20]}
        for index in range(200)
    ]
    ids = sorted(harness.odoo("res.partner", "create", contacts), reverse=True)
    searches = {
        "One by its id": ({"domain": [["id", "=", ids[7]]], "limit": 10}, ids[7:8]),
        "The newest": ({"domain": [], "limit": 1}, ids[:1]),
        "The newest 100": ({"domain": [], "limit": 100}, ids[:100]),
    }
    async with create_http_session() as http:
        rates = await compare_routes(await build_routes(harness, http, harness.odoo.url), searches, ROUNDS)
        chart.write_chart({name: rate for (name, search), rate in rates.items() if search == "The newest"})


async def build_routes(harness, http, url):
    """Return `CLIENT_COUNT` read functions for each route. Each takes search arguments and returns the records."""
    api_key = harness.odoo.env_values["SANDBOX_ADMIN_API_KEY"]
    query = {"fields": FIELDS, "order": "id desc"}

    async def post_json(path, body, **headers):
        async with http.post(url + path, json=body, headers=headers) as response:
            return orjson.loads(await response.read())

    async def call_kw(method, **kwargs):
        call = {"model": "res.partner", "method": method, "args": [], "kwargs": kwargs}
        cookie = f"session_id={harness.odoo.http.cookies['session_id']}"
        return (await post_json("/web/dataset/call_kw", {"jsonrpc": "2.0", "params": call}, Cookie=cookie))["result"]

    async def read_with_web_session(search):
        return await call_kw("search_read", **query, **search)

    async def read_with_total(search):
        """Send the same request as this service, which also returns the total number of matches."""
        fields = {name: {} for name in FIELDS} | {"country_id": {"fields": {"display_name": {}}}}
        page = await call_kw("web_search_read", specification=fields, order="id desc", **search)
        return page["records"]

    async def read_with_json2(search):
        headers = {"Authorization": f"bearer {api_key}", "X-Odoo-Database": harness.odoo.database}
        return await post_json("/json/2/res.partner/search_read", {**query, **search}, **headers)

    async def read_with_service(client, search):
        return (await client.call_tool("odoo_search_read", model="res.partner", **query, **search))["records"]

    async def read_with_peer(result_key, client, search):
        return (await client.call_raw_tool("search_records", {"model": "res.partner", **query, **search}))[result_key]

    async def start_readers(name, read, start_server, *arguments, **settings):
        process = await asyncio.to_thread(start_server, *arguments, **settings)
        return {
            f"{name}, {year}": [
                partial(read, await client(http, process.url).initialize()) for _ in range(CLIENT_COUNT)
            ]
            for year, client in ((2025, McpClient), (2026, StatelessMcpClient))
        }

    return {
        "Odoo directly, web session": [read_with_web_session] * CLIENT_COUNT,
        "Odoo directly, with the total": [read_with_total] * CLIENT_COUNT,
        "Odoo directly, JSON-2": [read_with_json2] * CLIENT_COUNT,
        **await start_readers("This service, password", read_with_service, harness.start_service),
        **await start_readers("This service, API key", read_with_service, harness.start_service, "key"),
        **await start_readers("B, API key", partial(read_with_peer, "result"), harness.start_peer, "b", url),
        **await start_readers("A, API key", partial(read_with_peer, "records"), harness.start_peer, "a", url),
    }


async def compare_routes(routes, searches, rounds):
    """Print a table of latency and throughput, and return the median calls per second by route and search."""

    async def read_and_check(read, search_name):
        search, expected = searches[search_name]
        assert [record["id"] for record in await read(search)] == expected

    async def repeat_read(read, search_name, deadline):
        call_count = 0
        while time.perf_counter() < deadline:
            await read_and_check(read, search_name)
            call_count += 1
        return call_count

    async def measure_throughput(readers, search_name):
        deadline = time.perf_counter() + LOAD_SECONDS
        seconds, call_counts = await measure_seconds(
            asyncio.gather(*(repeat_read(read, search_name, deadline) for read in readers))
        )
        return sum(call_counts) / seconds

    for readers in routes.values():
        await measure_throughput(readers, "The newest")
    latencies, rates = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for search_name in searches:
            for name, readers in routes.items():
                latencies[name, search_name] += [
                    (await measure_seconds(read_and_check(readers[0], search_name)))[0]
                    for _ in range(SEQUENTIAL_CALL_COUNT)
                ]
                rates[name, search_name].append(await measure_throughput(readers, search_name))

    def format_cells(key):
        return (
            f"{median(latencies[key]) * 1000:.1f}",
            f"{median(rates[key]):.0f} ({min(rates[key]):.0f}-{max(rates[key]):.0f})",
        )

    header = ["Route", *(title for search_name in searches for title in (f"{search_name}: ms", "calls/s"))]
    print_table(
        header,
        [[name, *(cell for search_name in searches for cell in format_cells((name, search_name)))] for name in routes],
    )
    return {key: median(samples) for key, samples in rates.items()}
