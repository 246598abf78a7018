"""Reads of raw rows by id, and the errors for ids that are not found."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, ForbiddenError, NotFoundError
from app.rows.row_filter import ReaderFactory, get_row_reader, get_unfiltered_row_reader, has_row_filter
from app.schema.fields import X2MANY_TYPES, Field, Model, load_all_fields
from app.utils.concurrency import gather_limited, iter_chunks

READ_BATCH_SIZE = 2000
MAX_DIAGNOSED_IDS = 100
MAX_LISTED_IDS = 20


async def find_rows(
    ctx: CallContext, model: Model, ids: list[int], fields: list[str], **options: Any
) -> dict[int, Json]:
    """Return raw rows by id, including archived records. Missing and unreadable records are omitted."""
    return await _find_rows(get_row_reader, ctx, model, ids, fields, options)


async def require_rows(ctx: CallContext, model: Model, ids: list[int], fields: list[str], **options: Any) -> list[Json]:
    """Return raw rows in the order of `ids`. Raise if any record doesn't exist, or if the caller can't read it."""
    return await _require_rows(get_row_reader, ctx, model, ids, fields, options)


async def require_unfiltered_rows(ctx: CallContext, model: Model, ids: list[int], fields: list[str]) -> list[Json]:
    """Return raw rows like `require_rows`, but without the row filter. The rows must not be sent to the client."""
    return await _require_rows(get_unfiltered_row_reader, ctx, model, ids, fields, {})


async def diagnose_missing_records(ctx: CallContext, model: Model, ids: list[int]) -> NotFoundError | ForbiddenError:
    """Return the error for `ids` that a search didn't find. Raise `AccessDeniedError` if Odoo denies read access.

    A search silently omits the records that the user may not read, whereas `read` raises Odoo's access error.
    """
    try:
        rows = await get_unfiltered_row_reader(ctx, model.name).read_rows(ids[:MAX_DIAGNOSED_IDS], ["display_name"])
    except NotFoundError:
        rows = []
    if rows and await has_row_filter(ctx, model.name):
        return ForbiddenError(
            f"{model.name} {rows[0]['id']} belongs to a model or a field that is closed to this caller."
        )
    return build_not_found_error(model, ids)


def build_not_found_error(model: Model, ids: list[int]) -> NotFoundError:
    """Return a `NotFoundError` that lists the first `MAX_LISTED_IDS` of `ids`."""
    return NotFoundError(f"{model.name} has no record with id {', '.join(map(str, ids[:MAX_LISTED_IDS]))}.")


async def read_accessible_values(ctx: CallContext, model: Model, ids: list[int], names: Iterable[str]) -> list[Json]:
    """Return raw rows with the fields in `names` to which the user has read access. Raise if a record is missing."""
    return await _read_accessible_values(get_row_reader, ctx, model, ids, names)


async def fetch_related_ids(
    ctx: CallContext, model: Model, ids: list[int], relation_fields: list[Field]
) -> dict[str, set[int]]:
    """Return the ids in the x2many `relation_fields` of the records `ids`, by related model."""
    return await _fetch_related_ids(get_row_reader, ctx, model, ids, relation_fields)


async def fetch_unfiltered_related_ids(
    ctx: CallContext, model: Model, ids: list[int], relation_fields: list[Field]
) -> dict[str, set[int]]:
    """Return related ids like `fetch_related_ids`, but without the row filter. For internal checks only."""
    return await _fetch_related_ids(get_unfiltered_row_reader, ctx, model, ids, relation_fields)


def collect_related_ids(rows: list[Json], relation_fields: list[Field]) -> dict[str, set[int]]:
    """Return the ids in the x2many `relation_fields` of `rows`, by related model."""
    ids_by_model: dict[str, set[int]] = defaultdict(set)
    for field in relation_fields:
        ids_by_model[field.relation].update(related_id for row in rows for related_id in row.get(field.name, ()))
    return ids_by_model


async def _find_rows(
    get_reader: ReaderFactory, ctx: CallContext, model: Model, ids: list[int], fields: list[str], options: Json
) -> dict[int, Json]:
    reader = get_reader(ctx, model.name, active_test=False, bin_size=True)
    searches = (
        reader.search_read([["id", "in", chunk]], fields, order="id", **options)
        for chunk in iter_chunks(ids, READ_BATCH_SIZE)
    )
    return {row["id"]: row for page in await gather_limited(searches) for row in page}


async def _require_rows(
    get_reader: ReaderFactory, ctx: CallContext, model: Model, ids: list[int], fields: list[str], options: Json
) -> list[Json]:
    rows = await _find_rows(get_reader, ctx, model, ids, fields, options)
    if missing_ids := [record_id for record_id in ids if record_id not in rows]:
        raise await diagnose_missing_records(ctx, model, missing_ids)
    return [rows[record_id] for record_id in ids]


async def _read_accessible_values(
    get_reader: ReaderFactory, ctx: CallContext, model: Model, ids: list[int], names: Iterable[str]
) -> list[Json]:
    reader = get_reader(ctx, model.name, bin_size=True)
    names = sorted({"id", *names})
    fields = await load_all_fields(ctx, model.name)
    column_names = [name for name in names if fields[name].stored and fields[name].type not in X2MANY_TYPES]
    with suppress(AccessDeniedError, NotFoundError):
        # Odoo detects a missing record only when it reads a database column other than `id`.
        if column_names != ["id"] and len(rows := await reader.read_rows(ids, names)) == len(ids):
            return rows
    rows_by_id = {row["id"]: row for row in await _require_rows(get_reader, ctx, model, ids, [], {})}

    async def merge_values(field_group: list[str]) -> None:
        with suppress(AccessDeniedError):
            for row in await reader.read_rows(ids, field_group):
                rows_by_id[row["id"]] |= row

    field_groups = [column_names, *([name] for name in names if name not in column_names)]
    await gather_limited(map(merge_values, field_groups))
    return list(rows_by_id.values())


async def _fetch_related_ids(
    get_reader: ReaderFactory, ctx: CallContext, model: Model, ids: list[int], relation_fields: list[Field]
) -> dict[str, set[int]]:
    names = [field.name for field in relation_fields]
    rows = await _read_accessible_values(get_reader, ctx, model, ids, names) if names and ids else []
    return collect_related_ids(rows, relation_fields)
