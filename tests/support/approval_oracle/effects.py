"""Derives business effects from a database diff, and states which of them need approval."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.support.approval_oracle.dataset import (
    BANK_ACCOUNT,
    CONTACT,
    INVOICE,
    INVOICE_LINE,
    LEAD,
    ORDER,
    ORDER_LINE,
    PRODUCT,
    PROJECT,
    PURCHASE,
    TAG,
    TASK,
    TRACER_PATTERN,
)

PURCHASE_LINE, PAYMENT, MESSAGE = "purchase.order.line", "account.payment", "mail.message"
# The columns that the grammar writes. Odoo derives the other columns from these, or sets them when a button is pressed.
INPUT_COLUMNS = {
    CONTACT: {"name", "function", "ref", "email", "city", "active", "parent_id"},
    BANK_ACCOUNT: {"acc_number", "partner_id", "active"},
    TAG: {"name"},
    LEAD: {"name", "referred", "expected_revenue", "active"},
    PRODUCT: {"name", "list_price", "active"},
    PROJECT: {"name", "active"},
    TASK: {"name", "active"},
    ORDER: {"client_order_ref"},
    ORDER_LINE: {"price_unit"},
    PURCHASE: {"partner_ref"},
    PURCHASE_LINE: {"price_unit"},
    INVOICE: {"ref"},
    INVOICE_LINE: {"price_unit"},
}
RELATIONS = {"parent_id": CONTACT, "partner_id": CONTACT, "category_id": TAG}
# The model and the column of the record that a line or a task is deleted or archived with.
PARENTS = {
    ORDER_LINE: (ORDER, "order_id"),
    PURCHASE_LINE: (PURCHASE, "order_id"),
    INVOICE_LINE: (INVOICE, "move_id"),
    TASK: (PROJECT, "project_id"),
}
BUTTONS_BY_STATE = {
    (ORDER, "sale"): "action_confirm",
    (ORDER, "cancel"): "action_cancel",
    (PURCHASE, "purchase"): "button_confirm",
    (PURCHASE, "cancel"): "button_cancel",
    (INVOICE, "posted"): "action_post",
    (INVOICE, "draft"): "button_draft",
}
CONFIRMED_STATES = {(ORDER, "sale"), (PURCHASE, "purchase"), (INVOICE, "posted")}
# The action, the column with a tracer, and the column with the record's model.
ATTACHED_ITEMS = {
    MESSAGE: ("message_post", "body", "model"),
    "mail.activity": ("activity_schedule", "summary", "res_model"),
    "ir.attachment": ("attach", "name", "res_model"),
}
SELECT_PAYEE = """
SELECT holder.commercial_partner_id = payee.commercial_partner_id AS is_own_account
FROM res_partner_bank account JOIN res_partner holder ON holder.id = account.partner_id, res_partner payee
WHERE account.id = {} AND payee.id = {}
"""


class Role(NamedTuple):
    """The keys of a role that decide what needs approval."""

    max_records: int = 100
    ask: tuple[str, ...] = ()


@dataclass(eq=False)
class Effect:
    """One thing that happened to one record. `action` is "create", "write", "unlink", "email" or a method."""

    model: str
    record_id: int
    action: str
    values: dict = field(default_factory=dict)  # The new values by column.
    references: set = field(default_factory=set)  # The (model, id) of the records that the new values refer to.
    parent: tuple | None = None
    document_number: str = ""  # The payment wizard identifies an invoice by its number, and not by its id.
    is_indirect: bool = False  # True if Odoo may have made this change as a result of another one.
    reason: str = ""  # Why this effect needs approval under each role.

    @property
    def key(self):
        """The record's (model, id)."""
        return self.model, self.record_id

    @property
    def tracers(self):
        """The tracers in `values`."""
        return set(TRACER_PATTERN.findall(str(list(self.values.values()))))


