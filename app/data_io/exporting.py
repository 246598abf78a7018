"""Exports records: searches for the ids once, then streams the records into a file page by page."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, closing
from typing import Any

from cachetools import LRUCache

from app import Json
from app.context.call_context import CallContext, ProgressCallback
from app.data_io.attachments import FileResult
from app.data_io.export_sources import find_denied_source_models
from app.data_io.formats import FORMATS
from app.data_io.formats.base import RecordWriter
from app.errors import AccessDeniedError, InvalidInputError
from app.model_rules.base import EXPORT_GROUPS
from app.odoo.metadata import has_group
from app.queries.domains import check_domain
from app.queries.order import build_stable_order
from app.queries.reading import FieldProjection, build_projection, convert_rows_to_output
from app.rows.by_id import diagnose_missing_records, find_rows
from app.rows.redaction import redact_output
from app.rows.row_filter import get_row_reader
from app.schema.fields import X2MANY_TYPES, Field, Model, load_model
from app.schema.views import load_default_list_fields
from app.storage.file_store import ExportOrigin, FileStore
from app.utils.concurrency import await_shielded, gather_limited, iter_chunks, spawn_task
from app.utils.units import MIB

MAX_RECORDS = 1_000_000
MAX_ROWS = 10_000_000
WRITE_BATCH_ROWS = 100_000
INITIAL_PAGE_SIZE = 500
MIN_PAGE_SIZE = 100
MAX_PAGE_SIZE = 4000
TARGET_PAGE_SECONDS = 0.5  # The target duration of one page request in an Odoo worker.
PREFETCH_PAGES = 2
NAME_CACHE_SIZE = 50_000
READ_MEMORY_BYTES = 128 * MIB  # Enough for MAX_RECORDS ids and the prefetched pages.
MAX_INLINE_CONTENT_BYTES = 2000


class ExportResult(FileResult):
    """The result of `data_export`."""

    count: int
    """The number of records"""
    content: str = ""
    """The text of a short file"""
    fields: list[str] = []
    """The fields that were chosen, if none were named"""


async def export_records(
    ctx: CallContext,
    file_store: FileStore,
    model_name: str,
    format_name: str,
    *,
    ids: list[int],
    domain: Any,
    fields: list[str],
    order: str,
    headers: str,
    report_progress: ProgressCallback,
) -> ExportResult:
    """Write the records that match `ids` and `domain` to a file, and save the file in `file_store`."""
    ctx = ctx.with_bulk_priority()
    model = await load_model(ctx, model_name, "export")
    projection = await build_projection(ctx, model, fields or await _load_default_fields(ctx, model))
    projection.is_human_readable = headers == "labels"
    check_export_allowed(ctx, await list_projected_models(ctx, projection))
    _reject_binary_fields(projection)
    await require_export_permission(ctx)
    await ctx.memory.reserve_bytes(READ_MEMORY_BYTES)
    ids = await _search_ids(ctx, model, ids, domain, order)

    file_format = FORMATS[format_name]
    async with file_store.create_temporary_path() as path:
        with closing(file_format.create_writer(path, ctx, projection)) as writer:
            record_count = await write_records(ctx, projection, ids, writer, report_progress)
        is_inline = file_format.is_text and path.stat().st_size <= MAX_INLINE_CONTENT_BYTES
        content = path.read_bytes().decode("utf-8-sig") if is_inline else ""
        origin = ExportOrigin(
            model=model.name, timezone=ctx.timezone.key, database=await ctx.odoo.instance.get_database_identity()
        )
        file = await file_store.save_file(path, f"{model.name}.{file_format.suffix}", file_format.mime_type, origin)
    result = ExportResult(
        file=file,
        count=record_count,
        content=content,
        fields=[] if fields else projection.odoo_field_names,
        note=" ".join(writer.notes),
    )
    if record_count < len(ids):
        result.add_note(f"Records that were deleted during the export: {len(ids) - record_count}.")
    return result


async def list_projected_models(ctx: CallContext, projection: FieldProjection) -> list[str]:
    """Return the models of `projection` and its nested projections, and the denied sources of their fields."""
    models = [projection.model.name, *await find_denied_source_models(ctx, projection.fields.values())]
    for nested_projection in projection.nested.values():
        models += await list_projected_models(ctx, nested_projection)
    return models


def check_export_allowed(ctx: CallContext, models: Iterable[str]) -> None:
    """Raise `ForbiddenError` if the policy denies a file with the data of one of `models`."""
    for model in models:
        ctx.policy.check_action(model, "export")


async def require_export_permission(ctx: CallContext) -> None:
    """Raise `AccessDeniedError` if the user is in none of `EXPORT_GROUPS`."""
    if not any(await gather_limited(has_group(ctx.odoo, group) for group in EXPORT_GROUPS)):
        raise AccessDeniedError('This user lacks the Odoo permission "Access to export feature".')


async def write_records(
    ctx: CallContext,
    projection: FieldProjection,
    ids: list[int],
    writer: RecordWriter,
    report_progress: ProgressCallback,
) -> int:
    """Stream the records with `ids` to `writer`, and return the number written. Deleted records are skipped."""
    record_count = 0
    async with aclosing(_iter_record_batches(ctx, projection, ids)) as batches:
        async for records in batches:
            await _await_completion(asyncio.to_thread(_write_redacted_records, ctx, writer, records))
            record_count += len(records)
            await report_progress(record_count, len(ids))
    return record_count


def _write_redacted_records(ctx: CallContext, writer: RecordWriter, records: list[Json]) -> None:
    writer.write_records(redact_output(ctx.policy, records))


async def _await_completion(coroutine: Any) -> None:
    """Wait for `coroutine` even if the caller is cancelled, so that the file isn't closed while a thread writes."""
    task = spawn_task(coroutine)
    try:
        await await_shielded(task)
    finally:
        await asyncio.wait([task])


