"""Searches and reads, with related records to any depth and at most one request per relation."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, override

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.odoo.domains import Domain
from app.odoo.specification import ReadSpecification, get_expanded_rows, get_related_rows
from app.odoo.urls import get_record_url_builder
from app.queries.domains import check_domain, has_condition_on_field
from app.queries.order import build_stable_order
from app.results import PagedResult
from app.rows.by_id import find_rows, require_rows
from app.rows.row_filter import get_row_reader, has_row_filter
from app.schema.fields import X2MANY_TYPES, Field, Model, get_relation_ids, load_model
from app.schema.paths import FieldPath, resolve_path
from app.schema.properties import read_property
from app.schema.views import load_default_form_fields, load_default_list_fields
from app.utils.concurrency import gather_limited
from app.values import conversion

DEFAULT_LIMIT = 50
DEFAULT_ORDER = "id desc"
MAX_PROJECTED_FIELDS = 500
MAX_NESTED_ROWS = 200_000
MAX_COUNTED_RECORDS = 100_000
ESTIMATED_VALUE_BYTES = 300


class RecordsResult(PagedResult):
    """The result of `odoo_search_read` and `odoo_read`."""

    list_name = "records"

    records: list[Any]
    """The records, each with its `id`"""
    total: int | None = None
    """For a search, the number of all matches"""
    more_than: int = 0
    """In place of `total`, if over 100,000 records match"""

    @property
    @override
    def record_ids(self) -> list[int]:
        """The ids of `records`."""
        return [record["id"] for record in self.records]


@dataclass
class FieldProjection:
    """The fields to read from one model, with a nested projection for each relation that is expanded."""

    model: Model
    fields: dict[str, Field] = field(default_factory=dict)
    nested: dict[str, FieldProjection] = field(default_factory=dict)
    has_record_ids: bool = True  # False for the rows of an SQL query, which have no `id`.
    is_human_readable: bool = False  # For spreadsheets: labels replace names and keys, and unrequested ids are omitted.

    @property
    def odoo_field_names(self) -> list[str]:
        """The field names to request from Odoo. For a property, the name is `Field.container`."""
        return list(dict.fromkeys(field.container for field in self.fields.values())) or ["id"]


async def search_records(
    ctx: CallContext,
    model_name: str,
    domain: Any,
    fields: list[str],
    limit: int,
    offset: int = 0,
    order: str = DEFAULT_ORDER,
) -> RecordsResult:
    """Return one page of the records that match `domain`. If `fields` is empty, the list view's fields are used."""
    model = await load_model(ctx, model_name)
    if "id" not in model.fields:
        raise RejectedError(f"{model.name} is an abstract model: it has no records.")
    checked_domain = await check_domain(ctx, model, domain)
    paging = {"offset": offset, "limit": limit, "order": await build_stable_order(ctx, model, order)}
    count_limit = offset + MAX_COUNTED_RECORDS + 1

    async def fetch_page(paths: list[str]) -> tuple[list[Json], int]:
        projection = await build_projection(ctx, model, paths)
        rows, total = await _read_page(ctx, projection, checked_domain, **paging, count_limit=count_limit)
        await convert_rows_to_output(ctx, projection, rows)
        return rows, total

    if fields:
        rows, total = await fetch_page(fields)
    else:
        rows, total = await fetch_default_fields(model, await load_default_list_fields(ctx, model), fetch_page)
    end_offset = offset + len(rows)
    result = RecordsResult(
        records=rows,
        total=total,
        offset=offset,
        next_offset=end_offset if end_offset < total else None,
        is_partial=len(rows) < total,
        note="" if total else await _build_no_match_note(ctx, model, checked_domain),
    )
    if total == count_limit:
        result.total, result.more_than = None, total - 1
        result.add_note("Too many records match to count quickly. odoo_aggregate counts them all.")
    return result


async def read_records(ctx: CallContext, model: Model, ids: list[int], fields: list[str]) -> list[Json]:
    """Return the records `ids` in the output format. If `fields` is empty, the form view's fields are used."""

    async def fetch_records(paths: list[str]) -> list[Json]:
        projection = await build_projection(ctx, model, paths)
        rows = await _read_rows_by_id(ctx, projection, list(dict.fromkeys(ids)))
        await convert_rows_to_output(ctx, projection, rows)
        return rows

    if fields:
        return await fetch_records(fields)
    return await fetch_default_fields(model, await load_default_form_fields(ctx, model), fetch_records)


