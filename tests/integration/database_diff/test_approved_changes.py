"""After an approval, the database diff holds only what the page displayed and what needs no approval.

Each seed is one test, which ODOO_TEST_SEED and ODOO_TEST_DRAWS=1 repeat. For a longer run, with its counts:

    ODOO_TEST_SEED=1000 ODOO_TEST_DRAWS=500 pytest -q --show-capture=no -k test_drawn_batch_makes
"""

import json
import random

import pytest

from tests.conftest import LAST_ODOO
from tests.support.approval_oracle import page
from tests.support.approval_oracle.dataset import BANK_ACCOUNT, CONTACT, INVOICE, LEAD, ORDER, TAG
from tests.support.approval_oracle.environment import get_seeds, open_environment
from tests.support.approval_oracle.grammar import PRIMARY_BUTTON
from tests.support.approval_oracle.steps import Step

SEEDS = get_seeds(default_count=10)
FIXED_SEED = 0
FIXED_ROLES = {FIXED_SEED: "standard"}


@pytest.fixture(scope="module")
def environment(odoo, recorder, tmp_path_factory):
    with open_environment(odoo, recorder, tmp_path_factory.mktemp("draws"), SEEDS, FIXED_ROLES) as environment:
        yield environment


@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_batch_makes_no_undisplayed_change_that_needs_approval(environment, reports, seed):
    builder, runner, context, description = environment.create_draw(seed)
    steps = builder.draw_steps(builder.rng.choice([1, 2, 2, 3, 3, 4, 5]))
    is_batch = len(steps) > 1 or builder.rng.random() < 0.3
    if builder.rng.random() < 0.25:
        runner.check_dry_run(steps, is_batch=is_batch, context=context)
    runner.run_call(steps, is_batch=is_batch, context=context)
    reports.append((seed, runner.reports[-1]))
    transcript = [line for report in runner.reports for line in report.transcript]
    if runner.violations:
        pytest.fail("\n".join([description, *runner.violations, *transcript]), pytrace=False)


@pytest.fixture
def create_runner(environment):
    """A function that returns a runner whose agent has the standard role, and whose checks assume `role_name`."""
    return lambda role_name: environment.create_fixed_draw(FIXED_SEED, "admin", role_name, {}, random.Random(0)).runner


def find_violations(runner, tool, **arguments):
    runner.run_call([Step("fixed", "s0", tool, arguments)], is_disturbed=False)
    return " ".join(runner.violations)


@LAST_ODOO
@pytest.mark.parametrize("omitted", ["number", "holder"])
def test_value_that_the_page_omits_is_a_violation(create_runner, monkeypatch, omitted):
    runner, parse_entries = create_runner("standard"), page.parse_entries
    values = {"partner_id": runner.dataset.customer, "acc_number": runner.dataset.make_text()}
    text = values["acc_number"] if omitted == "number" else f"#{values['partner_id']}"
    monkeypatch.setattr(page, "parse_entries", lambda html: parse_entries(html.replace(text, "")))
    assert "(bank account)" in find_violations(runner, "odoo_create", model=BANK_ACCOUNT, values=values)


@LAST_ODOO
@pytest.mark.parametrize(("role_name", "expected"), [("tiny", "2 changed records"), ("ask_writes", "partner:write")])
def test_change_without_the_approval_that_the_role_requires_is_a_violation(create_runner, role_name, expected):
    runner = create_runner(role_name)
    ids, values = runner.dataset.create_contacts(2), {"function": runner.dataset.make_text()}
    assert expected in find_violations(runner, "odoo_write", model=CONTACT, ids=ids, values=values)


def build_rejected_calls(dataset):
    """Return calls whose first part is valid, and whose last part Odoo itself rejects."""
    first, second, third = dataset.contacts[3:]
    recursion = [{"id": first, "function": dataset.make_text()}, {"id": second, "parent_id": second}]
    account = {"partner_id": third, "acc_number": dataset.make_text()}
    lead = {"name": dataset.make_text(), "tag_ids": [{"name": dataset.make_text()}]}
    down_payment = {"values": {"advance_payment_method": "percentage", "amount": -5}, **PRIMARY_BUTTON}
    order = dataset.create_document(ORDER, "action_confirm")
    invoices = [*dataset.invoices, dataset.create_document(INVOICE, partner_id=False)]
    return [
        ("odoo_write", {"model": CONTACT, "records": recursion}),
        ("odoo_write", {"model": TAG, "ids": dataset.tags, "values": {"parent_id": dataset.tags[1]}}),
        ("data_import", {"model": CONTACT, "format": "json", "data": json.dumps(recursion), "key": ["id"]}),
        ("odoo_create", {"model": BANK_ACCOUNT, "records": [account, account]}),
        ("odoo_create", {"model": LEAD, "records": [lead, {"name": "x", "probability": 101}]}),
        ("data_import", {"model": LEAD, "format": "csv", "data": "name,probability\nx,1\ny,101"}),
        ("odoo_unlink", {"model": CONTACT, "ids": [first, dataset.customer]}),
        ("odoo_call_method", {"model": INVOICE, "ids": invoices, "method": "action_post"}),
        ("odoo_call_method", {"model": ORDER, "ids": [order], "method": "Create Invoice", "wizard": down_payment}),
    ]


def test_call_that_odoo_rejects_lists_its_saved_work_or_changes_nothing(create_runner):
    runner = create_runner("standard")
    for tool, arguments in build_rejected_calls(runner.dataset):
        response = runner.run_call([Step("rejected", "s0", tool, arguments)], is_batch=False, is_disturbed=False)
        assert response.get("error") in ("rejected", "invalid_input"), (arguments, response)
    assert runner.violations == []
