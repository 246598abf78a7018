"""Aggregation of records by group. Amounts are aggregated per currency, and the result lists the companies covered."""

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import pydantic

from app import Json
from app.context.call_context import CallContext
from app.errors import AmbiguousError, InvalidInputError, format_suggestions, truncate_repr
from app.odoo.domains import Domain
from app.odoo.grouping import COUNT
from app.queries.currency_partitions import CurrencyPartition, get_currency_field, partition_by_currency
from app.queries.domains import check_domain
from app.queries.order import parse_order
from app.queries.token_search import reject_ordering_by_token
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.schema.fields import DATE_TYPES, NUMERIC_TYPES, Field, Model, load_model
from app.schema.paths import FieldPath, format_path, resolve_path
from app.utils.concurrency import gather_limited
from app.values import conversion, dates

DATE_GRANULARITIES = ("day", "week", "month", "quarter", "year")
# The field types that each aggregate function accepts. None means any type.
AGGREGATE_FUNCTIONS = {
    "sum": NUMERIC_TYPES,
    "avg": NUMERIC_TYPES,
    "min": (*NUMERIC_TYPES, *DATE_TYPES, "char"),
    "max": (*NUMERIC_TYPES, *DATE_TYPES, "char"),
    "count": None,
    "count_distinct": None,
}
COUNT_ALIASES = ("count", COUNT, "id:count", f"{COUNT}:sum")


class AggregateResult(Result):
    """The result of `odoo_aggregate`."""

    groups: list[Json]
    """Each group's keys, aggregates and `count`, with the `currency` of its amounts"""
    totals: list[Json] = []
    """Where groups overlap, the figures of all the records together"""
    companies: list[str] | None = None
    """The companies that the totals cover"""
    types: dict[str, str] = pydantic.Field({}, exclude=True)  # The field type, or "period", by key and measure.
    next_offset: int | None = None
    """If there are more groups, the `offset` at which they start"""


@dataclass(frozen=True)
class _AggregateQuery:
    """A validated aggregation, which is run once for each currency partition."""

    ctx: CallContext
    model: Model
    domain: Domain
    keys: dict[str, Field]  # By group specification, such as `date_order:month`.
    measures: dict[str, Field]  # By aggregate specification, such as `amount_total:sum`.
    order: list[tuple[str, str]]

    async def fetch_groups(self, partition: CurrencyPartition, offset: int, limit: int) -> list[Json]:
        """Return one page of the groups in `partition`."""
        return await self._read_groups(partition, self.keys, self.order, offset=offset, limit=limit)

    async def fetch_totals(self, partition: CurrencyPartition) -> list[Json]:
        """Return the measures of all records in `partition`, without grouping."""
        return await self._read_groups(partition, {}, [])

    def get_column_types(self) -> dict[str, str]:
        """Return the type of each key and measure in the output."""
        key_types = {_get_key_name(key, field): _get_key_type(field) for key, field in self.keys.items()}
        return key_types | {name: _get_measure_type(self.model, name, field) for name, field in self.measures.items()}

    async def _read_groups(
        self, partition: CurrencyPartition, keys: dict[str, Field], order: list[tuple[str, str]], **paging: int
    ) -> list[Json]:
        ctx, measures = self.ctx, self.measures
        computed = [field.name for field in measures.values() if not field.sortable]
        computed += [key for key, field in self.keys.items() if field.property_keys]
        rows = await get_row_reader(ctx, self.model.name).read_groups(
            self.domain + partition.domain, list(keys), [*measures, COUNT], order, computed=computed, **paging
        )
        return [
            {_get_key_name(key, field): _convert_key_value(ctx, key, field, row[key]) for key, field in keys.items()}
            | {name: _convert_measure_value(ctx, name, field, row[name]) for name, field in measures.items()}
            | {"count": row[COUNT] or 0, **partition.labels}
            for row in rows
        ]


