"""The in-memory records of the fake Odoo, with domains and relations."""

import itertools
import re
from datetime import datetime, timedelta

from tests.support.fake_odoo.schema import DEFAULT_VALUES, FIELDS

X2MANY_TYPES = ("one2many", "many2many")
NEGATED_OPERATORS = {"!=": "=", "not in": "in", "not ilike": "ilike"}
CLOCK_START = datetime(2026, 1, 1)


class OdooError(Exception):
    """An error that the fake Odoo returns to the client, with `name` as the exception class name."""

    def __init__(self, message, name="odoo.exceptions.UserError", status=422):
        super().__init__(message)
        self.name, self.status = name, status


class InMemoryDatabase:
    """Stores records by model and id, without access checks, so tests can also set up and inspect data directly."""

    def __init__(self):
        self._tables = {model: {} for model in FIELDS}
        # All models share one id sequence, so an id of the wrong model matches no record.
        self._ids = itertools.count(1)
        self._seconds = itertools.count()  # Gives each write a distinct `write_date` without sleeping.
        self._register_relation_fields()

    def create(self, model, /, **values):
        """Create one record of `model` with `values`, and return its id."""
        record_id = next(self._ids)
        self._tables[model][record_id] = {"id": record_id, **DEFAULT_VALUES.get(model, {})}
        self.write(model, [record_id], **values)
        return record_id

    def write(self, model, ids, /, **values):
        """Write `values` to the records `ids` of `model`. An x2many value is a list of Odoo's commands."""
        for record in self._get_records(model, ids):
            record["write_date"] = str(CLOCK_START + timedelta(seconds=next(self._seconds)))
            for name, value in values.items():
                field = FIELDS[model][name]
                if field["type"] in X2MANY_TYPES:
                    self._apply_commands(record, name, field, value)
                else:
                    record[name] = value

    def delete(self, model, ids):
        """Delete the records `ids` of `model`, without cascading to related records."""
        for record in self._get_records(model, ids):
            del self._tables[model][record["id"]]

    def has_record(self, model, record_id):
        """Return whether `model` has a record with `record_id`."""
        return record_id in self._tables[model]

    def search(self, model, *domain):
        """Return the ids of the records that match `domain`, including archived records, in ascending order."""
        ids = self._tables[model].keys()
        match domain:
            case [["id", "in", selected_ids], *domain]:  # An index lookup, so that a large import takes linear time.
                ids = sorted(ids & set(selected_ids))
        return [record_id for record_id in ids if self._matches_domain(model, record_id, domain)]

    def read_column(self, model, name, *domain):
        """Return the value of the field `name` for each record that matches `domain`."""
        return [self.read_field(model, record_id, name) for record_id in self.search(model, *domain)]

    def read_field(self, model, record_id, name):
        """Return the value of the field `name`. A many2one value is an id, and an x2many value is a list of ids."""
        [record], field = self._get_records(model, [record_id]), FIELDS[model][name]
        if name == "display_name":
            return record.get("name") or record.get("acc_number") or f"{model},{record_id}"
        if (model, name) == ("ir.model", "count"):
            return len(self._tables[record["model"]])
        if field["type"] == "one2many":
            return self.search(field["relation"], [field["relation_field"], "=", record_id])
        if field["type"] == "many2many":
            return [item for item in record.get(name, ()) if self.has_record(field["relation"], item)]
        return record.get(name, get_empty_value(field))

    def _register_relation_fields(self):
        """Populate `ir.model.fields`, which an undo searches for the fields that may reference a record."""
        for model, fields in FIELDS.items():
            attributes = {"model": model, "model_id": self.create("ir.model", model=model), "store": True}
            for name, field in fields.items():
                if relation := field.get("relation"):
                    self.create("ir.model.fields", name=name, ttype=field["type"], relation=relation, **attributes)

    def _get_records(self, model, ids):
        try:
            return [self._tables[model][record_id] for record_id in ids]
        except KeyError:
            raise OdooError("Record does not exist or has been deleted.", "odoo.exceptions.MissingError", 404) from None

    def _apply_commands(self, record, name, field, commands):
        for command in commands:
            match field["type"], command:
                case "one2many", [0, _, values]:
                    self.create(field["relation"], **values | {field["relation_field"]: record["id"]})
                case "many2many", [3, related_id, *_]:
                    record[name] = [item for item in record.get(name, ()) if item != related_id]
                case "many2many", [4, related_id, *_]:
                    record[name] = sorted({*record.get(name, ()), related_id})
                case "many2many", [6, _, related_ids]:
                    record[name] = sorted(related_ids)
                case _:
                    raise NotImplementedError(f"The command {command} on the {field['type']} field {name}")

    def _matches_domain(self, model, record_id, domain):
        stack = []
        for term in reversed(domain):
            match term:
                case "!":
                    stack.append(not stack.pop())
                case "&" | "|":
                    operands = stack.pop(), stack.pop()
                    stack.append(all(operands) if term == "&" else any(operands))
                case [path, operator, operand]:
                    stack.append(self._matches_condition(model, record_id, path, operator, operand))
        return all(stack)

    def _matches_condition(self, model, record_id, path, operator, operand):
        name, _, subpath = path.partition(".")
        value = self.read_field(model, record_id, name)
        values = (value or [False]) if isinstance(value, list) else [value]
        if subpath or operator == "any":
            relation = FIELDS[model][name]["relation"]
            subdomain = [[subpath, operator, operand]] if subpath else operand
            return any(self._matches_domain(relation, item, subdomain) for item in values if item)
        is_match = any(_compare_values(item, NEGATED_OPERATORS.get(operator, operator), operand) for item in values)
        return is_match != (operator in NEGATED_OPERATORS)


def get_empty_value(field):
    """Return the value that Odoo returns for `field` when the field is unset."""
    if field["type"] in X2MANY_TYPES:
        return []
    return 0 if field["type"] == "integer" else False


def _compare_values(value, operator, operand):
    match operator:
        case "=":
            return value == operand
        case "in":
            return value in operand
        case ">":
            return value > operand
        case ">=":
            return bool(value) and value >= operand
        case "like" | "ilike" | "=like" | "=ilike":
            pattern = operand if operator.startswith("=") else f"%{operand}%"
            flags = re.IGNORECASE if operator.endswith("ilike") else re.NOFLAG
            return bool(value and re.fullmatch(_convert_like_pattern(pattern), value, flags))
    raise NotImplementedError(f"The domain operator {operator} with {operand!r}")


def _convert_like_pattern(pattern):
    tokens = re.findall(r"\\?.", pattern)  # A backslash escapes the next character.
    return "".join({"%": ".*", "_": "."}.get(token) or re.escape(token[-1]) for token in tokens)
