"""Tests the default policy and each role setting through tool calls."""

from hashlib import sha256

import pytest

from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, FIELDS, ORDER, TAG, USER
from tests.support.scenarios import build_step
from tests.support.service import AgentClient, assert_all_forbidden, assert_all_need_approval, expect_error

WRITE_METHODS = {"create", "write", "web_save_multi", "unlink", "action_confirm"}


@pytest.fixture
def contact(database):
    return database.create(CONTACT, name="Acme", email="sales@acme.example")


@pytest.fixture
def order(database, contact):
    return database.create(ORDER, name="S00042", partner_id=contact, access_token="s3cret")


@pytest.fixture
def list_writes(fake_odoo):
    """A function that returns the calls that could have changed data in Odoo."""
    return lambda: [call for call in fake_odoo.calls if call.method in WRITE_METHODS]


def test_default_policy_denies_reading_secret_models(agent, fake_odoo):
    model = "ir.mail_server"

    assert_all_forbidden(
        [
            lambda: agent.odoo_search_read(model=model),
            lambda: agent.data_export(model=model, format="csv"),
            lambda: agent.execute_kw(model, "search_read", []),
        ]
    )
    assert model not in {call.model for call in fake_odoo.calls}


def test_default_policy_denies_changing_users(agent, contact, fake_odoo, database, list_writes):
    user = fake_odoo.admin.id
    user_contact = database.read_field(USER, user, "partner_id")

    assert_all_forbidden(
        [
            lambda: agent.odoo_write(model=USER, ids=[user], values={"login": "other"}),
            lambda: agent.execute_kw(USER, "write", [user], {"login": "other"}),
            lambda: agent.odoo_write(model=CONTACT, ids=[contact], values={"user_ids": [{"login": "other"}]}),
            lambda: agent.odoo_write(model=CONTACT, ids=[user_contact], values={"email": "other@example.com"}),
        ]
    )
    assert list_writes() == []


def test_default_policy_denies_secret_fields(agent, order):
    assert "s3cret" not in str(agent.execute_kw(ORDER, "read", [order]))
    assert_all_forbidden(
        [
            lambda: agent.odoo_read(model=ORDER, ids=[order], fields=["access_token"]),
            lambda: agent.search_ids(ORDER, [["access_token", "=", "s3cret"]]),
            lambda: agent.odoo_write(model=ORDER, ids=[order], values={"access_token": "other"}),
        ],
        "open_fields",
    )


def test_default_policy_requires_approval_for_bank_accounts(agent, contact, database, list_writes):
    account = database.create(BANK_ACCOUNT, partner_id=contact, acc_number="IBAN-A")
    values = {"acc_number": "IBAN-B"}

    assert_all_need_approval(
        [
            lambda: agent.odoo_create(model=BANK_ACCOUNT, values={"partner_id": contact, **values}),
            lambda: agent.odoo_write(model=BANK_ACCOUNT, ids=[account], values=values),
            lambda: agent.odoo_unlink(model=BANK_ACCOUNT, ids=[account]),
            lambda: agent.odoo_write(model=CONTACT, ids=[contact], values={"bank_ids": [[0, 0, values]]}),
            lambda: agent.execute_kw(BANK_ACCOUNT, "write", [account], values),
        ]
    )
    assert list_writes() == []


def test_default_policy_requires_approval_for_the_company_contact(agent, fake_odoo):
    with expect_error("needs_approval", "res.company:write"):
        agent.odoo_write(model=CONTACT, ids=[fake_odoo.company_contact], values={"name": "Other Company"})


def test_open_removes_the_approval_only_for_its_action(start_agent, contact):
    agent = start_agent('open = ["res.partner.bank:create"]')

    result = agent.odoo_create(model=BANK_ACCOUNT, values={"partner_id": contact, "acc_number": "IBAN-A"})
    with expect_error("needs_approval"):
        agent.odoo_unlink(model=BANK_ACCOUNT, ids=result["ids"])


def test_open_fields_allows_a_secret_field(start_agent, order):
    agent = start_agent('open_fields = ["sale.order:access_token"]')

    assert agent.odoo_read(model=ORDER, ids=[order], fields=["access_token"])["records"][0]["access_token"] == "s3cret"


