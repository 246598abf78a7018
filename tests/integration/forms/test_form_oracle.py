"""Saves the same values through `odoo.tests.Form` and through the service, and compares every stored field.

The form saves each case twice: before the service's save, and with the clock advanced by `CLOCK_SHIFT`. The service's
save falls between the two, so the two snapshots identify the time-dependent fields and their acceptable values.
"""

import functools
import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.support import form_oracle
from tests.support.form_oracle import CLOCK_SHIFT
from tests.support.odoo import OdooRpcError
from tests.support.service import ToolCallError

SEED = os.environ.get("ODOO_TEST_SEED", "1")
DATETIME_PATTERN = re.compile(r"[\d-]{10} [\d:.]{8,}")
SEQUENCE_NUMBER_PATTERN = re.compile(r"(?<![\d.w ])0\d{3,}")
MODELS = """
    res.partner crm.lead crm.stage sale.order sale.order.template purchase.order account.payment
    account.payment.term account.fiscal.position account.analytic.account account.tax product.template product.product
    product.category product.pricelist product.supplierinfo stock.picking stock.scrap stock.location
    stock.warehouse.orderpoint mrp.bom mrp.production mrp.workcenter mrp.unbuild hr.employee hr.department hr.job
    hr.leave hr.leave.type hr.leave.allocation project.task calendar.event sandbox.rental
""".split()  # noqa: SIM905
FORMS = [(model, {}) for model in MODELS]
FORMS += [
    ("account.move", {"default_move_type": move_type}) for move_type in ("out_invoice", "in_invoice", "out_refund")
]
# These are last, since they affect other cases: deleting a project deletes its analytic account, and adding a user to
# a sales team removes that user from the previous team.
FORMS += [("project.project", {}), ("crm.team", {})]
MIN_MODEL_COUNT = 30
MIN_SAVE_COUNT = 55
MAX_UNREPEATED_SAVE_COUNT = 10  # The limit on saves whose values the form could not reproduce after `CLOCK_SHIFT`.

# Allows the restricted models and fields that the oracle may randomly select. Any other policy denial fails the test.
POLICY_RULES = """
open = ["mail.alias", "res.partner.bank"]
open_fields = [
    "account.tax:formula",
    "account.tax:python_compute",
    "account.tax:python_applicable",
    "hr.employee:salary_distribution",
]
"""

# Globs of the field paths that may differ, each with the reason.
KNOWN_DIFFERENCES = {
    "*token": "random",
    "*.color": "random",
    "*.parent_path": "contains ids",
    "*.combination_indices": "contains ids",
    "*.workorder_ids.barcode": "contains ids",
    "*.favorite_user_ids": "on 16 and 17 the form sends is_favorite=False, which overrides the default",
    "*.analytic_distribution_text": "on 17 the form stores an empty distribution as the string 'false'",
    "*.message_id": "random",
    "*account.move.invoice_date_due": "the form leaves it at today until posting, and the service applies the terms",
    "*.res_id": "the record's own id",
}


def generate_cases(odoo):
    """Run tests/support/form_oracle.py in Odoo's shell, and return the generated test cases."""
    if "SANDBOX_SHELL" not in odoo.env_values:
        pytest.skip("needs SANDBOX_SHELL")
    script = f"{Path(form_oracle.__file__).read_text()}\nprint_cases(env, {SEED!r}, {FORMS!r})"
    shell = subprocess.run(shlex.split(odoo.env_values["SANDBOX_SHELL"]), input=script, capture_output=True, text=True)
    assert form_oracle.OUTPUT_PREFIX in shell.stdout, shell.stderr
    return json.loads(shell.stdout.partition(form_oracle.OUTPUT_PREFIX)[2])


def is_line_list(value):
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def is_datetime(value):
    return isinstance(value, str) and bool(DATETIME_PATTERN.fullmatch(value))


