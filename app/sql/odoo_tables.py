"""Load a SQL table of Odoo records or aggregates, with the same reads as data_export and odoo_aggregate."""

import asyncio
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

import orjson

from app import Json
from app.context.call_context import CallContext, ProgressCallback
from app.data_io.export_sources import find_denied_source_models
from app.data_io.exporting import list_projected_models, write_records
from app.data_io.formats.json import JsonWriter
from app.errors import AmbiguousError, InvalidInputError, PayloadTooLargeError
from app.queries.aggregation import aggregate_records
from app.queries.currency_partitions import get_currency_field
from app.queries.domains import check_domain
from app.queries.reading import FieldProjection, build_projection
from app.rows.redaction import redact_output
from app.rows.row_filter import get_row_reader
from app.schema.fields import X2MANY_TYPES, Model, load_model
from app.schema.model_traits import is_model_readable
from app.schema.paths import FieldPath, format_path, resolve_path
from app.schema.views import load_default_list_fields
from app.sql.identifiers import WILDCARD, IdentifierPath
from app.sql.tables import SqlTable, build_column_projection

COMPANY_FIELD = "company_id"
MAX_TOTAL_ROWS = 1_000_000
TOO_MANY_ROWS_MESSAGE = (
    f"The tables have over {MAX_TOTAL_ROWS:,} rows in total. Narrow `domain`, or aggregate in Odoo with `group_by`."
)


@dataclass(frozen=True)
class TableSource:
    """The model and domain of a table, and the JSON file that its rows are written to."""

    name: str
    model: Model
    domain: Any
    identifiers: list[IdentifierPath]  # The identifiers in the SQL that may reference this table's columns.
    output_path: Path
    max_rows: int  # `MAX_TOTAL_ROWS` minus the rows of the preceding tables.


async def load_record_table(
    ctx: CallContext, source: TableSource, fields: list[str], report_progress: ProgressCallback
) -> SqlTable:
    """Return a table of the matching records, with `fields` and the fields that the SQL references.

    Raise `AmbiguousError` if the SQL uses an amount that is in several currencies, but not its currency field.
    """
    model = source.model
    column_paths, currency_paths = await _resolve_columns(ctx, source, fields)
    internal_paths = {*currency_paths.values(), *model.filter_existing_fields(COMPANY_FIELD)}
    all_paths = await _add_relation_names(ctx, model, [*column_paths, *internal_paths])
    projection = await build_projection(ctx, model, all_paths)

    domain = await check_domain(ctx, model, source.domain)
    ids = await get_row_reader(ctx, model.name).search_ids(domain, order="id", limit=source.max_rows + 1)
    if len(ids) > source.max_rows:
        raise PayloadTooLargeError(TOO_MANY_ROWS_MESSAGE)
    with closing(_InspectingJsonWriter(source.output_path, ctx, projection, currency_paths)) as writer:
        row_count = await write_records(ctx, projection, ids, writer, report_progress)

    for amount_path, currency_codes in writer.currency_codes.items():
        _reject_mixed_currencies(source.name, amount_path, f"{currency_paths[amount_path]}.name", currency_codes)
    if writer.has_unreadable_relation:
        ctx.notes.add(f"This user can't read some records that {source.name} references. Their fields are NULL.")
    internal_fields = projection.fields.keys() - {path.partition(".")[0] for path in column_paths} - {*column_paths}
    return SqlTable(source.name, source.output_path, projection, row_count, internal_fields, writer.companies)


async def load_aggregate_table(
    ctx: CallContext, source: TableSource, group_by: list[str], aggregates: list[str]
) -> SqlTable:
    """Return a table with a row for each group that Odoo computes. A period is converted to its start date."""
    result = await aggregate_records(
        ctx, source.model.name, source.domain, group_by, aggregates, "", 0, source.max_rows
    )
    if result.next_offset or len(result.groups) > source.max_rows:
        raise PayloadTooLargeError(TOO_MANY_ROWS_MESSAGE)
    if result.totals:
        ctx.notes.add(f"In {source.name}, a record counts in each of its groups, so the groups overlap.")

    rows = await asyncio.to_thread(
        lambda: [_build_group_row(group, result.types) for group in redact_output(ctx.policy, result.groups)]
    )
    column_types = {
        _format_column_name(key): field_type.replace("period", "date") for key, field_type in result.types.items()
    }
    _check_group_currencies(source, column_types, rows)

    await asyncio.to_thread(lambda: source.output_path.write_bytes(orjson.dumps(rows)))
    projection = build_column_projection(column_types | {"count": "integer", "currency": "char"})
    return SqlTable(source.name, source.output_path, projection, len(rows), companies=set(result.companies or ()))


