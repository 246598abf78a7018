"""Guards for mail templates. Odoo evaluates template placeholders, and some templates create a token on render."""

import re

from app import Json
from app.changes.change import FieldRestriction, RecordChange
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.model_rules import get_model_rules
from app.model_rules.conventions import OWNER_MODEL_FIELDS
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import TEXT_TYPES, Field, Model, get_relation_ids
from app.schema.model_traits import is_wizard

TEMPLATE_CODE_PATTERN = re.compile(
    r"\{\{|\$\{|<%|(^|>)\s*%\s*(if|for|set|with|call|do|macro)\b|\bt-[a-z][\w.-]*\s*=", re.M
)
SIGNUP_LINK_PATTERN = re.compile("signup|reset_password")


async def guard_templates(ctx: CallContext, model: Model, field: Field, record_inputs: list[RecordInput]) -> None:
    """Add a `FieldRestriction` to each input that sets `field` to an unsafe template or to template code."""
    if _is_template_relation(field):
        await _check_selected_templates(ctx, field, record_inputs)
    elif field.type in TEXT_TYPES and await _is_text_rendered_as_template(ctx, model):
        restriction = FieldRestriction(model.name, field.name, "running code: Odoo evaluates placeholders there")
        for record_input in record_inputs:
            is_from_caller = field.name not in record_input.added_fields
            if is_from_caller and TEMPLATE_CODE_PATTERN.search(record_input.values[field.name] or ""):
                record_input.restrictions.append(restriction)


def _is_template_relation(field: Field) -> bool:
    return bool(get_model_rules(field.relation).template_body_field)


async def _is_text_rendered_as_template(ctx: CallContext, model: Model) -> bool:
    has_template = any(map(_is_template_relation, model.fields.values()))
    return "render_model" in model.fields or (has_template and await is_wizard(ctx, model.name))


async def _check_selected_templates(ctx: CallContext, field: Field, record_inputs: list[RecordInput]) -> None:
    selections: list[tuple[RecordInput, Json, int]] = []
    for record_input in record_inputs:
        for row in record_input.predict_rows():
            selections += [(record_input, row, template_id) for template_id in get_relation_ids(row[field.name], field)]
    if not selections:
        return
    body_field = get_model_rules(field.relation).template_body_field
    template_ids = list({template_id for *_, template_id in selections})
    template_rows = await get_unfiltered_row_reader(ctx, field.relation).read_rows(template_ids, ["model", body_field])
    templates = {template["id"]: template for template in template_rows}
    for record_input, row, template_id in selections:
        template = templates[template_id]
        _check_template(record_input, row, field, template["model"], template[body_field] or "")


def _check_template(record_input: RecordInput, row: Json, field: Field, template_model: str, body: str) -> None:
    """Restrict `field` if `template_model` differs from the target model of `row`, or if `body` has a signup link.

    Odoo renders a template on records of `template_model`, regardless of the wizard's target model.
    """
    target_model = next((row[name] for name in OWNER_MODEL_FIELDS if row.get(name)), template_model)
    if template_model:
        record_input.side_effects.append(RecordChange(template_model, "write"))
    if target_model != template_model or SIGNUP_LINK_PATTERN.search(body):
        rule = f"templates: this one is for {template_model}, and may show or make a secret link"
        record_input.restrictions.append(FieldRestriction(field.model, field.name, rule))
