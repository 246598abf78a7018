"""Rules that name a button by its label, and buttons that the user's view lacks."""

import pytest

from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo import methods, schema
from tests.support.fake_odoo.schema import BUTTONS, CONTACT, ORDER
from tests.support.scenarios import build_step
from tests.support.service import assert_all_fail, assert_all_forbidden, assert_all_need_approval, expect_error

# The user's groups hide these methods' buttons. `action_lock` is Odoo's, and the other is a custom addon's.
HIDDEN_METHODS = ("action_lock", "action_release")


@pytest.fixture(autouse=True)
def _order_buttons(monkeypatch):
    buttons = {
        "action_send": ("Send by Email", {"client_order_ref": "sent"}),
        "action_resend": ("Send by Email", {"client_order_ref": "resent"}),
        "action_note": ("Add Note", {"client_order_ref": "note"}),
        **dict.fromkeys(HIDDEN_METHODS, ("", {"client_order_ref": "hidden"})),
    }
    monkeypatch.setitem(BUTTONS, ORDER, BUTTONS[ORDER] | buttons)

    def build_view(model, view_type):
        arch = schema.build_view(model, view_type)
        for method in HIDDEN_METHODS:
            arch = arch.replace(f'<button name="{method}" string="" type="object"/>', "")
        return arch

    monkeypatch.setattr(methods, "build_view", build_view)
    monkeypatch.setattr(methods.ModelMethods, "get_installed", lambda _: [["en_US", "English"]], raising=False)


@pytest.fixture
def order(database):
    return database.create(ORDER, name="S00042", partner_id=database.create(CONTACT, name="Acme"))


@pytest.fixture
def start_user_agent(start_agent, fake_odoo):
    """A function like `start_agent`, for a user who is not an administrator."""
    user = fake_odoo.create_user("ann", denied=["base.group_system"])
    return lambda rules="": start_agent(rules, user)


def list_presses(agent, order, method):
    """Return a call for each route by which `method` can be pressed."""
    arguments = {"model": ORDER, "ids": [order], "method": method}
    return [
        lambda: agent.odoo_call_method(**arguments),
        lambda: agent.odoo_batch(steps=[build_step("odoo_call_method", **arguments)]),
        lambda: agent.execute_kw(ORDER, method, [order]),
        lambda: agent.odoo_batch(steps=[build_step("odoo_execute_kw", model=ORDER, method=method, args=[[order]])]),
    ]


@pytest.mark.parametrize("rule", ["sale.order:Confirm", "sale.order:confirm", "sale.*:CONFIRM", "*:Conf*"])
@pytest.mark.parametrize(("key", "code"), [("ask", "needs_approval"), ("deny", "forbidden")])
def test_label_rule_holds_on_every_route(start_user_agent, order, database, key, code, rule):
    agent = start_user_agent(f'{key} = ["{rule}"]')

    assert_all_fail(code, [*list_presses(agent, order, "action_confirm"), *list_presses(agent, order, "Confirm")[:2]])
    assert database.read_field(ORDER, order, "state") == "draft"
    agent.odoo_call_method(model=ORDER, ids=[order], method="action_note")


def test_approved_batch_presses_the_labelled_button_after_one_approval(
    start_agent, order, database, open_approval_page
):
    agent = start_agent('ask = ["sale.order:Confirm"]')
    steps = [build_step("odoo_call_method", model=ORDER, ids=[order], method=name) for name in ("Add Note", "Confirm")]

    error = expect_approval_request(lambda: agent.odoo_batch(steps=steps))
    assert not database.read_field(ORDER, order, "client_order_ref")
    open_approval_page(error).submit_decision("approve")
    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert database.read_field(ORDER, order, "state") == "sale"


def test_label_rule_covers_every_button_with_that_label(start_user_agent, order):
    agent = start_user_agent('deny = ["sale.order:send by email"]')
    assert_all_forbidden([*list_presses(agent, order, "action_send"), *list_presses(agent, order, "action_resend")])


def test_allow_by_label_allows_only_that_button(start_user_agent, order, fake_odoo):
    agent = start_user_agent('allow = ["*:read", "sale.order:Add Note"]')

    for press in list_presses(agent, order, "action_note"):
        press()
    assert fake_odoo.count_calls("action_note") == 4
    assert_all_forbidden(list_presses(agent, order, "action_confirm"))


def test_open_by_label_opens_the_method(start_user_agent, order, monkeypatch):
    monkeypatch.setitem(BUTTONS[ORDER], "action_preview", ("Preview", {}))

    assert_all_forbidden(list_presses(start_user_agent(), order, "action_preview"))
    for press in list_presses(start_user_agent('open = ["sale.order:Preview"]'), order, "action_preview"):
        press()


@pytest.mark.parametrize(("label", "method"), [("Lock", "action_lock"), ("Release Order", "action_release")])
def test_label_rule_covers_a_button_that_the_users_view_lacks(start_user_agent, order, database, label, method):
    database.write(ORDER, [order], state="sale")

    assert_all_forbidden(list_presses(start_user_agent(f'deny = ["sale.order:{label}"]'), order, method))
    agent = start_user_agent(f'ask = ["sale.order:{label}"]')
    assert_all_need_approval(list_presses(agent, order, method))
    agent.odoo_call_method(model=ORDER, ids=[order], method="Add Note")


@pytest.mark.parametrize(("key", "code"), [("ask", "needs_approval"), ("deny", "forbidden")])
def test_rule_on_a_generic_method_holds(start_agent, database, key, code):
    agent, contact = start_agent(f'{key} = ["res.partner:action_archive"]'), database.create(CONTACT, name="Acme")

    with expect_error(code):
        agent.execute_kw(CONTACT, "action_archive", [contact])
    agent.odoo_write(model=CONTACT, ids=[contact], values={"ref": "new"})


def test_hidden_button_gets_the_state_check(start_user_agent, order, database, fake_odoo):
    presses = list_presses(start_user_agent(), order, "action_lock")

    assert_all_fail("rejected", presses, "Lock", "draft")
    assert not fake_odoo.count_calls("action_lock")
    database.write(ORDER, [order], state="sale")
    for press in presses:
        press()


def test_label_rule_adds_no_request_to_a_read(start_agent, order, fake_odoo):
    start_agent('ask = ["sale.order:Confirm"]').odoo_read(model=ORDER, ids=[order], fields=["name"])
    assert not fake_odoo.count_calls("get_views")
