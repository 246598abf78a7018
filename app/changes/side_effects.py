"""Builds record changes with their side effects: on lines, on the targets of related fields, and on owner models."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from app import Json
from app.changes.authorization import check_action_allowed, check_record_change_allowed
from app.changes.cascades import add_cascaded_changes, find_cascaded_deletions
from app.changes.change import FieldRestriction, RecordChange
from app.changes.guards.bank_accounts import get_payee_fields
from app.changes.guards.contacts import get_mirrored_contact_fields, get_parent_sync_fields
from app.changes.guards.runner import run_field_guards, run_write_guards
from app.changes.properties import get_definition_parent_id
from app.changes.record_input import RecordInput, apply_commands, collect_written_fields, group_by_model, has_errors
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError
from app.model_rules.conventions import TARGET_MODEL_FIELDS
from app.rows.by_id import require_rows
from app.rows.row_filter import get_owner_field, get_row_reader
from app.schema.fields import Field, Model, load_all_fields, load_model, resolve_unchecked_path
from app.schema.model_traits import has_chatter, is_wizard
from app.values.composites import has_definition_change
from app.values.references import RecordRef

MAX_REPORTED_ERRORS = 5


async def check_and_lock_records(ctx: WriteContext, model: Model, action: str, ids: list[int]) -> None:
    """Check that the policy allows `action` on the records `ids`, and lock the records."""
    check_action_allowed(ctx.policy, model.name, action, ids)
    await ctx.work.lock_records((model.name, record_id) for record_id in ids)


async def lock_and_read_records(
    ctx: WriteContext, model: Model, action: str, ids: list[int], fields: Iterable[str]
) -> list[Json]:
    """Check and lock the records `ids`, and return their rows with `fields` and the fields that the guards need."""
    await check_and_lock_records(ctx, model, action, ids)
    return await require_rows(ctx, model, ids, [*fields, *get_fields_to_inspect(model, [])])


async def build_action_change(
    ctx: WriteContext,
    model: Model,
    action: str,
    ids: list[int],
    fields: Sequence[str] = (),
    locked_rows: Sequence[Json] = (),
) -> RecordChange:
    """Return the change for an `action` without values, such as a button or a deletion, on the records `ids`.

    The records are locked and read first, unless `locked_rows` already holds their rows.
    """
    if locked_rows:
        names = ["id", *get_fields_to_inspect(model, [])]
        rows = [{name: row[name] for name in names} for row in locked_rows]
    else:
        rows = await lock_and_read_records(ctx, model, action, ids, fields)
    cascaded_deletions = await find_cascaded_deletions(ctx, model, ids) if action == "unlink" else []
    side_effects = (*_build_owner_changes(model, rows), *cascaded_deletions)
    return RecordChange(model.name, action, ids, before=tuple(rows), side_effects=side_effects)


async def build_record_changes(ctx: WriteContext, inputs: list[RecordInput]) -> list[RecordChange]:
    """Return a change for each of `inputs`, with its side effects, or raise the first input error.

    A policy denial takes precedence over an input error, since correcting the input would not help.
    """
    for model, group in group_by_model(inputs).items():
        await _add_side_effects(ctx, model, group)
    record_changes = [_build_record_change(record_input) for record_input in inputs]
    if has_errors(inputs):
        for record_change in record_changes:
            check_record_change_allowed(ctx.policy, record_change)
        _raise_first_error(inputs)
    return record_changes


async def build_implied_write(ctx: WriteContext, model: Model, ids: list[int], values: Json) -> RecordChange:
    """Return the change for Odoo's implicit write of `values`, checked by the same guards as an explicit write."""
    all_fields = await load_all_fields(ctx, model.name)
    rows = await lock_and_read_records(ctx, model, "write", ids, get_fields_to_inspect(model, list(values)))
    fields = {name: all_fields[name] for name in values}
    record_input = RecordInput(model, ids, {}, fields, dict(values), stored_rows=rows)
    [record_change] = await build_record_changes(ctx, [record_input])
    return record_change


def get_fields_to_inspect(model: Model, written_fields: list[str]) -> list[str]:
    """Return the additional fields whose stored values are needed to plan a write of `written_fields`."""
    contact_paths = (path for name in written_fields for path in get_mirrored_contact_fields(model.fields.get(name)))
    return model.filter_existing_fields(
        *(path.partition(".")[0] for path in contact_paths),
        *(model.fields[name].definition_record for name in model.filter_existing_fields(*written_fields)),
        *get_payee_fields(model.fields, written_fields),
        *get_parent_sync_fields(model, written_fields),
        get_owner_field(model.fields) or "",
    )


