"""Determines which fields identify a record, and whether the numeric ids in a file belong to this database."""

import asyncio
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.data_io.importing.headers import HeaderResolver, ImportColumn
from app.data_io.importing.table import ImportTable
from app.errors import InvalidInputError, truncate_repr
from app.schema.fields import X2MANY_TYPES, Model
from app.storage.file_store import ExportOrigin


async def resolve_key_fields(
    ctx: CallContext,
    model: Model,
    table: ImportTable,
    headers: HeaderResolver,
    key: list[str],
    defaults: Json,
    origin: ExportOrigin | None,
) -> list[str]:
    """Return the names of the fields that identify a record. If `origin` is another database, drop related ids.

    Raise `InvalidInputError` if the file has numeric ids that may be another system's, and `key` is empty.
    """
    columns = _get_record_columns(table)
    key_fields = [await _resolve_key_field(header, headers, columns, defaults) for header in key]
    if "id" in key_fields:
        return ["id"]
    if origin and not origin.is_from_database(await ctx.odoo.instance.get_database_identity()):
        await asyncio.to_thread(_drop_foreign_ids, table, headers)
        origin = None
    if _has_numeric_ids(table, columns.get("id")):
        if key_fields:
            headers.ignored.append(columns["id"].header)
        elif origin and origin.model == model.name:
            return ["id"]
        else:
            raise _build_untrusted_ids_error(columns["id"].header)
    return key_fields and key_fields + _get_type_key_fields(model, defaults, key_fields)


def _get_record_columns(table: ImportTable) -> dict[str, ImportColumn]:
    """Return the columns of the top-level record, by field name."""
    return {column.field.name: column for column in table.columns if not column.line_path}


async def _resolve_key_field(
    header: str, headers: HeaderResolver, columns: dict[str, ImportColumn], defaults: Json
) -> str:
    path = await headers.resolve_path(header)
    field = path[0] if path else None
    if field is None or field.name not in (*columns, *defaults) or field.type in X2MANY_TYPES or not field.searchable:
        raise InvalidInputError(
            f"The key {truncate_repr(header)} is not an imported column that can be searched: {', '.join(columns)}."
        )
    return field.name


def _has_numeric_ids(table: ImportTable, id_column: ImportColumn | None) -> bool:
    return id_column is not None and any(isinstance(row.cells.get(id_column), int) for row in table.rows)


def _build_untrusted_ids_error(header: str) -> InvalidInputError:
    return InvalidInputError(
        f"The column {truncate_repr(header)} contains numbers, and another system's ids would overwrite "
        "unrelated records. "
        'If they are this database\'s, give "key": ["id"]. If not, give a `key` such as ["ref"], or drop or '
        f'remap the column with "mapping": {{"{header}": ""}}.'
    )


def _get_type_key_fields(model: Model, defaults: Json, key_fields: list[str]) -> list[str]:
    """Return the document type fields in `defaults` to add to the key.

    Otherwise, a file of vendor bills could update a customer invoice that has the same reference.
    """
    type_fields = [rules.required_type_field for rules in model.rules.fields.values() if rules.required_type_field]
    return [name for name in type_fields if name in defaults and name not in key_fields]


def _drop_foreign_ids(table: ImportTable, headers: HeaderResolver) -> None:
    """Remove the ids of related records and of lines from `table`. The names of related records remain."""
    id_columns = [column for column in table.columns if _is_related_id_column(column)]
    table.columns = [column for column in table.columns if column not in id_columns]
    headers.ignored += [column.header for column in id_columns]
    table.notes.append("This is an export of another database, so its ids were not used.")
    for row in table.rows:  # In JSON and XML, a relation's value is an [id, name] pair.
        for column in table.columns:
            if column.field.relation and column in row.cells:
                row.cells[column] = _strip_ids(row.cells[column])


def _is_related_id_column(column: ImportColumn) -> bool:
    return column.holds_ids or (bool(column.line_path) and column.field.name == "id")


def _strip_ids(cell: Any) -> Any:
    match cell:
        case [int(), str() | None as name]:
            return name
        case list():
            return [_strip_ids(item) for item in cell]
    return cell
