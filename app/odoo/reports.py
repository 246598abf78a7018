"""Renders reports through Odoo's web routes, which require a password sign-in, and reads report metadata."""

from functools import partial
from urllib.parse import quote, urlencode

import orjson

from app import Json
from app.errors import RejectedError
from app.odoo import Connection, rpc
from app.odoo.metadata import describe_fields


async def download_report(odoo: Connection, name: str, ids: list[int], format_name: str, data: Json | None) -> bytes:
    """Return the rendered report `name`. If a wizard's `data` is given, the context replaces `ids`."""
    context_parameter = {"context": orjson.dumps(odoo.context)}
    if data:
        report_path = f"{quote(name)}?{urlencode({'options': orjson.dumps(data), **context_parameter})}"
    else:
        report_path = f"{quote(name)}/{','.join(map(str, ids))}"

    async def fetch_path(path: str) -> bytes:
        return await rpc.run_on_web_session(odoo, lambda session: session.download_file(path))

    async def fetch_from_download_route(report_type: str) -> bytes:
        """Fetch the report from `/report/download`, a non-website route whose errors include Odoo's message."""
        target = orjson.dumps([f"/report/{report_type}/{report_path}", f"qweb-{report_type}"])
        return await fetch_path(f"/report/download?{urlencode({'data': target, 'token': '', **context_parameter})}")

    if format_name != "html":
        return await fetch_from_download_route(format_name)
    query_string = "" if data else f"?{urlencode(context_parameter)}"
    try:
        return await fetch_path(f"/report/html/{report_path}{query_string}")
    except RejectedError:
        await fetch_from_download_route("text")  # Raises the same rendering error, but with Odoo's error message.
        raise


async def fetch_report_model_id(odoo: Connection, report_id: int) -> int:
    """Return the id of the report's `ir.model` record. With `load=None`, this needs no access to `ir.model`."""
    [row] = await rpc.call_read_method(odoo, "ir.actions.report", "read", [report_id], ["model_id"], load=None)
    return int(row["model_id"])


async def get_template_report_field(odoo: Connection) -> str:
    """Return the name of the `mail.template` field for reports: a many2many from Odoo 17 on, and a many2one before."""
    fetch = partial(describe_fields, odoo, "mail.template", ["report_template_ids"], ["type"])
    return (
        "report_template_ids" if await odoo.get_cached_metadata("template_report_field", fetch) else "report_template"
    )