async def _add_side_effects(ctx: WriteContext, model: Model, inputs: list[RecordInput]) -> None:
    """Run the guards on `inputs`, which are all of `model`, and add their side effects and restrictions."""
    for field in collect_written_fields(inputs):
        field_inputs = [record_input for record_input in inputs if field.name in record_input.values]
        await _add_field_side_effects(ctx, model, field, field_inputs)
        await run_field_guards(ctx, model, field, field_inputs)
        if field.type == "many2many" and await _has_inverse_side_effect(ctx, field):
            _add_inverse_side_changes(field, field_inputs)
    await run_write_guards(ctx, model, inputs)
    for record_input in inputs:
        record_input.side_effects += _build_owner_changes(model, record_input.stored_rows)
        record_input.side_effects += await _build_line_side_effects(ctx, record_input)
    await add_cascaded_changes(ctx, model, [record_input for record_input in inputs if record_input.ids])
    await _require_owner_records(ctx, model, inputs)


def _build_record_change(record_input: RecordInput) -> RecordChange:
    lines = defaultdict(list)
    for field, command in record_input.iter_commands():
        if command.line:
            lines[field.name].append(_build_record_change(command.line))
    input_fields = [name for name in record_input.fields if name not in record_input.added_fields]
    return RecordChange(
        record_input.model.name,
        "write" if record_input.ids else "create",
        record_input.ids,
        before=tuple(record_input.stored_rows),
        after=record_input.serialize_values(),
        input_fields=tuple(input_fields) if record_input.raw_values else (),
        unchanged_values=record_input.unchanged_values,
        automatic_values=record_input.automatic_values,
        form_values=record_input.form_values,
        external_id=record_input.external_id,
        display_names={name: value.name for name, value in record_input.values.items() if isinstance(value, RecordRef)},
        lines=dict(lines),
        side_effects=tuple(record_input.side_effects),
        restrictions=tuple(record_input.restrictions),
    )


def _raise_first_error(inputs: list[RecordInput]) -> None:
    """Raise one combined error for the first invalid input, with the input's index if there are several records."""
    for index, record_input in enumerate(inputs):
        if errors := [error for node in record_input.iter_tree() for error in node.errors.values()]:
            prefix = f"records[{index}]: " if inputs[0].raw_values is not inputs[-1].raw_values else ""
            messages = dict.fromkeys(error.message for error in errors[:MAX_REPORTED_ERRORS])
            raise errors[0].with_message(prefix + " ".join(messages))


def _build_owner_changes(model: Model, rows: list[Json]) -> list[RecordChange]:
    """Return a write on each owner model of `rows`, since changing an attachment or message also affects its owner."""
    owner_field = get_owner_field(model.fields)
    if not owner_field:
        return []
    return [RecordChange(name, "write") for name in {row[owner_field] for row in rows if row[owner_field]}]


async def _add_field_side_effects(ctx: CallContext, model: Model, field: Field, inputs: list[RecordInput]) -> None:
    """Add the writes that `field` causes on a related record, a property definition, or the model in its value."""
    holds_model_name = field.type == "reference" or field.name in (get_owner_field(model.fields), *TARGET_MODEL_FIELDS)
    model_names = await _fetch_model_names(ctx, field, inputs) if field.relation == "ir.model" else {}
    for record_input in inputs:
        value = record_input.serialize_value(field.name)
        side_effects, restrictions = await _find_related_field_writes(ctx, field, value)
        record_input.side_effects += side_effects
        record_input.restrictions += restrictions
        if field.type == "properties" and has_definition_change(value):
            record_input.side_effects.append(_build_definition_change(record_input, field, value))
        elif holds_model_name and value:
            record_input.side_effects.append(RecordChange(str(value).partition(",")[0], "write"))
        elif model_names and value:
            record_input.side_effects.append(RecordChange(model_names[value], "write"))


def _build_definition_change(record_input: RecordInput, field: Field, definitions: Any) -> RecordChange:
    parent_model = record_input.model.fields[field.definition_record].relation
    parent_id = get_definition_parent_id(record_input, field)
    ids = [parent_id] if parent_id else []
    return RecordChange(parent_model, "write", ids, after={field.definition_field: definitions})


