"""The command-line interface. The docstrings of the commands are their help text."""

import asyncio
import gc
import sys
from collections.abc import Awaitable
from contextlib import suppress

import structlog
from cyclopts import App

from app import NAME, VERSION
from app.auth.tokens import generate_named_token
from app.diagnosis import log_policy_problems, run_diagnostics
from app.errors import InvalidSettingError
from app.main import HttpServer, serve_stdio
from app.policy import load_policy_file
from app.service import Service
from app.settings import load_settings
from app.utils.concurrency import spawn_task
from app.utils.logs import configure_logs

cli = App(name=NAME, version=VERSION, help="An MCP server for Odoo. Settings come from the environment or .env.")


@cli.command(name="serve")
def run_service(*, stdio: bool = False) -> None:
    """Run the service.

    Args:
        stdio: Speak MCP on standard input and output instead of HTTP.
    """
    settings = load_settings()
    configure_logs(settings.mcp_log_level)
    service = Service(settings, stdio=stdio)
    with suppress(KeyboardInterrupt):
        if stdio:
            asyncio.run(_serve_and_check_policy(service, serve_stdio(service)))
        else:
            structlog.get_logger().info("serving", url=f"{settings.base_url}/mcp", version=VERSION)
            server = HttpServer(service)
            gc.freeze()  # Otherwise, during a large export, every full collection scans all startup objects.
            sys.setswitchinterval(0.001)  # Otherwise a thread that parses a large file starves the event loop.
            asyncio.run(_serve_and_check_policy(service, server.serve()), loop_factory=server.config.get_loop_factory())


async def _serve_and_check_policy(service: Service, serving: Awaitable[None]) -> None:
    check_task = spawn_task(log_policy_problems(service))
    try:
        await serving
    finally:
        check_task.cancel()


@cli.command(name="check")
async def check_configuration() -> None:
    """Try the settings, the policy file and the connection to Odoo, and print client configurations."""
    settings = load_settings()
    # The command's own output reports the cause of a failure, so logs would only repeat it.
    configure_logs("debug" if settings.mcp_log_level == "debug" else "critical")
    async for line in run_diagnostics(Service(settings)):
        print(line)


@cli.command(name="token")
def create_token(name: str, *, role: str = "default") -> None:
    """Make a named token, and add its digest to MCP_POLICY_FILE.

    Args:
        name: Who will use it, such as n8n. The audit log shows it.
        role: default, read_only, or a role of the policy file.
    """
    settings = load_settings()
    path = settings.mcp_policy_file
    try:
        if path and not path.exists():
            path.touch()
        secret, entry = generate_named_token(load_policy_file(settings), name, role)
        if path:
            with path.open("a") as file:
                file.write(entry)
    except OSError as error:
        raise InvalidSettingError(
            f"MCP_POLICY_FILE can't be written ({error.strerror}). Unset it to print the entry instead"
        ) from None
    instruction = f"Added to {path}." if path else f"Add this to the file that MCP_POLICY_FILE names:\n{entry}"
    print(f"{instruction}\nRestart the service. The token is shown only this once:", file=sys.stderr)
    print(secret)


def main() -> None:
    """Run the command in `sys.argv`. An invalid setting exits with its message and no traceback."""
    try:
        cli(sys.argv[1:])
    except InvalidSettingError as error:
        sys.exit(f"Error: {error}")
