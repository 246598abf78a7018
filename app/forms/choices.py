"""Resolves and validates references against the domain that a form applies to each relation field."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from app import Json
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, truncate_repr
from app.forms.state import Form
from app.model_rules import get_model_rules
from app.odoo.domains import Domain
from app.odoo.errors import OdooServerError
from app.rows.row_filter import get_row_reader, get_unfiltered_row_reader
from app.schema import expressions
from app.schema.fields import Field, get_relation_ids
from app.utils.concurrency import gather_limited
from app.values.candidates import drop_computed_conditions, narrow_matches, narrow_matches_by_company
from app.values.references import RecordRef

MAX_SUGGESTED_CHOICES = 8


class FieldSearch(NamedTuple):
    """The domain and context with which a form searches for the choices of a relation field."""

    domain: Domain
    context: Json  # Can affect the search result. For example, leave types depend on the employee in the context.

    async def fetch_choices(self, ctx: CallContext, field: Field, limit: int) -> list[Json]:
        """Return the id and display name of up to `limit` records that match `domain`."""
        reader = get_row_reader(ctx.with_odoo_context(self.context), field.relation)
        return await reader.search_read(self.domain, ["display_name"], limit=limit)


class _ReferenceSearch(NamedTuple):
    """The `Form` that contains a record reference, and the `FieldSearch` for the reference's field."""

    form: Form
    search: FieldSearch


def needs_domain_check(ref: RecordRef) -> bool:
    """Return whether `ref` must match its field's domain.

    A reference by name is always checked. A reference by id is checked only if the related model has
    `requires_domain_check`, because a wrong record of such a model silently produces a wrong amount.
    """
    return bool(ref.matches) or get_model_rules(ref.field.relation).requires_domain_check


async def resolve_pending_references(ctx: CallContext, forms: dict[RecordInput, Form]) -> list[RecordInput]:
    """Filter each ambiguous name's matches by field domain, then by company. Return the newly resolved inputs."""
    searches = _build_searches(forms, _get_ambiguous_refs)
    refs_by_company: dict[tuple[str, int], list[RecordRef]] = defaultdict(list)
    for ref, allowed_ids in (await _find_allowed_ids(ctx, searches)).items():
        narrow_matches(ref, allowed_ids)
        if ref.has_multiple_matches:
            company_id = _get_company_id(searches[ref].form) or ctx.company_ids[0]
            refs_by_company[ref.field.relation, company_id].append(ref)
    await gather_limited(
        narrow_matches_by_company(ctx, refs, company_id) for (_, company_id), refs in refs_by_company.items()
    )
    return [record_input for record_input in forms if record_input.promote_resolved_values()]


async def check_field_domains(ctx: CallContext, forms: dict[RecordInput, Form]) -> None:
    """Add an error to each input that newly refers to a record outside its field's domain."""
    resolved_forms = {record_input: form for record_input, form in forms.items() if not record_input.pending_values}
    searches = _build_searches(resolved_forms, _get_refs_to_check)
    allowed_ids = await _find_allowed_ids(ctx, searches)
    invalid_refs = {ref for ref in searches if ref.id not in allowed_ids[ref]}
    if not invalid_refs:
        return
    for record_input in forms:
        for ref in record_input.iter_references():
            if ref in invalid_refs:
                record_input.errors[ref.field.name] = await _build_domain_error(ctx, ref, searches[ref].search)


def build_field_search(form: Form, field: Field, eval_context: Json) -> FieldSearch:
    """Return the search that `form` uses for `field`, with its expressions evaluated in `eval_context`."""
    node = view_field.get_visible_node(eval_context) if (view_field := form.view.fields.get(field.name)) else None
    domain_expression = (node and node.domain) or field.rules.form_domain or field.domain
    domain = expressions.evaluate_domain(domain_expression, eval_context)
    return FieldSearch(domain, expressions.evaluate_context(node.context, eval_context) if node and domain else {})


