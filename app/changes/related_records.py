"""Reads that predict the side effects of a change. They skip the row filter, so no row may reach the client."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, get_relation_ids, load_all_fields


async def search_matching_ids(ctx: CallContext, model: str, ids: Collection[int], *conditions: Any) -> list[int]:
    """Return the `ids` of the records that match `conditions`. Records that the user can't read are omitted."""
    if ids:
        with suppress(AccessDeniedError):
            reader = get_unfiltered_row_reader(ctx, model, active_test=False)
            return await reader.search_ids([["id", "in", sorted(ids)], *conditions], order="id")
    return []


async def read_existing_fields(ctx: CallContext, model: str, ids: Collection[int], names: Iterable[str]) -> list[Json]:
    """Return the raw rows of `ids` with each of `names` that `model` has, or [] if the user can't read `model`.

    Records that don't exist, or that a record rule hides, are omitted.
    """
    if ids:
        with suppress(AccessDeniedError):
            fields = await load_all_fields(ctx, model)
            reader = get_unfiltered_row_reader(ctx, model, active_test=False)
            return await reader.read_without_names(sorted(ids), ["id", *(name for name in names if name in fields)])
    return []


def collect_related_ids(rows: Iterable[Json], field: Field) -> list[int]:
    """Return the sorted, distinct ids that `rows` hold in the relation `field`."""
    return sorted({related_id for row in rows for related_id in get_relation_ids(row[field.name], field)})
