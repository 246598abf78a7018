"""Tools that read records."""

from typing import Annotated

from fastmcp.tools import tool
from pydantic import Field

from app.errors import InvalidInputError
from app.mcp.annotations import READ_ONLY
from app.mcp.arguments import Arguments, Count, Domain, Ids, Names
from app.mcp.call import Call
from app.queries import aggregation, reading
from app.queries.aggregation import AggregateResult
from app.queries.global_search import FindResult, find_records_by_text
from app.queries.reading import RecordsResult
from app.schema.fields import load_model

MAX_RECORDS = 1000

Fields = Annotated[Names, Field(description="May be dotted: partner_id.email. Default: the main ones")]
Offset = Annotated[Count, Field(description="A result's next_offset")]


class SearchReadArguments(Arguments):
    """The arguments of odoo_search_read."""

    model: str
    domain: Domain = []
    fields: Fields = []
    limit: Count = Field(reading.DEFAULT_LIMIT, le=MAX_RECORDS, description="Default 50, at most 1000")
    offset: Offset = 0
    order: str = Field(reading.DEFAULT_ORDER, description="Default: id desc")


@tool(name="odoo_search_read", title="Search records", annotations=READ_ONLY)
async def odoo_search_read(arguments: SearchReadArguments, call: Call) -> RecordsResult:
    """Find records and read them, with related data in the same call through dotted fields. Gives `total` too.
    In a domain, a relation may be given by name, a selection by label, and a date as "today"; a bare date on a
    datetime field is that whole local day.
    Example: {"arguments":{"model":"sale.order","domain":[["state","=","sale"]],
    "fields":["name","partner_id.email","order_line.product_id"],"limit":5}}
    """
    return await reading.search_records(
        call.ctx,
        arguments.model,
        arguments.domain,
        arguments.fields,
        arguments.limit,
        arguments.offset,
        arguments.order,
    )


class ReadArguments(Arguments):
    """The arguments of odoo_read."""

    model: str
    ids: Ids = Field(min_length=1)
    fields: Fields = []
    offset: Offset = 0


@tool(name="odoo_read", title="Read records", annotations=READ_ONLY)
async def odoo_read(arguments: ReadArguments, call: Call) -> RecordsResult:
    """Read records by id. Without `fields`, gives what the form shows.
    Example: {"arguments":{"model":"res.partner","ids":[1],"fields":["name","country_id.code"]}}
    """
    ctx, ids, offset = call.ctx, list(dict.fromkeys(arguments.ids)), arguments.offset
    model = await load_model(ctx, arguments.model)
    end = offset + MAX_RECORDS
    records = await reading.read_records(ctx, model, ids[offset:end], arguments.fields)
    return RecordsResult(
        records=records, offset=offset, next_offset=end if end < len(ids) else None, is_partial=len(records) < len(ids)
    )


class FindArguments(Arguments):
    """The arguments of odoo_find."""

    text: Names = Field(min_length=1, max_length=20, description="Names or numbers")


@tool(name="odoo_find", title="Find by name or number", annotations=READ_ONLY)
async def odoo_find(arguments: FindArguments, call: Call) -> FindResult:
    """Find contacts, products and documents when you don't know their model. Gives each one's state, and a `url` that
    opens it in Odoo.
    Example: {"arguments":{"text":["S00007","WH/OUT/00002"]}}
    """
    texts = [text.strip() for text in arguments.text]
    if not all(texts) or "\0" in "".join(texts):
        raise InvalidInputError("Each `text` must be a name or a number.")
    return await find_records_by_text(call.ctx, texts)


class AggregateArguments(Arguments):
    """The arguments of odoo_aggregate."""

    model: str
    domain: Domain = []
    group_by: Names = Field([], description="Fields; a date takes :day, :week, :month, :quarter or :year")
    aggregates: Names = Field([], description="field:sum, :avg, :min, :max or :count_distinct. `count` is always given")
    order: str = Field("", description="A group, an aggregate or count, with asc or desc")
    limit: Count = Field(200, le=MAX_RECORDS, description="Default 200")
    offset: Offset = 0


@tool(name="odoo_aggregate", title="Total and count by group", annotations=READ_ONLY)
async def odoo_aggregate(arguments: AggregateArguments, call: Call) -> AggregateResult:
    """Totals, counts and rankings, computed by Odoo. Money is totalled per currency, and the companies covered are
    named. For revenue net of refunds, sum the *_signed amounts of posted out_invoice and out_refund moves.
    Example: {"arguments":{"model":"account.move","domain":[["state","=","posted"],
    ["move_type","in",["out_invoice","out_refund"]]],"group_by":["commercial_partner_id"],
    "aggregates":["amount_untaxed_signed:sum"],"order":"amount_untaxed_signed:sum desc","limit":5}}
    """
    return await aggregation.aggregate_records(
        call.ctx,
        arguments.model,
        arguments.domain,
        arguments.group_by,
        arguments.aggregates,
        arguments.order,
        arguments.offset,
        arguments.limit,
    )
