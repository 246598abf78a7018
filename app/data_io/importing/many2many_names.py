"""Rejoins many2many names that contain a comma and were therefore split, such as the tag "1,5 m"."""

from typing import Any

from app.context.call_context import CallContext
from app.data_io.importing.table import ImportTable
from app.schema.fields import Model, load_model
from app.schema.model_traits import is_model_readable
from app.values.names import find_records_by_names

MAX_FRAGMENTS_PER_NAME = 3


async def rejoin_split_names(ctx: CallContext, table: ImportTable) -> None:
    """Rejoin adjacent fragments in place, in the cells where a fragment matches no record.

    In all other cells a comma is a separator, as in Odoo's importer.
    """
    for column in table.columns:
        if column.field.type != "many2many" or column.holds_ids:
            continue
        cells = [row.cells[column] for row in table.rows if _has_several_names(row.cells.get(column))]
        relation = column.field.relation
        if cells and ctx.policy.is_action_allowed(relation, "read") and await is_model_readable(ctx, relation):
            await _rejoin_cells(ctx, await load_model(ctx, relation), cells)


def _has_several_names(cell: Any) -> bool:
    return isinstance(cell, list) and len(cell) > 1 and all(isinstance(fragment, str) for fragment in cell)


async def _rejoin_cells(ctx: CallContext, model: Model, cells: list[list[str]]) -> None:
    unmatched_cells = await _find_unmatched_cells(ctx, model, cells)
    candidates: set[str] = set()
    for fragments in unmatched_cells:
        for start_index in range(len(fragments)):
            candidates.update(_build_candidates(fragments, start_index))
    matches_by_name = await find_records_by_names(ctx, model, candidates)
    existing_names = {name for name, matches in matches_by_name.items() if matches}
    for fragments in unmatched_cells:
        fragments[:] = _rejoin_fragments(fragments, existing_names)


async def _find_unmatched_cells(ctx: CallContext, model: Model, cells: list[list[str]]) -> list[list[str]]:
    """Return the cells that contain a fragment which matches no record."""
    matches_by_name = await find_records_by_names(ctx, model, {fragment for cell in cells for fragment in cell})
    return [cell for cell in cells if not all(matches_by_name[fragment] for fragment in cell)]


def _build_candidates(fragments: list[str], start_index: int) -> dict[str, int]:
    """Return the joined names that start at `start_index`, longest first, mapped to their fragment counts."""
    fragment_counts = range(min(MAX_FRAGMENTS_PER_NAME, len(fragments) - start_index), 1, -1)
    return {
        separator.join(fragments[start_index : start_index + fragment_count]): fragment_count
        for fragment_count in fragment_counts
        for separator in (",", ", ")
    }


def _rejoin_fragments(fragments: list[str], existing_names: set[str]) -> list[str]:
    names, start_index = [], 0
    while start_index < len(fragments):
        candidates = _build_candidates(fragments, start_index)
        name = next((name for name in candidates if name in existing_names), fragments[start_index])
        names.append(name)
        start_index += candidates.get(name, 1)
    return names
