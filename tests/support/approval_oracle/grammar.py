"""Draws the steps of a batch. A production is a method that adds one or more steps."""

from tests.support.approval_oracle.dataset import (
    BANK_ACCOUNT,
    CONTACT,
    GROUP_FIELDS,
    INVOICE,
    INVOICE_LINE,
    LEAD,
    LINE_FIELDS,
    ORDER,
    ORDER_LINE,
    PRODUCT,
    PROJECT,
    PURCHASE,
    TAG,
    TASK,
    TEXT_FIELDS,
)
from tests.support.approval_oracle.steps import StepBuilder

PRIMARY_BUTTON = {"button": "primary"}
CONFIRM_BUTTONS = {ORDER: "action_confirm", PURCHASE: "button_confirm", INVOICE: "action_post"}
CANCEL_BUTTONS = {ORDER: "action_cancel", PURCHASE: "button_cancel", INVOICE: "button_draft"}
LINE_MODELS = {ORDER: ORDER_LINE, PURCHASE: "purchase.order.line", INVOICE: INVOICE_LINE}


class BatchBuilder(StepBuilder):
    """Has one public method for each production."""

    def draw_steps(self, production_count):
        """Apply `production_count` random productions, and return all steps."""
        weights = PRODUCTION_WEIGHTS | (ADMIN_PRODUCTION_WEIGHTS if self.is_admin else {})
        for production in self.rng.choices(list(weights), list(weights.values()), k=production_count):
            self._kind = production.__name__
            production(self)
        return self.steps

    def create_record(self):
        """Create a contact, a tag, a lead, a product or a task."""
        model = self._choose_model(CONTACT, CONTACT, TAG, LEAD, PRODUCT, TASK)
        values = {"name": self.dataset.make_text()}
        if model in GROUP_FIELDS and self._is_drawn(0.5):
            values[GROUP_FIELDS[model]] = self.rng.choice([self.dataset.group, self._choose_text()])
        if model == TASK:
            values["project_id"] = self._choose_record(PROJECT)
        if model == CONTACT:
            self._new_contact_names.append(values["name"])
        self._add_source(self._add_step("odoo_create", model=model, values=values), model, is_single=True)

    def create_parent(self):
        """Create a company whose children are existing contacts, which later steps may reach through the company."""
        values = {"name": self.dataset.make_text(), "is_company": True, "child_ids": self._choose_ids(CONTACT, 3)}
        company = self._add_step("odoo_create", model=CONTACT, values=values)
        self._add_source(f"{company}.child_ids", CONTACT, is_single=False)

    def transfer_name(self):
        """Give a contact a new name, or that of another one, so that the name resolves differently in later steps."""
        old_owner, new_owner = self.rng.sample(self.dataset.contacts, 2)
        name = self.rng.choice([self.dataset.odoo.read_field(CONTACT, old_owner, "name"), self.dataset.make_text()])
        records = [{"id": old_owner, "name": self.dataset.make_text()}, {"id": new_owner, "name": name}]
        self._add_step("odoo_write", model=CONTACT, records=records)
        self._new_contact_names.append(name)

    def create_document(self):
        """Create an order or an invoice with a line."""
        model = self._choose_model(*LINE_FIELDS)
        values = {"partner_id": self._choose_contact(), LINE_FIELDS[model]: [self._build_line()]}
        values |= {"move_type": "out_invoice"} if model == INVOICE else {}
        document = self._add_source(self._add_step("odoo_create", model=model, values=values), model, is_single=True)
        self._add_source(f"{document}.partner_id", CONTACT, is_single=True)

    def write_targets(self):
        """Write the same values to records that ids or a reference select."""
        model = self._choose_model(CONTACT, CONTACT, LEAD, *(model for model in TEXT_FIELDS if model != BANK_ACCOUNT))
        ids, values = self._choose_targets(model), self._choose_values(model)
        self._add_source(self._add_step("odoo_write", model=model, ids=ids, values=values), model, is_single=False)

    def write_domain(self):
        """Write to the records that a domain selects."""
        model = self._choose_model(CONTACT, LEAD)
        self._add_step("odoo_write", model=model, domain=self._choose_domain(model), values=self._choose_values(model))

    def extend_selection(self):
        """Make more records match a domain, and then change the records that match it."""
        model = self._choose_model(CONTACT, LEAD)
        group = {GROUP_FIELDS[model]: self.dataset.group}
        domain, ids = [[GROUP_FIELDS[model], "=", self.dataset.group]], self.dataset.get_ids(model)[-2:]
        if self._is_drawn(0.5):
            self._add_step("odoo_write", model=model, ids=ids, values=group)
        else:
            self._add_import(model, [{"id": record_id, **group} for record_id in ids], key=["id"])
        route = self.rng.choice(["domain", "search", "delete", "query"] if self.is_admin else ["domain", "search"])
        if route == "domain":
            self._add_step("odoo_write", model=model, domain=domain, values=self._choose_values(model))
        elif route == "query":
            self._add_query_import(model, "bank_ids.acc_number" if model == CONTACT else "name")
        else:
            search = self._add_step("odoo_search_read", model=model, domain=domain, fields=["id"])
            arguments = {"values": self._choose_values(model)} if route == "search" else {}
            self._add_step("odoo_write" if arguments else "odoo_unlink", model=model, ids=search, **arguments)

    def write_records(self):
        """Write other values to each record."""
        model = self._choose_model(CONTACT, LEAD, PRODUCT)
        records = [{"id": record_id, **self._choose_values(model)} for record_id in self._choose_ids(model)]
        self._add_step("odoo_write", model=model, records=records)

    def write_lines(self):
        """Add a line to a document, or change the price of its lines."""
        model = self._choose_model(*LINE_FIELDS)
        field, document = LINE_FIELDS[model], self._choose_record(model)
        if isinstance(document, str) and model != INVOICE:
            values = {"price_unit": self.dataset.make_amount()}
            self._add_step("odoo_write", model=LINE_MODELS[model], ids=f"{document}.{field}", values=values)
        else:
            self._add_step("odoo_write", model=model, ids=[document], values={field: [self._build_line()]})

    def write_inverse_side(self):
        """Change contacts by writing a relation of another record."""
        model, field = self.rng.choice([(TAG, "partner_ids"), (CONTACT, "child_ids")])
        commands = [[4, contact] for contact in self._choose_ids(CONTACT) if contact != self.dataset.contacts[0]]
        ids = self.dataset.get_ids(model)[:1]
        self._add_step("odoo_write", model=model, ids=ids, values={field: commands})

    def call_generic_method(self):
        """Write, archive or delete through `odoo_execute_kw`."""
        model = self._choose_model(CONTACT, LEAD, PRODUCT)
        method, *args = self.rng.choice(
            [("write", {"name": self.dataset.make_text()}), ("action_archive",), ("unlink",)]
        )
        self._add_step("odoo_execute_kw", model=model, method=method, args=[self._choose_ids(model), *args])

    def delete_records(self):
        """Delete records, sometimes after a separate call that deleted others."""
        model = self._choose_model(CONTACT, CONTACT, LEAD, LEAD, TAG, PRODUCT, TASK)
        if self._is_drawn(0.3):
            self._call_earlier("odoo_unlink", model=CONTACT, ids=self.dataset.create_contacts(2))
        self._add_step("odoo_unlink", model=model, ids=self._choose_targets(model))

    def import_file(self):
        """Update or create records from an inline file."""
        model = self._choose_model(CONTACT, CONTACT, LEAD, PRODUCT)
        if self._is_drawn(0.3):
            self._add_import(model, [{"name": self.dataset.make_text()} for _ in range(2)])
            return
        field = self.rng.choice(TEXT_FIELDS[model])
        rows = [{"id": record_id, field: self.dataset.make_text()} for record_id in self._choose_ids(model)]
        self._add_import(model, rows, key=["id"])

    def import_query_file(self):
        """Update records from the file of a query."""
        model = self._choose_model(CONTACT, LEAD)
        self._add_query_import(model, self.rng.choice(TEXT_FIELDS[model]))

    def confirm_document(self):
        """Confirm an order or post an invoice, and sometimes deliver or invoice the order."""
        model = self._choose_model(ORDER, *CONFIRM_BUTTONS)
        document = self._choose_record(model)
        self._add_button(model, [document], CONFIRM_BUTTONS[model])
        if model == ORDER and self.is_admin and self._is_drawn(0.4):
            invoicing = self._add_button(model, [document], "Create Invoice", wizard=PRIMARY_BUTTON)
            self._add_button(INVOICE, f"{invoicing}.created", "action_post")

    def post_message(self):
        """Post a note, or email contacts or the followers."""
        model = self._choose_model(CONTACT, LEAD, ORDER)
        recipients = self.rng.choice(
            [
                dict,
                lambda: {"notify": True},
                lambda: {"to": [self._choose_contact_name()]},
                lambda: {"to": list(map(str, self._choose_ids(CONTACT)))},
            ]
        )()
        body = self.dataset.make_text()
        self._add_step("odoo_post_message", model=model, id=self._choose_record(model), body=body, **recipients)

    def notify_followers(self):
        """Email the followers of a lead, who subscribed before the batch or in an earlier step."""
        [lead], followers = self._choose_ids(LEAD, 1), self._choose_ids(CONTACT)
        if self._is_drawn(0.5):
            self.dataset.odoo(LEAD, "message_subscribe", [lead], followers)
        else:
            self._add_step("odoo_execute_kw", model=LEAD, method="message_subscribe", args=[[lead], followers])
        self._add_step("odoo_post_message", model=LEAD, id=lead, body=self.dataset.make_text(), notify=True)

    def send_quotation(self):
        """Email a quotation through Odoo's composer."""
        values = {"body": self.dataset.make_text(), "partner_ids": self._choose_ids(CONTACT), "attachment_ids": []}
        wizard = {"values": values, **PRIMARY_BUTTON}
        self._add_button(ORDER, [self._choose_record(ORDER)], "action_quotation_send", wizard=wizard)

    def attach_item(self):
        """Add an activity or a file to a record."""
        model, text = self._choose_model(CONTACT, LEAD), self.dataset.make_text()
        tool, arguments = self.rng.choice(
            [("odoo_schedule_activity", {"summary": text}), ("odoo_attach_file", {"name": f"{text}.txt", "text": "x"})]
        )
        self._add_step(tool, model=model, id=self._choose_record(model), **arguments)

    def undo_change(self):
        """Undo a write or a creation of a separate call."""
        model = self._choose_model(CONTACT, LEAD)
        if self._is_drawn(0.5):
            values = {"name": self.dataset.make_text()}
            result = self._call_earlier("odoo_write", model=model, ids=self._choose_ids(model), values=values)
        elif self.is_admin and self._is_drawn(0.4):
            values = {"partner_id": self.dataset.contacts[0], "acc_number": self.dataset.make_text()}
            result = self._call_earlier("odoo_create", model=BANK_ACCOUNT, values=values)
        else:
            records = [{"name": self.dataset.make_text()} for _ in range(self.rng.randint(1, 5))]
            result = self._call_earlier("odoo_create", model=model, records=records)
        self._add_step("odoo_undo", change=result.get("change", "0" * 12))

    def add_bank_account(self):
        """Add a bank account directly, as a line of a contact, by a copy or by an import."""
        number, holder = self.dataset.make_text(), self.rng.choice(self.dataset.contacts)
        name, lines = self.dataset.make_text(), {"bank_ids": [[0, 0, {"acc_number": number}]]}
        add_step = self._add_step
        self.rng.choice(
            [
                *[self._create_bank_account] * 4,
                lambda: add_step("odoo_write", model=CONTACT, ids=[self._choose_record(CONTACT)], values=lines),
                lambda: add_step("odoo_write", model=CONTACT, domain=self._choose_domain(CONTACT), values=lines),
                lambda: add_step("odoo_create", model=CONTACT, values={"name": name, **lines}),
                lambda: add_step(
                    "odoo_create", model=CONTACT, values={"name": name, "child_ids": [{"name": name, **lines}]}
                ),
                lambda: add_step("odoo_execute_kw", model=CONTACT, method="write", args=[[holder], lines]),
                lambda: add_step(
                    "odoo_execute_kw",
                    model=CONTACT,
                    method="copy",
                    args=[self.dataset.create_contacts(1, email=False), {"name": name, **lines}],
                ),
                lambda: self._add_import(
                    BANK_ACCOUNT, [{"partner_id": self._choose_contact_name(), "acc_number": number}]
                ),
                lambda: self._add_import(CONTACT, [{"name": name, "bank_ids/acc_number": number}]),
                *[lambda: self._add_query_import(CONTACT, "bank_ids.acc_number")] * 2,
            ]
        )()

    def _create_bank_account(self):
        values = {"partner_id": self._choose_contact(), "acc_number": self._choose_text()}
        reference = self._add_step("odoo_create", model=BANK_ACCOUNT, values=values)
        self._add_source(reference, BANK_ACCOUNT, is_single=True)

    def change_bank_account(self):
        """Change, move or delete a bank account, directly or through its holder."""
        account, holder = self.dataset.bank_accounts[-1], self.dataset.contacts[-1]
        number, add_step = {"acc_number": self.dataset.make_text()}, self._add_step
        self.rng.choice(
            [
                lambda: add_step("odoo_write", model=BANK_ACCOUNT, ids=[account], values=number),
                lambda: add_step(
                    "odoo_write", model=BANK_ACCOUNT, ids=[account], values={"partner_id": self._choose_contact()}
                ),
                lambda: add_step(
                    "odoo_write",
                    model=BANK_ACCOUNT,
                    ids=self._add_search(CONTACT, [["id", "=", holder]]) + ".bank_ids",
                    values=number,
                ),
                lambda: add_step(
                    "odoo_write", model=CONTACT, ids=[holder], values={"bank_ids": [{"id": account, **number}]}
                ),
                lambda: add_step(
                    "odoo_write", model=CONTACT, ids=[self._choose_record(CONTACT)], values={"bank_ids": [[4, account]]}
                ),
                lambda: add_step("odoo_unlink", model=BANK_ACCOUNT, ids=self._choose_targets(BANK_ACCOUNT)),
                lambda: add_step("odoo_unlink", model=CONTACT, ids=self._choose_targets(CONTACT)),
                lambda: self._add_query_import(BANK_ACCOUNT, "acc_number"),
            ]
        )()

    def change_payee(self):
        """Make a contact that may have a bank account the child of another one."""
        self.dataset.get_ids(BANK_ACCOUNT)
        values = {"parent_id": self.rng.choice([self.dataset.contacts[-2], self._choose_contact()])}
        self._add_step("odoo_write", model=CONTACT, ids=self.dataset.contacts[-1:], values=values)

    def pay_bill(self):
        """Pay a bill, to the vendor's account or to that of another contact."""
        own_account = self.dataset.create_bank_account(self.dataset.customer, is_trusted=True)
        bill = self.dataset.create_document(INVOICE, "action_post", move_type="in_invoice", partner_bank_id=own_account)
        ids = self._add_search(INVOICE, [["id", "=", bill]]) if self._is_drawn(0.3) else [bill]
        values = {"partner_bank_id": self._choose_record(BANK_ACCOUNT)} if self._is_drawn(0.5) else {}
        if values and self._is_drawn(0.5):
            self._add_step("odoo_write", model=INVOICE, ids=ids, values=values)
            values = {}
        self._add_button(INVOICE, ids, "action_register_payment", wizard={"values": values, **PRIMARY_BUTTON})

    def merge_records(self):
        """Merge contacts or opportunities that have the same email address."""
        model = self.rng.choice([CONTACT, LEAD])
        ids = self.dataset.create_duplicates(model, 2)
        if self._is_drawn(0.5):
            domain = [["email_from" if model == LEAD else "email", "=", self.dataset.duplicate_email]]
            ids = self._add_step("odoo_search_read", is_first=self._is_drawn(0.5), model=model, domain=domain)
        self._add_button(model, ids, "Merge", wizard=PRIMARY_BUTTON)

    def delete_document(self):
        """Delete an order or an invoice that is a draft, or that was confirmed before or within the batch."""
        model = self.rng.choice(list(CONFIRM_BUTTONS))
        buttons = self.rng.choice([[], [CONFIRM_BUTTONS[model], CANCEL_BUTTONS[model]]])
        earlier_count = self.rng.randint(0, len(buttons))
        ids = (
            [self.dataset.create_document(model, *buttons[:earlier_count])] if buttons else self._choose_targets(model)
        )
        for button in buttons[earlier_count:] if buttons or model != PURCHASE else [CANCEL_BUTTONS[model]]:
            self._add_button(model, ids, button, **({"wizard": PRIMARY_BUTTON} if button == "action_cancel" else {}))
        self._add_step("odoo_unlink", model=model, ids=ids)

    def remove_project(self):
        """Archive or delete a project, and with it its tasks."""
        self.dataset.get_ids(TASK)
        tool, arguments = self.rng.choice([("odoo_unlink", {}), ("odoo_write", {"values": {"active": False}})])
        self._add_step(tool, model=PROJECT, ids=self._choose_targets(PROJECT), **arguments)

    def change_company_contact(self):
        """Change the contact of a company."""
        ids = [self.dataset.constants.company_contact]
        targets = self._add_step("odoo_read", model=CONTACT, ids=ids, fields=["id"]) if self._is_drawn(0.5) else ids
        self._add_step("odoo_write", model=CONTACT, ids=targets, values={"ref": self._choose_text()})