async def _find_related_field_writes(
    ctx: CallContext, field: Field, value: Any
) -> tuple[list[RecordChange], list[FieldRestriction]]:
    """Return the write on the target of a related `field`, or a restriction if the user can't resolve its path."""
    if not field.related:
        return [], []
    path_fields = await resolve_unchecked_path(ctx, field.model, field.related)
    if path_fields is None:
        return [], [FieldRestriction(field.model, field.name, "related fields whose target this user can't read")]
    target_field = path_fields[-1]
    side_effects, restrictions = await _find_related_field_writes(ctx, target_field, value)
    target_write = RecordChange(
        target_field.model,
        "write",
        after={target_field.name: value},
        related_field=field.name,
        side_effects=tuple(side_effects),
        restrictions=tuple(restrictions),
    )
    return [target_write], []


async def _fetch_model_names(ctx: CallContext, field: Field, inputs: list[RecordInput]) -> dict[int, str]:
    """Return the model names in `field` by `ir.model` id. Add a restriction if reading `ir.model` is denied."""
    if field.type != "many2one":
        return {}
    ids = {model_id for record_input in inputs if (model_id := record_input.serialize_value(field.name))}
    try:
        rows = await get_row_reader(ctx, "ir.model").read_rows(list(ids), ["model"]) if ids else []
    except AccessDeniedError:
        inputs[0].restrictions.append(
            FieldRestriction(field.model, field.name, "closed models, as this user can't read the model that it names")
        )
        return {}
    return {row["id"]: row["model"] for row in rows}


async def _require_owner_records(ctx: CallContext, model: Model, inputs: list[RecordInput]) -> None:
    """Raise if a message, follower or attachment would be assigned to a record that the caller can't access."""
    owner_field = get_owner_field(model.fields)
    if not owner_field:
        return
    owner_ids: dict[str, set[int]] = defaultdict(set)
    for record_input in inputs:
        if not record_input.values.keys() & {owner_field, "res_id"}:
            continue
        for row in record_input.predict_rows():
            owner_model, owner_id = row.get(owner_field), row.get("res_id")
            if owner_model and owner_id and ctx.policy.is_action_allowed(owner_model, "write"):
                owner_ids[owner_model].add(owner_id)
    for name, ids in owner_ids.items():
        await require_rows(ctx, await load_model(ctx, name), list(ids), [])


async def _has_inverse_side_effect(ctx: CallContext, field: Field) -> bool:
    """Return whether writing the many2many `field` counts as a write on its related records, e.g. a tag's contacts."""
    if not field.stored or await has_chatter(ctx, field.model) or await is_wizard(ctx, field.model):
        return False
    has_inverse_field = any(
        related_field.relation == field.model and related_field.type == "many2many" and related_field.stored
        for related_field in (await load_all_fields(ctx, field.relation)).values()
    )
    return has_inverse_field and await has_chatter(ctx, field.relation)


def _add_inverse_side_changes(field: Field, inputs: list[RecordInput]) -> None:
    """Add a write on each record that is added to or removed from the many2many `field`."""
    for record_input in inputs:
        commands = record_input.serialize_value(field.name)
        changed_ids: set[int] = set()
        for current_ids in [row[field.name] for row in record_input.stored_rows] or [[]]:
            changed_ids |= set(current_ids) ^ set(apply_commands(commands, current_ids))
        if changed_ids:
            record_input.side_effects.append(RecordChange(field.relation, "write", sorted(changed_ids)))


async def _build_line_side_effects(ctx: WriteContext, record_input: RecordInput) -> list[RecordChange]:
    """Return the changes of the lines that the input's commands delete, or move from another parent."""
    side_effects = []
    for field, command in record_input.iter_commands():
        if removed_ids := record_input.get_removed_ids(field, command):
            line_model = await load_model(ctx, field.relation)
            side_effects.append(await build_action_change(ctx, line_model, "unlink", removed_ids))
        if moved_ids := record_input.get_moved_ids(field, command):
            has_inverse = field.inverse in await load_all_fields(ctx, field.relation)
            values = {field.inverse: next(iter(record_input.ids), False)} if has_inverse else {}
            line_model = await load_model(ctx, field.relation)
            line_change = await build_implied_write(ctx, line_model, moved_ids, values)
            if has_inverse and not record_input.ids:  # The new parent has no id yet.
                label = (await load_all_fields(ctx, field.relation))[field.inverse].label
                line_change = replace(line_change, deferred_values=((label, "The new record"),))
            side_effects.append(line_change)
    return side_effects