async def aggregate_records(
    ctx: CallContext,
    model_name: str,
    domain: Any,
    group_by: list[str],
    aggregates: list[str],
    order: str,
    offset: int,
    limit: int,
) -> AggregateResult:
    """Return the `aggregates` of the records that match `domain`, by `group_by`. Pagination is per currency."""
    query = await _build_query(ctx, model_name, domain, group_by, aggregates, order)
    partitions, companies, notes = await partition_by_currency(ctx, query.model, query.domain, query.measures)
    pages = await gather_limited(query.fetch_groups(partition, offset, limit + 1) for partition in partitions)

    result = AggregateResult(groups=[], companies=companies, types=query.get_column_types(), note=" ".join(notes))
    result.groups = [group for page in pages for group in page[:limit]]
    if any(len(page) > limit for page in pages):
        result.next_offset = offset + limit
    await _add_totals_if_groups_overlap(result, query, partitions)
    _add_week_start_note(result)
    return result


async def _build_query(
    ctx: CallContext, model_name: str, domain: Any, group_by: list[str], aggregates: list[str], order: str
) -> _AggregateQuery:
    model = await load_model(ctx, model_name)
    checked_domain = await check_domain(ctx, model, domain)
    keys = dict([await _parse_group_key(ctx, model, spec) for spec in group_by])
    measure_specs = [spec for spec in aggregates if spec.strip() not in COUNT_ALIASES]
    measures = dict([await _parse_measure(ctx, model, spec) for spec in measure_specs])
    if len({key.partition(":")[0] for key in keys}) < len(keys):
        raise InvalidInputError("Group by each field once: a month or a day already includes its year.")
    group_order = _parse_group_order(order, list(keys), list(measures))
    return _AggregateQuery(ctx, model, checked_domain, keys, measures, group_order)


async def _add_totals_if_groups_overlap(
    result: AggregateResult, query: _AggregateQuery, partitions: list[CurrencyPartition]
) -> None:
    multivalued_keys = [key for key, field in query.keys.items() if field.type == "many2many" or field.is_multivalued]
    if not multivalued_keys:
        return
    pages = await gather_limited(map(query.fetch_totals, partitions))
    result.totals = [total for page in pages for total in page]
    result.add_note(
        f"A record counts once for each of its {multivalued_keys[0]}, so the groups overlap. `totals` counts it once."
    )


def _add_week_start_note(result: AggregateResult) -> None:
    week_starts = (value for group in result.groups for key, value in group.items() if key.endswith(":week") and value)
    if week_start := next(week_starts, None):
        result.add_note(f"A week is named by its first day, which is a {date.fromisoformat(week_start):%A}.")


async def _parse_group_key(ctx: CallContext, model: Model, spec: str) -> tuple[str, Field]:
    """Return the specification to send to Odoo for `FIELD` or `FIELD:GRANULARITY`, and its field."""
    name, _, granularity = spec.strip().partition(":")
    path = await resolve_path(ctx, model, name)
    field = path[-1]
    if not _is_groupable_path(path):
        raise InvalidInputError(f"Odoo can't group {model.name} by {name}. Use a stored field.")
    await reject_ordering_by_token(ctx, field)
    odoo_path = _format_group_path(path)
    if field.type not in DATE_TYPES:
        if granularity:
            raise _build_granularity_error(model, field, granularity)
        return odoo_path, field
    if granularity and granularity not in DATE_GRANULARITIES:
        raise InvalidInputError(
            f"Unknown period {truncate_repr(granularity)}. Use one of: {', '.join(DATE_GRANULARITIES)}."
        )
    return f"{odoo_path}:{granularity or 'month'}", field


def _is_groupable_path(path: FieldPath) -> bool:
    has_only_many2one_joins = all(field.type == "many2one" for field in path[:-1])
    return has_only_many2one_joins and all(field.groupable for field in path) and path[-1].type != "binary"


def _format_group_path(path: FieldPath) -> str:
    """Return `path` in dotted notation, using the technical name for a property."""
    field = path[-1]
    if len(field.property_keys) > 1:
        raise AmbiguousError(
            f"Several parent records define {field}. Group by one of: {', '.join(field.property_keys)}."
        )
    if field.property_keys:
        field = replace(field, name=f"{field.container}.{field.property_keys[0]}")
    return format_path((*path[:-1], field))