def test_deny_applies_to_every_tool_for_the_action(start_agent, contact, list_writes):
    agent, values = start_agent('deny = ["res.partner:write"]'), {"ref": "new"}

    assert_all_forbidden(
        [
            lambda: agent.odoo_write(model=CONTACT, ids=[contact], values=values),
            lambda: agent.odoo_write(model=CONTACT, ids=[contact], values=values, dry_run=True),
            lambda: agent.execute_kw(CONTACT, "write", [contact], values),
            lambda: agent.import_rows(CONTACT, [{"id": contact, **values}]),
            lambda: agent.odoo_batch(steps=[build_step("odoo_write", model=CONTACT, ids=[contact], values=values)]),
        ],
        "res.partner:write",
    )
    assert list_writes() == []
    assert agent.odoo_create(model=CONTACT, values={"name": "Other"})["ids"]


def test_deny_applies_to_a_button_by_method_name_and_by_label(start_agent, order, list_writes):
    agent = start_agent('deny = ["sale.order:action_*"]')

    assert_all_forbidden(
        [
            lambda: agent.odoo_call_method(model=ORDER, ids=[order], method="action_confirm"),
            lambda: agent.odoo_call_method(model=ORDER, ids=[order], method="Confirm"),
            lambda: agent.execute_kw(ORDER, "action_confirm", [order]),
        ]
    )
    assert list_writes() == []


def test_denied_model_is_not_listed_or_readable_through_a_relation(start_agent, order):
    agent = start_agent('deny = ["res.partner"]')

    assert list(agent.odoo_list_models()["models"]) == [ORDER]
    assert_all_forbidden(
        [
            lambda: agent.odoo_search_read(model=CONTACT),
            lambda: agent.odoo_read(model=ORDER, ids=[order], fields=["partner_id.email"]),
            lambda: agent.search_ids(ORDER, [["partner_id.email", "=", "sales@acme.example"]]),
        ]
    )


def test_deny_takes_precedence_over_open_and_ask(start_agent, contact):
    agent = start_agent("\n".join(f'{key} = ["res.partner.bank:create"]' for key in ("deny", "open", "ask")))

    with expect_error("forbidden", "deny"):
        agent.odoo_create(model=BANK_ACCOUNT, values={"partner_id": contact, "acc_number": "IBAN-A"})


def test_allow_denies_everything_that_it_does_not_list(start_agent):
    agent = start_agent('allow = ["res.partner.category:read", "res.partner.category:create"]')

    ids = agent.odoo_create(model=TAG, values={"name": "Gold"})["ids"]
    assert_all_forbidden(
        [lambda: agent.odoo_unlink(model=TAG, ids=ids), lambda: agent.odoo_search_read(model=CONTACT)], "allow"
    )


def test_ask_requires_approval_only_for_the_listed_actions(start_agent, contact, order, database):
    agent = start_agent('ask = ["sale.order:action_confirm", "res.partner:import"]')

    agent.odoo_write(model=ORDER, ids=[order], values={"client_order_ref": "PO-7"})
    agent.odoo_create(model=CONTACT, values={"name": "Other"})
    assert_all_need_approval(
        [
            lambda: agent.odoo_call_method(model=ORDER, ids=[order], method="Confirm"),
            lambda: agent.execute_kw(ORDER, "action_confirm", [order]),
            lambda: agent.import_rows(CONTACT, [{"name": "Imported"}]),
        ]
    )
    assert database.read_column(ORDER, "state", ["client_order_ref", "=", "PO-7"]) == ["draft"]


def test_ask_does_not_allow_what_the_default_policy_denies(start_agent, fake_odoo):
    with expect_error("forbidden"):
        start_agent('ask = ["*"]').odoo_write(model=USER, ids=[fake_odoo.admin.id], values={"login": "other"})


def test_max_records_limits_changes_to_existing_records(start_agent, create_contacts):
    agent, contacts = start_agent("max_records = 2"), create_contacts(3)

    agent.odoo_write(model=CONTACT, ids=contacts[:2], values={"ref": "first"})
    assert_all_need_approval(
        [
            lambda: agent.odoo_write(model=CONTACT, ids=contacts, values={"ref": "second"}),
            lambda: agent.odoo_write(model=CONTACT, domain=[["id", "in", contacts]], values={"ref": "second"}),
            lambda: agent.odoo_unlink(model=CONTACT, ids=contacts),
        ],
        "max_records",
    )


def test_max_records_does_not_limit_new_records(start_agent):
    agent = start_agent("max_records = 2")

    assert len(agent.odoo_create(model=TAG, records=[{"name": "Gold"}] * 3)["ids"]) == 3
    assert agent.import_rows(TAG, [{"name": f"Tag {index}"} for index in range(3)])["created"] == 3


