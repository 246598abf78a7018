"""Call resources, prompts and completion through the official MCP client."""

import asyncio
import json
import re
from contextlib import contextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp_types import INVALID_PARAMS, ResourceTemplateReference

RECORD_TEMPLATE = ResourceTemplateReference(uri="odoo://{model}/{id}")
REQUIRED_PROMPT_ARGUMENTS = {
    "analyze_record": ["model", "id"],
    "create_record": ["model"],
    "update_record": ["model", "id"],
    "advanced_search": ["model"],
    "call_method": ["model", "id"],
}
BOTH_PROTOCOL_MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


def call_client(agent, method, *arguments, mode="auto"):
    """Connect a new client to the service of `agent`, and return the result of the client's `method`."""

    async def run_session():
        http = httpx2.AsyncClient(verify=False, timeout=60)  # Loading CA certificates would take longer than the call.
        async with http, mcp.Client(streamable_http_client(f"{agent.url}/mcp", http_client=http), mode=mode) as client:
            try:
                return await getattr(client, method)(*arguments)
            # Returned, because the client's context manager would wrap a raised error in exception groups.
            except mcp.MCPError as error:
                return error

    if isinstance(result := asyncio.run(run_session()), mcp.MCPError):
        raise result
    return result


def read_resource(agent, uri, **options):
    """Return the single content item of the resource `uri`."""
    [content] = call_client(agent, "read_resource", uri, **options).contents
    return content


def get_prompt_text(agent, name, mode="auto", **arguments):
    """Return the text of the single message of the prompt `name`."""
    string_arguments = {key: str(value) for key, value in arguments.items()}
    [message] = call_client(agent, "get_prompt", name, string_arguments, mode=mode).messages
    return message.content.text


def complete_argument(agent, value, reference=RECORD_TEMPLATE, name="model", **options):
    """Return the completion of `value` for the argument `name` of a template or prompt."""
    return call_client(agent, "complete", reference, {"name": name, "value": value}, **options).completion


@contextmanager
def expect_protocol_error(code, expected_text, protocol_code=INVALID_PARAMS):
    """Assert that the block raises a JSON-RPC error with `code` and `expected_text`, and no internal details."""
    with pytest.raises(mcp.MCPError) as exception_info:
        yield
    error = exception_info.value.error
    body = json.loads(error.message)
    assert (error.code, body["error"]) == (protocol_code, code)
    assert expected_text in body["message"]
    assert not re.search(r"Traceback|\.py\b|127\.0\.0\.1", error.model_dump_json())
