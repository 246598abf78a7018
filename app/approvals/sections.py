"""Builds the sections of the approval page for a change: labels, record names, and values before and after.

The agent's own description of the change is never used. The section text is an input of the stored fingerprint.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import starmap
from typing import Any, NamedTuple

from app import Json
from app.approvals.email_prediction import (
    fetch_external_address_counts,
    fetch_notified_follower_ids,
    predict_external_contact_ids,
)
from app.approvals.formatting import (
    ATTACHMENT_MODEL,
    ApprovalSection,
    DisplayValue,
    Owner,
    RawRecord,
    RawValue,
    RecordFormatter,
    build_arguments_section,
    format_argument,
)
from app.approvals.raw_values import (
    collect_attachment_target,
    collect_cleared_values,
    collect_form_values,
    collect_values,
    convert_input_value,
    get_input_lines,
    split_wizard_row,
)
from app.approvals.wizard_fields import load_wizard_fields
from app.changes.change import Change, RecordChange
from app.changes.methods import parse_leading_ids
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.model_rules.mail import KEYWORD_ARGUMENT_MODELS, MESSAGE_MODEL
from app.odoo.channels import RpcRequest
from app.odoo.metadata import get_model_labels
from app.rows.row_filter import get_unfiltered_row_reader
from app.rows.snapshots import RecordKey
from app.schema.fields import X2MANY_TYPES, get_relation_ids, load_all_fields
from app.schema.model_traits import is_wizard
from app.schema.views import load_view_or_empty
from app.storage import compute_digest

ACTION_VERBS = {
    "create": "Create",
    "name_create": "Create",
    "copy": "Copy",
    "import": "Import",
    "write": "Change",
    "unlink": "Delete",
    "action_archive": "Archive",
    "action_unarchive": "Restore",
    "toggle_active": "Archive or restore",
    "message_post": "Post a message",
    "activity_schedule": "Schedule an activity",
}
SIDE_EFFECT_VERBS = {"create": "Also create", "write": "Also change", "unlink": "Also delete, if Odoo does"}
NOW_TOLERANCE = timedelta(minutes=15)  # The time that a batch may take between planning a step and running it.


class StepOutline(NamedTuple):
    """The unresolved arguments of a batch step that can't be planned until the earlier steps have run."""

    target: str  # A description of the step's target records, if an earlier step finds or creates them.
    records: list[Json]  # The input values of each record.
    other_arguments: Json
    has_legacy_layout: bool = False  # True to reproduce the fingerprint of a request that release 2.0.0 stored.


