"""Runs one schedule: a call, a fault, the client's recovery, and the checks."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.fake_odoo.schema import CONTACT, TAG
from tests.support.fault_schedule import invariants
from tests.support.fault_schedule.calls import CALLS, KEY
from tests.support.fault_schedule.client import Client, advises_new_call, is_success
from tests.support.fault_schedule.cluster import COMMIT_TIMEOUT_SECONDS
from tests.support.fault_schedule.faults import OUTAGE_SECONDS, FaultInjector

UNDO_KEY = "undo-key"
LOSSLESS_FAULTS = ("", "stop", "cancel", "send_twice")  # After these, the same key must finish the call.
SNAPSHOT_FIELDS = {CONTACT: "function", TAG: "name"}


class Schedule(NamedTuple):
    """The `fault` at operation `index` of `call`. Without a fault, the call runs undisturbed."""

    call: str
    fault: str = ""
    index: int = -1

    def __str__(self):
        return f"{self.call}/{self.fault}/{self.index}"


@dataclass
class Report:
    """What a schedule did."""

    operations: list[tuple[str, str]] = field(default_factory=list)
    effects: Counter = field(default_factory=Counter)
    outcome: str = ""  # "done", or the code of the call's final error.
    violations: list[str] = field(default_factory=list)


class Simulation:
    """One run of `schedule`. `expected_effects` are those of the run without a fault, or None for that run itself."""

    def __init__(self, cluster, schedule, expected_effects, replica_name="first"):
        cluster.reset_data()
        self.cluster, self.schedule, self.expected_effects = cluster, schedule, expected_effects
        self.commits = cluster.odoo.commits
        self.replica = cluster.replicas[replica_name]
        self.call = CALLS[schedule.call](cluster.odoo.database, Client(cluster, self.replica, self.replica).call_tool)
        cluster.write_latency_seconds = self.call.write_latency_seconds
        if self.call.rejected_method:
            cluster.odoo.fake.reject_call(self.call.rejected_method, "Try again.")
        self.commits.clear()
        cluster.log.lines.clear()
        self.client = Client(cluster, self.replica, cluster.replicas[self.call.other_replica])
        self.injector = FaultInjector(cluster, self.replica, schedule.fault, schedule.index)
        self._initial_values = self._read_values()
        self._new_key_commits = []

    def run(self):
        """Run the schedule, and return its `Report`."""
        self.cluster.dispatch_operation = self.injector.dispatch_operation
        outcome = self._finish_call()
        report = Report(list(self.injector.operations), invariants.count_effects(self.commits))
        self.expected_effects = self.expected_effects or report.effects
        self._restart_if_advised(outcome)
        if self.schedule.fault:
            self._await_delayed_work()
        if not self._new_key_commits:
            outcome = self._resend_to_both_replicas()
            self._restart_if_advised(outcome)
        report.outcome = "done" if is_success(outcome) else str(outcome and outcome.get("error"))
        report.violations = list(dict.fromkeys(self._find_violations(outcome)))
        return report

    def _finish_call(self):
        return self.client.finish_call(self.call.tool, self.call.arguments, KEY)

    def _is_work_missing(self):
        return bool(self.expected_effects - invariants.count_effects(self.commits))

    def _is_new_call_safe(self):
        return self._is_work_missing() if self.call.is_idempotent else not invariants.count_effects(self.commits)

    def _restart_if_advised(self, outcome):
        """Send the call with a new key, if `outcome` advises that and the agent finds the work missing in Odoo."""
        if not advises_new_call(outcome) or not self._is_new_call_safe() or self.injector.has_unsent_write:
            return
        start_index = len(self.client.exchanges)
        arguments = self.call.restart_arguments or self.call.arguments
        self.client.finish_call(self.call.tool, arguments, f"new-key-{start_index}", self._is_new_call_safe)
        exchanges = self.client.exchanges[start_index:]
        self._new_key_commits = [commit for commit in self.commits if commit.effects and commit.exchange in exchanges]

    def _await_delayed_work(self):
        """Let every lock expire and every late request commit, and then let a stalled replica finish its call."""
        self.cluster.run_for(COMMIT_TIMEOUT_SECONDS + 2 * OUTAGE_SECONDS)
        self.injector.wake_replica()
        self.cluster.run_for(OUTAGE_SECONDS)
        self.injector.end_stalled_call()

    def _resend_to_both_replicas(self):
        self.client.replica = self.replica
        self._finish_call()
        self.client.replica = self.client.other_replica
        return self._finish_call()

    def _find_violations(self, outcome):
        if self.schedule.fault in LOSSLESS_FAULTS and not is_success(outcome):
            yield f"fails although no state was lost: {outcome and outcome.get('message')}"
        if self.schedule.fault and not self.injector.has_injected:
            yield "not reproducible: the call issued fewer operations than without a fault"
        yield from self._find_repeated_writes()
        yield from invariants.find_unaudited_commits(self.commits, self.cluster.log.lines)
        yield from invariants.find_false_outcomes(self.client.exchanges, self.commits, self.expected_effects)
        yield from (f"write without a lock: {label}" for label in self.injector.writes_without_lock)
        if self._is_work_missing() and not self._can_agent_send_remainder(outcome):
            yield f"can't be finished: {outcome and outcome.get('message')}"
        if outcome and self.call.is_reversible and not self._new_key_commits:
            yield from self._find_undo_failures(outcome)
        yield from invariants.find_logged_exceptions(self.cluster.log.lines)

    def _find_repeated_writes(self):
        commits = self.commits
        if self.call.is_idempotent:  # A new call may write a value that the record already has.
            commits = [commit for commit in commits if commit not in self._new_key_commits]
            yield from invariants.find_repeated_writes(self._new_key_commits, self.expected_effects)
        yield from invariants.find_repeated_writes(commits, self.expected_effects)

    def _can_agent_send_remainder(self, outcome):
        """Return whether `outcome` advises a new call for the rest of partial work, and lists each commit."""
        if self._new_key_commits or self._is_new_call_safe() or not advises_new_call(outcome):
            return False
        if "failed_step" in outcome or "unknown_rows" in outcome:  # These locate the first write that may be missing.
            return True
        entries = [*outcome.get("committed", ()), *outcome.get("unknown", ())]
        return all(invariants.is_listed(commit, entries) for commit in self.commits)

    def _find_undo_failures(self, outcome):
        """Undo the change of `outcome`, and check that every record that it reports as committed is restored."""
        confirmed = [
            commit
            for commit in self.commits
            if is_success(outcome) or invariants.is_listed(commit, outcome.get("committed", []))
        ]
        if not confirmed:
            return
        if not outcome.get("change"):
            yield f"no change id: {outcome.get('message') or outcome.get('note')}"
            return
        self.cluster.write_latency_seconds = 0
        result = self.client.finish_call("odoo_undo", {"change": outcome["change"]}, UNDO_KEY)
        values = self._read_values()
        records = [(commit.model, record_id) for commit in confirmed for record_id in commit.ids]
        if any(values.get(record) != self._initial_values.get(record) for record in records):
            yield f"not undone: {result.get('message') or result.get('note')}"

    def _read_values(self):
        database = self.cluster.odoo.database
        return {
            (model, record_id): database.read_field(model, record_id, name)
            for model, name in SNAPSHOT_FIELDS.items()
            for record_id in database.search(model)
        }
