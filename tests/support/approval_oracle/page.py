"""Parses the HTML of an approval page, and decides whether the page displayed an effect."""

import re
from collections import defaultdict
from typing import NamedTuple

from bs4 import BeautifulSoup

from tests.support.approval_oracle.dataset import TRACER_PATTERN

ID_PATTERN = re.compile(r"\(#(\d+)\)")
RECORDS_REFERENCE_PATTERN = re.compile(r"‹the records of step (\d+)›")
FIELD_REFERENCE_PATTERN = re.compile(r"‹[\w.]+ of step (\d+)›")
# These columns identify a record on the page, so a change to one of them makes the page's entry outdated.
IDENTIFYING_COLUMNS = {"name", "state", "amount_total"}


class Entry(NamedTuple):
    """One record on the page."""

    step_index: int
    title: str  # The title of the entry's section.
    heading: str
    new_text: str  # The values after the change.
    text: str

    @property
    def record_id(self):
        """The id of the entry's existing record, or None if the batch creates the record or has yet to find it."""
        match = None if self.heading.startswith("For ") else ID_PATTERN.search(self.heading)
        return match and int(match[1])


def parse_entries(html):
    """Return an `Entry` for each record of the page `html`. A summary that precedes a collapsed list is skipped."""
    entries = []
    for section in BeautifulSoup(html, "html.parser").select("section"):
        title = _get_text(section.h2)
        step_number = int(match[1]) if (match := re.match(r"Step (\d+)\.", title)) else 1
        for article in section.select("details article") or section.select("article"):
            new_text = " | ".join(_get_text(value.ins or value) for value in article.select("dd"))
            entries.append(Entry(step_number - 1, title, _get_text(article.h3), new_text, _get_text(article)))
    return entries


def _get_text(node):
    return " ".join(node.get_text(" ").split()) if node else ""


def _is_archiving(entry):
    """Return whether `entry` displays that its record becomes inactive. Odoo 19 archives a deleted bank account."""
    return "Archive" in entry.title or "delete" in entry.title.lower() or "No" in entry.new_text.split(" | ")


def _has_other_identifier(entries, effect):
    """Return whether `entries` give the record of `effect` as an attachment's `res_id`, or by its document number."""
    if effect.action == "attach":
        return any(str(effect.record_id) in entry.new_text.split(" | ") for entry in entries)
    return any(effect.document_number in entry.text.split() for entry in entries)


def _find_ids(text):
    return set(map(int, ID_PATTERN.findall(text)))


class Page:
    """The page `html` of a call with `steps`. `model_labels` has each model's label in each language."""

    def __init__(self, html, steps, model_labels):
        self.entries, self._steps, self._model_labels = parse_entries(html), steps, model_labels
        self._outdated_columns = defaultdict(set)

    def mark_outdated(self, diff):
        """Record that somebody made the changes in `diff` after this page was rendered."""
        for change in diff:
            if change.action == "write":
                self._outdated_columns[change.table.model, change.record_id] |= change.changed_values.keys()

    def has_displayed(self, effect, new_records):
        """Return whether this page displayed `effect`. `new_records` has the (model, id) that the call created."""
        is_outdated = self._outdated_columns[effect.key] & (IDENTIFYING_COLUMNS | effect.values.keys())
        if is_outdated and effect.action != "attach":  # The entry of a file displays no value of its record.
            return False
        if effect.action == "pay" or effect.reason == "merge":
            return any(self._identifies(entry.text, effect.key, new_records) for entry in self.entries)
        if effect.action in ("create", "write", "unlink"):
            return self._has_record_entries(effect, new_records)
        return any(self._has_method_step(index, effect, new_records) for index in range(len(self._steps)))

    def _has_record_entries(self, effect, new_records):
        """Return whether the entries for the record of `effect` display its deletion, or each of its new values."""
        entries = [entry for entry in self.entries if self._is_entry_for(entry, effect.key, new_records)]
        if effect.action == "unlink":
            return any("delete" in entry.title.lower() for entry in entries)
        if any("Also change" in entry.title for entry in entries) and (effect.is_indirect or not effect.tracers):
            return True
        if effect.values.get("active") is False and not any(map(_is_archiving, entries)):
            return False
        if effect.key in new_records:  # The values of a new line may be listed with its parent.
            entries += [entry for entry in self.entries if not entry.record_id]
        displayed_tracers = self._find_tracers(" ".join(entry.new_text for entry in entries))
        # The tracers tell which of the entries without an id describe a new record.
        related_entries = [entry for entry in entries if not effect.tracers or self._has_tracer(entry, effect)]
        text = " ".join(entry.text for entry in (related_entries if effect.action == "create" else entries))
        has_references = all(self._identifies(text, reference, new_records) for reference in effect.references)
        return bool(entries) and effect.tracers <= displayed_tracers and has_references

    def _has_tracer(self, entry, effect):
        return not effect.tracers.isdisjoint(self._find_tracers(entry.new_text))

    def _has_method_step(self, step_index, effect, new_records):
        """Return whether the step at `step_index` is displayed as calling the method of `effect` on its record."""
        if not effect.tracers and self._steps[step_index].arguments.get("method") != effect.action:
            return False
        entries = [entry for entry in self.entries if entry.step_index == step_index]
        text = " ".join(entry.text for entry in entries)
        if _has_other_identifier(entries, effect):
            text += f" (#{effect.record_id})"
        has_records = all(self._identifies(text, key, new_records) for key in (effect.key, *effect.references))
        return bool(text) and has_records and effect.tracers <= self._find_tracers(text)

    def _is_entry_for(self, entry, key, new_records):
        model, record_id = key
        if not any(entry.title.endswith((f": {label}", f"× {label}")) for label in self._model_labels[model]):
            return False
        if entry.record_id:
            return entry.record_id == record_id
        return key in new_records or record_id in self._resolve_references(entry.heading)

    def _identifies(self, text, key, new_records):
        """Return whether `text` gives the record `key` by id, by a reference, or by a name that the page gives it."""
        tracers = set(TRACER_PATTERN.findall(text))
        renamed_ids = {entry.record_id for entry in self.entries if entry.new_text in tracers}
        return key in new_records or key[1] in _find_ids(text) | renamed_ids | self._resolve_references(text)

    def _resolve_references(self, text):
        """Return the ids that the page lists for the records, or for the field of a step, that `text` refers to."""
        ids = set()
        for entry in self._find_referenced_entries(RECORDS_REFERENCE_PATTERN, text):
            ids |= {entry.record_id} if entry.record_id else self._resolve_references(entry.heading)
        for entry in self._find_referenced_entries(FIELD_REFERENCE_PATTERN, text):
            ids |= _find_ids(entry.new_text) | self._resolve_references(entry.new_text)
        return ids

    def _find_tracers(self, text):
        """Return the tracers in `text`, and in the displayed values of each step whose field `text` refers to."""
        entries = self._find_referenced_entries(FIELD_REFERENCE_PATTERN, text)
        return set(TRACER_PATTERN.findall(text)).union(*(self._find_tracers(entry.new_text) for entry in entries))

    def _find_referenced_entries(self, pattern, text):
        indexes = {int(number) - 1 for number in pattern.findall(text)}
        return [entry for entry in self.entries if entry.step_index in indexes]
