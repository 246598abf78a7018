"""Opens a form, sets the input values and runs their onchanges. An input value takes precedence over an onchange."""

from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from app import Json
from app.changes.record_input import Command, RecordInput, apply_commands
from app.context.call_context import CallContext
from app.forms.state import Form, load_stored_values
from app.model_rules import get_model_rules
from app.odoo.metadata import fetch_default_values
from app.schema import expressions
from app.schema.fields import Field, Model, load_all_fields
from app.schema.form_views import WIDGET_ONLY_TYPES, FormView, load_form, load_line_form
from app.schema.model_traits import is_wizard
from app.utils.concurrency import gather_limited
from app.values.comparison import is_formatting_difference, is_same_value

MAX_ONCHANGE_RETRIES = 3
FORM_CONCURRENCY = 4


class FormFiller:
    """Fills forms, and collects in `forms` the form of each input and of each of its lines."""

    def __init__(self) -> None:
        self.forms: dict[RecordInput, Form] = {}

    async def fill_form(self, record_input: RecordInput, form: Form) -> Form:
        """Return the form with the values and lines of `record_input` set.

        For an existing record, `form` must have its stored values loaded. For a new record, `form` must be empty.
        """
        input_values = get_input_values(record_input)
        if not form.id:
            form = await open_new_form(form, input_values)
        await _set_input_values(form, record_input, input_values)
        for name, field in record_input.fields.items():
            if field.type == "one2many" and record_input.get_commands(name):
                await self._fill_lines(form, field, record_input.get_commands(name))
        _restore_input_values(form, input_values)
        self.forms[record_input] = form
        return form

    async def _fill_lines(self, form: Form, field: Field, commands: list[Command]) -> None:
        line_inputs = [command.line for command in commands if command.line]
        opened_forms = await _open_line_forms(form, field, line_inputs)
        line_forms = await gather_limited(map(self.fill_form, line_inputs, opened_forms, strict=True), FORM_CONCURRENCY)
        view_field = form.view.fields.get(field.name)
        if not view_field or not view_field.line_view:
            return
        form.values[field.name] = _combine_lines(form, field.name, commands, line_forms)
        form.changed_fields.add(field.name)
        if view_field.has_onchange:
            await form.run_onchange([field.name])
            for line_input, line_form in zip(line_inputs, line_forms, strict=True):
                _restore_input_values(line_form, get_input_values(line_input))


def get_input_values(record_input: RecordInput) -> Json:
    """Return the input values in a form's format, including `unchanged_values` and excluding one2many lines."""
    values = {}
    for name, value in (record_input.unchanged_values | record_input.serialize_values()).items():
        field_type = record_input.fields[name].type
        if field_type == "many2many":
            values[name] = apply_commands(value, sorted(record_input.current_ids[name]))
        elif field_type not in ("one2many", *WIDGET_ONLY_TYPES):
            values[name] = value
    return values


def is_onchange_trigger(view: FormView, model: Model, name: str) -> bool:
    """Return whether setting the field `name` can change another field of `view`."""
    if name in view.fields:
        return view.fields[name].has_onchange
    return bool(model.get_affected_fields([name]) & view.fields.keys())


async def open_new_form(form: Form, input_values: Json) -> Form:
    """Return a copy of the empty `form` with its defaults set and its initial onchange run.

    Some `input_values` become `default_` context keys, as when a user opens the form from a menu or another record.
    """
    default_fields = get_model_rules(form.view.model).context_default_fields
    preset = {f"default_{name}": input_values[name] for name in default_fields if input_values.get(name)}
    ctx = form.ctx.with_odoo_context(preset)
    cache_key = (form.view, form.parent, orjson.dumps(ctx.odoo.context))
    initialize_form = partial(_initialize_form, replace(form, ctx=ctx), form.ctx, has_preset=bool(preset))
    return (await form.ctx.cache.get(cache_key, initialize_form)).copy(form.parent)


