"""The types in which each app's module declares its rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from app import Json

COMPOSER_MODEL = "mail.compose.message"


class WriteGuard(Enum):
    """Identifies a check in `app.changes.guards` that runs before a model's records are created or written."""

    COMPANY_CONTACT = auto()
    CONTACT_HIERARCHY = auto()


class MethodGuard(Enum):
    """Identifies a check in `app.changes.guards` that runs before a model's method is called."""

    CONTACT_MERGE_WIZARD = auto()
    DEPARTURE_WIZARD = auto()
    LEAD_MERGE = auto()
    LEAD_MERGE_WIZARD = auto()
    LEAD_CONVERSION_WIZARD = auto()
    LEAD_MASS_CONVERSION_WIZARD = auto()


class EditView(NamedTuple):
    """The view in which a model's records are edited. The first of `external_ids` that exists is used."""

    view_type: str = "form"
    external_ids: tuple[str, ...] = ()


class ArchiveCascade(NamedTuple):
    """The records of `model` that are archived and restored with the parent that `inverse_field` refers to."""

    model: str
    inverse_field: str


class StaleWizardRule(NamedTuple):
    """Marks a wizard as stale once a record in its `relation_field` matches `domain`."""

    relation_field: str
    domain: list[Any]


class AttachedRecordRule(NamedTuple):
    """`condition` selects the rows that a user attached to an owner record, given by `model_field` and `res_id`."""

    model_field: str
    condition: list[Any]


class UnusedReferenceRule(NamedTuple):
    """Odoo sets no field in `references`, which are globs of "model:field", to a record that matches `domain`.

    The exception is a row that the user who can read that record can also read.
    """

    references: tuple[str, ...]
    domain: tuple[list[Any], ...] = ()


class SetupDialogRule(NamedTuple):
    """A button opens a setup dialog unless the field at `configured_path` or the context key `skip_key` is true."""

    configured_path: str
    skip_key: str


class WizardButton(NamedTuple):
    """A method that opens a wizard. Unlike an action, a method doesn't declare which wizard it opens."""

    method: str
    wizards: tuple[str, ...] = ()  # The models of its wizards, in any Odoo version. Empty for the mail composer.
    only_opens_wizard: bool = True  # False if the method may also act at once.


class DeletionRule(NamedTuple):
    """From Odoo `min_version` on, `methods` delete the records at the field `paths` that match `conditions`."""

    methods: tuple[str, ...]
    paths: tuple[str, ...]
    conditions: tuple[list[Any], ...] = ()
    min_version: int = 0


@dataclass(frozen=True, kw_only=True)
class ConfirmationRule:
    """The evidence that a document was ever posted or confirmed. Fields that a version lacks are ignored."""

    unconfirmed_states: tuple[str, ...] = ()
    """The `state` values, in addition to `UNCONFIRMED_STATES`, that a document can have without being confirmed."""
    evidence_fields: tuple[str, ...] = ()
    """Fields that are empty until the document is confirmed, and retain their value after a cancellation or reset."""
    source_fields: tuple[str, ...] = ()
    """The many2one fields to other documents whose confirmation also confirms this document."""
    has_complete_evidence: bool = False
    """Whether `evidence_fields` and `source_fields` identify every confirmed document, so the chatter is not read."""
    is_confirmed_on_create: bool = False
    """Whether Odoo posts the document when it is created, so that undoing the create needs no approval."""
    subtypes: tuple[str, ...] = ()
    """The external ids of the subtypes of the messages that Odoo logs when the document is confirmed."""


@dataclass(frozen=True, kw_only=True)
class MailRule:
    """The recipients of the emails that `methods` send. Fields that a version lacks are ignored."""

    methods: tuple[str, ...]
    contact_fields: tuple[str, ...] = ()
    """The relation fields that hold the recipients' contacts."""
    address_field: str = ""
    """A text field that lists further email addresses."""
    document_fields: tuple[str, ...] = ()
    """The relation fields that hold the documents, for each of which an email is sent."""
    is_composer: bool = False
    """Whether `model` and `res_id` or `res_ids` identify the documents, unless `document_fields` hold any."""
    domain_fields: tuple[str, str] | None = None
    """The fields that hold the name of the recipients' model, and a domain on that model."""
    switch_fields: tuple[str, ...] = ()
    """No email is sent if one of these fields is false, or is a list of sending methods without "email"."""


@dataclass(frozen=True, kw_only=True)
class FieldRules:
    """The rules of one field. The defaults describe an ordinary field."""

    write_hint: str = ""
    """If set, writes are rejected with this hint, because a direct write would bypass Odoo's business logic."""
    form_domain: str = ""
    """A domain that overrides the `domain` attribute in the field's metadata."""
    required_type_field: str = ""
    """The name of the document type field, such as `move_type`, that is required when a create sets this field."""
    is_computed_on_save: bool = False
    """Whether the field's `onchange` value is omitted from the save request, so that Odoo computes the field."""
    consumes_sequence: bool = False
    """Whether loading the field in a form consumes a sequence number."""
    has_volatile_default: bool = False
    """Whether a wizard's default differs each time the wizard opens, so an approval must retain the displayed value."""
    has_trivial_onchange: bool = False
    """Whether the onchange only formats the field's own value, fetches an image, or does nothing."""
    undeclared_depends: tuple[str, ...] = ()
    """Paths that the field is computed from and writes back to, but that are missing from `Field.depends`."""
    moves_bank_account: bool = False
    """Whether writing the field assigns the record's bank account to another contact."""
    is_shared_by_variants: bool = False
    """Whether writing the field on one product variant changes all variants of its template."""


