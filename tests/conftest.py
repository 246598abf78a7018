"""Shared fixtures. A test that needs Odoo runs once per file in ODOO_TEST_ENV, and is skipped without that variable."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import structlog
from hypothesis import settings as hypothesis_settings

from app import cli
from tests.support.odoo import OdooRpcClient, get_odoo_env_files
from tests.support.proxy import FaultProxy
from tests.support.service import COMMAND, AgentClient, build_environment, run_redis_server, serve_in_thread

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")

# Each Odoo has one xdist worker, so that no two tests use a database concurrently.
ODOO_PARAMS = [
    pytest.param(path, id=path.stem, marks=pytest.mark.xdist_group(path.stem)) for path in get_odoo_env_files()
]
SKIPPED_ODOO_PARAMS = [
    pytest.param(None, id="no-odoo", marks=pytest.mark.skip("set ODOO_TEST_ENV, or run scripts/test"))
]
# Markers for tests that don't depend on the Odoo version. Using both markers balances the load of the xdist workers.
FIRST_ODOO = pytest.mark.parametrize("odoo", ODOO_PARAMS[:1] or SKIPPED_ODOO_PARAMS, indirect=True, scope="session")
LAST_ODOO = pytest.mark.parametrize("odoo", ODOO_PARAMS[-1:] or SKIPPED_ODOO_PARAMS, indirect=True, scope="session")

INTEGRATION_DIRECTORY = Path(__file__).with_name("integration")
# The timeout includes the setup of session fixtures, such as building a virtual environment.
INTEGRATION_TIMEOUT_SECONDS = 900
# A byte budget and a seeded sample of records are reproducible only before other tests add records.
MODULE_ORDER = {"test_scenarios": 0, "test_form_oracle": 1}


def pytest_itemcollected(item):
    """Give each test in tests/integration/ the `integration` marker and a longer timeout."""
    if item.path.is_relative_to(INTEGRATION_DIRECTORY):
        item.add_marker(pytest.mark.integration)
        item.add_marker(pytest.mark.timeout(INTEGRATION_TIMEOUT_SECONDS))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Run the modules in `MODULE_ORDER` first."""
    items.sort(key=lambda item: MODULE_ORDER.get(item.path.stem, len(MODULE_ORDER)))


@pytest.fixture(scope="session", autouse=True)
def _clean_environment():
    """Remove the `ODOO_*` and `MCP_*` settings from the environment, so a developer's values don't affect tests."""
    for name in [name for name in os.environ if name.startswith(("ODOO_", "MCP_"))]:
        if not name.startswith(("ODOO_TEST_", "ODOO_SANDBOX_")):
            del os.environ[name]


@pytest.fixture(autouse=True)
def _plain_log_format():
    """Log plain tracebacks. structlog's default formatter renders all local variables, which takes seconds."""
    renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[structlog.contextvars.merge_contextvars, structlog.stdlib.add_log_level, renderer])


@pytest.fixture(scope="session", params=ODOO_PARAMS or SKIPPED_ODOO_PARAMS)
def odoo(request):
    """A JSON-RPC client that bypasses the service, parametrized over the Odoo servers in ODOO_TEST_ENV."""
    client = OdooRpcClient.from_file(request.param)
    with closing(client.http):
        yield client


@pytest.fixture(scope="session")
def shared_data_directories():
    """The data directories of the session-scoped services."""
    return []


@pytest.fixture(autouse=True)
def _reset_hourly_totals(shared_data_directories):
    """Reset the hourly totals and the email samples of the session-scoped services, so that order is irrelevant."""
    for directory in shared_data_directories:
        with closing(sqlite3.connect(directory / "counters.sqlite")) as connection, connection:
            connection.execute("DELETE FROM entries WHERE key LIKE 'hourly:%'")
        with closing(sqlite3.connect(directory / "state.sqlite")) as connection, connection:
            connection.execute("DELETE FROM lists WHERE key LIKE 'email-samples:%'")


@pytest.fixture(scope="session")
def get_agent(odoo, tmp_path_factory, shared_data_directories):
    """A function that returns the MCP client of a session-scoped service with default settings, cached by account."""
    agents = {}
    with ExitStack() as exit_stack:

        def get_agent(user="admin", credential_type="password"):
            if (user, credential_type) not in agents:
                data_directory = tmp_path_factory.mktemp("data")
                settings = odoo.get_account_settings(user, credential_type)
                agent = AgentClient(exit_stack.enter_context(serve_in_thread(**settings, mcp_data_dir=data_directory)))
                exit_stack.enter_context(closing(agent.http))
                agents[user, credential_type] = agent
                shared_data_directories.append(data_directory)
            return agents[user, credential_type]

        yield get_agent


