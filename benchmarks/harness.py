"""Shared benchmark code: servers on loopback, a minimal MCP client, timers and table output."""

import asyncio
import re
import statistics
import time
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import orjson
import psutil

from tests.support.odoo import ROOT, OdooRpcClient
from tests.support.service import COMMAND, MCP_2026_META, MCP_HEADERS, find_free_port, serve_in_subprocess

TOKEN = "benchmark"
# Authentication and the rate limiter are both enabled, as in production.
SETTINGS = {"mcp_token": TOKEN, "mcp_rate_limit": "1000000/minute"}
# The benchmarks repeat deletions and imports far more often than the default policy allows without approval.
POLICY = '[roles.default]\nmax_records = 100000\nopen = ["*:without_undo"]'
FIELDS = ["name", "email", "phone", "street", "city", "zip", "country_id", "is_company"]


@dataclass
class BenchmarkHarness:
    """The Odoo server and temporary directory of one benchmark. Closing `exit_stack` stops the started servers."""

    odoo: OdooRpcClient
    directory: Path
    exit_stack: ExitStack

    def start_service(self, credential_type="password", command_prefix=(), **settings):
        """Start this service in a subprocess, and return the process."""
        policy_path = self.directory / "policy.toml"
        policy_path.write_text(POLICY)
        settings = {"mcp_policy_file": policy_path, **settings}
        service_settings = self.odoo.get_account_settings(credential_type=credential_type) | SETTINGS | settings
        return self.exit_stack.enter_context(
            serve_in_subprocess(self.directory, (*command_prefix, COMMAND, "serve"), **service_settings)
        )

    def start_peer(self, peer_name, odoo_url):
        """Start the peer MCP server "a" or "b" in a subprocess, and return the process."""
        account, port = self.odoo.get_account_settings(credential_type="key") | {"odoo_url": odoo_url}, find_free_port()
        program, settings = {
            "a": ("mcp-server-odoo", {"odoo_yolo": "true"}),
            "b": (
                "odoo-mcp",
                {"odoo_username": "admin", "odoo_password": account["odoo_api_key"], "odoo_transport": "json2"},
            ),
        }[peer_name]
        listen_arguments = ["--transport", "streamable-http", "--host", "127.0.0.1", "--port", str(port)]
        command = [ROOT / f".tools/peer-{peer_name}/bin/{program}", *listen_arguments]
        return self.exit_stack.enter_context(
            serve_in_subprocess(self.directory, command, **account, **settings, mcp_port=port)
        )


class McpClient:
    """A minimal MCP client, so that the load generator takes little CPU time from the servers."""

    def __init__(self, http, url):
        self.http, self.url = http, f"{url}/mcp"
        self.headers = MCP_HEADERS | {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        self.request_id = 0

    async def initialize(self):
        """Perform the MCP handshake, and return this client."""
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        await self.send_request("initialize", params)
        await self.post_message({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    async def post_message(self, message, headers=None):
        """Post a JSON-RPC `message`, and return the response body."""
        headers = self.headers | (headers or {})
        async with self.http.post(self.url, data=orjson.dumps(message), headers=headers) as response:
            response.raise_for_status()
            if session_id := response.headers.get("mcp-session-id"):
                self.headers["mcp-session-id"] = session_id
            return await response.read()

    async def send_request(self, method, params):
        """Send a JSON-RPC request, and return its result."""
        self.request_id += 1
        body = await self.post_message({"jsonrpc": "2.0", "id": self.request_id, "method": method, "params": params})
        return orjson.loads(body if body.startswith(b"{") else body.rpartition(b"\ndata:")[2])["result"]

    async def call_raw_tool(self, tool, raw_arguments):
        """Call `tool` with `raw_arguments` unwrapped, and return the parsed result."""
        result = await self.send_request("tools/call", {"name": tool, "arguments": raw_arguments})
        return orjson.loads(result["content"][0]["text"])

    async def call_tool(self, tool, **arguments):
        """Call `tool` of this service with the input `{"arguments": arguments}`, and return the parsed result."""
        return await self.call_raw_tool(tool, {"arguments": arguments})


class StatelessMcpClient(McpClient):
    """A client for protocol version 2026-07-28, which has no handshake: each request carries its own metadata."""

    async def initialize(self):
        """Return this client without sending a request."""
        return self

    async def post_message(self, message, headers=None):
        """Post `message` with the metadata and headers that the protocol requires."""
        params = message["params"] | {"_meta": MCP_2026_META}
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": message["method"], "Mcp-Name": params["name"]}
        return await super().post_message(message | {"params": params}, headers)


def create_http_session():
    """Return an aiohttp session with no connection limit and no cookies."""
    # The peer MCP servers close an idle connection after 5 seconds.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout(600)
    )


@asynccontextmanager
async def run_delay_proxy(url, delay_seconds):
    """Run a proxy that delays each request to `url` by `delay_seconds`, and counts the requests."""
    proxy = SimpleNamespace(url="", request_count=0)

    async def forward_stream(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                if data.startswith((b"POST ", b"GET ")):
                    proxy.request_count += 1
                    await asyncio.sleep(delay_seconds)
                writer.write(data)
        writer.close()

    async def handle_connection(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        await asyncio.gather(forward_stream(reader, upstream_writer), forward_stream(upstream_reader, writer))

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy


async def measure_seconds(awaitable):
    """Await `awaitable`, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = await awaitable
    return time.perf_counter() - start_time, result


def compute_percentile(values, rank):
    """Return the percentile `rank` (1 to 99) of `values`."""
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def read_memory_mb(process, status_key="VmHWM"):
    """Return the peak resident memory of `process` in MB, or the current value if `status_key` is VmRSS."""
    [kibibytes] = re.findall(rf"{status_key}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kibibytes) * 1024 // 10**6


def print_table(header, rows):
    """Print a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    print("", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)


async def measure_peak_mb(process, awaitable):
    """Return the peak MB of `process` and its children, and the result of `awaitable`.

    The memory is sampled, since a child's statistics are unavailable after it exits.
    """
    service, peak = psutil.Process(process.pid), 0
    task = asyncio.ensure_future(awaitable)
    while not task.done():
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in (service, *service.children())))
        await asyncio.sleep(0.02)
    return peak // 10**6, await task
