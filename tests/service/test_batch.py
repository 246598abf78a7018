"""A batch validates all steps first, resolves references, and never repeats a completed step."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from structlog.testing import capture_logs

from tests.support.fake_odoo.schema import CONTACT, ORDER, TAG
from tests.support.scenarios import build_button_step, build_step
from tests.support.service import assert_all_fail, expect_error

CREATE_TAG = build_step("odoo_create", "tag", model=TAG, values={"name": "Gold"})
SEARCH_CONTACTS = build_step("odoo_search_read", "search", model=CONTACT, domain=[["ref", "=", "old"]], fields=["id"])
COLOR_TAG = build_step("odoo_write", model=TAG, ids="$tag", values={"color": 3})


def build_write_step(ids):
    return build_step("odoo_write", model=CONTACT, ids=ids, values={"function": "Buyer"})


def test_steps_run_in_order_on_referenced_records(agent, database):
    steps = [
        CREATE_TAG,
        build_step("odoo_create", "customer", model=CONTACT, values={"name": "Acme", "category_id": ["$tag"]}),
        build_step("odoo_create", "order", model=ORDER, values={"partner_id": "$customer"}),
        build_button_step(ORDER, "$order", "Confirm"),
    ]

    result = agent.odoo_batch(steps=steps)

    [tag], [customer], [order] = (step["ids"] for step in result["steps"][:3])
    assert result["status"] == "done"
    assert database.read_field(CONTACT, customer, "category_id") == [tag]
    assert database.search(ORDER, ["partner_id", "=", customer], ["state", "=", "sale"]) == [order]


def test_reference_reads_a_field_path(agent, database):
    order = database.create(ORDER, partner_id=database.create(CONTACT, name="Acme"))
    steps = [
        build_step("odoo_read", "order", model=ORDER, ids=[order], fields=["state"]),
        build_step("odoo_create", model=TAG, values={"name": "$order.partner_id.name"}),
    ]

    agent.odoo_batch(steps=steps)
    assert database.read_column(TAG, "name") == ["Acme"]


def test_reference_in_a_list_expands_to_all_of_its_ids(agent, create_contacts, database):
    matches, [other_contact] = create_contacts(2, ref="old"), create_contacts(1)

    agent.odoo_batch(steps=[SEARCH_CONTACTS, build_write_step(["$search", other_contact])])
    assert database.search(CONTACT, ["function", "=", "Buyer"]) == [*matches, other_contact]


def test_file_reference_passes_an_export_to_an_import(agent, create_contacts, database):
    create_contacts(2, ref="old")
    steps = [
        build_step("data_export", "list", model=CONTACT, format="csv", domain=[["ref", "=", "old"]], fields=["name"]),
        build_step("data_import", model=TAG, format="csv", data="$list.file", mapping={"id": None}),
    ]

    agent.odoo_batch(steps=steps)
    assert database.read_column(TAG, "name") == ["Contact 0", "Contact 1"]


def test_double_dollar_escapes_a_literal_dollar(agent, database):
    agent.odoo_batch(steps=[build_step("odoo_create", model=TAG, values={"name": "$$5 off"})])

    assert database.read_column(TAG, "name") == ["$5 off"]


def test_reference_to_no_records_fails(agent):
    with expect_error("not_found", "$search") as error:
        agent.odoo_batch(steps=[SEARCH_CONTACTS, build_write_step("$search")])
    assert error["failed_step"] == 1


def test_reference_to_several_records_fails_where_one_is_required(agent, create_contacts, database):
    create_contacts(2, ref="old")

    with expect_error("ambiguous", "$search"):
        agent.odoo_batch(
            steps=[SEARCH_CONTACTS, build_step("odoo_create", model=ORDER, values={"partner_id": "$search"})]
        )
    assert database.search(ORDER) == []


def test_reference_to_a_truncated_search_fails(agent, create_contacts, fake_odoo):
    create_contacts(3, ref="old")
    search = build_step("odoo_search_read", "search", **SEARCH_CONTACTS["arguments"], limit=2)

    with expect_error("ambiguous", "$search"):
        agent.odoo_batch(steps=[search, build_write_step("$search")])
    assert fake_odoo.count_calls("write") == 0


@pytest.mark.parametrize(
    ("code", "steps"),
    [
        pytest.param(
            "invalid_input",
            [
                build_step("odoo_serch_read", model=CONTACT),
                build_step("odoo_batch", steps=[CREATE_TAG]),
                build_step("odoo_read", model=CONTACT, idz=[1]),
                build_step("odoo_create", model=TAG, values={"name": "x"}, idempotency_key="k"),
                CREATE_TAG,
            ],
            id="tool, argument or step name",
        ),
        pytest.param(
            "invalid_input",
            [
                build_step("odoo_search_read", model=CONTACT, domain=[["categry_id", "in", "$tag"]]),
                build_step("odoo_search_read", model=CONTACT, order="nam"),
                build_step("odoo_create", model=CONTACT, values={"nam": "x"}),
                build_button_step(ORDER, [1], "Confrim it"),
            ],
            id="field or button",
        ),
        pytest.param(
            "invalid_input",
            [
                build_step("odoo_read", model=TAG, ids="$tga"),
                build_step("odoo_create", model=TAG, values={"name": "$tag.nam"}),
                build_step("odoo_create", model=TAG, values={"name": "$5 off"}),
                build_step("odoo_create", model=ORDER, values={"partner_id": "$tag"}),
            ],
            id="reference",
        ),
        pytest.param(
            "forbidden",
            [
                build_step("odoo_read", model="ir.config_parameter", ids=[1]),
                build_step("odoo_write", model="res.users", ids=[1], values={"name": "$tag.name"}),
                build_step("odoo_read", model=CONTACT, ids=[1], context={"default_name": "x"}),
                build_button_step(ORDER, [1], "Confirm"),
            ],
            id="policy",
        ),
    ],
)
def test_invalid_step_fails_the_batch_before_the_first_step(start_agent, database, code, steps):
    agent = start_agent('deny = ["sale.order:action_confirm"]')
    calls = [lambda step=step: agent.odoo_batch(steps=[CREATE_TAG, step]) for step in steps]

    assert_all_fail(code, calls, '"failed_step": 1')
    assert database.search(TAG) == []


def test_failed_batch_reports_completed_steps_and_skips_the_rest(agent, fake_odoo, database):
    fake_odoo.reject_call("write", "The color is reserved")

    with expect_error("rejected", "The color is reserved") as error:
        agent.odoo_batch(steps=[CREATE_TAG, COLOR_TAG, build_step("odoo_unlink", model=TAG, ids="$tag")])

    assert error["failed_step"] == 1
    assert [step["ids"] for step in error["steps"]] == [database.search(TAG)]


def test_key_resumes_a_batch_at_the_failed_step(agent, fake_odoo, database):
    arguments = {"steps": [CREATE_TAG, COLOR_TAG], "idempotency_key": "k"}
    fake_odoo.reject_call("write", "The color is reserved")
    with expect_error("rejected"):
        agent.odoo_batch(**arguments)

    result = agent.odoo_batch(**arguments)

    assert agent.odoo_batch(**arguments) == result
    assert database.read_column(TAG, "color") == [3]
    assert (fake_odoo.count_calls("create"), fake_odoo.count_calls("write")) == (1, 2)


def test_undo_of_a_resumed_batch_reverts_both_attempts(agent, create_contacts, fake_odoo, database):
    contacts = create_contacts(1, function="CEO")
    arguments = {"steps": [CREATE_TAG, build_write_step(contacts)], "idempotency_key": "k"}
    fake_odoo.reject_call("write", "The record is locked")
    with expect_error("rejected"):
        agent.odoo_batch(**arguments)

    agent.odoo_undo(change=agent.odoo_batch(**arguments)["change"])

    assert database.search(TAG) == []
    assert database.search(CONTACT, ["function", "=", "CEO"]) == contacts


def test_step_with_a_lost_response_is_not_sent_again(agent, fake_odoo):
    fake_odoo.drop_response("write")

    for _ in range(2):
        with expect_error("outcome_unknown") as error:
            agent.odoo_batch(steps=[CREATE_TAG, COLOR_TAG], idempotency_key="k")
        assert error["failed_step"] == len(error["steps"]) == 1
    assert (fake_odoo.count_calls("create"), fake_odoo.count_calls("write")) == (1, 1)


def test_cancelled_batch_stops_between_steps_and_can_be_resumed(agent, start_agent, fake_odoo, database):
    no_wait_agent, steps = start_agent(mcp_wait_seconds=0.001), [CREATE_TAG, COLOR_TAG]
    gate = fake_odoo.block_call("create")
    job = no_wait_agent.odoo_batch(steps=steps)["job"]
    gate.wait_for_request()
    no_wait_agent.odoo_job(job=job, cancel=True)
    gate.release()

    status = agent.odoo_job(job=job)
    assert (status["status"], status["account"]["steps_done"]) == ("cancelled", 1)
    assert database.read_column(TAG, "color") == [0]

    agent.odoo_batch(steps=steps, idempotency_key=job)
    assert database.read_column(TAG, "color") == [3]


def test_step_context_overrides_the_batch_context(agent, create_contacts):
    [archived_contact] = create_contacts(1, ref="old", active=False)
    search = SEARCH_CONTACTS["arguments"]
    steps = [SEARCH_CONTACTS, build_step("odoo_search_read", **search, context={"active_test": True})]

    result = agent.odoo_batch(steps=steps, context={"active_test": False})
    assert [step["records"] for step in result["steps"]] == [[{"id": archived_contact}], []]


def test_each_step_counts_towards_the_rate_limit(start_agent):
    agent, steps = start_agent(mcp_rate_limit="5/hour"), [build_step("odoo_search_read", model=TAG)] * 3
    agent.odoo_batch(steps=steps)

    with expect_error("rate_limited"):
        agent.odoo_batch(steps=steps)


def test_each_step_has_an_audit_record(agent, database):
    with capture_logs() as events:
        agent.odoo_batch(steps=[CREATE_TAG, COLOR_TAG])

    records = [event for event in events if event["event"] == "call"]
    assert [record["tool"] for record in records] == ["odoo_create", "odoo_write", "odoo_batch"]
    assert records[0]["ids"] == records[1]["ids"] == database.search(TAG)


def test_keyed_batch_with_a_job_step_runs_once_if_it_is_sent_twice_at_once(start_agent, fake_odoo, database):
    agent, no_wait_agent = start_agent(), start_agent(mcp_wait_seconds=0.001)
    arguments = {"steps": [CREATE_TAG, build_step("odoo_job", job="k"), COLOR_TAG], "idempotency_key": "k"}
    gate = fake_odoo.block_call("write")

    with ThreadPoolExecutor() as executor:
        first_call = executor.submit(agent.odoo_batch, **arguments)
        gate.wait_for_request()
        assert no_wait_agent.odoo_batch(**arguments)["status"] == "running"
        gate.release()

    assert first_call.result()["status"] == "done"
    assert (fake_odoo.count_calls("create"), fake_odoo.count_calls("write")) == (1, 1)
