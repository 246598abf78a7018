"""Evaluates the domain conditions of a transition on records in Odoo."""

from typing import Any

from app.context.call_context import CallContext
from app.model_rules.transitions import TODAY
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import resolve_unchecked_path


async def has_matching_record(ctx: CallContext, model: str, ids: list[int], conditions: list[list[Any]]) -> bool:
    """Return whether one of the records `ids` matches one of `conditions`. A path that Odoo lacks matches nothing."""
    reader = get_unfiltered_row_reader(ctx.with_odoo_context({"active_test": False}), model)
    for path, operator, value in conditions if ids else ():
        condition = [path, operator, ctx.get_today().isoformat() if value == TODAY else value]
        if await resolve_unchecked_path(ctx, model, path) and await reader.count_rows([["id", "in", ids], condition]):
            return True
    return False