async def fetch_default_fields[T](
    model: Model, default_names: list[str], fetch: Callable[[list[str]], Awaitable[T]]
) -> T:
    """Return `fetch(default_names)`. If Odoo denies access, retry with only the stored fields that are not x2many.

    A view that was designed for other users may have fields that are computed from records this user can't read.
    """
    try:
        return await fetch(default_names)
    except AccessDeniedError:
        fields = (model.fields[name] for name in default_names)
        return await fetch(
            [field.name for field in fields if field.stored and field.type not in X2MANY_TYPES] or ["id"]
        )


async def build_projection(ctx: CallContext, model: Model, paths: list[str]) -> FieldProjection:
    """Resolve the dotted `paths`, and merge them into one tree of projections."""
    if len(paths) > MAX_PROJECTED_FIELDS:
        raise InvalidInputError(f"`fields` may have at most {MAX_PROJECTED_FIELDS} entries.")
    root = FieldProjection(model)
    resolved_paths = [await resolve_path(ctx, model, path) for path in paths]
    for path in resolved_paths:
        await _add_path(ctx, root, path)
    for path in resolved_paths:
        # If both `partner_id` and `partner_id.email` are requested, the nested record includes its display name.
        if projection := _find_nested_projection(root, path):
            projection.fields["display_name"] = projection.model.fields["display_name"]
    return root


async def convert_rows_to_output(ctx: CallContext, projection: FieldProjection, rows: list[Json]) -> dict[int, int]:
    """Convert raw `rows` to the output format in place. Return each row's size by id: 1 plus its nested rows."""
    row_counts = {row["id"]: 1 for row in rows}
    _extract_properties(projection, rows)
    await gather_limited(
        _embed_related_rows(ctx, projection.fields[name], nested_projection, rows, row_counts)
        for name, nested_projection in projection.nested.items()
    )
    for name, column in projection.fields.items():
        if name in projection.nested or conversion.is_false_preserved(column):
            continue
        convert = conversion.get_output_converter(ctx, column)
        for row in rows:
            if not row[name]:
                row[name] = None
            elif convert:
                row[name] = convert(row[name])
    return row_counts


async def add_record_urls(ctx: CallContext, model: str, records: list[Json]) -> list[Json]:
    """Return copies of `records` with the `url` of their form in Odoo. A non-empty `url` field is not overwritten."""
    build_url = await get_record_url_builder(ctx.odoo, model, ctx.company_ids)
    return [record | {"url": record.get("url") or build_url(record["id"])} for record in records]


async def _add_path(ctx: CallContext, root: FieldProjection, path: FieldPath) -> None:
    projection = root
    for relation_field in path[:-1]:
        name = relation_field.name
        projection.fields[name] = relation_field
        if name not in projection.nested:
            projection.nested[name] = FieldProjection(await load_model(ctx, relation_field.relation))
        projection = projection.nested[name]
    projection.fields[path[-1].name] = path[-1]


def _find_nested_projection(root: FieldProjection, path: FieldPath) -> FieldProjection | None:
    projection = root
    for relation_field in path:
        if relation_field.name not in projection.nested:
            return None
        projection = projection.nested[relation_field.name]
    return projection


async def _read_rows_by_id(ctx: CallContext, projection: FieldProjection, ids: list[int]) -> list[Json]:
    """Read the records `ids` with their related rows inline. If any id is not found, reread without related rows.

    The inline read misses archived records, because disabling `active_test` would also return archived lines.
    """
    if projection.nested and ids:
        paging = {"offset": 0, "limit": len(ids) + 1, "order": "id"}  # Odoo runs a count only if the page is full.
        rows, _ = await _read_page(ctx, projection, [["id", "in", ids]], **paging)
        if len(rows_by_id := {row["id"]: row for row in rows}) == len(ids):
            return [rows_by_id[record_id] for record_id in ids]
    return await require_rows(ctx, projection.model, ids, projection.odoo_field_names)


async def _read_page(
    ctx: CallContext, projection: FieldProjection, domain: Domain, **paging: Any
) -> tuple[list[Json], int]:
    reader = get_row_reader(ctx, projection.model.name, bin_size=True)
    specification = await _build_specification(ctx, projection)
    try:
        return await reader.read_page(domain, specification, **paging)
    except AccessDeniedError:
        if not specification.related:
            raise
        # One unreadable related row fails the whole request. A separate fetch marks only that row as `access_denied`.
        return await reader.read_page(domain, replace(specification, related={}), **paging)


async def _build_specification(
    ctx: CallContext, projection: FieldProjection, *, is_nested: bool = False
) -> ReadSpecification:
    """Return the specification of `projection`, including the relations that can be read in the same request."""
    related = {}
    for name, nested_projection in projection.nested.items():
        if await _can_read_inline(ctx, projection.fields[name], nested_projection, is_nested=is_nested):
            related[name] = await _build_specification(ctx, nested_projection, is_nested=True)
    many2one_names = [
        name
        for name, column in projection.fields.items()
        if column.type == "many2one" and not column.property_keys and name not in projection.nested
    ]
    return ReadSpecification(projection.odoo_field_names, many2one_names, related)


