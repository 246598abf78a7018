"""Validation and conversion of the operator and value of one domain condition."""

import glob
import re
import secrets
from dataclasses import replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from app.context.call_context import CallContext
from app.errors import ForbiddenError, InvalidInputError, truncate_repr
from app.model_rules.conventions import NAME_FIELDS
from app.odoo.domains import Domain, build_and_domain, build_or_domain, build_or_domain_from_conditions
from app.queries.domain_syntax import COMPARISON_OPERATORS, NEGATED_OPERATORS, PATTERN_OPERATORS
from app.queries.token_search import can_contain_token, find_token_only_matches, reject_ordering_by_token
from app.rows.row_filter import get_row_reader
from app.schema.fields import NUMERIC_TYPES, TEXT_TYPES, Field, Model, load_model
from app.values import conversion, dates
from app.values.lookup import resolve_refs_or_raise
from app.values.references import parse_ref

MAX_SELECTION_PATTERN_LENGTH = 200
GLOB_WILDCARDS = {"%": "*", "_": "?"}  # The glob equivalent of each SQL LIKE wildcard.


async def build_condition_domain(ctx: CallContext, path: str, field: Field, operator: str, value: Any) -> Domain:
    """Return the Odoo domain for the condition `[path, operator, value]`, where `path` ends at `field`."""
    if NEGATED_OPERATORS.get(operator, operator) in PATTERN_OPERATORS:
        return await _build_pattern_domain(ctx, path, field, operator, value)
    return await _build_comparison_domain(ctx, path, field, operator, value)


async def resolve_name_search_path(ctx: CallContext, model_name: str, prefix: str, path: str) -> str:
    """Return the path for a name search: `path`, or `prefix` + "name" if `model_name` has hidden fields.

    Odoo's name search also matches other fields, such as `email`, which could reveal a hidden field's value.
    """
    model = await load_model(ctx, model_name)
    await require_searchable_name(ctx, model)
    if not model.has_hidden_fields:
        return path
    if "name" not in model.fields:
        raise ForbiddenError(
            f"The role {ctx.policy.name} hides fields of {model_name}, so it can't be searched by name."
        )
    return f"{prefix}name"


async def build_token_safe_name_domain(ctx: CallContext, model_name: str, operator: str, pattern: str) -> Domain:
    """Return the equivalent domain of a name search on `model_name` if its `name` may contain a token, or else []."""
    field = (await load_model(ctx, model_name)).fields.get("name")
    if not field or not can_contain_token(ctx, field):
        return []
    return await build_condition_domain(ctx, "name", field, operator, pattern)


async def require_searchable_name(ctx: CallContext, model: Model) -> None:
    """Raise if `model` has no field for a name search. Odoo would ignore the condition and return all records."""
    if model.filter_existing_fields(*NAME_FIELDS):
        return
    if await get_row_reader(ctx, model.name, active_test=False).name_search(secrets.token_hex(), [], limit=1):
        raise InvalidInputError(f"Odoo can't search {model.name} by name. Use its `id`, or one of its own fields.")


async def _build_pattern_domain(ctx: CallContext, path: str, field: Field, operator: str, pattern: Any) -> Domain:
    if field.type in ("boolean", "datetime") or isinstance(pattern, bool) or not isinstance(pattern, str | int | float):
        raise InvalidInputError(
            f"Can't match {field} with `{operator}` {truncate_repr(pattern)}. Use = or in, or a range for dates."
        )
    if field.type == "selection" and field.selection:
        return _build_selection_pattern_domain(ctx, path, field, operator, pattern)
    positive_operator = NEGATED_OPERATORS.get(operator, operator)
    if field.relation:
        if name_domain := await build_token_safe_name_domain(ctx, field.relation, positive_operator, str(pattern)):
            ids = await get_row_reader(ctx, field.relation).search_ids(name_domain)
            return [[path, "in" if operator == positive_operator else "not in", ids]]
        path = await resolve_name_search_path(ctx, field.relation, f"{path}.", path)
    domain: Domain = [[path, operator, str(pattern)]]
    if operator.startswith("not ="):  # Only recent Odoo versions support `not =like` and `not =ilike`.
        domain = ["|", [path, "=", False], "!", [path, positive_operator, str(pattern)]]
    if not can_contain_token(ctx, field):
        return domain
    token_match_ids = await find_token_only_matches(ctx, field, positive_operator, str(pattern))
    if operator == positive_operator:
        return ["&", *domain, ["id", "not in", token_match_ids]]
    return ["|", *domain, ["id", "in", token_match_ids]]


def _build_selection_pattern_domain(ctx: CallContext, path: str, field: Field, operator: str, pattern: Any) -> Domain:
    like_pattern = str(pattern) if "=" in operator else f"%{pattern}%"
    keys = _match_selection_keys(field, like_pattern) or [conversion.convert_to_odoo(ctx, field, pattern)]
    return [[path, "not in" if operator in NEGATED_OPERATORS else "in", keys]]


def _match_selection_keys(field: Field, like_pattern: str) -> list[Any]:
    """Return the selection keys that match `like_pattern`, or else the keys whose labels match the pattern."""
    if len(like_pattern) > MAX_SELECTION_PATTERN_LENGTH:
        return []
    glob_pattern = re.sub(
        r"\\?.", lambda match: GLOB_WILDCARDS.get(match[0]) or glob.escape(match[0][-1]), like_pattern.casefold()
    )
    if keys := [key for key in field.selection if fnmatchcase(str(key).casefold(), glob_pattern)]:
        return keys
    options = (*field.selection.items(), *field.english_selection.items())
    return list(dict.fromkeys(key for key, label in options if fnmatchcase(label.casefold(), glob_pattern)))


