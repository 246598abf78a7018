"""Reads the evidence of later work on new records, with the account that can see the most."""

from contextlib import suppress
from dataclasses import dataclass

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, RejectedError
from app.odoo.domains import Domain
from app.odoo.references import fetch_row_counts
from app.rows.row_filter import UnfilteredRowReader, get_unfiltered_row_reader

# The errors of a request on a model that the user can't read, that is abstract, or that lacks a field of the domain.
READ_ERRORS = (AccessDeniedError, InvalidInputError, NotFoundError, RejectedError)


@dataclass(frozen=True)
class Inspector:
    """Reads without the row filter, including archived records. `ctx` may have more rights than the caller."""

    ctx: CallContext

    def get_reader(self, model: str, company_id: int | None = None, lang: str | None = None) -> UnfilteredRowReader:
        """Return a reader of `model`, with `company_id` as the active company and in the language `lang`, if given."""
        company_ids = sorted(self.ctx.user.company_ids, key=lambda candidate_id: candidate_id != company_id)
        context = {"allowed_company_ids": company_ids} | ({"lang": lang} if lang else {})
        return get_unfiltered_row_reader(self.ctx, model, active_test=False, **context)

    async def search_ids(self, model: str, domain: Domain, company_id: int | None = None) -> list[int] | None:
        """Return the ids of the visible records that match `domain`, or None if Odoo rejects the search."""
        with suppress(*READ_ERRORS):
            return await self.get_reader(model, company_id).search_ids(domain, order="id")
        return None

    async def count_visible_rows(self, model: str) -> int:
        """Return the number of records of `model` that the account can read."""
        with suppress(*READ_ERRORS):
            return await self.get_reader(model).count_rows([])
        return 0

    async def has_all_companies(self) -> bool:
        """Return whether the account is known to be a member of every company that is not archived."""
        row_count = (await fetch_row_counts(self.ctx.odoo, ["res.company"])).get("res.company")
        if row_count is None or await self.count_visible_rows("res.company") < row_count:
            return False
        active_ids = await get_unfiltered_row_reader(self.ctx, "res.company").search_ids([])
        return set(active_ids) <= set(self.ctx.user.company_ids)
