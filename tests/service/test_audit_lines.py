"""The audit lines that docs/security.md describes."""

import json
import re
from hashlib import sha256

from structlog.testing import capture_logs

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import CONTACT, TAG
from tests.support.odoo import ROOT
from tests.support.service import AgentClient, wait_until


def filter_call_lines(events, tool):
    return [event for event in events if event["event"] == "call" and event["tool"] == tool]


def test_call_line_equals_the_documented_example(start_agent, transport, create_contacts):
    example = json.loads(re.search(r'^\{"event": "call".*', (ROOT / "docs/security.md").read_text(), re.MULTILINE)[0])
    url = start_agent(f'[tokens.n8n]\nsha256 = "{sha256(b"n8n-token").hexdigest()}"').url
    ids = create_contacts(1)

    with capture_logs() as events:
        result = AgentClient(url, "n8n-token", transport=transport).odoo_write(
            model=CONTACT, ids=ids, values={"ref": "A"}
        )

    [line] = filter_call_lines(events, "odoo_write")
    expected = {name: value for name, value in example.items() if name not in ("level", "timestamp")}
    expected |= {name: line[name] for name in ("request_id", "duration_ms", "log_level")}
    expected |= {"ids": ids, "changes": [example["changes"][0] | {"ids": str(ids[0])}], "change": result["change"]}
    assert line == expected


def test_call_line_has_the_first_100_ids_that_were_read(agent, create_contacts):
    ids = create_contacts(101, ref="A")

    with capture_logs() as events:
        assert agent.search_ids(CONTACT, [["ref", "=", "A"]], order="id") == ids

    assert [line["ids"] for line in filter_call_lines(events, "odoo_search_read")] == [ids[:100]]


def test_call_line_of_a_job_is_written_when_the_work_ends(start_agent, fake_odoo):
    agent, blocker = start_agent(mcp_wait_seconds=0.001), fake_odoo.block_call("create")

    with capture_logs() as events:
        job_id = agent.odoo_create(model=TAG, values={"name": "Gold"})["job"]
        blocker.wait_for_request()
        assert filter_call_lines(events, "odoo_create") == []
        blocker.release()
        [line] = wait_until(lambda: filter_call_lines(events, "odoo_create"))

    assert (line["job"], line["outcome"]) == (job_id, "ok")


def test_declined_request_has_a_line_with_the_approver(start_agent, open_approval_page, fake_odoo):
    agent = start_agent(f'ask = ["{TAG}"]')
    error = expect_approval_request(lambda: agent.odoo_create(model=TAG, values={"name": "Gold"}))

    with capture_logs() as events:
        open_approval_page(error, fake_odoo.create_user("ann")).submit_decision("decline")

    assert [(line["job"], line["approver"]) for line in filter_call_lines(events, "decline")] == [(error["job"], "ann")]
