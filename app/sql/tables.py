"""Generate the DuckDB statement that loads a table from a JSON file, with a column for each field."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from app.queries.reading import FieldProjection
from app.schema.fields import X2MANY_TYPES, Field, Model, build_field

DECIMAL_SCALE = 6
DECIMAL_TYPE = f"DECIMAL(24, {DECIMAL_SCALE})"
# The DuckDB type of each scalar Odoo field type. The default is VARCHAR.
SQL_TYPES = {
    "integer": "BIGINT",
    "many2one_reference": "BIGINT",
    "float": "DOUBLE",
    "monetary": DECIMAL_TYPE,
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMPTZ",
    "json": "JSON",
    "properties": "JSON",
    "properties_definition": "JSON",
}


class _SqlColumn(NamedTuple):
    """A table column, or a member of a struct column."""

    name: str
    expression: str  # The SQL that converts the value in the JSON file to the column's value.
    file_type: str = ""  # The DuckDB type of the value in the JSON file.
    display_type: str = ""  # The abbreviated type in error messages.


@dataclass
class SqlTable:
    """A table of a query, whose rows are in the JSON file at `path`."""

    name: str
    path: Path
    projection: FieldProjection
    row_count: int = 0
    internal_fields: set[str] = field(default_factory=set)  # Read only for the currency and company checks.
    companies: set[str] = field(default_factory=set)

    def build_load_statement(self) -> str:
        """Return the CREATE TABLE statement that loads the JSON file, without the internal fields."""
        columns = _build_columns(self.projection, "", depth=0)
        file_types = ", ".join(f"{_quote_string(column.name)}: {_quote_string(column.file_type)}" for column in columns)
        select_list = ", ".join(
            f"{column.expression} AS {_quote_identifier(column.name)}"
            for column in self._drop_internal_columns(columns)
        )
        source = f"read_json({_quote_string(self.path.name)}, format = 'array', columns = {{{file_types}}})"
        return f"CREATE TABLE {_quote_identifier(self.name)} AS SELECT {select_list} FROM {source}"

    def format_schema(self) -> str:
        """Return the table's name and columns for an error message, such as `t(id BIGINT, name VARCHAR)`."""
        columns = self._drop_internal_columns(_build_columns(self.projection, "", depth=0))
        return f"{self.name}({', '.join(f'{column.name} {column.display_type}' for column in columns)})"

    def _drop_internal_columns(self, columns: list[_SqlColumn]) -> list[_SqlColumn]:
        return [column for column in columns if column.name not in self.internal_fields]


def build_column_projection(column_types: dict[str, str]) -> FieldProjection:
    """Return a projection for rows that are not Odoo records, with a field for each entry of `column_types`."""
    fields = {name: build_field("", name, {"type": field_type}) for name, field_type in column_types.items()}
    return FieldProjection(Model("query", fields, {}, has_hidden_fields=False), fields, has_record_ids=False)


def _build_columns(projection: FieldProjection, parent: str, depth: int) -> list[_SqlColumn]:
    """Return the columns of `projection`. `parent` is the SQL of the enclosing struct, or empty at the top level."""

    def build_reference(name: str) -> str:
        return f"{parent}.{_quote_identifier(name)}" if parent else _quote_identifier(name)

    columns = [_SqlColumn("id", build_reference("id"), "BIGINT", "BIGINT")] if projection.has_record_ids else []
    for name, odoo_field in projection.fields.items():
        if name == "id" and projection.has_record_ids:
            continue
        source = build_reference(odoo_field.name)
        if odoo_field.type in ("many2one", *X2MANY_TYPES):
            columns.append(_build_relation_column(odoo_field, projection.nested.get(odoo_field.name), source, depth))
        else:
            sql_type = _get_sql_type(odoo_field)
            columns.append(_SqlColumn(odoo_field.name, source, sql_type, sql_type.partition("(")[0]))
    return columns


def _build_relation_column(
    relation_field: Field, nested: FieldProjection | None, source: str, depth: int
) -> _SqlColumn:
    """Return a struct column for a many2one, or a column with a list of structs for an x2many."""
    is_list = relation_field.type in X2MANY_TYPES
    item = f"item{depth}" if is_list else source
    file_type, members = _build_struct_members(nested, item, depth)
    entries = ", ".join(f"{_quote_string(member.name)}: {member.expression}" for member in members)
    expression = f"CASE WHEN {item} IS NOT NULL THEN {{{entries}}} END"
    display_type = f"STRUCT({', '.join(member.name for member in members)})"
    if is_list:
        return _SqlColumn(
            relation_field.name, f"[{expression} FOR {item} IN {source}]", f"{file_type}[]", f"{display_type}[]"
        )
    return _SqlColumn(relation_field.name, expression, file_type, display_type)


def _build_struct_members(nested: FieldProjection | None, item: str, depth: int) -> tuple[str, list[_SqlColumn]]:
    """Return the file type of one related record, and its struct members, which always include `id` and `name`."""
    if not nested:  # The file has an [id, display name] pair.
        return "VARCHAR[]", [_SqlColumn("id", f"{item}[1]::BIGINT"), _SqlColumn("name", f"{item}[2]")]
    members = _build_columns(nested, item, depth + 1)
    member_types = ", ".join(f"{_quote_identifier(member.name)} {member.file_type}" for member in members)
    if "name" not in nested.fields:
        members.insert(1, _SqlColumn("name", f"{item}.display_name"))
    return f"STRUCT({member_types})", members


def _get_sql_type(odoo_field: Field) -> str:
    if odoo_field.is_multivalued:
        return "VARCHAR[]"
    # Odoo declares many prices and quantities as floats, but their sums must be exact.
    if odoo_field.type == "float" and (odoo_field.is_money or 0 < (odoo_field.digits or 0) <= DECIMAL_SCALE):
        return DECIMAL_TYPE
    return SQL_TYPES.get(odoo_field.type, "VARCHAR")


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _quote_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
