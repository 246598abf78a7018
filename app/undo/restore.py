"""Builds the record inputs that restore raw values. The inputs skip conversion and forms, but not the guards."""

from app.changes.record_input import Command, CommandType, RecordInput, group_by_model
from app.changes.validation import load_stored_rows
from app.context.call_context import CallContext
from app.context.undo_log import Revision
from app.context.unit_of_work import WriteContext
from app.schema.fields import Field, Model, load_all_fields, load_model
from app.schema.writable import is_settable_on_create
from app.values.references import RecordRef


async def build_restore_inputs(ctx: WriteContext, revisions: list[Revision]) -> list[RecordInput]:
    """Return an input for each of `revisions` that has values to restore, with its records locked and loaded."""
    all_inputs = [await _build_restore_input(ctx, revision) for revision in revisions]
    inputs = [record_input for record_input in all_inputs if record_input.values]
    for model, group in group_by_model(inputs).items():
        await load_stored_rows(ctx, model, group)
    return inputs


async def _build_restore_input(ctx: CallContext, revision: Revision) -> RecordInput:
    """Return the input that writes `revision.before`, or that recreates the record if it was deleted."""
    model, fields = await load_model(ctx, revision.model), await load_all_fields(ctx, revision.model)
    record_input = RecordInput(model, [] if revision.after is None else [revision.id], {})
    for name, value in (revision.before or {}).items():
        field = fields[name]
        if name in revision.computed:
            continue
        if field.type == "many2many":
            _restore_many2many(record_input, field, set((revision.after or {}).get(name, ())), set(value))
        elif await _is_field_restorable(ctx, model, field):
            record_input.add_value(field, value)
    for name, line_revisions in revision.lines.items():
        await _restore_lines(ctx, record_input, fields[name], line_revisions)
    return record_input


async def _is_field_restorable(ctx: CallContext, model: Model, field: Field) -> bool:
    return field.type != "one2many" and (field.name != "state" or await is_settable_on_create(ctx, model, field))


def _restore_many2many(record_input: RecordInput, field: Field, current_ids: set[int], previous_ids: set[int]) -> None:
    _add_commands(record_input, field, _build_commands(CommandType.UNLINK, field, current_ids - previous_ids))
    _add_commands(record_input, field, _build_commands(CommandType.LINK, field, previous_ids - current_ids))


async def _restore_lines(ctx: CallContext, parent: RecordInput, field: Field, revisions: list[Revision]) -> None:
    """Add the commands that delete the created lines, restore the changed lines, and recreate the deleted lines."""
    created_ids = {revision.id for revision in revisions if revision.before is None}
    _add_commands(parent, field, _build_commands(CommandType.DELETE, field, created_ids))
    for revision in revisions:
        if revision.before is None:
            continue
        line = await _build_restore_input(ctx, revision)
        line.parent_ids[field.inverse] = parent.ids
        if not line.ids:
            line.values.pop(field.inverse, None)
        if line.values:
            _add_commands(parent, field, [Command(CommandType.UPDATE if line.ids else CommandType.CREATE, line=line)])


def _build_commands(command_type: CommandType, field: Field, ids: set[int]) -> list[Command]:
    return [Command(command_type, (RecordRef(field, record_id),)) for record_id in sorted(ids)]


def _add_commands(record_input: RecordInput, field: Field, commands: list[Command]) -> None:
    if commands:
        record_input.fields[field.name] = field
        record_input.values.setdefault(field.name, []).extend(commands)
