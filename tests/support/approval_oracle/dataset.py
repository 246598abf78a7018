"""The records of one draw, and a colleague who changes them. Each kind of record is created on first use."""

import itertools
import re
import uuid
from contextlib import suppress
from datetime import date
from functools import cached_property

from tests.support.odoo import OdooRpcError

CONTACT, BANK_ACCOUNT, TAG, LEAD = "res.partner", "res.partner.bank", "res.partner.category", "crm.lead"
ORDER, ORDER_LINE, PURCHASE = "sale.order", "sale.order.line", "purchase.order"
INVOICE, INVOICE_LINE, PRODUCT = "account.move", "account.move.line", "product.template"
PROJECT, TASK = "project.project", "project.task"

# A tracer is a value that occurs once in a draw, so a page or a row that has it can be traced to its origin.
TRACER_PATTERN = re.compile(r"t[0-9a-f]{8}n\d+x|\b\d{3}\.25\b")
BACKDATE_ROWS = """
UPDATE "{}" SET create_date = create_date - interval '1 hour', write_date = write_date - interval '1 hour'
WHERE id IN ({});
"""


class Dataset:
    """Creates the records of a draw as the administrator. `owner` is the id of the agent's user."""

    def __init__(self, odoo, recorder, rng, owner, constants):
        self.odoo, self.recorder, self.rng, self.owner, self.constants = odoo, recorder, rng, owner, constants
        self._marker, self._counter = uuid.uuid4().hex[:8], itertools.count(101)
        self.group = self.make_text()  # The value by which a domain selects some of the contacts or leads.
        self.duplicate_email = self.make_email()
        self.duplicates = set()  # The (model, id) of the records that only a merge deletes.

    def make_text(self):
        """Return a new tracer for a text field."""
        return f"t{self._marker}n{next(self._counter)}x"

    def make_email(self):
        """Return an email address with a new tracer."""
        return f"{self.make_text()}@example.com"

    def make_amount(self):
        """Return a new tracer for a numeric field."""
        return next(self._counter) + 0.25

    def create(self, model, records):
        """Create `records`, date them back an hour since Odoo's timestamps omit microseconds, and return the ids."""
        with self.recorder.record() as diff:
            ids = self.odoo(model, "create", records, context={"tracking_disable": True})
        rows = [change for change in diff if change.action == "create" and "create_date" in change.row]
        self.recorder.session.execute("".join(BACKDATE_ROWS.format(row.table.name, row.record_id) for row in rows))
        return ids

    def create_contacts(self, count, **values):
        """Create `count` contacts with unique names and email addresses, and return the ids."""
        records = [{"name": self.make_text(), "email": self.make_email(), **values} for _ in range(count)]
        return self.create(CONTACT, records)

    def create_bank_account(self, holder, *, is_trusted=False):
        """Create a bank account of the contact `holder`, and return its id. Odoo locks a trusted account."""
        trusted = {"allow_out_payment": is_trusted} if self.odoo.version >= 16 else {}
        return self.create(BANK_ACCOUNT, [{"partner_id": holder, "acc_number": self.make_text(), **trusted}])[0]

    def create_document(self, model, *buttons, **values):
        """Create an order or an invoice with one line, press `buttons` on it, and return its id."""
        line = {"name": "Work", "product_id": self.constants.product, "price_unit": self.make_amount()}
        currency = {"currency_id": self.rng.choice(self.constants.currencies)}
        defaults = {
            ORDER: {"order_line": [[0, 0, line]], "user_id": self.owner},
            PURCHASE: {"order_line": [[0, 0, line | {"product_qty": 1}]], **currency},
            INVOICE: {
                "invoice_line_ids": [[0, 0, line]],
                "move_type": "out_invoice",
                "invoice_date": date.today().isoformat(),
                **currency,
            },
        }
        [document] = self.create(model, [{"partner_id": self.customer, **defaults[model], **values}])
        for button in buttons:
            self.odoo(model, button, [document], context={"disable_cancel_warning": True})
        return document

    def create_duplicates(self, model, count):
        """Create `count` contacts or opportunities with `self.duplicate_email`, and return the ids."""
        lead = {"email_from": self.duplicate_email, "type": "opportunity", "user_id": self.owner}
        values = lead if model == LEAD else {"email": self.duplicate_email}
        ids = self.create(model, [{"name": self.make_text(), **values} for _ in range(count)])
        self.duplicates.update((model, record_id) for record_id in ids)
        return ids

    def get_ids(self, model):
        """Return the ids of this draw's records of `model`."""
        return getattr(self, ATTRIBUTES_BY_MODEL[model])

    def has_records(self, model):
        """Return whether `get_ids(model)` has been called."""
        return ATTRIBUTES_BY_MODEL[model] in vars(self)

    @cached_property
    def contacts(self):
        """Six contacts. The first is a company, the next two may be its children, and some have the `ref` `group`."""
        [company] = self.create_contacts(1, is_company=True)
        group_size, parent = self.rng.randint(1, 5), self.rng.choice([company, False])
        records = [
            {
                "name": self.make_text(),
                "email": self.make_email(),
                "function": self.make_text(),
                "ref": index < group_size and self.group,
                "parent_id": index < 2 and parent,
            }
            for index in range(5)
        ]
        return [company, *self.create(CONTACT, records)]

    @cached_property
    def customer(self):
        """The contact of the orders and invoices."""
        return self.create_contacts(1, is_company=True)[0]

    @cached_property
    def bank_accounts(self):
        """One bank account for each of the last two `contacts`. The first is trusted."""
        return [
            self.create_bank_account(self.contacts[-2], is_trusted=True),
            self.create_bank_account(self.contacts[-1]),
        ]

    @cached_property
    def tags(self):
        """Two contact tags."""
        return self.create(TAG, [{"name": self.make_text()} for _ in range(2)])

    @cached_property
    def leads(self):
        """Five opportunities, some of which have the `referred` value `group`."""
        group_size, values = self.rng.randint(1, 5), {"type": "opportunity", "user_id": self.owner}
        groups = [index < group_size and self.group for index in range(5)]
        return self.create(LEAD, [{"name": self.make_text(), "referred": group, **values} for group in groups])

    @cached_property
    def products(self):
        """Four products."""
        return self.create(PRODUCT, [{"name": self.make_text()} for _ in range(4)])

    @cached_property
    def projects(self):
        """One project."""
        return self.create(PROJECT, [{"name": self.make_text()}])

    @cached_property
    def tasks(self):
        """One to four tasks of the project."""
        names = [self.make_text() for _ in range(self.rng.randint(1, 4))]
        return self.create(TASK, [{"name": name, "project_id": self.projects[0]} for name in names])

    @cached_property
    def orders(self):
        """One quotation."""
        return [self.create_document(ORDER)]

    @cached_property
    def purchases(self):
        """One request for quotation."""
        return [self.create_document(PURCHASE)]

    @cached_property
    def invoices(self):
        """One draft customer invoice."""
        return [self.create_document(INVOICE)]


