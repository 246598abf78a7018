"""Predicts the number of emails that changes would send to people outside the company."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from app import Json
from app.changes.change import Change, ChangeKind, RecordChange
from app.changes.methods import parse_leading_ids
from app.changes.record_input import apply_commands
from app.changes.related_records import collect_related_ids, read_existing_fields, search_matching_ids
from app.context.call_context import CallContext
from app.errors import AccessDeniedError
from app.model_rules import MailRule, get_model_rules
from app.model_rules.conventions import CUSTOMER_FIELD, EMAIL_FIELDS, STAGE_FIELD, STAGE_TEMPLATE_FIELDS
from app.model_rules.mail import CONTACT_MODEL, INTERNAL_MODELS, NOTE_FLAG_FIELDS, NOTE_SUBTYPE
from app.odoo.channels import RpcRequest
from app.policy.rules import matches_any_glob
from app.queries.domain_syntax import parse_literal
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import load_all_fields

# `partner_share` is true for a contact that has no internal user.
EXTERNAL_CONTACT_CONDITIONS = (["partner_share", "=", True], ["email", "!=", False])
ADDRESS_SEPARATOR_PATTERN = re.compile(r'[\s,;<>"]+')
COMPOSER_FIELDS = ("model", "res_id", "res_ids", "composition_mode", *NOTE_FLAG_FIELDS)


async def predict_external_emails(ctx: CallContext, changes: Sequence[Change]) -> int:
    """Return the number of emails that `changes` would send to recipients who are not internal users."""
    recipients = _RecipientCounter(ctx)
    for change in changes:
        if change.request and change.request.model == change.model:
            await recipients.add_method_call(change, change.request)
        elif change.full_content:  # The condensed record changes lack the values of most records.
            async for chunk in change.full_content.iter_chunks():
                await recipients.add_saves(chunk, change.kind)
        else:
            await recipients.add_saves(change.record_changes, change.kind)
    return await recipients.count_external_emails()


async def predict_named_emails(ctx: CallContext, change: Change) -> int:
    """Return the predicted emails of the method call `change` whose recipients follow from the caller's arguments.

    These are the recipients in the arguments, and the customers of the documents on which a wizard was opened.
    """
    if not change.request:
        return 0
    predicted, named = _RecipientCounter(ctx), _RecipientCounter(ctx)
    await predicted.add_method_call(change, change.request)
    await named.add_named_recipients(change, change.request)
    address_count = min(predicted.address_count, named.address_count)
    return await _RecipientCounter(ctx, predicted.contacts & named.contacts, address_count).count_external_emails()


async def predict_external_contact_ids(ctx: CallContext, change: Change) -> list[int]:
    """Return the ids of the external contacts that the method call `change` would email."""
    recipients = _RecipientCounter(ctx)
    if change.request:
        await recipients.add_method_call(change, change.request)
    return sorted(await fetch_external_address_counts(ctx, recipients.contacts))


async def fetch_external_address_counts(ctx: CallContext, contact_ids: Collection[int]) -> dict[int, int]:
    """Return the number of addresses of each external contact in `contact_ids`. Odoo emails all of them."""
    if contact_ids:
        with suppress(AccessDeniedError):
            reader = get_unfiltered_row_reader(ctx, CONTACT_MODEL, active_test=False)
            domain = [["id", "in", sorted(contact_ids)], *EXTERNAL_CONTACT_CONDITIONS]
            return {
                row["id"]: _count_addresses(row["email"]) or 1 for row in await reader.search_read(domain, ["email"])
            }
    return {}


async def fetch_notified_follower_ids(ctx: CallContext, model: str, ids: list[int], kwargs: Json) -> list[int]:
    """Return the contact ids of the followers that `message_post` with `kwargs` notifies on the records `ids`."""
    is_note = not kwargs.get("subtype_id") and (kwargs.get("subtype_xmlid") or NOTE_SUBTYPE) == NOTE_SUBTYPE
    return [] if is_note else await _fetch_follower_ids(ctx, model, ids)


@dataclass
class _RecipientCounter:
    """Accumulates the recipients of predicted emails."""

    ctx: CallContext
    contacts: Counter[int] = field(default_factory=Counter)  # The number of emails by contact id.
    address_count: int = 0  # The number of emails to recipients without a known contact, who count as external.

    async def add_method_call(self, change: Change, request: RpcRequest) -> None:
        """Add the recipients of `message_post`, `copy`, a template's `send_mail`, or a method in a `MailRule`."""
        ids, rule = change.record_changes[0].ids, get_model_rules(change.model).mail_rule
        if request.method == "message_post":
            await self._add_posted_message(change.model, ids, request.kwargs)
        elif request.method == "copy":
            await self._add_copied_invitees(change.model, *request.args)
        elif change.model == "mail.template" and request.method.startswith("send_mail"):
            self.address_count += len(parse_leading_ids(request.args[1:] or [request.kwargs.get("res_ids")])) or 1
        elif rule and request.method in rule.methods:
            for row in await read_existing_fields(self.ctx, change.model, ids, _get_rule_fields(rule)):
                await self._add_rule_recipients(change, rule, row)

    async def add_named_recipients(self, change: Change, request: RpcRequest) -> None:
        """Add the `partner_ids` of `message_post`, or a wizard's input recipients and its documents' customers."""
        record_change, rule = change.record_changes[0], get_model_rules(change.model).mail_rule
        if request.method == "message_post":
            self.contacts.update(parse_leading_ids([request.kwargs.get("partner_ids")]))
        elif rule and (document_ids := change.get_active_ids()):
            await self.add_document_recipients(change.context.get("active_model", change.model), document_ids)
            names = {*rule.contact_fields, rule.address_field}.intersection(record_change.input_fields)
            for row in await read_existing_fields(self.ctx, change.model, record_change.ids, sorted(names)):
                contact_ids = set().union(*(row.get(name, ()) for name in rule.contact_fields))
                self.contacts.update(dict.fromkeys(contact_ids, len(document_ids)))
                self.address_count += _count_addresses(row.get(rule.address_field))

    async def count_external_emails(self) -> int:
        """Return the number of accumulated emails, without those to internal users."""
        address_counts = await fetch_external_address_counts(self.ctx, self.contacts)
        email_counts = (self.contacts[contact_id] * count for contact_id, count in address_counts.items())
        return self.address_count + sum(email_counts)

    async def add_saves(self, record_changes: Iterable[RecordChange], kind: ChangeKind) -> None:
        """Add the recipients of the invitations and stage templates that saving `record_changes` triggers."""
        stage_changes = defaultdict(list)
        for save in (item for record_change in record_changes for item in record_change.iter_tree()):
            await self._add_invitees(save)
            is_tracked = bool(save.ids) or kind is not ChangeKind.IMPORT  # An import creates with `IMPORT_CONTEXT`.
            if is_tracked and save.values.get(STAGE_FIELD):
                stage_changes[save.model].append(save)
        for model, model_saves in stage_changes.items():
            await self._add_stage_recipients(model, model_saves)

    async def _add_posted_message(self, model: str, ids: list[int], kwargs: Json) -> None:
        follower_ids = await fetch_notified_follower_ids(self.ctx, model, ids, kwargs)
        self.contacts.update({*parse_leading_ids([kwargs.get("partner_ids")]), *follower_ids})

    async def _add_rule_recipients(self, change: Change, rule: MailRule, row: Json) -> None:
        if not _is_email_enabled(rule, row):
            return
        contact_ids = set().union(*(row.get(name, ()) for name in rule.contact_fields))
        self.address_count += _count_addresses(row.get(rule.address_field))
        if rule.domain_fields:
            await self._add_domain_matches(*(row[name] for name in rule.domain_fields))
        elif name := next(filter(row.get, rule.document_fields), None):
            document_field = (await load_all_fields(self.ctx, change.model))[name]
            document_ids = collect_related_ids([row], document_field)
            await self._add_composed_message(document_field.relation, document_ids, contact_ids, row)
        elif rule.is_composer and row["model"]:
            await self._add_composed_message(row["model"], _get_composer_ids(row, change.context), contact_ids, row)
        else:
            self.contacts.update(contact_ids)

    async def _add_composed_message(self, model: str, ids: list[int], contact_ids: set[int], composer: Json) -> None:
        """Add the recipients of one message for each of the documents `ids`, which is also sent to `contact_ids`."""
        is_mass_mail = composer.get("composition_mode") == "mass_mail"
        is_note = not is_mass_mail and any(map(composer.get, NOTE_FLAG_FIELDS))
        defaults = _RecipientCounter(self.ctx)
        if not is_note and (is_mass_mail or len(ids) > 1 or not contact_ids):
            await defaults.add_document_recipients(model, ids)
        followers = Counter([] if is_note or is_mass_mail else await _fetch_follower_ids(self.ctx, model, ids))
        # The union of counters takes each maximum, since a contact gets at most one email for each document.
        self.contacts.update(defaults.contacts | followers | Counter(dict.fromkeys(contact_ids, len(ids) or 1)))
        self.address_count += defaults.address_count

    async def add_document_recipients(self, model: str, ids: Collection[int]) -> None:
        """Add the default recipient of each of the documents `ids`."""
        if model == CONTACT_MODEL:
            self.contacts.update(ids)
        elif not matches_any_glob(INTERNAL_MODELS, model):
            rows = await read_existing_fields(self.ctx, model, ids, [CUSTOMER_FIELD, *EMAIL_FIELDS])
            self._add_customers(rows)
            # Without a customer or an email field, only the mail template identifies the recipient.
            self.address_count += sum(row.keys() == {"id"} for row in rows)

    def _add_customers(self, rows: Iterable[Json]) -> None:
        for row in rows:
            if row.get(CUSTOMER_FIELD):
                self.contacts[row[CUSTOMER_FIELD]] += 1
            elif email := next(filter(None, map(row.get, EMAIL_FIELDS)), None):
                self.address_count += _count_addresses(email) or 1

    async def _add_domain_matches(self, model: str, domain_text: str) -> None:
        domain = [*parse_literal(domain_text or "[]"), *(EXTERNAL_CONTACT_CONDITIONS if model == CONTACT_MODEL else ())]
        self.address_count += await get_unfiltered_row_reader(self.ctx, model).count_rows(domain)

    async def _add_invitees(self, save: RecordChange) -> None:
        """Add the contacts that `save` adds to `recipients_field`, or all of them if `save` changes `start_field`."""
        rules, values = get_model_rules(save.model), save.values
        commands, start = values.get(rules.recipients_field), values.get(rules.start_field)
        if not (commands or start) or (start and start < f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"):
            return
        rows = await read_existing_fields(self.ctx, save.model, save.ids, [rules.recipients_field])
        for current_ids in [row[rules.recipients_field] for row in rows] or [[]]:
            self.contacts.update(set(apply_commands(commands or [], current_ids)) - set([] if start else current_ids))

    async def _add_copied_invitees(self, model: str, source_ids: list[int], default_values: Json) -> None:
        if name := get_model_rules(model).recipients_field:
            for row in await read_existing_fields(self.ctx, model, source_ids, [name]):
                self.contacts.update(apply_commands(default_values.get(name) or [], row[name]))

    async def _add_stage_recipients(self, model: str, saves: list[RecordChange]) -> None:
        """Add the customers of the records that `saves` move to a stage with a mail template."""
        stage_model = (await load_all_fields(self.ctx, model))[STAGE_FIELD].relation
        stage_fields = await load_all_fields(self.ctx, stage_model) if stage_model else {}
        if not (template_names := stage_fields.keys() & STAGE_TEMPLATE_FIELDS):
            return
        stage_ids = {save.values[STAGE_FIELD] for save in saves}
        mailing_stage_ids = await search_matching_ids(
            self.ctx, stage_model, stage_ids, [min(template_names), "!=", False]
        )
        saves = [save for save in saves if save.values[STAGE_FIELD] in mailing_stage_ids]
        self._add_customers(save.values for save in saves if not save.ids)
        await self.add_document_recipients(model, {record_id for save in saves for record_id in save.ids})


async def _fetch_follower_ids(ctx: CallContext, model: str, ids: list[int]) -> list[int]:
    domain = [["res_model", "=", model], ["res_id", "in", ids], ["partner_id", "!=", False]]
    rows = await get_unfiltered_row_reader(ctx, "mail.followers").search_read(domain, ["partner_id"])
    return [row["partner_id"][0] for row in rows]


def parse_addresses(text: Any) -> set[str]:
    """Return the distinct email addresses in the raw field value `text`, in lower case."""
    return {word for word in ADDRESS_SEPARATOR_PATTERN.split(str(text).casefold()) if "@" in word}


def _count_addresses(text: Any) -> int:
    return len(parse_addresses(text))


def _get_rule_fields(rule: MailRule) -> list[str]:
    return [
        *rule.contact_fields,
        *rule.document_fields,
        *rule.switch_fields,
        *(rule.domain_fields or ()),
        *(COMPOSER_FIELDS if rule.is_composer else ()),
        rule.address_field,
    ]


def _is_email_enabled(rule: MailRule, row: Json) -> bool:
    values = (row.get(name, True) for name in rule.switch_fields)
    return all("email" in value if isinstance(value, list) else value for value in values)


def _get_composer_ids(composer: Json, context: Json) -> list[int]:
    """Return the ids of the composer's documents. Odoo takes those of a mass mail from `active_ids` in `context`."""
    if ids := [int(digits) for digits in re.findall(r"\d+", str(composer.get("res_ids")))]:
        return ids
    if composer["composition_mode"] != "comment" or not composer.get("res_id"):
        ids = context.get("active_ids") or []
    return ids or parse_leading_ids([composer.get("res_id")])