async def _can_read_inline(
    ctx: CallContext, relation_field: Field, projection: FieldProjection, *, is_nested: bool
) -> bool:
    has_x2many = any(column.type in X2MANY_TYPES for column in projection.fields.values())
    # Odoo repeats a shared row's x2many values for every record that refers to it, and nested x2many rows multiply.
    if (has_x2many and relation_field.type != "one2many") or (is_nested and relation_field.type in X2MANY_TYPES):
        return False
    # Odoo returns a related record's `id` and `display_name` without an access check.
    if set(projection.odoo_field_names) <= {"id", "display_name"}:
        return False
    return not await has_row_filter(ctx, projection.model.name)


def _extract_properties(projection: FieldProjection, rows: list[Json]) -> None:
    """Give each requested property its own key in `rows`, and remove the properties fields that were not requested."""
    properties = [column for column in projection.fields.values() if column.property_keys]
    if not properties:
        return
    unrequested_containers = {column.container for column in properties} - projection.fields.keys()
    for row in rows:
        row |= {column.name: read_property(column, row) for column in properties}
        for container in unrequested_containers:
            del row[container]


async def _embed_related_rows(
    ctx: CallContext, relation_field: Field, projection: FieldProjection, rows: list[Json], row_counts: dict[int, int]
) -> None:
    """Replace the ids in `relation_field` by the converted related rows, and add their sizes to `row_counts`."""
    rows_by_id = await _fetch_related_rows(ctx, relation_field, projection, rows)
    nested_counts = await convert_rows_to_output(ctx, projection, list(rows_by_id.values()))
    for row in rows:
        ids = _get_related_ids(row, relation_field)
        related_rows = [rows_by_id.get(related_id) or {"id": related_id, "access_denied": True} for related_id in ids]
        row[relation_field.name] = next(iter(related_rows), None) if relation_field.type == "many2one" else related_rows
        row_counts[row["id"]] += sum(nested_counts.get(related_id, 1) for related_id in ids)
    # A cyclic path, such as `order_line.order_id.order_line`, multiplies the row count in each cycle.
    _check_row_count(max(row_counts.values(), default=0), relation_field)


async def _fetch_related_rows(
    ctx: CallContext, relation_field: Field, projection: FieldProjection, rows: list[Json]
) -> dict[int, Json]:
    """Return the related rows by id, fetching the rows that were not read inline."""
    ids = {related_id for row in rows for related_id in _get_related_ids(row, relation_field)}
    _check_row_count(len(ids), relation_field)
    names = projection.odoo_field_names
    await ctx.memory.reserve_bytes(ESTIMATED_VALUE_BYTES * len(ids) * (len(names) + 1))
    inline_rows = {related["id"]: related for row in rows for related in get_expanded_rows(row[relation_field.name])}
    return inline_rows | await find_rows(ctx, projection.model, list(ids - inline_rows.keys()), names)


def _get_related_ids(row: Json, relation_field: Field) -> list[int]:
    value = row[relation_field.name]
    return [related["id"] for related in get_related_rows(value)] or get_relation_ids(value, relation_field)


def _check_row_count(row_count: int, relation_field: Field) -> None:
    if row_count > MAX_NESTED_ROWS:
        raise InvalidInputError(
            f"{relation_field} expands to over {MAX_NESTED_ROWS:,} rows. Search {relation_field.relation} instead."
        )


async def _build_no_match_note(ctx: CallContext, model: Model, domain: Domain) -> str:
    return await _build_archived_note(ctx, model, domain) or await _build_english_note(ctx, model, domain)


async def _build_archived_note(ctx: CallContext, model: Model, domain: Domain) -> str:
    is_active_test_on = "active" in model.fields and ctx.odoo.context.get("active_test", True)
    if not is_active_test_on or has_condition_on_field(domain, "active"):
        return ""
    count = await get_row_reader(ctx, model.name, active_test=False).count_rows(domain)
    if not count:
        return ""
    return f'{count} archived {_format_match_phrase(count)}. Add ["active", "=", false] to the domain.'


async def _build_english_note(ctx: CallContext, model: Model, domain: Domain) -> str:
    """Return a note with the match count in English. Odoo searches translatable fields in the user's language."""
    if not (english_ctx := ctx.to_english()):
        return ""
    count = await get_row_reader(english_ctx, model.name).count_rows(domain)
    if not count:
        return ""
    return f'{count} {_format_match_phrase(count)} in English. Retry with "context": {{"lang": "en_US"}}.'


def _format_match_phrase(count: int) -> str:
    return "record matches" if count == 1 else "records match"
