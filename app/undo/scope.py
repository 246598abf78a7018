"""Determines which fields and lines the undo snapshots of a change must include."""

from collections.abc import Collection
from dataclasses import dataclass, field

from app.changes.change import RecordChange
from app.changes.record_input import apply_commands
from app.context.call_context import CallContext
from app.model_rules import get_model_rules
from app.model_rules.conventions import FOLLOWERS_FIELD, SYSTEM_FIELDS
from app.odoo.metadata import has_model_access
from app.rows.snapshots import RecordKey, Snapshot, load_snapshot_fields, take_snapshot
from app.schema.fields import NUMERIC_TYPES, TEXT_TYPES, X2MANY_TYPES, Field, load_all_fields
from app.schema.model_traits import has_chatter
from app.schema.views import load_view_or_empty

SCALAR_TYPES = (*TEXT_TYPES, *NUMERIC_TYPES, "selection", "many2one", "boolean")


@dataclass
class SnapshotScope:
    """The fields to read for one model besides its standard snapshot fields, and the scopes of its lines."""

    model: str
    field_names: set[str] = field(default_factory=set)
    computed_fields: set[str] = field(default_factory=set)  # The computed fields that the change doesn't write.
    written_lines: dict[str, SnapshotScope] = field(default_factory=dict)
    dependent_lines: dict[str, SnapshotScope] = field(default_factory=dict)  # Lines recomputed from written fields.
    linked_ids: set[int] = field(default_factory=set)  # Existing records that become lines, and so are not new.
    can_be_recreated: bool = False

    async def read_snapshot(self, ctx: CallContext, ids: Collection[int], earlier_snapshot: Snapshot) -> Snapshot:
        """Return a snapshot of the records `ids` and their lines, including the lines in `earlier_snapshot`."""
        line_scopes = self.written_lines | self.dependent_lines
        names = {*self.field_names, *line_scopes, get_model_rules(self.model).volatile_lines_field or "id"} - {"id"}
        snapshot = await take_snapshot(ctx, self.model, {*ids, *self.linked_ids}, names)
        for name, line_scope in line_scopes.items():
            line_ids: set[int] = set()
            for record_id in ids:
                line_ids.update(get_line_ids((self.model, record_id), name, snapshot, earlier_snapshot))
            snapshot = await line_scope.read_snapshot(ctx, line_ids, earlier_snapshot) | snapshot
        return snapshot


def get_line_ids(key: RecordKey, field_name: str, *snapshots: Snapshot) -> list[int]:
    """Return the sorted ids that the x2many `field_name` of the record `key` holds in any of `snapshots`."""
    return sorted({line_id for snapshot in snapshots for line_id in snapshot.get(key, {}).get(field_name, ())})


async def build_snapshot_scope(ctx: CallContext, record_changes: list[RecordChange]) -> SnapshotScope:
    """Return the scope for `record_changes`, which must share one model. The first item determines `is_create`."""
    model, is_create = record_changes[0].model, not record_changes[0].ids
    fields = await load_all_fields(ctx, model)
    written_names = {name for change in record_changes for name in change.values} & fields.keys()
    scope = _build_base_scope(model, fields, record_changes)
    if "state" in fields and fields["state"].related:  # A line's copy of its document's state.
        scope.field_names.add("state")
    if is_create:
        await _add_create_fields(ctx, scope, fields)
    for name in written_names:
        if fields[name].type in X2MANY_TYPES:
            await _add_written_lines(ctx, scope, fields[name], record_changes)
    form_line_fields = await _load_form_line_fields(ctx, model)
    if is_create:  # Snapshot the line ids, so that an undo detects lines added later.
        scope.field_names.update(field.name for field in form_line_fields)
    else:
        await _add_dependent_lines(ctx, scope, form_line_fields, written_names)
    return scope


def _build_base_scope(model: str, fields: dict[str, Field], record_changes: list[RecordChange]) -> SnapshotScope:
    field_names = {name for change in record_changes for name in change.after if name not in SYSTEM_FIELDS}
    computed_fields = {name for name, field in fields.items() if field.depends and name not in field_names}
    return SnapshotScope(model, field_names, computed_fields)