@pytest.fixture
def admin(get_agent):
    """The session-scoped MCP client of the administrator."""
    return get_agent()


@pytest.fixture
def sales(get_agent):
    """The session-scoped MCP client of a salesperson."""
    return get_agent("sales")


@pytest.fixture(params=["admin", "sales"])
def any_agent(request, get_agent):
    """The session-scoped MCP client, parametrized over the administrator and a salesperson."""
    return get_agent(request.param)


@pytest.fixture(params=["password", "key"])
def credential_type(request):
    """The Odoo credential type, parametrized over "password" and "key"."""
    return request.param


@pytest.fixture
def exit_stack():
    """An `ExitStack` that is closed after the test."""
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def connect_agent(exit_stack):
    """A function that returns an MCP client for the running service at `url`."""

    def connect_agent(url, token=None, path="/mcp"):
        agent = AgentClient(url, token, path)
        exit_stack.enter_context(closing(agent.http))
        return agent

    return connect_agent


@pytest.fixture
def start_custom_service(exit_stack, connect_agent, tmp_path):
    """A function that starts a service with `settings` and the TOML text `policy`, and returns its MCP client."""

    def start_custom_service(policy=None, **settings):
        if policy:
            settings["mcp_policy_file"] = tmp_path / "policy.toml"
            settings["mcp_policy_file"].write_text(policy)
        url = exit_stack.enter_context(serve_in_thread(**{"mcp_data_dir": tmp_path / "data", **settings}))
        return connect_agent(url, settings.get("mcp_token"))

    return start_custom_service


@pytest.fixture
def start_service(odoo, start_custom_service):
    """A function like `start_custom_service`, for an account on the real Odoo."""

    def start_service(user="admin", credential_type="password", **settings):
        return start_custom_service(**odoo.get_account_settings(user, credential_type) | settings)

    return start_service


@pytest.fixture
def start_with_rules(start_service):
    """A function like `start_service`, with the TOML text `rules` as the default role."""
    return lambda rules, **settings: start_service(policy=f"[roles.default]\n{rules}", **settings)


@pytest.fixture
def thread_pool():
    """An executor for concurrent calls."""
    with ThreadPoolExecutor(16) as thread_pool:
        yield thread_pool


@pytest.fixture
def start_offline_service(start_custom_service):
    """A function like `start_custom_service`, with an unreachable Odoo."""
    account = {"odoo_url": "http://127.0.0.1:9", "odoo_user": "a", "odoo_password": "b"}
    return lambda **settings: start_custom_service(**account | settings)


@pytest.fixture
def proxy(odoo, exit_stack):
    """A `FaultProxy` that forwards to the real Odoo. The teardown stops the test's services before the proxy."""
    proxy = FaultProxy(odoo.url).__enter__()
    yield proxy
    proxy.release_event.set()
    exit_stack.close()
    proxy.__exit__()


@pytest.fixture
def redis(exit_stack, tmp_path):
    """A Redis server for this test."""
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    return exit_stack.enter_context(run_redis_server(tmp_path))


@pytest.fixture(params=["sqlite", "redis"])
def store_settings(request):
    """The service's store settings, parametrized over SQLite and Redis."""
    if request.param == "sqlite":
        return {}
    return {"mcp_redis_url": request.getfixturevalue("redis").url, "mcp_secret_key": "k" * 32}


@pytest.fixture
def run_command(tmp_path):
    def run_in_subprocess(*arguments, **settings):
        env = build_environment(mcp_data_dir=tmp_path / "data", **settings)
        return subprocess.run([COMMAND, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return run_in_subprocess


@pytest.fixture
def get_exit_message(monkeypatch, tmp_path):
    """A function that runs a failing CLI command in process, to save import time, and returns the exit message."""

    def run_in_process(*arguments, **settings):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(os, "environ", build_environment(**{"mcp_data_dir": tmp_path / "data", **settings}))
        monkeypatch.setattr(sys, "argv", ["odoo-mcp-service", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        message = exit_info.value.code
        assert isinstance(message, str) and "\n" not in message and "hunter2" not in message
        return message

    yield run_in_process
    structlog.reset_defaults()
