"""Serialize a result as compact JSON within the size limit. Every truncation is stated in the result."""

from typing import Any

import orjson

from app import Json
from app.context.call_context import CallContext
from app.data_io.export_sources import list_result_models
from app.data_io.exporting import check_export_allowed
from app.errors import ForbiddenError, ServiceError
from app.results import PagedResult, Result
from app.rows.redaction import redact_output
from app.storage.file_store import FileStore

MAX_INLINE_ITEMS = 50
SAMPLE_SIZE = 3  # The number of inline items of a list that exceeds `MAX_INLINE_ITEMS`.
PAGINATION_OVERHEAD_BYTES = 30  # Reserved for `next_offset`.
MAX_RETAINED_VALUE_BYTES = 500  # A result over the size limit retains only the values up to this size.


def dump_json(value: Any) -> str:
    """Return `value` as compact JSON text."""
    return orjson.dumps(value).decode()


async def limit_result_size(
    ctx: CallContext, result: Result, max_bytes: int, file_store: FileStore, *, has_written: bool
) -> Json:
    """Return `result` redacted and truncated to `max_bytes`, with a file of the full result if values were omitted.

    If the file can't be stored and `has_written` is true, no error is raised, so that the caller doesn't retry.
    There is no file if the policy denies the export of a model that the call has loaded.
    """
    output: Json = redact_output(ctx.policy, result)
    serialized = orjson.dumps(output)
    if len(serialized) > max_bytes and isinstance(result, PagedResult):
        output = _truncate_page(output, result, max_bytes)
        serialized = orjson.dumps(output)

    inline, note = _truncate_long_lists(output, (*result.truncatable_fields, "not_stored"))
    if len(orjson.dumps(inline) if note else serialized) > max_bytes:
        inline = _drop_large_values(inline)
        omitted_keys = ", ".join(output.keys() - inline.keys())
        note = f"The result is over {max_bytes:,} bytes, so {omitted_keys} is only in `file`."
    if not note:
        return output

    try:
        check_export_allowed(ctx, await list_result_models(ctx, serialized))
    except ForbiddenError as error:
        if len(serialized) <= max_bytes:
            return output
        reason = f"The full result is over {max_bytes:,} bytes, and a file of it would be an export. {error}"
        return _build_output_without_file(result, inline, reason, has_written=has_written)

    file_key = "result_file" if "file" in output else "file"
    return await _add_result_file(inline, note, file_key, serialized, file_store, has_written=has_written)


async def _add_result_file(
    inline: Json, note: str, file_key: str, serialized: bytes, file_store: FileStore, *, has_written: bool
) -> Json:
    """Return `inline` with `note`, and with a file of the full result `serialized` under `file_key`."""
    try:
        inline[file_key] = await file_store.save_bytes(serialized, "result.json")
    except ServiceError as error:
        if not has_written:
            raise
        note = f"Done, so don't send it again. Its full result could not be stored ({error.code})."
    return inline | {"note": f"{inline.get('note', '')} {note.replace('`file`', f'`{file_key}`')}".strip()}


def _build_output_without_file(result: Result, inline: Json, reason: str, *, has_written: bool) -> Json:
    """Return `inline` with `reason` as a note, for a change or its preview. For a read, raise `ForbiddenError`."""
    if not has_written and not result.truncatable_fields:
        raise ForbiddenError(f"Ask for fewer records or fields. {reason}") from None
    return inline | {"note": f"{inline.get('note', '')} Some values are omitted. {reason}".strip()}


def _drop_large_values(output: Json) -> Json:
    return {key: value for key, value in output.items() if len(orjson.dumps(value)) <= MAX_RETAINED_VALUE_BYTES}


def _truncate_long_lists(output: Json, keys: tuple[str, ...]) -> tuple[Json, str]:
    """Return `output` with the lists under `keys` truncated if over `MAX_INLINE_ITEMS`, and a note or ""."""
    counts: Json = {}

    def truncate_value(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {model: truncate_value(f"{name} {model}", items) for model, items in value.items()}
        if len(value) <= MAX_INLINE_ITEMS:
            return value
        counts[name] = len(value)
        return value[:SAMPLE_SIZE]

    truncated = output | {key: truncate_value(key, output[key]) for key in keys if output.get(key)}
    if not counts:
        return truncated, ""
    note = f"Of each list in `counts`, the first {SAMPLE_SIZE} are shown, and `file` has them all."
    return truncated | {"counts": counts}, note


def _truncate_page(output: Json, page: PagedResult, max_bytes: int) -> Json:
    """Return `output` with the items that fit in `max_bytes` (at least one item), and with `next_offset` updated."""
    items = output[page.list_name]
    remaining_bytes = max_bytes - len(orjson.dumps(output | {page.list_name: []})) - PAGINATION_OVERHEAD_BYTES
    for index, item in enumerate(items):
        remaining_bytes -= len(orjson.dumps(item)) + 1
        if remaining_bytes < 0 and index:
            return output | {page.list_name: items[:index], "next_offset": page.offset + index}
    return output
