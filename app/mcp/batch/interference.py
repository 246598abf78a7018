"""Estimates whether a step that has not run could alter what a later step finds. An unknown effect counts as one."""

import re
from collections.abc import Iterator
from typing import Any

from app.changes.change import RecordChange
from app.mcp.batch.previews import StepPreview
from app.mcp.batch.steps import Step
from app.mcp.batch.validation import get_input_records
from app.model_rules import get_model_rules
from app.model_rules.conventions import CODE_FIELDS, LINE_PRICE_FIELDS, NAME_FIELDS, REFERENCE_MODELS, TOTAL_FIELDS
from app.operations.name_lookups import NameLookup
from app.policy.rules import matches_any_glob
from app.rows.row_filter import has_row_filter
from app.schema.fields import load_all_fields
from app.values.names import normalize_name

WORD_PATTERN = re.compile(r"\w+")
NAMING_FIELDS = (*NAME_FIELDS, *CODE_FIELDS, "parent_id")
TEXT_PARAMETERS = {"values", "records", "args", "kwargs", "wizard", "defaults", "name", "summary"}


def may_alter_read(earlier: StepPreview, read_step: Step) -> bool:
    """Return whether `earlier` could add a record to the result of `read_step`, or change a field that it names."""
    if _has_unknown_effects(earlier):
        return True
    words = {word for text in _iter_strings(read_step.raw_arguments) for word in WORD_PATTERN.findall(text)}
    models = set(_iter_strings(read_step.raw_arguments))
    return any(
        (record_change.action == "create" and record_change.model in models)
        or not words.isdisjoint(record_change.after)
        for record_change in _iter_record_changes(earlier)
    )


async def may_alter_lookup(earlier: StepPreview, lookup: NameLookup) -> bool:
    """Return whether the failed `lookup` could succeed after `earlier` has run."""
    if _mentions_name(earlier, lookup.name):
        return True
    if _has_unknown_effects(earlier):
        return await _may_create_record(earlier, lookup)
    record_changes = [item for item in _iter_record_changes(earlier) if item.model == lookup.model]
    if lookup.has_matches or not lookup.name:
        return bool(record_changes)
    return any(_may_assign_unknown_name(earlier, record_change) for record_change in record_changes)


async def may_alter_plan(earlier: StepPreview, preview: StepPreview) -> bool:
    """Return whether the `planning_error` of `preview` could disappear after `earlier` has run."""
    if _has_unknown_effects(earlier) or not preview.step.model:
        return True
    record_changes = list(_iter_record_changes(earlier))
    # A button's visibility and a domain can depend on computed fields, which a write to any model may change.
    depends_on_computed_fields = not {"method", "domain"}.isdisjoint(preview.step.raw_arguments)
    if depends_on_computed_fields and any(record_change.action != "create" for record_change in record_changes):
        return True
    related_models = await _find_related_models(preview)
    return any(record_change.model in related_models for record_change in record_changes)


async def may_alter_total(earlier: StepPreview, preview: StepPreview) -> bool:
    """Return whether `earlier` acts directly on lines of the kind of document on which `preview` presses a button."""
    if not preview.plan or "method" not in preview.step.raw_arguments:
        return False
    fields = await load_all_fields(preview.ctx, preview.step.model)
    line_models = {field.relation for field in fields.values() if field.type == "one2many"} - {preview.step.model}
    if earlier.step.model not in line_models or fields.keys().isdisjoint(TOTAL_FIELDS):
        return False
    return not (await load_all_fields(preview.ctx, earlier.step.model)).keys().isdisjoint(LINE_PRICE_FIELDS)


def _has_unknown_effects(preview: StepPreview) -> bool:
    """Return True for a method call, and for an import or an undo that is not planned."""
    is_unplanned = not preview.plan and (not preview.change or preview.arguments.policy_action == "import")
    return is_unplanned or "method" in preview.step.raw_arguments


async def _may_create_record(earlier: StepPreview, lookup: NameLookup) -> bool:
    """Return whether `earlier`, whose effects are unknown, could create the record of `lookup`."""
    if lookup.missing_id and await has_row_filter(earlier.ctx, lookup.model):
        return True  # Any button may add an attachment, a message or an activity to its document.
    is_master_data = matches_any_glob(REFERENCE_MODELS, lookup.model)
    return not (is_master_data and get_model_rules(earlier.step.model).creates_only_documents)


def _iter_record_changes(preview: StepPreview) -> Iterator[RecordChange]:
    return preview.change.iter_record_changes() if preview.change else iter(())


def _may_assign_unknown_name(preview: StepPreview, record_change: RecordChange) -> bool:
    """Return whether `record_change` gives its record a name that is not a literal in the step's arguments."""
    if record_change.action == "create" and record_change.after.keys().isdisjoint(NAME_FIELDS):
        return True  # Odoo computes the name, or takes it from a sequence.
    records = get_input_records(vars(preview.arguments))
    has_literal_names = bool(records) and record_change.model == preview.step.model
    for name in record_change.after.keys() & set(NAMING_FIELDS):
        if not (has_literal_names and all(isinstance(record.get(name, ""), str) for record in records)):
            return True
    return False


def _mentions_name(preview: StepPreview, name: str) -> bool:
    """Return whether a text in the step's input is a part of `name`, or contains `name`, word for word."""
    name_words = _split_words(name)
    texts = _iter_strings(preview.arguments.model_dump(include=TEXT_PARAMETERS))
    word_sets = filter(None, map(_split_words, texts))
    return bool(name_words) and any(words <= name_words or name_words <= words for words in word_sets)


async def _find_related_models(preview: StepPreview) -> set[str]:
    """Return the step's model, the models of its lines, and the models to which any of them has a relation."""
    fields = list((await load_all_fields(preview.ctx, preview.step.model)).values())
    for line_model in {field.relation for field in fields if field.type == "one2many"}:
        fields += (await load_all_fields(preview.ctx, line_model)).values()
    return {preview.step.model, *(field.relation for field in fields)}


def _split_words(text: str) -> set[str]:
    return set(WORD_PATTERN.findall(normalize_name(text)))


def _iter_strings(value: Any) -> Iterator[str]:
    """Yield each string in the JSON `value`, except the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)