class SnapshotComparator:
    """Compares the service's snapshot of a record with the form's two snapshots."""

    def __init__(self, is_existing_record):
        self.is_existing_record = is_existing_record

    def iter_differences(self, path, expected_snapshot, later_snapshot, actual_snapshot):
        """Yield a message for each field of `actual_snapshot` that matches neither of the form's snapshots."""
        for name, expected in expected_snapshot.items():
            field_path, later, actual = f"{path}.{name}", later_snapshot[name], actual_snapshot[name]
            if is_line_list(expected) and len(expected) == len(actual):
                later_lines = later if len(later) == len(expected) else expected
                yield from self._iter_line_differences(field_path, expected, later_lines, actual)
            elif not self._is_acceptable_value(expected, later, actual) and not self._is_known_difference(field_path):
                yield f"{field_path}: the form stored {str(expected)[:150]}, the service {str(actual)[:150]}"

    def _iter_line_differences(self, path, expected_lines, later_lines, actual_lines):
        """Compare each line with the most similar of `actual_lines`, since Odoo may reorder generated lines."""
        unmatched_lines = list(actual_lines)
        for expected, later in zip(expected_lines, later_lines, strict=True):
            differences = [list(self.iter_differences(path, expected, later, actual)) for actual in unmatched_lines]
            best_match = min(differences, key=len)
            del unmatched_lines[differences.index(best_match)]
            yield from best_match

    def _is_known_difference(self, field_path):
        return any(fnmatch(field_path, glob) for glob in KNOWN_DIFFERENCES)

    def _is_acceptable_value(self, expected, later, actual):
        if self._is_equivalent(expected, actual) or self._is_equivalent(later, actual):
            return True
        # If `expected` and `later` are different numbers, the field is time-dependent, so any number is accepted.
        is_number = all(type(value) in (int, float) for value in (expected, later, actual))
        return is_number and not self._is_equivalent(expected, later)

    def _is_equivalent(self, first, second):
        if is_datetime(first) and is_datetime(second):
            return abs(datetime.fromisoformat(first) - datetime.fromisoformat(second)) < CLOCK_SHIFT
        return self._normalize_value(first) == self._normalize_value(second)

    def _normalize_value(self, value):
        """Return `value` with new record ids and sequence numbers, which differ between saves, as placeholders."""
        if isinstance(value, dict) and len(value) == 1 and "." in (model := next(iter(value))):
            return [record_id if self.is_existing_record(model, record_id) else "new" for record_id in value[model]]
        if isinstance(value, str):
            return SEQUENCE_NUMBER_PATTERN.sub("#", value)
        return round(value, 6) if isinstance(value, float) else value or False


