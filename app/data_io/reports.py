"""Find and render Odoo's QWeb reports."""

import asyncio
import io
from contextlib import suppress

from pypdf import PdfReader, PdfWriter

from app import Json
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.data_io.attachments import FileResult
from app.data_io.mail_template_reports import render_with_mail_template
from app.errors import (
    AmbiguousError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    RejectedError,
    UnsupportedError,
    find_close_matches,
    truncate_repr,
)
from app.model_rules.account import PAYMENT_QR_CODE_FIELDS
from app.model_rules.conventions import READ_CONTEXT
from app.odoo.metadata import find_external_id, list_reports
from app.odoo.reports import download_report
from app.operations.client_actions import ReportAction
from app.rows.by_id import require_rows
from app.rows.file_redaction import redact_file_tokens
from app.rows.row_filter import get_row_reader
from app.schema import expressions
from app.schema.fields import Model, load_all_fields, load_model
from app.storage.file_store import FileStore
from app.utils.concurrency import await_shielded, spawn_task

MAX_RECORDS = 200
# The file extension and MIME type of each report format.
FILE_TYPES = {"pdf": ("pdf", "application/pdf"), "html": ("html", "text/html"), "text": ("txt", "text/plain")}


async def render_report(
    ctx: WriteContext, file_store: FileStore, report_name: str, ids: list[int], format_name: str
) -> FileResult:
    """Render the report `report_name` for the records `ids`, and return its download link."""
    report = await find_report(ctx, report_name)
    if report["report_type"] == "qweb-text":
        raise InvalidInputError(f"{report['name']} is text for a label printer, and has no PDF or HTML form.")
    return FileResult(file=await _render_to_file(ctx, file_store, report, ids, format_name, None))


async def render_report_action(ctx: WriteContext, file_store: FileStore, report_action: ReportAction) -> Json:
    """Render the report action that a button returned, as Odoo's web client does, and return its download link."""
    action, model, ids = report_action
    report = await find_report(ctx, action["report_name"])
    context = expressions.evaluate_context(action.get("context"), {})
    format_name = str(action.get("report_type", report["report_type"])).removeprefix("qweb-")
    if not action.get("data"):
        ids = context.get("active_ids") or ids
    elif model != report["model"]:  # `ids` are the wizard's ids, and the report's record ids are in `data`.
        ids = []
    return await _render_to_file(
        ctx.with_odoo_context(context), file_store, report, ids, format_name, action.get("data")
    )


async def find_report(ctx: CallContext, name: str) -> Json:
    """Return the report whose technical name, external id or label is `name`.

    The lookup tries the cached reports in the user's language, then in English, and then bypasses the cache.
    """
    for lookup_ctx, fresh in ((ctx, False), (ctx.to_english() or ctx, False), (ctx, True)):
        reports = await list_reports(lookup_ctx.odoo, fresh=fresh)
        matches = await _match_reports(ctx, reports, name)
        if len({report["report_name"] for report in matches}) > 1:
            raise AmbiguousError(
                f"Several reports are named {truncate_repr(name)}. Use one of: {_format_reports(matches)}."
            )
        if matches:
            return matches[0]
    raise _build_unknown_report_error(ctx, reports, name)


async def _match_reports(ctx: CallContext, reports: list[Json], name: str) -> list[Json]:
    for report in reports:
        if report["report_name"] == name:
            return [report]
    if "." in name and (record := await find_external_id(ctx.odoo, name)):
        for report in reports:
            if ("ir.actions.report", report["id"]) == record:
                return [report]
    label = name.strip().casefold()
    return [report for report in reports if report["name"].casefold() == label]


def _build_unknown_report_error(ctx: CallContext, reports: list[Json], name: str) -> NotFoundError:
    keys = ("report_name", "name", "model")
    allowed = [report for report in reports if ctx.policy.is_action_allowed(report["model"], "report")]
    close_names = set(find_close_matches(name, [report[key] for report in allowed for key in keys], limit=6))
    similar = [report for report in allowed if any(report[key] in close_names for key in keys)]
    hint = "odoo_describe_model lists a model's reports."
    if similar:
        hint = f"Did you mean: {_format_reports(similar[:8])}?"
    return NotFoundError(f"There is no report {truncate_repr(name)}. {hint}")


def _format_reports(reports: list[Json]) -> str:
    return ", ".join(f"{report['report_name']} ({report['name']}, for {report['model']})" for report in reports)


