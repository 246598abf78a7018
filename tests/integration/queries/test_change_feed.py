"""`odoo_changes`: tracked values, and polling that misses no change."""

import json
import random
import subprocess
import threading
import time
from contextlib import closing

import pytest

from tests.support.odoo import OdooRpcClient, make_unique_name
from tests.support.service import expect_error, wait_until

TAG_MODEL = "res.partner.category"


class FeedConsumer:
    """A client that polls `odoo_changes` with fixed `arguments`, and stores the cursor."""

    def __init__(self, agent, **arguments):
        self.agent, self.arguments, self.cursor = agent, arguments, ""

    def poll_changes(self):
        """Return all changes after the cursor, fetching every page."""
        changes, has_more = [], True
        while has_more:
            result = self.agent.odoo_changes(**self.arguments, cursor=self.cursor)
            changes, has_more, self.cursor = changes + result["changes"], result["more"], result["cursor"]
        return changes


def test_change_reports_author_and_tracked_values(odoo, admin, sales):
    lead = odoo.create(
        "crm.lead",
        name=make_unique_name(),
        type="opportunity",
        user_id=odoo.search_ids("res.users", ["login", "=", "sales"])[0],
    )
    odoo("crm.lead", "write", [lead], {"expected_revenue": 500})
    stages = odoo("crm.stage", "search_read", [], ["name"])
    sales.odoo_write(model="crm.lead", ids=[lead], values={"stage_id": stages[1]["id"]})
    names = [agent.odoo_whoami()["user"]["name"] for agent in (admin, sales)]

    [change] = admin.odoo_changes(model="crm.lead", ids=[lead])["changes"]
    assert (change["id"], change["by"], change["created"]) == (lead, names[1], True)
    assert [(message.get("by"), message["values"]) for message in change["tracked"]] == [
        (names[0], {"expected_revenue": [0, 500]}),
        (None, {"stage_id": [stages[0]["name"], stages[1]["name"]]}),
    ]
    restricted_result = sales.odoo_changes(model="crm.lead", ids=[lead])
    assert (
        "tracked" not in restricted_result["changes"][0] and "can't read tracking values" in restricted_result["note"]
    )
    assert admin.odoo_changes(model="crm.lead", ids=[lead], since="tomorrow")["changes"] == []


def test_hidden_field_is_omitted_from_tracked_values(odoo, start_with_rules):
    lead = odoo.create("crm.lead", name="x", type="opportunity")
    odoo("crm.lead", "write", [lead], {"expected_revenue": 98765})
    result = start_with_rules('hidden_fields = ["crm.lead:expected_revenue"]').odoo_changes(
        model="crm.lead", ids=[lead]
    )
    assert len(result["changes"]) == 1 and "98765" not in json.dumps(result["changes"])


def test_poll_detects_each_change_with_same_write_date(odoo, admin):
    name = make_unique_name()
    tag = odoo.create(TAG_MODEL, name=name, color=0)
    time.sleep(1.1)
    consumer = FeedConsumer(admin, model=TAG_MODEL, domain=[["name", "like", name]], since="now")
    assert consumer.poll_changes() == consumer.poll_changes() == []

    write_date = odoo.run_sql(f"select write_date from res_partner_category where id = {tag}").strip()
    for color in (1, 2):
        odoo(TAG_MODEL, "write", [tag], {"color": color, "active": color == 1})
        odoo.run_sql(f"update res_partner_category set write_date = '{write_date}' where id = {tag}")
        assert [(change["id"], "created" in change) for change in consumer.poll_changes()] == [(tag, False)]
        assert consumer.poll_changes() == []
    with expect_error("invalid_input", "another"):
        admin.odoo_changes(model="res.partner", cursor=consumer.cursor)


def test_bulk_create_in_one_second_reports_each_record_once(odoo, start_service, tmp_path):
    name = make_unique_name()
    tags = odoo(TAG_MODEL, "create", [{"name": name}] * 2000)
    consumer = FeedConsumer(start_service(), model=TAG_MODEL, domain=[["name", "=", name]])
    try:
        assert [change["id"] for change in consumer.poll_changes()] == tags
        assert consumer.poll_changes() == []
        consumer.agent = start_service(mcp_data_dir=tmp_path / "an empty store")
        # With an empty store, the feed returns every record again.
        assert [change["id"] for change in consumer.poll_changes()] == tags
    finally:
        odoo(TAG_MODEL, "unlink", tags)


def test_feed_misses_no_change_with_concurrent_writers_and_slow_transaction(odoo, start_service, thread_pool):
    if "SANDBOX_DATABASE_URL" not in odoo.env_values:
        pytest.skip("needs SANDBOX_DATABASE_URL")
    name = make_unique_name()
    slow_contact, *contacts = [odoo.create_partner(ref=name) for _ in range(41)]
    transaction = subprocess.Popen(
        ["psql", "-qAtX", odoo.env_values["SANDBOX_DATABASE_URL"]],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    print(
        "begin; update res_partner set city = 'Slow', write_date = now() at time zone 'UTC'",
        f"where id = {slow_contact} returning id;",
        file=transaction.stdin,
        flush=True,
    )
    transaction.stdout.readline()
    stop_event = threading.Event()

    def write_until_stopped(ids, seed):
        writer, rng = OdooRpcClient(odoo.env_values), random.Random(seed)
        with closing(writer.http):
            while not stop_event.is_set():
                writer("res.partner", "write", [rng.choice(ids)], {"city": make_unique_name()})

    # The low `mcp_max_result_bytes` splits the feed into many pages.
    consumer = FeedConsumer(start_service(mcp_max_result_bytes=2000), model="res.partner", domain=[["ref", "=", name]])
    mirror = {}  # Each contact's city, read only when the feed reports a change to that contact.

    def sync_mirror():
        result = consumer.agent.odoo_changes(**consumer.arguments, cursor=consumer.cursor)
        consumer.cursor = result["cursor"]
        mirror.update(read_cities([change["id"] for change in result["changes"]]))
        return not result["more"]

    def read_cities(ids):
        return {row["id"]: row["city"] for row in odoo("res.partner", "read", ids, ["city"])}

    writers = [thread_pool.submit(write_until_stopped, contacts[index::2], index) for index in range(2)]
    try:
        deadline = time.monotonic() + 4
        while time.monotonic() < deadline:
            sync_mirror()
    finally:
        stop_event.set()
        for writer in writers:
            writer.result()
        wait_until(sync_mirror)
        transaction.communicate("commit;")
    wait_until(sync_mirror)

    assert mirror == read_cities([slow_contact, *contacts]) and mirror[slow_contact] == "Slow"
