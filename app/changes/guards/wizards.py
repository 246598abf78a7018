"""Finds the records that a saved wizard would act on.

The target ids are read from the saved wizard record, so the result doesn't depend on how the fields were set.
"""

import re
from collections.abc import Collection, Iterable

from app import Json
from app.changes.cascades import find_cascaded_archives
from app.changes.change import RecordChange
from app.changes.guards.bank_accounts import (
    PAYMENT_REDIRECTION,
    detect_redirected_payments,
    find_e_invoice_side_effects,
    get_payee_fields,
)
from app.changes.related_records import collect_related_ids
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import RejectedError
from app.model_rules.conventions import OWNER_MODEL_FIELDS, REFERENCE_MODELS
from app.policy.rules import matches_any_glob
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, Model, load_all_fields
from app.schema.model_traits import is_document, is_wizard


async def find_wizard_side_effects(
    ctx: WriteContext, model: Model, ids: list[int], input_fields: Collection[str] | None
) -> list[RecordChange]:
    """Lock the target records of the wizards `ids`, and return the side effects of running the wizards.

    `input_fields` are the fields that the caller set, or None if the caller may have set any field.
    """
    fields = await load_all_fields(ctx, model.name)
    target_fields = await _filter_target_fields(ctx, fields.values())
    field_names = [field.name for field in target_fields] + _get_non_target_field_names(fields)
    if not field_names:
        return []
    rows = await get_unfiltered_row_reader(ctx, model.name).read_rows(ids, field_names, load=None)
    targets = await _lock_targets(ctx, rows, target_fields)
    await _reject_stale_wizard(ctx, model, targets)

    input_names = set(fields if input_fields is None else input_fields)
    side_effects = []
    for field, target_ids in targets.items():
        if target_ids and field.name in input_names:
            side_effects += await _find_target_changes(ctx, field, target_ids)
    for row in rows:
        side_effects += await _find_owner_changes(ctx, row, input_names)
    if get_payee_fields(fields, list(input_names)) and any(await detect_redirected_payments(ctx, model, rows)):
        side_effects.append(PAYMENT_REDIRECTION)
    return side_effects


async def _filter_target_fields(ctx: CallContext, fields: Iterable[Field]) -> list[Field]:
    return [field for field in fields if field.stored and await _is_target_field(ctx, field)]


async def _is_target_field(ctx: CallContext, field: Field) -> bool:
    """Return whether a wizard acts on the records in `field`, rather than only referencing them."""
    if not field.relation or matches_any_glob(REFERENCE_MODELS, field.relation):
        return False
    if field.type == "many2one":
        return await is_document(ctx, field.relation)
    return field.type == "many2many" or await is_wizard(ctx, field.relation)


def _get_non_target_field_names(fields: dict[str, Field]) -> list[str]:
    """Return the names of the `fields` that hold a wizard's owner records, attachments and payee."""
    names = [*OWNER_MODEL_FIELDS, "res_ids", "attachment_ids", *get_payee_fields(fields, list(fields))]
    return [name for name in names if name in fields]


async def _lock_targets(ctx: WriteContext, rows: list[Json], target_fields: list[Field]) -> dict[Field, list[int]]:
    """Lock the records that `rows` hold in `target_fields`, and return their ids by field."""
    targets = {field: collect_related_ids(rows, field) for field in target_fields}
    await ctx.work.lock_records((field.relation, record_id) for field, ids in targets.items() for record_id in ids)
    return targets


async def _reject_stale_wizard(ctx: CallContext, model: Model, targets: dict[Field, list[int]]) -> None:
    """Raise `RejectedError` if one of the `targets` matches the model's `stale_wizard_rule`."""
    if not (rule := model.rules.stale_wizard_rule):
        return
    for field, ids in targets.items():
        domain = [["id", "in", ids], *rule.domain]
        if field.name == rule.relation_field and await get_unfiltered_row_reader(ctx, field.relation).count_rows(
            domain
        ):
            raise RejectedError(
                f"This {model.name} is stale: its records have already been processed. Nothing was changed."
            )


async def _find_target_changes(ctx: CallContext, field: Field, ids: list[int]) -> list[RecordChange]:
    """Return the changes to the records `ids` in a wizard's `field`."""
    if field.type == "one2many":
        return await _find_line_target_changes(ctx, field.relation, ids)
    cascades = await find_cascaded_archives(ctx, field.relation, ids) if "delete" in field.model else []
    return [RecordChange(field.relation, "write", ids), *cascades]


async def _find_line_target_changes(ctx: CallContext, line_model: str, line_ids: list[int]) -> list[RecordChange]:
    """Return the changes to the records that a wizard's own lines refer to."""
    fields = (await load_all_fields(ctx, line_model)).values()
    target_fields = await _filter_target_fields(ctx, (field for field in fields if field.type != "one2many"))
    field_names = ["id", *(field.name for field in target_fields)]
    rows = await get_unfiltered_row_reader(ctx, line_model).read_rows(line_ids, field_names, load=None)
    return [
        RecordChange(field.relation, "write", ids)
        for field in target_fields
        if (ids := collect_related_ids(rows, field))
    ]


async def _find_owner_changes(ctx: WriteContext, row: Json, input_names: set[str]) -> list[RecordChange]:
    """Return the writes on the `res_ids` of the wizard `row`, and the side effects of its e-invoice attachments."""
    owner_model = next((row[name] for name in OWNER_MODEL_FIELDS if row.get(name)), None)
    changes = []
    if owner_model and row.get("res_ids") and "res_ids" in input_names:
        owner_ids = [int(digits) for digits in re.findall(r"\d+", str(row["res_ids"]))]
        changes.append(RecordChange(owner_model, "write", owner_ids))
    if owner_model == "account.move" and "attachment_ids" in input_names:
        changes += await find_e_invoice_side_effects(ctx, row.get("attachment_ids", []))
    return changes
