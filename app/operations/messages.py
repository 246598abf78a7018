"""Plans a message or an internal note on a record."""

import asyncio
import re
from typing import Any, NamedTuple, override

from markdown_it import MarkdownIt

from app import Json
from app.changes.change import RecordChange
from app.changes.intents import MethodCall
from app.changes.record_input import CommandType
from app.changes.verification import verify_stored_values
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.model_rules.conventions import MESSAGE_CONTEXT
from app.odoo.domains import escape_like
from app.odoo.saving import parse_returned_ids
from app.operations.plan import Plan, suppress_read_errors
from app.queries.domains import check_domain
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.schema.fields import Model, load_all_fields, load_model
from app.utils.concurrency import gather_limited
from app.values.lookup import resolve_refs_or_raise
from app.values.references import parse_ref
from app.write_path.apply import apply_change
from app.write_path.plan import plan_change

# With `html` off, HTML in the body is escaped. Images are disabled, since browsers would request external URLs.
MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
MENTION_PATTERN = re.compile(r"(?<![\w.])@\w")


class MessageResult(Result):
    """The result of `odoo_post_message`."""

    id: int
    """The message"""
    internal: bool = False
    """True for a note, which goes to nobody but those in `to`"""
    notified: list[Any] | None = None
    """With `notify` or `to`, the contacts who were told"""

    @override
    def get_records_by_model(self) -> dict[str, list[int]]:
        """Return the id of the message."""
        return {"mail.message": [self.id]}


class Message(NamedTuple):
    """A message to post, with its recipients and attachments resolved to ids."""

    body: str  # In Markdown.
    subject: str
    recipient_ids: list[int]
    attachment_ids: list[int]
    notifies_followers: bool

    @property
    def has_recipients(self) -> bool:
        """True if the message notifies any recipient."""
        return self.notifies_followers or bool(self.recipient_ids)


async def load_chatter_model(ctx: CallContext, model_name: str, method: str, required_field: str) -> Model:
    """Load `model_name` for `method`. Raise if the model lacks `required_field`, which the method's mixin defines."""
    model = await load_model(ctx, model_name, method)
    if required_field not in await load_all_fields(ctx, model.name):
        raise InvalidInputError(
            f"{model.name} records take no {required_field.removesuffix('_ids')}. Use the document they are part of."
        )
    return model


async def plan_chatter_method(ctx: WriteContext, model: Model, record_id: int, method: str, kwargs: Json) -> Plan[int]:
    """Plan a `method` that adds a message or an activity to a record. Executing the plan returns the new record id."""
    change = await plan_change(ctx, MethodCall(model, method, [record_id], kwargs=kwargs, has_caller_arguments=False))

    async def execute_method() -> int:
        return parse_returned_ids((await apply_change(ctx, change)).result)[0]

    return Plan(ctx, change, execute_method)


async def resolve_recipients(ctx: CallContext, names: list[str]) -> list[int]:
    """Return the distinct contact ids for `names`. Each item is a login, a name, an email address or an id."""
    if not names:
        return []
    contact_model = await load_model(ctx, "res.partner")
    contact_ids = await gather_limited(_resolve_recipient(ctx, contact_model, name) for name in names)
    return list(dict.fromkeys(contact_ids))


async def _resolve_recipient(ctx: CallContext, contact_model: Model, name: str) -> int:
    """Return the contact id for `name`. Prefer an internal user, since a same-named contact often has no inbox."""
    reader, pattern = get_row_reader(ctx, contact_model.name), escape_like(name)
    is_internal = ["user_ids.share", "=", False]
    ids = await reader.search_ids(["&", is_internal, "|", ["user_ids.login", "=", name], ["name", "=ilike", pattern]])
    if not ids and "@" in name:
        ids = await reader.search_ids(await check_domain(ctx, contact_model, [["email", "=ilike", pattern]]))
    if len(ids) > 1:
        raise AmbiguousError(f"{truncate_repr(name)} matches several contacts. Give the id of one: {ids[:10]}.")
    if not ids:
        field = (await load_all_fields(ctx, "mail.message"))["partner_ids"]
        ids = await resolve_refs_or_raise(ctx, [parse_ref(field, name, {})])
    return ids[0]


async def plan_message(ctx: WriteContext, model: Model, record_id: int, message: Message) -> Plan[MessageResult]:
    """Plan posting `message` on the record with `record_id`."""
    kwargs = await _build_post_kwargs(ctx, message)
    plan = await plan_chatter_method(ctx.with_odoo_context(MESSAGE_CONTEXT), model, record_id, "message_post", kwargs)
    return plan.map_result(lambda message_id: _build_result(ctx, message, kwargs["body"], message_id))


async def _build_post_kwargs(ctx: CallContext, message: Message) -> Json:
    kwargs: Json = {
        "body": await asyncio.to_thread(MARKDOWN.render, message.body),
        "body_is_html": True,  # Odoo before 17 treats every body as HTML, and ignores this argument.
        "message_type": "comment",
        "subtype_xmlid": "mail.mt_comment" if message.notifies_followers else "mail.mt_note",
    }
    optional = {
        "subject": message.subject,
        "partner_ids": message.recipient_ids,
        "attachment_ids": message.attachment_ids,
    }
    kwargs |= {name: value for name, value in optional.items() if value}
    # Odoo 14 requires a sender even for a note that is not sent.
    if not message.has_recipients and not ctx.user.has_email:
        kwargs |= {"author_id": ctx.user.contact_id, "email_from": ctx.user.name}
    return kwargs


async def _build_result(ctx: WriteContext, message: Message, html_body: str, message_id: int) -> MessageResult:
    result = MessageResult(id=message_id, internal=not message.notifies_followers)
    expected = {"body": html_body, "attachment_ids": [[CommandType.SET, 0, message.attachment_ids]]}
    creation = RecordChange("mail.message", "create", after=expected, input_fields=tuple(expected))
    await verify_stored_values(ctx, [(creation, message_id)])
    if not message.recipient_ids and MENTION_PATTERN.search(message.body):
        result.add_note("An @name in the text notifies nobody. Give the person in `to`.")
    if message.has_recipients:
        with suppress_read_errors(result):
            await _add_notifications(ctx, result, message.recipient_ids)
    return result


async def _add_notifications(ctx: CallContext, result: MessageResult, recipient_ids: list[int]) -> None:
    reader = get_row_reader(ctx, "mail.notification")
    rows = await reader.search_read([["mail_message_id", "=", result.id]], ["res_partner_id"])
    result.notified = [row["res_partner_id"] for row in rows]
    if skipped_ids := set(recipient_ids) - {contact[0] for contact in result.notified if contact}:
        result.add_note(f"Odoo did not notify the contacts {sorted(skipped_ids)}, such as the author.")