class SectionBuilder:
    """Collects all records of a change before formatting, so that display names are read in bulk."""

    def __init__(self, ctx: WriteContext, *, is_for_caller: bool = False) -> None:
        self._ctx = ctx
        self._formatter = RecordFormatter(ctx, is_for_caller=is_for_caller)
        self._records: dict[tuple[str, str], list[RawRecord]] = defaultdict(list)  # By verb and model.
        self._wizard_models: set[str] = set()
        self._arguments: list[DisplayValue] = []
        self._recipient_ids: list[int] = []  # The external contacts that Odoo selects, and not the caller.

    async def add_change(self, change: Change) -> None:
        """Add the records, side effects and method arguments of `change`."""
        if await is_wizard_button_call(self._ctx, change):
            await self._add_wizard(change)
        else:
            for record_change in change.record_changes:
                await self._add_record_change(await self._find_verb(change, record_change), record_change, None)
        if change.request and change.request.model == change.model:
            await self._add_arguments(change.request, has_ids=bool(change.record_changes[0].ids))

    async def add_outline(self, change: Change, outline: StepOutline) -> None:
        """Add the unresolved values of a batch step. `change` supplies only the model, action and known ids."""
        record_change = change.record_changes[0]
        verb = await self._find_verb(change, record_change)
        if outline.has_legacy_layout and record_change.action == "import":
            verb = "Press “import”"
        for raw_values in outline.records or [{}]:
            for ids, description in _list_outline_targets(outline, record_change.ids, raw_values):
                await self._add_input_values(verb, record_change.model, ids, description, raw_values)
        self._arguments += starmap(format_argument, outline.other_arguments.items())

    async def build_sections(self) -> list[ApprovalSection]:
        """Return the formatted sections for all added records and arguments."""
        await self._formatter.load_names(self._iter_record_keys())
        model_labels = await get_model_labels(self._ctx.odoo)
        sections = []
        for verb, model, records in self._iter_deduplicated_groups():
            label = "" if model in self._wizard_models else model_labels.get(model, model)
            items = await self._formatter.format_records(model, records)
            sections.append(ApprovalSection.from_records(verb, label, items))
        if self._arguments:
            sections.insert(1, build_arguments_section(self._arguments))
        sections = [section for section in sections if section.items]
        if sections:
            sections[0].notes = self._describe_context()
        return sections

    def get_effects(self) -> frozenset[str]:
        """Return a digest of each record and its new values. Call this method after `build_sections`.

        The digests omit display names and old values, which an earlier step of the same batch may change.
        """
        effects = [
            repr((verb, model, record.record_id, record.owner, list(map(self._get_new_value, record.values))))
            for (verb, model), records in self._records.items()
            for record in records
        ]
        effects += [repr(self._arguments), *(f"recipient {contact_id}" for contact_id in self._recipient_ids)]
        occurrences = Counter(effects)  # Identical new records must produce distinct digests.
        return frozenset(
            compute_digest(f"{effect} {index}") for effect, count in occurrences.items() for index in range(count)
        )

    def _describe_context(self) -> list[str]:
        """Describe the language and the companies in the Odoo context, which select the values that are written."""
        notes = []
        if (language := self._ctx.odoo.context["lang"]) != self._ctx.user.lang:
            notes.append(f"In the language {language}.")
        if company_keys := self._get_company_keys():
            notes.append(f"In the company {self._formatter.format_name(company_keys[0])}.")
        return notes

    def _get_company_keys(self) -> list[RecordKey]:
        """Return a list with the key of the current company, unless that is the user's default company."""
        company_ids = self._ctx.odoo.context.get("allowed_company_ids", [])[:1]
        return [
            ("res.company", company_id) for company_id in company_ids if company_id != self._ctx.user.company_ids[0]
        ]

    def _get_new_value(self, value: RawValue | DisplayValue) -> tuple[Any, ...]:
        if isinstance(value, DisplayValue):
            return value.label, value.after
        field, before, after = value
        if field.type == "datetime" and _is_near_now(after):  # The input "now" resolves to another value each time.
            return field.name, "now"
        if field.relation == ATTACHMENT_MODEL:  # A wizard recreates its attachments with new ids on every open.
            return field.name, self._formatter.format_value(field, after)
        if field.type in X2MANY_TYPES:
            return field.name, sorted(set(before or ()) ^ set(after))
        return field.name, after

    def _iter_record_keys(self) -> Iterator[RecordKey]:
        yield from self._get_company_keys()
        for (_, model), records in self._records.items():
            for record in records:
                yield from record.iter_record_keys(model)

    def _iter_deduplicated_groups(self) -> Iterator[tuple[str, str, list[RawRecord]]]:
        """Yield (verb, model, records). A side-effect write with no values is omitted if its record was yielded."""
        listed_keys: set[RecordKey] = set()
        for (verb, model), records in self._records.items():
            if verb == SIDE_EFFECT_VERBS["write"]:
                records = [
                    record for record in records if record.values or (model, record.record_id) not in listed_keys
                ]
            listed_keys.update((model, record.record_id) for record in records)
            yield verb, model, records

    async def _find_verb(self, change: Change, record_change: RecordChange) -> str:
        request = change.request
        method = request.method if request and request.model == record_change.model else record_change.action
        if method in ACTION_VERBS:
            return ACTION_VERBS[method]
        view = await load_view_or_empty(self._ctx, record_change.model)
        labels = (button.label for button in view.buttons if button.name == method)
        return f"Press “{next(labels, '') or self._ctx.work.journal.button or method}”"

    async def _add_record_change(self, verb: str, record_change: RecordChange, owner: Owner) -> None:
        fields = await load_all_fields(self._ctx, record_change.model)
        rows = {row["id"]: row for row in record_change.before}
        for record_id in record_change.ids or [0]:
            values = collect_values(fields, record_change, rows.get(record_id))
            if values or record_id or record_change.action == "create":
                details = collect_form_values(fields, record_change, rows.get(record_id))
                details += collect_attachment_target(fields, record_change)
                self._records[verb, record_change.model].append(RawRecord(record_id, owner, values, details))
        await self._add_dependent_changes(record_change)

    async def _add_dependent_changes(self, record_change: RecordChange) -> None:
        """Add the lines and side effects of `record_change`. Odoo creates a new one2many line once for each parent."""
        fields, owners = await load_all_fields(self._ctx, record_change.model), _list_line_owners(record_change)
        for name, lines in record_change.lines.items():
            for line in lines:
                for owner in owners if not line.ids and fields[name].type == "one2many" else owners[:1]:
                    await self._add_record_change(ACTION_VERBS[line.action], line, owner)
        await self._add_side_effects(record_change, owners[0])

    async def _add_side_effects(self, record_change: RecordChange, owner: Owner) -> None:
        for side_effect in record_change.side_effects:
            is_same_record = (side_effect.model, side_effect.ids) == (record_change.model, record_change.ids)
            if not side_effect.after and (not side_effect.ids or is_same_record):
                await self._add_side_effects(side_effect, owner)
            elif side_effect.action == "unlink" and side_effect.before:  # A possible deletion has no `before` rows.
                await self._add_record_change(ACTION_VERBS["unlink"], side_effect, owner)
            else:
                verb = SIDE_EFFECT_VERBS.get(side_effect.action, SIDE_EFFECT_VERBS["write"])
                await self._add_record_change(verb, side_effect, None if side_effect.ids else owner)

    async def _add_arguments(self, request: RpcRequest, *, has_ids: bool) -> None:
        if positional_args := list(request.args[1:] if has_ids else request.args):
            self._arguments.append(format_argument("Arguments", positional_args))
        model = KEYWORD_ARGUMENT_MODELS.get(request.method)
        if model:
            await self._add_keyword_record(request, model)
        else:
            self._arguments += starmap(format_argument, request.kwargs.items())

    async def _add_keyword_record(self, request: RpcRequest, model: str) -> None:
        """Add the keyword arguments of `request` as the values of the record of `model` that it creates."""
        fields = await load_all_fields(self._ctx, model)
        raw_values = {name: value for name, value in request.kwargs.items() if name in fields}
        other_names = [name for name in request.kwargs if name not in (*fields, "body_is_html", "subtype_xmlid")]
        details: list[RawValue | DisplayValue] = [format_argument(name, request.kwargs[name]) for name in other_names]
        if request.method == "message_post":
            is_note = request.kwargs.get("subtype_xmlid") == "mail.mt_note" and "subtype_id" not in raw_values
            raw_values["Sent to the followers"] = "No" if is_note else "Yes"
            details += await self._collect_external_followers(request)
        await self._add_input_values("With", model, [], "", raw_values, details)

    async def _collect_external_followers(self, request: RpcRequest) -> list[RawValue]:
        """Return a value that lists the external followers whom the `message_post` in `request` emails, if any."""
        ids = parse_leading_ids(request.args)
        follower_ids = await fetch_notified_follower_ids(self._ctx, request.model, ids, request.kwargs)
        external_ids = sorted(await fetch_external_address_counts(self._ctx, follower_ids))
        return await self._collect_recipients("Followers outside the company", external_ids)

    async def _collect_recipients(self, label: str, contact_ids: list[int]) -> list[RawValue]:
        """Return a value with `label` that lists `contact_ids`, if any, and add those contacts to the effects."""
        if not contact_ids:
            return []
        self._recipient_ids = contact_ids
        field = (await load_all_fields(self._ctx, MESSAGE_MODEL))["partner_ids"]
        return [RawValue(replace(field, label=label), None, contact_ids)]

    async def _add_input_values(
        self,
        verb: str,
        model: str,
        ids: list[int],
        owner: str,
        raw_values: Json,
        details: Sequence[RawValue | DisplayValue] = (),
    ) -> None:
        """Add the caller's unconverted `raw_values`, with each nested line as a separate record."""
        fields = await load_all_fields(self._ctx, model)
        values: list[RawValue | DisplayValue] = []
        # The record is added before its values are collected, so that its section precedes those of its lines.
        self._records[verb, model] += [RawRecord(record_id, owner or None, values, details) for record_id in ids or [0]]
        for name, value in raw_values.items():
            field = fields.get(name)
            if not field:
                values.append(format_argument(name, value))
            elif lines := get_input_lines(field, value):
                for line_values in lines:
                    await self._add_input_values("With", field.relation, [], "", line_values)
            else:
                values.append(convert_input_value(field, value))

    async def _add_wizard(self, change: Change) -> None:
        """Add a wizard's saved values, which determine the button's effect, and the records in `active_ids`."""
        [record_change] = change.record_changes
        verb = await self._find_verb(change, record_change)
        await self._add_wizard_rows(verb, record_change.model, record_change.ids)
        contact_ids = await predict_external_contact_ids(self._ctx, change)
        recipients = await self._collect_recipients("Recipients outside the company", contact_ids)
        records = self._records[verb, record_change.model]
        records[:1] = [record._replace(details=[*record.details, *recipients]) for record in records[:1]]
        active_model = change.context.get("active_model", record_change.model)
        if active_model != record_change.model and (active_ids := change.get_active_ids()):
            self._records["On", active_model] += [RawRecord(record_id, None, []) for record_id in active_ids]
        await self._add_side_effects(record_change, None)

    async def _add_wizard_rows(
        self, verb: str, model: str, ids: list[int], columns: list[str] | None = None, inverse: str = ""
    ) -> None:
        """Add the stored values of the wizard records `ids`. For wizard lines, pass `columns` and `inverse`."""
        self._wizard_models.add(model)
        view = await load_view_or_empty(self._ctx, model)
        visible_nodes = {node.name: node for node in view.fields if not node.is_hidden({})}
        visible_names = list(visible_nodes) if columns is None else columns
        fields, composer_fields = await load_wizard_fields(self._ctx, model, visible_names, inverse)
        reader = get_unfiltered_row_reader(self._ctx, model, bin_size=True)
        for row in await reader.read_rows(ids, [*(field.name for field in fields + composer_fields), "id"], load=None):
            values, line_fields = split_wizard_row(fields, row)
            details = collect_cleared_values(fields, row, visible_names)
            self._records[verb, model].append(RawRecord(0, None, values, details))
            for field in line_fields if columns is None else ():
                line_columns = visible_nodes[field.name].columns
                await self._add_wizard_rows("With", field.relation, row[field.name], line_columns, field.inverse)
            for field in composer_fields:
                await self._add_wizard_rows("With", field.relation, get_relation_ids(row[field.name], field))