@dataclass(frozen=True, kw_only=True)
class ModelRules:
    """The rules of one model. The defaults describe an ordinary model."""

    fields: Mapping[str, FieldRules] = field(default_factory=dict)

    # Discovery and reading
    label: str = ""
    """If set, the model is one of `MAIN_MODELS`. Odoo's own labels are often too technical to choose a model by."""
    identifying_fields: tuple[str, ...] = ()
    """The fields that an approval page lists for a button's or a deletion's record, whose name doesn't identify it."""
    is_excluded_from_find: bool = False
    """Whether a text search across the main models skips this model, because users search for a related model."""
    is_filtered_after_limit: bool = False
    """Whether Odoo applies access rules after the SQL LIMIT, so that result pages and counts are incomplete."""

    # Forms
    edit_view: EditView = field(default_factory=EditView)
    save_context: Json = field(default_factory=dict)
    """Context keys that Odoo's UI sends when it saves a record."""
    context_default_fields: tuple[str, ...] = ()
    """Fields that Odoo's UI passes as `default_<field>` context keys, on which the form's other defaults depend."""
    affects_price: bool = False
    """Whether a dry run reports the relation fields that refer to this model."""
    requires_domain_check: bool = False
    """Whether even an explicit id of this model must match the domain of the form's field."""

    # Side effects
    write_guards: tuple[WriteGuard, ...] = ()
    method_guards: Mapping[str, MethodGuard] = field(default_factory=dict)
    """The guard to run before a method call, keyed by a glob of the method name."""
    e_invoice_methods: tuple[str, ...] = ()
    """Globs of the methods that parse an attachment as an e-invoice, and add a bank account to the vendor."""
    template_body_field: str = ""
    """If set, the records are templates, and Odoo evaluates the placeholders in this field."""
    is_deleted_with_parent: bool = False
    """Whether deleting a parent record cascades to this model. Documents and same-model children need no flag."""
    archive_cascade: ArchiveCascade | None = None
    deletion_rule: DeletionRule | None = None
    confirmation_rule: ConfirmationRule | None = None
    """If None, the default rule applies to a model that has a chatter and the `state` value "draft"."""
    mail_rule: MailRule | None = None
    recipients_field: str = ""
    """A many2many field of contacts. Odoo emails each contact that a save adds to the field."""
    start_field: str = ""
    """A datetime field. Odoo emails all of `recipients_field` if the value changes, and nobody if it is in the past."""

    # Buttons and wizards
    stale_wizard_rule: StaleWizardRule | None = None
    """Detects that a wizard's target records were processed after the wizard was opened."""
    wizard_hint: str = ""
    """A hint that tells the caller how to avoid a persistent side effect of the wizard's default values."""
    setup_prompts: Mapping[str, SetupDialogRule] = field(default_factory=dict)
    """Setup dialogs by button name. Each dialog prompts once for a company setting that an agent must not choose."""
    wizard_openers: tuple[WizardButton, ...] = ()
    list_view_ref: str = ""
    """The external id of a list view that has buttons which the default list view lacks."""
    creates_only_documents: bool = False
    """Whether the model's buttons never create or rename a record of `REFERENCE_MODELS`, such as a contact."""
    unlisted_documents: Mapping[str, str] = field(default_factory=dict)
    """The field path back to this model, by the model of each created document that no x2many field contains."""

    # Undo
    volatile_lines_field: str = ""
    """A one2many field whose lines Odoo may delete when the record is written."""
    cancel_before_delete_method: str = ""
    """The method that must cancel a record, even a draft, before Odoo allows `unlink`."""
    attached_record_rule: AttachedRecordRule | None = None
    unused_reference_rules: tuple[UnusedReferenceRule, ...] = ()

    @property
    def wizard_only_buttons(self) -> tuple[str, ...]:
        """The methods that do nothing but open a wizard, so that only the wizard's submission needs approval."""
        return tuple(button.method for button in self.wizard_openers if button.only_opens_wizard)

    @property
    def wizard_buttons(self) -> dict[str, str]:
        """By method, the model of the wizard that it always opens, so that its input is checked before the press."""
        buttons = (button for button in self.wizard_openers if button.only_opens_wizard)
        wizards_by_method = {button.method: button.wizards or (COMPOSER_MODEL,) for button in buttons}
        return {method: wizards[0] for method, wizards in wizards_by_method.items() if len(wizards) == 1}


@dataclass(frozen=True, kw_only=True)
class AppRules:
    """The rules of one Odoo app: per-model rules, and rules whose globs match several models."""

    models: Mapping[str, ModelRules]
    undeclared_copies: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)
    """Maps source fields to globs of the fields that Odoo copies their values to, with no declared dependency.

    All entries have the form "model:field". Hiding a source field also hides its copies.
    """
    non_cascading_relations: tuple[str, ...] = ()
    """Globs, as "parent_model:child_model", of the relations in which deleting the parent doesn't cascade."""
    irreversible_writes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Globs, as "model:action:field", of writes that create or delete other records, by the reason undo reports."""
    context_key_models: Mapping[str, str] = field(default_factory=dict)
    """For each context key that contains record ids, the model in which those ids must exist."""
