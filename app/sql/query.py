"""Run a SQL query: load its tables, execute it, and build the result with its file and chart."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from app import Json
from app.context.call_context import CallContext, ProgressCallback
from app.data_io.exporting import READ_MEMORY_BYTES, check_export_allowed, require_export_permission
from app.data_io.formats import FORMATS
from app.data_io.formats.base import ReadOptions
from app.data_io.importing.cells import ParseOptions
from app.errors import AccessDeniedError, ForbiddenError, InvalidInputError, PayloadTooLargeError, format_suggestions
from app.results import Result
from app.schema.fields import load_model
from app.schema.paths import find_similar_fields
from app.sql.charts import MAX_POINTS, ChartRequest, build_specification
from app.sql.file_tables import load_file_table
from app.sql.identifiers import SqlIdentifiers
from app.sql.odoo_tables import (
    MAX_TOTAL_ROWS,
    TOO_MANY_ROWS_MESSAGE,
    TableSource,
    list_table_models,
    load_aggregate_table,
    load_record_table,
)
from app.sql.subprocesses import SUBPROCESS_MEMORY_BYTES, SqlError, SqlResult, render_chart, run_sql
from app.sql.tables import SqlTable, build_column_projection
from app.storage.file_store import FileStore
from app.utils.units import MIB

MAX_INLINE_ROWS = 200
TRUNCATED_ROW_COUNT = 20  # The number of inline rows of a result that exceeds `MAX_INLINE_ROWS`.
EXPORT_BATCH_SIZE = 2000
MAX_ROW_BYTES = 4 * MIB
RESULT_OVERHEAD_BYTES = 1500  # Reserved for the file links, the column names and the note.
MISSING_COLUMN_PATTERN = re.compile(r'column (?:named )?"([^"]+)"')


class TableRequest(NamedTuple):
    """A requested table. The data source is either `model`, or the file in `data` and `format`."""

    name: str
    model: str
    domain: Any
    fields: list[str]
    group_by: list[str]
    aggregates: list[str]
    data: str
    format: str | None
    sheet: str
    encoding: str
    decimal: str | None
    date_order: str | None


class QueryResult(Result):
    """The result of odoo_query."""

    columns: list[str]
    """The names of the columns, in order"""
    rows: list[Any]
    """Each a list of values. Of more than 200, only the first 20 are shown."""
    count: int
    """The number of all rows"""
    companies: list[str] = []
    """The companies that the tables cover"""
    file: Json = {}
    """All the rows, with `format` or if they are many"""
    chart: Json = {}
    """The file of the chart, a PNG"""


@dataclass(frozen=True)
class SqlQuery:
    """A SQL statement, with the tables that it selects from."""

    ctx: CallContext
    file_store: FileStore
    table_requests: list[TableRequest]
    sql: str
    report_progress: ProgressCallback
    file_name: str

    async def run_query(self, format_name: str | None, chart: ChartRequest | None, max_bytes: int) -> QueryResult:
        """Run the query, and return the rows that fit in `max_bytes`.

        `file` has all rows if `format_name` is set, or if `rows` is truncated and the caller may export.
        """
        if format_name:
            await self._require_export_permission({request.model for request in self.table_requests if request.model})
        async with self.file_store.create_temporary_path() as export_path:
            directory = export_path.parent
            tables = await self._load_tables(directory)
            models = await self._list_models(tables)
            if format_name or chart:
                check_export_allowed(self.ctx, sorted(models))
            sql_result = await self._execute_sql(directory, tables)
            result = await _build_result(sql_result, tables, max_bytes)
            if chart:
                result.chart, result.for_view["svg"] = await self._save_chart(sql_result, chart, directory)
            self.ctx.memory.shrink_to(0)

            is_truncated = len(result.rows) < result.count
            if is_truncated:
                result.add_note(f"Only the first {len(result.rows)} of the {result.count:,} rows are shown.")
            if format_name or (is_truncated and await self._check_export_permission(result, models)):
                title = chart.title if chart else ""
                result.file = await self._export_rows(sql_result, format_name or "csv", export_path, title)
            return result

    async def _load_tables(self, directory: Path) -> list[SqlTable]:
        ctx = self.ctx.with_bulk_priority()
        identifiers = SqlIdentifiers.from_sql(self.sql)
        table_names = [request.name for request in self.table_requests]
        tables: list[SqlTable] = []
        remaining_rows = MAX_TOTAL_ROWS
        for index, request in enumerate(self.table_requests):
            path = directory / f"{index}.json"
            if request.format:
                table = await self._load_file_table(ctx, request, request.format, path)
            else:
                await ctx.memory.reserve_bytes(READ_MEMORY_BYTES)
                model = await load_model(ctx, request.model)
                references = identifiers.get_table_paths(request.name, table_names)
                source = TableSource(request.name, model, request.domain, references, path, remaining_rows)
                table = await self._load_odoo_table(ctx, request, source)
            remaining_rows -= table.row_count
            if remaining_rows < 0:
                raise PayloadTooLargeError(TOO_MANY_ROWS_MESSAGE)
            tables.append(table)
        return tables

    async def _load_file_table(self, ctx: CallContext, request: TableRequest, format_name: str, path: Path) -> SqlTable:
        read_options = ReadOptions(request.sheet, request.encoding)
        parse_options = ParseOptions(
            request.decimal, request.date_order, ctx.odoo.context["lang"], format_name == "json"
        )
        return await load_file_table(
            ctx, self.file_store, request.name, path, request.data, format_name, read_options, parse_options
        )

    async def _load_odoo_table(self, ctx: CallContext, request: TableRequest, source: TableSource) -> SqlTable:
        if request.group_by or request.aggregates:
            return await load_aggregate_table(ctx, source, request.group_by, request.aggregates)
        return await load_record_table(ctx, source, request.fields, self.report_progress)

    async def _execute_sql(self, directory: Path, tables: list[SqlTable]) -> SqlResult:
        await self.ctx.memory.reserve_bytes(SUBPROCESS_MEMORY_BYTES)
        load_statements = [table.build_load_statement() for table in tables]
        try:
            return await run_sql(directory, load_statements, self.sql, self.ctx.timezone.key)
        except SqlError as error:
            raise _translate_sql_error(error, tables) from None

    async def _save_chart(self, sql_result: SqlResult, chart: ChartRequest, directory: Path) -> tuple[Json, str]:
        """Render `chart`, and return the download link of its PNG and the text of its SVG."""
        if not sql_result.row_count:
            self.ctx.notes.add("There are no rows, so there is no chart.")
            return {}, ""
        rows = await asyncio.to_thread(lambda: list(islice(_iter_rows(sql_result), max(MAX_POINTS.values()) + 1)))
        specification = build_specification(chart, _get_column_types(sql_result), rows)
        svg_path, png_path = await render_chart(directory, specification)
        png_link = await self.file_store.save_file(png_path, f"{specification['title']}.png")
        return png_link, await asyncio.to_thread(svg_path.read_text, "utf-8")

    async def _export_rows(self, sql_result: SqlResult, format_name: str, path: Path, title: str) -> Json:
        """Write all rows to `path` in the format `format_name`, and return the download link."""
        file_format = FORMATS[format_name]
        projection = build_column_projection(_get_column_types(sql_result))

        def write_file() -> list[str]:
            rows = _iter_rows(sql_result)
            with closing(file_format.create_writer(path, self.ctx, projection)) as writer:
                while batch := list(islice(rows, EXPORT_BATCH_SIZE)):
                    writer.write_records([dict(zip(sql_result.columns, row, strict=True)) for row in batch])
            return writer.notes

        for note in await asyncio.to_thread(write_file):
            self.ctx.notes.add(note)
        stem = self.file_name.removesuffix(f".{file_format.suffix}") or title or "query"
        return await self.file_store.save_file(path, f"{stem}.{file_format.suffix}", file_format.mime_type)

    async def _list_models(self, tables: list[SqlTable]) -> set[str]:
        """Return the models whose fields are in `tables`, directly or through a relation."""
        models: set[str] = set()
        for request, table in zip(self.table_requests, tables, strict=True):
            if request.model:
                keys = [*request.group_by, *request.aggregates]
                models.update(await list_table_models(self.ctx, table, request.model, keys))
        return models

    async def _require_export_permission(self, models: set[str]) -> None:
        check_export_allowed(self.ctx, sorted(models))
        if models:
            await require_export_permission(self.ctx)

    async def _check_export_permission(self, result: QueryResult, models: set[str]) -> bool:
        """Return whether the caller may export all `models`. If not, add the reason to `result`."""
        try:
            await self._require_export_permission(models)
        except (AccessDeniedError, ForbiddenError) as error:
            result.add_note(f"There is no file of the full result, so use LIMIT and OFFSET. {error}")
            return False
        return True


async def _build_result(sql_result: SqlResult, tables: list[SqlTable], max_bytes: int) -> QueryResult:
    rows = await asyncio.to_thread(_read_inline_rows, sql_result, max_bytes - RESULT_OVERHEAD_BYTES)
    companies = sorted({company for table in tables for company in table.companies})
    result = QueryResult(columns=sql_result.columns, rows=rows, count=sql_result.row_count, companies=companies)
    result.for_view = {"types": sql_result.types}
    return result


def _get_column_types(sql_result: SqlResult) -> dict[str, str]:
    return dict(zip(sql_result.columns, sql_result.types, strict=True))


def _iter_rows(sql_result: SqlResult) -> Iterator[list[Any]]:
    with sql_result.rows_path.open("rb") as file:
        while line := file.readline(MAX_ROW_BYTES):
            if not line.endswith(b"\n"):
                raise PayloadTooLargeError(f"A row of the result is over {MAX_ROW_BYTES // MIB} MiB.")
            yield json.loads(line)  # orjson would reject a NaN inside a list column.


def _read_inline_rows(sql_result: SqlResult, remaining_bytes: int) -> list[list[Any]]:
    max_rows = MAX_INLINE_ROWS if sql_result.row_count <= MAX_INLINE_ROWS else TRUNCATED_ROW_COUNT
    rows = []
    for row in islice(_iter_rows(sql_result), max_rows):
        remaining_bytes -= len(json.dumps(row))
        if remaining_bytes < 0:
            break
        rows.append(row)
    return rows


def _translate_sql_error(error: SqlError, tables: list[SqlTable]) -> InvalidInputError | ForbiddenError:
    """Return `error` with the table schemas, and with the policy's denial or similar fields for a missing column.

    A table has only the fields that the SQL references, so DuckDB can't suggest the intended field.
    """
    suggestions = ""
    if match := MISSING_COLUMN_PATTERN.search(error.message):
        column = match[1].casefold()
        models = [table.projection.model for table in tables if table.projection.has_record_ids]
        for model in models:
            if column in model.denied_fields:
                return ForbiddenError(model.denied_fields[column])
        similar_fields = (name for model in models for name in find_similar_fields(model, column))
        suggestions = format_suggestions(dict.fromkeys(similar_fields))
    message = error.message.partition("\n\nLINE")[0].strip()
    return InvalidInputError(f"{message}{suggestions}", tables=[table.format_schema() for table in tables])
