"""The page on which an approver signs in, reviews a change, and approves or declines it."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from app.approvals.approvers import authorize_approver
from app.approvals.repository import ApprovalRequest, Approver
from app.approvals.summary import WRITE_OPERATIONS
from app.approvals.visible_text import reveal_characters
from app.audit import audit_call
from app.caller import Caller, Credential, RequestInfo
from app.errors import ForbiddenError, NeedsApprovalError, ServiceError
from app.jobs.approval import record_decision
from app.jobs.job import Job
from app.jobs.repository import JobRepository
from app.policy import Policy
from app.service import Service
from app.storage import compute_digest
from app.web.approval_records import build_approval_record_routes
from app.web.middleware import HTTP_STATUS_BY_ERROR_CODE, get_base_url
from app.web.pages import authenticate_form, parse_form, render_page

MAX_EXPANDED_RECORDS = 5  # A section with more records is summarized, and its records are collapsed.
RESULT_TIMEOUT_SECONDS = 20


def build_approval_routes(service: Service) -> list[Route]:
    """Return the route of the approval page."""

    async def handle_request(request: Request) -> Response:
        token = request.path_params["token"]
        approval = await service.approvals.get_request(token)
        if approval is None:
            return _render_unavailable_notice()
        caller = await service.find_caller_by_name(approval.caller, approval.grant)
        policy = caller.policy if caller else _find_api_key_caller_policy(service, approval)
        if policy is None:
            return _render_unavailable_notice()

        scope = (await service.resolve_scope()).with_owner(approval.owner)
        locks = service.create_lock_set(scope)
        jobs = JobRepository(service.encrypted_store, scope, locks)
        try:
            return await ApprovalPageHandler(service, request, token, approval, caller, policy, jobs).build_response()
        finally:
            await locks.release_all()

    return [
        Route("/approvals/{token}", handle_request, methods=["GET", "POST"]),
        *build_approval_record_routes(service),
    ]


@dataclass(frozen=True)
class ApprovalPageHandler:
    """Handles one HTTP `request` for the page of `approval`."""

    service: Service
    request: Request
    token: str
    approval: ApprovalRequest
    caller: Caller | None  # None if the caller's API key is not stored.
    policy: Policy
    jobs: JobRepository

    async def build_response(self) -> Response:
        """Return the sign-in form, the review after a sign-in, or the outcome of a decision."""
        job = await self.jobs.get(self.approval.job)
        if not job or not job.is_awaiting_decision(self.token):
            return _render_unavailable_notice()
        if self.request.method != "POST":
            return render_page("approver.html")
        if self.request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return _render_notice(403, "This came from another site", "Open the link itself.")

        form = await parse_form(self.request)
        return await (self._handle_decision(form) if "decision" in form else self._handle_sign_in(form, job))

    async def _handle_sign_in(self, form: dict[str, str], job: Job) -> Response:
        try:
            approver = await self._authenticate_approver(form)
        except ServiceError as error:
            status_code = HTTP_STATUS_BY_ERROR_CODE.get(error.code, 503)
            return render_page("approver.html", status_code, login=form.get("login", ""), problem=error.message)

        return await asyncio.to_thread(
            render_page,
            "review.html",
            200,
            request=self.approval,
            token=self.token,
            approver=approver,
            proof=await self.service.approvals.create_approver_session(self.token, approver),
            token_name=self.approval.caller.partition("token:")[2],
            max_expanded_records=MAX_EXPANDED_RECORDS,
            is_partly_done=job.has_changed_odoo,
            has_only_opened_wizard=self._has_only_opened_wizard(job),
            reveal=reveal_characters,
        )

    def _has_only_opened_wizard(self, job: Job) -> bool:
        """Return whether the page displays a wizard, and `job` has only pressed the button that opens it."""
        summary, sections = job.commit_summary, self.approval.review.sections
        method_calls = [commit for commit in summary.committed if commit["action"] not in WRITE_OPERATIONS]
        is_wizard_page = bool(sections) and not sections[0].kind  # A wizard's section has no model label.
        return is_wizard_page and len(method_calls) == 1 and not summary.steps_done

    async def _authenticate_approver(self, form: dict[str, str]) -> Approver:
        if await self._is_bearer_token(form.get("secret", "").strip()):
            raise ForbiddenError("An agent's token can't approve. Use your own password or API key.")
        grant = await authenticate_form(self.service, self.request, form)
        credential = Credential(grant.login, grant.secret)
        return await authorize_approver(self.service.odoo, credential, self.policy, self.approval.review)

    async def _is_bearer_token(self, secret: str) -> bool:
        """Return whether `secret` is known to an agent: the requesting caller's API key, or a service bearer token."""
        if self.approval.key_holder and self.approval.key_holder.key_digest == compute_digest(secret):
            return True
        return not self.service.local_caller and bool(await self.service.find_caller_by_token(secret))

    async def _handle_decision(self, form: dict[str, str]) -> Response:
        approver = await self.service.approvals.get_approver(self.token, form.get("proof", ""))
        if approver is None:
            return render_page("approver.html", 401, problem="Sign in first. A sign-in lasts half an hour.")
        is_approved = form["decision"] == "approve"
        if is_approved and self.caller:
            return await self._run_approved_call(self.caller, approver)
        return await self._record_decision(approver, is_approved=is_approved)

    async def _run_approved_call(self, caller: Caller, approver: Approver) -> Response:
        base_url = None if self.service.pages_url else get_base_url(self.service, self.request.scope)
        request_info = RequestInfo(caller, base_url, self.request.scope["request_id"])
        task = self.service.spawn_call(
            self.service.run_approved(request_info, self.token, self.approval, approver.login)
        )
        await asyncio.wait([task], timeout=RESULT_TIMEOUT_SECONDS)
        if not task.done():
            return _render_notice(
                202, "Approved", "The work has started, and takes a while. The agent will get its result."
            )
        try:
            result = task.result()
        except ServiceError as error:
            if error.code == NeedsApprovalError.code:
                return _render_notice(200, "Approved", "A later part needs approval too. The agent has the link to it.")
            return _render_notice(409, "This was not completed", error.message)
        if result.get("status") == "needs_input":
            return _render_notice(200, "Approved", "Odoo has a further question, which the agent must answer.")
        return _render_notice(200, "Approved and done", result.get("note") or "You can close this page.")

    async def _record_decision(self, approver: Approver, *, is_approved: bool) -> Response:
        action = "approve" if is_approved else "decline"
        with audit_call(self.approval.caller, action, self.request.scope["request_id"]) as audit_record:
            audit_record.job, audit_record.approver = self.approval.job, approver.login
            if not await record_decision(self.jobs, self.approval.job, self.token, approver, is_approved=is_approved):
                return _render_unavailable_notice()
        if is_approved:
            return _render_notice(
                202, "Approved", "The change is made when the agent next asks about it. Tell it to continue."
            )
        return _render_notice(200, "Declined", "This change will not be made. You can close this page.")


def _find_api_key_caller_policy(service: Service, approval: ApprovalRequest) -> Policy | None:
    if not approval.key_holder or not service.odoo_keys:
        return None
    return service.policies.roles.get(approval.key_holder.role)


def _render_notice(status_code: int, title: str, text: str) -> Response:
    return render_page("notice.html", status_code, title=title, text=text)


def _render_unavailable_notice() -> Response:
    return _render_notice(
        410, "This request no longer waits", "It has been decided or withdrawn, or it is over a day old."
    )
