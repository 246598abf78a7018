"""Tests the service under replica failures, concurrent writes, sustained load and oversized input."""

import asyncio
import json
import random
import re
import subprocess
import time
from collections import Counter

import aiohttp
import psutil

from benchmarks.harness import (
    FIELDS,
    McpClient,
    compute_percentile,
    create_http_session,
    measure_seconds,
    print_table,
    read_memory_mb,
)
from tests.support.service import find_free_port, is_port_open, run_redis_server, wait_until

NGINX_CONFIG = """
daemon off; pid {directory}/nginx.pid; error_log {directory}/nginx.log; events {{}}
http {{
    access_log off; client_body_temp_path {directory}/bodies;
    upstream mcp {{ server 127.0.0.1:{0} fail_timeout=1s; server 127.0.0.1:{1} fail_timeout=1s; }}
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://mcp; proxy_set_header Host $http_host; }} }}
}}
"""
RETRYABLE_ERRORS = ("odoo_unavailable", "rate_limited", "no response")
CALL_TIMEOUT_SECONDS = 120
MEMORY_LIMIT_BYTES = 512 * 2**20


async def send_mixed_call(client, call_index):
    """Send a create with an idempotency key or one of three reads, selected by `call_index`."""
    name = f"Endurance {call_index}"
    tool, arguments = [
        ("odoo_create", {"model": "res.partner.industry", "values": {"name": name}, "idempotency_key": name}),
        ("odoo_search_read", {"model": "res.partner", "fields": FIELDS, "limit": 1 + call_index % 20}),
        ("odoo_read", {"model": "res.country", "ids": [1 + call_index % 200], "fields": ["name", "currency_id.name"]}),
        ("odoo_aggregate", {"model": "res.country.state", "domain": [["id", "<", 50]], "group_by": ["country_id"]}),
    ][call_index % 4]
    return name, await client.call_tool(tool, **arguments)


async def run_load(call_count, concurrency, send_call):
    """Run `send_call` for each index below `call_count`, with `concurrency` workers."""
    call_indexes = iter(range(call_count))

    async def run_worker():
        for call_index in call_indexes:
            await send_call(call_index)

    await asyncio.gather(*(run_worker() for _ in range(concurrency)))


async def measure_failover(harness):
    """Send 5,000 calls through nginx, with idempotent retries, while a replica is killed and Odoo is restarted."""
    redis = harness.exit_stack.enter_context(run_redis_server(harness.directory))
    ports, nginx_port = [find_free_port(), find_free_port()], find_free_port()
    shared_settings = {"mcp_redis_url": redis.url, "mcp_secret_key": "k" * 32}
    replica_to_kill, _ = (harness.start_service(**shared_settings, mcp_port=port) for port in ports)
    (harness.directory / "nginx.conf").write_text(
        NGINX_CONFIG.format(*ports, port=nginx_port, directory=harness.directory)
    )
    start_nginx(harness, nginx_port)

    def replace_replica():
        replica_to_kill.kill()
        time.sleep(3)
        harness.start_service(**shared_settings, mcp_port=ports[0])

    def restart_odoo():
        harness.odoo.run_sandbox_command("down")
        harness.odoo.run_sandbox_command("up")

    faults, fault_tasks = {1500: replace_replica, 3000: restart_odoo}, []
    outcomes, retries, durations, acknowledged_ids, unknown_outcomes = Counter(), Counter(), [], {}, set()

    async def send_call(call_index):
        if call_index in faults:
            fault_tasks.append(asyncio.create_task(asyncio.to_thread(faults[call_index])))
        while True:
            try:
                seconds, (name, result) = await measure_seconds(
                    send_mixed_call(McpClient(http, f"http://127.0.0.1:{nginx_port}"), call_index)
                )
                durations.append(seconds)
            except aiohttp.ClientError:
                result = {"error": "no response"}
            if result.get("error") not in RETRYABLE_ERRORS:
                break
            retries[result["error"]] += 1
            await asyncio.sleep(0.5)
        outcomes[result.get("error", "ok")] += 1
        if "ids" in result:
            acknowledged_ids[name] = result["ids"][0]
        elif result.get("error") == "outcome_unknown":
            unknown_outcomes.add(name)

    async with create_http_session() as http:
        await run_load(5000, 20, lambda call_index: asyncio.wait_for(send_call(call_index), CALL_TIMEOUT_SECONDS))
    await asyncio.gather(*fault_tasks)

    records = harness.odoo("res.partner.industry", "search_read", [["name", "like", "Endurance"]], ["name"])
    stored_ids = {record["name"]: record["id"] for record in records}
    violations = {
        "Duplicate records": len(records) - len(stored_ids),
        "Acknowledged writes missing": len(acknowledged_ids.items() - stored_ids.items()),
        "Records neither acknowledged nor reported as unknown": len(
            stored_ids.keys() - acknowledged_ids.keys() - unknown_outcomes
        ),
    }
    statistics = {"Outcomes": dict(outcomes), "Retries": dict(retries), "Longest call, s": round(max(durations), 1)}
    print_table(["Measure", "Result"], (statistics | violations).items())
    assert not any(violations.values()) and outcomes.keys() <= {"ok", "outcome_unknown"}


