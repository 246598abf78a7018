"""Decides whether the arguments with which a step runs are those that an approved page displayed."""

from dataclasses import dataclass, replace

from app.context.approval_gate import ApprovedScope
from app.context.call_context import CallContext
from app.mcp.arguments import Arguments
from app.mcp.batch.checks import look_up_names
from app.mcp.batch.outcomes import ResolvedReference
from app.mcp.batch.page import PageStep
from app.mcp.batch.steps import Batch
from app.mcp.batch.validation import get_input_records
from app.model_rules.conventions import AMOUNT_FIELDS, NAME_FIELDS, SUPERUSER_ID, TOTAL_FIELDS
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import load_all_fields

# Odoo derives these fields of a new record from its displayed values, or takes them from a sequence.
DERIVED_FIELDS = ("display_name", *NAME_FIELDS, *AMOUNT_FIELDS, *TOTAL_FIELDS)


@dataclass
class ApprovedStep:
    """The `scope` that an approver granted for `page_step`, whose summary had `fingerprint`."""

    page_step: PageStep
    scope: ApprovedScope
    fingerprint: str


@dataclass(frozen=True)
class ArgumentMatcher:
    """Compares a step's resolved arguments with the page. `approved_steps` has each displayed step by index."""

    batch: Batch
    approved_steps: dict[int, ApprovedStep]

    async def narrow_scope(
        self, approved: ApprovedStep, arguments: Arguments, references: list[ResolvedReference]
    ) -> ApprovedScope | None:
        """Return the scope for `arguments` and their `references`, or None if the page didn't display all of them."""
        scope, preview = approved.scope, approved.page_step.preview
        for resolved in references:
            if resolved in preview.references.resolved.values():
                continue
            if resolved.reference not in preview.references.unresolved:
                return None
            if await self._has_identified_records(resolved):
                scope = replace(scope, records=scope.records | resolved.get_records())
            elif not self._is_displayed_input(resolved):
                if not self._is_derived_value(resolved):
                    return None
                scope = replace(scope, reasons=frozenset())  # A guard's reason, as for a bank account, asks again.
        return scope if await _has_same_names(approved.page_step, arguments) else None

    async def _has_identified_records(self, resolved: ResolvedReference) -> bool:
        """Return True if `resolved` gives only new records, their new lines, or a step's displayed records."""
        if not resolved.model:
            return False
        identified_records = self.batch.checkpoint.get_created_records()
        has_new_parents = resolved.is_line_path and resolved.sources <= identified_records
        source = self.approved_steps.get(self.batch.get_step(resolved.reference.name).index)
        if source and not resolved.reference.path:
            identified_records |= source.scope.records
        if resolved.get_records() <= identified_records:
            return True
        return has_new_parents and await _are_new_lines(self.batch.call.ctx, resolved)

    def _is_displayed_input(self, resolved: ResolvedReference) -> bool:
        """Return True if `resolved` reads a field, other than lines, that a displayed step set on its new records."""
        source_step = self.batch.get_step(resolved.reference.name)
        if source_step.arguments_model.policy_action != "create" or resolved.is_line_path:
            return False
        records = get_input_records(source_step.raw_arguments)
        return source_step.index in self.approved_steps and all(resolved.reference.path in record for record in records)

    def _is_derived_value(self, resolved: ResolvedReference) -> bool:
        """Return True if `resolved` reads the name or a total of records that the batch has created."""
        is_derived_field = resolved.reference.path.removeprefix("created.") in DERIVED_FIELDS
        return is_derived_field and resolved.sources <= self.batch.checkpoint.get_created_records()


async def _has_same_names(page_step: PageStep, arguments: Arguments) -> bool:
    """Return True if each name that the page resolved still identifies the displayed record."""
    displayed = {lookup[:3] for lookup in page_step.lookups if lookup.name and lookup.record_id}
    if not displayed:
        return True
    lookups = await look_up_names(page_step.preview.ctx, page_step.preview.step, arguments)
    return displayed <= {lookup[:3] for lookup in lookups}


async def _are_new_lines(ctx: CallContext, resolved: ResolvedReference) -> bool:
    """Return True if all records of `resolved` were created for the user together with `resolved.sources`, or later.

    A one2many field of a new record may also hold existing records, which a step has linked to that record.
    """
    parent_model, parent_ids = next(iter(resolved.sources))[0], [record_id for _, record_id in resolved.sources]
    if not all(["create_uid" in await load_all_fields(ctx, model) for model in (parent_model, resolved.model)]):
        return False
    parents = await get_unfiltered_row_reader(ctx, parent_model).read_rows(parent_ids, ["create_date"])
    start_time = min(parent["create_date"] for parent in parents)
    domain = [
        ["id", "in", resolved.values],
        ["create_uid", "in", [ctx.user.id, SUPERUSER_ID]],
        ["create_date", ">=", start_time],
    ]
    reader = get_unfiltered_row_reader(ctx, resolved.model, active_test=False)
    return await reader.count_rows(domain) == len(resolved.values)
