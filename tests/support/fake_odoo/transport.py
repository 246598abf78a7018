"""The fake Odoo's HTTP interface, with its request log and fault injection."""

import asyncio
import json
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from hashlib import sha1

import httpx

from tests.support.fake_odoo.database import InMemoryDatabase, OdooError
from tests.support.fake_odoo.methods import FakeOdooUser, ModelMethods
from tests.support.fake_odoo.schema import COMPANY, CONTACT, USER

VERSION_INFO = {"server_version": "19.0", "server_version_info": [19, 0, 0, "final", 0, ""]}
REQUEST_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RecordedCall:
    """One method call that the service sent."""

    login: str
    model: str
    method: str
    arguments: dict
    context: dict


@dataclass
class RequestBlocker:
    """Blocks one request before execution, until the test releases the request."""

    _has_request: threading.Event = field(default_factory=threading.Event)
    _release: Future = field(default_factory=Future)

    def wait_for_request(self):
        """Wait until the request is blocked."""
        assert self._has_request.wait(REQUEST_TIMEOUT_SECONDS), "The service did not send the expected request."

    def release(self):
        """Unblock the request."""
        if not self._release.done():
            self._release.set_result(None)

    async def __call__(self, run_request):
        self._has_request.set()
        await asyncio.shield(asyncio.wrap_future(self._release))
        return run_request()


class FakeOdoo(httpx.AsyncBaseTransport):
    """An `httpx` transport that serves the service's Odoo requests from `database`.

    Each injected fault applies to a single call of a method, after `skip` calls of that method have run normally.
    """

    def __init__(self):
        self.database = InMemoryDatabase()
        self.calls = []
        # The service converts any exception to an error result, so the `fake_odoo` fixture checks this list.
        self.unsupported_requests = []
        self._users = {}
        self._faults = {}
        self._gates = []
        self.company_contact = self.database.create(CONTACT, name="Test Company")
        self._company = self.database.create(COMPANY, name="Test Company", partner_id=self.company_contact)
        self.admin = self.create_user("admin")

    def create_user(self, login, *, denied=(), is_portal=False):
        """Create a user who has every access right except the `model:operation` entries in `denied`."""
        profile = {"name": login.title(), "email": f"{login}@example.com"}
        user_id = self.database.create(
            USER,
            **profile,
            login=login,
            lang="en_US",
            tz="UTC",
            share=is_portal,
            partner_id=self.database.create(CONTACT, **profile, partner_share=is_portal),
            api_key_ids=[[0, 0, {}]],
            company_id=self._company,
            company_ids=[[4, self._company]],
        )
        user = FakeOdooUser(user_id, login, sha1(login.encode()).hexdigest(), set(denied))
        self._users[user.api_key] = user
        return user

    def count_calls(self, method):
        """Return the number of received calls of `method`, including blocked and failed calls."""
        return sum(call.method == method for call in self.calls)

    def block_call(self, method, *, skip=0):
        """Block a call of `method` before execution, and return the blocker object that releases the call."""
        self._gates.append(gate := RequestBlocker())
        self._add_fault(method, skip, gate)
        return gate

    def reject_call(self, method, message, *, skip=0):
        """Respond to a call of `method` with a `UserError` of `message`, without executing the call."""

        async def raise_user_error(_run_request):
            raise OdooError(message)

        self._add_fault(method, skip, raise_user_error)

    def drop_response(self, method, *, skip=0):
        """Execute a call of `method`, and then raise a connection error instead of responding."""

        async def break_connection(run_request):
            run_request()
            raise httpx.ReadError("Connection reset by peer")

        self._add_fault(method, skip, break_connection)

    def release_blocked_requests(self):
        """Release every blocked call, so that a service can shut down after a failed test."""
        for gate in self._gates:
            gate.release()

    async def handle_async_request(self, request):
        """Return Odoo's response to `request`."""
        try:
            return httpx.Response(200, json=await self._route_request(request))
        except OdooError as error:
            body = {"name": error.name, "message": str(error), "arguments": [str(error)], "context": {}, "debug": ""}
            return httpx.Response(error.status, json=body)
        except httpx.TransportError:
            raise
        except Exception as error:
            self.unsupported_requests.append(f"{request.url.path} {request.content.decode()[:500]}: {error!r}")
            raise

    def _add_fault(self, method, skip, fault):
        self._faults[method, self.count_calls(method) + skip] = fault

    async def _route_request(self, request):
        match request.url.path.split("/")[1:]:
            case ["web", "webclient", "version_info"]:
                return {"jsonrpc": "2.0", "id": 1, "result": VERSION_INFO}
            case ["json", "2", model, method]:
                return await self._handle_call(self._authenticate_user(request), model, method, request.content)
        raise NotImplementedError("The route")

    def _authenticate_user(self, request):
        if user := self._users.get(request.headers["authorization"].removeprefix("bearer ")):
            return user
        raise OdooError("Invalid apikey", "werkzeug.exceptions.Unauthorized", 401)

    async def _handle_call(self, user, model, method, body):
        arguments = json.loads(body)
        context = arguments.pop("context", {})
        fault = self._faults.pop((method, self.count_calls(method)), None)
        self.calls.append(RecordedCall(user.login, model, method, arguments, context))

        def run_request():
            return ModelMethods(self.database, user, model, context)(method, arguments)

        await asyncio.sleep(0)  # Yield to the event loop, as a real network request would.
        return await fault(run_request) if fault else run_request()
