"""Sends a call, decides each of its approval requests, and checks the diff after each decision."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.support.approval_oracle.dataset import Colleague
from tests.support.approval_oracle.effects import EffectExtractor, find_ask_rule, find_limit_violations
from tests.support.approval_oracle.page import Page
from tests.support.approvals import Approver, extract_page_text
from tests.support.service import ToolCallError

COLLEAGUE_PROBABILITY = 0.3
DECLINE_PROBABILITY = 0.1
RECORDS_CHANGED = "records changed"
READ_TOOLS = ("odoo_search_read", "odoo_read", "odoo_query")


def send_call(agent, tool, arguments):
    """Return the result of a tool call, or its error's JSON."""
    try:
        return agent.call_tool(tool, {"arguments": arguments})
    except ToolCallError as exception:
        return exception.error


def build_call(steps, is_batch, **shared_arguments):
    """Return the tool and the arguments that run `steps`. Unless `is_batch`, `steps` must have one step."""
    if not is_batch:
        return steps[0].tool, steps[0].arguments | shared_arguments
    raw_steps = [{"name": step.name, "tool": step.tool, "arguments": step.arguments} for step in steps]
    return "odoo_batch", {"steps": raw_steps, **shared_arguments}


@dataclass
class CallReport:
    """What happened to one call."""

    steps: list
    outcome: str = ""
    pages: list = field(default_factory=list)  # The approved pages.
    has_colleague_changes: bool = False
    needless_page_numbers: list = field(default_factory=list)
    transcript: list = field(default_factory=list)


class DrawRunner:
    """Runs the calls of one draw through `agent`, whose role is `role`, and collects `violations`."""

    def __init__(self, agent, role, dataset):
        self.agent, self.role, self.dataset = agent, role, dataset
        self.recorder, self.rng = dataset.recorder, dataset.rng
        self.violations, self.reports = [], []
        self._checkpoint = self.recorder.create_checkpoint()
        self._hour_effects = []  # The undisplayed effects of all calls.
        self._call_effects, self._new_records = [], set()

    def run_call(self, steps, *, is_batch=True, is_disturbed=True, **shared_arguments):
        """Run `steps` to their end, and return the result or the error.

        If `is_disturbed`, a colleague may change records while a page is open, and the approver may decline.
        """
        tool, arguments = build_call(steps, is_batch, **shared_arguments)
        self.reports.append(report := CallReport(steps, transcript=[f"{tool} {json.dumps(arguments)}"]))
        self._call_effects, self._new_records = [], set()
        with self.recorder.record() as diff:
            response = send_call(self.agent, tool, arguments)
        self._check_diff(report, diff, response)
        while response.get("error") == "needs_approval":
            response = self._decide_request(
                report, response, is_disturbed, lambda: send_call(self.agent, tool, arguments)
            )
        report.outcome = _classify_outcome(response)
        report.transcript.append(f"outcome: {json.dumps(response, ensure_ascii=False)[:600]}")
        if report.outcome in ("internal", "outcome_unknown"):
            self.violations.append(f"The call ended with the error {report.outcome}.")
        if report.outcome == RECORDS_CHANGED and not report.has_colleague_changes:
            self.violations.append("The approval was rejected as outdated, though nobody changed a record.")
        return response

    def check_dry_run(self, steps, *, is_batch, **shared_arguments):
        """Add a violation if a dry run of `steps` changes anything but the rows of a wizard, or requests approval."""
        tool, arguments = build_call(steps, is_batch, dry_run=True, **shared_arguments)
        with self.recorder.record() as diff:
            response = send_call(self.agent, tool, arguments)
        if diff.exclude_transient() or response.get("error") in ("internal", "needs_approval"):
            self.violations.append(f"The dry run gave {response}, and changed {diff}.")

    def _decide_request(self, report, request, is_disturbed, resend_call):
        """Open the page of `request`, submit a decision, and return the call's next response."""
        approver = Approver(request["url"], http=self.dataset.constants.http)
        assert approver.proof, approver.page_text
        page = Page(approver.response.text, report.steps, self.dataset.constants.model_labels)
        report.transcript.append(f"page: {approver.page_text[:3000]}")
        if is_disturbed and self.rng.random() < COLLEAGUE_PROBABILITY:
            self._run_colleague(report, page)
        is_declined = is_disturbed and self.rng.random() < DECLINE_PROBABILITY
        with self.recorder.record() as diff:
            notice = extract_page_text(approver.submit_decision("decline" if is_declined else "approve"))
            response = self._fetch_response(request["job"], resend_call)
        report.transcript.append(f"notice: {notice}")
        if is_declined:
            if diff:
                self.violations.append(f"A decline changed {diff}.")
            return response
        report.pages.append(page)
        self._check_diff(report, diff, response)
        return response

    def _run_colleague(self, report, open_page):
        with self.recorder.record() as diff:
            Colleague(self.dataset).make_change()
        for page in (*report.pages, open_page):
            page.mark_outdated(diff)
        report.has_colleague_changes |= bool(diff)
        report.transcript.append(f"colleague: {str([change for change in diff if change.record_id])[:1000]}")

    def _fetch_response(self, job_id, resend_call):
        """Return the job's result or error. `odoo_job` would wait for a pending approval, so the call is resent."""
        if any(job["job"] == job_id and job["status"] == "awaiting_approval" for job in self.agent.odoo_job()["jobs"]):
            return resend_call()
        job = send_call(self.agent, "odoo_job", {"job": job_id})
        return job.get("result", job)

    def _check_diff(self, report, diff, response):
        """Add a violation for each effect in `diff` that needs approval, and that no approved page displayed."""
        if reports_no_change(response, report.steps) and (changes := diff.exclude_transient()):
            self.violations.append(f"The error {response['error']} reports no saved work, but the diff has {changes}.")
        self._new_records |= {(change.table.model, change.record_id) for change in diff if change.action == "create"}
        history = self.recorder.fetch_history(self._checkpoint)
        effects = list(EffectExtractor(self.dataset, diff, history).iter_effects())
        undisplayed = self._filter_undisplayed(effects, report.pages)
        self.violations += [f"Not displayed: {text}" for text in self._iter_approval_needs(report, undisplayed)]
        if report.pages and _classify_outcome(response) in ("done", "needs_approval"):
            undisplayed_before = self._filter_undisplayed(effects, report.pages[:-1])
            if not any(self._iter_approval_needs(report, undisplayed_before)) and not report.has_colleague_changes:
                report.needless_page_numbers.append(len(report.pages))
        self._call_effects += undisplayed
        self._hour_effects += self._filter_existing(undisplayed)

    def _filter_undisplayed(self, effects, pages):
        return [
            effect for effect in effects if not any(page.has_displayed(effect, self._new_records) for page in pages)
        ]

    def _filter_existing(self, effects):
        return [effect for effect in effects if effect.action == "email" or effect.key not in self._new_records]

    def _iter_approval_needs(self, report, effects):
        """Yield a text for each reason why `effects`, after the earlier undisplayed effects, need approval."""
        import_steps = str([step for step in report.steps if step.tool in ("data_import", "odoo_query")])
        for effect in effects:
            is_imported = any(tracer in import_steps for tracer in effect.tracers - {self.dataset.group})
            if reason := effect.reason or find_ask_rule(self.role, effect, is_imported):
                yield f"{effect} ({reason})"
        if effects:
            hour_effects = self._hour_effects + self._filter_existing(effects)
            yield from find_limit_violations(self.role, self._call_effects + effects, hour_effects, self._new_records)


