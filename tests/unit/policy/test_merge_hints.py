"""The `open` entry that a merge's error suggests lifts the approval, but not the rule on a user's contact."""

import pytest

from app.changes.authorization import _iter_default_reasons
from app.changes.change import RecordChange
from app.policy import Policy
from app.policy.defaults import CONTACT_MERGE_WIZARD


@pytest.mark.parametrize(
    ("model", "method"), [(CONTACT_MERGE_WIZARD, "action_merge"), ("crm.lead", "merge_opportunity")]
)
def test_suggested_entry_does_not_open_a_user_contact(model, method):
    merge = RecordChange(model, method, approval_reason="This would merge records")
    [reason] = _iter_default_reasons(Policy(), merge)
    policy = Policy(open=(reason.resolution_hint.split('"')[1],))

    assert not list(_iter_default_reasons(policy, merge))
    assert not policy.has_exact_model_open_rule(model, method)
