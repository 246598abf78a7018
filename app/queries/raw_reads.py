"""Odoo's generic read methods, with their native semantics and result formats, under the tools' policy checks."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, Literal, override

from app import Json
from app.context.call_context import CallContext
from app.errors import ForbiddenError, InvalidInputError, UnsupportedError, truncate_repr
from app.odoo.metadata import call_model_method, describe_fields, fetch_default_values
from app.queries.conditions import build_token_safe_name_domain, require_searchable_name
from app.queries.domain_syntax import parse_domain
from app.queries.domains import check_domain
from app.queries.order import build_stable_order, parse_order
from app.queries.reading import DEFAULT_LIMIT, fetch_default_fields
from app.queries.token_search import reject_ordering_by_token
from app.results import PagedResult, Result
from app.rows.by_id import find_rows, require_rows
from app.rows.redaction import format_binary_size
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field, Model
from app.schema.paths import resolve_path
from app.schema.views import load_default_form_fields, load_default_list_fields
from app.values.references import is_id

MAX_ROWS = 5000  # Exceeds the row count that fits in a result. The caller pages with `next_offset`.
GROUP_SPEC_PATTERN = re.compile(r"(?:\w+:\w+\((?P<aliased>[\w.]+)\))|(?P<plain>[\w.]+)(?::\w+)?")
NAME_SEARCH_OPERATORS = ("=", "like", "ilike", "=like", "=ilike", "!=", "not ilike")
DEFAULT_FIELDS_NOTE = "`fields` is empty, so the default fields are returned"


class RawResult(Result):
    """The return value of an Odoo method."""

    status: Literal["done"] | None = None
    """Only through `odoo_call_method`"""
    result: Any
    """What Odoo's method returned"""


class RawRowsResult(PagedResult, RawResult):
    """The return value of `search_read`, which can be paged."""

    list_name = "result"

    @property
    @override
    def record_ids(self) -> list[int]:
        """The ids of the rows in `result`."""
        rows = self.result if isinstance(self.result, list) else []
        return [row["id"] if isinstance(row, dict) else row for row in rows if is_id(row) or "id" in row]