def _list_outline_targets(outline: StepOutline, step_ids: list[int], raw_values: Json) -> list[tuple[list[int], str]]:
    """Return the (ids, description) of the known records that get `raw_values`, and of those that are still unknown."""
    if outline.has_legacy_layout:
        return [(step_ids, outline.target)]
    ids = parse_leading_ids([raw_values["id"]]) if "id" in raw_values else step_ids
    return [(ids, ""), ([], outline.target)] if ids and outline.target else [(ids, outline.target)]


def _is_near_now(raw_datetime: Any) -> bool:
    if not raw_datetime:
        return False
    return abs(datetime.fromisoformat(raw_datetime).replace(tzinfo=UTC) - datetime.now(UTC)) < NOW_TOLERANCE


async def is_wizard_button_call(ctx: CallContext, change: Change) -> bool:
    """Return whether `change` calls a custom method on a wizard's record."""
    record_change = change.record_changes[0]
    is_button_call = bool(change.request and record_change.ids) and record_change.action not in ACTION_VERBS
    return is_button_call and await is_wizard(ctx, change.model)


def _list_line_owners(record_change: RecordChange) -> list[Owner]:
    if record_change.ids:
        return [(record_change.model, record_id) for record_id in record_change.ids]
    return [str(record_change.after.get("name") or "the new record")]
