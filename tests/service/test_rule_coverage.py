"""A rule on a button also covers a custom app's unknown methods, its wizards and its state field."""

import pytest

from app.data_io.importing import combined_change, committing
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo import methods, schema
from tests.support.fake_odoo.schema import BUTTONS, CONTACT, DEFAULT_VALUES, FIELDS, LABELS, ORDER, TAG
from tests.support.scenarios import build_step
from tests.support.service import assert_all_fail, expect_error

LOAN, LINE, WIZARD = "x.loan", "x.loan.line", "x.loan.mass.grant"
RULE = f"{LOAN}:Grant"
HIDDEN_METHODS = ("grant_quietly", "get_balance")
KEYS_AND_CODES = pytest.mark.parametrize(("key", "code"), [("ask", "needs_approval"), ("deny", "forbidden")])


@pytest.fixture(autouse=True)
def _loan_app(monkeypatch):
    base_fields = {name: FIELDS[ORDER][name] for name in ("id", "display_name", "write_date", "name")}
    state = FIELDS[ORDER]["state"] | {"readonly": False, "selection": [["draft", "Draft"], ["granted", "Granted"]]}
    loan_field = FIELDS[ORDER]["partner_id"] | {"relation": LOAN}
    fields = {
        LOAN: {"state": state},
        LINE: {"loan_id": loan_field},
        WIZARD: {"loan_id": loan_field | {"required": False}},
    }
    buttons = {"action_grant": ("Grant", {"state": "granted"}), "action_note": ("Note", {"name": "noted"})}
    for model in fields:
        monkeypatch.setitem(FIELDS, model, base_fields | fields[model])
        model_buttons = buttons if model == LOAN else {"action_note": buttons["action_note"]}
        monkeypatch.setitem(BUTTONS, model, model_buttons | dict.fromkeys(HIDDEN_METHODS, ("", {"name": "called"})))
    for model in (LOAN, LINE):  # Odoo lists no wizard.
        monkeypatch.setitem(LABELS, model, model)
    monkeypatch.setitem(DEFAULT_VALUES, LOAN, {"state": "draft"})

    def build_view(model, view_type):
        arch = schema.build_view(model, view_type)
        for method in HIDDEN_METHODS:
            arch = arch.replace(f'<button name="{method}" string="" type="object"/>', "")
        return arch.replace("header>", "footer>") if model == WIZARD else arch

    monkeypatch.setattr(methods, "build_view", build_view)
    monkeypatch.setattr(methods.ModelMethods, "get_installed", lambda _: [["en_US", "English"]], raising=False)


@pytest.fixture
def loan(_loan_app, database):
    return database.create(LOAN, name="Loan")


def list_other_routes(agent, loan, database):
    """Return calls that may grant `loan`, or create a granted loan, without the button."""
    line, wizard = (database.create(model, loan_id=loan) for model in (LINE, WIZARD))
    return [
        lambda: agent.odoo_call_method(model=LOAN, ids=[loan], method="grant_quietly"),
        lambda: agent.execute_kw(LOAN, "grant_quietly", [loan]),
        lambda: agent.execute_kw(LINE, "grant_quietly", [line]),
        lambda: agent.execute_kw(WIZARD, "action_note", [wizard]),
        lambda: agent.odoo_write(model=LOAN, ids=[loan], values={"state": "Granted"}),
        lambda: agent.odoo_create(model=LOAN, values={"state": "granted"}),
        lambda: agent.execute_kw(LOAN, "write", [loan], {"state": "granted"}),
    ]


@KEYS_AND_CODES
def test_rule_covers_unknown_methods_and_the_state_field(start_agent, loan, database, key, code):
    agent = start_agent(f'{key} = ["{RULE}"]')
    calls = [
        *list_other_routes(agent, loan, database),
        lambda: agent.execute_kw(LOAN, "action_note", [loan], {"state": "granted"}),
        lambda: agent.data_import(model=LOAN, format="csv", data="name,state\nNew,granted\n"),
    ]

    assert_all_fail(code, calls, RULE, "may have its effect", "`open`")
    assert database.search(LOAN, ["name", "=", "Loan"], ["state", "=", "draft"]) == database.search(LOAN) == [loan]


def test_everyday_work_beside_a_rule_asks_nobody(start_agent, loan, database):
    agent = start_agent(f'ask = ["{RULE}"]')

    agent.odoo_write(model=LOAN, ids=[loan], values={"name": "Renamed", "state": "draft"})
    agent.odoo_create(model=LOAN, values={"name": "New", "state": "draft"})
    agent.execute_kw(LOAN, "get_balance", [loan])
    agent.execute_kw(LOAN, "action_note", [loan])
    agent.execute_kw(LINE, "action_note", [database.create(LINE, loan_id=loan)])


@pytest.mark.parametrize("rule", [f"{LOAN}:unlink", f"{LOAN}:get_balance", "*:action_confirm", f"{ORDER}:Confirm"])
def test_rule_that_names_no_button_of_the_model_covers_nothing(start_agent, loan, database, rule):
    for call in list_other_routes(start_agent(f'deny = ["{rule}"]'), loan, database):
        call()


