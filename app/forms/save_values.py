"""Computes the values that a form would save, and adds the values missing from the caller's input."""

from typing import Any

from app import Json
from app.changes.record_input import Command, CommandType, RecordInput
from app.context.call_context import CallContext
from app.forms.state import Form
from app.model_rules.conventions import SYSTEM_FIELDS, TOTAL_FIELDS
from app.odoo.onchange import parse_tax_totals
from app.schema.fields import Field, load_all_fields, load_model
from app.values.comparison import is_same_value
from app.values.references import RecordRef


def build_save_values(form: Form) -> Json:
    """Return all values that `form` would save, in Odoo's format."""
    eval_context = form.build_eval_context()
    saved_names = (name for name in form.view.fields if _is_field_saved(form, name, eval_context))
    return form.context_defaults | {name: _serialize_value(form, name) for name in saved_names}


async def add_form_values(ctx: CallContext, forms: dict[RecordInput, Form], inputs: list[RecordInput]) -> None:
    """Add to each of `inputs`, and to its lines, the additional values that its form in `forms` would save."""
    merger = _FormValueMerger(ctx, forms)
    for record_input in inputs:
        if record_input in forms:
            await merger.merge_form(record_input, forms[record_input])


class _FormValueMerger:
    """Copies the values of filled forms into their record inputs."""

    def __init__(self, ctx: CallContext, forms: dict[RecordInput, Form]) -> None:
        self._ctx = ctx
        self._forms = forms
        self._input_forms = set(forms.values())
        self._save_values: dict[Form, Json] = {}  # A cache, since many inputs may share a form.

    async def merge_form(self, record_input: RecordInput, form: Form) -> None:
        """Add the values and lines of `form` to `record_input`, recursively, and report `form.warnings` as notes."""
        if form not in self._save_values:
            self._save_values[form] = build_save_values(form)
            form.display_values = _build_display_values(form)
        record_input.form_values = form.display_values
        for warning in form.warnings:
            self._ctx.notes.add_record_note(f"Odoo warns: {warning}")
        await self._merge_values(record_input, form)
        for _, command in record_input.iter_commands():
            if command.line in self._forms and not command.line.form_values:
                await self.merge_form(command.line, self._forms[command.line])

    async def _merge_values(self, record_input: RecordInput, form: Form) -> None:
        fields = await load_all_fields(self._ctx, record_input.model.name)
        # Two one2many fields may share lines, as on an invoice. Only the field in `record_input` is saved.
        line_field_names = {
            (field.relation, field.inverse): name for name, field in record_input.fields.items() if field.inverse
        }
        for name, value in self._save_values[form].items():
            field = fields[name]
            if form.is_one2many(name):
                if line_field_names.get((field.relation, field.inverse), name) == name:
                    await self._merge_lines(record_input, form, field, value)
            elif name in record_input.fields:
                continue
            elif _has_automatic_value(form, field):
                record_input.automatic_values[name] = value
            else:
                record_input.add_value(field, value)

    async def _merge_lines(self, record_input: RecordInput, form: Form, field: Field, raw_commands: list[Any]) -> None:
        name = field.name
        is_new_field = name not in record_input.fields
        if is_new_field and _has_only_default_lines(form, name, raw_commands):
            record_input.automatic_values[name] = raw_commands
            return
        commands = list(record_input.get_commands(name))
        input_ids = {line_id for command in commands for line_id in command.ids}
        commands += await self._build_onchange_line_commands(record_input, form, field, input_ids)
        if is_new_field or name in record_input.added_fields:
            commands += _convert_link_and_delete_commands(field, raw_commands, input_ids)
        if commands:
            if is_new_field:
                record_input.fields[name] = field
                record_input.added_fields.add(name)
            record_input.values[name] = commands

    async def _build_onchange_line_commands(
        self, record_input: RecordInput, form: Form, field: Field, input_ids: set[int]
    ) -> list[Command]:
        """Return a command for each line that an onchange created or modified, except the lines `input_ids`."""
        commands = []
        for line in form.get_lines(field.name):
            if line in self._input_forms or line.id in input_ids or (line.id and not build_save_values(line)):
                continue
            line_input = RecordInput(await load_model(self._ctx, field.relation), [line.id] if line.id else [], {})
            line_input.parent_ids[field.inverse] = record_input.ids
            await self.merge_form(line_input, line)
            commands.append(Command(CommandType.UPDATE if line.id else CommandType.CREATE, line=line_input))
        return commands


