"""A call with an `idempotency_key` changes Odoo at most once."""

import pytest

from tests.support.fake_odoo.schema import CONTACT, ORDER, TAG
from tests.support.service import expect_error


def create_tag(agent, name="Gold", **arguments):
    return agent.odoo_create(model=TAG, values={"name": name}, **arguments)


def test_repeated_key_replays_the_result(agent, database):
    result = create_tag(agent, idempotency_key="k")

    assert create_tag(agent, idempotency_key="k") == result
    assert database.search(TAG) == result["ids"]


def test_repeated_call_without_a_key_runs_again(agent, database):
    create_tag(agent)
    create_tag(agent)

    assert database.read_column(TAG, "name") == ["Gold", "Gold"]


def test_same_arguments_with_another_key_run_again(agent, database):
    create_tag(agent, idempotency_key="first")
    create_tag(agent, idempotency_key="second")

    assert database.read_column(TAG, "name") == ["Gold", "Gold"]


def test_key_with_other_arguments_is_rejected(agent, database):
    create_tag(agent, idempotency_key="k")

    with expect_error("invalid_input", "idempotency_key"):
        create_tag(agent, "Silver", idempotency_key="k")
    assert database.read_column(TAG, "name") == ["Gold"]


def test_key_is_replayed_on_another_replica(start_agent, database):
    result = create_tag(start_agent(), idempotency_key="k")

    assert create_tag(start_agent(), idempotency_key="k") == result
    assert database.search(TAG) == result["ids"]


def test_key_is_scoped_to_the_odoo_user(start_agent, fake_odoo, database):
    create_tag(start_agent(), idempotency_key="k")
    create_tag(start_agent(user=fake_odoo.create_user("ann")), idempotency_key="k")

    assert database.read_column(TAG, "name") == ["Gold", "Gold"]


def test_concurrent_calls_with_one_key_run_once(thread_pool, start_agent, database):
    agents = [start_agent(), start_agent()]

    results = list(thread_pool.map(lambda agent: create_tag(agent, idempotency_key="k"), agents * 3))

    assert results == [results[0]] * 6
    assert database.search(TAG) == results[0]["ids"]


def test_write_delete_button_and_import_are_each_sent_once(agent, fake_odoo, database, create_contacts):
    contact, obsolete_contact = create_contacts(2)
    order = database.create(ORDER, partner_id=contact)
    calls = {
        "write": ("odoo_write", {"model": CONTACT, "ids": [contact], "values": {"ref": "new"}}),
        "unlink": ("odoo_unlink", {"model": CONTACT, "ids": [obsolete_contact]}),
        "action_confirm": ("odoo_call_method", {"model": ORDER, "ids": [order], "method": "Confirm"}),
        "create": ("data_import", {"model": TAG, "format": "csv", "data": "name\nGold"}),
    }

    for method, (tool, arguments) in calls.items():
        raw_arguments = {"arguments": {**arguments, "idempotency_key": tool}}
        assert agent.call_tool(tool, raw_arguments) == agent.call_tool(tool, raw_arguments)
        assert fake_odoo.count_calls(method) == 1, method


def test_dry_run_does_not_use_the_key(agent, database):
    create_tag(agent, idempotency_key="k", dry_run=True)
    assert database.search(TAG) == []

    result = create_tag(agent, idempotency_key="k")
    assert database.search(TAG) == result["ids"]


def test_key_can_be_reused_after_odoo_rejects_the_call(agent, fake_odoo, database):
    fake_odoo.reject_call("create", "The name is reserved")
    with expect_error("rejected", "The name is reserved"):
        create_tag(agent, idempotency_key="k")

    create_tag(agent, "Silver", idempotency_key="k")
    assert database.read_column(TAG, "name") == ["Silver"]


@pytest.mark.parametrize(
    ("arguments", "attempt_count"), [({}, 1), ({"idempotency_key": "k"}, 2)], ids=["no key", "key"]
)
def test_write_with_a_lost_response_is_not_sent_again(agent, fake_odoo, database, arguments, attempt_count):
    fake_odoo.drop_response("create")

    for _ in range(attempt_count):
        with expect_error("outcome_unknown"):
            create_tag(agent, **arguments)
    assert database.read_column(TAG, "name") == ["Gold"]


def test_read_with_a_lost_response_is_retried(agent, fake_odoo, database):
    tag = database.create(TAG, name="Gold")
    fake_odoo.drop_response("web_search_read")

    assert agent.search_ids(TAG, []) == [tag]
    assert fake_odoo.count_calls("web_search_read") == 2
