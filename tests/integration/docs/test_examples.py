"""Run the examples in the documentation against Odoo."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from app.changes.intents import SaveIntent
from app.mcp.tools import reading, writing
from app.operations.plan import DryRunResult
from app.queries.domains import check_domain
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change
from tests.conftest import LAST_ODOO
from tests.support.approvals import expect_approval_request
from tests.support.examples import parse_example
from tests.support.odoo import ROOT

pytestmark = LAST_ODOO

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(tool, json.loads(text), id=f"{page.stem}-{tool}")
    for page in PAGES
    for tool, text in re.findall(r"```json (\w+)\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize(("tool", "example"), EXAMPLES)
def test_documented_example_matches_schema_and_runs(admin, tool, example):
    schemas = {
        definition["name"]: definition["inputSchema"] for definition in admin.send_request("tools/list")["tools"]
    }
    Draft202012Validator(schemas[tool]).validate(example)
    if tool == "odoo_undo":  # The documented change id is a placeholder.
        example["arguments"]["change"] = admin.odoo_create(model="res.partner", values={"name": "x"})["change"]
    assert not re.search("Done, but|not used|did not keep|form failed", admin.call_tool(tool, example).get("note", ""))


@pytest.fixture
def documented_tools(monkeypatch):
    """The namespace for the example code of the architecture page. Its tools are registered on every new service."""
    imports = [SaveIntent, DryRunResult, Result, check_domain, get_row_reader, apply_change, plan_change]
    namespace = vars(reading) | vars(writing) | {item.__name__: item for item in imports}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL):
        exec(code, namespace)
    tools = [namespace[name] for name in ("odoo_count", "odoo_archive", "odoo_undo")]
    monkeypatch.setattr("app.mcp.server.TOOL_FUNCTIONS", tools)
    return namespace


def test_documented_read_tool_runs(odoo, documented_tools, start_service):
    result = start_service().call_tool("odoo_count", parse_example(documented_tools["odoo_count"].__doc__))
    assert result == {"count": len(odoo.search_ids("res.partner", ["is_company", "=", True]))}


def test_documented_write_tool_has_dry_run_approval_and_undo(odoo, documented_tools, start_with_rules):
    agent, leads = start_with_rules("max_records = 1"), [odoo.create("crm.lead", name="x") for _ in range(2)]

    assert agent.odoo_archive(model="crm.lead", ids=leads[:1], dry_run=True)["dry_run"]
    expect_approval_request(lambda: agent.odoo_archive(model="crm.lead", ids=leads))
    assert sorted(odoo.search_ids("crm.lead", ["id", "in", leads])) == leads

    result = agent.odoo_archive(model="crm.lead", ids=leads[:1])
    assert odoo.search_ids("crm.lead", ["id", "in", leads]) == leads[1:]
    agent.odoo_undo(change=result["change"])
    assert sorted(odoo.search_ids("crm.lead", ["id", "in", leads])) == leads
