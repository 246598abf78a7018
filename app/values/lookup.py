"""Bulk resolution of record references (an id, a name, both, or an external id) to ids."""

from collections import defaultdict
from typing import Any

from app import Json
from app.context.call_context import CallContext, InputSource
from app.errors import AccessDeniedError, AmbiguousError, NotFoundError, format_suggestions, truncate_repr
from app.odoo.metadata import find_external_id
from app.rows.by_id import diagnose_missing_records, find_rows
from app.rows.row_filter import get_row_reader
from app.schema import expressions
from app.schema.fields import Field, Model, load_model
from app.utils.concurrency import gather_limited
from app.values.candidates import add_candidate_details, drop_computed_conditions
from app.values.names import NameMatch, find_records_by_names, find_similar_names
from app.values.references import ID_PATTERN, RecordRef, get_best_matches, select_match

MAX_SUGGESTION_SEARCHES = 10

DomainVariables = tuple[tuple[str, Any], ...]  # Hashable (name, value) pairs.


async def resolve_refs(ctx: CallContext, refs: list[RecordRef]) -> None:
    """Set `id` or `error` on each of `refs`, with batched requests for each related model."""
    refs_by_model: dict[str, list[RecordRef]] = defaultdict(list)
    for ref in refs:
        refs_by_model[ref.field.relation].append(ref)
    await gather_limited(_look_up_refs(ctx, model, model_refs) for model, model_refs in refs_by_model.items())
    name_refs = _filter_unresolved_refs(refs)
    await _apply_field_domains(ctx, name_refs)
    for ref in name_refs:
        select_match(ref)
    await _set_not_found_errors(ctx, _filter_unresolved_refs(name_refs))


async def resolve_refs_or_raise(ctx: CallContext, refs: list[RecordRef]) -> list[int]:
    """Return the id of each of `refs`. Raise the error of the first ref that can't be resolved."""
    await resolve_refs(ctx, refs)
    for ref in refs:
        if ref.error:
            await add_candidate_details(ctx, [ref])
            raise ref.error
    return [ref.resolved_id for ref in refs]


def _filter_unresolved_refs(refs: list[RecordRef]) -> list[RecordRef]:
    return [ref for ref in refs if ref.id is None and not ref.error]


async def _look_up_refs(ctx: CallContext, model_name: str, refs: list[RecordRef]) -> None:
    await _resolve_external_ids(ctx, model_name, refs)
    if all(ref.id or ref.error for ref in refs) and not ctx.policy.is_action_allowed(model_name, "read"):
        return  # Referencing a record by id doesn't require permission to read it.
    model = await load_model(ctx, model_name)
    mismatched_refs = await _verify_ids(ctx, model, refs)
    await _set_name_matches(ctx, model, mismatched_refs + [ref for ref in refs if ref.id is None and ref.name])
    for ref in mismatched_refs:
        _check_name_matches_id(ctx, ref)


async def _resolve_external_ids(ctx: CallContext, model: str, refs: list[RecordRef]) -> None:
    external_ids = list({ref.external_id for ref in refs if ref.external_id})
    results = await gather_limited(find_external_id(ctx.odoo, external_id) for external_id in external_ids)
    targets = dict(zip(external_ids, results, strict=True))
    for ref in refs:
        if not ref.external_id:
            continue
        match targets[ref.external_id]:
            case (target_model, record_id) if target_model == model:
                ref.id = record_id
            case _:
                ref.error = NotFoundError(f"No {model} has the external id {truncate_repr(ref.external_id)}.")


async def _verify_ids(ctx: CallContext, model: Model, refs: list[RecordRef]) -> list[RecordRef]:
    """Set `error` on each ref in a write whose id doesn't exist. Return the refs whose `name` isn't `display_name`."""
    id_refs = [ref for ref in refs if ref.id and ref.siblings is not None]
    ids = {ref.resolved_id for ref in id_refs}
    try:
        rows = await find_rows(ctx, model, list(ids), ["display_name"])
        if missing_ids := list(ids - rows.keys()):
            await diagnose_missing_records(ctx, model, missing_ids)
    except AccessDeniedError:
        return []  # Referencing a record needs no read access, and Odoo validates the ids on write.
    return _compare_refs_with_rows(model, id_refs, rows)


def _compare_refs_with_rows(model: Model, refs: list[RecordRef], rows: dict[int, Json]) -> list[RecordRef]:
    mismatched_refs = []
    for ref in refs:
        row = rows.get(ref.resolved_id)
        if row is None:
            ref.error = NotFoundError(f"{model.name} has no record with id {ref.id}, given for {ref.field.name}.")
        elif ref.name in (None, row["display_name"]):
            ref.name = row["display_name"]
        else:
            mismatched_refs.append(ref)
    return mismatched_refs