class EffectExtractor:
    """Converts a `diff` to effects. `history` has every row version since the draw began."""

    def __init__(self, dataset, diff, history):
        self.dataset, self.diff = dataset, diff
        self.deleted = {(change.table.model, change.record_id) for change in diff if change.action == "unlink"}
        self.confirmed = {
            (change.table.model, change.record_id)
            for change in history
            if (change.table.model, change.row.get("state")) in CONFIRMED_STATES
        }

    def iter_effects(self):
        """Yield each `Effect` of the diff."""
        for change in self.diff:
            model = change.table.model
            if model in INPUT_COLUMNS:
                yield from self._iter_record_effects(change)
            if model in (INVOICE, PAYMENT) and change.action != "unlink":
                yield from self._iter_payment_effects(change)
            if model in ATTACHED_ITEMS and change.action == "create":
                yield from self._iter_attached_item_effects(change)
            if change.table.name == "res_partner_res_partner_category_rel":
                yield from self._iter_tag_effects(change.row)

    def _iter_record_effects(self, change):
        effect = Effect(change.table.model, change.record_id, change.action)
        if effect.model in PARENTS:
            parent_model, column = PARENTS[effect.model]
            effect.parent = parent_model, change.row[column]
        if self._is_derived_record(change, effect):
            return
        if change.action != "unlink":
            self._set_values(change, effect)
        effect.is_indirect = effect.parent in self.deleted or (effect.model == TASK and "active" in effect.values)
        effect.is_indirect |= effect.values.keys() == {"city"}  # Odoo synchronizes the addresses of related contacts.
        effect.reason = self._find_reason(change, effect)
        if change.action == "unlink" or effect.values:
            yield effect
        state = change.changed_values.get("state", (None, None))[1]
        button = BUTTONS_BY_STATE.get((effect.model, state))
        if button and (change.action, state) != ("create", "draft") and change.row.get("move_type") != "entry":
            yield Effect(effect.model, effect.record_id, button)

    def _is_derived_record(self, change, effect):
        if effect.key in self.dataset.duplicates:  # A merge fills the remaining record from the deleted ones.
            return change.action != "unlink"
        if effect.model in (ORDER_LINE, PURCHASE_LINE, INVOICE_LINE):
            is_invoiced_line = effect.model == INVOICE_LINE and self._is_generated_entry(effect.parent[1])
            is_cogs_or_tax_line = not change.row["product_id"]
            return is_invoiced_line or is_cogs_or_tax_line or effect.parent in self.deleted
        return effect.model == INVOICE and change.row["move_type"] == "entry"

    def _is_generated_entry(self, invoice_id):
        created = self.diff.select(INVOICE, "create")
        return any(change.record_id == invoice_id and change.row["invoice_origin"] for change in created)

    def _set_values(self, change, effect):
        columns = INPUT_COLUMNS[effect.model] - ({"active", "city"} if change.action == "create" else set())
        if effect.model == INVOICE and self._is_generated_entry(effect.record_id):
            return
        for column, (old_value, new_value) in change.changed_values.items():
            is_cleared_by_deletion = (
                column in RELATIONS and (RELATIONS[column], old_value) in self.deleted and not new_value
            )
            if column in columns and not is_cleared_by_deletion and (old_value or new_value):
                effect.values[column] = _get_changed_translations(old_value, new_value)
        effect.references = {
            (RELATIONS[column], value) for column, value in effect.values.items() if column in RELATIONS and value
        }
        if change.action == "create" and effect.model in (ORDER, PURCHASE, INVOICE):
            effect.values["partner_id"] = change.row["partner_id"]
            effect.references.add((CONTACT, change.row["partner_id"]))

    def _find_reason(self, change, effect):
        if effect.model == BANK_ACCOUNT:
            return "bank account"
        if change.action == "unlink" and effect.key in self.dataset.duplicates:
            return "merge"
        if change.action == "unlink" and effect.key in self.confirmed:
            return "deletion of a confirmed document"
        if effect.key == (CONTACT, self.dataset.constants.company_contact):
            return "company's contact"
        parent = effect.values.get("parent_id")
        if parent and change.action == "write" and self._has_account(parent) and self._has_account(effect.record_id):
            return "payee below another payee"
        return ""

    def _has_account(self, contact):
        """Return whether `contact` had a bank account both before and after the diff."""
        rows = self._fetch_rows(f"SELECT id FROM res_partner_bank WHERE active AND partner_id = {contact}")
        return bool({row["id"] for row in rows} - {change.record_id for change in self.diff.select(BANK_ACCOUNT)})

    def _iter_payment_effects(self, change):
        row, model = change.row, change.table.model
        if change.changed_values.get("payment_state", (None, None))[1] in ("paid", "partial", "in_payment"):
            yield Effect(model, change.record_id, "action_register_payment", document_number=row["name"])
        account = change.changed_values.get("partner_bank_id", (None, None))[1]
        is_outbound = row.get("move_type") == "in_invoice" or row.get("payment_type") == "outbound"
        is_account_changed = any(item.record_id == account for item in self.diff.select(BANK_ACCOUNT, "write"))
        if account and is_outbound and not is_account_changed:
            [payee] = self._fetch_rows(SELECT_PAYEE.format(account, row["partner_id"]))
            if not payee["is_own_account"]:
                yield Effect(BANK_ACCOUNT, account, "pay", reason="payment to another contact's account")

    def _iter_attached_item_effects(self, change):
        action, column, model_column = ATTACHED_ITEMS[change.table.model]
        model, record_id = change.row[model_column], change.row["res_id"]
        effect = Effect(model, record_id, action, {column: change.row[column]})
        is_odoo_message = change.table.model == MESSAGE and change.row["message_type"] != "comment"
        if not effect.tracers or is_odoo_message:
            return
        yield effect
        for notification in self.diff.select("mail.notification", "create") if action == "message_post" else ():
            recipient = notification.row["res_partner_id"]
            if notification.row["mail_message_id"] == change.record_id and not self._is_user(recipient):
                yield Effect(model, record_id, "email", effect.values, {(CONTACT, recipient)})

    def _is_user(self, contact):
        return bool(self._fetch_rows(f"SELECT id FROM res_users WHERE NOT share AND partner_id = {contact}"))

    def _iter_tag_effects(self, row):
        contact, tag = (CONTACT, row["partner_id"]), (TAG, row["category_id"])
        if self.deleted.isdisjoint([contact, tag]):
            yield Effect(*contact, "write", {"category_id": tag[1]}, {tag})

    def _fetch_rows(self, query):
        return self.dataset.recorder.session.fetch_rows(query)


