"""Lookup of records by name, with batched requests for any number of names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, filterfalse, islice, product
from typing import NamedTuple

from app import Json
from app.context.call_context import CallContext
from app.errors import find_close_matches
from app.model_rules.conventions import CODE_FIELDS, NAME_FIELDS
from app.odoo.domains import Domain, build_case_insensitive_domain, build_or_domain, build_or_domain_from_conditions
from app.rows.link_tokens import has_token
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model
from app.utils.concurrency import gather_limited, iter_chunks

NAME_SEPARATOR_PATTERN = re.compile(r"[\[\]()]|, | / |: | - ")
BRACKETED_CODE_PATTERN = re.compile(r"\s*\[([^\]]+)\]")
MAX_NAME_SEPARATORS = 8

DISPLAY_NAME_RANK, NAME_RANK, CODE_RANK = 0, 1, 2
INEXACT_RANK_OFFSET = 3  # Added to the rank of a match that differs in case or whitespace.

EXACT_SEARCH_BATCH_SIZE = 5000
CASE_INSENSITIVE_BATCH_SIZE = 500
MAX_NAME_SEARCH_CALLS = 200
SUGGESTION_ID_RANGE = 50_000  # Suggestions are searched only within this distance of the maximum id.
MAX_SUGGESTION_CANDIDATES = 300


class NameMatch(NamedTuple):
    """A record that matches a name."""

    rank: int  # Lower is better.
    id: int
    display_name: str
    active: bool


async def find_records_by_names(ctx: CallContext, model: Model, names: set[str]) -> dict[str, list[NameMatch]]:
    """Return the matches for each of `names`, in the user's language or else in English.

    The cheapest search runs first. Each later search covers only the names that have no active match yet.
    """
    indexes = _create_name_indexes(ctx, model)

    def get_matches(name: str) -> list[NameMatch]:
        return next(filter(None, (index.get_matches(name) for index in indexes)), [])

    strategies = (
        _NameIndex.load_exact_matches,
        _NameIndex.load_component_matches,
        _NameIndex.load_case_insensitive_matches,
        _NameIndex.load_name_search_matches,
    )
    for load_matches, index in product(strategies, indexes):
        if unmatched_names := [name for name in names if not any(match.active for match in get_matches(name))]:
            await load_matches(index, unmatched_names)
    return {name: get_matches(name) or indexes[0].get_code_matches(name) for name in names}


async def find_similar_names(ctx: CallContext, model: Model, name: str) -> list[str]:
    """Return the display names of recent records that are close to `name`, as suggestions for an error message."""
    columns = _get_searchable_field_names(model, NAME_FIELDS)[-1:]
    patterns = {name[:3], name[-3:], name[:2] + "%" + name[-1:]}
    domain = build_or_domain_from_conditions([[column, "ilike", pattern] for column in columns for pattern in patterns])
    reader = get_row_reader(ctx.with_bulk_priority(), model.name)
    max_id = max(await reader.search_ids([], limit=1, order="id desc"), default=0)
    rows = await reader.search_read(
        [["id", ">", max_id - SUGGESTION_ID_RANGE], *domain], ["display_name"], limit=MAX_SUGGESTION_CANDIDATES
    )
    # Whether a name with a token is suggested would reveal characters of the token.
    names = filterfalse(has_token, (row["display_name"] for row in rows if row["display_name"]))
    return find_close_matches(name, names)


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC form, with each no-break space replaced by a space."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def normalize_name(text: str) -> str:
    """Return the comparison key of a name: normalized, casefolded, and with whitespace collapsed."""
    return " ".join(normalize_unicode(text).split()).casefold()


class _NameIndex:
    """The rows fetched so far in one language, indexed by their normalized names and codes."""

    def __init__(self, ctx: CallContext, model: Model) -> None:
        self._model = model
        self._reader = get_row_reader(ctx, model.name, active_test=False)
        # This reader has bulk priority, for searches that need a full table scan.
        self._bulk_reader = get_row_reader(ctx.with_bulk_priority(), model.name, active_test=False)
        self._columns = _get_searchable_field_names(model, NAME_FIELDS + CODE_FIELDS)
        self._rows_by_name: dict[str, dict[int, Json]] = defaultdict(dict)
        self._column_ranks = [
            ("display_name", DISPLAY_NAME_RANK),
            *((column, NAME_RANK if column in NAME_FIELDS else CODE_RANK) for column in self._columns),
        ]

    def get_matches(self, name: str) -> list[NameMatch]:
        """Return the indexed rows that match `name`."""
        return [
            NameMatch(self._compute_rank(row, name), row["id"], row["display_name"], row.get("active", True))
            for row in self._rows_by_name.get(normalize_name(name), {}).values()
        ]

    def get_code_matches(self, name: str) -> list[NameMatch]:
        """Return the matches for the code in "[CODE] Name", which stays valid after the record is renamed."""
        code = code_match[1] if (code_match := BRACKETED_CODE_PATTERN.match(name)) else ""
        return [match for match in self.get_matches(code) if match.rank == CODE_RANK]

    async def load_exact_matches(self, names: Iterable[str]) -> None:
        """Index the rows whose name or code equals one of `names`."""
        variants = list({variant for name in names for variant in (name, normalize_unicode(name).strip())})
        domains = (
            build_or_domain_from_conditions([[column, "in", chunk] for column in self._columns])
            for chunk in iter_chunks(variants, EXACT_SEARCH_BATCH_SIZE)
        )
        await self._load_rows(domains)

    async def load_component_matches(self, names: list[str]) -> None:
        """Index the rows whose name or code equals a component of one of `names`.

        A display name is rarely stored, but is built from stored fields, as in "[CODE] Name (Variant)" or "400 Sales".
        """
        await self.load_exact_matches({component for name in names for component in _split_name(name)} - set(names))

    async def load_case_insensitive_matches(self, names: list[str]) -> None:
        """Index the rows whose name or code equals one of `names` or a name component, ignoring case."""
        texts = sorted({text for name in names for text in (name.strip(), *_split_name(name))}, key=str.lower)
        domains = (
            build_or_domain([build_case_insensitive_domain(column, chunk) for column in self._columns])
            for chunk in iter_chunks(texts, CASE_INSENSITIVE_BATCH_SIZE)
        )
        await self._load_rows(domains, is_full_scan=True)

    async def load_name_search_matches(self, names: list[str]) -> None:
        """Index the rows that Odoo's `name_search` finds, for models whose display name comes from other fields.

        `name_search` may search hidden fields, but `get_matches` compares only names and codes.
        """
        if "complete_name" in self._columns:  # `complete_name` is the display name, and was already searched.
            return
        # `=` is much faster than `ilike`, and suffices if the name fields have been searched case-insensitively.
        operator = "=" if set(self._columns) & set(NAME_FIELDS) else "ilike"
        searches = (
            self._bulk_reader.name_search(name, [], operator=operator) for name in names[:MAX_NAME_SEARCH_CALLS]
        )
        if ids := [pair[0] for pairs in await gather_limited(searches) for pair in pairs]:
            await self._load_rows([[["id", "in", ids]]])

    async def _load_rows(self, domains: Iterable[Domain], *, is_full_scan: bool = False) -> None:
        reader = self._bulk_reader if is_full_scan else self._reader
        fields = ["display_name", *self._columns, *self._model.filter_existing_fields("active")]
        pages = await gather_limited(reader.search_read(domain, fields, order="id") for domain in domains)
        for row in chain.from_iterable(pages):
            for column, _ in self._column_ranks:
                if row[column]:
                    self._rows_by_name[normalize_name(row[column])][row["id"]] = row

    def _compute_rank(self, row: Json, name: str) -> int:
        exact_ranks = [rank for column, rank in self._column_ranks if row[column] in (name, name.strip())]
        inexact_ranks = [
            rank + INEXACT_RANK_OFFSET
            for column, rank in self._column_ranks
            if row[column] and normalize_name(row[column]) == normalize_name(name)
        ]
        return min(exact_ranks + inexact_ranks)


def _create_name_indexes(ctx: CallContext, model: Model) -> list[_NameIndex]:
    """Return an index for the user's language, followed by an English index if `model` has translatable fields."""
    indexes = [_NameIndex(ctx, model)]
    if any(field.is_translatable for field in model.fields.values()) and (english_ctx := ctx.to_english()):
        indexes.append(_NameIndex(english_ctx, model))
    return indexes


def _get_searchable_field_names(model: Model, names: tuple[str, ...]) -> list[str]:
    """Return the text fields in `names` that any user can search.

    On Odoo 14, only an administrator may search a company-dependent field, and a related field may point to such
    a field.
    """
    fields = (model.fields[name] for name in model.filter_existing_fields(*names))
    return [
        field.name
        for field in fields
        if field.searchable
        and field.type in ("char", "text")
        and not field.is_company_dependent
        and (field.name in NAME_FIELDS or not field.related)
    ]


def _split_name(name: str) -> set[str]:
    """Return the possible components of a display name: the text between, before and after its separators."""
    components = NAME_SEPARATOR_PATTERN.split(name, MAX_NAME_SEPARATORS)
    for separator in islice(NAME_SEPARATOR_PATTERN.finditer(name), MAX_NAME_SEPARATORS):
        components += [name[: separator.start()], name[separator.end() :]]
    if name[:1].isdigit():  # A leading code, as in "400 Sales".
        components.append(name.partition(" ")[0])
    return {component.strip() for component in components} - {""}
