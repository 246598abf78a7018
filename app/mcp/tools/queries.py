"""The SQL query tool with its MCP Apps view, and the change feed tool."""

from importlib.resources import files
from typing import Literal, Self, override

from fastmcp import FastMCP
from fastmcp.tools import tool
from pydantic import Field, model_validator

from app.audit import AuditTarget
from app.errors import InvalidInputError
from app.mcp.annotations import READ_ONLY
from app.mcp.arguments import Arguments, BaseArguments, Domain, Ids, Names, Strings
from app.mcp.call import Call
from app.mcp.tools.files import Format
from app.queries import feed
from app.queries.feed import ChangeFeedResult
from app.schema.fields import load_model
from app.sql.charts import ChartRequest
from app.sql.query import QueryResult, SqlQuery, TableRequest

QUERY_VIEW_URI = "ui://odoo-mcp-service/query"


# The nested models have no docstring, because it would be published as the description of their schema.
class TableArguments(BaseArguments):
    name: str = Field(pattern=r"^[A-Za-z_]\w{0,62}$")
    model: str = ""
    domain: Domain = Field([], description="")
    fields: Names = Field([], description="Default: those that the SQL names")
    group_by: Names = Field([], description="Odoo totals first: date:month gives the date column date_month")
    aggregates: Names = Field([], description="balance:sum gives balance_sum; also count, currency")
    data: str = Field("", description="Instead of a model: a file, as in data_import")
    format: Format | None = Field(None, description="Of data")
    sheet: str = ""
    encoding: str = ""
    decimal: Literal[".", ","] | None = Field(None, description="If an error asks")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="If an error asks")

    def _is_file_source(self) -> bool:
        has_model_parameters = any((self.model, self.domain, self.fields, self.group_by, self.aggregates))
        return bool(self.data and self.format) and not has_model_parameters

    def _is_model_source(self) -> bool:
        has_file_parameters = self.data or self.format
        has_fields_and_groups = self.fields and (self.group_by or self.aggregates)
        return bool(self.model) and not has_file_parameters and not has_fields_and_groups

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not (self._is_file_source() or self._is_model_source()):
            raise InvalidInputError(
                f"Give the table {self.name} a `model`, with either `fields` or `group_by` and `aggregates`; "
                "or only `data` and its `format`."
            )
        return self


class ChartArguments(BaseArguments):
    type: Literal["bar", "line", "pie"]
    x: str
    y: Strings = Field(min_length=1)
    series: str = ""
    title: str = Field("", max_length=200)


class QueryArguments(Arguments):
    """The arguments of odoo_query."""

    tables: list[TableArguments] = Field([], max_length=20)
    sql: str = Field(min_length=1, max_length=50_000)
    format: Format | None = Field(None, description="Adds a file")
    name: str = Field("", max_length=200, description="Of the file")
    chart: ChartArguments | None = Field(None, description="Adds a picture; x, y and series name result columns")

    @model_validator(mode="after")
    def _validate_unique_table_names(self) -> Self:
        if len({table.name.casefold() for table in self.tables}) < len(self.tables):
            raise InvalidInputError("Each table's `name` must be unique.")
        return self

    @override
    def get_audit_target(self) -> AuditTarget:
        """Return the models of all tables as the audit target."""
        models = list(dict.fromkeys(table.model for table in self.tables if table.model))
        return AuditTarget(models[0], other_models=models[1:]) if models else AuditTarget()


@tool(name="odoo_query", title="Answer with SQL", annotations=READ_ONLY, meta={"ui": {"resourceUri": QUERY_VIEW_URI}})
async def odoo_query(arguments: QueryArguments, call: Call) -> QueryResult:
    """Answer with DuckDB SQL over Odoo's records or a file: ageing, pivots, ratios, joins, gaps. Never do such sums
    yourself. A many2one is a struct: partner_id.name, partner_id.country_id.code. Name the currency field of amounts
    in several currencies. For a computed bulk change, select id and the new values with format csv, and give the
    file's url to data_import with key ["id"].
    Example: {"arguments":{"tables":[{"name":"o","model":"sale.order","domain":[["state","=","sale"]]}],
    "sql":"select partner_id.name as customer, currency_id.name as cur, sum(amount_total) as total from o group by all",
    "chart":{"type":"bar","x":"customer","y":["total"],"series":"cur"}}}
    """
    table_requests = [TableRequest(**table.model_dump()) for table in arguments.tables]
    query = SqlQuery(call.ctx, call.file_store, table_requests, arguments.sql, call.report_progress, arguments.name)
    chart = ChartRequest(**arguments.chart.model_dump()) if arguments.chart else None
    return await query.run_query(arguments.format, chart, call.service.settings.mcp_max_result_bytes)


class ChangesArguments(Arguments):
    """The arguments of odoo_changes."""

    significant_empty_parameters = ("ids",)

    model: str
    ids: Ids = Field([], description="Only these records")
    domain: Domain = []
    since: str = Field("", description='A date or a time. Default: "today"')
    cursor: str = Field("", description="From the last result; it then replaces since")

    @model_validator(mode="after")
    def _reject_empty_ids(self) -> Self:
        if "ids" in self.model_fields_set and not self.ids and not self.domain:
            raise InvalidInputError("An empty `ids` never means all records. Leave it out.")
        return self


@tool(name="odoo_changes", title="What has changed", annotations=READ_ONLY)
async def odoo_changes(arguments: ChangesArguments, call: Call) -> ChangeFeedResult:
    """Which records changed, when and by whom, oldest first, with the old and new values that Odoo tracks. Follow
    `cursor` while `more`, or to poll: none is missed, but one may come twice, and deletions are not seen.
    Example: {"arguments":{"model":"sale.order","since":"today"}}
    """
    model = await load_model(call.ctx, arguments.model)
    domain = [*arguments.domain, *([["id", "in", arguments.ids]] if arguments.ids else [])]
    change_feed = feed.ChangeFeed(call.ctx, model, domain, call.service.encrypted_store, call.scope)
    return await change_feed.fetch_changes(
        arguments.since or "today", arguments.cursor, call.service.settings.mcp_max_result_bytes
    )


def register_query_view(mcp: FastMCP) -> None:
    """Register the HTML resource with which an MCP Apps host displays a result of odoo_query."""

    @mcp.resource(QUERY_VIEW_URI, name="query_view", mime_type="text/html;profile=mcp-app")
    def read_query_view() -> str:
        """Shows a query's chart and table in the conversation."""
        return files("app.mcp.tools").joinpath("query_view.html").read_text("utf-8")
