"""Runs the benchmarks named on the command line, or all benchmarks. The database is reset before each benchmark."""

import inspect
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks import bulk, endurance, latency, queries, reads, scale, tools
from benchmarks.harness import BenchmarkHarness
from tests.support.odoo import OdooRpcClient

BENCHMARKS = {
    "reads": reads.measure_reads,
    "distance": latency.measure_remote_calls,
    "jobs": tools.measure_scenarios,
    "tools": tools.measure_tools,
    "search": bulk.measure_search,
    "export": bulk.measure_export,
    "import": bulk.measure_import,
    "query": queries.measure_query,
    "sizes": scale.measure_sizes,
    "heavy": scale.measure_heavy_workloads,
    "replicas": endurance.measure_failover,
    "payments": endurance.measure_concurrent_payments,
    "soak": endurance.run_soak_test,
    "limits": endurance.measure_oversized_inputs,
}

env_file, *benchmark_names = sys.argv[1:]
if unknown_names := set(benchmark_names) - BENCHMARKS.keys():
    sys.exit(f"There is no part {unknown_names.pop()}. The parts: {', '.join(BENCHMARKS)}")
for benchmark_name in benchmark_names or BENCHMARKS:
    print(f"\n## {benchmark_name}", flush=True)
    odoo = OdooRpcClient.from_file(env_file)
    odoo.run_sandbox_command("reset")
    odoo.sign_in()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as exit_stack:
        result = BENCHMARKS[benchmark_name](BenchmarkHarness(odoo, Path(directory), exit_stack))
        if inspect.iscoroutine(result):
            uvloop.run(result)
