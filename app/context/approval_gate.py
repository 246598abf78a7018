"""Tracks the changes that an approver has approved for one call."""

from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import RejectedError

CLOCK_TOLERANCE_SECONDS = 120  # The time that may pass between planning a change and building its page.


class DisplayedDatetime(NamedTuple):
    """A datetime on an approval page, and the time at which that page was built, both as Unix timestamps."""

    value: float
    built_at: float

    def is_equivalent(self, later: DisplayedDatetime) -> bool:
        """Return whether `later` has the same `value`, or one that advanced with the clock, as the input "now" does."""
        shift, elapsed_seconds = later.value - self.value, later.built_at - self.built_at
        return shift == 0 or (shift > 0 and abs(shift - elapsed_seconds) < CLOCK_TOLERANCE_SECONDS)


class PageDetails(NamedTuple):
    """The content of an approval page that is compared in addition to the fingerprint."""

    texts: list[tuple[str, str | None, str]]  # The label, old value and new value of each detail.
    datetimes: list[DisplayedDatetime]

    def is_equivalent(self, later: PageDetails) -> bool:
        """Return whether `later` has the same `texts`, and equivalent `datetimes`."""
        if self.texts != later.texts or len(self.datetimes) != len(later.datetimes):
            return False
        return all(map(DisplayedDatetime.is_equivalent, self.datetimes, later.datetimes, strict=True))


@dataclass(frozen=True)
class ApprovedScope:
    """The part of an approved page that describes one batch step. The default value approves nothing.

    A planned step has `effects`. A step that depends on an earlier step is only outlined, and has `reasons`.
    """

    records: frozenset[tuple[str, int]] = frozenset()  # The existing records that the page identified for the step.
    effects: frozenset[str] = frozenset()  # One digest for each displayed record and its new values.
    reasons: frozenset[str] = frozenset()  # The texts of the approval reasons displayed for an outlined step.
    # True if the page displayed the arguments of the step's unplanned changes: an outline, or a wizard's input.
    has_displayed_arguments: bool = False
    # Set after an earlier step made an undisplayed change. The step's summary must then still have this fingerprint.
    required_fingerprint: str = ""


class ApprovalGate:
    """The approval state of one call or batch step.

    `fingerprint` and `details` describe the approved page, which `redeem_approval` compares with the current page.
    `scope` is the part of a batch's approval page that describes one step, or the wizard input of a single call.
    That input is approved only if the records that it names still have `input_fingerprint`.
    """

    def __init__(
        self,
        fingerprint: str = "",
        scope: ApprovedScope | None = None,
        details: PageDetails | None = None,
        input_fingerprint: str = "",
    ) -> None:
        self.input_fingerprint = input_fingerprint
        self.scope = scope or ApprovedScope()
        self._fingerprint = fingerprint
        self._details = details
        self._approved_keys: set[str] = set()
        self.has_undisplayed_changes = False

    @property
    def has_unredeemed_approval(self) -> bool:
        """True if the call has an approval that `redeem_approval` has not yet consumed."""
        return bool(self._fingerprint)

    @property
    def has_approval(self) -> bool:
        """True if an approved page describes the next change of this call or batch step."""
        return self.has_unredeemed_approval or self.scope != ApprovedScope()

    @property
    def covers_unplanned_changes(self) -> bool:
        """True if the page displayed the step's arguments, and any planned first change has matched the page."""
        return self.scope.has_displayed_arguments and (not self.scope.effects or bool(self._approved_keys))

    def redeem_approval(self, current_fingerprint: str, current_details: PageDetails | None = None) -> None:
        """Consume the approval. Raise `RejectedError` if the current page differs from the approved page."""
        has_other_details = self._details and current_details and not self._details.is_equivalent(current_details)
        if current_fingerprint != self._fingerprint or has_other_details:
            raise RejectedError(
                "The records have changed since approval was asked for, so this was not done. Ask again."
            )
        self._fingerprint = ""

    def covers_planned_change(self, effects: Set[str], fingerprint: str) -> bool:
        """Return True if the page displayed the change whose summary has `effects` and `fingerprint`."""
        return effects <= self.scope.effects and self.scope.required_fingerprint in ("", fingerprint)

    def mark_change_approved(self, approval_key: str) -> None:
        """Mark the change with `approval_key` as approved, including the transactions that it is split into."""
        self._approved_keys.add(approval_key)

    def record_undisplayed_change(self) -> None:
        """Record a change that needs no approval, and that no page displayed."""
        self.has_undisplayed_changes = True

    def is_approved(self, approval_key: str) -> bool:
        """Return True if the change with `approval_key` is approved."""
        return approval_key in self._approved_keys
