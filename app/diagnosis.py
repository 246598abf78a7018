"""The `check` command: tests the store, the Odoo connection, the credential and the policy file."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator

import structlog

from app import NAME
from app.auth.tokens import get_service_credential
from app.caller import Caller, Credential
from app.context.call_context import ENGLISH
from app.errors import (
    InvalidCredentialError,
    InvalidSettingError,
    OdooUnavailableError,
    RateLimitError,
    ServiceError,
    StoreUnavailableError,
)
from app.odoo.channels import Json2Channel, JsonRpcChannel, WebSessionChannel
from app.odoo.errors import DatabaseNotFoundError
from app.odoo.metadata import fetch_user_profile
from app.operations.call_setup import open_call_context
from app.operations.policy_validation import Finding, Problem, validate_policy_file
from app.policy import Policy
from app.service import Service
from app.utils.admission import MemoryReservation

MIN_RETRY_DELAY_SECONDS = 1
MAX_RETRY_DELAY_SECONDS = 60
CHANNEL_LABELS = {WebSessionChannel: "a web session", JsonRpcChannel: "/jsonrpc", Json2Channel: "JSON-2"}


async def run_diagnostics(service: Service) -> AsyncIterator[str]:
    """Yield a status line and sample client configurations, or raise `InvalidSettingError` at the first failure."""
    settings = service.settings
    async with service.run_lifespan():
        try:
            await service.encrypted_store.backend.delete_expired()  # Reads every entry, which detects corruption.
            await service.encrypted_store.backend.check_writable()
            server = await service.odoo.get_server_info()
            credential = get_service_credential(settings)
            account = (
                await _verify_service_account(service, credential) if credential else "people sign in as themselves"
            )
            findings = await find_policy_problems(service)
        except StoreUnavailableError as error:
            raise InvalidSettingError(
                f"The store fails ({error.cause}). Check MCP_REDIS_URL or MCP_DATA_DIR."
            ) from None
        except DatabaseNotFoundError:
            database_names = ", ".join(await service.odoo.list_databases())
            raise InvalidSettingError(
                f"Odoo has no database {settings.odoo_db!r}. Set ODOO_DB to {database_names or 'the right name'}."
            ) from None
        except ServiceError as error:
            raise InvalidSettingError(f"{settings.odoo_url}: {error.message}") from None
    for warning in _iter_policy_warnings(findings):
        yield warning
    yield f"OK: Odoo {server.version} at {settings.odoo_url}, database {server.database}; {account}."
    yield _format_client_configurations(service)


async def find_policy_problems(service: Service) -> list[Finding]:
    """Return the entries of the policy file that name nothing in Odoo, as far as the service's account can tell."""
    if not service.settings.mcp_policy_file:
        return []
    if not (credential := get_service_credential(service.settings)):
        problem = Problem("Without ODOO_USER and its password or key, no rule is compared with Odoo.", is_error=False)
        return [Finding("roles", problem)]
    caller = Caller("service", credential, Policy())
    ctx = await open_call_context(service.odoo, caller, {"lang": ENGLISH}, MemoryReservation(service.memory))
    return await validate_policy_file(ctx.with_bulk_priority(), service.policies)


async def log_policy_problems(service: Service) -> None:
    """Log each finding of `find_policy_problems`, as soon as Odoo is reachable."""
    logger, delay_seconds = structlog.get_logger(), MIN_RETRY_DELAY_SECONDS
    while True:
        try:
            findings = await find_policy_problems(service)
            break
        except OdooUnavailableError, RateLimitError:
            await asyncio.sleep(delay_seconds)
            delay_seconds = min(2 * delay_seconds, MAX_RETRY_DELAY_SECONDS)
        except ServiceError as error:
            logger.warning("policy not checked", error=error.code)
            return
    for location, problem in findings:
        log = logger.error if problem.is_error else logger.warning
        log("policy problem", location=location, problem=problem.message)


def _iter_policy_warnings(findings: list[Finding]) -> Iterator[str]:
    """Yield a line for each warning in `findings`, and then raise `InvalidSettingError` if they include an error."""
    yield from (f"Warning: MCP_POLICY_FILE: {finding}" for finding in findings if not finding.problem.is_error)
    if errors := [str(finding) for finding in findings if finding.problem.is_error]:
        raise InvalidSettingError(f"MCP_POLICY_FILE: {'\n  '.join(errors)}")


async def _verify_service_account(service: Service, credential: Credential) -> str:
    """Sign in with `credential`, and return a description of the account and its channel."""
    try:
        channel = await service.odoo.get_channel(credential)
    except InvalidCredentialError as error:
        secret_setting = "ODOO_API_KEY" if credential.is_api_key else "ODOO_PASSWORD, or set ODOO_API_KEY"
        raise InvalidSettingError(f"{error.message} Check ODOO_USER and {secret_setting}.") from None
    user = await fetch_user_profile(service.odoo.create_connection(credential), ["login"])
    account = f"signed in as {user['login']} over {CHANNEL_LABELS[type(channel)]}"
    if isinstance(channel, JsonRpcChannel) and channel.has_password:
        return f"{account} (for speed and HTML reports, set Odoo's system parameter web.base.url.freeze to True)"
    return account


def _format_client_configurations(service: Service) -> str:
    base_url = service.settings.base_url.replace("//0.0.0.0:", "//127.0.0.1:")
    needs_token = not service.local_caller and not service.oauth
    entry = {
        "type": "http",
        "url": f"{base_url}/mcp",
        **({"headers": {"Authorization": "Bearer TOKEN"}} if needs_token else {}),
    }
    header = ' --header "Authorization: Bearer TOKEN"' if needs_token else ""
    return f"""
While `{NAME} serve` runs, connect with:
  Claude Code      claude mcp add --transport http odoo {base_url}/mcp{header}
  Cursor           {json.dumps({"mcpServers": {"odoo": entry}})}
  VS Code          {json.dumps({"servers": {"odoo": entry}})}
  n8n, LangChain   {base_url}/mcp, or {base_url}/sse for the older transport
  Gemini, OpenAI   {base_url}/mcp?schema=portable"""
