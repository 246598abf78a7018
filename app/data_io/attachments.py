"""Attaches files to records, and reads attachments and binary fields."""

import asyncio
import mimetypes
import re
from typing import Any, NamedTuple, override

import pydantic

from app import Json
from app.changes.intents import RecordValues, SaveIntent
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.data_io.formats.base import ReadOptions, decode_text
from app.data_io.stored_reports import check_stored_report
from app.errors import InvalidInputError, NotFoundError, truncate_repr
from app.model_rules.conventions import ATTACHMENT_CONTEXT
from app.odoo.metadata import get_attachment_content_field
from app.operations.plan import Plan
from app.results import Result
from app.rows.by_id import require_rows, require_unfiltered_rows
from app.rows.file_redaction import redact_file_tokens
from app.rows.redaction import format_binary_size
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field, load_model
from app.schema.paths import resolve_field
from app.storage.file_store import FileStore, is_url
from app.utils.units import MIB
from app.values.conversion import Base64Text, decode_base64
from app.values.references import ID_PATTERN
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

ATTACHMENT_MODEL = "ir.attachment"
MAX_FILE_BYTES = 96 * MIB
FILE_MEMORY_FACTOR = 7  # Memory per file byte: the raw bytes, the base64 text and the JSON message.
MAX_INLINE_IMAGE_BYTES = MIB // 2
MAX_INLINE_TEXT_BYTES = 20_000
IMAGE_MIME_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
TEXT_MIME_TYPES = ("application/json", "application/xml", "image/svg+xml")
SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ([bkmg])")
FILE_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"WEBP": "image/webp",
    b"%PDF": "application/pdf",
    b"<svg": "image/svg+xml",
    b"<?xml": "application/xml",
}


class BinaryFile(NamedTuple):
    """A file that was read from Odoo."""

    name: str
    mime_type: str
    content: bytes

    @property
    def is_small_image(self) -> bool:
        """True if the file can be returned as an MCP image block."""
        return self.mime_type in IMAGE_MIME_TYPES and len(self.content) <= MAX_INLINE_IMAGE_BYTES


class AttachmentResult(Result):
    """The result of `odoo_attach_file`."""

    id: int
    """The attachment"""
    size: int
    """In bytes"""

    @override
    def get_records_by_model(self) -> dict[str, list[int]]:
        """Return the id of the attachment."""
        return {ATTACHMENT_MODEL: [self.id]}


class FileResult(Result):
    """A result with a download link."""

    file: Json
    """The download's `url`, `name`, `mime_type`, `size` and `expires_at`"""


class FileContentResult(FileResult):
    """The result of `odoo_read_file`."""

    text: str | None = None
    """The content of a short text file"""
    image: BinaryFile | None = pydantic.Field(None, exclude=True)  # Sent as a separate MCP content block.


async def plan_attachment(
    ctx: WriteContext,
    file_store: FileStore,
    model_name: str,
    record_id: int,
    name: str,
    *,
    text: str = "",
    data: str = "",
) -> Plan[AttachmentResult]:
    """Plan attaching a file to a record. The content is `text`, or `data`, which is base64 or a file URL."""
    model = await load_model(ctx, model_name, "write")
    await require_rows(ctx, model, [record_id], [])
    size, encoded_content = await _encode_content(ctx, file_store, text, data)
    content_field = await get_attachment_content_field(ctx.odoo)
    values = {"name": name, "res_model": model.name, "res_id": record_id, content_field: encoded_content}
    ctx = ctx.with_odoo_context(ATTACHMENT_CONTEXT)
    intent = SaveIntent(await load_model(ctx, ATTACHMENT_MODEL), [RecordValues([], values)], use_form=False)
    change = await plan_change(ctx, intent)

    async def create_attachment() -> AttachmentResult:
        [attachment_id] = (await apply_change(ctx, change)).ids
        return AttachmentResult(id=attachment_id, size=size)

    return Plan(ctx, change, create_attachment)


async def _encode_content(ctx: CallContext, file_store: FileStore, text: str, data: str) -> tuple[int, Base64Text]:
    """Return the size in bytes and the base64 encoding of the content in `data` or `text`."""
    stored_file = await file_store.resolve_url(data) if is_url(data) else None
    await ctx.memory.reserve_bytes(FILE_MEMORY_FACTOR * (stored_file.size if stored_file else len(data or text)))
    if stored_file:
        content = await file_store.read_bytes(stored_file)
    else:
        content = await asyncio.to_thread(decode_base64, data, "`data`") if data else text.encode()
    return len(content), await asyncio.to_thread(Base64Text.from_bytes, content)


async def split_attachment_references(
    ctx: CallContext, file_store: FileStore, references: list[str]
) -> tuple[list[int], list[str]]:
    """Return the attachment ids and the distinct URLs in `references`. Raise if a referenced file doesn't exist."""
    ids = await _resolve_attachment_ids(ctx, [reference for reference in references if not is_url(reference)])
    urls = list(dict.fromkeys(filter(is_url, references)))
    for url in urls:
        await file_store.resolve_url(url)
    return ids, urls