async def _load_default_fields(ctx: CallContext, model: Model) -> list[str]:
    """Return the default list fields, with `name` instead of the display names, which can't be imported."""
    list_fields = await load_default_list_fields(ctx, model)
    importable_fields = [name for name in list_fields if name not in ("display_name", "complete_name")]
    return [*model.filter_existing_fields("name"), *importable_fields] or list_fields


def _reject_binary_fields(projection: FieldProjection) -> None:
    for field in projection.fields.values():
        if field.type == "binary":
            raise InvalidInputError(f"{field} is binary and can't be exported. Get it with odoo_read_file.")
    for nested_projection in projection.nested.values():
        _reject_binary_fields(nested_projection)


async def _search_ids(ctx: CallContext, model: Model, ids: list[int], domain: Any, order: str) -> list[int]:
    """Return the ids to export. Explicit `ids` include archived records, and keep their order unless `order` is set."""
    checked_domain = await check_domain(ctx, model, domain)
    stable_order = await build_stable_order(ctx, model, order or "id")
    if not ids:
        reader = get_row_reader(ctx, model.name)
        matching_ids = await reader.search_ids(checked_domain, order=stable_order, limit=MAX_RECORDS + 1)
        if len(matching_ids) > MAX_RECORDS:
            raise InvalidInputError(f"An export may have at most {MAX_RECORDS:,} records. Split it with `domain`.")
        return matching_ids
    ids = list(dict.fromkeys(ids))
    if missing_ids := sorted(set(ids) - (await find_rows(ctx, model, ids, [])).keys()):
        raise await diagnose_missing_records(ctx, model, missing_ids)
    reader = get_row_reader(ctx, model.name, active_test=False)
    matching_ids = await reader.search_ids([["id", "in", ids], *checked_domain], order=stable_order)
    matching_id_set = set(matching_ids)
    return matching_ids if order else [record_id for record_id in ids if record_id in matching_id_set]


async def _iter_record_batches(
    ctx: CallContext, projection: FieldProjection, ids: list[int]
) -> AsyncGenerator[list[Json]]:
    """Yield record batches in `ids` order, prefetching pages. The page size adapts to Odoo's response time."""
    name_loader = _DisplayNameLoader(ctx)
    clock = asyncio.get_running_loop().time
    page_size, offset, total_row_count = INITIAL_PAGE_SIZE, 0, 0

    async def fetch_page(page_ids: list[int]) -> list[list[Json]]:
        nonlocal page_size, total_row_count
        start_time = clock()
        # With load=None, Odoo omits the display names of many2ones, which take as long as all other fields combined.
        rows = await get_row_reader(ctx, projection.model.name).read_rows(
            page_ids, projection.odoo_field_names, load=None
        )
        await name_loader.add_many2one_names(projection, rows)
        row_counts = await convert_rows_to_output(ctx, projection, rows)
        total_row_count += sum(row_counts.values())
        if total_row_count > MAX_ROWS:
            raise InvalidInputError(
                f"An export may have at most {MAX_ROWS:,} records and related rows. Restrict `domain` or `fields`."
            )
        await name_loader.add_x2many_names(projection, rows)
        page_size = _compute_page_size(len(page_ids), clock() - start_time)
        return _split_into_batches(rows, row_counts)

    pending_pages: deque[asyncio.Task[list[list[Json]]]] = deque()
    try:
        while offset < len(ids) or pending_pages:
            while offset < len(ids) and len(pending_pages) <= PREFETCH_PAGES:
                pending_pages.append(spawn_task(fetch_page(ids[offset : offset + page_size])))
                offset += page_size
            for records in await pending_pages.popleft():
                yield records
    finally:
        for task in pending_pages:
            task.cancel()


