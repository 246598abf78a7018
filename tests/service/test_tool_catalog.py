"""Invariants of every published tool definition."""

import json
import os

import pytest
from jsonschema import Draft202012Validator

from app.mcp.server import TOOL_FUNCTIONS
from tests.support.examples import parse_example
from tests.support.odoo import ROOT
from tests.support.service import expect_error

SNAPSHOT_DIRECTORY = ROOT / "tests/snapshots"
PORTABLE_KEYWORDS = {"type", "description", "properties", "required", "items", "enum"}
FREE_FORM_TYPES = {"domain": "array", "args": "array", "values": "object", "kwargs": "object", "context": "object"}


@pytest.fixture
def tools(start_offline_service):
    return start_offline_service().send_request("tools/list")["tools"]


@pytest.fixture
def portable_tools(start_offline_service, connect_agent):
    return connect_agent(start_offline_service().url, path="/mcp?schema=portable").send_request("tools/list")["tools"]


def iter_schema_nodes(schema):
    """Yield `schema` and all its nested schemas."""
    yield schema
    for child in [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]:
        yield from iter_schema_nodes(child)


def test_every_tool_takes_one_object_named_arguments(tools, portable_tools):
    assert len(tools) == len(portable_tools) == len(TOOL_FUNCTIONS)
    for tool in tools + portable_tools:
        schema = tool["inputSchema"]
        Draft202012Validator.check_schema(schema)
        assert list(schema["properties"]) == schema["required"] == ["arguments"]
        assert schema["properties"]["arguments"]["type"] == "object"
        assert schema["properties"]["arguments"]["properties"]
        assert "arguments" not in schema["properties"]["arguments"]["properties"]
        assert "outputSchema" not in tool


def test_schemas_are_inline_with_no_unions_or_nulls(tools):
    for tool in tools:
        for node in iter_schema_nodes(tool["inputSchema"]):
            assert node.keys() <= PORTABLE_KEYWORDS | {"additionalProperties"}, tool["name"]
            assert node == {} or node["type"] in ("object", "array", "string", "integer", "boolean")
            assert ("items" in node) == (node.get("type") == "array")
            assert node.get("type") != "object" or "properties" in node or node["additionalProperties"] is True
        for name, node in tool["inputSchema"]["properties"]["arguments"]["properties"].items():
            assert node["type"] == FREE_FORM_TYPES.get(name, node["type"])


def test_portable_schemas_have_no_open_objects_or_mixed_arrays(portable_tools):
    for tool in portable_tools:
        for node in iter_schema_nodes(tool["inputSchema"]):
            assert "type" in node and node.keys() <= PORTABLE_KEYWORDS, tool["name"]
            assert node["type"] != "object" or node["properties"]
        for name, node in tool["inputSchema"]["properties"]["arguments"]["properties"].items():
            assert name not in FREE_FORM_TYPES or node["type"] == "string"


def test_every_tool_has_a_title_annotations_and_a_valid_example(tools, portable_tools):
    for tool in tools + portable_tools:
        assert tool["title"] and len(tool["description"]) <= 1024
        Draft202012Validator(tool["inputSchema"]).validate(parse_example(tool["description"]))
        assert tool["annotations"].keys() == {"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"}


def test_only_tools_that_change_nothing_are_annotated_as_read_only(tools):
    for tool in tools:
        has_idempotency_key = "idempotency_key" in tool["inputSchema"]["properties"]["arguments"]["properties"]
        can_change_state = has_idempotency_key or tool["name"] in ("odoo_job", "report_generator")
        assert tool["annotations"]["readOnlyHint"] is not can_change_state, tool["name"]


def test_tool_list_is_within_byte_budget(tools, portable_tools):
    for listing in (tools, portable_tools):
        assert len(json.dumps({"tools": listing}).encode()) <= 28_600


def test_schemas_match_their_snapshots(tools):
    """After an intended change, run with UPDATE_SNAPSHOTS=1 to regenerate tests/snapshots/."""
    current = {f"{tool['name']}.json": json.dumps(tool, indent=2) + "\n" for tool in tools}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        for name, text in current.items():
            (SNAPSHOT_DIRECTORY / name).write_text(text)
    assert {path.name: path.read_text() for path in SNAPSHOT_DIRECTORY.iterdir()} == current


def test_read_only_caller_lists_no_write_tools(start_offline_service):
    tools = start_offline_service(mcp_read_only=True).send_request("tools/list")["tools"]
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools)
    names = {tool["name"] for tool in tools}
    assert {"odoo_search_read", "odoo_execute_kw", "data_export", "odoo_job", "report_generator", "odoo_batch"} <= names
    assert not {"odoo_create", "odoo_write", "odoo_call_method", "data_import"} & names


def test_unknown_tool_error_suggests_close_match(start_offline_service):
    with expect_error("invalid_input", "odoo_search_read"):
        start_offline_service().odoo_search(model="res.partner")