async def _build_comparison_domain(ctx: CallContext, path: str, field: Field, operator: str, value: Any) -> Domain:
    operator, operands, is_list = _normalize_operands(field, operator, value)
    if operator in COMPARISON_OPERATORS:
        await reject_ordering_by_token(ctx, field)
    if operator in ("child_of", "parent_of"):
        return [[path, operator, await _resolve_ids(ctx, _get_hierarchy_field(field, operator), operands)]]
    if field.type == "datetime":
        return _build_datetime_domain(ctx, path, operator, operands)
    if field.relation:
        raw_values: list[Any] = await _resolve_ids(ctx, field, operands)
    else:
        raw_values = [_convert_operand(ctx, field, operand) for operand in operands]
    return [[path, operator, raw_values if is_list else raw_values[0]]]


def _normalize_operands(field: Field, operator: str, value: Any) -> tuple[str, list[Any], bool]:
    """Return the operator to use, the operands in `value`, and whether Odoo expects a list of operands."""
    if not isinstance(value, list):
        is_list = operator in ("in", "not in")
        if is_list and _is_serialized_list(value):
            raise InvalidInputError(f"`{operator}` takes a list, not the text {truncate_repr(value)}.")
        return operator, [value], is_list
    if operator in COMPARISON_OPERATORS:
        raise InvalidInputError(f"`{operator}` takes one value, not the list {truncate_repr(value)}.")
    if operator not in ("=", "!="):
        return operator, value, True
    if field.relation and _is_single_reference(value):
        return operator, [value or False], False
    return ("in" if operator == "=" else "not in"), value, True


def _is_serialized_list(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("[", "(")) and value.endswith(("]", ")"))


def _is_single_reference(value: list[Any]) -> bool:
    """Return whether `value` is one relation value: `[id, name]`, or `[]` for no record."""
    return [type(item) for item in value] in ([], [int, str])


def _get_hierarchy_field(field: Field, operator: str) -> Field:
    """Return `field` as a relation, for `child_of` or `parent_of`. The `id` field refers to its own model."""
    if not field.relation and field.name != "id":
        raise InvalidInputError(f"`{operator}` needs a relation or `id`, and {field} is a {field.type}.")
    return replace(field, relation=field.relation or field.model)


async def _resolve_ids(ctx: CallContext, field: Field, operands: list[Any]) -> list[int]:
    """Return the id of each operand, followed by one False if any operand is empty."""
    refs = [parse_ref(field, operand) for operand in operands if operand not in (None, "", 0)]
    empty_values = [False] if len(refs) < len(operands) else []
    await resolve_refs_or_raise(ctx, [ref for ref in refs if ref.id is None])
    return [ref.resolved_id for ref in refs] + empty_values


def _convert_operand(ctx: CallContext, field: Field, value: Any) -> Any:
    if field.type in TEXT_TYPES:  # Unlike a write, a comparison applies no size limit and no HTML escaping.
        return conversion.convert_to_odoo(ctx, replace(field, type="text", size=0), value)
    if field.type in NUMERIC_TYPES and not conversion.is_empty(value):
        number = conversion.parse_number(field, value)
        return int(number) if field.type == "integer" and number == int(number) else number
    if field.type == "binary" and not conversion.is_empty(value):
        raise InvalidInputError(f"{field} is binary, and can only be compared with false.")
    return conversion.convert_to_odoo(ctx, field, value)


def _build_datetime_domain(ctx: CallContext, path: str, operator: str, operands: list[Any]) -> Domain:
    if operator == "in":
        domains = [_build_datetime_comparison(ctx, path, "=", operand) for operand in operands]
        return build_or_domain(domains) if domains else [["id", "=", 0]]
    if operator == "not in":
        domains = [_build_datetime_comparison(ctx, path, "!=", operand) for operand in operands]
        return build_and_domain(domains) if domains else [["id", "!=", 0]]
    return _build_datetime_comparison(ctx, path, operator, operands[0])


def _build_datetime_comparison(ctx: CallContext, path: str, operator: str, value: Any) -> Domain:
    """Compare a datetime field with `value`. A date means the whole of that day in the caller's timezone."""
    if conversion.is_empty(value):
        return [[path, operator, False]]
    parsed_value = dates.parse_date_or_datetime(ctx, value)
    start = dates.format_odoo_datetime(ctx, parsed_value)
    if isinstance(parsed_value, datetime):
        return [[path, operator, start]]
    end = dates.format_odoo_datetime(ctx, parsed_value + timedelta(days=1))
    domains_by_operator: dict[str, Domain] = {
        "=": ["&", [path, ">=", start], [path, "<", end]],
        "!=": build_or_domain_from_conditions([[path, "<", start], [path, ">=", end], [path, "=", False]]),
        "<": [[path, "<", start]],
        "<=": [[path, "<", end]],
        ">": [[path, ">=", end]],
        ">=": [[path, ">=", start]],
    }
    if operator not in domains_by_operator:
        raise InvalidInputError(f"`{operator}` does not apply to the datetime {path}.")
    return domains_by_operator[operator]
