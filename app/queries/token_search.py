"""Prevents a caller from inferring a redacted token from the matches or the order of a search."""

import asyncio
import re
from collections.abc import AsyncIterator

from app import Json
from app.context.call_context import CallContext
from app.errors import InvalidInputError
from app.model_rules.conventions import URL_FREE_FIELD_PATTERN
from app.odoo.domains import Domain, build_or_domain_from_conditions, escape_like
from app.rows.link_tokens import TOKEN_MARKERS, has_token, redact_tokens
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field
from app.utils.concurrency import iter_chunks

TOKEN_PLACEHOLDER = "\0"  # PostgreSQL text can't contain NUL.
SCAN_BATCH_SIZE = 1000
# The exceptions to `URL_FREE_FIELD_PATTERN`. An attachment that is a link is often named by its URL.
URL_FIELD_PATTERN = re.compile(r"(url|link|href)$|^ir\.attachment\.(display_)?name$")


def can_contain_token(ctx: CallContext, field: Field) -> bool:
    """Return whether `field` is searchable text that may contain a token which the policy redacts."""
    is_url_free = URL_FREE_FIELD_PATTERN.search(field.name) and not URL_FIELD_PATTERN.search(str(field))
    can_contain_url = field.type in ("html", "text") or (field.type == "char" and not is_url_free)
    return can_contain_url and field.searchable and not field.property_keys and ctx.policy.redacts_link_tokens


async def find_token_only_matches(ctx: CallContext, field: Field, operator: str, pattern: str) -> list[int]:
    """Return the ids of the rows that match `pattern` only because of the characters inside a token."""

    def filter_rows(rows: list[Json]) -> list[int]:
        redacted_texts = {row["id"]: redact_tokens(row[field.name], TOKEN_PLACEHOLDER) for row in rows}
        return [
            record_id
            for record_id, text in redacted_texts.items()
            if TOKEN_PLACEHOLDER in text and not is_like_match(text, operator, pattern)
        ]

    batches = _iter_rows_with_marker(ctx, field, [[field.name, operator, pattern]])
    return [record_id async for rows in batches for record_id in await asyncio.to_thread(filter_rows, rows)]


async def reject_ordering_by_token(ctx: CallContext, field: Field) -> None:
    """Raise if any value of `field` contains a token. The sort order would leak the token character by character."""
    if not can_contain_token(ctx, field):
        return
    async for rows in _iter_rows_with_marker(ctx, field, []):
        if any(has_token(row[field.name]) for row in rows):
            raise InvalidInputError(
                f"{field} contains secret links, so it can't be sorted, grouped, or compared with < and >."
            )


def is_like_match(text: str, operator: str, pattern: str) -> bool:
    """Return whether `text` matches `pattern` as in SQL's LIKE, except that only `%` matches `TOKEN_PLACEHOLDER`."""
    segments = [""]
    for symbol in re.findall(r"\\?.", pattern if operator.startswith("=") else f"%{pattern}%", re.DOTALL):
        if symbol == "%":
            segments.append("")
        else:
            segments[-1] += f"[^{TOKEN_PLACEHOLDER}]" if symbol == "_" else re.escape(symbol[-1])
    segments[0] = rf"\A{segments[0]}"
    segments[-1] += r"\Z"
    position = 0
    # Each segment is matched separately, because a single regular expression could backtrack catastrophically.
    for segment in segments:
        match = re.compile(segment, re.IGNORECASE if "ilike" in operator else 0).search(text, position)
        if not match:
            return False
        position = match.end()
    return True


async def _iter_rows_with_marker(ctx: CallContext, field: Field, domain: Domain) -> AsyncIterator[list[Json]]:
    """Yield batches of the rows that match `domain` and whose `field` contains one of `TOKEN_MARKERS`."""
    reader = get_row_reader(ctx, field.model, active_test=False)
    marker_domain = build_or_domain_from_conditions(
        [[field.name, "like", escape_like(marker)] for marker in TOKEN_MARKERS]
    )
    for ids in iter_chunks(await reader.search_ids(domain + marker_domain, order="id"), SCAN_BATCH_SIZE):
        yield [row for row in await reader.read_rows(ids, [field.name]) if row[field.name]]
