"""The state of one open form, as Odoo's web client would hold it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from app import Json
from app.changes.record_input import CommandType, apply_commands
from app.context.call_context import CallContext
from app.model_rules.conventions import TOTAL_FIELDS
from app.odoo.onchange import call_onchange
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema import expressions
from app.schema.form_views import FormView
from app.values.comparison import is_same_value

_virtual_id_counter = count(1)


def _generate_virtual_id() -> str:
    return f"line_{next(_virtual_id_counter)}"


@dataclass(eq=False)
class Form:
    """An open form. In `values`, a many2one is an id, a many2many a list of ids, and a one2many a list of forms."""

    ctx: CallContext
    view: FormView
    id: int | None = None  # None for a new record.
    parent: Form | None = None
    inverse: str = ""  # For a line, its many2one to the parent.
    values: Json = field(default_factory=dict)
    changed_fields: set[str] = field(default_factory=set)
    initial_values: Json = field(default_factory=dict)  # The values before any input was set.
    defaults: Json = field(default_factory=dict)  # The defaults that `create` would apply without the form.
    context_defaults: Json = field(default_factory=dict)  # Defaults from the context, for fields that `view` lacks.
    excluded_fields: set[str] = field(default_factory=set)  # In a shared form, fields that may differ between inputs.
    display_values: Json = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    virtual_id: str = field(default_factory=_generate_virtual_id)  # Identifies a new line in onchange requests.

    def copy(self, parent: Form | None) -> Form:
        """Return a copy of the form and its lines, with new virtual ids, as a line of `parent`."""
        duplicate = replace(
            self,
            parent=parent,
            changed_fields=set(self.changed_fields),
            excluded_fields=set(),
            warnings=list(self.warnings),
            virtual_id=_generate_virtual_id(),
        )
        duplicate.values = {
            name: [line.copy(duplicate) for line in self.get_lines(name)] if self.is_one2many(name) else value
            for name, value in self.values.items()
        }
        return duplicate

    @property
    def line_key(self) -> int | str:
        """The id or virtual id that identifies this form's record in an x2many command."""
        return self.id or self.virtual_id

    def is_one2many(self, name: str) -> bool:
        """Return whether `name` is a one2many field of the view."""
        return name in self.view.fields and self.view.fields[name].field.type == "one2many"

    def get_lines(self, name: str) -> list[Form]:
        """Return the line forms of the one2many field `name`."""
        lines: list[Form] = self.values.get(name, [])
        return lines

    def create_line(self, name: str, record_id: int | None = None) -> Form:
        """Return an empty line form for the one2many field `name`, without adding it to `values`."""
        view_field = self.view.fields[name]
        line_view = view_field.line_view or FormView(view_field.field.relation, {}, set())
        return Form(self.ctx, line_view, record_id, self, view_field.field.inverse)

    def build_eval_context(self) -> Json:
        """Return the variables with which the view's expressions are evaluated."""
        context = self.ctx.odoo.context
        field_values = {
            name: [line.id for line in value] if self.is_one2many(name) else value
            for name, value in self.values.items()
        }
        parent = defaultdict(lambda: expressions.UNKNOWN, self.parent.build_eval_context() if self.parent else {})
        companies = {"allowed_company_ids": self.ctx.company_ids, "current_company_id": self.ctx.company_ids[0]}
        return (
            context
            | companies
            | {"context": context, "uid": self.ctx.user.id, "parent": parent, "id": self.id or False}
            | field_values
        )

    def set_value(self, name: str, value: Any) -> None:
        """Set the field `name`, and mark it as changed if `value` differs. No onchange runs."""
        if name not in self.values or not is_same_value(self.values[name], value):
            self.changed_fields.add(name)
        self.values[name] = value

    async def run_onchange(self, names: list[str]) -> None:
        """Run the onchanges of the fields `names`, and merge the result. With no `names`, initialize a new form."""
        values = self._serialize_values()
        if self.parent and self.inverse:  # Odoo 14 does not read the parent's stored values itself.
            parent_id = {"id": self.parent.id} if self.parent.id else {}
            values[self.inverse] = self.parent._serialize_values(include_unchanged=True) | parent_id
        ids = [self.id] if self.id else []
        specification = self._build_specification(names)
        result = await call_onchange(self.ctx.odoo, self.view.model, ids, values, names, specification)
        if result.warning:
            self.warnings.append(result.warning)
        if not names:  # The initial onchange returns every field except empty x2many fields.
            self.values = {name: [] for name, value in self.values.items() if isinstance(value, list)}
        await self.merge_values(result.values)

    async def merge_values(self, values: Json) -> None:
        """Set `values`, which are in the format of an onchange result or of `default_get`."""
        for name, value in values.items():
            if name not in self.view.fields or name == self.inverse:
                continue
            field_type = self.view.fields[name].field.type
            if field_type == "one2many":
                await self._merge_lines(name, value or [])
            elif field_type == "many2many":
                self.set_value(name, _apply_many2many_commands(value or [], self.values.get(name, [])))
            else:
                self.set_value(name, value[0] if field_type == "many2one" and isinstance(value, list) else value)

    def _build_specification(self, trigger_names: list[str]) -> Json:
        specification = {name: nested for name, nested in self.view.specification.items() if name != self.inverse}
        return specification | {name: {} for name in trigger_names if name not in specification}

    async def _merge_lines(self, name: str, commands: list[Any]) -> None:
        previous_lines = self.get_lines(name)
        lines, updates = self._resolve_line_commands(name, commands)
        # Before Odoo 17, an UPDATE command has all values of a line, so detecting changes requires the stored values.
        await load_stored_values([line for line, _ in updates])
        for line, values in updates:
            await line.merge_values(values)
        self.values[name] = lines
        if lines != previous_lines or any(line.changed_fields for line, _ in updates):
            self.changed_fields.add(name)

    def _resolve_line_commands(self, name: str, commands: list[Any]) -> tuple[list[Form], list[tuple[Form, Json]]]:
        """Return the lines of `name` after `commands`, and the values to merge into each created or updated line."""
        known_lines = {line.line_key: line for line in self.get_lines(name)}
        lines, updates = dict(known_lines), []
        for command_type, key, payload in map(_normalize_command, commands):
            if command_type in (CommandType.CLEAR, CommandType.SET):
                lines = {
                    line_id: known_lines.get(line_id) or self.create_line(name, line_id) for line_id in payload or ()
                }
            elif command_type in (CommandType.DELETE, CommandType.UNLINK):
                lines.pop(key, None)
            else:
                record_id = None if command_type == CommandType.CREATE else key
                line = known_lines.get(key) or self.create_line(name, record_id)
                known_lines[line.line_key] = lines[line.line_key] = line
                if command_type != CommandType.LINK:
                    updates.append((line, payload))
        return list(lines.values()), updates

    def _serialize_values(self, *, include_unchanged: bool = False) -> Json:
        """Return the values for an onchange request."""
        values: Json = {}
        for name, value in self.values.items():
            if name in (self.inverse, *TOTAL_FIELDS) or not (include_unchanged or name in self.changed_fields):
                continue
            if self.is_one2many(name):
                value = [line._build_line_command() for line in self.get_lines(name)]
            elif isinstance(value, list):
                value = [[CommandType.SET, 0, value]]
            values[name] = value
        return values

    def _build_line_command(self) -> list[Any]:
        if not self.id:
            return [CommandType.CREATE, self.virtual_id, self._serialize_values()]
        if self.changed_fields:
            return [CommandType.UPDATE, self.id, self._serialize_values()]
        return [CommandType.LINK, self.id, False]


