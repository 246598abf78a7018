"""Save seeded random values through `odoo.tests.Form`, and print what each save stored.

This module runs in Odoo's shell, under that Odoo's Python version, and commits nothing. The test imports
`take_snapshot` from this module, so that the form's record and the service's record are read in the same way.
"""

import json
import random
from collections import namedtuple
from contextlib import suppress
from datetime import date, datetime, time, timedelta

OUTPUT_PREFIX = "CASES="
MAX_ATTEMPTS = 12
MAX_SNAPSHOT_DEPTH = 2
MAX_SNAPSHOT_LINES = 60
BASE_DATE = date(2027, 1, 4)  # A constant, so that a seed generates the same dates regardless of the current date.

# Each save is repeated with the clock advanced by this interval, to detect the fields that depend on the current time.
CLOCK_SHIFT = timedelta(minutes=20)

# A fill ratio is the probability that a field gets a value. A ratio below `SPARSE_FILL_LIMIT` indicates a write.
CREATE_FILL_RATIO = 0.4
NEW_LINE_FILL_RATIO = 0.25
MIN_CREATE_FILL_RATIO = 0.21
SPARSE_FILL_LIMIT = 0.2
EXISTING_LINE_FILL_RATIO = 0.19
WRITE_FILL_RATIO = 0.15

UNFILLED_FIELDS = (
    "active",
    "company_id",
    "company_ids",
    "state",
    "message_follower_ids",
    "activity_ids",
    "message_ids",
)
# The policy denies writing these fields, which modify a user. The test can't allow them, since other tests share users.
USER_CHANGING_FIELDS = ("hr.employee.leave_manager_id", "hr.employee.attendance_manager_id", "hr.employee.work_email")
UNREAD_FIELDS = ("id", "create_date", "write_date")

Draw = namedtuple("Draw", "random_state fill_ratio")  # Determines the values of one save.
SaveResult = namedtuple("SaveResult", "record draw values snapshot")


def convert_to_json_value(value):
    """Return `value` with only JSON types. Dates become strings."""
    return json.loads(json.dumps(value, default=str))


def take_snapshot(call_method, model, record_id, depth=0):
    """Return every stored value of a record, with a nested snapshot for each one2many line."""
    fields = call_method(model, "fields_get", None, ["type", "store", "relation", "company_dependent"])
    field_names = [name for name, field in fields.items() if _is_snapshot_field(name, field)]
    [row] = call_method(model, "read", [record_id], field_names, None)
    snapshot = {}
    for name in field_names:
        field, value = fields[name], row[name]
        if field["type"] == "one2many":
            line_ids = sorted(value) if depth < MAX_SNAPSHOT_DEPTH and len(value) < MAX_SNAPSHOT_LINES else []
            snapshot[name] = [take_snapshot(call_method, field["relation"], line_id, depth + 1) for line_id in line_ids]
        elif field["type"] == "many2many":
            snapshot[name] = {field["relation"]: sorted(value)}
        elif field["type"] == "many2one":
            snapshot[name] = {field["relation"]: [value] if value else []}
        else:
            snapshot[name] = convert_to_json_value(value)
    return snapshot


def _is_snapshot_field(name, field):
    if name in UNREAD_FIELDS or field["type"] == "binary":
        return False
    if field.get("relation") == "mail.message":  # Odoo creates some messages only on commit.
        return False
    return field["store"] or field.get("company_dependent")


class FormNamespace:
    """Exposes a form's values as the variables of a domain expression."""

    def __init__(self, env, form, parent_namespace):
        self.env, self.form, self.parent_namespace = env, form, parent_namespace

    def __getitem__(self, name):
        variables = {
            "parent": self.parent_namespace,
            "uid": self.env.uid,
            "context": {},
            "allowed_company_ids": self.env.company.ids,
        }
        if name in variables:
            return variables[name]
        value = getattr(self.form, name)
        field_type = self.form._view["fields"][name]["type"]
        if field_type == "many2many":
            return [record.id for record in value]
        return value.id if field_type == "many2one" else value

    __getattr__ = __getitem__


