"""Partitioning of an aggregation by currency, so that amounts in different currencies are never added."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from app import Json
from app.context.call_context import CallContext
from app.odoo.domains import Domain
from app.odoo.grouping import COUNT
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field, Model, get_relation_ids, load_all_fields

SAMPLE_ID_MEASURE = "id:min"

CurrencyCodes = tuple[str, ...]  # One currency code for each money measure.
SourceIds = tuple[int, ...]  # One id, or False, for each field that determines a currency.


@dataclass(frozen=True)
class CurrencyPartition:
    """A subset of the records in which each money measure has a single currency."""

    domain: Domain
    labels: Json  # The `currency` and `records_currency` keys to add to each group.


class PartitionResult(NamedTuple):
    """The partitions of an aggregation, with the companies and notes for its result."""

    partitions: list[CurrencyPartition]
    companies: list[str] | None  # None if the model can't be grouped by `company_id`.
    notes: list[str]


async def partition_by_currency(
    ctx: CallContext, model: Model, domain: Domain, measures: dict[str, Field]
) -> PartitionResult:
    """Partition the records that match `domain` by the currencies of `measures`. Also return their companies."""
    fields = await load_all_fields(ctx, model.name)
    currency_fields = _get_currency_fields(fields, measures)
    source_fields = _get_source_fields(fields, currency_fields)
    has_company = _is_groupable_company_field(fields.get("company_id"))
    groups = await _fetch_source_groups(ctx, model, domain, source_fields, bool(currency_fields), has_company)
    companies = _get_company_names(groups) if has_company else None
    if not currency_fields or not groups:
        return PartitionResult([CurrencyPartition([], {})], companies, [])

    source_ids_by_codes = await _group_sources_by_currency(ctx, model, groups, currency_fields, source_fields)
    float_measures = [measure for measure in currency_fields if measures[measure].type != "monetary"]
    partitions = [
        CurrencyPartition(
            _build_source_domain(source_fields, source_ids) if len(source_ids_by_codes) > 1 else [],
            _build_currency_labels(list(currency_fields), codes, float_measures),
        )
        for codes, source_ids in sorted(source_ids_by_codes.items())
    ]
    return PartitionResult(partitions, companies, _build_notes(len(partitions), float_measures))


def get_currency_field(fields: dict[str, Field], measure: str, field: Field) -> Field | None:
    """Return the currency field of `measure`, an aggregate of `field`, or None if `measure` isn't money."""
    if "count" in measure.partition(":")[2] or not field.is_money:
        return None
    return fields.get(field.currency_field) or fields.get("currency_id") or fields.get("company_currency_id")


def _get_currency_fields(fields: dict[str, Field], measures: dict[str, Field]) -> dict[str, Field]:
    return {
        measure: currency_field
        for measure, field in measures.items()
        if (currency_field := get_currency_field(fields, measure, field))
    }


def _get_source_fields(fields: dict[str, Field], currency_fields: dict[str, Field]) -> list[Field]:
    return list({source for field in currency_fields.values() if (source := _find_source_field(fields, field))})


def _find_source_field(fields: dict[str, Field], currency_field: Field) -> Field | None:
    """Return the many2one to group by: `currency_field` if stored, else a stored dependency, else `company_id`."""
    for name in (currency_field.name, *(path.partition(".")[0] for path in currency_field.depends), "company_id"):
        field = fields.get(name)
        if field and field.type == "many2one" and (field.groupable if name == "company_id" else field.stored):
            return field
    return None


def _is_groupable_company_field(field: Field | None) -> bool:
    return field is not None and field.type == "many2one" and field.groupable


async def _fetch_source_groups(
    ctx: CallContext, model: Model, domain: Domain, source_fields: list[Field], has_money: bool, has_company: bool
) -> list[Json]:
    """Return the non-empty groups by `source_fields` and company. `has_money` adds `SAMPLE_ID_MEASURE`."""
    if not has_money and not has_company:
        return []
    keys = {field.name for field in source_fields} | ({"company_id"} if has_company else set())
    measure = SAMPLE_ID_MEASURE if has_money else COUNT
    groups = await get_row_reader(ctx, model.name).read_groups(domain, list(keys), [measure], [])
    return [group for group in groups if group[measure]]


def _get_company_names(groups: list[Json]) -> list[str]:
    return sorted({group["company_id"][1] for group in groups if group["company_id"]})


async def _group_sources_by_currency(
    ctx: CallContext, model: Model, groups: list[Json], currency_fields: dict[str, Field], source_fields: list[Field]
) -> dict[CurrencyCodes, set[SourceIds]]:
    # A currency field is often computed and not groupable, so the currency is read from one record per group.
    names = list({field.name for field in currency_fields.values()})
    rows = await get_row_reader(ctx, model.name).read_rows([group[SAMPLE_ID_MEASURE] for group in groups], names)
    samples = {row["id"]: row for row in rows}
    source_ids_by_codes: dict[CurrencyCodes, set[SourceIds]] = defaultdict(set)
    for group in groups:
        sample = samples[group[SAMPLE_ID_MEASURE]]
        codes = tuple((sample[field.name] or (0, ""))[1] for field in currency_fields.values())
        source_ids = tuple(next(iter(get_relation_ids(group[field.name], field)), False) for field in source_fields)
        source_ids_by_codes[codes].add(source_ids)
    return source_ids_by_codes


def _build_source_domain(source_fields: list[Field], combinations: set[SourceIds]) -> Domain:
    """Return a domain that matches any of the id `combinations` of `source_fields`.

    Combinations that differ only in the first field share one `in` condition.
    """
    first_ids_by_other_ids: dict[SourceIds, list[int]] = defaultdict(list)
    for source_ids in combinations:
        first_ids_by_other_ids[source_ids[1:]].append(source_ids[0])
    domain: Domain = ["|"] * (len(first_ids_by_other_ids) - 1)
    for other_ids, first_ids in first_ids_by_other_ids.items():
        domain += ["&"] * len(other_ids) + [[source_fields[0].name, "in", first_ids]]
        domain += [[field.name, "=", value] for field, value in zip(source_fields[1:], other_ids, strict=True)]
    return domain


def _build_currency_labels(measures: list[str], codes: CurrencyCodes, float_measures: list[str]) -> Json:
    """Return `currency` and `records_currency`, each as one code, or as a code by measure if the codes differ."""
    labels: dict[str, Json] = defaultdict(dict)
    for measure, code in zip(measures, codes, strict=True):
        labels["records_currency" if measure in float_measures else "currency"][measure] = code or None
    return {
        label: codes_by_measure if len(set(codes_by_measure.values())) > 1 else codes_by_measure.popitem()[1]
        for label, codes_by_measure in labels.items()
    }


def _build_notes(partition_count: int, float_measures: list[str]) -> list[str]:
    notes = []
    if partition_count > 1:
        notes.append("Each currency is totalled separately; `order` and `limit` apply per currency.")
    if float_measures:
        notes.append(
            f"Odoo declares no currency for {', '.join(float_measures)}: `records_currency` is the records' currency, "
            "and an analysis model may have converted the amount to the company currency."
        )
    return notes
