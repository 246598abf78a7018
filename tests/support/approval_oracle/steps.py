"""Adds steps to a batch, and draws their operands: records, references, domains and values."""

import csv
import io
import json
from typing import NamedTuple

from tests.support.approval_oracle.dataset import (
    CONTACT,
    GROUP_FIELDS,
    INVOICE,
    LEAD,
    ORDER,
    PRODUCT,
    TAG,
    TEXT_FIELDS,
)

AMOUNT_FIELDS = {LEAD: "expected_revenue", PRODUCT: "list_price"}
SALES_MODELS = (CONTACT, LEAD, ORDER)


class Step(NamedTuple):
    """A step of a batch. `kind` is the name of the production that added it."""

    kind: str
    name: str
    tool: str
    arguments: dict


class Source(NamedTuple):
    """A reference to the records of `model` that an earlier step gives."""

    reference: str
    model: str
    is_single: bool


class StepBuilder:
    """Builds `steps` on the records of `dataset`. `run_earlier_call(step)` makes a separate call before the batch."""

    def __init__(self, dataset, is_admin, run_earlier_call):
        self.dataset, self.rng, self.is_admin = dataset, dataset.rng, is_admin
        self.steps, self._sources, self._kind = [], [], ""
        self._run_earlier_call = run_earlier_call
        self._main_model = self.rng.choice([CONTACT, *SALES_MODELS, *([INVOICE] if is_admin else [])])
        self._new_contact_names = []  # The names that the steps so far give to contacts.

    def _add_step(self, tool, /, *, is_first=False, **arguments):
        step = Step(self._kind, f"s{len(self.steps)}", tool, arguments)
        self.steps.insert(0 if is_first else len(self.steps), step)
        return f"${step.name}"

    def _add_source(self, reference, model, *, is_single):
        self._sources.append(Source(reference, model, is_single))
        return reference

    def _add_button(self, model, ids, method, **arguments):
        return self._add_step("odoo_call_method", model=model, ids=ids, method=method, **arguments)

    def _add_search(self, model, domain, *, is_single=False):
        """Add a search, either before all changes or after the steps so far, and return the reference to it."""
        is_first = self._is_drawn(0.5)
        reference = self._add_step("odoo_search_read", is_first=is_first, model=model, domain=domain, fields=["id"])
        return self._add_source(reference, model, is_single=is_single)

    def _is_drawn(self, probability):
        return self.rng.random() < probability

    def _choose_model(self, *models):
        """Return one of `models`. The batch's main model is preferred, so that steps meet on the same records."""
        if self._main_model in models and self._is_drawn(0.5):
            return self._main_model
        return self.rng.choice([model for model in models if self.is_admin or model in SALES_MODELS])

    def _choose_ids(self, model, max_count=6):
        ids = self.dataset.get_ids(model)
        return sorted(self.rng.sample(ids, self.rng.randint(1, min(max_count, len(ids)))))

    def _choose_domain(self, model):
        if model in GROUP_FIELDS and self._is_drawn(0.7):
            self.dataset.get_ids(model)
            return [[GROUP_FIELDS[model], "=", self.dataset.group]]
        return [["id", "in", self._choose_ids(model)]]

    def _choose_targets(self, model):
        """Return the `ids` argument for some records of `model`: literal ids, or a reference."""
        references = [source.reference for source in self._sources if source.model == model]
        if references and self._is_drawn(0.5):
            return self.rng.choice(references)
        return self._add_search(model, self._choose_domain(model)) if self._is_drawn(0.35) else self._choose_ids(model)

    def _choose_record(self, model):
        """Return one record of `model`, as an id or a reference."""
        references = [source.reference for source in self._sources if source.model == model and source.is_single]
        if references and self._is_drawn(0.5):
            return self.rng.choice(references)
        [record_id] = self._choose_ids(model, 1)
        return self._add_search(model, [["id", "=", record_id]], is_single=True) if self._is_drawn(0.25) else record_id

    def _choose_contact_name(self):
        if self._new_contact_names and self._is_drawn(0.7):
            return self.rng.choice(self._new_contact_names)
        return self.dataset.odoo.read_field(CONTACT, self.rng.choice(self.dataset.contacts), "name")

    def _choose_contact(self):
        """Return a many2one value for a contact: an id, a reference or a name."""
        is_name = self._is_drawn(0.6 if self._new_contact_names else 0.3)
        return self._choose_contact_name() if is_name else self._choose_record(CONTACT)

    def _choose_text(self):
        """Return a text value: a tracer, or a reference to the name or the email address of another record."""
        references = [item.reference for item in self._sources if item.is_single and item.model in GROUP_FIELDS]
        if references and self._is_drawn(0.2):
            return f"{self.rng.choice(references)}.name"
        if self._is_drawn(0.85):
            return self.dataset.make_text()
        return self._add_search(CONTACT, [["id", "in", self._choose_ids(CONTACT, 1)]], is_single=True) + ".email"

    def _choose_values(self, model):
        if model == CONTACT and self._is_drawn(0.5):
            return self.rng.choice(
                [
                    lambda: {"city": self.dataset.make_text()},
                    lambda: {"email": self.dataset.make_email()},
                    lambda: {"ref": self.dataset.group},
                    lambda: {"category_id": {"add": [self._choose_record(TAG)]}},
                    lambda: {"active": False},
                ]
            )()
        if model in AMOUNT_FIELDS and self._is_drawn(0.4):
            return {AMOUNT_FIELDS[model]: self.dataset.make_amount()}
        return {self.rng.choice(TEXT_FIELDS[model]): self._choose_text()}

    def _build_line(self):
        return {"product_id": self.dataset.constants.product, "price_unit": self.dataset.make_amount()}

    def _add_import(self, model, rows, **arguments):
        output = io.StringIO()
        writer = csv.DictWriter(output, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        file_format, data = self.rng.choice([("csv", output.getvalue()), ("json", json.dumps(rows))])
        return self._add_step("data_import", model=model, format=file_format, data=data, **arguments)

    def _add_query_import(self, model, column):
        """Add a query that computes `column` for some records of `model`, and an import of the query's file."""
        tables = [{"name": "t", "model": model, "domain": self._choose_domain(model)}]
        sql = f"select id, '{self.dataset.make_text()}-' || id as \"{column}\" from t"
        query = self._add_step("odoo_query", is_first=self._is_drawn(0.4), tables=tables, sql=sql, format="csv")
        self._add_step("data_import", model=model, format="csv", data=f"{query}.file", key=["id"])

    def _call_earlier(self, tool, **arguments):
        return self._run_earlier_call(Step(self._kind, "s0", tool, arguments))