class FormDriver:
    """Fills and saves `odoo.tests.Form` with seeded random values: first to create a record, then to update it."""

    def __init__(self, env, seed):
        self.env, self.random = env, random.Random(seed)
        self.record, self.create_values = None, {}
        self.protected_contact_ids = _search_protected_contacts(env)
        env.cr.execute("SELECT now() AT TIME ZONE 'UTC'")
        [self.transaction_timestamp] = env.cr.fetchone()

    def save_random_values(self, record, fill_ratio):
        """Return the first random save of `record` that Odoo accepts, or None. A retried create sets fewer fields."""
        for _ in range(MAX_ATTEMPTS):
            result = self.try_save_record(record, Draw(self.random.getstate(), fill_ratio))
            if result:
                return result
            if fill_ratio > SPARSE_FILL_LIMIT:
                fill_ratio = max(fill_ratio * 0.9, MIN_CREATE_FILL_RATIO)
        return None

    def try_save_record(self, record, draw):
        """Save the values that `draw` determines to `record`. On failure, roll back and return None."""
        self.random.setstate(draw.random_state)
        try:
            with self.env.cr.savepoint():
                result = self._save_form(record, draw)
        except Exception:
            self.env.clear()
            return None
        if not record:
            self.create_values = result.values
        return result

    def _save_form(self, record, draw):
        from odoo.tests import Form

        self.record = record
        form, model = Form(record), record._name
        writes_lines = bool(record) and self.random.random() < 0.4
        values = {} if writes_lines else self._fill_fields(form, model, draw.fill_ratio)
        line_values = self._fill_lines(form, model, draw.fill_ratio) if writes_lines or not record else {}
        namespace = FormNamespace(self.env, form, None)
        assert convert_to_json_value({name: namespace[name] for name in values}) == values, (
            "a line's onchange reset a value"
        )
        values.update(line_values)
        assert values, "no field was filled"
        saved_record = form.save()
        self.env.flush_all() if hasattr(self.env, "flush_all") else saved_record.flush()
        self.env.cache.invalidate()
        return SaveResult(saved_record, draw, values, take_snapshot(self._call_method, model, saved_record.id))

    def _call_method(self, model, method, *args):
        records = self.env[model]
        return records.browse(args[0]).read(*args[1:]) if method == "read" else records.fields_get(*args)

    def _iter_fillable_fields(self, form, model):
        """Yield the view's editable fields. Each field is checked lazily, since an onchange can make it read-only."""
        for name in list(form._view["fields"]):
            field = self.env[model]._fields.get(name)
            if field and name not in UNFILLED_FIELDS and _is_editable(form, name):
                yield field

    def _fill_fields(self, form, model, fill_ratio, parent_namespace=None):
        """Fill about `fill_ratio` of the fields and every empty required field. Return the values that were set."""
        drawn_values, namespace = {}, FormNamespace(self.env, form, parent_namespace)
        for field in self._iter_fillable_fields(form, model):
            if self._should_fill_field(form, field, fill_ratio):
                value = self._generate_value(form, field, namespace)
                if value is not None and value != namespace[field.name] and str(field) not in USER_CHANGING_FIELDS:
                    drawn_values[field.name] = value
                    self._set_value(form, field, value)
        # Restore the values that an onchange overwrote, since the service gives input values precedence.
        for name, value in drawn_values.items():
            if namespace[name] != value and _is_editable(form, name):
                self._set_value(form, self.env[model]._fields[name], value)
        saved_names = [name for name in drawn_values if not form._get_modifier(name, "readonly")]
        values = {name: namespace[name] for name in saved_names}  # An onchange may have capped a value.
        assert all(values[name] or not drawn_values[name] for name in saved_names), "an onchange cleared its own field"
        return convert_to_json_value(values)

    def _should_fill_field(self, form, field, fill_ratio):
        if field.type == "one2many" or f"default_{field.name}" in form._env.context:
            return False
        if (field.required or form._get_modifier(field.name, "required")) and not getattr(form, field.name):
            return True
        is_main_relation = field.comodel_name in ("res.partner", "product.product") and fill_ratio > SPARSE_FILL_LIMIT
        return self.random.random() < (0.8 if is_main_relation else fill_ratio)

    def _fill_lines(self, form, model, fill_ratio):
        """Edit or add lines in randomly selected one2many fields, and return the lines' values by field name."""
        values, is_write = {}, fill_ratio < SPARSE_FILL_LIMIT
        for field in self._iter_fillable_fields(form, model):
            if field.type != "one2many":
                continue
            name, line_model = field.name, field.comodel_name
            lines, namespace = getattr(form, name), FormNamespace(self.env, form, None)
            if is_write and 0 < len(lines) == len(self.create_values.get(name, ())) and self.random.random() < 0.6:
                with lines.edit(0) as line:
                    line_index = sorted(self.record[name].ids).index(self.record[name][0].id)
                    line_values = self._fill_fields(line, line_model, EXISTING_LINE_FILL_RATIO, namespace)
                    values[name] = [{"line_index": line_index, **line_values}]
            elif (is_write or not len(lines)) and self.random.random() < (0.9 if "line" in name else fill_ratio):
                for _ in range(self.random.randint(1, 2)):
                    with lines.new() as line:
                        line_values = self._fill_fields(line, line_model, NEW_LINE_FILL_RATIO, namespace)
                        values.setdefault(name, []).append(line_values)
        return values

    def _set_value(self, form, field, value):
        if field.type == "many2many":
            getattr(form, field.name).clear()
            getattr(form, field.name).add(self.env[field.comodel_name].browse(value))
        else:
            setattr(form, field.name, self.env[field.comodel_name].browse(value) if field.relational else value)

    def _generate_value(self, form, field, namespace):
        """Return a random value for `field`, or None to leave it unfilled."""
        day = BASE_DATE + timedelta(days=self.random.randint(10, 200))
        if field.comodel_name == "ir.attachment":  # The service hides the attachments that store binary fields.
            return None
        if field.relational:
            record_id = self._choose_record_id(form, field, namespace)
            return [record_id] if record_id and field.type == "many2many" else record_id
        if field.type == "selection":
            return self.random.choice(field.get_values(self.env) or [None])
        return {
            "boolean": self.random.random() < 0.5,
            "integer": self.random.randint(1, 9),
            "float": float(self.random.randint(1, 40)),
            "monetary": self.random.randint(100, 9000) / 4,
            "char": f"w{self.random.randrange(10**6)}",
            "text": f"Words {self.random.randrange(10**6)}",
            "date": str(day),
            "datetime": str(datetime.combine(day, time(self.random.randint(8, 16)))),
        }.get(field.type)

    def _choose_record_id(self, form, field, namespace):
        candidate_ids = self._search_candidates(form, field, namespace)
        record_id = self.random.choice(candidate_ids) if candidate_ids else None
        if record_id is None:
            return None
        usable_ids = (
            candidate for candidate in (record_id, *candidate_ids) if self._is_selectable_record(field, candidate)
        )
        return next(usable_ids, None)

    def _is_selectable_record(self, field, record_id):
        """Return False if `record_id` is a protected contact, or is uncommitted and so invisible to the service."""
        if field.comodel_name == "res.partner" and record_id in self.protected_contact_ids:
            return False
        record = self.env[field.comodel_name].sudo().browse(record_id)
        return "create_date" not in record._fields or record.create_date != self.transaction_timestamp

    def _search_candidates(self, form, field, namespace):
        """Return the ids of the first records that match the domain of `field` in this form."""
        nodes = form._view["tree"].xpath(f".//field[@name='{field.name}']")
        outermost_node = min(nodes, key=lambda node: len(list(node.iterancestors("field"))), default={})
        description = self.env[field.model_name].fields_get([field.name])[field.name]
        domain = outermost_node.get("domain") or description.get("domain") or []
        with suppress(AssertionError, AttributeError, KeyError, TypeError, ValueError):
            domain = eval(domain.strip(), {}, namespace) if isinstance(domain, str) else domain
            return self.env[field.comodel_name].search(list(domain), limit=30, order="id").ids
        return []