async def measure_concurrent_payments(harness):
    """Pay each of 200 invoices with two concurrent calls, one to each of two replicas that share Redis."""
    shared_settings = {
        "mcp_redis_url": harness.exit_stack.enter_context(run_redis_server(harness.directory)).url,
        "mcp_secret_key": "k" * 32,
    }
    urls = [harness.start_service(**shared_settings).url for _ in range(2)]
    customer = harness.odoo.create_partner()
    invoices = [harness.odoo.create_invoice(partner_id=customer) for _ in range(200)]
    outcomes = Counter()

    async def pay_invoice_twice(call_index):
        payment_arguments = {
            "ids": [invoices[call_index]],
            "method": "action_register_payment",
            "wizard": {"button": "primary"},
        }
        calls = (
            McpClient(http, url).call_tool("odoo_call_method", model="account.move", **payment_arguments)
            for url in urls
        )
        outcomes.update(result.get("error", "done") for result in await asyncio.gather(*calls))

    async with create_http_session() as http:
        seconds, _ = await measure_seconds(run_load(len(invoices), 1, pay_invoice_twice))
    payment_count = len(harness.odoo.read_payments(invoices[0]))
    print_table(["Outcomes", "Payments", "Seconds"], [[dict(outcomes), payment_count, f"{seconds:.0f}"]])
    paid_count = harness.odoo.count_records("account.move", ["id", "in", invoices], ["amount_residual", "=", 0])
    assert payment_count == len(invoices) == paid_count


def start_nginx(harness, port):
    """Start nginx, and wait until it listens on `port`."""
    nginx = harness.exit_stack.enter_context(subprocess.Popen(["nginx", "-c", harness.directory / "nginx.conf"]))
    harness.exit_stack.callback(nginx.terminate)
    wait_until(lambda: is_port_open(port))


async def run_soak_test(harness):
    """Send 50,000 calls from 100 clients. Of every 50 calls, one exports a file and one is invalid."""
    process, rows, durations = harness.start_service(), [], []
    random_generator = random.Random(1)

    async def send_call(call_index):
        client = McpClient(http, process.url)
        if call_index % 50 == 1:
            result = await client.call_tool(
                "data_export", model="res.country", ids=[1], fields=["name"], format="excel"
            )
            assert result["count"] == 1
        elif call_index % 50 == 2:
            result = await client.call_tool(
                "odoo_search_read", model="res.partner", fields=[f"x{random_generator.random()}"]
            )
            assert result["error"] == "invalid_input"
        else:
            seconds, (_, result) = await measure_seconds(send_mixed_call(client, call_index))
            assert "error" not in result, result
            durations.append(seconds)
        if (call_index + 1) % 10_000 == 0 or call_index == 999:
            open_file_count = psutil.Process(process.pid).num_fds()
            rows.append(
                [
                    f"{call_index + 1:,}",
                    read_memory_mb(process, "VmRSS"),
                    open_file_count,
                    f"{compute_percentile(durations, 99) * 1000:.0f}",
                ]
            )
            durations.clear()

    async with create_http_session() as http:
        await run_load(50_000, 100, send_call)
    print_table(["Calls", "MB", "Open files", "p99 ms"], rows)


async def measure_oversized_inputs(harness):
    """Check that oversized and deeply nested inputs are rejected within `MEMORY_LIMIT_BYTES`."""
    process = harness.start_service(command_prefix=("prlimit", f"--data={MEMORY_LIMIT_BYTES}"))

    def build_tool_request(tool, **arguments):
        return "/mcp", json.dumps(
            {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": tool, "arguments": {"model": "res.partner", **arguments}},
            }
        )

    def build_search_request(domain):
        return build_tool_request("odoo_search_read", domain=domain)

    inputs = {
        "A message of 100 MB": build_search_request("x" * 10**8),
        "An upload of 100 MB": ("/files", "x" * 10**8),
        "A domain nested 1,000,000 deep": (
            "/mcp",
            build_search_request("HERE")[1].replace('"HERE"', "[" * 10**6 + "]" * 10**6),
        ),
        "The same as text": build_search_request("[" * 499_000 + "]" * 499_000),
        "A domain of 500,000 conditions": build_search_request([["id", "=", 1]] * 500_000),
        "15 MB of empty lists": build_search_request([[]] * 3_700_000),
        "1,000,000 ids to delete": build_tool_request("odoo_unlink", ids=list(range(1, 10**6))),
        "A path of 100,000 parts": build_tool_request("odoo_search_read", fields=["parent_id." * 100_000]),
        "A CSV of 5,000,000 rows": build_tool_request("data_import", format="csv", data="name\n" + "x\n" * 5_000_000),
        "XML nested 1,000,000 deep": build_tool_request(
            "data_import", format="xml", data="<a>" * 10**6 + "</a>" * 10**6
        ),
    }
    rows = []
    async with create_http_session() as http:
        client = McpClient(http, process.url)
        await client.call_tool("odoo_search_read", model="res.partner")
        for title, (path, body) in inputs.items():
            seconds, response = await measure_seconds(
                http.post(process.url + path, data=body.encode(), headers=client.headers)
            )
            assert response.status in (400, 413) or re.search("invalid_input|forbidden", await response.text()), title
            response.close()
            rows.append([title, response.status, f"{seconds * 1000:.0f}", read_memory_mb(process)])
        assert (await client.call_tool("odoo_whoami"))["user"]
    print_table(["Rejected input", "HTTP status", "ms", "Peak MB so far"], rows)