async def load_stored_values(forms: list[Form]) -> None:
    """Load the stored values of the `forms` that have an `id` but no `initial_values`. `forms` must share one view."""
    unloaded_forms = {form.id: form for form in forms if form.id and not form.initial_values}
    if not unloaded_forms:
        return
    first_form = next(iter(unloaded_forms.values()))
    names = [name for name in first_form.view.fields if name not in TOTAL_FIELDS]
    reader = get_unfiltered_row_reader(first_form.ctx, first_form.view.model)
    for row in await reader.read_rows(list(unloaded_forms), names or ["id"], load=None):
        _set_initial_values(unloaded_forms[row["id"]], row, names)


def _set_initial_values(form: Form, row: Json, names: list[str]) -> None:
    form.initial_values = row
    stored_values = {
        name: [form.create_line(name, line_id) for line_id in row[name]] if form.is_one2many(name) else row[name]
        for name in names
    }
    form.values = stored_values | form.values


def _normalize_command(command: Any) -> list[Any]:
    """Return `command` as a triple. A default value may hold a bare id, or a new line's values, as a command."""
    if isinstance(command, int):
        return [CommandType.LINK, command, 0]
    return [CommandType.CREATE, 0, command] if isinstance(command, dict) else [*command, 0, 0][:3]


def _apply_many2many_commands(commands: list[Any], current_ids: list[int]) -> list[int]:
    """Return the ids after `commands`. In an onchange result, an UPDATE also links its record."""
    triples = [
        [CommandType.LINK if command_type == CommandType.UPDATE else command_type, key, payload]
        for command_type, key, payload in map(_normalize_command, commands)
    ]
    return apply_commands(triples, current_ids)