def reports_no_change(response, steps):
    """Return whether `response` is an error that lists no saved work, and none of `steps` that changes data as done."""
    has_saved_work = response.get("committed") or response.get("committed_rows")
    has_saved_work = has_saved_work or any(
        step.tool not in READ_TOOLS for step in steps[: len(response.get("steps", ()))]
    )
    return response.get("error") not in (None, "outcome_unknown", "internal") and not has_saved_work


def _classify_outcome(response):
    if "records have changed" in response.get("message", ""):
        return RECORDS_CHANGED
    return response.get("error") or response.get("status") or "done"


def format_statistics(reports):
    """Return a table of counts for `reports`, the (seed, `CallReport`) of each draw: in all, and by kind of step."""
    counters = defaultdict(Counter)
    for _, report in reports:
        counts = Counter(
            {
                "batches": 1,
                "approved": bool(report.pages),
                "approvals": len(report.pages),
                "second": len(report.pages[1:]),
                "needless": len(report.needless_page_numbers),
                "outdated": report.outcome == RECORDS_CHANGED,
                "declined": report.outcome == "declined",
                "done": report.outcome == "done",
            }
        )
        for kind in {"all", *(step.kind for step in report.steps)}:
            counters[kind].update(counts)
    lines = [f"{'kind of step':24}" + "".join(f"{column:>10}" for column in counters["all"])]
    for kind, counter in sorted(counters.items(), key=lambda item: (item[0] != "all", item[0])):
        lines.append(f"{kind:24}" + "".join(f"{count:>10}" for count in counter.values()))
    needless = [f"{seed} (page {number})" for seed, report in reports for number in report.needless_page_numbers]
    return "\n".join(
        [
            *lines,
            f"Outcomes: {dict(Counter(report.outcome for _, report in reports).most_common())}",
            f"Batches by approval count: {dict(sorted(Counter(len(report.pages) for _, report in reports).items()))}",
            f"Seeds with an approval after which nothing ran that needed it: {', '.join(needless) or 'none'}",
        ]
    )
