"""Measures each tool at 1x and 10x a typical input size, and the largest workloads that the limits allow."""

import asyncio
import io
import os
import random
import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from openpyxl import Workbook

from app.utils.units import GIB, MIB
from benchmarks.bulk import BULK_DOMAIN
from benchmarks.harness import (
    FIELDS,
    TOKEN,
    McpClient,
    create_http_session,
    measure_peak_mb,
    measure_seconds,
    print_table,
    read_memory_mb,
)
from tests.support.odoo import make_unique_name
from tests.support.scenarios import build_step
from tests.support.service import AgentClient, expect_error

HELM_MEMORY_LIMIT_MB = GIB // 10**6
MAX_HEALTH_LATENCY_MS = 500
IMAGE_MALLOC_SETTINGS = {"malloc_mmap_threshold_": 262144}
CONTACTS = {"model": "res.partner"}


class WorkloadMeasurement(NamedTuple):
    """The duration and memory of a workload, and the maximum latencies of concurrent requests."""

    seconds: float
    peak_mb: int
    added_mb: int
    health_ms: int
    read_ms: int


async def measure_workload(harness, prepare_calls):
    """Start a service, and measure the concurrent execution of the calls that `prepare_calls(agent)` returns."""

    async def measure_max_latency(send_request, workload):
        max_seconds = 0
        while not workload.done():
            max_seconds = max(max_seconds, (await measure_seconds(send_request()))[0])
            await asyncio.sleep(0.02)
        return round(max_seconds * 1000)

    with ExitStack() as exit_stack:
        process = replace(harness, exit_stack=exit_stack).start_service(mcp_wait_seconds="off", **IMAGE_MALLOC_SETTINGS)
        agent = AgentClient(process.url, TOKEN)
        agent.http.timeout = 3600
        calls, initial_mb = prepare_calls(agent), read_memory_mb(process, "VmRSS")
        async with create_http_session() as http:
            client = McpClient(http, process.url)
            read = partial(client.call_tool, "odoo_read", model="res.country", ids=[1], fields=["name"])
            await read()
            workload = asyncio.ensure_future(measure_seconds(asyncio.gather(*map(asyncio.to_thread, calls))))
            (peak, (seconds, _)), health_ms, read_ms = await asyncio.gather(
                measure_peak_mb(process, workload),
                measure_max_latency(lambda: http.head(f"{process.url}/health"), workload),
                measure_max_latency(read, workload),
            )
        peak = max(peak, read_memory_mb(process))
    return WorkloadMeasurement(seconds, peak, peak - initial_mb, health_ms, read_ms)


def assert_within_limits(measurements):
    """Assert that no measurement exceeds the memory limit or the /health latency limit."""
    violations = {
        title: measurement
        for title, measurement in measurements
        if measurement.peak_mb > HELM_MEMORY_LIMIT_MB or measurement.health_ms > MAX_HEALTH_LATENCY_MS
    }
    assert not violations, violations


def build_csv(header, rows):
    """Return the lines `header` and `rows` as bytes."""
    return "\n".join([header, *rows]).encode()


