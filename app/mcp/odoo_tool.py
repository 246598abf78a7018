"""Adapts a tool function to FastMCP: parses its arguments, runs it under a job, and formats its result or error."""

import asyncio
import base64
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, override

from fastmcp.decorators import get_fastmcp_meta
from fastmcp.tools import Tool, ToolResult
from mcp_types import ContentBlock, ImageContent, TextContent
from pydantic import ConfigDict

from app import Json
from app.approvals.details import extract_page_details
from app.approvals.repository import ApprovalRequest
from app.caller import RequestInfo
from app.context.approval_gate import ApprovalGate
from app.data_io.attachments import FileContentResult
from app.errors import ServiceError
from app.jobs.active_job import ActiveJob
from app.jobs.approval import ApprovalRequester
from app.jobs.commit_log import JobCommitLog
from app.jobs.request import JobRequest
from app.jobs.runner import JobRunner
from app.mcp.arguments import Arguments, get_arguments_model
from app.mcp.call import Call, ToolFunction, admit_call, format_error, get_request_info, open_call
from app.mcp.execution import run_tool
from app.mcp.results import dump_json
from app.mcp.schemas import build_description, build_input_schema
from app.service import Service
from app.undo.writer import UndoLogWriter


@dataclass
class ResultExtras:
    """The images and view data of an MCP result, which are not stored with the job."""

    images: list[ContentBlock] = field(default_factory=list)
    view_data: Json = field(default_factory=dict)


class OdooTool(Tool):
    """A FastMCP tool that runs `function` for `service`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    service: Service
    function: ToolFunction
    arguments_model: type[Arguments]

    @classmethod
    def from_tool_function(cls, function: ToolFunction, service: Service, *, portable: bool = False) -> Self:
        """Return the tool that the `@tool` decorator of `function` declares. `portable` selects the schema variant."""
        declaration: Any = get_fastmcp_meta(function)
        arguments_model = get_arguments_model(function)
        schema = build_input_schema(arguments_model, portable=portable)
        return cls(
            name=declaration.name,
            title=declaration.title,
            description=build_description(function.__doc__ or "", schema),
            annotations=declaration.annotations,
            meta=declaration.meta,
            parameters=schema,
            service=service,
            function=function,
            arguments_model=arguments_model,
        )

    @override
    def get_meta(self) -> Json:
        """Return only the declared metadata. FastMCP adds empty `tags`, which clients would send to the LLM."""
        return dict(self.meta or {})

    @override
    async def run(self, arguments: Json) -> ToolResult:
        """Return the call's result or error, or the job id if the call runs longer than MCP_WAIT_SECONDS."""
        request_info = get_request_info(self.service)
        early_response: asyncio.Future[Json] = asyncio.Future()
        extras = ResultExtras()

        async def run_job() -> Json:
            async with self._open_runner(request_info, arguments, early_response, extras) as runner:
                return await runner.run_job()

        task = self.service.spawn_call(run_job())
        try:
            await asyncio.wait([task, early_response], return_when=asyncio.FIRST_COMPLETED)
            response = task.result() if task.done() else early_response.result()
        except asyncio.CancelledError:
            request_info.disconnected.cancel()
            raise
        except ServiceError as error:
            _clear_traceback_frames(error)
            return ToolResult(format_error(request_info, error), is_error=True)
        text = TextContent(type="text", text=dump_json(response))
        return ToolResult([text, *extras.images], meta=extras.view_data or None)

    async def run_approved_call(
        self, request_info: RequestInfo, token: str, request: ApprovalRequest, approver_login: str
    ) -> Json:
        """Run the call stored in the approved `request`, which `token` identifies, and return the result."""
        async with self._open_runner(
            request_info, request.arguments, asyncio.Future(), ResultExtras(), request
        ) as runner:
            runner.active_job.audit_record.approver = approver_login
            return await runner.run_approved_job(request.job, token)

    @asynccontextmanager
    async def _open_runner(
        self,
        request_info: RequestInfo,
        raw_arguments: Json,
        early_response: asyncio.Future[Json],
        extras: ResultExtras,
        approved_request: ApprovalRequest | None = None,
    ) -> AsyncIterator[JobRunner]:
        service = self.service
        async with admit_call(service, request_info, self.name) as audit_record:
            arguments = self.arguments_model.parse(raw_arguments)
            audit_record.target = arguments.get_audit_target()
            context, changes_data = arguments.get_odoo_context(), arguments.changes_data
            async with open_call(service, request_info, context, audit_record, changes_data=changes_data) as call:
                job_request = self._build_job_request(arguments, audit_record.target.model)
                active_job = ActiveJob(job_request, call.jobs, audit_record, lambda: service.is_shutting_down)
                job_call = _attach_job(call, active_job, approved_request)
                yield JobRunner(
                    active_job=active_job,
                    approval_requester=ApprovalRequester(
                        service.approvals, call.ctx, call.file_store, call.build_approval_url
                    ),
                    run_work=partial(self._run_function, arguments, job_call, active_job, extras),
                    wait_seconds=service.settings.mcp_wait_seconds,
                    early_response=early_response,
                    client_disconnected=request_info.disconnected,
                )

    def _build_job_request(self, arguments: Arguments, model: str) -> JobRequest:
        return JobRequest(
            tool=self.name,
            arguments=arguments,
            model=model,
            idempotency_key=arguments.effective_idempotency_key,
            changes_data=arguments.changes_data,
            registration_delay_seconds=arguments.job_delay_seconds,
        )

    async def _run_function(
        self, arguments: Arguments, call: Call, active_job: ActiveJob, extras: ResultExtras
    ) -> Json:
        audit_record, journal = active_job.audit_record, call.work.journal
        undo_writer = UndoLogWriter(call.undo_logs, call.work.locks, journal)
        journal.commit_log = JobCommitLog(active_job, undo_writer)
        result = await run_tool(self.function, arguments, call, undo_writer)
        audit_record.target.ids = audit_record.target.ids or result.record_ids
        extras.view_data = result.for_view
        if isinstance(result, FileContentResult) and result.image:
            data = base64.b64encode(result.image.content).decode()
            extras.images.append(ImageContent(type="image", data=data, mime_type=result.image.mime_type))
        return await call.finalize_result(result)


def _attach_job(call: Call, active_job: ActiveJob, approved_request: ApprovalRequest | None) -> Call:
    """Return `call` with `active_job` as its job, and with the approval and the files of `approved_request`."""
    work = replace(call.work, job=active_job)
    if approved_request:
        review = approved_request.review
        details = extract_page_details(review.sections)
        gate = ApprovalGate(review.fingerprint, details=details, input_fingerprint=review.input_fingerprint)
        work = replace(work, approval_gate=gate)
        call.file_store.resolved_files.update(approved_request.files)
    return replace(call, work=work)


def _clear_traceback_frames(error: BaseException | None) -> None:
    """Break the reference cycle between `error` and its frames.

    The cycle would retain a rejected file in memory until the next garbage collection.
    """
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