async def _set_name_matches(ctx: CallContext, model: Model, refs: list[RecordRef]) -> None:
    matches_by_name = await find_records_by_names(ctx, model, {ref.name for ref in refs if ref.name})
    # A name such as "96" may be a code, or an id sent as text. If both match, the ref is ambiguous.
    ids = [int(name) for name in matches_by_name if ID_PATTERN.fullmatch(name)]
    rows = await find_rows(ctx, model, ids, ["display_name"])
    rows_by_id_text = {str(record_id): row for record_id, row in rows.items()}
    for ref in refs:
        assert ref.name is not None
        ref.matches = matches_by_name[ref.name]
        if ref.id is None and (row := rows_by_id_text.get(ref.name)):
            ref.matches = _add_id_match(ref.matches, row)


def _add_id_match(matches: list[NameMatch], row: Json) -> list[NameMatch]:
    """Return `matches` with the record in `row` added at the best rank."""
    best_rank = min((match.rank for match in matches), default=0)
    other_matches = [match for match in matches if match.id != row["id"]]
    return [*other_matches, NameMatch(best_rank, row["id"], row["display_name"], active=True)]


def _check_name_matches_id(ctx: CallContext, ref: RecordRef) -> None:
    """Set an error if `ref.name` matches only records other than `ref.id`.

    In a file, a name that matches no record is an error too, so that an edit to the name is not silently ignored.
    """
    ids = [match.id for match in ref.matches]
    if ref.id not in ids and (ids or ctx.input_source is InputSource.FILE):
        ref.error = AmbiguousError(
            f"{truncate_repr(ref.name)} is not the name of {ref.field.relation} {ref.id}. "
            "Give only the id or only the name."
        )


async def _apply_field_domains(ctx: CallContext, refs: list[RecordRef]) -> None:
    """Filter `ref.matches` by `ref.field.domain` for each ref in a write, with one search per distinct domain."""
    groups: dict[tuple[Field, DomainVariables], list[RecordRef]] = defaultdict(list)
    for ref in refs:
        if ref.siblings is not None and ref.field.domain and ref.matches:
            names = expressions.parse_variable_names(ref.field.domain) if isinstance(ref.field.domain, str) else ()
            variables = ((name, _get_scalar_value(ref.siblings.get(name))) for name in names)
            groups[ref.field, tuple((name, value) for name, value in variables if value is not None)].append(ref)
    await gather_limited(
        _apply_field_domain(ctx, field, variables, group) for (field, variables), group in groups.items()
    )


async def _apply_field_domain(
    ctx: CallContext, field: Field, variables: DomainVariables, refs: list[RecordRef]
) -> None:
    field_domain = expressions.evaluate_domain(field.domain, dict(variables, uid=ctx.user.id))
    domain = await drop_computed_conditions(ctx, field, field_domain)
    if not domain:
        return
    ids = list({match.id for ref in refs for match in ref.matches})
    reader = get_row_reader(ctx, field.relation, active_test=False)
    allowed_ids = set(await reader.search_ids([["id", "in", ids], *domain]))
    for ref in refs:
        ref.matches = [match for match in ref.matches if match.id in allowed_ids]
        if not ref.matches:
            ref.error = NotFoundError(
                f"{truncate_repr(ref.name)} exists, but {field} accepts only {truncate_repr(domain, 300)}."
            )


def _get_scalar_value(value: Any) -> Any:
    """Return `value` as a scalar for use in a domain, or None. An unambiguous `RecordRef` becomes its id."""
    if isinstance(value, RecordRef):
        best_matches = get_best_matches(value.matches)
        return value.id or (best_matches[0].id if len(best_matches) == 1 else None)
    return value if isinstance(value, str | int | float) else None


async def _set_not_found_errors(ctx: CallContext, refs: list[RecordRef]) -> None:
    similar_names: dict[tuple[str, str], list[str]] = {}
    for ref in refs:
        model, name = key = ref.field.relation, ref.name or ""
        if key not in similar_names and len(similar_names) < MAX_SUGGESTION_SEARCHES:
            similar_names[key] = await find_similar_names(ctx, await load_model(ctx, model), name)
        suggestion = format_suggestions(map(repr, similar_names.get(key, ())))
        ref.error = NotFoundError(f"No {model} is named {truncate_repr(name)}.{suggestion}")
