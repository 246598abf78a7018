"""Planning a change, and authorizing it against the policy."""

import ast
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.changes.authorization import check_change_allowed, find_approval_reasons
from app.changes.change import Change, ChangeKind, FieldRestriction, RecordChange
from app.changes.condensing import condense_record_changes
from app.changes.intents import RecordValues, SaveIntent
from app.changes.record_input import apply_commands
from app.changes.transactions import build_request
from app.context.journal import ChangeJournal, format_ranges, parse_ranges
from app.errors import ForbiddenError, InvalidInputError
from app.odoo.channels import RpcRequest
from app.odoo.saving import parse_returned_ids
from app.policy import Policy
from app.schema.fields import load_model
from app.write_path.plan import plan_change
from tests.support.models import run_with_models
from tests.support.odoo import ROOT

ORDER = {"kind": "Sale", "moment": "2027-07-15T12:00:00+02:00", "line_ids": [{"quantity": "2"}]}


def plan_orders(*records, **rules):
    async def plan_save(ctx):
        return await plan_change(
            ctx,
            SaveIntent(
                await load_model(ctx, "shop.order"), [RecordValues([], values) for values in records], use_form=False
            ),
        )

    return run_with_models(plan_save, **rules)


def test_plan_has_raw_values_and_a_record_change_for_each_line():
    [record_change] = plan_orders(ORDER).record_changes
    assert record_change.after == {
        "kind": "out",
        "moment": "2027-07-15 10:00:00",
        "line_ids": [[0, 0, {"quantity": 2}]],
    }
    assert [(node.model, node.action) for node in record_change.iter_tree()] == [
        ("shop.order", "create"),
        ("shop.line", "create"),
    ]


def test_deserialized_change_builds_the_same_request():
    change, codec = plan_orders(ORDER, {"name": "B"}), TypeAdapter(list[RecordChange])
    restored = replace(change, record_changes=codec.validate_json(codec.dump_json(change.record_changes)))
    assert restored == change
    request, _ = run_with_models(lambda ctx: build_request(ctx, restored))
    assert request == RpcRequest("shop.order", "create", [[change.record_changes[0].after, {"name": "B"}]], {})


@pytest.mark.parametrize(
    ("records", "rules", "error", "expected_text"),
    [
        ([{}, {"copies": 1.5}], {}, InvalidInputError, r"records\[1\].*whole number"),
        ([{"access_token": "x"}], {}, ForbiddenError, "secrets"),
        ([{"setup_code": "x"}], {}, ForbiddenError, "ir.shop.setup:write"),
        ([{"setup_code": "x", "copies": "many"}], {}, ForbiddenError, "ir.shop.setup:write"),
        ([ORDER], {"deny": ["shop.line:create"]}, ForbiddenError, "denies shop.line:create"),
        ([ORDER], {"read_only": True}, ForbiddenError, "read-only"),
    ],
)
def test_invalid_or_denied_values_fail_planning(records, rules, error, expected_text):
    with pytest.raises(error, match=expected_text):
        plan_orders(*records, **rules)


def test_open_fields_allows_a_related_field_of_a_denied_model():
    assert plan_orders({"setup_code": "x"}, open_fields=["shop.order:setup_code"]).record_changes[0].after == {
        "setup_code": "x"
    }


def build_change(*record_changes, **options):
    return Change(record_changes[0].model, list(record_changes), {}, **options)


def build_write(model, count=1, **options):
    return RecordChange(model, "write", list(range(1, count + 1)), **options)


def build_method_call(method):
    request = RpcRequest("crm.lead", method, [[1]], {})
    return build_change(RecordChange("crm.lead", method, [1]), request=request, has_caller_arguments=True)


