"""The syntax of rules, and the matching of labels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from app.policy import Policy
from app.policy.syntax import can_be_label, is_label, matches_label

LABELS = st.text("abcXYZé?[]!:()&-. ", min_size=1).filter(str.strip)


@given(LABELS)
def test_label_matches_itself_in_any_case_and_spacing(label):
    [rule] = Policy(deny=[f"sale.order: {label.swapcase().replace(' ', '  ')} "]).deny
    model, _, action = rule.partition(":")

    assert model == "sale.order" and matches_label(action, label)
    assert not matches_label(action, f"{label}x")


@pytest.mark.parametrize(("glob", "label"), [("Sen?", "Send"), ("[S]end", "Send"), ("*", "")])
def test_only_an_asterisk_is_a_wildcard_in_a_label(glob, label):
    assert not matches_label(glob, label)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("Confirm", (True, True)),
        ("create invoice", (True, True)),
        ("Send*", (True, True)),
        ("Import", (True, True)),
        ("confirm", (False, True)),
        ("import", (False, False)),
        ("action_confirm", (False, False)),
        ("*cancel*", (False, False)),
        ("412", (False, False)),
    ],
)
def test_action_is_classified_as_label_or_method(action, expected):
    assert (is_label(action), can_be_label(action)) == expected


@pytest.mark.parametrize(
    "rules", [{"deny": ["sale order"]}, {"deny": ["sale.order:"]}, {"ask": ["*:read"]}, {"open": ["*:Preview"]}]
)
def test_invalid_rule_is_rejected(rules):
    with pytest.raises(ValidationError):
        Policy(**rules)
