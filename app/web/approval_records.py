"""The CSV download of all records of an approval page's section, for a signed-in approver."""

import asyncio
import csv
import io
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from app.approvals.formatting import DisplayRecord, RecordListing
from app.approvals.listing import decompress_records
from app.approvals.visible_text import reveal_characters
from app.data_io.formats.csv import escape_formulas
from app.service import Service
from app.web.pages import PAGE_HEADERS, parse_form, render_page

type Column = tuple[str, str]  # A field's label, and "before" or "after".


def build_approval_record_routes(service: Service) -> list[Route]:
    """Return the route of the download. Its form has the same session secret as the approval form."""

    async def handle_request(request: Request) -> Response:
        token, section_index = request.path_params["token"], request.path_params["section_index"]
        if not await service.approvals.get_approver(token, (await parse_form(request)).get("proof", "")):
            text = "Open the link again. A sign-in lasts half an hour."
            return render_page("notice.html", 401, title="Sign in first", text=text)
        approval = await service.approvals.get_request(token)
        sections = approval.review.sections[section_index:] if approval else []
        if not sections or not (listing := sections[0].listing):
            return render_page("notice.html", 404, title="There is no such file", text="Open the link again.")
        chunks = service.approvals.iter_listing_chunks(token, section_index, listing.chunk_count)
        headers = PAGE_HEADERS | {"Content-Disposition": f'attachment; filename="section-{section_index + 1}.csv"'}
        return StreamingResponse(_stream_csv(listing, chunks), headers=headers, media_type="text/csv")

    return [Route("/approvals/{token}/sections/{section_index:int}", handle_request, methods=["POST"])]


async def _stream_csv(listing: RecordListing, chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    columns: list[Column] = []
    for value, _ in listing.fields:
        columns += [(value.label, side) for side in (("after",) if value.before is None else ("before", "after"))]
    header = ["Record", *(f"{reveal_characters(label)} ({side})" for label, side in columns)]
    yield "\N{BYTE ORDER MARK}" + _format_rows([header])  # Without the mark, Excel doesn't read the file as UTF-8.
    async for chunk in chunks:
        yield await asyncio.to_thread(_format_chunk, chunk, columns)


def _format_chunk(chunk: bytes, columns: list[Column]) -> str:
    return _format_rows(_build_row(record, columns) for record in decompress_records(chunk))


def _build_row(record: DisplayRecord, columns: list[Column]) -> list[str]:
    """Return the cells of `record`. A cell is blank if its field doesn't change, and "(empty)" for an empty value."""
    texts: dict[Column, list[str]] = defaultdict(list)  # Several fields may have the same label.
    for value in (*record.values, *record.details):
        texts[value.label, "after"].append(_format_value(value.after))
        if value.before is not None:
            texts[value.label, "before"].append(_format_value(value.before))
    return [reveal_characters(record.name), *("\n".join(texts[column]) for column in columns)]


def _format_value(text: str) -> str:
    return reveal_characters(text) or "(empty)"


def _format_rows(rows: Iterable[list[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(escape_formulas, rows))
    return buffer.getvalue()