RESTRICTED_WRITE = build_write("crm.lead", restrictions=(FieldRestriction("res.partner", "email", "users"),))
# Each case has a change, the role's rules, and a substring of the error or approval reason (None if allowed).
AUTHORIZATION_CASES = [
    (build_change(build_write("crm.lead", 100)), {}, None),
    (build_change(build_write("crm.lead", 101)), {}, "ask: This would change or delete 101"),
    (build_change(build_write("crm.lead", 10_001)), {}, "affects 10,001"),
    (build_change(build_write("crm.lead", 10_001)), {"max_records": 20_000}, None),
    (build_change(build_write("res.partner.bank")), {}, "ask: This would change a bank account"),
    (build_change(build_write("res.partner.bank")), {"open": ["res.partner.bank"]}, None),
    (build_change(build_write("res.partner.bank")), {"open": ["res.partner.bank"], "ask": ["res.*"]}, "ask: The role"),
    (build_change(build_write("res.partner.bank")), {"deny": ["res.partner.bank"]}, "denies"),
    (build_change(build_write("res.bank", after={"bic": "X"})), {}, "ask: This would change a bank account"),
    (build_change(build_write("res.users")), {"ask": ["res.users"]}, "closed"),
    (
        build_change(build_write("crm.lead", side_effects=(build_write("crm.tag"),))),
        {"ask": ["crm.tag"]},
        "ask: The role",
    ),
    (build_change(build_write("crm.lead"), kind=ChangeKind.TRANSIENT), {"ask": ["*"]}, None),
    (build_change(build_write("crm.lead", 100), build_write("crm.lead", 100)), {}, None),
    (
        build_change(build_write("crm.lead", 60, side_effects=(build_write("crm.tag", 60),))),
        {},
        "ask: This would change or delete 120",
    ),
    (build_change(build_write("crm.lead", 101), kind=ChangeKind.IMPORT), {}, "ask: This would change or delete 101"),
    (build_change(build_write("crm.lead", 10_001), kind=ChangeKind.IMPORT), {}, "ask: This would change or delete"),
    (build_change(build_write("crm.lead", 10_001), kind=ChangeKind.UNDO), {}, "ask: This would change or delete"),
    (build_change(build_write("crm.lead", lines={"x": [build_write("res.users")]})), {}, "res.users:write"),
    (build_change(build_write("res.users")), {"open": ["res.users"]}, None),
    (build_change(build_write("res.users")), {"open": ["res.users"], "deny": ["res.*:write"]}, "denies"),
    (build_change(build_write("ir.attachment", after={"public": True})), {}, "public links"),
    (build_change(build_write("crm.lead", after={"company_id": 2})), {"companies": [1]}, "companies"),
    (build_change(build_write("crm.lead", after={"company_id": False})), {"companies": [1]}, None),
    (build_change(RESTRICTED_WRITE), {}, "res.partner:email"),
    (build_change(RESTRICTED_WRITE), {"open_fields": ["res.partner:email"]}, None),
    (build_method_call("action_set_won"), {}, None),
    (build_method_call("web_save"), {"open": ["*"]}, "can't be checked"),
    (build_method_call("web_save"), {"open": ["crm.lead:web_save"]}, None),
    (build_change(RecordChange("crm.lead", "report"), kind=ChangeKind.TRANSIENT), {"read_only": True}, "read-only"),
]


@pytest.mark.parametrize(("change", "rules", "expected_text"), AUTHORIZATION_CASES)
def test_policy_allows_denies_or_requires_approval(change, rules, expected_text):
    try:
        check_change_allowed(Policy(**rules), change)
        outcome = "".join(
            f"ask: {reason.text}" for reason in find_approval_reasons(Policy(**rules), [change], ChangeJournal())
        )
    except ForbiddenError as error:
        outcome = error.message
    assert expected_text in outcome if expected_text else outcome == ""


def build_record_change_strategy(children):
    return st.builds(
        RecordChange,
        model=st.sampled_from(["crm.lead", "res.bank", "res.partner.bank"]),
        action=st.sampled_from(["create", "write", "unlink"]),
        ids=st.lists(st.integers(1, 6), max_size=3, unique=True),
        after=st.dictionaries(st.sampled_from(["name", "bic", "company_id"]), st.integers(1, 2), max_size=2),
        approval_reason=st.sampled_from(["", "", "A guard's reason"]),
        related_field=st.sampled_from(["", "email"]),
        lines=st.dictionaries(st.just("line_ids"), children),
        side_effects=children.map(tuple),
    )


RECORD_CHANGES = build_record_change_strategy(st.lists(build_record_change_strategy(st.just([])), max_size=2))


@given(st.lists(RECORD_CHANGES, min_size=1, max_size=6), st.sampled_from([(), (1,)]))
def test_condensed_change_has_the_same_authorization_result(record_changes, companies):
    policy = Policy(max_records=4, ask=["crm.lead:unlink"], open_fields=["crm.lead:email"], companies=companies)

    def authorize(record_changes):
        change = build_change(*record_changes, kind=ChangeKind.IMPORT)
        try:
            check_change_allowed(policy, change)
        except ForbiddenError:
            return "denied"
        reasons = find_approval_reasons(policy, [change], ChangeJournal())
        return {reason.text for reason in reasons}, change.get_existing_records()

    assert authorize(condense_record_changes(record_changes)) == authorize(record_changes)


@given(st.sets(st.integers(1, 60)))
def test_parse_ranges_inverts_format_ranges(numbers):
    assert [number for span in parse_ranges(format_ranges(numbers)) for number in span] == sorted(numbers)


IDS = st.integers(1, 6)
COMMANDS = st.one_of(
    st.tuples(st.sampled_from([2, 3, 4]), IDS, st.just(0)),
    st.just((5, 0, 0)),
    st.tuples(st.just(6), st.just(0), st.lists(IDS)),
)


@given(st.lists(COMMANDS), st.lists(IDS, unique=True), IDS)
def test_last_command_for_a_record_decides_whether_it_stays_linked(commands, current_ids, record):
    relevant = [command for command in commands if command[0] in (5, 6) or command[1] == record]
    expected = (relevant[-1][0] == 4 or record in (relevant[-1][2] or ())) if relevant else record in current_ids
    assert apply_commands(commands, current_ids).count(record) == expected


@pytest.mark.parametrize("returned", [7, [7], [7, "Acme (2)"], "res.x2(7,)"])
def test_returned_ids_are_parsed_in_every_versions_format(returned):
    assert parse_returned_ids(returned) == [7]


def test_only_one_function_sends_changes():
    senders = {
        f"{path.stem}.{function.name}"
        for path in (ROOT / "app").rglob("*.py")
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.AsyncFunctionDef) and "send_request_once(" in ast.unparse(function.body)
    }
    # The request of `has_method` is built to fail before Odoo calls the method.
    assert senders == {"apply._send_change", "rpc.call_read_method", "introspection.has_method"}
