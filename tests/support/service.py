"""Runs the service on loopback, and calls it over HTTP as an agent would."""

import json
import linecache
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from app.main import HttpServer
from app.service import Service
from app.settings import Settings

COMMAND = str(Path(sys.executable).with_name("odoo-mcp-service"))
# Starts a service with a 3-second lock lease, so the locks of a killed process expire quickly.
SHORT_LEASE_COMMAND = (
    sys.executable,
    "-c",
    "from app import cli, storage; storage.locks.LEASE_SECONDS, storage.locks.RENEWAL_SECONDS = 3, 0.2; cli.main()",
    "serve",
)
MCP_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
MCP_2026_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def find_free_port():
    """Return a loopback port that is not in use."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=30):
    """Return the first truthy result of `condition()`. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} seconds."
        time.sleep(0.02)
    return result


def is_port_open(port):
    """Return whether a server accepts connections on the loopback `port`."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ToolCallError(Exception):
    """The service responded with a tool error or a JSON-RPC error. `error` has the parsed JSON."""

    def __init__(self, error):
        super().__init__(error)
        self.error = error


class AgentClient:
    """An MCP client. Each tool is a method: `agent.odoo_read(model=...)` returns that tool's parsed result."""

    def __init__(self, url, token=None, path="/mcp", transport=None):
        self.url, self.path = url, path
        self.headers = MCP_HEADERS | ({"Authorization": f"Bearer {token}"} if token else {})
        # Without `verify=False`, each client would spend 20 ms on loading certificates that plain HTTP doesn't use.
        self.http = httpx.Client(base_url=url, headers=self.headers, timeout=300, verify=False, transport=transport)
        self.call_count = self.response_bytes = 0

    def send_request(self, method, params=None):
        """Send a JSON-RPC request, and return its result."""
        response = self.http.post(self.path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}})
        body = response.raise_for_status().json()
        if "error" in body:
            raise ToolCallError(body["error"])
        return body["result"]

    def call_tool(self, tool, raw_arguments):
        """Call `tool` with `raw_arguments` unmodified, and return the parsed result."""
        result = self.send_request("tools/call", {"name": tool, "arguments": raw_arguments})
        text = result["content"][0]["text"]
        self.call_count += 1
        self.response_bytes += len(text.encode())
        if result.get("isError"):
            raise ToolCallError(json.loads(text))
        return json.loads(text)

    def __getattr__(self, tool):
        if not tool.startswith(("odoo_", "data_", "report_")):
            raise AttributeError(tool)
        return lambda **arguments: self.call_tool(tool, {"arguments": arguments})

    def search_ids(self, model, domain, **arguments):
        """Return the sorted ids that `odoo_search_read` finds, up to 1,000."""
        result = self.odoo_search_read(model=model, domain=domain, fields=["id"], limit=1000, **arguments)
        return sorted(record["id"] for record in result["records"])

    def execute_kw(self, model, method, /, *args, **kwargs):
        """Return the result of an Odoo method, called through `odoo_execute_kw`."""
        return self.odoo_execute_kw(model=model, method=method, args=args, kwargs=kwargs)["result"]

    def import_rows(self, model, rows, **arguments):
        """Import `rows` into `model` as JSON. If the first row has an `id`, pass `key=["id"]`."""
        key = {"key": ["id"]} if "id" in rows[0] else {}
        return self.data_import(model=model, format="json", data=json.dumps(rows), **key, **arguments)

    def upload_file(self, content, name="upload"):
        """Upload `content`, and return its URL."""
        return self.http.post("/files", params={"name": name}, content=content).raise_for_status().json()["file"]["url"]

    def download_file(self, result):
        """Download and return the `file` of a tool's `result`, without sending the bearer token."""
        return httpx.get(result["file"]["url"], timeout=60).raise_for_status().content


@contextmanager
def expect_error(code, *fragments):
    """Assert that the block raises a `ToolCallError` with this `code`, whose JSON contains all `fragments`.

    Yields a dict that holds the error's JSON after the block.
    """
    error = {}
    try:
        yield error
    except ToolCallError as exception:
        error.update(exception.error)
    else:
        raise AssertionError(f"Expected the error {code}, but the call succeeded.")
    assert error["error"] == code, error
    text = json.dumps(error, ensure_ascii=False).replace('\\"', '"')
    assert all(str(fragment) in text for fragment in fragments), error


def assert_all_fail(code, calls, *fragments):
    """Apply `expect_error` to each function in `calls`, and report every mismatch with its source line."""
    failures = []
    for call in calls:
        try:
            with expect_error(code, *fragments):
                call()
        except AssertionError as failure:
            filename, line_number = call.__code__.co_filename, call.__code__.co_firstlineno
            line = linecache.getline(filename, line_number).strip()
            failures.append(f"line {line_number}: {line} {call.__defaults__ or ''}\n    {failure}")
    assert not failures, f"{len(failures)} of {len(calls)} calls did not fail with {code}:\n" + "\n".join(failures)


def assert_all_forbidden(calls, *fragments):
    """Assert that each function in `calls` fails with `forbidden`."""
    assert_all_fail("forbidden", calls, *fragments)


def assert_all_need_approval(calls, *fragments):
    """Assert that each function in `calls` fails with `needs_approval`."""
    assert_all_fail("needs_approval", calls, *fragments)


@contextmanager
def serve_in_thread(**settings):
    """Run the service with `settings` in a thread, and yield its URL."""
    settings = Settings(_env_file=None, **{"mcp_port": find_free_port(), "mcp_rate_limit": "off", **settings})
    server = HttpServer(Service(settings))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        yield f"http://127.0.0.1:{settings.mcp_port}"
    finally:
        server.should_exit = True
        thread.join()


def build_environment(**settings):
    """Return this process's environment variables, with `settings` as the only `ODOO_` and `MCP_` variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ODOO_", "MCP_"))}
    return inherited | {name.upper(): str(value) for name, value in settings.items()}


@contextmanager
def serve_in_subprocess(directory, command=(COMMAND, "serve"), **settings):
    """Run `command` in `directory`, and yield the process with the added attributes `url` and `log` (a path)."""
    settings = {"mcp_port": find_free_port(), "mcp_data_dir": directory / "data", "mcp_rate_limit": "off", **settings}
    port = settings["mcp_port"]
    log_path = directory / f"service-{port}.log"
    with log_path.open("ab") as log:
        process = subprocess.Popen(command, env=build_environment(**settings), cwd=directory, stdout=log, stderr=log)
    process.url, process.log = f"http://127.0.0.1:{port}", log_path
    try:
        wait_until(lambda: process.poll() is not None or is_port_open(port), timeout=120)
        assert process.poll() is None, log_path.read_text()
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def run_redis_server(directory, port=None):
    """Run Redis with its data in `directory`, and yield the process with the added attributes `port` and `url`."""
    port = port or find_free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--dir", directory]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    process.port, process.url = port, f"redis://127.0.0.1:{port}/0"
    try:
        wait_until(lambda: is_port_open(port))
        yield process
    finally:
        process.terminate()
        process.wait()
