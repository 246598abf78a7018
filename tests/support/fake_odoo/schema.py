"""The models of the fake Odoo: their fields, as `fields_get` describes them, and their form views."""

CONTACT = "res.partner"
BANK_ACCOUNT = "res.partner.bank"
TAG = "res.partner.category"
ORDER = "sale.order"
USER = "res.users"
COMPANY = "res.company"


def _define_field(field_type, label, **attributes):
    defaults = {"store": True, "searchable": True, "sortable": True, "readonly": False, "required": False}
    return {"type": field_type, "string": label, **defaults, **attributes}


def _define_model(**fields):
    return {
        "id": _define_field("integer", "ID", readonly=True),
        "display_name": _define_field("char", "Display Name", readonly=True, store=False, sortable=False),
        "write_date": _define_field("datetime", "Last Updated on", readonly=True),
        **fields,
    }


LABELS = {
    CONTACT: "Contact",
    BANK_ACCOUNT: "Bank Accounts",
    TAG: "Partner Tags",
    ORDER: "Sales Order",
    USER: "User",
    COMPANY: "Companies",
}

FIELDS = {
    CONTACT: _define_model(
        name=_define_field("char", "Name"),
        ref=_define_field("char", "Reference"),
        email=_define_field("char", "Email"),
        function=_define_field("char", "Job Position"),
        comment=_define_field("html", "Notes"),
        active=_define_field("boolean", "Active"),
        partner_share=_define_field("boolean", "Share Partner", readonly=True),
        category_id=_define_field("many2many", "Tags", relation=TAG),
        bank_ids=_define_field("one2many", "Banks", relation=BANK_ACCOUNT, relation_field="partner_id"),
        user_ids=_define_field("one2many", "Users", relation=USER, relation_field="partner_id"),
    ),
    BANK_ACCOUNT: _define_model(
        acc_number=_define_field("char", "Account Number", required=True),
        partner_id=_define_field("many2one", "Account Holder", relation=CONTACT, required=True),
    ),
    TAG: _define_model(
        name=_define_field("char", "Name", required=True),
        color=_define_field("integer", "Color"),
    ),
    ORDER: _define_model(
        name=_define_field("char", "Order Reference"),
        client_order_ref=_define_field("char", "Customer Reference"),
        access_token=_define_field("char", "Security Token"),
        partner_id=_define_field("many2one", "Customer", relation=CONTACT, required=True),
        state=_define_field(
            "selection", "Status", readonly=True, selection=[["draft", "Quotation"], ["sale", "Sales Order"]]
        ),
    ),
    USER: _define_model(
        name=_define_field("char", "Name"),
        login=_define_field("char", "Login", required=True),
        email=_define_field("char", "Email"),
        lang=_define_field("selection", "Language", selection=[["en_US", "English (US)"]]),
        tz=_define_field("selection", "Timezone", selection=[["UTC", "UTC"]]),
        share=_define_field("boolean", "Share User", readonly=True),
        partner_id=_define_field("many2one", "Related Partner", relation=CONTACT, required=True),
        company_id=_define_field("many2one", "Company", relation=COMPANY),
        company_ids=_define_field("many2many", "Companies", relation=COMPANY),
        api_key_ids=_define_field("one2many", "API Keys", relation="res.users.apikeys", relation_field="user_id"),
        group_ids=_define_field("many2many", "Groups", relation="res.groups"),
    ),
    COMPANY: _define_model(
        name=_define_field("char", "Company Name"),
        partner_id=_define_field("many2one", "Partner", relation=CONTACT),
    ),
    "res.users.apikeys": {"user_id": _define_field("many2one", "User", relation=USER)},
    "res.lang": _define_model(create_date=_define_field("datetime", "Created on")),
    "ir.config_parameter": _define_model(key=_define_field("char", "Key"), value=_define_field("text", "Value")),
    "ir.ui.view": _define_model(
        model=_define_field("char", "Model"),
        type=_define_field("selection", "Type"),
        mode=_define_field("selection", "Mode"),
    ),
    "ir.actions.actions": _define_model(
        name=_define_field("char", "Name"),
        binding_model_id=_define_field("many2one", "Binding Model", relation="ir.model"),
    ),
    # An undo searches the following models for dependents before deleting a record.
    "ir.attachment": _define_model(),
    "ir.default": _define_model(),
    "mail.activity": _define_model(),
    "mail.message": _define_model(),
    "ir.model": _define_model(
        model=_define_field("char", "Model"),
        transient=_define_field("boolean", "Transient Model"),
        count=_define_field("integer", "Count"),
    ),
    "ir.model.fields": _define_model(
        name=_define_field("char", "Field Name"),
        model=_define_field("char", "Model Name"),
        model_id=_define_field("many2one", "Model", relation="ir.model"),
        ttype=_define_field("selection", "Field Type"),
        relation=_define_field("char", "Related Model"),
        relation_table=_define_field("char", "Relation Table"),
        store=_define_field("boolean", "Stored"),
        required=_define_field("boolean", "Required"),
        readonly=_define_field("boolean", "Readonly"),
        related=_define_field("char", "Related Field"),
        on_delete=_define_field("selection", "On Delete"),
        company_dependent=_define_field("boolean", "Company Dependent"),
    ),
}

# For each model, the default values of the fields that are omitted on record creation.
DEFAULT_VALUES = {CONTACT: {"active": True, "partner_share": True}, ORDER: {"state": "draft"}}

# For each model and button method: the button's label, and the values that the method writes.
BUTTONS = {ORDER: {"action_confirm": ("Confirm", {"state": "sale"})}}

FORM_FIELDS = {
    CONTACT: ["name", "ref", "email", "function", "active", "category_id"],
    BANK_ACCOUNT: ["acc_number", "partner_id"],
    TAG: ["name", "color"],
    ORDER: ["name", "partner_id", "client_order_ref", "state"],
}


def build_view(model, view_type):
    """Return the XML of the `form` or `list` view of `model`. Only a form has buttons."""
    buttons = BUTTONS.get(model, {}) if view_type == "form" else {}
    header = "".join(f'<button name="{name}" string="{label}" type="object"/>' for name, (label, _) in buttons.items())
    fields = "".join(f'<field name="{name}"/>' for name in FORM_FIELDS.get(model, ["name"]))
    return f"<{view_type}><header>{header}</header>{fields}</{view_type}>"
