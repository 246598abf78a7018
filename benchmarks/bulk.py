"""Compares the service's bulk export, import and search with Odoo's, and measures memory and latency under load."""

import asyncio
import csv
import io
import json
from statistics import median

from python_calamine import CalamineWorkbook

from benchmarks.harness import (
    FIELDS,
    TOKEN,
    McpClient,
    compute_percentile,
    create_http_session,
    measure_seconds,
    print_table,
    read_memory_mb,
)
from tests.support.service import AgentClient

ROUNDS = 3
SEARCH_COUNT = 21
IMPORT_ROW_COUNT = 10_000
BULK_DOMAIN = [["ref", "=like", "B%"]]
HEADER = ["Contacts", "Odoo's own, s", "This service, s", "Speed-up", "Peak MB", "Small read, p99 ms", "Health, p99 ms"]
COUNTRIES = ["Italy", "Germany", "France", "Poland", "Brazil"]


def parse_rows(content, format_name):
    """Return the rows of an exported CSV or Excel file."""
    if format_name == "csv":
        return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    return (
        CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def prepare_odoo_export(odoo, format_name):
    """Return a function that sends the request of Odoo's Export dialog, and returns the file."""
    token = odoo.fetch_csrf_token()
    fields = [{"name": name, "label": name} for name in [".id", *FIELDS]]
    data = json.dumps(
        {"model": "res.partner", "fields": fields, "ids": False, "domain": BULK_DOMAIN, "import_compat": False}
    )
    path = f"/web/export/{format_name.replace('excel', 'xlsx')}"
    return lambda: odoo.http.post(path, data={"data": data, "csrf_token": token}).raise_for_status().content


def prepare_service_export(agent, format_name):
    """Return a function that calls `data_export`, and returns the file."""
    return lambda: agent.download_file(
        agent.data_export(model="res.partner", domain=BULK_DOMAIN, fields=FIELDS, format=format_name)
    )


def build_contacts_csv(city):
    """Return a CSV of `IMPORT_ROW_COUNT` contacts in `city`."""
    rows = (
        f"Imported {index},imported{index}@example.com,+39 02 {index:07},{city},{COUNTRIES[index % 5]}"
        for index in range(IMPORT_ROW_COUNT)
    )
    return "\n".join(["name,email,phone,city,country_id", *rows])


def import_with_odoo(odoo, data):
    """Send the requests of Odoo's import page: batches of 2,000 rows, with tracking disabled."""
    wizard = odoo.create("base_import.import", res_model="res.partner", file=data, file_type="text/csv")
    header = data.partition("\n")[0].split(",")
    for offset in range(0, IMPORT_ROW_COUNT, 2000):
        options = {
            "quoting": '"',
            "separator": ",",
            "encoding": "utf-8",
            "has_headers": True,
            "skip": offset,
            "limit": 2000,
        }
        odoo(
            "base_import.import",
            "execute_import",
            [wizard],
            header,
            header,
            options,
            context={"tracking_disable": True},
        )


def import_with_service(agent, data):
    """Upload `data` and import it with `data_import`."""
    agent.data_import(model="res.partner", format="csv", data=agent.upload_file(data.encode()))


async def measure_in_thread(function, *arguments):
    """Run `function` in a thread, and return the elapsed seconds and its result."""
    return await measure_seconds(asyncio.to_thread(function, *arguments))


async def measure_latency_during(process, function, *arguments):
    """Return the p99 latencies, in ms, of a small read and of /health while `function` runs."""
    read_times, health_times = [], []
    async with create_http_session() as http:
        client = McpClient(http, process.url)
        await client.call_tool("odoo_read", model="res.country", ids=[1], fields=["name"])
        task = asyncio.create_task(asyncio.to_thread(function, *arguments))
        while not task.done():
            seconds, result = await measure_seconds(
                client.call_tool("odoo_read", model="res.country", ids=[1], fields=["name"])
            )
            assert result["records"][0]["id"] == 1
            read_times.append(seconds)
            health_times.append((await measure_seconds(http.head(f"{process.url}/health")))[0])
            await asyncio.sleep(0.01)
        await task
    return [f"{compute_percentile(values, 99) * 1000:.0f}" for values in (read_times, health_times)]


def start_service_with_agent(harness):
    """Start a new service process, and return the process and a connected MCP client."""
    process = harness.start_service()
    return process, AgentClient(process.url, TOKEN)


def build_result_row(title, odoo_times, service_times, process, latencies):
    """Return a table row that matches `HEADER`."""
    comparison = (
        [f"{median(odoo_times):.1f}", f"{median(odoo_times) / median(service_times):.2f}"] if odoo_times else ["", ""]
    )
    return [title, comparison[0], f"{median(service_times):.1f}", comparison[1], read_memory_mb(process), *latencies]


async def measure_import(harness):
    """Compare the time to import 10,000 contacts with Odoo's importer."""
    odoo = harness.odoo
    process, agent = start_service_with_agent(harness)
    odoo_times, service_times = [], []
    for round_index in range(ROUNDS):
        for times, function, target in (
            (odoo_times, import_with_odoo, odoo),
            (service_times, import_with_service, agent),
        ):
            city = f"{function.__name__} {round_index}"
            times.append((await measure_in_thread(function, target, build_contacts_csv(city)))[0])
            italian_count = odoo.count_records("res.partner", ["city", "=", city], ["country_id.code", "=", "IT"])
            assert italian_count == IMPORT_ROW_COUNT // 5
    latencies = await measure_latency_during(process, import_with_service, agent, build_contacts_csv("x"))
    print_table(HEADER, [build_result_row("Import 10,000", odoo_times, service_times, process, latencies)])


async def measure_export(harness):
    """Compare the time to export 100,000 contacts with Odoo's exporter, and time an export of 1,000,000."""
    odoo, rows = harness.odoo, []
    for contact_count in (100_000, 1_000_000):
        odoo.run_sandbox_command("bulk", str(contact_count))
        for format_name in ("excel", "csv"):
            process, agent = start_service_with_agent(harness)
            odoo_times, service_times = [], []
            exporters = [
                (service_times, prepare_service_export(agent, format_name)),
                (odoo_times, prepare_odoo_export(odoo, format_name)),
            ]
            for times, function in exporters * ROUNDS if contact_count == 100_000 else exporters[:1]:
                seconds, content = await measure_in_thread(function)
                times.append(seconds)
                assert len({line[1] for line in parse_rows(content, format_name)[1:]}) == contact_count
            latencies = await measure_latency_during(process, exporters[0][1])
            rows.append(
                build_result_row(
                    f"Export {contact_count:,}, {format_name}", odoo_times, service_times, process, latencies
                )
            )
    print_table(HEADER, rows)


async def measure_search(harness):
    """Compare a search without a domain or fields with a direct `search_read` of the same fields."""
    odoo = harness.odoo
    odoo.run_sandbox_command("bulk", "1000000")
    _, agent = start_service_with_agent(harness)

    def search_with_service():
        return agent.odoo_search_read(model="res.partner")["records"]

    expected_records = search_with_service()
    fields = list(expected_records[0])

    def search_with_odoo():
        return odoo("res.partner", "search_read", [], fields, limit=len(expected_records), order="id desc")

    times = {search_with_odoo: [], search_with_service: []}
    for _ in range(SEARCH_COUNT):
        for function, samples in times.items():
            seconds, records = await measure_in_thread(function)
            assert [record["id"] for record in records] == [record["id"] for record in expected_records]
            samples.append(seconds * 1000)
    print_table(
        ["Bare `search_read`, ms", "This service, ms"], [[f"{median(samples):.0f}" for samples in times.values()]]
    )
