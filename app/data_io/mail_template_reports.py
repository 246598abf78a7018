"""Render a report through a temporary mail template, for a caller that authenticates with an API key.

Odoo has no report route that accepts an API key, but renders the reports attached to a mail template. No mail is sent.
"""

import base64
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from app import Json
from app.changes.intents import TransientRequest
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError, NotFoundError
from app.model_rules.definitions import COMPOSER_MODEL
from app.odoo.channels import RpcRequest
from app.odoo.metadata import get_attachment_content_field, has_model_access
from app.odoo.reports import fetch_report_model_id, get_template_report_field
from app.rows.row_filter import get_row_reader, get_unfiltered_row_reader
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

TEMPLATE_NAME = "Report printing for odoo-mcp-service (never sent)"
TEMPLATE_MODEL = "mail.template"


async def render_with_mail_template(ctx: WriteContext, report: Json, ids: list[int]) -> list[bytes]:
    """Return one PDF of `report` for each record in `ids`.

    The template is deleted afterwards. A user who can't delete templates reuses one template for each report.
    """
    renderer = _TemplateRenderer(ctx, report["model"])
    report_field = await get_template_report_field(ctx.odoo)
    is_many2many = report_field.endswith("_ids")
    values = {"name": TEMPLATE_NAME, "model_id": await fetch_report_model_id(ctx.odoo, report["id"])}
    if is_many2many:
        values |= {report_field: [[6, 0, [report["id"]]]], "active": False}
    else:
        values[report_field] = report["id"]

    can_delete = await has_model_access(ctx.odoo, TEMPLATE_MODEL, "unlink")
    reusable_ids = [] if can_delete else await _find_reusable_templates(ctx, report_field, report["id"])
    [template_id] = reusable_ids[:1] or await renderer.send_request(TEMPLATE_MODEL, "create", [values])
    try:
        render_pdf = renderer.render_with_composer if is_many2many else renderer.render_with_generate_email
        return [await render_pdf(template_id, record_id) for record_id in ids]
    finally:
        if can_delete:
            await renderer.send_request(TEMPLATE_MODEL, "unlink", [template_id])


async def _find_reusable_templates(ctx: WriteContext, report_field: str, report_id: int) -> list[int]:
    domain = [["name", "=", TEMPLATE_NAME], ["create_uid", "=", ctx.user.id], [report_field, "in", [report_id]]]
    return await get_row_reader(ctx, TEMPLATE_MODEL, active_test=False).search_ids(domain)


@dataclass(frozen=True)
class _TemplateRenderer:
    ctx: WriteContext
    report_model: str

    async def send_request(self, model: str, method: str, *args: Any) -> Any:
        """Send a request on temporary records through the write path, and return Odoo's result."""
        change = await plan_change(self.ctx, TransientRequest(self.report_model, RpcRequest(model, method, args, {})))
        return (await apply_change(self.ctx, change)).result

    async def render_with_composer(self, template_id: int, record_id: int) -> bytes:
        """Return the PDF that a temporary mail composer generates from the template."""
        values = {
            "model": self.report_model,
            "res_ids": f"[{record_id}]",
            "composition_mode": "comment",
            "template_id": template_id,
        }
        composer_ids = await self.send_request(COMPOSER_MODEL, "create", [values])
        generated_ids: list[int] = []
        try:
            generated_ids = await self._find_generated_attachments(composer_ids)
            content = generated_ids and await self._read_attachment(generated_ids[0])
        finally:
            await self.send_request("ir.attachment", "unlink", generated_ids)
            with suppress(AccessDeniedError):  # Odoo's vacuum job deletes transient records later.
                await self.send_request(COMPOSER_MODEL, "unlink", composer_ids)
        if not content:
            raise NotFoundError("Odoo rendered nothing for this report.")
        return content

    async def render_with_generate_email(self, template_id: int, record_id: int) -> bytes:
        """Return the PDF that the template's `generate_email` method attaches."""
        email = await self.send_request(TEMPLATE_MODEL, "generate_email", [template_id], record_id, ["subject"])
        return base64.b64decode(email["attachments"][0][1])

    async def _find_generated_attachments(self, composer_ids: list[int]) -> list[int]:
        [composer] = await get_unfiltered_row_reader(self.ctx, COMPOSER_MODEL).read_rows(
            composer_ids, ["attachment_ids"]
        )
        # An addon may add the record's existing attachments to the composer, and these attachments must not be deleted.
        domain = [["id", "in", composer["attachment_ids"]], ["res_model", "=", COMPOSER_MODEL]]
        return await get_unfiltered_row_reader(self.ctx, "ir.attachment").search_ids(domain, order="id")

    async def _read_attachment(self, attachment_id: int) -> bytes | None:
        content_field = await get_attachment_content_field(self.ctx.odoo)
        reader = get_unfiltered_row_reader(self.ctx, "ir.attachment")
        return await reader.read_file_content(attachment_id, content_field)
