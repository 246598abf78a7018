"""The model methods that the fake Odoo serves, with Odoo 19's names and parameters."""

from dataclasses import dataclass, field

from tests.support.fake_odoo.database import X2MANY_TYPES, InMemoryDatabase, OdooError, get_empty_value
from tests.support.fake_odoo.schema import BUTTONS, DEFAULT_VALUES, FIELDS, LABELS, build_view


@dataclass
class FakeOdooUser:
    """An Odoo user's credential and access rights."""

    id: int
    login: str
    api_key: str
    # The denied permissions, such as "res.partner:write", and the groups that the user lacks.
    denied: set[str] = field(default_factory=set)


@dataclass
class ModelMethods:
    """Handles one request on `model`. Each public method implements the Odoo method of the same name."""

    database: InMemoryDatabase
    user: FakeOdooUser
    model: str
    context: dict

    def __call__(self, name, arguments):
        """Call the method or button `name` with `arguments`. Raise `NotImplementedError` for an unknown `name`."""
        if name in BUTTONS.get(self.model, ()):
            if not isinstance(arguments["ids"], list):  # `has_method` sends invalid ids.
                raise OdooError("The ids are not iterable.", "builtins.TypeError", 500)
            _, values = BUTTONS[self.model][name]
            return self.write(**arguments, vals=values)
        if name not in vars(ModelMethods) or name.startswith("_"):
            raise NotImplementedError(f"The method {name}")
        return getattr(self, name)(**arguments)

    def context_get(self):
        return {"lang": "en_US", "tz": "UTC", "uid": self.user.id}

    def get_available_models(self):
        return [{"model": model, "display_name": label} for model, label in LABELS.items()]

    def fields_get(self, allfields, attributes):
        return {
            name: {key: value for key, value in description.items() if not attributes or key in attributes}
            for name, description in FIELDS[self.model].items()
            if not allfields or name in allfields
        }

    def get_views(self, views, options=None):
        return {"views": {view_type: {"arch": build_view(self.model, view_type)} for _, view_type in views}}

    def default_get(self, fields):
        return {name: value for name, value in DEFAULT_VALUES.get(self.model, {}).items() if name in fields}

    def onchange(self, ids, values, field_names, fields_spec):
        """Return the initial form values if `field_names` is empty, and otherwise no changes."""
        if field_names:
            return {"value": {}}
        fields = FIELDS[self.model]
        empty_values = {name: get_empty_value(fields[name]) for name in fields_spec}
        return {"value": empty_values | self.default_get(fields_spec)}

    def get_base_url(self, ids):
        return "https://odoo.example.com"

    def has_group(self, ids, group_ext_id):
        return group_ext_id not in self.user.denied

    def has_access(self, ids, operation):
        return f"{self.model}:{operation}" not in self.user.denied

    def search(self, domain, offset=0, limit=None, order=None):
        self._require_access("read")
        has_active_condition = any(term[0] == "active" for term in domain)
        if "active" in FIELDS[self.model] and self.context.get("active_test", True) and not has_active_condition:
            domain = [*domain, ["active", "=", True]]
        if order not in (None, "id", "id asc", "id desc"):
            raise NotImplementedError(f"The order {order}")
        ids = sorted(self.database.search(self.model, *domain), reverse=order == "id desc")
        return ids[offset:][:limit]

    def search_count(self, domain):
        return len(self.search(domain))

    def name_search(self, name, domain, operator="ilike", limit=100):
        ids = self.search([["display_name", operator, name], *domain], limit=limit)
        return [[record_id, self.database.read_field(self.model, record_id, "display_name")] for record_id in ids]

    def read(self, ids, fields, load="_classic_read"):
        self._require_access("read")
        return [
            {name: self._read_value(record_id, name, load) for name in ("id", *fields)}
            for record_id in ids
            if self.database.has_record(self.model, record_id)
        ]

    def search_read(self, domain, fields, load="_classic_read", **paging):
        return self.read(self.search(domain, **paging), fields, load)

    def web_search_read(self, domain, specification, count_limit=None, **paging):
        records = [self._read_nested(self.model, item, specification) for item in self.search(domain, **paging)]
        return {"length": self.search_count(domain), "records": records}

    def create(self, vals_list):
        self._require_access("create")
        return [self.database.create(self.model, **values) for values in vals_list]

    def write(self, ids, vals):
        self._require_access("write")
        self.database.write(self.model, ids, **vals)
        return True

    def web_save_multi(self, ids, vals_list, specification):
        for record_id, values in zip(ids, vals_list, strict=True):
            self.write([record_id], values)
        return [{"id": record_id} for record_id in ids]

    def unlink(self, ids):
        self._require_access("unlink")
        self.database.delete(self.model, ids)
        return True

    def _require_access(self, operation):
        if not self.has_access([], operation):
            message = f"You are not allowed to {operation} '{LABELS[self.model]}' ({self.model}) records."
            raise OdooError(message, "odoo.exceptions.AccessError", 403)

    def _read_value(self, record_id, name, load):
        value, description = self.database.read_field(self.model, record_id, name), FIELDS[self.model][name]
        if description["type"] == "many2one" and value and load:
            return [value, self.database.read_field(description["relation"], value, "display_name")]
        return value

    def _read_nested(self, model, record_id, specification):
        row = {"id": record_id}
        for name, options in specification.items():
            value, description = self.database.read_field(model, record_id, name), FIELDS[model][name]
            if "fields" in options and description["type"] in X2MANY_TYPES:
                value = [self._read_nested(description["relation"], item, options["fields"]) for item in value]
            elif "fields" in options and value:
                value = self._read_nested(description["relation"], value, options["fields"])
            row[name] = value
        return row