@pytest.mark.parametrize("options", [{"rules": "read_only = true"}, {"mcp_read_only": True}], ids=["role", "setting"])
def test_read_only_caller_can_only_read(start_agent, contact, order, list_writes, options):
    agent = start_agent(**options)

    assert agent.search_ids(ORDER, []) == agent.execute_kw(ORDER, "search", []) == [order]
    assert_all_forbidden(
        [
            lambda: agent.odoo_create(model=TAG, values={"name": "Gold"}),
            lambda: agent.odoo_unlink(model=CONTACT, ids=[contact]),
            lambda: agent.execute_kw(ORDER, "action_confirm", [order]),
            lambda: agent.import_rows(TAG, [{"name": "Gold"}]),
            lambda: agent.odoo_batch(steps=[build_step("odoo_unlink", model=CONTACT, ids=[contact])]),
        ]
    )
    assert list_writes() == []


def test_hidden_field_is_omitted_from_default_results(start_agent, contact):
    agent = start_agent('hidden_fields = ["res.partner:email"]')

    results = [
        agent.odoo_read(model=CONTACT, ids=[contact]),
        agent.odoo_search_read(model=CONTACT),
        agent.execute_kw(CONTACT, "read", [contact]),
        agent.data_export(model=CONTACT, format="csv")["content"],
    ]
    assert all("Acme" in str(result) and "sales@acme.example" not in str(result) for result in results), results


def test_hidden_field_cannot_be_read_searched_sorted_or_written(start_agent, contact, order, list_writes):
    agent = start_agent('hidden_fields = ["res.partner:email"]')

    assert_all_forbidden(
        [
            lambda: agent.odoo_read(model=CONTACT, ids=[contact], fields=["email"]),
            lambda: agent.odoo_read(model=ORDER, ids=[order], fields=["partner_id.email"]),
            lambda: agent.search_ids(CONTACT, [["email", "ilike", "sales"]]),
            lambda: agent.odoo_search_read(model=CONTACT, order="email"),
            lambda: agent.odoo_aggregate(model=CONTACT, group_by=["email"]),
            lambda: agent.odoo_write(model=CONTACT, ids=[contact], values={"email": "other@example.com"}),
        ],
        "hidden_fields",
    )
    assert list_writes() == []


def test_context_key_is_forwarded_only_if_the_role_lists_it(start_agent, fake_odoo):
    agent = start_agent('context_keys = ["website_id"]')

    agent.odoo_search_read(model=TAG, context={"website_id": 7})
    assert fake_odoo.calls[-1].context["website_id"] == 7
    with expect_error("forbidden", "context_keys"):
        agent.odoo_search_read(model=TAG, context={"tracking_disable": True})


def test_named_token_has_its_own_role(start_agent, transport, database):
    rules = f'[tokens.analyst]\nrole = "read_only"\nsha256 = "{sha256(b"analyst-token").hexdigest()}"'
    default_agent = start_agent(rules, mcp_token="default-token")
    analyst_agent = AgentClient(default_agent.url, "analyst-token", transport=transport)

    ids = default_agent.odoo_create(model=TAG, values={"name": "Gold"})["ids"]
    with expect_error("forbidden"):
        analyst_agent.odoo_unlink(model=TAG, ids=ids)
    assert analyst_agent.search_ids(TAG, []) == ids


def test_user_has_the_role_of_their_login(start_agent, transport, fake_odoo):
    url = start_agent('[users]\nAnn = "read_only"', mcp_accept_odoo_keys=True).url
    ann, ben = (
        AgentClient(url, f"{user.login}:{user.api_key}", transport=transport)
        for user in map(fake_odoo.create_user, ("ann", "ben"))
    )

    ben.odoo_create(model=TAG, values={"name": "Gold"})
    with expect_error("forbidden"):
        ann.odoo_create(model=TAG, values={"name": "Silver"})
    assert [call.login for call in fake_odoo.calls if call.method == "create"] == ["ben"]


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("download_url", {"depends": ["access_token"]}), ("code", {"related": "partner_id.signup_token"})],
)
def test_field_that_contains_a_secret_field_is_secret(start_agent, order, monkeypatch, name, attributes):
    monkeypatch.setitem(FIELDS[ORDER], name, FIELDS[ORDER]["name"] | attributes)

    with expect_error("forbidden", f"{ORDER}:{name}"):
        start_agent('open_fields = ["*:*"]').odoo_read(model=ORDER, ids=[order], fields=[name])
    assert start_agent(f'open_fields = ["{ORDER}:{name}"]').odoo_read(model=ORDER, ids=[order], fields=[name])
