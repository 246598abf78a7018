"""Looks up the record names in input that can't be planned yet, so that a wrong name fails before any approval."""

from contextlib import suppress
from typing import NamedTuple

from app.changes.record_input import RecordInput, collect_ids, flatten_inputs, group_by_model
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, ForbiddenError, NotFoundError, ServiceError
from app.model_rules import MAIN_MODELS
from app.rows.by_id import build_not_found_error, diagnose_missing_records, find_rows
from app.schema.fields import Model, load_model
from app.values.lookup import resolve_refs
from app.values.references import RecordRef, get_best_matches


class NameLookup(NamedTuple):
    """The result of looking up `name` in `model`. For a lookup by id, `name` is empty."""

    model: str
    name: str
    record_id: int | None
    error: ServiceError | None = None
    has_matches: bool = False  # True if records have the name, even if they are several or archived.
    missing_id: int | None = None  # Set if the lookup is by an id that no record has.


def list_references(inputs: list[RecordInput]) -> list[RecordRef]:
    """Return the references of `inputs` and of their lines."""
    return [ref for record_input in flatten_inputs(inputs) for ref in record_input.iter_references()]


async def look_up_references(ctx: CallContext, refs: list[RecordRef]) -> list[NameLookup]:
    """Return a lookup for each of `refs`. An ambiguous name has an error only if no form could resolve it."""
    names = [ref.name or "" for ref in refs]
    for ref in refs:
        ref.siblings = {}  # The other values of the record may be unknown, so they must not exclude a match.
    try:
        await resolve_refs(ctx, refs)
    except AccessDeniedError, ForbiddenError:  # Planning the change reports this error, if it applies there.
        return []
    lookups = []
    for ref, name in zip(refs, names, strict=True):
        error = None if ref.has_multiple_matches and await _can_form_choose(ctx, ref) else ref.error
        record_id, missing_id = None if ref.error else ref.id, ref.id if isinstance(error, NotFoundError) else None
        lookups.append(NameLookup(ref.field.relation, name, record_id, error, bool(ref.matches), missing_id))
    return lookups


async def look_up_targets(ctx: CallContext, inputs: list[RecordInput]) -> list[NameLookup]:
    """Return a failed lookup for each id of `inputs` and of their lines that the user can't find."""
    groups = group_by_model(inputs).items()
    return [lookup for model, group in groups for lookup in await look_up_ids(ctx, model, collect_ids(group))]


async def look_up_ids(ctx: CallContext, model: Model, ids: list[int]) -> list[NameLookup]:
    """Return a failed lookup for each of `ids` that the user can't find. An unreadable record has no `missing_id`."""
    if not (missing_ids := sorted(set(ids) - (await find_rows(ctx, model, ids, [])).keys())):
        return []
    try:
        are_absent = isinstance(await diagnose_missing_records(ctx, model, missing_ids), NotFoundError)
    except AccessDeniedError:
        are_absent = False
    error = build_not_found_error(model, missing_ids)
    return [
        NameLookup(model.name, "", None, error, missing_id=record_id if are_absent else None)
        for record_id in missing_ids
    ]


async def _can_form_choose(ctx: CallContext, ref: RecordRef) -> bool:
    """Return False if the matches of `ref` are contacts, products or documents of one company."""
    if ref.field.relation not in MAIN_MODELS:
        return True
    model, ids = await load_model(ctx, ref.field.relation), [match.id for match in get_best_matches(ref.matches)]
    with suppress(AccessDeniedError):
        rows = await find_rows(ctx, model, ids, model.filter_existing_fields("company_id"))
        return len({str(row.get("company_id")) for row in rows.values()}) > 1
    return True