async def list_table_models(ctx: CallContext, table: SqlTable, model: str, keys: list[str]) -> list[str]:
    """Return the models whose fields are in `table`. `keys` are its `group_by` and `aggregates`, if it has any."""
    if table.projection.has_record_ids:
        return await list_projected_models(ctx, table.projection)
    grouped_model = await load_model(ctx, model)
    names = [key.partition(":")[0] for key in keys]
    paths = [
        await resolve_path(ctx, grouped_model, name) for name in names if name.partition(".")[0] in grouped_model.fields
    ]
    fields = [field for path in paths for field in path]
    return [model, *(field.model for field in fields), *await find_denied_source_models(ctx, fields)]


async def _resolve_columns(
    ctx: CallContext, source: TableSource, fields: list[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the field paths of the table's columns, and the currency paths to check, by amount path."""
    referenced_paths = await _resolve_referenced_paths(ctx, source)
    has_wildcard = WILDCARD in source.identifiers
    if has_wildcard and not fields:
        fields = await load_default_list_fields(ctx, source.model)
    column_paths = await _add_relation_names(ctx, source.model, list(dict.fromkeys([*fields, *referenced_paths])))
    used_paths = column_paths if has_wildcard else referenced_paths
    return column_paths, await _find_unused_currencies(ctx, source.model, referenced_paths, used_paths)


async def _resolve_referenced_paths(ctx: CallContext, source: TableSource) -> list[str]:
    """Return the field paths that the SQL references, except those of binary fields."""
    paths = []
    for identifier in source.identifiers:
        if identifier[0] in source.model.fields:
            steps = await _resolve_identifier(ctx, source.model, identifier)
            if steps[-1].type != "binary":
                paths.append(format_path(steps))
    return list(dict.fromkeys(paths))


async def _resolve_identifier(ctx: CallContext, model: Model, identifier: IdentifierPath) -> FieldPath:
    """Return the longest prefix of `identifier` that must be read from Odoo as a field path."""
    steps = await resolve_path(ctx, model, identifier[0])
    for name in identifier[1:]:
        relation = steps[-1].relation
        if not relation or name == "*":
            break
        if len(steps) + 1 == len(identifier) and await _is_implicit_member(ctx, relation, name):
            break
        steps = await resolve_path(ctx, model, f"{format_path(steps)}.{name}")
    return steps


async def _is_implicit_member(ctx: CallContext, related_model: str, name: str) -> bool:
    """Return whether a relation's struct has the member `name` without a read of `related_model`.

    The struct always has `id`. The `name` member is the display name if the model is unreadable or has no `name` field.
    """
    if name != "name":
        return name == "id"
    is_readable = ctx.policy.is_action_allowed(related_model, "read") and await is_model_readable(ctx, related_model)
    return not is_readable or "name" not in (await load_model(ctx, related_model)).fields


async def _add_relation_names(ctx: CallContext, model: Model, paths: list[str]) -> list[str]:
    """Return `paths`, adjusted so that every traversed relation has a `name` member.

    The relation's own path selects the display name, and is included unless `paths` has the relation's `name` field.
    """
    resolved_paths = [await resolve_path(ctx, model, path) for path in paths]
    relations: set[str] = set()
    for steps in resolved_paths:
        if steps[-1].type == "binary":
            raise InvalidInputError(f"{steps[-1]} is a binary field, and can't be a column.")
        relations.update(format_path(steps[:depth]) for depth in range(1, len(steps)))
    named_relations = {relation for relation in relations if f"{relation}.name" in paths}
    return [path for path in paths if path not in named_relations] + sorted(relations - named_relations - {*paths})


async def _find_unused_currencies(
    ctx: CallContext, model: Model, paths: list[str], used_paths: list[str]
) -> dict[str, str]:
    """Return the currency field's path for each amount in `paths` whose currency is not in `used_paths`."""
    currency_paths = {}
    for steps in [await resolve_path(ctx, model, path) for path in paths]:
        field = steps[-1]
        currency_field = get_currency_field((await load_model(ctx, field.model)).fields, field.name, field)
        if currency_field and not any(step.type in X2MANY_TYPES for step in steps):
            currency_path = format_path((*steps[:-1], currency_field))
            if not any(f"{path}.".startswith(f"{currency_path}.") for path in used_paths):
                currency_paths[format_path(steps)] = currency_path
    return currency_paths


def _check_group_currencies(source: TableSource, column_types: dict[str, str], rows: list[Json]) -> None:
    used_columns = {identifier[0] for identifier in source.identifiers}
    if used_columns & {"currency", "*"}:
        return
    for column in used_columns:
        if column_types.get(column) == "monetary":
            currency_codes = {str(row["currency"]) for row in rows if row[column] and row["currency"]}
            _reject_mixed_currencies(source.name, column, "currency", currency_codes)


def _reject_mixed_currencies(table: str, amount_path: str, currency_path: str, currency_codes: set[str]) -> None:
    if len(currency_codes) > 1:
        raise AmbiguousError(
            f"{table}.{amount_path} has values in several currencies ({', '.join(sorted(currency_codes))}). "
            f"Group or filter by {currency_path}, or use an amount in the company's currency."
        )


class _InspectingJsonWriter(JsonWriter):
    """A JSON writer that collects the companies and currencies of its records, and detects unreadable relations."""

    def __init__(
        self, path: Path, ctx: CallContext, projection: FieldProjection, currency_paths: dict[str, str]
    ) -> None:
        super().__init__(path, ctx, projection)
        self._currency_paths = currency_paths
        self._relation_names = list(projection.nested)
        self.currency_codes: dict[str, set[str]] = defaultdict(set)  # By amount path.
        self.companies: set[str] = set()
        self.has_unreadable_relation = False

    @override
    def write_records(self, records: list[Json]) -> None:
        """Write `records`, and update the collected values."""
        super().write_records(records)
        self.companies |= {_get_record_name(company) for record in records if (company := record.get(COMPANY_FIELD))}
        for amount_path, currency_path in self._currency_paths.items():
            self.currency_codes[amount_path] |= _collect_currency_codes(records, amount_path, currency_path)
        for name in self._relation_names:
            self.has_unreadable_relation |= b'"access_denied":true' in orjson.dumps(
                [record[name] for record in records]
            )


def _collect_currency_codes(records: list[Json], amount_path: str, currency_path: str) -> set[str]:
    """Return the currency codes of the records whose amount is not zero."""
    amount_keys, currency_keys = amount_path.split("."), currency_path.split(".")
    currencies = (
        _get_nested_value(record, currency_keys) for record in records if _get_nested_value(record, amount_keys)
    )
    return {_get_record_name(currency) for currency in currencies if currency}


def _get_nested_value(value: Any, keys: list[str]) -> Any:
    for key in keys:
        value = value and value.get(key)
    return value


def _get_record_name(many2one: Any) -> str:
    return str(many2one[1] if isinstance(many2one, list) else many2one.get("name") or many2one.get("display_name"))


def _build_group_row(group: Json, field_types: dict[str, str]) -> Json:
    row = {key: _get_period_start(value) if field_types.get(key) == "period" else value for key, value in group.items()}
    row["currency"] = row.pop("records_currency", None) or row.get("currency")
    return {_format_column_name(key): value for key, value in row.items()}


def _format_column_name(key: str) -> str:
    return key.replace(":", "_").replace(".", "_")


def _get_period_start(period: str | None) -> str | None:
    """Return the first day of a year, quarter, month, week or day in the format of odoo_aggregate."""
    if period and "Q" in period:
        return f"{period[:4]}-{int(period[-1]) * 3 - 2:02}-01"
    return period and f"{period}-01-01"[:10]