def _has_only_default_lines(form: Form, name: str, raw_commands: list[Any]) -> bool:
    return not form.id and raw_commands == _build_line_commands(form.initial_values.get(name, []), [])


def _convert_link_and_delete_commands(field: Field, raw_commands: list[Any], excluded_ids: set[int]) -> list[Command]:
    return [
        Command(CommandType(command_type), (RecordRef(field, line_id),))
        for command_type, line_id, _ in raw_commands
        if command_type in (CommandType.DELETE, CommandType.LINK) and line_id not in excluded_ids
    ]


def _has_automatic_value(form: Form, field: Field) -> bool:
    """Return whether `field` holds a default or a computed value, which Odoo would also store without the form."""
    is_computed = bool(field.depends) and not field.related
    return (
        is_computed
        or field.name in form.context_defaults
        or is_same_value(form.values[field.name], form.initial_values.get(field.name))
    )


def _is_field_saved(form: Form, name: str, eval_context: Json) -> bool:
    view_field = form.view.fields[name]
    field = view_field.field
    if name not in form.changed_fields or name in (*form.excluded_fields, *TOTAL_FIELDS, *SYSTEM_FIELDS, form.inverse):
        return False
    if (
        not view_field.is_saved(eval_context)
        or _is_display_only_related_field(form, field)
        or _is_computed_on_save(field)
    ):
        return False
    if field.type == "one2many":
        return bool(view_field.line_view and _serialize_value(form, name))
    return _is_saved_on_write(form, field) if form.id else _is_saved_on_create(form, field)


def _is_computed_on_save(field: Field) -> bool:
    return bool(field.depends or field.inverse) and field.rules.is_computed_on_save


def _is_display_only_related_field(form: Form, field: Field) -> bool:
    """Return whether `field` is a related field that only mirrors its target, e.g. after its relation field is set."""
    relation_name, has_path, _ = field.related.partition(".")
    is_relation_set = relation_name in form.changed_fields and form.values.get(relation_name)
    return bool(has_path and (field.readonly or relation_name == form.inverse or is_relation_set))


def _is_saved_on_write(form: Form, field: Field) -> bool:
    depends_only_on_parent = {path.partition(".")[0] for path in field.depends} == {form.inverse}
    if depends_only_on_parent:  # Odoo recomputes `field` when the parent is saved.
        return False
    return not is_same_value(form.values.get(field.name), form.initial_values.get(field.name))


def _is_saved_on_create(form: Form, field: Field) -> bool:
    value = form.values.get(field.name)
    if field.depends and not (field.stored or field.related):  # Saving `field` runs a slow inverse method.
        return bool(value) and not is_same_value(value, form.initial_values.get(field.name))
    return bool(value) or _is_empty_value_saved(form, field)


def _is_empty_value_saved(form: Form, field: Field) -> bool:
    """Return whether the `create` request must include the empty value of `field`."""
    if field.depends and not field.related:
        return True  # Odoo would recompute `field` if the value were omitted.
    if field.type == "char" and form.initial_values:
        return False  # The default of `field` was not fetched, so `create` must apply the default.
    return bool(form.parent or form.defaults.get(field.name))  # Some models expect every key in a line's values.


def _serialize_value(form: Form, name: str) -> Any:
    if form.is_one2many(name):
        return _build_line_commands(form.values[name], form.initial_values.get(name, []) if form.id else [])
    value = form.values[name]
    return [[CommandType.SET, 0, value]] if form.view.fields[name].field.type == "many2many" else value


def _build_line_commands(lines: list[Form], stored_ids: list[int]) -> list[list[Any]]:
    """Return the raw commands that turn a one2many with `stored_ids` into `lines`."""
    stored_id_set, current_ids = set(stored_ids), {line.id for line in lines}
    commands: list[list[Any]] = [
        [CommandType.DELETE, line_id, 0] for line_id in stored_ids if line_id not in current_ids
    ]
    for line in lines:
        values = build_save_values(line) if line.changed_fields else {}
        if not line.id:
            commands.append([CommandType.CREATE, 0, values])
            continue
        if line.id not in stored_id_set:
            commands.append([CommandType.LINK, line.id, 0])
        if values:
            commands.append([CommandType.UPDATE, line.id, values])
    return commands


def _build_display_values(form: Form) -> Json:
    """Return the values that the filled `form` displays, with its totals, and without its lines."""
    values = {
        name: value
        for name, value in form.values.items()
        if not form.is_one2many(name) and name not in form.excluded_fields
    }
    return values | parse_tax_totals(values.pop("tax_totals", None))
