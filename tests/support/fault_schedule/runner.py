"""Enumerates and samples the schedules, runs each in a child process, and prints the results."""

import argparse
import gc
import os
import pickle
import random
import signal
import tempfile
import traceback
from collections import Counter, defaultdict
from fnmatch import fnmatch
from pathlib import Path

from tests.support.fault_schedule.calls import CALLS
from tests.support.fault_schedule.cluster import Cluster
from tests.support.fault_schedule.faults import FAULTS
from tests.support.fault_schedule.network import RedisServer
from tests.support.fault_schedule.simulation import Report, Schedule, Simulation
from tests.support.service import run_redis_server

DEFAULT_DRAW_COUNT = 100
MAX_LISTED_SCHEDULES = 6
SCHEDULE_TIMEOUT_SECONDS = 120  # In real time, against a replica that never becomes idle.


def run_in_child(cluster, schedule, expected_effects=None):
    """Return the `Report` of `schedule`. The fork leaves `cluster` unchanged, and discards a killed replica's tasks."""
    read_descriptor, write_descriptor = os.pipe()
    if (process_id := os.fork()) == 0:
        signal.alarm(SCHEDULE_TIMEOUT_SECONDS)
        try:
            report = Simulation(cluster, schedule, expected_effects).run()
        except BaseException:
            report = Report(violations=[traceback.format_exc()])
        os.write(write_descriptor, pickle.dumps(report))
        os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, "rb") as pipe:
        report = pickle.load(pipe)
    os.waitpid(process_id, 0)
    return report


def warm_caches(cluster, call_names):
    """Run each call on both of its replicas, so that the child processes inherit the metadata and the imports."""
    for call_name in call_names:
        simulation = Simulation(cluster, Schedule(call_name), None)
        simulation.run()
        Simulation(cluster, Schedule(call_name), None, simulation.call.other_replica).run()
    gc.freeze()
    gc.disable()


def list_schedules(call_name, operations):
    """Return a schedule for each of the call's `operations` and each fault that applies to the operation."""
    return [
        Schedule(call_name, fault, index)
        for index, (kind, _) in enumerate(operations)
        for fault, kinds in FAULTS.items()
        if kind in kinds
    ]


def sample_schedules(schedules, baselines, draw_count):
    """Return `draw_count` of `schedules`. Half are drawn from the writes to Odoo and their adjacent operations."""

    def is_near_write(schedule):
        operations = baselines[schedule.call].operations[max(schedule.index - 1, 0) : schedule.index + 2]
        return any(kind == "write" for kind, _ in operations)

    shuffled = random.Random(os.environ.get("ODOO_TEST_SEED", "1")).sample(schedules, len(schedules))
    near_writes = list(filter(is_near_write, shuffled))[: draw_count // 2]
    return sorted(list(dict.fromkeys(near_writes + shuffled))[:draw_count])


def print_summary(reports, baselines):
    """Print the number of schedules by call, fault and outcome, and each violation with its schedules."""
    print("calls:", dict(Counter(schedule.call for schedule in reports)))
    print("faults:", dict(Counter(schedule.fault or "none" for schedule in reports)))
    print("outcomes:", dict(Counter(report.outcome for report in reports.values())))
    schedules_by_violation = defaultdict(list)
    for schedule, report in reports.items():
        for violation in report.violations:
            schedules_by_violation[violation].append(schedule)
    for violation, schedules in sorted(schedules_by_violation.items()):
        print(f"\n{violation}\n  in {len(schedules)}: {dict(Counter(schedule.fault for schedule in schedules))}")
        for schedule in schedules[:: -(-len(schedules) // MAX_LISTED_SCHEDULES)]:
            operation = baselines[schedule.call].operations[schedule.index] if schedule.fault else ()
            print(f"  {schedule}", *operation)
    print(f"\n{len(reports)} schedules, {sum(bool(report.violations) for report in reports.values())} failed")


def run_schedules(cluster, pattern, show_trace):
    """Run the schedules that match `pattern`, and return whether none violates an invariant."""
    call_names = [name for name in CALLS if fnmatch(name, (pattern or "*").partition("/")[0])]
    warm_caches(cluster, call_names)
    baselines = {name: run_in_child(cluster, Schedule(name)) for name in call_names}
    schedules = [schedule for name in call_names for schedule in list_schedules(name, baselines[name].operations)]
    draws = os.environ.get("ODOO_TEST_DRAWS", DEFAULT_DRAW_COUNT)
    print(f"{len(schedules)} schedules are possible", flush=True)
    if pattern:
        schedules = [schedule for schedule in schedules if fnmatch(str(schedule), pattern)]
    elif draws != "all":
        schedules = sample_schedules(schedules, baselines, int(draws))
    cluster.show_trace = show_trace
    reports = {Schedule(name): report for name, report in baselines.items()}
    reports |= {schedule: run_in_child(cluster, schedule, baselines[schedule.call].effects) for schedule in schedules}
    print_summary(reports, baselines)
    return not any(report.violations for report in reports.values())


def main():
    """Start Redis, run the schedules that the command line selects, and return the exit status."""
    parser = argparse.ArgumentParser()
    parser.add_argument("pattern", nargs="?", help="a glob for CALL/FAULT/INDEX; every match runs")
    parser.add_argument("--trace", action="store_true", help="print each operation, log line and response")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, run_redis_server(directory) as redis:
        cluster = Cluster(RedisServer(redis.port), Path(directory))
        return 0 if run_schedules(cluster, arguments.pattern, arguments.trace) else 1
