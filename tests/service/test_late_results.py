"""The result of a write that timed out answers a retry, but not an identical call that is meant as a new change."""

import pytest

from tests.support.fake_odoo.schema import TAG
from tests.support.service import ToolCallError, expect_error, wait_until


@pytest.fixture
def tag(database):
    return database.create(TAG, name="Silver", color=1)


@pytest.fixture
def write_color(agent, tag):
    return lambda color, **arguments: agent.odoo_write(model=TAG, ids=[tag], values={"color": color}, **arguments)


@pytest.fixture
def late_job(start_agent, fake_odoo, tag):
    """The id of a job that wrote the colour 2, and that Odoo responded to after the timeout."""
    blocker = fake_odoo.block_call("write")
    with expect_error("outcome_unknown") as error:
        start_agent(odoo_timeout=1).odoo_write(model=TAG, ids=[tag], values={"color": 2})
    blocker.release()
    return error["job"]


@pytest.mark.usefixtures("late_job")
def test_identical_write_runs_after_a_retry_has_received_the_late_result(write_color, database):
    def try_write():
        try:
            return write_color(2)
        except ToolCallError:  # The job has not yet stored Odoo's response.
            return None

    assert wait_until(try_write)["changes"][0]["before"] == {"color": 1}
    write_color(3)
    write_color(2)
    assert database.read_column(TAG, "color") == [2]


def test_advice_for_a_lost_response_names_the_key(write_color, fake_odoo):
    fake_odoo.drop_response("write")
    with expect_error("outcome_unknown", "with a new idempotency_key"):
        write_color(2, idempotency_key="k")


def test_identical_write_runs_after_odoo_job_has_returned_the_late_result(agent, late_job, write_color, database):
    assert agent.odoo_job(job=late_job)["status"] == "done"

    write_color(3)
    write_color(2)
    assert database.read_column(TAG, "color") == [2]
