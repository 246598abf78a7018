"""The MCP resources and the completion of model names, with the same policy and audit as the tools."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import override

from fastmcp import FastMCP
from fastmcp.exceptions import FastMCPError
from fastmcp.resources import ResourceContent, ResourceResult
from mcp import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, CompletionArgument

from app import Json
from app.audit import AuditTarget
from app.changes.methods import parse_leading_ids
from app.data_io import attachments
from app.errors import AccessDeniedError, ForbiddenError, InvalidInputError, NotFoundError, ServiceError
from app.mcp.call import Call, admit_call, format_error, get_request_info, open_call
from app.mcp.results import dump_json
from app.model_rules import MAIN_MODELS
from app.odoo.metadata import get_model_labels
from app.queries import discovery, reading
from app.results import Result
from app.schema.fields import load_model
from app.service import Service
from app.utils.units import MIB
from app.values.references import ID_PATTERN

JSON_MIME_TYPE = "application/json"
MAX_BLOB_BYTES = MIB


class ProtocolError(MCPError, FastMCPError):
    """A `ServiceError` as a JSON-RPC error, since only tool calls have an error result in MCP.

    `MCPError` prevents masking of the message. `FastMCPError` prevents a log entry that duplicates the audit line.
    """

    def __init__(self, error: ServiceError, text: str) -> None:
        is_client_error = isinstance(error, InvalidInputError | NotFoundError | AccessDeniedError | ForbiddenError)
        super().__init__(INVALID_PARAMS if is_client_error else INTERNAL_ERROR, text)
        self.log_level = logging.NOTSET


class RecordResult(Result):
    """One record, serialized without a wrapping key."""

    values: Json

    @override
    def to_dict(self) -> Json:
        """Return the record's values."""
        return self.values


@asynccontextmanager
async def open_protocol_call(service: Service, name: str, model: str = "", record_id: str = "") -> AsyncIterator[Call]:
    """Open a rate-limited, audited call for a resource, prompt or completion. Errors become `ProtocolError`."""
    request_info = get_request_info(service)
    try:
        async with admit_call(service, request_info, name) as audit_record:
            audit_record.target = AuditTarget(model, ids=parse_leading_ids([record_id]))
            async with open_call(service, request_info, {}, audit_record) as call:
                yield call
    except ServiceError as error:
        raise ProtocolError(error, format_error(request_info, error)) from None


async def serialize_result(call: Call, result: Result) -> str:
    """Return `result` as redacted JSON text within the result size limit."""
    return dump_json(await call.finalize_result(result))


async def read_record_json(call: Call, model: str, record_id: str) -> str:
    """Return the default fields of one record as JSON text."""
    [record] = await reading.read_records(
        call.ctx, await load_model(call.ctx, model), [_parse_record_id(record_id)], []
    )
    return await serialize_result(call, RecordResult(values=record))


def register_resources(mcp: FastMCP, service: Service) -> None:
    """Register the resources and the completion handler on `mcp`. A resource's docstring is published."""

    @mcp.resource("odoo://instance/info", name="instance_info", mime_type=JSON_MIME_TYPE)
    async def read_instance_info() -> str:
        """The user, companies, timezone, Odoo's version and what this caller may do."""
        async with open_protocol_call(service, "resource:info") as call:
            return await serialize_result(call, await discovery.describe_identity(call.ctx))

    @mcp.resource("odoo://{model}/list", name="newest_records", mime_type=JSON_MIME_TYPE)
    async def list_newest_records(model: str) -> str:
        """A model's newest records."""
        async with open_protocol_call(service, "resource:list", model) as call:
            result = await reading.search_records(call.ctx, model, [], [], reading.DEFAULT_LIMIT)
            return await serialize_result(call, result)

    @mcp.resource("odoo://{model}/fields", name="model_fields", mime_type=JSON_MIME_TYPE)
    async def describe_model_fields(model: str) -> str:
        """A model's main fields, buttons and reports."""
        async with open_protocol_call(service, "resource:fields", model) as call:
            return await serialize_result(call, await discovery.describe_model(call.ctx, model, ""))

    @mcp.resource("odoo://{model}/binary/{field}/{id}", name="binary_field", mime_type="application/octet-stream")
    async def read_binary_field(model: str, field: str, id: str) -> ResourceResult:
        """The content of a binary field, or a link to it if it is large."""
        async with open_protocol_call(service, "resource:binary", model, id) as call:
            binary_file = await attachments.read_binary_field(call.ctx, model, _parse_record_id(id), field)
            if len(binary_file.content) <= MAX_BLOB_BYTES:
                return ResourceResult([ResourceContent(binary_file.content, mime_type=binary_file.mime_type)])
            result = await attachments.build_file_result(call.file_store, binary_file)
            return ResourceResult([ResourceContent(await serialize_result(call, result), mime_type=JSON_MIME_TYPE)])

    @mcp.resource("odoo://{model}/{id}", name="record", mime_type=JSON_MIME_TYPE)
    async def read_record(model: str, id: str) -> str:
        """One record, as its form shows it."""
        async with open_protocol_call(service, "resource:record", model, id) as call:
            return await read_record_json(call, model, id)

    @mcp.completion
    async def complete_model_name(_reference: object, argument: CompletionArgument, _context: object) -> list[str]:
        """Return all matching model names, best first. FastMCP sends the first 100 and the total count."""
        if argument.name != "model":
            return []
        async with open_protocol_call(service, "completion") as call:
            partial_name = argument.value.lower()
            model_names = await get_model_labels(call.ctx.odoo) or (await discovery.list_models(call.ctx, "")).models
            names = [
                name for name in model_names if partial_name in name and call.ctx.policy.is_action_allowed(name, "read")
            ]
            return sorted(names, key=lambda name: (name not in MAIN_MODELS, not name.startswith(partial_name), name))


def _parse_record_id(text: str) -> int:
    if not ID_PATTERN.fullmatch(text):
        raise InvalidInputError(f"{text[:40]!r} is not a record's id.")
    return int(text)
