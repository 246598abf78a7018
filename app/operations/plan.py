"""The `Plan` that every data-changing tool returns, and its dry run."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar

from app import Json
from app.approvals.enforcement import build_approval_message, check_odoo_permissions, collect_approval_reasons
from app.approvals.formatting import build_follow_up_sections
from app.approvals.page_preview import build_caller_sections, format_sections
from app.approvals.summary import ApprovalRequiredError
from app.changes.authorization import ApprovalReason
from app.changes.change import Change
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import NeedsApprovalError, ServiceError
from app.results import Result

DRY_RUN_LIMITATIONS = (
    "Nothing was changed. Not checked: Odoo's constraints, its record rules, and what it does only on saving."
)


class DryRunResult(Result):
    """The base of the results of the tools that take `dry_run`."""

    truncatable_fields: ClassVar[tuple[str, ...]] = ("reached",)

    reached: dict[str, list[int]] = {}
    """The ids of further records that change with these, or may be deleted with them, by model"""
    dry_run: bool = False
    """True if nothing was changed"""
    unchecked: str = ""
    """What a dry run could not check"""
    needs_approval: bool | None = None
    """In a dry run, whether the real call would wait for a person's approval"""

    def mark_dry_run(self, ctx: CallContext, reasons: list[ApprovalReason]) -> None:
        """Mark the result as a dry run of a call that needs approval for `reasons`."""
        self.dry_run, self.unchecked, self.needs_approval = True, DRY_RUN_LIMITATIONS, bool(reasons)
        if reasons:
            self.add_note(f"The real call will wait for approval. {build_approval_message(ctx, reasons)}")


class PagePreviewResult(DryRunResult):
    """The result of a dry run that has no result values to preview, such as that of a button."""

    page: list[Json]
    """In a dry run, what an approval page would show: each section's `title`, and its first 20 `records`"""


@dataclass(frozen=True)
class Plan[T]:
    """An operation that is validated and resolved, but has made no persistent change yet.

    A dry run, a batch preview and an approval page all display `change`. Later changes that depend on Odoo's response,
    such as the submission of a wizard that a button opens, are planned and authorized in `execute`.
    """

    ctx: WriteContext
    change: Change | None  # The first change, or None if the operation writes nothing.
    execute: Callable[[], Awaitable[T]]
    preview: Callable[[], Awaitable[DryRunResult]] | None = None  # If None, a dry run gives the approval page.
    # The arguments of the changes that `execute` plans later. The approval page of a batch displays them as text.
    follow_up_arguments: Json = field(default_factory=dict)
    # Outlines of the changes that `execute` plans later, from which a dry run predicts the need for approval.
    predicted_changes: list[Change] = field(default_factory=list)

    @classmethod
    def from_result(cls, ctx: WriteContext, result: T) -> Plan[T]:
        """Return a plan that writes nothing, and whose execution returns `result`."""

        async def get_result() -> T:
            return result

        return cls(ctx, None, get_result)

    def map_result[U](self, convert: Callable[[T], Awaitable[U]]) -> Plan[U]:
        """Return a plan with the same change, whose execution passes this plan's result through `convert`."""

        async def execute_and_convert() -> U:
            return await convert(await self.execute())

        return self.with_execution(execute_and_convert)

    def with_execution[U](self, execute: Callable[[], Awaitable[U]]) -> Plan[U]:
        """Return a plan of the same changes that runs `execute`, and has no `preview`."""
        return Plan(self.ctx, self.change, execute, None, self.follow_up_arguments, self.predicted_changes)

    def with_approval_checkpoint(self, checkpoint: Json) -> Plan[T]:
        """Return a plan that sets `checkpoint` on `NeedsApprovalError`, so that the approved run resumes there."""

        async def execute_or_checkpoint() -> T:
            try:
                return await self.execute()
            except NeedsApprovalError:
                self.ctx.work.job.set_checkpoint(checkpoint)
                raise

        return replace(self, execute=execute_or_checkpoint)

    async def chain_plan[U](self, plan_next: Callable[[T], Awaitable[Plan[U]]], follow_up_arguments: Json) -> Plan[U]:
        """Return a plan that executes this plan, then the plan that `plan_next` builds from the result.

        If `change` is None, this plan is executed immediately, so that the returned plan has the first actual change.
        """
        if self.change is None:
            return await plan_next(await self.execute())

        async def execute_both() -> U:
            try:
                result = await self.execute()
            except ApprovalRequiredError as error:
                error.review.sections += build_follow_up_sections(follow_up_arguments)
                raise
            return await (await plan_next(result)).execute()

        return replace(self.with_execution(execute_both), follow_up_arguments=follow_up_arguments)

    async def execute_dry_run(self) -> DryRunResult:
        """Return the preview, with whether the real call would need approval."""
        result = await (self.preview or self._preview_page)()
        changes = [self.change] if self.change else []
        for change in changes:
            await check_odoo_permissions(self.ctx, change)
        reasons = await collect_approval_reasons(self.ctx, changes + self.predicted_changes, self.ctx.work.journal)
        result.mark_dry_run(self.ctx, reasons)
        return result

    async def _preview_page(self) -> PagePreviewResult:
        if self.change is None:
            return PagePreviewResult(page=[], note="This call would only read, print, or open a wizard or a view.")
        sections = await build_caller_sections(self.ctx, self.change)
        sections += build_follow_up_sections(self.follow_up_arguments)
        note = "A button's own effects, and a wizard that it opens, are known only once it is pressed."
        return PagePreviewResult(page=format_sections(sections), note=note)


@contextmanager
def suppress_read_errors(result: Result) -> Iterator[None]:
    """Convert a `ServiceError` to a note on `result`, so that a failed read-back isn't reported as a failed write."""
    try:
        yield
    except ServiceError as error:
        result.add_note(f"Done, but the result could not be read back: {error.message}")