def _search_protected_contacts(env):
    """Return the ids of the contacts of users and companies, which must not receive values copied by Odoo."""
    env = env(su=True, context={"active_test": False})
    company_contact_ids = env["res.company"].search([]).partner_id.ids
    company_contacts = env["res.partner"].search([("id", "child_of", company_contact_ids)])
    return {*company_contacts.ids, *env["res.users"].search([]).partner_id.ids}


def _is_editable(form, name):
    return not any(form._get_modifier(name, modifier) for modifier in ("readonly", "invisible", "column_invisible"))


def _has_changes(values):
    """Return False if `values` has only `line_index` entries, which select existing lines but set no field."""
    lines = (value[0] if isinstance(value, list) and len(value) == 1 else None for value in values.values())
    return not all(isinstance(line, dict) and list(line) == ["line_index"] for line in lines)


def _build_empty_recordset(env, model, preset):
    return env[model].with_context({**env.context, **preset})


def _roll_back(env):
    env.cr.rollback()
    env.clear()


def _generate_saves(env, seed, model, preset):
    """Return the results of a random create and a random write on `model`, omitting a save that Odoo rejects."""
    driver = FormDriver(env, f"{seed} {model} {preset}")
    create = driver.save_random_values(_build_empty_recordset(env, model, preset), CREATE_FILL_RATIO)
    write = create and driver.save_random_values(create.record.with_env(env), WRITE_FILL_RATIO)
    _roll_back(env)
    if not create:
        return []
    return [create, write] if write and _has_changes(write.values) else [create]


