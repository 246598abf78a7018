"""Builds the description of an open wizard: its fields, default values, choices and buttons."""

from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.forms.choices import build_field_search
from app.forms.state import Form
from app.operations.wizards.form import MAX_TEXT_LENGTH, WizardForm
from app.queries.discovery import describe_field
from app.results import Result
from app.rows.redaction import UnredactedValue
from app.schema.fields import Field, load_model
from app.schema.writable import is_settable_on_create
from app.utils.concurrency import gather_limited
from app.values import conversion
from app.values.lookup import resolve_refs
from app.values.references import RecordRef

MAX_CHOICES = 8


class WizardDescription(Result):
    """The `wizard` of a `needs_input` result."""

    model: str
    text: str = ""
    fields: Any
    buttons: dict[str, str]
    primary: str | None
    token: str


async def describe_wizard(wizard_form: WizardForm, token: str) -> WizardDescription:
    """Return the description of `wizard_form`, including the `token` with which the caller submits the wizard."""
    eval_context = wizard_form.form.build_eval_context()
    visible_names = dict.fromkeys(node.name for node in wizard_form.view.fields if not node.is_hidden(eval_context))
    fields = [wizard_form.model.fields[name] for name in wizard_form.model.filter_existing_fields(*visible_names)]
    descriptions = await _describe_fields(wizard_form, fields)
    buttons = wizard_form.get_visible_buttons(eval_context)
    return WizardDescription(
        model=wizard_form.model.name,
        text="" if descriptions else wizard_form.get_prompt_text(),
        fields=UnredactedValue(wizard_form.model.name, descriptions),
        buttons={button.name: button.label for button in buttons},
        primary=buttons[0].name if buttons else None,
        token=token,
    )


async def _describe_fields(wizard_form: WizardForm, fields: list[Field]) -> dict[str, Json]:
    """Describe each of `fields` that is editable or has a value."""
    defaults = await _load_defaults(wizard_form, fields)
    descriptions = {}
    for field in fields:
        default = defaults[field.name]
        if default not in (None, [], False) or not field.readonly:
            description = await describe_field(wizard_form.ctx, wizard_form.model, field) | await _describe_lines(
                wizard_form, field
            )
            descriptions[field.name] = description | ({} if default in (None, []) else {"default": default})

    relation_fields = [field for field in fields if field.type == "many2one" and not field.readonly]
    choice_lists = await gather_limited(_fetch_choices(wizard_form, field) for field in relation_fields)
    for field, choices in zip(relation_fields, choice_lists, strict=True):
        if choices:
            descriptions[field.name]["choices"] = choices
    return descriptions


async def _fetch_choices(wizard_form: WizardForm, field: Field) -> list[Any]:
    """Return the selectable records for the many2one `field`, or [] if there are more than `MAX_CHOICES`."""
    if not wizard_form.ctx.policy.is_action_allowed(field.relation, "read"):
        return []
    search = build_field_search(wizard_form.form, field, wizard_form.form.build_eval_context())
    try:
        rows = await search.fetch_choices(wizard_form.ctx, field, MAX_CHOICES + 1)
    except AccessDeniedError, InvalidInputError, RejectedError:
        return []
    return [[row["id"], row["display_name"]] for row in rows] if len(rows) <= MAX_CHOICES else []


async def _describe_lines(wizard_form: WizardForm, field: Field) -> Json:
    """Return the editable columns of `field` with their types, if it has editable lines."""
    node = wizard_form.form.view.fields.get(field.name)
    if not node or not node.line_view or field.readonly:
        return {}
    if not wizard_form.ctx.policy.is_action_allowed(field.relation, "read"):
        return {}
    model = await load_model(wizard_form.ctx, field.relation)
    columns = node.line_view.fields.items()
    editable_names = (name for name, column in columns if column.is_editable({}) and not column.is_hidden({}))
    return {"line_fields": {name: model.fields[name].type for name in model.filter_existing_fields(*editable_names)}}


async def _load_defaults(wizard_form: WizardForm, fields: list[Field]) -> Json:
    """Return the form's value of each of `fields`, with a many2one as its id and name."""
    defaults = {field.name: await _convert_default(wizard_form, field) for field in fields}
    references = {name: default for name, default in defaults.items() if isinstance(default, RecordRef)}
    await resolve_refs(wizard_form.ctx, list(references.values()))
    return defaults | {name: [reference.id, reference.name] for name, reference in references.items()}


async def _convert_default(wizard_form: WizardForm, field: Field) -> Any:
    value = wizard_form.form.values.get(field.name, False)
    match field.type:
        case "many2one":
            return RecordRef(field, value, siblings={}) if value else None
        case "one2many":
            return [line.id or await _convert_new_line(wizard_form.ctx, line) for line in value or ()]
        case "many2many":
            return value or []
    value = conversion.convert_from_odoo(wizard_form.ctx, field, value)
    is_long_text = isinstance(value, str) and len(value) > MAX_TEXT_LENGTH
    return f"{value[:MAX_TEXT_LENGTH]}… (cut here)" if is_long_text else value


async def _convert_new_line(ctx: CallContext, line: Form) -> Json:
    """Return the settable values of the unsaved `line`, with datetimes in the user's timezone."""
    model = await load_model(ctx, line.view.model)
    values = {}
    for name in model.filter_existing_fields(*line.values):
        field, value = model.fields[name], line.values[name]
        if not line.is_one2many(name) and await is_settable_on_create(ctx, model, field):
            values[name] = conversion.convert_from_odoo(ctx, field, value) if field.type == "datetime" else value
    return values
