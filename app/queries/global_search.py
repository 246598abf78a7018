"""Search for records by name or number across the main business models."""

from typing import NamedTuple, override

from app import Json
from app.context.call_context import CallContext
from app.errors import truncate_repr
from app.model_rules import MAIN_MODELS, get_model_rules
from app.model_rules.conventions import PROGRESS_FIELDS, TEXT_SEARCH_FIELDS
from app.odoo.domains import build_or_domain_from_conditions, escape_like
from app.queries.reading import add_record_urls
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model, load_model
from app.schema.model_traits import is_model_readable
from app.utils.concurrency import gather_limited

MAX_MATCHES = 20
MAX_MATCHES_PER_MODEL = 10


class FindResult(Result):
    """The result of `odoo_find`."""

    matches: list[Json]
    """Each with its `model`, `id`, `name`, `state`, `company` and `url`"""

    @override
    def get_records_by_model(self) -> dict[str, list[int]]:
        """Return the ids of the matches, by model."""
        ids_by_model: dict[str, list[int]] = {}
        for match in self.matches:
            ids_by_model.setdefault(match["model"], []).append(match["id"])
        return ids_by_model


class _SearchHit(NamedTuple):
    """A matching record in the output format, with the values of the fields that were searched."""

    record: Json
    searched_values: list[str]


async def find_records_by_text(ctx: CallContext, texts: list[str]) -> FindResult:
    """Return the records that match any of `texts`. Only a text with no exact match is searched as a substring."""
    models = await _load_searchable_models(ctx)
    hits, is_complete = await _search_models(ctx, models, texts, "=ilike")
    exact_values = _collect_searched_values(hits)
    remaining_texts = [text for text in texts if text.casefold() not in exact_values]
    if remaining_texts:
        substring_hits, has_all_substring_hits = await _search_models(ctx, models, remaining_texts, "ilike")
        hits, is_complete = hits + substring_hits, is_complete and has_all_substring_hits

    records = list({(hit.record["model"], hit.record["id"]): hit.record for hit in hits}.values())
    result = FindResult(matches=records[:MAX_MATCHES], is_partial=not is_complete or len(records) > MAX_MATCHES)
    if result.is_partial:
        result.add_note("More records match. Give more of the name, or use odoo_search_read.")
    if unmatched_texts := _filter_unmatched_texts(remaining_texts, hits):
        result.add_note(f"Nothing was found for {truncate_repr(unmatched_texts)} in the main business models.")
    return result


def _collect_searched_values(hits: list[_SearchHit]) -> set[str]:
    return {value.casefold() for hit in hits for value in hit.searched_values}


def _filter_unmatched_texts(texts: list[str], hits: list[_SearchHit]) -> list[str]:
    values = _collect_searched_values(hits)
    return [text for text in texts if not any(text.casefold() in value for value in values)]


async def _load_searchable_models(ctx: CallContext) -> list[Model]:
    async def load_if_searchable(name: str) -> Model | None:
        if get_model_rules(name).is_excluded_from_find or not ctx.policy.is_action_allowed(name, "read"):
            return None
        return await load_model(ctx, name) if await is_model_readable(ctx, name) else None

    return [model for model in await gather_limited(map(load_if_searchable, MAIN_MODELS)) if model]


async def _search_models(
    ctx: CallContext, models: list[Model], texts: list[str], operator: str
) -> tuple[list[_SearchHit], bool]:
    """Return up to `MAX_MATCHES_PER_MODEL` hits for each model, and whether no model exceeded that limit."""
    pages = await gather_limited(_search_model(ctx, model, texts, operator) for model in models)
    hits = [hit for page in pages for hit in page[:MAX_MATCHES_PER_MODEL]]
    return hits, all(len(page) <= MAX_MATCHES_PER_MODEL for page in pages)


async def _search_model(ctx: CallContext, model: Model, texts: list[str], operator: str) -> list[_SearchHit]:
    search_fields = _get_search_fields(model)
    if not search_fields:
        return []
    state_fields = model.filter_existing_fields(*PROGRESS_FIELDS)[:1]
    domain = build_or_domain_from_conditions(
        [[name, operator, escape_like(text)] for name in search_fields for text in texts]
    )
    names = ["display_name", *search_fields, *state_fields, *model.filter_existing_fields("company_id", "active")]
    reader = get_row_reader(ctx, model.name, active_test=operator == "ilike")
    rows = await reader.search_read(domain, names, limit=MAX_MATCHES_PER_MODEL + 1, order="id desc")
    if not rows:
        return []
    records = await add_record_urls(ctx, model.name, [_format_record(model, row, state_fields) for row in rows])
    return [
        _SearchHit(record, [row[name] for name in search_fields if row[name]])
        for record, row in zip(records, rows, strict=True)
    ]


def _get_search_fields(model: Model) -> list[str]:
    fields = (model.fields[name] for name in model.filter_existing_fields(*TEXT_SEARCH_FIELDS))
    return [field.name for field in fields if field.searchable and not field.is_company_dependent]


def _format_record(model: Model, row: Json, state_fields: list[str]) -> Json:
    state = row[state_fields[0]] if state_fields else None
    optional_values = {
        "state": state[1] if isinstance(state, list) else state,
        "company": row.get("company_id") and row["company_id"][1],
        "archived": row.get("active") is False,
    }
    record = {"model": model.name, "id": row["id"], "name": row["display_name"]}
    return record | {key: value for key, value in optional_values.items() if value}
