"""Fixtures that run the service in process on a fake Odoo."""

import itertools
from contextlib import ExitStack, closing

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from app.service import Service
from app.settings import Settings
from tests.support.approvals import Approver
from tests.support.asgi import InProcessTransport
from tests.support.fake_odoo import FakeOdoo
from tests.support.fake_odoo.schema import CONTACT
from tests.support.service import AgentClient


@pytest.fixture
def fake_odoo():
    """The `FakeOdoo` of every service that `start_agent` starts. An unsupported request fails the test."""
    odoo = FakeOdoo()
    yield odoo
    assert odoo.unsupported_requests == []


@pytest.fixture
def database(fake_odoo):
    """The fake Odoo's records."""
    return fake_odoo.database


@pytest.fixture
def create_contacts(database):
    """A function that creates `count` contacts with `values`, and returns their ids."""

    def create_contacts(count, **values):
        return [database.create(CONTACT, **{"name": f"Contact {index}", **values}) for index in range(count)]

    return create_contacts


@pytest.fixture
def transport():
    """The HTTP transport to the services of this test, which share one event loop."""
    with start_blocking_portal() as portal:
        yield InProcessTransport(portal)
        portal.call(portal.stop, True)  # Cancel the remaining requests, which would block a failed test's teardown.


@pytest.fixture
def browser(transport):
    """An HTTP client without a token."""
    with httpx.Client(transport=transport) as client:
        yield client


@pytest.fixture
def start_agent(fake_odoo, transport, tmp_path):
    """A function that starts a service and returns its MCP client. A test's services share a store, like replicas.

    `rules` is the TOML body of `[roles.default]`, optionally followed by other tables. `user` is the Odoo account.
    """
    ports, exit_stack = itertools.count(8001), ExitStack()

    def start_agent(rules="", user=fake_odoo.admin, **overrides):
        policy_file = tmp_path / "policy.toml"
        policy_file.write_text(f"[roles.default]\n{rules}")
        settings = {
            "odoo_url": "http://odoo.invalid",
            "odoo_db": "test",
            "odoo_api_key": user.api_key,
            "mcp_port": next(ports),
            "mcp_data_dir": tmp_path / "data",
            "mcp_policy_file": policy_file,
            "mcp_rate_limit": "off",
        }
        service = Service(Settings(_env_file=None, **settings | overrides), odoo_transport=fake_odoo)
        url = exit_stack.enter_context(transport.run_service(service))
        exit_stack.callback(fake_odoo.release_blocked_requests)
        agent = AgentClient(url, overrides.get("mcp_token"), transport=transport)
        exit_stack.enter_context(closing(agent.http))
        return agent

    with exit_stack:
        yield start_agent


@pytest.fixture
def agent(start_agent):
    """The agent of a service with the default settings."""
    return start_agent()


@pytest.fixture
def open_approval_page(fake_odoo, browser):
    """A function that signs in to the page of a `needs_approval` error, and returns the `Approver`."""

    def open_approval_page(error, user=fake_odoo.admin):
        return Approver(error["url"], user.login, user.api_key, browser)

    return open_approval_page