async def _add_create_fields(ctx: CallContext, scope: SnapshotScope, fields: dict[str, Field]) -> None:
    """Add the form's other editable fields, such as a variant's price or an image, to detect later edits."""
    view = await load_view_or_empty(ctx, scope.model)
    view_fields = (fields[node.name] for node in view.fields if node.name in fields)
    scope.field_names.update([field.name for field in view_fields if await _is_editable_extra_field(ctx, field)])
    scope.field_names.update(fields.keys() & {FOLLOWERS_FIELD})
    if "checksum" in fields:  # The checksum shows whether the content has changed, so the content is not read.
        scope.field_names = {name for name in scope.field_names if fields[name].type != "binary"}


async def _is_editable_extra_field(ctx: CallContext, field: Field) -> bool:
    """Return whether `field` holds a user's input, but is not among the standard snapshot fields."""
    if field.readonly:
        return False
    if field.type == "binary":
        return field.stored or field.name.startswith("image")
    if field.type == "many2many" and field.related:
        return await has_model_access(ctx.odoo, field.relation, "read")
    return not field.stored and field.type in SCALAR_TYPES


async def _add_written_lines(
    ctx: CallContext, scope: SnapshotScope, field: Field, record_changes: list[RecordChange]
) -> None:
    line_changes = [line for change in record_changes for line in change.lines.get(field.name, ())]
    if not line_changes and field.type != "one2many":
        return
    line_scope = await build_snapshot_scope(ctx, line_changes) if line_changes else SnapshotScope(field.relation)
    for change in record_changes:
        line_scope.linked_ids.update(apply_commands(change.values.get(field.name) or [], []))
    line_scope.can_be_recreated = field.type == "one2many" and await _can_recreate_lines(ctx, field.relation)
    scope.written_lines[field.name] = line_scope


async def _can_recreate_lines(ctx: CallContext, model: str) -> bool:
    """Return whether a deleted record of `model` can be recreated, which requires no stored binary field or chatter."""
    has_files = any(field.type == "binary" and field.stored for field in (await load_all_fields(ctx, model)).values())
    return not has_files and not await has_chatter(ctx, model)


async def _add_dependent_lines(
    ctx: CallContext, scope: SnapshotScope, line_fields: list[Field], written_names: set[str]
) -> None:
    written_models = {line_scope.model for line_scope in scope.written_lines.values()}
    for line_field in line_fields:
        if line_field.relation not in written_models and await _has_parent_dependency(ctx, line_field, written_names):
            scope.dependent_lines[line_field.name] = SnapshotScope(line_field.relation)
    if scope.model == "res.partner" and scope.model not in written_models:  # Odoo copies values to child contacts.
        scope.dependent_lines["child_ids"] = SnapshotScope(scope.model)


async def _load_form_line_fields(ctx: CallContext, model: str) -> list[Field]:
    """Return the stored one2many fields that the form view shows as a list, and whose lines the user may read."""
    fields = await load_all_fields(ctx, model)
    list_names = {node.name for node in (await load_view_or_empty(ctx, model)).fields if node.columns}
    return [
        fields[name]
        for name in list_names & fields.keys()
        if fields[name].type == "one2many"
        and fields[name].stored
        and await has_model_access(ctx.odoo, fields[name].relation, "read")
    ]


async def _has_parent_dependency(ctx: CallContext, line_field: Field, written_names: set[str]) -> bool:
    """Return whether a field of the lines in `line_field` is computed from any of the parent's `written_names`."""
    fields = await load_all_fields(ctx, line_field.relation)
    snapshot_names = await load_snapshot_fields(ctx, line_field.relation)
    paths = (path.split(".") for name in snapshot_names for path in fields[name].depends)
    return any(path[0] == line_field.inverse and written_names.intersection(path[1:2]) for path in paths)