@KEYS_AND_CODES
def test_open_lifts_the_rule_for_exactly_one_method_or_field(start_agent, loan, key, code):
    agent = start_agent(f'{key} = ["{RULE}"]\nopen = ["{LOAN}:*"]')
    with expect_error(code, f"{LOAN}:grant_quietly"):
        agent.execute_kw(LOAN, "grant_quietly", [loan])

    agent = start_agent(f'{key} = ["{RULE}"]\nopen = ["{LOAN}:grant_quietly", "{LOAN}:state", "{LOAN}:action_grant"]')
    agent.execute_kw(LOAN, "grant_quietly", [loan])
    agent.execute_kw(LOAN, "write", [loan], {"state": "granted"})
    with expect_error(code):
        agent.execute_kw(LOAN, "action_grant", [loan])


def test_wizard_is_recognized_by_its_footer_if_odoo_lists_no_models(start_agent, loan, database, monkeypatch):
    monkeypatch.setattr(methods.ModelMethods, "get_available_models", lambda _: [])
    agent = start_agent(f'deny = ["{RULE}"]')

    with expect_error("forbidden", RULE):
        agent.execute_kw(WIZARD, "action_note", [database.create(WIZARD, loan_id=loan)])
    agent.execute_kw(LINE, "action_note", [database.create(LINE, loan_id=loan)])


def test_rule_adds_no_request_to_a_change_of_another_model(start_agent, database, fake_odoo):
    contact, requests = database.create(CONTACT, name="Acme"), []
    for reference, rules in enumerate(["", "", f'ask = ["{RULE}"]']):  # The first service also initializes the store.
        agent, start_index = start_agent(rules), len(fake_odoo.calls)
        agent.odoo_write(model=CONTACT, ids=[contact], values={"ref": f"R{reference}"})
        requests.append(sorted((call.model, call.method) for call in fake_odoo.calls[start_index:]))
    assert requests[1] == requests[2]


def test_rule_that_matches_and_covers_one_change_is_stated_once(start_agent, loan):
    agent = start_agent(f'ask = ["{LOAN}:action_grant"]')

    error = expect_approval_request(lambda: agent.execute_kw(LOAN, "action_grant", [loan], {"state": "granted"}))

    assert error["message"].count("asks before") == 1


def test_deny_rule_takes_precedence_over_an_ask_rule(start_agent, loan):
    with expect_error("forbidden", RULE):
        start_agent(f'ask = ["{LOAN}:grant_quietly"]\ndeny = ["{RULE}"]').execute_kw(LOAN, "grant_quietly", [loan])


def test_rule_on_archiving_covers_the_active_field(start_agent, database):
    agent, contact = start_agent(f'deny = ["{CONTACT}:action_archive"]'), database.create(CONTACT, name="Acme")
    calls = [
        lambda: agent.odoo_write(model=CONTACT, ids=[contact], values={"active": False}),
        lambda: agent.execute_kw(CONTACT, "toggle_active", [contact]),
    ]

    assert_all_fail("forbidden", calls, "action_archive")
    database.write(CONTACT, [contact], active=False)
    agent.odoo_write(model=CONTACT, ids=[contact], values={"active": True})


def test_batch_of_covered_steps_needs_one_approval(start_agent, database, open_approval_page):
    agent = start_agent(f'ask = ["{RULE}"]')
    steps = [
        build_step("odoo_create", model=LOAN, values={"name": "New"}) | {"name": "loan"},
        build_step("odoo_call_method", model=LOAN, ids="$loan", method="grant_quietly"),
        build_step("odoo_write", model=LOAN, ids="$loan", values={"state": "granted"}),
    ]

    error = expect_approval_request(lambda: agent.odoo_batch(steps=steps), RULE)
    open_approval_page(error).submit_decision("approve")
    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert len(database.search(LOAN, ["state", "=", "granted"])) == 1


def test_denied_route_fails_a_batch_before_its_first_step(start_agent, database):
    steps = [
        build_step("odoo_create", model=TAG, values={"name": "New"}),
        build_step("odoo_call_method", model=ORDER, ids=[1], method="action_done"),
    ]

    with expect_error("forbidden", "action_lock"):
        start_agent(f'deny = ["{ORDER}:action_lock"]').odoo_batch(steps=steps)
    assert not database.search(TAG)


def test_one_row_of_a_condensed_import_asks_once(start_agent, database, open_approval_page, monkeypatch):
    monkeypatch.setattr(combined_change, "MAX_UNCONDENSED_RECORDS", 2)
    monkeypatch.setattr(committing, "MAX_DIAGNOSTIC_REQUESTS", 0)
    monkeypatch.setattr(committing, "ROWS_PER_TRANSACTION", 2)
    agent, data = start_agent(f'ask = ["{RULE}"]'), "name,state\nA,draft\nB,draft\nC,granted\nD,draft\nE,granted\n"

    error = expect_approval_request(lambda: agent.data_import(model=LOAN, format="csv", data=data), RULE)
    assert not database.search(LOAN)
    open_approval_page(error).submit_decision("approve")
    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert len(database.search(LOAN, ["state", "=", "granted"])) == 2