async def _initialize_form(form: Form, save_ctx: CallContext, *, has_preset: bool) -> Form:
    """Set the defaults of a new `form`, and run the initial onchange.

    `has_preset` is True if `open_new_form` added `default_*` keys to `form.ctx`. `save_ctx` lacks those keys.
    """
    fields = await load_all_fields(form.ctx, form.view.model)
    sequence_names = await _find_possible_sequence_fields(form, fields)
    skipped_names = {name for name in sequence_names if f"default_{name}" not in form.ctx.odoo.context}
    candidate_names = fields if has_preset else form.view.fields
    requested_names = [name for name in candidate_names if name not in skipped_names and name != form.inverse]
    defaults = form.defaults = await fetch_default_values(form.ctx.odoo, form.view.model, requested_names)
    if has_preset:
        await _split_context_defaults(form, save_ctx, requested_names, sequence_names)

    form.values, form.changed_fields = {}, set()
    await form.merge_values({name: False for name in skipped_names if not fields[name].depends} | defaults)
    await form.run_onchange([])
    form.changed_fields = set(form.values)
    form.initial_values = form.copy(form.parent).values
    return form


async def _find_possible_sequence_fields(form: Form, fields: dict[str, Field]) -> set[str]:
    """Return the fields whose default may be a sequence number, which `default_get` would consume."""
    if await is_wizard(form.ctx, form.view.model):
        return set()
    return {name for name, field in fields.items() if field.type == "char"}


async def _split_context_defaults(
    form: Form, save_ctx: CallContext, requested_names: list[str], sequence_names: set[str]
) -> None:
    """Split `form.defaults` into the defaults that `create` applies, and the `context_defaults` that must be sent.

    `save_ctx` lacks the `default_*` keys of `form.ctx`, so the defaults of `requested_names` may differ.
    """
    fields, preset_defaults = await load_all_fields(form.ctx, form.view.model), form.defaults
    if form.parent:
        save_ctx = _remove_parent_context(save_ctx)
    if save_ctx.odoo.context != form.ctx.odoo.context:
        names = [name for name in requested_names if name not in sequence_names]
        form.defaults = await fetch_default_values(save_ctx.odoo, form.view.model, names)
    form.context_defaults = {
        name: value
        for name, value in preset_defaults.items()
        if name not in form.view.fields and value != form.defaults.get(name) and fields[name].stored
    }


async def _open_line_forms(form: Form, field: Field, line_inputs: list[RecordInput]) -> list[Form]:
    """Return a form for each of `line_inputs`, with stored values for an existing line, and empty for a new line."""
    ctx, line_view = await _load_line_view(form, field)
    existing_forms = {line.id: line for line in form.get_lines(field.name) if line.id}
    line_forms = []
    for line_input in line_inputs:
        view = await load_form(ctx, field.relation) if _needs_edit_view(line_input) else line_view
        line_id = next(iter(line_input.ids), None)
        line_form = existing_forms.get(line_id) if line_id else None
        if line_form is None or line_form.view is not view:
            line_form = Form(ctx, view, line_id, form, field.inverse)
        line_form.ctx = ctx
        line_forms.append(line_form)
    await _load_stored_values_by_view(line_forms)
    return line_forms


async def _load_line_view(form: Form, field: Field) -> tuple[CallContext, FormView]:
    """Return the context and the view in which `form` edits the lines of `field`."""
    view_field, field_context = form.view.fields.get(field.name), {}
    if view_field:
        eval_context = form.build_eval_context()
        field_context = expressions.evaluate_context(view_field.get_visible_node(eval_context).context, eval_context)
    ctx = _remove_parent_context(form.ctx).with_odoo_context(field_context)
    if view_field and view_field.has_inline_line_editing and view_field.line_view:
        return ctx, view_field.line_view
    return ctx, await load_line_form(ctx, field, field_context)


def _needs_edit_view(line_input: RecordInput) -> bool:
    """Return whether `line_input` has nested one2many lines and its model's rules declare an `edit_view`."""
    has_lines = any(field.type == "one2many" for field in line_input.fields.values())
    return has_lines and bool(line_input.model.rules.edit_view.external_ids)