def _get_changed_translations(old_value, new_value):
    """Return `new_value`, or only its changed texts if it is the JSON of a translated field."""
    if not isinstance(new_value, dict):
        return new_value
    return [text for text in new_value.values() if text not in (old_value or {}).values()]


def find_ask_rule(role, effect, is_imported):
    """Return the first `ask` rule of `role` that matches `effect`, or None. Indirect effects match no rule."""
    targets = [f"{effect.model}:{effect.action}"]
    if effect.action == "action_register_payment":
        targets.append("account.payment.register:action_create_payments")
    if is_imported:
        targets.append(f"{effect.model}:import")
    if effect.action == "attach":
        targets = ["ir.attachment:create"]
    if effect.is_indirect or effect.action == "email":
        return None
    return next((rule for rule in role.ask for target in targets if fnmatchcase(target, rule)), None)


def find_limit_violations(role, call_effects, hour_effects, new_records):
    """Yield a text for each limit of `role` that the undisplayed effects of the call or of the last hour exceed."""
    existing_effects = [effect for effect in call_effects if effect.key not in new_records]
    counted_items = {
        "changed records": {effect.key for effect in existing_effects if effect.action in ("write", "unlink")},
        "deleted records in an hour": {effect.key for effect in hour_effects if effect.action == "unlink"},
        "external emails in an hour": [effect.references for effect in hour_effects if effect.action == "email"],
    }
    for name, items in counted_items.items():
        if len(items) > role.max_records:
            yield f"{len(items)} {name}, with max_records = {role.max_records}: {items}"