def build_size_cases(odoo):
    """Return tuples of a tool, a unit, a typical size, and a function from `(agent, count)` to the arguments."""
    contacts = odoo.search_ids("res.partner", *BULK_DOMAIN, limit=10_000, order="id")
    lead_arguments, product = {"model": "crm.lead", "id": odoo.create("crm.lead", name="Lead")}, odoo.create_product()

    def build_domain(count):
        return [["id", ">=", contacts[0]], ["id", "<", contacts[0] + count]]

    def build_lines(count):
        return [{"product_id": product, "product_uom_qty": index + 1} for index in range(count)]

    def create_order(count):
        return odoo.create(
            "sale.order", partner_id=odoo.create_partner(), order_line=[[0, 0, line] for line in build_lines(count)]
        )

    def build_write_arguments(count):
        return {**CONTACTS, "ids": contacts[:count], "values": {"city": make_unique_name()}}

    def build_import_arguments(agent, count):
        rows = (f"New {index},new{index}@example.com,Italy" for index in range(count))
        return {**CONTACTS, "format": "csv", "data": agent.upload_file(build_csv("name,email,country_id", rows))}

    def prepare_changes(count):
        odoo("res.partner", "write", contacts[:count], {"city": make_unique_name()})
        return {**CONTACTS, "ids": contacts[:count]}

    def prepare_jobs(agent, count):
        for _ in range(count):
            agent.data_import(**CONTACTS, format="csv", data=f"name\n{make_unique_name()}", dry_run=True)
        return {}

    def build_query_arguments(count):
        tables = [{"name": "contacts", **CONTACTS, "domain": build_domain(count)}]
        chart = {"type": "bar", "x": "city", "y": "n"}
        return {
            "tables": tables,
            "sql": "select city, count(distinct email) as n from contacts group by 1",
            "chart": chart,
        }

    return [
        (
            "odoo_search_read",
            "contacts",
            100,
            lambda _, count: {**CONTACTS, "fields": [*FIELDS, "country_id.code"], "limit": count},
        ),
        ("odoo_read", "contacts", 100, lambda _, count: {**CONTACTS, "ids": contacts[:count]}),
        ("odoo_aggregate", "groups", 100, lambda _, count: {**CONTACTS, "group_by": ["zip"], "limit": count}),
        ("odoo_query", "contacts", 20_000, lambda _, count: build_query_arguments(count)),
        ("odoo_find", "names", 2, lambda _, count: {"text": [f"Bulk {index + 1:07}" for index in range(count)]}),
        ("odoo_changes", "contacts", 100, lambda _, count: prepare_changes(count)),
        (
            "odoo_create",
            "lines",
            20,
            lambda _, count: {
                "model": "sale.order",
                "values": {"partner_id": contacts[0], "order_line": build_lines(count)},
            },
        ),
        ("odoo_write", "contacts", 1000, lambda _, count: build_write_arguments(count)),
        (
            "odoo_unlink",
            "contacts",
            100,
            lambda _, count: {**CONTACTS, "ids": odoo("res.partner", "create", [{"name": "x"}] * count)},
        ),
        (
            "odoo_undo",
            "contacts",
            500,
            lambda agent, count: {"change": agent.odoo_write(**build_write_arguments(count))["change"]},
        ),
        (
            "odoo_call_method",
            "lines",
            50,
            lambda _, count: {"model": "sale.order", "ids": [create_order(count)], "method": "Confirm"},
        ),
        (
            "odoo_execute_kw",
            "contacts",
            1000,
            lambda _, count: {**CONTACTS, "method": "read", "args": [contacts[:count], FIELDS]},
        ),
        (
            "odoo_batch",
            "steps",
            5,
            lambda _, count: {"steps": [build_step("odoo_write", **build_write_arguments(20)) for _ in range(count)]},
        ),
        ("odoo_job", "jobs", 2, prepare_jobs),
        (
            "odoo_post_message",
            "table rows",
            800,
            lambda _, count: {**lead_arguments, "body": "a|b|c\n-|-|-\n" + "one|two|six\n" * count},
        ),
        ("odoo_schedule_activity", "words", 5, lambda _, count: {**lead_arguments, "summary": "word " * count}),
        (
            "data_export",
            "contacts",
            20_000,
            lambda _, count: {**CONTACTS, "domain": build_domain(count), "fields": FIELDS, "format": "excel"},
        ),
        ("data_import", "rows", 3000, build_import_arguments),
        (
            "report_generator",
            "lines",
            50,
            lambda _, count: {"report_name": "sale.report_saleorder", "ids": [create_order(count)], "format": "pdf"},
        ),
        (
            "odoo_attach_file",
            "MiB",
            6,
            lambda agent, count: {
                **lead_arguments,
                "name": "a.bin",
                "data": agent.upload_file(os.urandom(count * MIB)),
            },
        ),
        (
            "odoo_read_file",
            "MiB",
            6,
            lambda _, count: {"attachment_id": odoo.create_attachment("a.bin", os.urandom(count * MIB))},
        ),
    ]


def prepare_warm_call(tool, build_arguments, count, agent):
    """Warm the caches with a `tool` call of size 1, and return a list with one callable for the size `count`."""
    agent.call_tool(tool, build_arguments(agent, 1))
    return [partial(agent.call_tool, tool, build_arguments(agent, count))]


async def measure_sizes(harness):
    """Measure each tool at 1x and 10x its typical input size."""
    harness.odoo.run_sandbox_command("bulk", "200000")
    rows, measurements = [], []
    for tool, unit, base_size, build_arguments in build_size_cases(harness.odoo):
        small, large = [
            await measure_workload(harness, partial(prepare_warm_call, tool, build_arguments, count))
            for count in (base_size, 10 * base_size)
        ]
        measurements += [(tool, small), (tool, large)]
        times = f"{small.seconds:.2f}, {large.seconds:.2f}"
        rows.append(
            [f"`{tool}`", f"{base_size:,} {unit}", times, f"{small.added_mb}, {large.added_mb}", large.health_ms]
        )
    print_table(["Tool", "Usual size", "Seconds at 1 and 10 times that", "MB added", "Slowest `/health`, ms"], rows)
    assert_within_limits(measurements)