def _repeat_saves(env, model, preset, saves):
    """Repeat `saves`, and return a snapshot for each save, or None if the save's values can't be reproduced."""
    driver, record = FormDriver(env, None), _build_empty_recordset(env, model, preset)
    snapshots = [None] * len(saves)
    for index, save in enumerate(saves):
        repetition = driver.try_save_record(record, save.draw)
        if not repetition or repetition.values != save.values:
            break
        snapshots[index], record = repetition.snapshot, repetition.record.with_env(env)
    _roll_back(env)
    return snapshots


def print_cases(env, seed, forms):
    """Print a case for each (model, preset) in `forms` that Odoo can save, as JSON after `OUTPUT_PREFIX`."""
    from freezegun import freeze_time

    admin = env.ref("base.user_admin")
    env = env(user=admin.id, su=False, context={"lang": admin.lang, "tz": admin.tz})
    # Odoo runs some x2many commands as the user of `default_env`.
    if hasattr(getattr(env, "transaction", None), "default_env"):
        env.transaction.default_env = env
    drawn = [(model, preset, _generate_saves(env, seed, model, preset)) for model, preset in forms if model in env]
    cases = []
    # PostgreSQL's clock, which sets `create_date`, is not shifted, so durations since `create_date` differ too.
    with freeze_time(datetime.utcnow() + CLOCK_SHIFT, tick=True):
        for model, preset, saves in drawn:
            later_snapshots = _repeat_saves(env, model, preset, saves)
            results = [
                {"values": save.values, "snapshot": save.snapshot, "later_snapshot": later_snapshots[index]}
                for index, save in enumerate(saves)
            ]
            if results:
                cases.append({"model": model, "preset": preset, "saves": results})
    print(OUTPUT_PREFIX + json.dumps(cases))
