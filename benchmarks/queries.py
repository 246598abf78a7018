"""Compares `odoo_query` with an export of the same fields, and measures memory including child processes."""

from statistics import median

from benchmarks.bulk import BULK_DOMAIN, ROUNDS, measure_in_thread, measure_latency_during, start_service_with_agent
from benchmarks.harness import FIELDS, measure_peak_mb, print_table

SQL = """select country_id.name, city, count(*), count(distinct email), count(distinct phone), max(name), max(street),
    max(zip), count(*) filter (is_company) from contacts group by all"""
PATHS = [name.replace("country_id", "country_id.name") for name in FIELDS]
HEADER = ["Contacts", "Export, s", "Query, s", "Ratio", "Peak MB", "Small read, p99 ms", "Health, p99 ms"]


def run_query(agent, domain, contact_count):
    """Run `SQL` on the contacts that match `domain`, and assert that the row counts sum to `contact_count`."""
    result = agent.odoo_query(tables=[{"name": "contacts", "model": "res.partner", "domain": domain}], sql=SQL)
    assert sum(row[2] for row in result["rows"]) == contact_count


def run_export(agent, domain, contact_count):
    """Export the contacts that match `domain`, and assert that the export has `contact_count` records."""
    assert agent.data_export(model="res.partner", domain=domain, fields=PATHS, format="csv")["count"] == contact_count


async def measure_query(harness):
    """Time the query and the export for 50, 100,000 and 1,000,000 contacts."""
    rows = []
    for contact_count, rounds in ((50, 9), (100_000, ROUNDS), (1_000_000, 1)):
        harness.odoo.run_sandbox_command("bulk", str(contact_count))
        process, agent = start_service_with_agent(harness)
        await measure_in_thread(run_query, agent, [["id", "=", 1]], 1)
        times = {run_export: [], run_query: []}
        for function in [run_export, run_query] * rounds:
            times[function].append((await measure_in_thread(function, agent, BULK_DOMAIN, contact_count))[0])
        peak, latencies = await measure_peak_mb(
            process, measure_latency_during(process, run_query, agent, BULK_DOMAIN, contact_count)
        )
        export_seconds, query_seconds = map(median, times.values())
        timings = [f"{value:.2f}" for value in (export_seconds, query_seconds, query_seconds / export_seconds)]
        rows.append([f"{contact_count:,}", *timings, peak, *latencies])
    print_table(HEADER, rows)
