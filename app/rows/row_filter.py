"""The row filter: attachments, messages and similar rows follow the policy of the model that owns them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, RejectedError
from app.model_rules.conventions import OWNER_MODEL_FIELDS, READ_CONTEXT
from app.odoo.domains import Domain, build_or_domain_from_conditions, escape_like
from app.odoo.metadata import can_search_return_unreadable_rows, has_group
from app.odoo.rows import RowReader
from app.policy import Policy, defaults
from app.schema.fields import Field, load_all_fields
from app.utils.concurrency import gather_limited

ReaderFactory = Callable[..., RowReader]  # `get_row_reader` or `get_unfiltered_row_reader`.
type UnfilteredRowReader = RowReader  # For annotations, since only this module may import `RowReader`.


def get_row_reader(ctx: CallContext, model: str, **context: Any) -> RowReader:
    """Return a reader of `model` that applies the row filter. `context` is added to the Odoo context."""
    return RowReader(ctx.odoo.with_context(READ_CONTEXT | context), model, partial(build_row_filter, ctx, model))


def get_unfiltered_row_reader(ctx: CallContext, model: str, **context: Any) -> RowReader:
    """Return a reader of `model` that skips the row filter.

    A caller of this function must check access itself before it returns any of the rows that the reader fetches.
    """
    return RowReader(ctx.odoo.with_context(READ_CONTEXT | context), model, _build_empty_filter)


async def build_row_filter(ctx: CallContext, model: str, domain: Domain) -> Domain:
    """Return the conditions to append to `domain` so that it matches only rows that the caller may read."""
    fields = await load_all_fields(ctx, model)
    if owner_field := _get_stored_owner_field(fields):
        conditions = await _build_owner_model_filter(ctx, model, owner_field)
        if "res_id" in fields and (ctx.policy.companies or await can_search_return_unreadable_rows(ctx.odoo, model)):
            conditions += await _build_owner_record_filter(ctx, model, owner_field, domain + conditions)
        return conditions
    if message_field := _get_message_field(fields):
        return await _build_message_filter(ctx, model, message_field, domain)
    return []


async def has_row_filter(ctx: CallContext, model: str) -> bool:
    """Return whether the row filter applies to `model`."""
    fields = await load_all_fields(ctx, model)
    return bool(_get_stored_owner_field(fields) or _get_message_field(fields))


def get_owner_field(fields: dict[str, Field]) -> str | None:
    """Return the name of the field that stores a row's owner model, such as `res_model`, or None."""
    names = [name for name in OWNER_MODEL_FIELDS if name in fields] if fields.keys() & {"res_id", "res_ids"} else []
    return next((name for name in names if fields[name].type in ("char", "selection")), None)


def _get_stored_owner_field(fields: dict[str, Field]) -> str | None:
    owner_field = get_owner_field(fields)
    return owner_field if owner_field and fields[owner_field].stored else None


def _get_message_field(fields: dict[str, Field]) -> str | None:
    """Return the required many2one to `mail.message` that tracking values, notifications and reactions have."""
    for field in fields.values():
        if field.relation == "mail.message" and field.type == "many2one" and field.required and field.stored:
            return field.name
    return None


async def _build_empty_filter(domain: Domain) -> Domain:
    return []


async def _build_owner_model_filter(ctx: CallContext, model: str, owner_field: str) -> Domain:
    """Return a domain for the rows whose `owner_field` is empty, or names a model that the policy allows reading."""
    policy = ctx.policy
    is_allowed = _build_glob_domain(owner_field, policy.get_model_globs(policy.allow, "read"))
    is_denied = _build_glob_domain(owner_field, _get_denied_owner_globs(policy, model))
    conditions = ["|", [owner_field, "=", False], "&", *is_allowed, "!", *is_denied]
    if model == "ir.attachment":
        conditions += await _build_attachment_filter(ctx)
    if model == "mail.message" and policy.hidden_fields:  # After Odoo 19, tracked values are stored in the message.
        conditions.append(["message_type", "!=", "tracking"])
    return conditions


def _get_denied_owner_globs(policy: Policy, model: str) -> list[str]:
    unreadable_globs = [glob for globs in defaults.UNREADABLE_MODELS.values() for glob in globs]
    if model == "mail.message":
        unreadable_globs.append("res.users")  # Messages on a user contain invitation and password reset links.
    denied_by_default = [glob for glob in unreadable_globs if not policy.has_open_rule(glob, "read")]
    return denied_by_default + policy.get_model_globs(policy.deny, "read")


async def _build_owner_record_filter(ctx: CallContext, model: str, owner_field: str, domain: Domain) -> Domain:
    """Return a domain for the rows whose owner record the user can read.

    Odoo returns a user's own messages and activities even if the owner record belongs to another company.
    """
    rows = await get_unfiltered_row_reader(ctx, model, active_test=False).search_read(domain, [owner_field, "res_id"])
    owner_ids: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        if row[owner_field] and row["res_id"]:
            owner_ids[row[owner_field]].add(row["res_id"])

    results = await gather_limited(_find_unreadable_ids(ctx, name, ids) for name, ids in owner_ids.items())
    unreadable_ids = dict(zip(owner_ids, results, strict=True))
    return [["id", "in", [row["id"] for row in rows if row["res_id"] not in unreadable_ids.get(row[owner_field], ())]]]


async def _find_unreadable_ids(ctx: CallContext, model: str, ids: set[int]) -> set[int]:
    reader = get_unfiltered_row_reader(ctx, model, active_test=False)
    try:
        return ids - set(await reader.search_ids([["id", "in", list(ids)]]))
    except AccessDeniedError, NotFoundError, RejectedError, InvalidInputError:
        return ids


async def _build_message_filter(ctx: CallContext, model: str, message_field: str, domain: Domain) -> Domain:
    """Return a domain for the rows whose `message_field` refers to a message that passes the row filter."""
    reader = get_unfiltered_row_reader(ctx, model, active_test=False)
    # `load=None` skips display names, which Odoo may deny for a message that the user can't read.
    rows = await reader.read_rows(await reader.search_ids(domain), [message_field], load=None)
    message_ids = list({row[message_field] for row in rows})
    return [[message_field, "in", await get_row_reader(ctx, "mail.message").search_ids([["id", "in", message_ids]])]]


async def _build_attachment_filter(ctx: CallContext) -> Domain:
    """Return a domain that excludes the attachments that store binary fields, so that field access rules apply."""
    conditions: Domain = [["res_field", "=", False]]
    # On Odoo 16, a search returns other users' attachments that have no `res_id`, but `read` denies access to them.
    if not await has_group(ctx.odoo, "base.group_system"):
        conditions += build_or_domain_from_conditions(
            [["res_id", ">", 0], ["create_uid", "=", ctx.user.id], ["public", "=", True]]
        )
    return conditions


def _build_glob_domain(field_name: str, globs: list[str]) -> Domain:
    return build_or_domain_from_conditions(
        [[field_name, "=like", escape_like(glob).replace("*", "%")] for glob in globs]
    )