async def _parse_measure(ctx: CallContext, model: Model, spec: str) -> tuple[str, Field]:
    """Parse `FIELD`, `FIELD:FUNCTION` or `FUNCTION(FIELD)`, and return `FIELD:FUNCTION` with its field."""
    if match := re.fullmatch(r"(\w+)\((\w+)\)", spec.strip()):
        spec = f"{match[2]}:{match[1]}"
    name, _, function = spec.strip().partition(":")
    field, *nested_fields = await resolve_path(ctx, model, name)
    function = function.lower() or _get_default_function(field)
    if function in DATE_GRANULARITIES:
        raise _build_granularity_error(model, field, function)
    if function not in AGGREGATE_FUNCTIONS:
        raise InvalidInputError(
            f"Unknown function in {truncate_repr(spec)}. Write field:function, with {', '.join(AGGREGATE_FUNCTIONS)}."
        )
    if nested_fields or not _can_aggregate(field, function):
        raise InvalidInputError(
            f"Odoo can't compute the {function} of {name}. Use a stored number of {model.name} itself."
        )
    if function in ("min", "max"):
        await reject_ordering_by_token(ctx, field)
    return f"{field.name}:{function}", field


def _get_default_function(field: Field) -> str:
    if not field.aggregator and field.type in NUMERIC_TYPES:
        raise InvalidInputError(
            f"{field} has no default aggregate function. Name one, as in {field.name}:sum or {field.name}:avg."
        )
    return field.aggregator or "sum"


def _can_aggregate(field: Field, function: str) -> bool:
    field_types = AGGREGATE_FUNCTIONS[function]
    return (field.sortable or function == field.aggregator) and (field_types is None or field.type in field_types)


def _build_granularity_error(model: Model, field: Field, granularity: str) -> InvalidInputError:
    """Return the error for a date granularity that is used as a function, or on a field that is not a date."""
    date_names = [
        candidate.name for candidate in model.fields.values() if candidate.type in DATE_TYPES and candidate.stored
    ]
    example_name = min(
        date_names,
        key=lambda name: (name in ("create_date", "write_date"), "date" not in name, len(name)),
        default="date",
    )
    return InvalidInputError(
        f"{field.name}:{granularity} is invalid here. To total by {granularity}, group by a date's {granularity}: "
        f'"group_by": ["{example_name}:{granularity}"], "aggregates": ["{field.name}:sum"].'
    )


def _parse_group_order(order: str, keys: list[str], measures: list[str]) -> list[tuple[str, str]]:
    """Return the (specification, direction) terms of `order`, followed by the other `keys` as tiebreakers."""
    directions: dict[str, str] = {}
    for name, direction in parse_order(order) if order else ():
        matching_specs = [spec for spec in (*keys, *measures) if name in (spec, spec.partition(":")[0])]
        if name in COUNT_ALIASES:
            matching_specs = [COUNT]
        if len(matching_specs) != 1:
            suggestion = format_suggestions([*keys, *measures, "count"])
            raise InvalidInputError(f"Can't order the groups by {truncate_repr(name)}.{suggestion}")
        directions[matching_specs[0]] = direction
    return [*directions.items(), *((key, "asc") for key in keys if key not in directions)]


def _get_key_name(key: str, field: Field) -> str:
    """Return the output name of `key`. For a property, the requested name replaces the technical name."""
    return key.replace(f"{field.container}.{field.property_keys[0]}", field.name) if field.property_keys else key


def _get_key_type(field: Field) -> str:
    if field.type in DATE_TYPES:
        return "period"
    return "many2one" if field.type == "many2many" else field.type


def _get_measure_type(model: Model, measure: str, field: Field) -> str:
    function = measure.partition(":")[2]
    if "count" in function:
        return "integer"
    if get_currency_field(model.fields, measure, field):
        return "monetary"
    return "float" if function == "avg" else field.type


def _convert_key_value(ctx: CallContext, key: str, field: Field, value: Any) -> Any:
    if field.type not in DATE_TYPES or not value:
        return value if value or field.type in ("boolean", *NUMERIC_TYPES) else None
    is_datetime = field.type == "datetime"
    start = dates.parse_odoo_datetime(value, ctx.timezone).date() if is_datetime else date.fromisoformat(value[:10])
    labels = {"month": f"{start:%Y-%m}", "quarter": f"{start.year}-Q{(start.month + 2) // 3}", "year": str(start.year)}
    return labels.get(key.partition(":")[2], start.isoformat())


def _convert_measure_value(ctx: CallContext, measure: str, field: Field, value: Any) -> Any:
    function = measure.partition(":")[2]
    if value is None or value is False:
        return None if function in ("avg", "min", "max") else 0
    if isinstance(value, float):
        return round(value, 6)
    return value if "count" in function else conversion.convert_from_odoo(ctx, field, value)