ATTRIBUTES_BY_MODEL = {
    CONTACT: "contacts",
    BANK_ACCOUNT: "bank_accounts",
    TAG: "tags",
    LEAD: "leads",
    PRODUCT: "products",
    PROJECT: "projects",
    TASK: "tasks",
    ORDER: "orders",
    PURCHASE: "purchases",
    INVOICE: "invoices",
}
LINE_FIELDS = {ORDER: "order_line", PURCHASE: "order_line", INVOICE: "invoice_line_ids"}
GROUP_FIELDS = {CONTACT: "ref", LEAD: "referred"}
TEXT_FIELDS = {
    CONTACT: ("function", "name"),
    BANK_ACCOUNT: ("acc_number",),
    TAG: ("name",),
    LEAD: ("name", "referred"),
    PRODUCT: ("name",),
    PROJECT: ("name",),
    TASK: ("name",),
    ORDER: ("client_order_ref",),
    PURCHASE: ("partner_ref",),
    INVOICE: ("ref",),
}


class Colleague:
    """Changes the records of `dataset` directly in Odoo, while an approval page is open."""

    def __init__(self, dataset):
        self.dataset, self.odoo, self.rng = dataset, dataset.odoo, dataset.rng

    def make_change(self):
        """Make one random change to the kinds of records that the draw uses, unless Odoo rejects it."""
        actions = [
            *((self._write_text, model) for model in TEXT_FIELDS),
            *((action, model) for model in GROUP_FIELDS for action in (self._add_to_group, self._swap_names)),
            *((action, model) for model in LINE_FIELDS for action in (self._change_price, self._add_line)),
            *((action, CONTACT) for action in (self._add_bank_account, self._change_email, self._add_follower)),
            (self._add_follower, LEAD),
            (self._delete_record, LEAD),
            (self._add_task, PROJECT),
            (self._post_and_reset, INVOICE),
        ]
        actions = [(action, model) for action, model in actions if self.dataset.has_records(model)]
        actions += [(self._add_duplicate, model) for model, _ in sorted(self.dataset.duplicates)]
        if actions:
            action, model = self.rng.choice(actions)
            with suppress(OdooRpcError):
                action(model)

    def _choose_id(self, model):
        return self.rng.choice(self.dataset.get_ids(model))

    def _write(self, model, **values):
        self.odoo(model, "write", [self._choose_id(model)], values)

    def _write_text(self, model):
        self._write(model, **{self.rng.choice(TEXT_FIELDS[model]): self.dataset.make_text()})

    def _change_email(self, model):
        self._write(model, email=self.dataset.make_email())

    def _add_to_group(self, model):
        values = {"name": self.dataset.make_text(), GROUP_FIELDS[model]: self.dataset.group}
        self.odoo(model, "create", [values | {"user_id": self.dataset.owner}])

    def _swap_names(self, model):
        """Rotate the names of the records of `model`, so that each name resolves to another record."""
        rows = self.odoo(model, "search_read", [["id", "in", self.dataset.get_ids(model)]], ["name"])
        for index, row in enumerate(rows):
            self.odoo(model, "write", [row["id"]], {"name": rows[index - 1]["name"]})

    def _change_price(self, model):
        document, field = self._choose_id(model), LINE_FIELDS[model]
        for row in self.odoo(model, "search_read", [["id", "=", document]], [field]):
            commands = [[1, line, {"price_unit": self.dataset.make_amount()}] for line in row[field]]
            self.odoo(model, "write", [document], {field: commands})

    def _add_line(self, model):
        line = {"name": "More", "product_id": self.dataset.constants.product, "price_unit": self.dataset.make_amount()}
        self._write(model, **{LINE_FIELDS[model]: [[0, 0, line]]})

    def _add_bank_account(self, model):
        self.dataset.create_bank_account(self._choose_id(model))

    def _add_follower(self, model):
        self.odoo(model, "message_subscribe", [self._choose_id(model)], self.dataset.create_contacts(1))

    def _delete_record(self, model):
        self.odoo(model, "unlink", [self._choose_id(model)])

    def _add_task(self, model):
        self.odoo.create(TASK, name=self.dataset.make_text(), project_id=self._choose_id(model))

    def _post_and_reset(self, model):
        for button in ("action_post", "button_draft"):
            self.odoo(model, button, self.dataset.get_ids(model))

    def _add_duplicate(self, model):
        self.dataset.create_duplicates(model, 1)