def _compute_page_size(record_count: int, elapsed_seconds: float) -> int:
    """Return the page size that would take `TARGET_PAGE_SECONDS`, at `record_count` records per `elapsed_seconds`."""
    page_size = int(record_count * TARGET_PAGE_SECONDS / max(elapsed_seconds, 0.001))
    return max(MIN_PAGE_SIZE, min(MAX_PAGE_SIZE, page_size))


def _split_into_batches(records: list[Json], row_counts: dict[int, int]) -> list[list[Json]]:
    """Split `records` into batches of about `WRITE_BATCH_ROWS` output rows at most.

    Records share their related rows in memory, but the writer expands a copy for each record.
    """
    batch_size = max(1, WRITE_BATCH_ROWS // max(row_counts.values(), default=1))
    return list(iter_chunks(records, batch_size))


class _DisplayNameLoader:
    """Replaces related ids with `[id, display name]` pairs. Many2one names are cached across pages."""

    def __init__(self, ctx: CallContext) -> None:
        self._ctx = ctx
        self._cached_pairs: LRUCache[tuple[str, int], list[Any]] = LRUCache(NAME_CACHE_SIZE)

    async def add_many2one_names(self, projection: FieldProjection, rows: list[Json]) -> None:
        """Add names to the many2one values of `rows`, in place."""
        for field in _get_leaf_fields(projection, ("many2one",)):
            if field.property_keys:
                continue
            name = field.name
            pairs = await self._load_many2one_pairs(field, rows)
            for row in rows:
                row[name] = row[name] and (pairs[row[name]] or [row[name], None])

    async def add_x2many_names(self, projection: FieldProjection, rows: list[Json]) -> None:
        """Add names to the x2many values of `rows` and of their nested rows, in place."""
        rows = [row for row in rows if "access_denied" not in row]
        for field in _get_leaf_fields(projection, X2MANY_TYPES):
            await self._add_x2many_field_names(field, rows)
        for name, nested_projection in projection.nested.items():
            await self.add_x2many_names(nested_projection, _collect_nested_rows(projection.fields[name], name, rows))

    async def _load_many2one_pairs(self, field: Field, rows: list[Json]) -> dict[int, list[Any] | None]:
        """Return the `[id, name]` pair of each record that `rows` refer to through `field`, by id."""
        name = field.name
        referrer_ids = {row[name]: row["id"] for row in rows if row[name]}
        pairs = {related_id: self._cached_pairs.get((field.relation, related_id)) for related_id in referrer_ids}
        # Reading the field on a referring record returns the name even if the user can't read the related record.
        if ids_to_read := [referrer_ids[related_id] for related_id, pair in pairs.items() if pair is None]:
            for row in await get_row_reader(self._ctx, field.model).read_rows(ids_to_read, [name]):
                if pair := row[name]:
                    pairs[pair[0]] = self._cached_pairs[field.relation, pair[0]] = pair
        return pairs

    async def _add_x2many_field_names(self, field: Field, rows: list[Json]) -> None:
        related_ids = list({related_id for row in rows for related_id in row[field.name]})
        related_model = await load_model(self._ctx, field.relation)
        related_rows = await find_rows(self._ctx, related_model, related_ids, ["display_name"])
        for row in rows:
            row[field.name] = [
                [related_id, related_rows.get(related_id, {}).get("display_name")] for related_id in row[field.name]
            ]


def _get_leaf_fields(projection: FieldProjection, field_types: tuple[str, ...]) -> list[Field]:
    """Return the fields of `field_types` that have no nested projection."""
    return [
        field
        for name, field in projection.fields.items()
        if field.type in field_types and name not in projection.nested
    ]


def _collect_nested_rows(field: Field, key: str, rows: list[Json]) -> list[Json]:
    """Return the distinct related rows that `rows` contain under `key`."""
    is_x2many = field.type in X2MANY_TYPES
    nested_rows = (nested_row for row in rows for nested_row in (row[key] if is_x2many else [row[key]]))
    return list({nested_row["id"]: nested_row for nested_row in nested_rows if nested_row}.values())