async def _load_stored_values_by_view(forms: list[Form]) -> None:
    for view in {form.view for form in forms}:
        await load_stored_values([form for form in forms if form.view is view])


def _combine_lines(form: Form, name: str, commands: list[Command], filled_lines: list[Form]) -> list[Form]:
    """Return the lines of the field `name` after `commands`. `filled_lines` are the created and updated lines."""
    existing_lines, onchange_lines = _partition_lines(form.get_lines(name))
    updated_lines, created_lines = _partition_lines(filled_lines)
    line_ids = apply_commands([command.to_odoo() for command in commands if not command.line], list(existing_lines))
    lines_by_id = existing_lines | updated_lines
    lines = [lines_by_id.get(line_id) or form.create_line(name, line_id) for line_id in line_ids]
    # In a new record, the caller's lines replace the lines that the defaults and onchanges added.
    return lines + (onchange_lines if form.id else []) + created_lines


def _partition_lines(lines: list[Form]) -> tuple[dict[int, Form], list[Form]]:
    """Return the existing lines by id, and the new lines."""
    return {line.id: line for line in lines if line.id}, [line for line in lines if not line.id]


async def _set_input_values(form: Form, record_input: RecordInput, input_values: Json) -> None:
    """Set `input_values` and run the onchanges. Retry overwritten values up to `MAX_ONCHANGE_RETRIES` times."""
    ordered_names = [name for name in dict.fromkeys([*form.view.fields, *input_values]) if name in input_values]

    def find_unset_names() -> list[str]:
        return [name for name in ordered_names if _is_value_unset(form, record_input, name, input_values[name])]

    names = _select_first_onchange_fields(
        form, record_input, input_values, find_unset_names() if form.id else ordered_names
    )
    for _ in range(MAX_ONCHANGE_RETRIES + 1):
        for name in names:
            form.set_value(name, input_values[name])
        if any(is_onchange_trigger(form.view, record_input.model, name) for name in names):
            await form.run_onchange(names)
        unset_names = find_unset_names()
        if unset_names in ([], names):  # A retry with the same `names` would overwrite the same values again.
            return
        names = unset_names


def _select_first_onchange_fields(
    form: Form, record_input: RecordInput, input_values: Json, names: list[str]
) -> list[str]:
    """Return the subset of `names` to set before the first onchange, or all `names` if that subset is empty.

    A field that shares a compute method with an unset field is deferred, or Odoo would not compute the unset field.
    A computed price is deferred, because Odoo retains a price only if it was changed from the computed price.
    """
    unset_field_depends = {
        view_field.field.depends
        for name, view_field in form.view.fields.items()
        if name not in input_values and view_field.field.depends
    }
    fields = record_input.fields
    return [
        name
        for name in names
        if fields[name].depends not in unset_field_depends and not _is_computed_price(fields[name])
    ] or names


def _restore_input_values(form: Form, input_values: Json) -> None:
    for name, value in input_values.items():
        form.set_value(name, value)


def _is_computed_price(field: Field) -> bool:
    return bool(field.depends and field.stored and "price" in field.name)


def _is_value_unset(form: Form, record_input: RecordInput, name: str, input_value: Any) -> bool:
    """Return whether `form` lacks `input_value` in the field `name`, apart from formatting."""
    if name not in form.values:
        return name in record_input.values
    form_value, field = form.values[name], record_input.fields[name]
    return not is_same_value(form_value, input_value) and not is_formatting_difference(field, input_value, form_value)


def _remove_parent_context(ctx: CallContext) -> CallContext:
    """Return `ctx` without the `default_` and `_view_ref` keys, which apply to a parent record and not to its lines."""
    context = {
        key: value
        for key, value in ctx.odoo.context.items()
        if not key.startswith("default_") and not key.endswith("_view_ref")
    }
    return replace(ctx, odoo=replace(ctx.odoo, context=context))
