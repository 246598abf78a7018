"""Disambiguation of a name that matches several records."""

from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.odoo.domains import Domain
from app.rows.by_id import find_rows
from app.rows.row_filter import get_row_reader
from app.schema import expressions
from app.schema.fields import Field, Model, load_all_fields, load_model
from app.schema.views import load_default_list_fields
from app.values.references import MAX_CANDIDATES, RecordRef, build_ambiguity_error, get_best_matches, select_match

MAX_DISTINGUISHING_FIELDS = 3
MAX_DETAIL_LOOKUPS = 10


async def narrow_matches_by_company(ctx: CallContext, refs: list[RecordRef], company_id: int) -> None:
    """Narrow each ref's matches to the records that are shared or belong to `company_id`.

    All `refs` must have the same related model.
    """
    relation = refs[0].field.relation
    company_field = _get_company_field(await load_all_fields(ctx, relation))
    if not company_field:
        return
    ids = list({match.id for ref in refs for match in ref.matches})
    domain = [["id", "in", ids], "|", [company_field, "=", False], [company_field, "in", [company_id]]]
    allowed_ids = set(await get_row_reader(ctx, relation, active_test=False).search_ids(domain))
    for ref in refs:
        narrow_matches(ref, allowed_ids)


async def drop_computed_conditions(ctx: CallContext, relation_field: Field, domain: Domain) -> Domain:
    """Return `domain` without its conditions on computed, unstored fields.

    Odoo evaluates such conditions in Python, and may need context keys that only a form provides.
    """
    fields = await load_all_fields(ctx, relation_field.relation)

    def is_computed(term: Any) -> bool:
        field = None if isinstance(term, str) else fields.get(str(term[0]))
        return bool(field and not (field.stored or field.related))

    return expressions.widen_domain(domain, is_computed)


def narrow_matches(ref: RecordRef, ids: set[int]) -> None:
    """Restrict `ref.matches` to `ids`, unless no match would remain, and call `select_match` again."""
    ref.matches = [match for match in ref.matches if match.id in ids] or ref.matches
    ref.error = None
    select_match(ref)


async def add_candidate_details(ctx: CallContext, refs: list[RecordRef]) -> None:
    """Add the values that distinguish the candidates to the `AmbiguousError` of each ambiguous ref."""
    details: dict[tuple[str, tuple[int, ...]], dict[int, str]] = {}
    for ref in refs:
        if not ref.has_multiple_matches:
            continue
        ids = tuple(match.id for match in get_best_matches(ref.matches)[:MAX_CANDIDATES])
        key = ref.field.relation, ids
        if key not in details and len(details) < MAX_DETAIL_LOOKUPS:
            details[key] = await _describe_differences(ctx, await load_model(ctx, ref.field.relation), list(ids))
        ref.error = build_ambiguity_error(ref, details.get(key, {}))


def _get_company_field(fields: dict[str, Field]) -> str | None:
    return next((name for name in ("company_id", "company_ids") if name in fields and fields[name].searchable), None)


async def _describe_differences(ctx: CallContext, model: Model, ids: list[int]) -> dict[int, str]:
    """Return, by record id, the values of up to `MAX_DISTINGUISHING_FIELDS` fields in which the records differ."""
    candidate_names = model.filter_existing_fields(
        "company_id", *await load_default_list_fields(ctx, model), "create_date"
    )
    names = [name for name in dict.fromkeys(candidate_names) if model.fields[name].stored]
    rows = (await find_rows(ctx, model, ids, names)).values()
    differing_names = [name for name in names if len({str(row[name]) for row in rows}) > 1]
    return {row["id"]: _format_values(row, differing_names[:MAX_DISTINGUISHING_FIELDS]) for row in rows}


def _format_values(row: Json, names: list[str]) -> str:
    values = ((name, row[name]) for name in names if row[name])
    return ", ".join(f"{name}: {value[1] if isinstance(value, list) else value}" for name, value in values)
