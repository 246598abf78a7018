"""Grouped reads, with the same row format on every Odoo version."""

from collections.abc import Collection
from typing import Any

from app import Json
from app.errors import InvalidInputError
from app.odoo import Connection, rpc
from app.odoo.domains import Domain

COUNT = "__count"


async def read_groups(
    odoo: Connection,
    model: str,
    domain: Domain,
    keys: list[str],
    measures: list[str],
    order: list[tuple[str, str]],
    computed: Collection[str] = (),
    offset: int = 0,
    limit: int | None = None,
) -> list[Json]:
    """Return one row per group, with each of `keys` (`field`, `field:month`) and `measures` (`field:sum`, `COUNT`).

    The value of a period key is the period's start in UTC. `computed` names the fields that are not stored.
    """
    period_keys = [key for key in keys if ":" in key]
    paging = {"offset": offset, "limit": limit}

    async def call_formatted_read_group() -> list[Json]:
        order_by = _format_order(order, {})
        rows: list[Json] = await rpc.call_read_method(
            odoo, model, "formatted_read_group", domain, keys, measures, order=order_by, **paging
        )
        for row in rows:
            row.update({key: row[key] and row[key][0] for key in period_keys})
        return rows

    async def call_legacy_read_group() -> list[Json]:
        _reject_dotted_keys(keys, computed)
        aliases = _assign_aliases(keys, measures)
        if COUNT not in dict(order):  # Every row includes `COUNT`, so an alias is needed only to order by `COUNT`.
            aliases.pop(COUNT, None)
        # Before Odoo 18, `read_group` aggregates a computed field only if `fields` names the field without a function.
        # Odoo 18 ignores a bare field name.
        bare_names = computed if (await odoo.get_server_info()).major < 18 else ()
        fields = [_format_measure(measure, alias, bare_names) for measure, alias in aliases.items()] or ["id"]
        order_by = _format_order(order, aliases)
        rows = await rpc.call_read_method(
            odoo, model, "read_group", domain, fields, keys, orderby=order_by, lazy=False, **paging
        )
        aliases.pop(COUNT, None)
        if rows:
            _require_measures(rows[0], aliases)
        return [_normalize_legacy_row(row, aliases, period_keys) for row in rows]

    return await rpc.run_first_supported_strategy(
        odoo, "formatted_read_group", call_formatted_read_group, call_legacy_read_group
    )


def _format_order(order: list[tuple[str, str]], aliases: dict[str, str]) -> str:
    return ", ".join(f"{aliases.get(name, name)} {direction}" for name, direction in order)


def _reject_dotted_keys(keys: list[str], computed: Collection[str]) -> None:
    for key in keys:
        if "." in key and key not in computed:
            raise InvalidInputError(f"This Odoo groups only by a model's own fields, so not by {key}.")


def _assign_aliases(keys: list[str], measures: list[str]) -> dict[str, str]:
    """Return a unique alias for each of `measures`: the field name if unused, with priority for `:avg` measures.

    A model's override of an aggregate, such as a weighted average, applies only if the alias is the field name.
    """
    used_names = {"id", COUNT, *(key.partition(":")[0] for key in keys)}
    aliases = {}
    for index, measure in enumerate(sorted(measures, key=lambda measure: not measure.endswith(":avg"))):
        field_name = measure.partition(":")[0]
        aliases[measure] = f"measure_{index}" if field_name in used_names else field_name
        used_names.add(field_name)
    return aliases


def _format_measure(measure: str, alias: str, bare_names: Collection[str]) -> str:
    field_name, function = ("id", "count") if measure == COUNT else measure.split(":")
    if alias != field_name:
        return f"{alias}:{function}({field_name})"
    return field_name if field_name in bare_names else measure


def _require_measures(row: Json, aliases: dict[str, str]) -> None:
    """Raise `InvalidInputError` if `row` lacks a measure. `read_group` silently omits unsupported measures."""
    for measure, alias in aliases.items():
        if alias not in row:
            raise InvalidInputError(
                f"This Odoo can't aggregate a computed field, or one that it groups by. Leave out {measure}."
            )


def _normalize_legacy_row(row: Json, aliases: dict[str, str], period_keys: list[str]) -> Json:
    measure_values = {measure: row[alias] for measure, alias in aliases.items()}
    period_starts = {key: row[key] and _get_period_start(row, key) for key in period_keys}
    return row | measure_values | period_starts


def _get_period_start(row: Json, key: str) -> Any:
    """Return the period's start from `__range`, or on Odoo 14 from `__domain`. `row[key]` is a translated label."""
    field_name = key.partition(":")[0]
    ranges = row.get("__range", {})
    if bounds := ranges.get(key) or ranges.get(field_name):
        return bounds["from"]
    return next(term[2] for term in row["__domain"] if list(term[:2]) == [field_name, ">="])
