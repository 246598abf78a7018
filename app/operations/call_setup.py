"""Validates a call's `context` argument, and builds the `CallContext`."""

from dataclasses import replace
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from app import Json
from app.caller import Caller, Credential
from app.context.call_context import ENGLISH, CallContext, User
from app.errors import AccessDeniedError, ForbiddenError, InvalidInputError, truncate_repr
from app.model_rules import CONTEXT_KEY_MODELS
from app.odoo import Connection, OdooInstance
from app.odoo.metadata import fetch_user_profile, get_groups_field_name, get_installed_languages
from app.policy import Policy
from app.rows.row_filter import get_row_reader
from app.utils.admission import MemoryReservation


async def open_call_context(
    odoo: OdooInstance, caller: Caller, context: Json, memory: MemoryReservation
) -> CallContext:
    """Return the `CallContext` for a call by `caller`. Raise if `context` has a denied key or an invalid value."""
    caller.policy.check_context_keys(context)
    connection = odoo.create_connection(caller.credential)
    user = await connection.get_fresh_metadata("user", partial(_fetch_user, connection))
    connection = replace(connection, group_ids=user.group_ids)
    context = {"lang": user.lang, "tz": user.tz} | {key: value for key, value in context.items() if value is not None}
    if context["lang"] not in (user.lang, ENGLISH):
        await _check_language(connection, context["lang"])
    if not isinstance(context.get("active_test", True), bool):
        raise InvalidInputError("context.active_test must be true or false.")
    ctx = CallContext(connection, caller, user, _parse_timezone(context["tz"]), memory)
    await _check_record_keys(ctx, context)
    if warehouse := context.get("warehouse_id") or context.get("warehouse"):
        context |= {"warehouse": warehouse, "warehouse_id": warehouse}  # The key depends on the Odoo version.
    if company_ids := _select_companies(user, caller.policy, context.pop("allowed_company_ids", [])):
        context["allowed_company_ids"] = company_ids
    return replace(ctx, odoo=connection.with_context(context))


async def switch_account(ctx: CallContext, credential: Credential) -> CallContext:
    """Return a copy of `ctx` that acts as the user of `credential`, with all companies of that user.

    The copy is for internal checks. Nothing that it reads may be returned to the caller.
    """
    connection = ctx.odoo.instance.create_connection(credential)
    user = await connection.get_fresh_metadata("user", partial(_fetch_user, connection))
    context = {"lang": ENGLISH, "allowed_company_ids": user.company_ids}
    return replace(ctx, odoo=replace(connection, group_ids=user.group_ids, context=context), user=user)


async def _fetch_user(odoo: Connection) -> User:
    fields = ["name", "login", "partner_id", "email", "lang", "tz", "company_id", "company_ids"]
    groups_field = await get_groups_field_name(odoo)
    try:
        row = await fetch_user_profile(odoo, [*fields, groups_field])
    except AccessDeniedError:  # On Odoo 19, a portal user may not read their own groups.
        row = await fetch_user_profile(odoo, fields) | {groups_field: []}
    companies = list(dict.fromkeys([row["company_id"][0], *row["company_ids"]]))
    return User(
        id=row["id"],
        name=row["name"],
        login=row["login"],
        contact_id=row["partner_id"][0],
        has_email=bool(row["email"]),
        lang=row["lang"] or "en_US",
        tz=row["tz"] or "UTC",
        company_ids=companies,
        group_ids=frozenset(row[groups_field]),
    )


async def _check_language(odoo: Connection, lang: Any) -> None:
    installed = await get_installed_languages(odoo)
    if lang not in installed:  # `lang` may have been installed since the list was cached.
        installed = await get_installed_languages(odoo, fresh=True)
    if lang not in installed:
        raise InvalidInputError(
            f"The language {truncate_repr(lang)} is not installed. Use one of: {', '.join(installed)}."
        )


def _parse_timezone(name: Any) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, TypeError, OSError:
        raise InvalidInputError(f"Unknown timezone {truncate_repr(name)}. Write it like Europe/Rome.") from None


def _select_companies(user: User, policy: Policy, requested_ids: Any) -> list[int]:
    """Return `requested_ids`, or by default the user's companies in `policy.companies`. [] selects Odoo's default."""
    if not _is_id_list(requested_ids):
        raise InvalidInputError("context.allowed_company_ids must be a list of company ids.")
    company_ids: list[int] = list(requested_ids)
    if policy.companies:
        company_ids = company_ids or [company_id for company_id in user.company_ids if company_id in policy.companies]
        if not company_ids or not set(company_ids) <= set(policy.companies):
            message = f"The role {policy.name} is limited to the companies {list(policy.companies)}."
            raise ForbiddenError(f"{message} {policy.format_resolution_hint('change `companies`')}")
    if not set(company_ids) <= set(user.company_ids):
        raise AccessDeniedError(f"This user's companies are {user.company_ids}.")
    return company_ids


async def _check_record_keys(ctx: CallContext, context: Json) -> None:
    """Raise unless each key of `context` in `CONTEXT_KEY_MODELS`, such as `location`, holds existing record ids."""
    for key in CONTEXT_KEY_MODELS.keys() & context.keys():
        value, model = context[key], CONTEXT_KEY_MODELS[key]
        ids = value if isinstance(value, list) else [value]
        if not _is_id_list(ids) or await get_row_reader(ctx, model).count_rows([["id", "in", ids]]) < len(set(ids)):
            raise InvalidInputError(f"context.{key} takes the id of a {model}, and {truncate_repr(value)} is none.")


def _is_id_list(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)
