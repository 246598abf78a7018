"""Matches the text of a header to a field path, by technical name or by label."""

import re
from difflib import get_close_matches

from app.context.call_context import CallContext
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.odoo.metadata import get_external_id_label
from app.schema.fields import Field, Model, load_model
from app.schema.paths import MAX_PATH_DEPTH, FieldPath, resolve_field
from app.schema.properties import resolve_property_field
from app.utils.concurrency import yield_to_event_loop

ID_HEADERS = ("id", ".id", "external id", "database id")
MIN_SIMILARITY = 0.8  # The threshold at which Odoo's importer proposes a field.
MAX_SEPARATOR_CANDIDATES = 4

FieldsByLabel = dict[str, list[Field]]


class FieldMatcher:
    """Matches header texts to field paths that start at one model."""

    def __init__(self, ctx: CallContext, model: Model) -> None:
        self._ctx = ctx
        self._model = model
        self._label_indexes: dict[str, FieldsByLabel] = {}  # By model name.

    async def match_path(self, text: str, *, fuzzy: bool = False) -> FieldPath | None:
        """Return the path that `text` names, or None. With `fuzzy`, similar names and labels also match."""
        return await self._match_subpath(self._model, text, 1, fuzzy=fuzzy)

    async def _match_subpath(self, model: Model, text: str, depth: int, *, fuzzy: bool) -> FieldPath | None:
        """Return the field path in `model` that `text` names, or None.

        The whole `text` is matched before any split, since a label may contain a dot or a slash.
        """
        if field := await self._match_field(model, text):
            return (field,)
        for head, tail in _split_at_separators(text, depth):
            head_field = await self._match_head_field(model, head, fuzzy=fuzzy)
            if head_field is None:
                continue
            if head_field.type == "properties":
                return await self._match_property(head_field, tail)
            if head_field.relation:
                related_model = await load_model(self._ctx, head_field.relation)
                if subpath := await self._match_subpath(related_model, tail, depth + 1, fuzzy=fuzzy):
                    return (head_field, *subpath)
        return (field,) if fuzzy and (field := await self._match_similar_field(model, text)) else None

    async def _match_head_field(self, model: Model, text: str, *, fuzzy: bool) -> Field | None:
        field = await self._match_field(model, text)
        return await self._match_similar_field(model, text) if fuzzy and not field else field

    async def _match_field(self, model: Model, text: str) -> Field | None:
        """Match by technical name, then by label. Raise `AmbiguousError` if several writable fields have the label."""
        await yield_to_event_loop()
        label = normalize_header(text)
        name = "id" if await self._is_id_header(label) else label.replace(" ", "_")
        if name in model.fields or name in model.denied_fields:
            return await resolve_field(self._ctx, model, name)
        candidates = self._find_candidate_fields(model, label, name)
        fields = _filter_writable_fields(candidates) or candidates[:1]
        if len(fields) > 1:
            names = ", ".join(field.name for field in fields)
            raise AmbiguousError(
                f"The header {truncate_repr(text)} is the label of several fields: {names}. Choose with `mapping`."
            )
        return next(iter(fields), None)

    async def _is_id_header(self, label: str) -> bool:
        if label in ID_HEADERS:
            return True
        is_translated = self._ctx.to_english() is not None
        return is_translated and label == normalize_header(await get_external_id_label(self._ctx.odoo))

    def _find_candidate_fields(self, model: Model, label: str, name: str) -> list[Field]:
        """Return the fields that match `label`. Fall back to the label's stem, then to `name` plus `_id` or `_ids`."""
        fields_by_label = self._get_label_index(model)
        return (
            fields_by_label.get(label)
            or fields_by_label.get(_stem_label(label))
            or [model.fields[field_name] for field_name in model.filter_existing_fields(f"{name}_id", f"{name}_ids")]
        )

    async def _match_similar_field(self, model: Model, text: str) -> Field | None:
        """Return the writable field whose name or label is most similar to `text`, or None.

        The digits must be equal, so that "Phone 2" doesn't match "Phone".
        """
        await yield_to_event_loop()
        fields_by_name = {normalize_header(name): [field] for name, field in model.fields.items()}
        fields_by_name |= self._get_label_index(model)
        digits = re.findall(r"\d", text)
        for name in get_close_matches(normalize_header(text), fields_by_name, cutoff=MIN_SIMILARITY):
            fields = _filter_writable_fields(fields_by_name[name])
            if fields and re.findall(r"\d", name) == digits:
                return fields[0] if len(fields) == 1 else None
        return None

    async def _match_property(self, properties_field: Field, text: str) -> FieldPath | None:
        try:
            field = await resolve_property_field(self._ctx, properties_field, text.removesuffix(".id"))
        except InvalidInputError:
            return None
        return (field, self._model.fields["id"]) if text.endswith(".id") else (field,)

    def _get_label_index(self, model: Model) -> FieldsByLabel:
        if model.name not in self._label_indexes:
            self._label_indexes[model.name] = _build_label_index(model)
        return self._label_indexes[model.name]


def normalize_header(header: str) -> str:
    """Normalize the case, whitespace, underscores and hyphens of `header`, and strip asterisks and colons."""
    return " ".join(header.replace("_", " ").replace("-", "").split()).strip("*: ").casefold()


def _split_at_separators(text: str, depth: int) -> list[tuple[str, str]]:
    """Return the (head, tail) pairs for the dots and slashes in `text`, or [] if `depth` reaches `MAX_PATH_DEPTH`."""
    if depth >= MAX_PATH_DEPTH:
        return []
    separators = list(re.finditer("[./]", text))[:MAX_SEPARATOR_CANDIDATES]
    return [(text[: separator.start()], text[separator.end() :]) for separator in separators]


def _filter_writable_fields(fields: list[Field]) -> list[Field]:
    return [field for field in fields if not field.is_readonly_in_state("draft")]


def _build_label_index(model: Model) -> FieldsByLabel:
    """Index the fields of `model` by normalized label and by stem. Translated labels override English labels."""
    fields_by_label: FieldsByLabel = {}
    for field in model.fields.values():
        fields_by_label.setdefault(normalize_header(field.label), []).append(field)
    translated_labels = set(fields_by_label)
    for field in model.fields.values():
        if field.english_label and (label := normalize_header(field.english_label)) not in translated_labels:
            fields_by_label.setdefault(label, []).append(field)
    for label, fields in list(fields_by_label.items()):
        stem = _stem_label(label)
        fields_by_label[stem] = fields_by_label.get(stem, []) + fields
    return fields_by_label


def _stem_label(label: str) -> str:
    """Remove punctuation and plural endings. The leading space prevents a collision with any normalized label."""
    return " " + " ".join(word.removesuffix("s") for word in re.findall(r"[\w%#]+", label))