async def _build_domain_error(ctx: CallContext, ref: RecordRef, search: FieldSearch) -> NotFoundError:
    choices = await search.fetch_choices(ctx, ref.field, MAX_SUGGESTED_CHOICES)
    choice_names = ", ".join(row["display_name"] for row in choices) or "nothing"
    return NotFoundError(
        f"{truncate_repr(ref.name or ref.id)} exists, but Odoo's form does not offer it for {ref.field} here. "
        f"It offers: {choice_names}."
    )


def _get_company_id(form: Form) -> int:
    return form.values.get("company_id") or (_get_company_id(form.parent) if form.parent else 0)


def _get_ambiguous_refs(record_input: RecordInput) -> list[RecordRef]:
    return [ref for ref in record_input.get_pending_references() if ref.has_multiple_matches]


def _get_refs_to_check(record_input: RecordInput) -> list[RecordRef]:
    """Return the references that need a domain check, except references that are already stored in the field."""
    stored_relations: set[tuple[str, int]] = set()
    for row in record_input.stored_rows:
        for name, field in record_input.fields.items():
            if field.relation:
                stored_relations.update((name, record_id) for record_id in get_relation_ids(row.get(name), field))
    return [
        ref
        for ref in record_input.iter_references()
        if needs_domain_check(ref) and (ref.field.name, ref.id) not in stored_relations
    ]


def _build_searches(
    forms: dict[RecordInput, Form], get_refs: Callable[[RecordInput], list[RecordRef]]
) -> dict[RecordRef, _ReferenceSearch]:
    """Return the search for each reference that `get_refs` selects. Pending and excluded fields count as unknown."""
    searches: dict[RecordRef, _ReferenceSearch] = {}
    searches_by_field: dict[tuple[Form, Field], FieldSearch] = {}
    for record_input, form in forms.items():
        for ref in get_refs(record_input):
            if (form, ref.field) not in searches_by_field:
                unknown_names = {*record_input.pending_values, *form.excluded_fields}
                eval_context = {
                    name: value for name, value in form.build_eval_context().items() if name not in unknown_names
                }
                searches_by_field[form, ref.field] = build_field_search(form, ref.field, eval_context)
            searches[ref] = _ReferenceSearch(form, searches_by_field[form, ref.field])
    return searches


async def _find_allowed_ids(ctx: CallContext, searches: dict[RecordRef, _ReferenceSearch]) -> dict[RecordRef, set[int]]:
    """Map each reference to the candidate ids that match its domain. Equal searches share one request and result."""
    groups: dict[tuple[str, bytes], list[RecordRef]] = defaultdict(list)
    for ref, (_, search) in searches.items():
        # Only a condition on a computed field can depend on the context, which differs for each line.
        uses_context = await drop_computed_conditions(ctx, ref.field, search.domain) != search.domain
        search_key = orjson.dumps([search.domain, search.context if uses_context else {}])
        groups[ref.field.relation, search_key].append(ref)
    results = await gather_limited(_filter_candidates(ctx, refs, searches[refs[0]].search) for refs in groups.values())
    return {ref: ids for refs, ids in zip(groups.values(), results, strict=True) for ref in refs}


async def _filter_candidates(ctx: CallContext, refs: list[RecordRef], search: FieldSearch) -> set[int]:
    """Return the candidate ids of `refs` that match `search`. If the search fails, return all ids, unvalidated."""
    ids: set[int] = set()
    for ref in refs:
        ids.update([ref.id] if ref.id else (match.id for match in ref.matches))
    if not search.domain:
        return ids
    with suppress(AccessDeniedError, InvalidInputError, OdooServerError):
        search_ctx = ctx.with_odoo_context(search.context)
        reader = get_unfiltered_row_reader(search_ctx, refs[0].field.relation, active_test=False)
        return set(await reader.search_ids([["id", "in", list(ids)], *search.domain]))
    return ids
