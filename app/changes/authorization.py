"""Checks a change against the policy. The `Change` holds all required data, so no request is sent to Odoo."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.changes.change import Change, ChangeKind, RecordChange
from app.context.journal import ChangeJournal
from app.errors import ForbiddenError
from app.policy import Policy, defaults
from app.policy.rules import READ_OPERATIONS, matches_any_glob

ASK_RULE_HINT = "take it out of `ask`"
RECORD_LIMIT_HINT = "raise `max_records`"
BANK_ACCOUNT_REASONS = {
    "create": "This would add a bank account",
    "write": "This would change a bank account",
    "unlink": "This would delete a bank account",
}


class ApprovalReason(NamedTuple):
    """A reason why a change requires approval."""

    text: str
    resolution_hint: str  # The policy change that would remove this reason.
    detail: str = ""  # Extra text with Odoo's technical names, shown to the agent but not to the approver.


def check_change_allowed(policy: Policy, change: Change) -> None:
    """Raise `ForbiddenError` if `policy` denies `change`, even as a dry run or with approval."""
    for record_change in change.record_changes:
        check_record_change_allowed(policy, record_change)
    if policy.read_only:  # Rendering a report passes the checks above, but still writes transient rows.
        raise ForbiddenError("This caller is read-only, and without a web session a PDF needs temporary rows in Odoo.")
    if change.request and change.has_caller_arguments:
        policy.check_arbitrary_method(change.model, change.request.method)
    if change.kind in (ChangeKind.STANDARD, ChangeKind.TRANSIENT):
        policy.check_record_count(len(change.get_existing_records()))


def check_action_allowed(policy: Policy, model: str, action: str, ids: list[int]) -> None:
    """Check `action` and the count of `ids` before any Odoo read, so that a policy denial is the first error raised."""
    policy.check_action(model, action)
    policy.check_record_count(len(set(ids)))


def check_record_change_allowed(policy: Policy, record_change: RecordChange) -> None:
    """Raise `ForbiddenError` if `policy` denies `record_change`, one of its lines or one of its side effects."""
    for checked in _iter_checked_changes(policy, record_change):
        if checked.approval_reason:
            policy.check_role_rules(checked.model, checked.action)
            continue
        policy.check_action(checked.model, checked.action)
        for name in checked.after:
            policy.check_field_write(checked.model, name)
        if company_id := checked.after.get("company_id"):
            policy.check_companies([company_id])
        for restriction in checked.restrictions:
            policy.require_open_field(restriction.model, restriction.field, restriction.rule)


def find_approval_reasons(policy: Policy, changes: Sequence[Change], journal: ChangeJournal) -> list[ApprovalReason]:
    """Return the reasons why `changes` need approval. `journal` holds the records that the call already changed."""
    reasons = {reason for change in changes for reason in find_rule_reasons(policy, change)}
    return sorted({*reasons, *_find_record_limit_reasons(policy, changes, journal)})


def find_rule_reasons(policy: Policy, change: Change) -> set[ApprovalReason]:
    """Return the reasons from the default rules and from `ask`, which don't depend on the call's other changes."""
    if change.kind is ChangeKind.DIAGNOSTIC:
        return set()
    writes = list(_iter_checked_writes(policy, change))
    reasons = {reason for write in writes for reason in _iter_default_reasons(policy, write)}
    if change.is_persistent and policy.ask:
        reasons.update(_iter_ask_rule_reasons(policy, change, writes))
    return reasons


def _find_record_limit_reasons(
    policy: Policy, changes: Sequence[Change], journal: ChangeJournal
) -> list[ApprovalReason]:
    """Apply `max_records` to the union of the records of `changes` and the records that `journal` has counted."""
    limited_changes = filter(is_subject_to_record_limit, changes)
    records = {record for change in limited_changes for record in change.get_existing_records()}
    records -= journal.exempt_records
    if not records:
        return []
    records |= journal.counted_records
    if len(records) <= policy.max_records:
        return []
    counts = Counter(model for model, _ in records)
    detail = ", ".join(f"{count} of {model}" for model, count in counts.items())
    text = f"This would change or delete {len(records)} records, and the limit is {policy.max_records}"
    return [ApprovalReason(text, RECORD_LIMIT_HINT, f" ({detail})")]


def is_subject_to_record_limit(change: Change) -> bool:
    """Return True if the records of `change` count towards `max_records`."""
    return change.kind is not ChangeKind.DIAGNOSTIC


def _iter_checked_changes(policy: Policy, parent: RecordChange) -> Iterator[RecordChange]:
    """Yield `parent` and its descendants, except the writes of related fields listed literally in `open_fields`."""
    yield parent
    for line in parent.iter_lines():
        yield from _iter_checked_changes(policy, line)
    for side_effect in parent.side_effects:
        if not (
            side_effect.related_field and policy.has_exact_open_field_rule(parent.model, side_effect.related_field)
        ):
            yield from _iter_checked_changes(policy, side_effect)


def _iter_checked_writes(policy: Policy, change: Change) -> Iterator[RecordChange]:
    for record_change in change.record_changes:
        for checked in _iter_checked_changes(policy, record_change):
            if checked.action not in READ_OPERATIONS:
                yield checked


def _iter_ask_rule_reasons(policy: Policy, change: Change, writes: list[RecordChange]) -> Iterator[ApprovalReason]:
    targets = {f"{write.model}:{write.action}" for write in writes}
    if change.kind is ChangeKind.IMPORT and change.record_changes:  # No page can display an import without changes.
        targets.add(f"{change.model}:import")
    for target in targets:
        if matches_any_glob(policy.ask, target):
            model, _, action = target.partition(":")
            subject = f"a button of {model} (action {action})" if action.isdigit() else target
            yield ApprovalReason(f"The role {policy.name} asks before {subject}", ASK_RULE_HINT)
    covered_actions = {covered for write in writes for covered in write.covered_actions}
    for covered in (covered for covered in covered_actions if covered.rule not in targets):
        text = f"The role {policy.name} asks before {covered.rule}, and {covered.target} may have its effect"
        yield ApprovalReason(text, ASK_RULE_HINT, f' (unless `open` lists "{covered.target}")')


def _iter_default_reasons(policy: Policy, write: RecordChange) -> Iterator[ApprovalReason]:
    target = f"{write.model}:{write.action}"
    needs_approval = write.approval_reason or matches_any_glob(defaults.BANK_ACCOUNT_ACTIONS, target)
    if needs_approval and not policy.has_open_rule(write.model, write.action):
        text = write.approval_reason or BANK_ACCOUNT_REASONS.get(write.action, BANK_ACCOUNT_REASONS["write"])
        yield ApprovalReason(text, f'add "{defaults.SAFE_OPEN_RULES.get(target, target)}" to `open`')
    for name in defaults.BANK_ACCOUNT_FIELDS.get(write.model, ()):
        if name in write.after and not policy.has_open_field_rule(write.model, name):
            yield ApprovalReason(BANK_ACCOUNT_REASONS["write"], f'add "{write.model}:{name}" to `open_fields`')