async def _handle_search_read(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawRowsResult:
    domain, options = await _parse_search_arguments(ctx, model, arguments)
    fields, requested_limit = options.pop("fields", None), options.get("limit")
    limit = min(requested_limit or (MAX_ROWS if fields else DEFAULT_LIMIT), MAX_ROWS)
    # If `limit` differs from `requested_limit`, one extra row is fetched to detect truncation.
    options["limit"] = limit if limit == requested_limit else limit + 1

    async def fetch_rows(names: list[str]) -> list[Json]:
        reader = get_row_reader(ctx, model.name, bin_size=True)
        return await reader.search_read(domain, await _resolve_field_names(ctx, model, names), **options)

    if fields:
        rows = await fetch_rows(fields)
    else:
        rows = await fetch_default_fields(model, await load_default_list_fields(ctx, model), fetch_rows)
    page = RawRowsResult(result=_replace_binaries_with_sizes(model, rows[:limit]), offset=options.get("offset", 0))
    if not fields:
        page.add_note(f"{DEFAULT_FIELDS_NOTE}, with a limit of {limit}.")
    if len(rows) > limit:
        page.next_offset = page.offset + limit
        if "order" not in options:
            page.add_note("To page, give an `order`: Odoo's default one may repeat or skip records.")
    return page


async def _handle_search(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    domain, options = await _parse_search_arguments(ctx, model, arguments)
    reader = get_row_reader(ctx, model.name)
    if options.pop("count", False) or method == "search_count":
        return RawResult(result=await reader.count_rows(domain, options.get("limit")))
    return RawResult(result=await reader.search_ids(domain, **options))


async def _handle_read(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    ids, fields = arguments.pop("ids"), arguments.pop("fields", None)

    async def fetch_rows(names: list[str]) -> list[Json]:
        return await require_rows(ctx, model, ids, await _resolve_field_names(ctx, model, names), **arguments)

    if fields:
        return RawResult(result=_replace_binaries_with_sizes(model, await fetch_rows(fields)))
    rows = await fetch_default_fields(model, await load_default_form_fields(ctx, model), fetch_rows)
    return RawResult(result=_replace_binaries_with_sizes(model, rows), note=f"{DEFAULT_FIELDS_NOTE}.")


async def _handle_name_search(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    if model.has_hidden_fields:
        raise ForbiddenError(
            f"name_search matches fields that the role {ctx.policy.name} hides. Search `name` instead."
        )
    name = arguments.pop("name", "")
    if name:
        await require_searchable_name(ctx, model)
    if (operator := arguments.get("operator", "ilike")) not in NAME_SEARCH_OPERATORS:
        raise InvalidInputError(f"name_search can't use the operator {truncate_repr(operator)}.")
    domain, options = await _parse_search_arguments(ctx, model, arguments)
    if name and (name_domain := await build_token_safe_name_domain(ctx, model.name, operator, str(name))):
        name, domain = "", [*domain, *name_domain]
        options.pop("operator", None)
    return RawResult(result=await get_row_reader(ctx, model.name).name_search(str(name), domain, **options))


async def _handle_read_group(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    orders: Json = {name: arguments.pop(name) for name in ("order", "orderby") if name in arguments}
    domain, options = await _parse_search_arguments(ctx, model, arguments)
    options["groupby"] = _ensure_list(options.get("groupby"))
    measures_key = "fields" if method == "read_group" else "aggregates"
    # Without any measure, older Odoo versions aggregate every numeric field.
    options[measures_key] = _ensure_list(options.get(measures_key)) or ["__count"]
    specs = _collect_group_specs(options["groupby"] + options[measures_key], orders, options.get("having", []))
    fields = [await _check_group_spec(ctx, model, spec) for spec in specs]
    has_money = any(field and field.type == "monetary" for field in fields)
    note = "Odoo adds amounts across currencies here; odoo_aggregate totals each separately." if has_money else ""
    try:
        groups = await get_row_reader(ctx, model.name).read_raw_groups(method, domain, **options, **orders)
    except UnsupportedError:
        raise InvalidInputError(f"This Odoo has no {method} with these parameters. Use odoo_aggregate.") from None
    return RawResult(result=groups, note=note)


async def _handle_fields_get(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    names = await _resolve_field_names(ctx, model, arguments.get("allfields") or [])
    descriptions = await describe_fields(ctx.odoo, model.name, names, arguments.get("attributes"))
    return RawResult(result=_omit_denied_fields(model, descriptions))


async def _handle_default_get(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    names = await _resolve_field_names(ctx, model, arguments.get("fields"))
    defaults = _omit_denied_fields(model, await fetch_default_values(ctx.odoo, model.name, names))
    return RawResult(result=_replace_binaries_with_sizes(model, [defaults])[0])


async def _handle_exists(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    """Emulate `exists` with a search, because recent Odoo versions don't expose it over RPC."""
    rows = await find_rows(ctx, model, arguments["ids"], [])
    return RawResult(result=[record_id for record_id in arguments["ids"] if record_id in rows])


async def _handle_record_method(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    ids = arguments.pop("ids")
    await require_rows(ctx, model, ids, [])
    return RawResult(result=await get_row_reader(ctx, model.name).call_with_ids(method, ids, *arguments.values()))


async def _handle_model_method(ctx: CallContext, model: Model, method: str, arguments: Json) -> RawResult:
    return RawResult(result=await call_model_method(ctx.odoo, model.name, method, arguments))


# The handler of each Odoo method. A handler receives the method name, and the arguments keyed by parameter name.
READ_HANDLERS: dict[str, Callable[[CallContext, Model, str, Json], Awaitable[RawResult]]] = {
    "search_read": _handle_search_read,
    "search": _handle_search,
    "search_count": _handle_search,
    "read": _handle_read,
    "name_search": _handle_name_search,
    "read_group": _handle_read_group,
    "formatted_read_group": _handle_read_group,
    "fields_get": _handle_fields_get,
    "default_get": _handle_default_get,
    "exists": _handle_exists,
    "name_get": _handle_record_method,
    "get_metadata": _handle_record_method,
    "has_access": _handle_record_method,
    "check_access_rights": _handle_model_method,
    "context_get": _handle_model_method,
}


async def _parse_search_arguments(ctx: CallContext, model: Model, arguments: Json) -> tuple[list[Any], Json]:
    """Return the checked domain, and the other arguments with `offset`, `limit` and `order` validated."""
    options = {name: value for name, value in arguments.items() if value is not None or name == "load"}
    domain = await check_domain(ctx, model, options.pop("domain", []))
    for name in ("offset", "limit"):
        if value := options.pop(name, 0):
            if type(value) is not int or value < 0:
                raise InvalidInputError(f"`{name}` must be a non-negative integer, not {truncate_repr(value)}.")
            options[name] = value
    if order := options.pop("order", None):
        options["order"] = await build_stable_order(ctx, model, order)
    return domain, options


def _collect_group_specs(selected_specs: list[Any], orders: Json, having: Any) -> list[Any]:
    """Return `selected_specs`, followed by the specifications in `orders` and `having`. Aliases are skipped."""
    aliases = {str(spec).partition(":")[0] for spec in selected_specs if "(" in str(spec)}
    order_names = [name for order in orders.values() if order for name, _ in parse_order(order)]
    having_paths = [term.path for term in parse_domain(having) if not isinstance(term, str)]
    return [*selected_specs, *(name for name in order_names if name not in aliases), *having_paths]


async def _check_group_spec(ctx: CallContext, model: Model, spec: Any) -> Field | None:
    """Validate a group or aggregate specification, and return its field, or None for `__count`."""
    match = GROUP_SPEC_PATTERN.fullmatch(spec) if isinstance(spec, str) else None
    if not match:
        raise InvalidInputError(f"Can't parse {truncate_repr(spec)}. Write a field, field:sum or field:month.")
    if spec.startswith("__count"):
        return None
    field = (await resolve_path(ctx, model, match["aliased"] or match["plain"]))[-1]
    await reject_ordering_by_token(ctx, field)
    if field.type == "binary":
        raise InvalidInputError(f"{field} can't be grouped or totalled.")
    return field


async def _resolve_field_names(ctx: CallContext, model: Model, names: Any) -> list[str]:
    paths = [await resolve_path(ctx, model, name) for name in _ensure_list(names)]
    if any(len(path) > 1 for path in paths):
        raise InvalidInputError("Odoo's own methods take no dotted fields. odoo_search_read and odoo_read do.")
    return [path[0].name for path in paths]


def _ensure_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return list(value)
    return [value] if value else []


def _omit_denied_fields(model: Model, values_by_field: Json) -> Json:
    return {name: value for name, value in values_by_field.items() if name not in model.denied_fields}


def _replace_binaries_with_sizes(model: Model, rows: list[Json]) -> list[Json]:
    for name in model.filter_existing_fields(*rows[0]) if rows else ():
        if model.fields[name].type == "binary":
            for row in rows:
                row[name] = format_binary_size(row[name])
    return rows
