"""Parsing and validation of a search's `order`."""

import re
from typing import Any

from app.context.call_context import CallContext
from app.errors import InvalidInputError, truncate_repr
from app.queries.token_search import reject_ordering_by_token
from app.schema.fields import X2MANY_TYPES, Model
from app.schema.paths import resolve_path

ORDER_TERM_PATTERN = re.compile(r"([\w.:]+)(\s+(?:asc|desc))?(\s+nulls\s+(?:first|last))?", re.IGNORECASE)


def parse_order(order: Any) -> list[tuple[str, str]]:
    """Return the (name, direction) of each term in `order`. A direction may end in `nulls first` or `nulls last`."""
    terms = []
    for term in str(order).split(","):
        match = ORDER_TERM_PATTERN.fullmatch(term.strip())
        if not match:
            raise InvalidInputError(f"Can't parse the order {truncate_repr(order)}. Write it like 'date desc, name'.")
        name, direction, nulls_position = match.groups(default="")
        terms.append((name, " ".join(f"{direction or 'asc'}{nulls_position}".lower().split())))
    return terms


async def build_stable_order(ctx: CallContext, model: Model, order: Any) -> str:
    """Validate `order`, and return it with `id` as a tiebreaker, so that pages don't repeat or skip records."""
    terms = parse_order(order)
    for name, _ in terms:
        path = await resolve_path(ctx, model, name)
        if len(path) > 1 or not path[0].sortable or path[0].type in X2MANY_TYPES:
            raise InvalidInputError(
                f"Odoo can't sort {model.name} by {name}. Order by a stored field of the model itself."
            )
        await reject_ordering_by_token(ctx, path[0])
    if all(name != "id" for name, _ in terms):
        terms.append(("id", "asc"))
    return ", ".join(f"{name} {direction}" for name, direction in terms)
