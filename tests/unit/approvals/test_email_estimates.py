"""The email rate that follows from the samples of an operation."""

from fractions import Fraction

import pytest

from app.approvals.email_estimates import compute_email_rate
from app.storage.mail_history import EmailSample


def build_sample(fields, email_count, record_count=1):
    return EmailSample(fields=fields.split(), record_count=record_count, email_count=email_count)


@pytest.mark.parametrize(
    ("samples", "fields", "expected_rate"),
    [
        ([], "stage_id", 0),
        ([("stage_id", 6, 2)], "stage_id", 3),
        ([("stage_id", 3)], "stage_id name", 3),
        ([("stage_id", 3)], "name", 0),
        ([("stage_id name", 3)], "name", 0),
        ([("stage_id name", 3), ("stage_id color", 5)], "stage_id priority", 4),
        ([("stage_id", 3), ("user_id", 9)], "name", 0),
        ([("stage_id", 3), ("user_id", 9)], "stage_id", 3),
        ([("stage_id", 3), ("stage_id name", 0, 99)], "stage_id", Fraction(3, 100)),
        ([("stage_id", 0)], "stage_id", 0),
    ],
)
def test_email_rate(samples, fields, expected_rate):
    assert compute_email_rate([build_sample(*sample) for sample in samples], set(fields.split())) == expected_rate