class CaseRunner:
    """Repeats the oracle's saves through the service."""

    def __init__(self, odoo, agent):
        self.odoo, self.agent = odoo, agent
        self.started_at = datetime.now(UTC)
        self.fetch_fields = functools.cache(self.fetch_fields)
        self.comparator = SnapshotComparator(functools.cache(self.is_existing_record))
        self.compared_models = set()
        self.compared_save_count = self.unrepeated_save_count = 0

    def fetch_fields(self, model):
        """Return the description of each field of `model`."""
        return self.odoo(model, "fields_get", None, ["type", "store", "relation"])

    def is_existing_record(self, model, record_id):
        """Return whether the record `record_id` of `model` existed before the test started."""
        if "create_date" not in self.fetch_fields(model):
            return True
        is_older = ["|", ["create_date", "=", False], ["create_date", "<", f"{self.started_at:%Y-%m-%d %H:%M:%S}"]]
        return bool(self.odoo.count_records(model, ["id", "=", record_id], *is_older))

    def run_case(self, case):
        """Create and write a record as in `case`, and return the differences from what the form stored."""
        model, (create, *writes) = case["model"], case["saves"]
        preset = {key.removeprefix("default_"): value for key, value in case["preset"].items()}
        result = self.agent.odoo_create(model=model, values=preset | self._convert_values(model, create["values"]))
        [record_id] = result["ids"]
        try:
            differences = self._compare_save("new", model, record_id, create, result)
            for write in () if differences else writes:
                values = self._convert_values(model, write["values"], record_id)
                result = self.agent.odoo_write(model=model, ids=[record_id], values=values)
                differences += self._compare_save("edited", model, record_id, write, result)
            return differences
        finally:
            # Archive the record, so that a random tax or pricelist doesn't affect other tests.
            with suppress(OdooRpcError):
                self.odoo(model, "write", [record_id], {"active": False})
            with suppress(OdooRpcError):
                self.odoo(model, "unlink", [record_id])

    def _compare_save(self, label, model, record_id, save, result):
        expected, later = save["snapshot"], save["later_snapshot"] or save["snapshot"]
        self.unrepeated_save_count += save["later_snapshot"] is None
        actual = form_oracle.take_snapshot(self.odoo, model, record_id)
        differences = list(self.comparator.iter_differences(f"{label} {model}", expected, later, actual))
        self.compared_models.add(model)
        self.compared_save_count += 1
        note = result.get("note", "")
        return [*differences, f"{model}: {note}"] if "form failed" in note else differences

    def _convert_values(self, model, form_values, record_id=None):
        """Return `form_values` as tool arguments: datetimes are marked as UTC, and `line_index` becomes `id`."""
        values = {}
        for name, value in form_values.items():
            field = self.fetch_fields(model)[name]
            if field["type"] == "one2many":
                line_ids = sorted(self.odoo.read_field(model, record_id, name)) if record_id else []
                values[name] = [self._convert_line(field["relation"], line, line_ids) for line in value]
            else:
                values[name] = f"{value}Z" if value and field["type"] == "datetime" else value
        return values

    def _convert_line(self, model, line, line_ids):
        line_values = dict(line)
        line_index = line_values.pop("line_index", None)
        return self._convert_values(model, line_values) | ({} if line_index is None else {"id": line_ids[line_index]})


def test_service_stores_the_same_values_as_odoos_form(odoo, start_with_rules):
    runner, failures = CaseRunner(odoo, start_with_rules(POLICY_RULES)), []
    for case in generate_cases(odoo):
        try:
            differences = runner.run_case(case)
        except ToolCallError as failure:
            differences = [f"{case['model']}: {failure.error}"]
        if differences:
            failures += [*differences, f"    values: {json.dumps([save['values'] for save in case['saves']])}"]
    print(f"Odoo {odoo.version}: {len(runner.compared_models)} models, {runner.compared_save_count} saves")
    assert not failures, "\n".join(failures)
    assert len(runner.compared_models) >= MIN_MODEL_COUNT
    assert runner.compared_save_count >= MIN_SAVE_COUNT
    assert runner.unrepeated_save_count <= MAX_UNREPEATED_SAVE_COUNT


@pytest.mark.parametrize(
    ("expected", "later", "actual", "difference_count"),
    [
        pytest.param(0.0, 0.33, 0.0003, 0, id="clock-dependent duration"),
        pytest.param(0.0, 0.0, 0.0003, 1, id="clock-independent number"),
        pytest.param("2027-01-08", "2027-01-09", "2027-01-09", 0, id="date across midnight"),
        pytest.param("2027-01-08", "2027-01-08", "2027-01-09", 1, id="wrong date"),
        pytest.param("2027-01-08 09:30:00", "2027-01-08 10:00:00", "2027-01-08 10:00:00", 0, id="next half hour"),
        pytest.param("2027-01-08 09:00:00", "2027-01-08 09:20:00", "2027-01-08 10:01:00", 1, id="wrong timezone"),
    ],
)
def test_comparator_tolerates_only_clock_dependent_differences(expected, later, actual, difference_count):
    comparator = SnapshotComparator(is_existing_record=None)
    snapshots = ({"field": value} for value in (expected, later, actual))
    assert len(list(comparator.iter_differences("model", *snapshots))) == difference_count
