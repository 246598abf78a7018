"""A read-only tool, a dry run, and an error that lists no saved work leave the database diff empty.

A dry run and a failed call may leave the rows of a wizard, which Odoo deletes later.
"""

import json
import random
from typing import NamedTuple

import pytest

from tests.support.approval_oracle.dataset import CONTACT
from tests.support.approval_oracle.environment import get_seeds
from tests.support.approval_oracle.grammar import PRIMARY_BUTTON
from tests.support.approval_oracle.runner import reports_no_change, send_call
from tests.support.odoo import make_unique_name

SEEDS = get_seeds(default_count=2)
MISSING_ID = 2**31 - 1
MAX_BUTTONS = 4


class Sample(NamedTuple):
    """Some existing records of a random model, and the `description` that `odoo_describe_model` gives."""

    agent: object
    rng: random.Random
    model: str
    ids: list[int]
    description: dict


@pytest.fixture(scope="module")
def tools(get_agent):
    return {tool["name"]: tool for tool in get_agent().send_request("tools/list")["tools"]}


@pytest.fixture(params=SEEDS)
def sample(request, get_agent):
    rng = random.Random(f"{request.param} {request.function.__name__}")
    agent = get_agent(rng.choice(["admin", "admin", "italian", "sales"]))
    models = sorted(agent.odoo_list_models()["models"])
    rng.shuffle(models)
    model, ids = next((model, ids) for model in models if (ids := agent.search_ids(model, [])))
    return Sample(agent, rng, model, rng.sample(ids, min(3, len(ids))), agent.odoo_describe_model(model=model))


def has_dry_run(tool):
    return "dry_run" in tool["inputSchema"]["properties"]["arguments"]["properties"]


def record_calls(recorder, agent, calls):
    """Yield (call, response, diff) for each (tool, arguments) in `calls`."""
    for call in calls:
        with recorder.record() as diff:
            response = send_call(agent, *call)
        yield call, response, diff


def build_read_calls(sample):
    """Return calls of each tool that doesn't change data."""
    model, ids, rng = {"model": sample.model}, sample.ids, sample.rng
    reports = sorted(sample.description.get("reports", ()))
    file_format = rng.choice(["csv", "excel", "json", "xml"])
    return [
        ("odoo_search_read", {**model, "limit": 5}),
        ("odoo_read", {**model, "ids": ids}),
        ("odoo_read", {**model, "ids": ids, "fields": list(sample.description["fields"])}),
        ("odoo_aggregate", {**model, "group_by": ["create_date:month"]}),
        ("odoo_query", {"tables": [{"name": "t", **model}], "sql": "select id from t", "format": file_format}),
        ("odoo_find", {"text": [rng.choice(["Azure", "Desk", "S0000", "INV/", "WH/OUT"])]}),
        ("odoo_changes", {**model, "ids": ids, "since": "2000-01-01"}),
        ("odoo_whoami", {}),
        ("odoo_list_models", {"search": sample.model}),
        ("odoo_describe_model", model),
        ("data_export", {**model, "ids": ids, "format": file_format}),
        ("odoo_read_file", {"model": CONTACT, "id": 1, "field": rng.choice(["image_128", "image_1920"])}),
        ("report_generator", {"report_name": rng.choice(reports or ["none"]), "ids": ids[:1], "format": "html"}),
        ("odoo_job", {}),
    ]


def test_read_only_tools_change_nothing(recorder, tools, sample):
    read_only_tools = {name for name, tool in tools.items() if tool["annotations"]["readOnlyHint"]}
    calls = [call for call in build_read_calls(sample) if call[0] in read_only_tools]
    assert {tool for tool, _ in calls} == read_only_tools
    assert [(call, diff) for call, _, diff in record_calls(recorder, sample.agent, calls) if diff] == []


def test_dry_runs_on_existing_records_change_nothing(recorder, tools, sample):
    model, ids, values = {"model": sample.model}, sample.ids, {"name": make_unique_name()}
    buttons = sorted(sample.description.get("buttons", ()))
    calls = [
        ("odoo_create", {**model, "values": values}),
        ("odoo_write", {**model, "ids": ids, "values": values}),
        ("odoo_write", {**model, "ids": ids, "values": {"active": False}}),
        ("odoo_unlink", {**model, "ids": ids}),
        ("data_import", {**model, "format": "json", "data": json.dumps([{"id": ids[0], **values}]), "key": ["id"]}),
        ("data_import", {**model, "format": "json", "data": json.dumps([values])}),
        *(
            ("odoo_call_method", {**model, "ids": ids[:1], "method": button, "wizard": PRIMARY_BUTTON})
            for button in sample.rng.sample(buttons, min(MAX_BUTTONS, len(buttons)))
        ),
    ]
    dry_runs = [(tool, arguments | {"dry_run": True}) for tool, arguments in calls if has_dry_run(tools[tool])]
    results = record_calls(recorder, sample.agent, dry_runs)
    assert [(call, diff) for call, _, diff in results if diff.exclude_transient()] == []


def test_calls_with_one_invalid_record_change_nothing(recorder, sample):
    model, ids, values = {"model": sample.model}, sample.ids, {"name": make_unique_name()}
    rows = [{"id": record_id, **values} for record_id in (*ids, MISSING_ID)]
    attachments = [sample.agent.upload_file(b"x", "terms.txt")]
    calls = [
        ("odoo_create", {**model, "records": [values, {**values, "company_id": MISSING_ID}]}),
        ("odoo_write", {**model, "records": rows}),
        ("odoo_unlink", {**model, "ids": [*ids, MISSING_ID]}),
        ("data_import", {**model, "format": "json", "data": json.dumps(rows), "key": ["id"]}),
        ("odoo_post_message", {**model, "id": ids[0], "body": "x", "attachments": attachments, "to": [values["name"]]}),
        ("odoo_schedule_activity", {**model, "id": ids[0], "summary": "x", "user": values["name"]}),
    ]
    results = record_calls(recorder, sample.agent, calls)
    assert [result for result in results if not reports_no_change(result[1], []) or result[2]] == []
