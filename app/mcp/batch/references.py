"""Finds the references to earlier steps in a step's arguments, and replaces each reference with its values."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, override

from app import Json
from app.changes.record_input import CommandType
from app.context.call_context import CallContext
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.queries.domain_syntax import OPERATORS, parse_literal
from app.schema.fields import X2MANY_TYPES, Field, load_model
from app.schema.paths import FieldPath, resolve_path

STEP_NAME_PATTERN = r"[A-Za-z_][\w-]*"
REFERENCE_PATTERN = re.compile(rf"\$({STEP_NAME_PATTERN})(?:\.([\w.]+))?")
FILE_PATH = "file"
CREATED_PATH = "created"
LIST_OPERATORS = ("in", "not in", "child_of", "parent_of")
SINGLE_RECORD_COMMANDS = (
    CommandType.CREATE,
    CommandType.UPDATE,
    CommandType.DELETE,
    CommandType.UNLINK,
    CommandType.LINK,
)

type Cardinality = Literal["one", "many", "either"]


class Reference(NamedTuple):
    """A parsed `$name.path` reference, where `name` identifies an earlier step and `path` may be empty."""

    name: str
    path: str

    @override
    def __str__(self) -> str:
        return f"${self.name}.{self.path}" if self.path else f"${self.name}"


class ReferenceTarget(NamedTuple):
    """The expected type at a position in the arguments: the `model` of its ids or fields, and its `cardinality`."""

    model: str = ""
    cardinality: Cardinality = "either"


@dataclass(frozen=True)
class ReferenceResolver:
    """Replaces each reference in a step's arguments with the values from the `get_values` callback."""

    ctx: CallContext
    get_values: Callable[[Reference, ReferenceTarget], Awaitable[list[Any]]]

    async def resolve_arguments(self, arguments: Json, model: str) -> Json:
        """Return the `arguments` of a step on `model`, with every reference replaced."""
        targets = {
            **dict.fromkeys(("values", "records", "domain"), ReferenceTarget(model)),
            "ids": ReferenceTarget(model, "many"),
            "id": ReferenceTarget(model, "one"),
            "to": ReferenceTarget("res.partner", "many"),
            "attachments": ReferenceTarget("ir.attachment", "many"),
            "attachment_id": ReferenceTarget("ir.attachment", "one"),
        }
        resolved = {}
        for name, value in arguments.items():
            if name == "args" and isinstance(value, list):  # `args` holds positional arguments, not a list of ids.
                resolved[name] = [await self._resolve_value(argument, ReferenceTarget()) for argument in value]
            elif name == "tables" and isinstance(value, list) and all(isinstance(table, dict) for table in value):
                resolved[name] = [await self.resolve_arguments(table, str(table.get("model", ""))) for table in value]
            else:
                resolved[name] = await self._resolve_value(value, targets.get(name, ReferenceTarget()))
        return resolved

    async def _resolve_value(self, value: Any, target: ReferenceTarget) -> Any:
        match value:
            case str() if value.startswith("$$"):
                return value[1:]
            case str() if value.startswith("$"):
                return await self._resolve_reference(value, target)
            case {"values": str() as text} if not target.model and text.lstrip().startswith("{"):
                return await self._resolve_value(value | {"values": parse_literal(text)}, target)  # `wizard.values`.
            case dict():
                return await self._resolve_fields(value, target)
            case list():
                return await self._resolve_list(value, target)
        return value

    async def _resolve_fields(self, values: Json, target: ReferenceTarget) -> Json:
        return {
            name: await self._resolve_value(value, await self._get_field_target(target, name))
            for name, value in values.items()
        }

    async def _resolve_list(self, items: list[Any], target: ReferenceTarget) -> list[Any]:
        """Resolve `items`: a domain condition, an x2many command, or a list in which each reference expands to ids."""
        match items:
            case [str() as path, str() as operator, operand] if operator in OPERATORS:
                model = (await self._get_field_target(target, path)).model
                cardinality: Cardinality = "many" if operator in LIST_OPERATORS else "one"
                return [path, operator, await self._resolve_value(operand, ReferenceTarget(model, cardinality))]
            case [CommandType.SET, 0 | False, ids]:
                return [*items[:2], await self._resolve_value(ids, ReferenceTarget(target.model, "many"))]
            case [command_type, *_] if command_type in SINGLE_RECORD_COMMANDS and target.cardinality == "one":
                return [await self._resolve_value(item, target) for item in items]
        resolved = []
        for item in items:
            if _is_reference(item):
                resolved += await self._resolve_reference(item, ReferenceTarget(target.model, "many"))
            else:
                resolved.append(await self._resolve_value(item, ReferenceTarget(target.model, "one")))
        return resolved

    async def _resolve_reference(self, text: str, target: ReferenceTarget) -> Any:
        match = REFERENCE_PATTERN.fullmatch(text)
        if not match:
            raise InvalidInputError(
                f"{truncate_repr(text)} is no reference to a step. For a text that starts with $, write $$."
            )
        reference = Reference(match[1], match[2] or "")
        values = await self.get_values(reference, target)
        check_cardinality(reference, target, values)
        return values if target.cardinality == "many" or len(values) > 1 else values[0]

    async def _get_field_target(self, parent: ReferenceTarget, path: str) -> ReferenceTarget:
        """Return the target for the field at `path`. An invalid path is left for the step's validation to report."""
        if path == "id":
            return ReferenceTarget(parent.model, "one")
        if not parent.model or not self.ctx.policy.is_action_allowed(parent.model, "read"):
            return ReferenceTarget()
        try:
            field = (await resolve_path(self.ctx, await load_model(self.ctx, parent.model), path))[-1]
        except InvalidInputError:
            return ReferenceTarget()
        return ReferenceTarget(get_id_model(field), "many" if field.type in X2MANY_TYPES else "one")


def get_id_model(field: Field) -> str:
    """Return the model whose ids `field` holds, or "" if it holds other values."""
    return field.model if field.name == "id" else field.relation


def check_cardinality(reference: Reference, target: ReferenceTarget, values: list[Any]) -> None:
    """Raise `AmbiguousError` if `reference` has several `values`, and `target` takes only one."""
    if target.cardinality == "one" and len(values) > 1:
        raise AmbiguousError(f"{reference} gives {len(values)} values, where one is needed: {truncate_repr(values)}.")


def check_target_model(reference: Reference, model: str, target: ReferenceTarget) -> None:
    """Raise `InvalidInputError` if `model` and `target.model` are both known and differ."""
    if model and target.model and model != target.model:
        raise InvalidInputError(f"{reference} gives records of {model}, where {target.model} is needed.")


async def resolve_reference_path(
    ctx: CallContext, reference: Reference, model: str, path: str, target: ReferenceTarget
) -> FieldPath:
    """Return the fields along `path` from `model`. Raise if the last field is binary or doesn't match `target`."""
    fields = await resolve_path(ctx, await load_model(ctx, model), path)
    if fields[-1].type == "binary":
        raise InvalidInputError(f"{reference} is a file. Get it with odoo_read_file, and refer to that step's file.")
    check_target_model(reference, get_id_model(fields[-1]), target)
    return fields


def _is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("$") and not value.startswith("$$")