PRODUCTION_WEIGHTS = {
    BatchBuilder.create_record: 6,
    BatchBuilder.create_document: 3,
    BatchBuilder.write_targets: 10,
    BatchBuilder.write_domain: 5,
    BatchBuilder.extend_selection: 6,
    BatchBuilder.write_records: 3,
    BatchBuilder.write_lines: 4,
    BatchBuilder.write_inverse_side: 2,
    BatchBuilder.call_generic_method: 2,
    BatchBuilder.create_parent: 1,
    BatchBuilder.transfer_name: 2,
    BatchBuilder.import_file: 4,
    BatchBuilder.confirm_document: 5,
    BatchBuilder.post_message: 4,
    BatchBuilder.notify_followers: 2,
    BatchBuilder.send_quotation: 1,
    BatchBuilder.attach_item: 1,
    BatchBuilder.undo_change: 3,
}
# Odoo's access rights reject these for a salesperson.
ADMIN_PRODUCTION_WEIGHTS = {
    BatchBuilder.delete_records: 6,
    BatchBuilder.import_query_file: 4,
    BatchBuilder.add_bank_account: 14,
    BatchBuilder.change_bank_account: 6,
    BatchBuilder.change_payee: 1,
    BatchBuilder.pay_bill: 2,
    BatchBuilder.merge_records: 2,
    BatchBuilder.delete_document: 3,
    BatchBuilder.remove_project: 2,
    BatchBuilder.change_company_contact: 2,
}
