"""Reads a model's rows through a row filter, with the same results on every Odoo version."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from app import Json
from app.model_rules import get_model_rules
from app.odoo import grouping, rpc
from app.odoo.connection import Connection
from app.odoo.domains import Domain
from app.odoo.specification import ReadSpecification

MIN_VERSION_WITH_COUNT_LIMIT = 16
MAX_ID_CANDIDATES = 20  # More than one, since Odoo applies the access rules of some models after the limit.


@dataclass(frozen=True)
class RowReader:
    """Reads the rows of one model. Every method requests only the rows that match the row filter."""

    odoo: Connection
    model: str
    build_filter: Callable[[Domain], Awaitable[Domain]]  # Returns the conditions to append to a domain.

    @property
    def _is_filtered_after_limit(self) -> bool:
        """Whether Odoo applies the model's access rules after the SQL LIMIT, making its pages and counts too small."""
        return get_model_rules(self.model).is_filtered_after_limit

    async def search_ids(self, domain: Domain, offset: int = 0, limit: int | None = None, **options: Any) -> list[int]:
        """Return the ids of the rows that match `domain`."""
        domain = await self._apply_filter(domain)
        if not self._is_filtered_after_limit:
            return list(await self._call_method("search", domain, offset=offset, limit=limit, **options))
        ids = await self._call_method("search", domain, **options)
        return list(ids[offset:][:limit])

    async def fetch_max_id(self, domain: Domain) -> int:
        """Return the highest id that the user can read among the newest `MAX_ID_CANDIDATES` matches, or 0."""
        ids = await self._call_method(
            "search", await self._apply_filter(domain), limit=MAX_ID_CANDIDATES, order="id desc"
        )
        return int(max(ids, default=0))

    async def count_rows(self, domain: Domain, limit: int | None = None) -> int:
        """Return the number of rows that match `domain`, up to `limit`."""
        if limit or self._is_filtered_after_limit:
            return len(await self.search_ids(domain, limit=limit))
        return int(await self._call_method("search_count", await self._apply_filter(domain)))

    async def search_read(self, domain: Domain, fields: list[str], **options: Any) -> list[Json]:
        """Return `fields` of the rows that match `domain`, or only their ids if `fields` is empty."""
        fields = fields or ["id"]
        if self._is_filtered_after_limit and options.keys() & {"offset", "limit"}:
            paging = {name: options.pop(name) for name in ("offset", "limit", "order") if name in options}
            return list(await self._call_method("read", await self.search_ids(domain, **paging), fields, **options))
        return list(await self._call_method("search_read", await self._apply_filter(domain), fields, **options))

    async def name_search(self, name: str, domain: Domain, **options: Any) -> list[Any]:
        """Return the id and display name of each row that matches both `name` and `domain`."""
        return list(await self._call_method("name_search", name, await self._restrict_to_readable(domain), **options))

    async def read_page(
        self, domain: Domain, specification: ReadSpecification, **paging: Any
    ) -> tuple[list[Json], int]:
        """Return one page of rows in the format of `search_read`, and the match count, normally in one request."""
        if self._is_filtered_after_limit:
            ids = await self.search_ids(domain, order=paging["order"])
            page_ids = ids[paging["offset"] :][: paging["limit"]]
            return await self._call_method("read", page_ids, specification.fields), len(ids)
        domain = await self._apply_filter(domain)
        if (await self.odoo.get_server_info()).major < MIN_VERSION_WITH_COUNT_LIMIT:
            paging.pop("count_limit", None)

        async def read_with_specification() -> Json:
            raw_specification = specification.to_specification(paging["limit"])
            page: Json = await self._call_method("web_search_read", domain, specification=raw_specification, **paging)
            specification.normalize_rows(page["records"])
            return page

        read_with_fields = partial(self._call_method, "web_search_read", domain, fields=specification.fields, **paging)
        page = await rpc.run_first_supported_strategy(
            self.odoo, "web_search_read", read_with_specification, read_with_fields
        )
        if paging["offset"] and not page["records"]:  # For an offset beyond the last row, Odoo reports a count of 0.
            return [], await self._call_method("search_count", domain)
        return page["records"], page["length"]

    async def read_groups(
        self, domain: Domain, keys: list[str], measures: list[str], order: list[tuple[str, str]], **options: Any
    ) -> list[Json]:
        """Return the rows that match `domain`, grouped by `keys`. See `grouping.read_groups`."""
        domain = await self._restrict_to_readable(domain)
        return await grouping.read_groups(self.odoo, self.model, domain, keys, measures, order, **options)

    async def read_raw_groups(self, method: str, domain: Domain, /, **kwargs: Any) -> Any:
        """Call the grouping `method` with the filtered `domain`, and return Odoo's result unchanged."""
        return await self._call_method(method, await self._restrict_to_readable(domain), **kwargs)

    async def read_rows(self, ids: list[int], fields: list[str], **options: Any) -> list[Json]:
        """Return `fields` of the rows with `ids`. Unlike `search`, raise if Odoo denies access to a row."""
        return list(await self.call_with_ids("read", ids, fields, **options))

    async def read_without_names(self, ids: list[int], fields: list[str]) -> list[Json]:
        """Return the existing rows of `ids`, with each many2one as an id, so that Odoo computes no display names."""
        domain: Domain = [["id", "in", ids]]

        async def read_in_one_request() -> list[Json]:
            return await self.search_read(domain, fields, order="id", load=None)

        async def read_in_two_requests() -> list[Json]:
            return await self.read_rows(await self.search_ids(domain), fields, load=None)

        async def read_and_remove_names() -> list[Json]:
            rows = await self.search_read(domain, fields, order="id")
            return [{name: _remove_display_name(value) for name, value in row.items()} for row in rows]

        # `search_read` has no `load` parameter on Odoo 14, nor on some models of Odoo 16.
        # `read` has none on `calendar.event` of Odoo 15.
        strategies = (read_in_one_request, read_in_two_requests, read_and_remove_names)
        return await rpc.run_first_supported_strategy(self.odoo, f"{self.model}.search_read load", *strategies)

    async def read_file_content(self, record_id: int, field: str) -> bytes | None:
        """Return the decoded content of the binary `field`, or None if the value is empty or is not a file."""
        reader = replace(self, odoo=self.odoo.with_context(include_binary_content=True))
        rows = await reader.read_rows([record_id], [field])
        value = rows[0][field] if rows else None
        content = value.get("content") if isinstance(value, dict) else value
        return await asyncio.to_thread(base64.b64decode, content) if content and isinstance(content, str) else None

    async def call_with_ids(self, method: str, ids: list[int], /, *args: Any, **kwargs: Any) -> Any:
        """Call the read-only `method` on the subset of `ids` that matches the row filter."""
        domain: Domain = [["id", "in", ids]]
        if conditions := await self.build_filter(domain):
            odoo = self.odoo.with_context(active_test=False)
            visible_ids = set(await rpc.call_read_method(odoo, self.model, "search", domain + conditions))
            ids = [record_id for record_id in ids if record_id in visible_ids]
        return await self._call_method(method, ids, *args, **kwargs)

    async def _restrict_to_readable(self, domain: Domain) -> Domain:
        """Apply the row filter, and also the access rules that Odoo applies only in `search`."""
        if self._is_filtered_after_limit:
            return [["id", "in", await self.search_ids(domain)]]
        return await self._apply_filter(domain)

    async def _apply_filter(self, domain: Domain) -> Domain:
        return domain + await self.build_filter(domain)

    async def _call_method(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return await rpc.call_read_method(self.odoo, self.model, method, *args, **kwargs)


def _remove_display_name(value: Any) -> Any:
    """Return the id of a many2one `value`, or any other `value` unchanged."""
    match value:
        case [int() as record_id, str()]:
            return record_id
    return value
