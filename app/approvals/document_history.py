"""Determines whether a document was ever posted or confirmed, from its state, its fields and its chatter."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from operator import itemgetter

from app import Json
from app.approvals.chatter_values import fetch_displayed_values
from app.changes.related_records import collect_related_ids, read_existing_fields
from app.context.call_context import ENGLISH, CallContext
from app.model_rules import ConfirmationRule, get_model_rules
from app.model_rules.conventions import CANCELLED_STATES, UNCONFIRMED_STATES
from app.model_rules.mail import HISTORY_MESSAGE_TYPES
from app.odoo.metadata import describe_fields, find_external_id, get_installed_languages
from app.queries.tracking import TRACKING_MODEL
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, load_all_fields
from app.schema.model_traits import has_chatter, is_model_readable

DEFAULT_RULE = ConfirmationRule()
# A document that is unconfirmed now, but was confirmed after its creation, has changed its state at least twice.
MIN_STATE_CHANGES = 2


async def load_confirmation_rule(ctx: CallContext, model: str) -> ConfirmationRule | None:
    """Return the confirmation rule of `model`, or None if its records are not documents that can be confirmed."""
    if rule := get_model_rules(model).confirmation_rule:
        return rule
    state_field = (await load_all_fields(ctx, model)).get("state")
    has_draft_state = state_field is not None and "draft" in state_field.selection
    return DEFAULT_RULE if has_draft_state and await has_chatter(ctx, model) else None


async def find_confirmed_ids(ctx: CallContext, model: str, ids: Collection[int], *, is_undo: bool = False) -> set[int]:
    """Return the `ids` of the documents of `model` that were ever posted or confirmed, or that may have been.

    With `is_undo`, a cancellation alone is no evidence, since an undo cancels a draft in order to delete it.
    """
    rule = await load_confirmation_rule(ctx, model) if ids else None
    if not rule or (is_undo and rule.is_confirmed_on_create):
        return set()
    fields = await load_all_fields(ctx, model)
    evidence_names = get_evidence_fields(rule, fields)
    rows = await read_existing_fields(ctx, model, ids, ["state", *evidence_names, *rule.source_fields])
    confirmed_ids = {row["id"] for row in rows if _has_confirmed_state(rule, row) or any(map(row.get, evidence_names))}
    for source_field in filter(None, map(fields.get, rule.source_fields)):
        remaining_rows = [row for row in rows if row["id"] not in confirmed_ids]
        confirmed_ids |= await _find_by_source(ctx, source_field, remaining_rows)
    remaining_ids = {row["id"] for row in rows} - confirmed_ids
    cancelled_ids = set() if is_undo else {row["id"] for row in rows if row.get("state") in CANCELLED_STATES}
    return confirmed_ids | await _find_by_chatter(ctx, model, rule, remaining_ids, cancelled_ids)


def get_evidence_fields(rule: ConfirmationRule, fields: dict[str, Field]) -> list[str]:
    """Return the evidence fields of `rule` that are in `fields`, except those inherited from a source document."""
    return [
        name
        for name in rule.evidence_fields
        if name in fields and fields[name].related.partition(".")[0] not in rule.source_fields
    ]


def _has_confirmed_state(rule: ConfirmationRule, row: Json) -> bool:
    return bool(row.get("state")) and row["state"] not in (*UNCONFIRMED_STATES, *rule.unconfirmed_states)


async def _find_by_source(ctx: CallContext, source_field: Field, rows: list[Json]) -> set[int]:
    """Return the ids of the `rows` whose `source_field` refers to a document that was confirmed."""
    source_ids = await find_confirmed_ids(ctx, source_field.relation, collect_related_ids(rows, source_field))
    return {row["id"] for row in rows if row[source_field.name] in source_ids}


async def _find_by_chatter(
    ctx: CallContext, model: str, rule: ConfirmationRule, ids: set[int], cancelled_ids: set[int]
) -> set[int]:
    """Return the `ids` whose chatter logs a confirmation.

    Only an administrator can read tracking values. For other users, the evidence is a message's subtype, and the values
    that Odoo displays to them. Without those values, the `ids` whose messages allow for a confirmation are included.
    """
    if not ids or rule.has_complete_evidence or not await has_chatter(ctx, model):
        return set()
    domain = [["model", "=", model], ["res_id", "in", sorted(ids)], ["message_type", "in", HISTORY_MESSAGE_TYPES]]
    reader = get_unfiltered_row_reader(ctx, "mail.message")
    messages = await reader.search_read(domain, ["res_id", "subtype_id", "body", "is_internal"])
    subtype_ids = await _load_subtype_ids(ctx, rule)
    confirmed_ids = {row["res_id"] for row in messages if row["subtype_id"] and row["subtype_id"][0] in subtype_ids}
    if await is_model_readable(ctx, TRACKING_MODEL):
        return confirmed_ids | await _find_by_tracking_values(ctx, model, rule, messages)
    if (displayed_ids := await _find_by_displayed_values(ctx, model, rule, messages)) is not None:
        return confirmed_ids | displayed_ids
    return confirmed_ids | _find_doubtful_ids(messages, cancelled_ids, has_subtypes=bool(subtype_ids))


async def _load_subtype_ids(ctx: CallContext, rule: ConfirmationRule) -> set[int]:
    references = [
        await ctx.odoo.get_cached_metadata(("subtype", external_id), partial(find_external_id, ctx.odoo, external_id))
        for external_id in rule.subtypes
    ]
    return {subtype_id for _, subtype_id in filter(None, references)}


def _find_doubtful_ids(messages: list[Json], cancelled_ids: set[int], *, has_subtypes: bool) -> set[int]:
    """Return the ids of the documents whose tracking messages, which have an empty body, may hide a confirmed state.

    No subtype marks a document that was created as confirmed. But Odoo posts a message for each product line that is
    added to a confirmed order, so an order whose only text is the internal log of its creation never had such a line.
    """
    messages_by_id: dict[int, list[Json]] = defaultdict(list)
    for message in sorted(messages, key=itemgetter("id")):
        messages_by_id[message["res_id"]].append(message)

    doubtful_ids = set()
    for record_id, history in messages_by_id.items():
        tracking_count = sum(not message["body"] for message in history)
        min_tracking_count = 1 if record_id in cancelled_ids else MIN_STATE_CHANGES
        is_known_draft = has_subtypes and record_id not in cancelled_ids and _has_only_creation_text(history)
        if tracking_count >= min_tracking_count and not is_known_draft:
            doubtful_ids.add(record_id)
    return doubtful_ids


def _has_only_creation_text(history: list[Json]) -> bool:
    first_message, *later_messages = history
    is_creation_log = bool(first_message["body"] and first_message["is_internal"])
    return is_creation_log and not any(message["body"] for message in later_messages)


async def _find_by_displayed_values(
    ctx: CallContext, model: str, rule: ConfirmationRule, messages: list[Json]
) -> set[int] | None:
    """Return the ids of the documents whose `messages` display a confirmed state, or None if Odoo returns no values."""
    if not (tracking_ids := [message["id"] for message in messages if not message["body"]]):
        return set()
    if (values_by_message := await fetch_displayed_values(ctx, tracking_ids)) is None:
        return None
    labels = await _load_state_labels(ctx, model, rule, is_confirmed=True)
    return {message["res_id"] for message in messages if labels.intersection(values_by_message.get(message["id"], ()))}


async def _find_by_tracking_values(
    ctx: CallContext, model: str, rule: ConfirmationRule, messages: list[Json]
) -> set[int]:
    """Return the ids of the documents for which one of `messages` logs a change from or to a confirmed state."""
    document_ids = {message["id"]: message["res_id"] for message in messages}
    field_column = "field_id" if "field_id" in await load_all_fields(ctx, TRACKING_MODEL) else "field"
    domain = [["mail_message_id", "in", list(document_ids)], [f"{field_column}.name", "=", "state"]]
    reader = get_unfiltered_row_reader(ctx, TRACKING_MODEL)
    if not (tracking_ids := await reader.search_ids(domain)):
        return set()
    rows = await reader.read_rows(tracking_ids, ["mail_message_id", "old_value_char", "new_value_char"], load=None)
    labels = {False, "", *await _load_state_labels(ctx, model, rule, is_confirmed=False)}
    return {
        document_ids[row["mail_message_id"]]
        for row in rows
        if not {row["old_value_char"], row["new_value_char"]} <= labels
    }


async def _load_state_labels(ctx: CallContext, model: str, rule: ConfirmationRule, *, is_confirmed: bool) -> set[str]:
    """Return the labels of the confirmed or unconfirmed states in each language, as tracking values store them."""
    labels: set[str] = set()
    for language in {ENGLISH, *await get_installed_languages(ctx.odoo)}:
        odoo = ctx.odoo.with_context(lang=language)
        fetch = partial(describe_fields, odoo, model, ["state"], ["selection"])
        selection = (await odoo.get_cached_metadata(("state labels", model), fetch))["state"]["selection"]
        labels.update(
            label for state, label in selection if _has_confirmed_state(rule, {"state": state}) == is_confirmed
        )
    return labels