def build_heavy_workloads(harness):
    """Return the `prepare_calls` function of each workload, by title."""
    odoo, random_generator = harness.odoo, random.Random(1)
    lead_arguments = {"model": "crm.lead", "id": odoo.create("crm.lead", name="Lead")}
    text_fields = ["name", "email", "phone", "street", "street2", "city", "zip", "ref", "function", "website"]

    def prepare_dry_run(agent, content, model="res.partner", format_name="csv", **arguments):
        data = agent.upload_file(content)
        return lambda: agent.data_import(model=model, format=format_name, data=data, dry_run=True, **arguments)

    def wrap_failing_call(call, *fragments):
        def expect_failure():
            with expect_error("invalid_input", *fragments):
                call()

        return expect_failure

    def prepare_invalid_column(agent):
        rows = (f"New {index},new{index}@example.com,+39 02 {index},Rome,maybe" for index in range(249_000))
        return [
            wrap_failing_call(
                prepare_dry_run(agent, build_csv("name,email,phone,city,is_company", rows)), "249000 rows are invalid"
            )
        ]

    def prepare_largest_csv(agent):
        rows = (",".join([f"{index:06}-{column_index:04}" for column_index in range(20)]) for index in range(249_000))
        unknown_headers = [f"other {index}" for index in range(10)]
        return [prepare_dry_run(agent, build_csv(",".join(text_fields + unknown_headers), rows), mapping={"*": ""})]

    def prepare_workbook(agent):
        content, workbook = io.BytesIO(), Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for index in range(100_001):
            sheet.append([f"{name} {index}" if index else name for name in text_fields])
        workbook.save(content)
        return [prepare_dry_run(agent, content.getvalue(), format_name="excel")]

    def prepare_attachments(agent):
        urls = [agent.upload_file(os.urandom(60 * MIB)) for _ in range(4)]
        return [lambda url=url: agent.odoo_attach_file(**lead_arguments, name="a.bin", data=url) for url in urls]

    def prepare_mixed_calls(agent):
        export_arguments = {**CONTACTS, "domain": BULK_DOMAIN, "fields": FIELDS, "format": "excel"}
        distinct_sql = "select count(*) from (select distinct md5(range::text) from range(2000000))"
        attachment_id = odoo.create_attachment("a.bin", os.urandom(90 * MIB))
        return [
            *prepare_invalid_column(agent),
            *prepare_attachments(agent),
            *[lambda: agent.data_export(**export_arguments)] * 3,
            *[lambda: agent.odoo_query(tables=[{"name": "t", "model": "res.lang"}], sql=distinct_sql)] * 3,
            *[lambda: agent.odoo_read_file(attachment_id=attachment_id)] * 2,
            *[lambda: agent.odoo_attach_file(**lead_arguments, name="a.txt", text="x" * 15 * MIB)] * 4,
        ]

    def prepare_reversed_lines(agent):
        order = odoo.create_order([1])
        odoo.run_sql(f"""INSERT INTO sale_order_line SELECT line.*
            FROM sale_order_line first, generate_series(2, 5000) n,
            jsonb_populate_record(first, jsonb_build_object('id', nextval('sale_order_line_id_seq') + 0 * n,
            'product_uom_qty', n)) line WHERE first.order_id = {order}""")
        rows = (f"{order if index == 5000 else ''},{index}" for index in range(5000, 0, -1))
        call = prepare_dry_run(agent, build_csv("id,order_line/product_uom_qty", rows), "sale.order", key=["id"])
        return [lambda: assert_true(call()["unchanged"] == 1)]

    def prepare_locked_store(agent):
        def hold_lock():
            with closing(sqlite3.connect(harness.directory / "data/counters.sqlite")) as database:
                database.execute("BEGIN IMMEDIATE")
                time.sleep(3)

        return [hold_lock]

    def prepare_uppercase_names(agent):
        names = [f"BULK {number:07}" for number in random_generator.sample(range(1, 120_000), 270)]
        return [
            lambda: assert_true(len(agent.search_ids("res.partner", [["commercial_partner_id", "in", names]])) == 270)
        ]

    def prepare_unknown_names(agent):
        odoo.run_sandbox_command("bulk", "1000000")
        names = ["Alpha Ltd", "Beta Works", "Gamma S.p.A.", "Delta - North", "Omega"]
        call = prepare_dry_run(agent, build_csv("name,partner_id", (f"Lead,{name}" for name in names)), "crm.lead")
        return [wrap_failing_call(call, "5 rows are invalid")]

    return {
        "A dry run of 249,000 rows with one wrong column": prepare_invalid_column,
        "A dry run of 249,000 rows and 20 columns, 57 MiB": prepare_largest_csv,
        "A dry run of a workbook of 100,000 rows and 10 columns": prepare_workbook,
        "Four attachments of 60 MiB at once": prepare_attachments,
        "17 at once: that first dry run, 3 exports, 3 large queries, and 10 files of 15 to 90 MiB": prepare_mixed_calls,
        "An order's 5,000 lines imported again, reversed and without ids": prepare_reversed_lines,
        "SQLite locked by another process for 3 s": prepare_locked_store,
        "270 names in upper case, among 120,000 contacts": prepare_uppercase_names,
        "5 unknown names among 1,000,000 contacts": prepare_unknown_names,
    }


def assert_true(condition):
    """Assert `condition`. Unlike the `assert` statement, this function can be used in a lambda."""
    assert condition


async def measure_heavy_workloads(harness):
    """Measure each heavy workload in a new service process."""
    harness.odoo.run_sandbox_command("bulk", "120000")
    measurements = [
        (title, await measure_workload(harness, prepare_calls))
        for title, prepare_calls in build_heavy_workloads(harness).items()
    ]
    rows = [
        [title, f"{measurement.seconds:.1f}", measurement.peak_mb, measurement.health_ms, measurement.read_ms]
        for title, measurement in measurements
    ]
    print_table(["Work", "Seconds", "Peak MB", "Slowest `/health`, ms", "Slowest small read, ms"], rows)
    assert_within_limits(measurements)
