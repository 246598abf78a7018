"""Validation of a caller's domain, and its translation to a form with the same meaning on every Odoo version."""

from dataclasses import replace
from typing import Any

from app.context.call_context import CallContext
from app.errors import InvalidInputError, truncate_repr
from app.odoo.domains import Domain, build_and_domain, build_or_domain
from app.odoo.metadata import supports_any_operator
from app.queries.conditions import build_condition_domain, build_token_safe_name_domain, resolve_name_search_path
from app.queries.domain_syntax import NEGATED_OPERATORS, PATTERN_OPERATORS, Condition, parse_domain
from app.queries.token_search import can_contain_token
from app.rows.row_filter import build_row_filter, get_row_reader, has_row_filter
from app.schema.fields import Model, load_model
from app.schema.paths import FieldPath, format_path, resolve_path
from app.values import conversion

MAX_SUBQUERY_IDS = 100_000


async def check_domain(ctx: CallContext, model: Model, domain: Any, depth: int = 0) -> Domain:
    """Validate `domain` against the fields of `model` and the policy, and return the domain to send to Odoo."""
    checked_domain: Domain = []
    for term in parse_domain(domain, depth):
        checked_domain += [term] if isinstance(term, str) else await _check_condition(ctx, model, term, depth)
    return checked_domain


def has_condition_on_field(domain: Domain, name: str) -> bool:
    """Return whether a top-level condition of `domain` has the path `name`."""
    return any(not isinstance(term, str) and term[0] == name for term in domain)


async def _check_condition(ctx: CallContext, model: Model, condition: Condition, depth: int) -> Domain:
    path = await resolve_path(ctx, model, condition.path)
    operator, value = condition.operator, condition.value
    _require_searchable_path(path)
    if split_index := await _find_subquery_index(ctx, path):
        subcondition = Condition(format_path(path[split_index:]), operator, value)
        return await _build_any_domain(ctx, path[:split_index], "any", [subcondition], depth)
    if path[-1].property_keys:
        return await _build_property_domain(ctx, path, operator, value)
    if operator == "=?":
        if conversion.is_empty(value):
            return [["id", "!=", 0]]
        operator = "="
    if operator in ("any", "not any"):
        return await _build_any_domain(ctx, path, operator, value, depth)
    if path[-1].name == "display_name":
        return await _build_display_name_domain(ctx, model, path, operator, value)
    return await build_condition_domain(ctx, format_path(path), path[-1], operator, value)


def _require_searchable_path(path: FieldPath) -> None:
    for field in path:
        if not field.searchable and field.name != "display_name":
            raise InvalidInputError(f"Odoo can't search by {field}: it is computed, not stored.")


async def _find_subquery_index(ctx: CallContext, path: FieldPath) -> int | None:
    """Return the index from which `path` must be evaluated as an `any` subquery, or None.

    A name search, a token check and a row filter each add conditions on the related model's own ids or fields.
    """
    last_field = path[-1]
    for index, field in enumerate(path[:-1], 1):
        if not last_field.searchable or can_contain_token(ctx, last_field) or await has_row_filter(ctx, field.relation):
            return index
    return None


async def _build_property_domain(ctx: CallContext, path: FieldPath, operator: str, value: Any) -> Domain:
    """Return a domain with one condition for each technical name of the property at the end of `path`."""
    field = path[-1]
    if value and (field.is_multivalued or field.type == "many2many"):
        operator = {"=": "in", "!=": "not in"}.get(operator, operator)
    domains = []
    for key in field.property_keys:
        key_path = format_path((*path[:-1], replace(field, name=f"{field.container}.{key}")))
        domains.append(await build_condition_domain(ctx, key_path, field, operator, value))
    must_match_all_keys = (operator in NEGATED_OPERATORS) == (not conversion.is_empty(value))
    return build_and_domain(domains) if must_match_all_keys else build_or_domain(domains)


async def _build_any_domain(ctx: CallContext, path: FieldPath, operator: str, domain: Any, depth: int) -> Domain:
    """Build an `any` or `not any` condition. If Odoo lacks these operators, the related ids are searched first."""
    field = path[-1]
    if not field.relation:
        raise InvalidInputError(f"`{operator}` needs a relation, and {field} is a {field.type}.")
    subdomain = await check_domain(ctx, await load_model(ctx, field.relation), domain, depth + 1)
    if await supports_any_operator(ctx.odoo):
        return [[format_path(path), operator, subdomain + await build_row_filter(ctx, field.relation, subdomain)]]
    context = {"active_test": False} if field.type == "many2one" else {}
    ids = await get_row_reader(ctx, field.relation, **context).search_ids(
        subdomain, limit=MAX_SUBQUERY_IDS + 1, order="id"
    )
    if len(ids) > MAX_SUBQUERY_IDS:
        raise InvalidInputError(
            f"The condition inside `{operator}` matches over {MAX_SUBQUERY_IDS:,} records. Narrow it."
        )
    if not ids:
        return [["id", "=" if operator == "any" else "!=", 0]]
    return [[format_path(path), "in" if operator == "any" else "not in", ids]]


async def _build_display_name_domain(
    ctx: CallContext, model: Model, path: FieldPath, operator: str, value: Any
) -> Domain:
    field, dotted_path = path[-1], format_path(path)
    search_path = await resolve_name_search_path(
        ctx, field.model, dotted_path.removesuffix("display_name"), dotted_path
    )
    if search_path == "display_name" and not field.searchable:
        return await _build_name_search_domain(ctx, model, operator, value)
    return await build_condition_domain(ctx, search_path, field, operator, value)


async def _build_name_search_domain(ctx: CallContext, model: Model, operator: str, name: Any) -> Domain:
    """Return a domain on the ids from `name_search`. Before Odoo 18, most models can't search `display_name`."""
    positive_operator = NEGATED_OPERATORS.get(operator, operator)
    if positive_operator not in ("=", *PATTERN_OPERATORS) or not isinstance(name, str):
        raise InvalidInputError(
            f"This Odoo compares {model.name}.display_name only with one text. Search `name` instead."
        )
    reader = get_row_reader(ctx, model.name, active_test=False)
    name_domain = await build_token_safe_name_domain(ctx, model.name, positive_operator, name)
    pairs = await reader.name_search(name, name_domain, operator=positive_operator, limit=MAX_SUBQUERY_IDS + 1)
    if len(pairs) > MAX_SUBQUERY_IDS:
        raise InvalidInputError(
            f"{truncate_repr(name)} matches over {MAX_SUBQUERY_IDS:,} names. Search `name` instead."
        )
    return [["id", "in" if operator == positive_operator else "not in", [record_id for record_id, _ in pairs]]]