async def _resolve_attachment_ids(ctx: CallContext, references: list[str]) -> list[int]:
    for reference in references:
        if not ID_PATTERN.fullmatch(reference):
            raise InvalidInputError(
                f"An attachment is an id, or the url of a file from this service, not {truncate_repr(reference)}."
            )
    ids = [int(reference) for reference in references]
    if ids:
        await require_rows(ctx, await load_model(ctx, ATTACHMENT_MODEL), ids, [])
    return ids


async def read_attachment(ctx: CallContext, attachment_id: int) -> BinaryFile:
    """Return the file of the attachment with `attachment_id`, with any link tokens redacted."""
    model = await load_model(ctx, ATTACHMENT_MODEL)
    names = ["name", "mimetype", "file_size", "type", "res_model", "res_id", "res_field"]
    [row] = await require_unfiltered_rows(ctx, model, [attachment_id], names)
    if row["res_field"]:  # The attachment stores a binary field, so that field's access rules apply.
        binary_file = await read_binary_field(ctx, row["res_model"], row["res_id"], row["res_field"])
        return binary_file._replace(name=row["name"]) if "." in row["name"] else binary_file
    await require_rows(ctx, model, [attachment_id], [])
    if row["type"] != "binary":
        raise InvalidInputError("This attachment is a link, not a file. Read its `url` with odoo_read.")
    field = await resolve_field(ctx, model, await get_attachment_content_field(ctx.odoo))
    content = await _fetch_content(ctx, field, attachment_id, row["file_size"])
    check_stored_report(ctx.policy, row["res_model"] or "", content)
    return BinaryFile(row["name"], row["mimetype"] or "application/octet-stream", content)


async def read_binary_field(ctx: CallContext, model_name: str, record_id: int, field_name: str) -> BinaryFile:
    """Return the file in a record's binary field, with the MIME type detected from the file signature."""
    model = await load_model(ctx, model_name)
    field = await resolve_field(ctx, model, field_name)
    if field.type != "binary":
        binary_fields = ", ".join(name for name, other in model.fields.items() if other.type == "binary")
        raise InvalidInputError(f"{field} is not a binary field. Those of {model.name}: {binary_fields or 'none'}.")
    if model.name == ATTACHMENT_MODEL:
        return await read_attachment(ctx, record_id)
    [row] = await require_rows(ctx.to_english() or ctx, model, [record_id], [field.name])
    content = await _fetch_content(ctx, field, record_id, _parse_size(row[field.name]))
    if not content:
        raise NotFoundError(f"{field} holds no file on record {record_id}.")
    check_stored_report(ctx.policy, model.name, content)
    matching_types = (mime_type for signature, mime_type in FILE_SIGNATURES.items() if signature in content[:12])
    mime_type = next(matching_types, "application/octet-stream")
    return BinaryFile(f"{field.name}-{record_id}{mimetypes.guess_extension(mime_type) or ''}", mime_type, content)


async def _fetch_content(ctx: CallContext, field: Field, record_id: int, size: int) -> bytes:
    if size > MAX_FILE_BYTES:
        raise InvalidInputError(f"The file is over {MAX_FILE_BYTES // MIB} MiB. Download it from Odoo itself.")
    await ctx.memory.reserve_bytes(FILE_MEMORY_FACTOR * size)
    content = await get_row_reader(ctx, field.model).read_file_content(record_id, field.name)
    return await redact_file_tokens(ctx, content or b"")


def _parse_size(value: Any) -> int:
    """Return the byte count of `value`, a size that Odoo formats as text, such as "1.50 Mb"."""
    size = SIZE_PATTERN.match(str(format_binary_size(value)).lower())
    return int(float(size[1]) * 1024 ** "bkmg".index(size[2])) if size else 0


async def build_file_result(file_store: FileStore, binary_file: BinaryFile) -> FileContentResult:
    """Store `binary_file`, and return the download link. A short text or a small image is also returned inline."""
    file = await file_store.save_bytes(binary_file.content, binary_file.name, binary_file.mime_type)
    result = FileContentResult(file=file, image=binary_file if binary_file.is_small_image else None)
    if binary_file.mime_type.startswith("text/") or binary_file.mime_type in TEXT_MIME_TYPES:
        if len(binary_file.content) > MAX_INLINE_TEXT_BYTES:
            result.add_note(f"The text is over {MAX_INLINE_TEXT_BYTES:,} bytes, so it is only in the file.")
        elif b"\0" not in binary_file.content or binary_file.content.startswith((b"\xff\xfe", b"\xfe\xff")):
            result.text = decode_text(binary_file.content, ReadOptions())
    return result