async def _render_to_file(
    ctx: WriteContext, file_store: FileStore, report: Json, ids: list[int], format_name: str, wizard_data: Json | None
) -> Json:
    ctx = ctx.with_bulk_priority().with_odoo_context(READ_CONTEXT)
    model = await load_model(ctx, report["model"], "report")
    if len(ids) > MAX_RECORDS:
        raise InvalidInputError(f"A report takes at most {MAX_RECORDS} records. Split `ids` across several calls.")
    rows = await require_rows(ctx, model, ids, ["display_name", *model.filter_existing_fields("company_id")])
    ctx = _build_company_context(ctx, rows)
    if ctx.policy.read_only and report["attachment"] and format_name == "pdf":
        raise ForbiddenError("This caller is read-only, and Odoo saves a copy of this PDF on the record. Ask for html.")

    can_see_tokens = ctx.policy.has_open_field_rule(model.name, "access_token")
    if not can_see_tokens or ctx.policy.read_only:
        await _reject_public_links(ctx, model, ids)

    content = await _render_content(ctx, report, ids, format_name, wizard_data)
    if not can_see_tokens:
        content = await redact_file_tokens(ctx, content)
    title = rows[0]["display_name"] if len(rows) == 1 else report["name"]
    extension, mime_type = FILE_TYPES[format_name]
    return await file_store.save_bytes(content, f"{title}.{extension}", mime_type)


def _build_company_context(ctx: WriteContext, rows: list[Json]) -> WriteContext:
    """Return `ctx` with the companies of `rows` active. Otherwise Odoo would render with a website's company."""
    company_ids = [row["company_id"][0] for row in rows if row.get("company_id")]
    if not company_ids:
        return ctx
    return ctx.with_odoo_context({"allowed_company_ids": list(dict.fromkeys([*company_ids, ctx.company_ids[0]]))})


async def _reject_public_links(ctx: CallContext, model: Model, ids: list[int]) -> None:
    """Raise `ForbiddenError` if rendering a record would create an access token for a payment QR code."""
    if not (await load_all_fields(ctx, model.name)).keys() >= set(PAYMENT_QR_CODE_FIELDS):
        return
    rows = await get_row_reader(ctx, model.name).read_rows(ids, list(PAYMENT_QR_CODE_FIELDS))
    if any(all(row[name] for name in PAYMENT_QR_CODE_FIELDS) for row in rows):
        rule = "public links: this company prints one on its documents, as a QR code, and printing would make it"
        raise ForbiddenError(ctx.policy.format_field_denial(model.name, "access_token", rule))


async def _render_content(
    ctx: WriteContext, report: Json, ids: list[int], format_name: str, wizard_data: Json | None
) -> bytes:
    """Return the report from Odoo's report route, or through a mail template if the credential is an API key."""
    try:
        if format_name == "pdf" and not wizard_data:
            return await _download_pdf(ctx, report, ids)
        return await download_report(ctx.odoo, report["report_name"], ids, format_name, wizard_data)
    except UnsupportedError as error:
        if wizard_data:
            raise InvalidInputError(f"{report['name']} is printed from a wizard's values. {error}") from None
        if format_name != "pdf":
            raise InvalidInputError(f"{error} Ask for pdf instead.") from None
        # The task is shielded, so that the temporary records are deleted even if the job is cancelled.
        documents = await await_shielded(spawn_task(render_with_mail_template(ctx, report, ids)))
        return await asyncio.to_thread(_merge_pdfs, documents)


async def _download_pdf(ctx: CallContext, report: Json, ids: list[int]) -> bytes:
    """Return one PDF for all `ids`, falling back to one request for each record.

    For several records, some builds of wkhtmltopdf make Odoo fail or return a PDF with no pages.
    """
    report_name = report["report_name"]
    if len(ids) > 1:
        with suppress(RejectedError):
            document = await download_report(ctx.odoo, report_name, ids, "pdf", None)
            return await asyncio.to_thread(_merge_pdfs, [document])
    documents = [await download_report(ctx.odoo, report_name, [record_id], "pdf", None) for record_id in ids]
    return await asyncio.to_thread(_merge_pdfs, documents)


def _merge_pdfs(documents: list[bytes]) -> bytes:
    """Return `documents` as one PDF. Raise `RejectedError` if a document is not a PDF or has no pages."""
    readers = [PdfReader(io.BytesIO(document)) for document in documents if document.startswith(b"%PDF")]
    if len(readers) < len(documents) or not all(reader.pages for reader in readers):
        raise RejectedError("Odoo returned no PDF, or one with no pages. Its log has the reason.")
    if len(documents) == 1:
        return documents[0]
    writer, output = PdfWriter(), io.BytesIO()
    for reader in readers:
        writer.append(reader)
    writer.write(output)
    return output.getvalue()
