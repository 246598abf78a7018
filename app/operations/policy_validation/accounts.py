"""Validates the logins in `approvers` and `[users]`, and the ids in `companies`."""

from collections.abc import Sequence

from app.context.call_context import CallContext
from app.odoo.introspection import search_column
from app.odoo.metadata import has_group
from app.operations.policy_validation.findings import Problem, suggest_names

# No real address is in these domains (RFC 2606), so such a login is an example rather than a misspelling.
EXAMPLE_DOMAINS = ("@example.com", "@example.net", "@example.org")


async def check_logins(ctx: CallContext, logins: Sequence[str]) -> list[Problem]:
    """Return a problem for each of `logins` that no user has, archived users included."""
    if not logins:
        return []
    odoo = ctx.odoo.with_context(active_test=False)
    known_logins = [login.casefold() for login in await search_column(odoo, "res.users", [], "login") or ()]
    company_ids = await _list_all_companies(ctx)
    can_list_all_users = company_ids is not None and set(company_ids) <= set(ctx.user.company_ids)
    return [
        Problem(
            f"The service's account finds no user with the login {login}.{suggest_names(login, known_logins)}",
            is_error=can_list_all_users and not login.endswith(EXAMPLE_DOMAINS),
        )
        for login in map(str.casefold, logins)
        if login not in known_logins
    ]


async def check_companies(ctx: CallContext, ids: Sequence[int]) -> list[Problem]:
    """Return a problem for each of `ids` that is not a company's id."""
    if not (other_ids := sorted(set(ids) - set(ctx.user.company_ids))):
        return []
    all_ids = await _list_all_companies(ctx)
    known_ids = sorted(all_ids or ctx.user.company_ids)
    return [
        Problem(f"The service's account finds no company {company_id}, only {known_ids}.", is_error=bool(all_ids))
        for company_id in other_ids
        if company_id not in known_ids
    ]


async def _list_all_companies(ctx: CallContext) -> list[int] | None:
    """Return the ids of all companies, or None if Odoo shows the account only its own."""
    if not await has_group(ctx.odoo, "base.group_erp_manager"):
        return None
    return await search_column(ctx.odoo.with_context(active_test=False), "res.company", [], "id")
