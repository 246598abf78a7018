"""Resolves a file's headers to importable columns, applying the caller's `mapping`."""

from dataclasses import dataclass

from app.context.call_context import CallContext
from app.data_io.importing.field_matching import FieldMatcher, normalize_header
from app.errors import AmbiguousError, InvalidInputError, format_suggestions, truncate_repr
from app.schema.fields import Field, Model, load_model
from app.schema.paths import FieldPath, find_similar_fields, format_path, resolve_path
from app.schema.writable import is_settable_on_create

MAX_HEADER_LENGTH = 300
WILDCARD_HEADER = "*"


class UnknownHeaderError(InvalidInputError):
    """A header matches no field, and is not in `mapping`."""


@dataclass(frozen=True, eq=False)
class ImportColumn:
    """A header and the field that its cells set."""

    header: str
    line_path: FieldPath  # The one2many fields from the imported model to the model of `field`.
    field: Field
    holds_ids: bool = False  # Whether the cells of a relation contain ids instead of names.

    @property
    def target(self) -> str:
        """The dotted field path, such as `order_line.product_id.id`."""
        return format_path((*self.line_path, self.field)) + (".id" if self.holds_ids else "")


class HeaderResolver:
    """Resolves and caches the headers of one file, and collects the ignored headers in `ignored`."""

    def __init__(self, ctx: CallContext, model: Model, mapping: dict[str, str | None]) -> None:
        self.ignored: list[str] = []
        self.drops_unknown = WILDCARD_HEADER in mapping and not mapping[WILDCARD_HEADER]
        # Fuzzy matches for unknown headers. They are never applied automatically: "Inactive" is similar to "Active".
        self.proposed_mapping: dict[str, str] = {}
        self._ctx = ctx
        self._model = model
        self._field_matcher = FieldMatcher(ctx, model)
        self._mapping = {
            normalize_header(header): (header, target)
            for header, target in mapping.items()
            if target or header != WILDCARD_HEADER
        }
        self._paths: dict[str, FieldPath | None] = {}
        self._columns: dict[str, ImportColumn | None] = {}
        self._errors: dict[str, InvalidInputError] = {}

    async def is_known_header(self, header: str) -> bool:
        """Return whether `header` is in `mapping`, or matches at least one field."""
        try:
            return self._is_mapped(header) or await self.resolve_path(header) is not None
        except AmbiguousError:
            return True

    async def resolve_path(self, header: str) -> FieldPath | None:
        """Return the field path that `header` or its target in `mapping` names, or None."""
        if header not in self._paths:
            target = self._get_target(header)
            self._paths[header] = await self._field_matcher.match_path(target) if target else None
        return self._paths[header]

    async def resolve_column(self, header: str) -> ImportColumn | None:
        """Return the column of `header`, or None for a dropped or read-only column. Raise if no field matches."""
        if header in self._errors:  # Errors are cached too, since JSON and XML repeat their headers in every record.
            raise self._errors[header].with_traceback(None)
        if header not in self._columns:
            try:
                self._columns[header] = await self._build_column(header)
            except InvalidInputError as error:
                self._errors[header] = error
                raise
            if self._columns[header] is None:
                self.ignored.append(header)
        return self._columns[header]

    def find_alternative_fields(self, column: ImportColumn) -> list[str]:
        """Return the other fields whose labels contain all words of a header that was matched by label."""
        header = normalize_header(column.header)
        if column.line_path or self._is_mapped(column.header) or header == normalize_header(column.target):
            return []
        words = set(header.split())
        return [
            f"{field.name} ({field.label})"
            for field in self._model.fields.values()
            if field.name != column.field.name and _is_alternative_field(field, words)
        ]

    def check_mapping_was_used(self) -> None:
        """Raise `InvalidInputError` if `mapping` contains a header that the file doesn't have."""
        file_headers = {normalize_header(header) for header in (*self._columns, *self._errors)}
        if unused_headers := [header for key, (header, _) in self._mapping.items() if key not in file_headers]:
            columns = truncate_repr(list(self._columns), 500)
            raise InvalidInputError(f"`mapping` names {unused_headers}, but the file's columns are {columns}.")

    def _is_mapped(self, header: str) -> bool:
        return normalize_header(header) in self._mapping

    def _is_dropped(self, header: str) -> bool:
        return not self._get_target(header) if self._is_mapped(header) else self.drops_unknown

    def _get_target(self, header: str) -> str:
        """Return the text to match against fields: the header's value in `mapping`, or else the header itself."""
        _, target = self._mapping.get(normalize_header(header), ("", header))
        return (target or "")[:MAX_HEADER_LENGTH]

    async def _build_column(self, header: str) -> ImportColumn | None:
        path = await self.resolve_path(header)
        if path is None:
            if self._is_dropped(header):
                return None
            raise await self._build_unknown_header_error(header)
        path = await self._validate_path(path)
        depth = next((index for index, field in enumerate(path) if field.type != "one2many"), len(path))
        line_path, value_path = path[:depth], path[depth:]
        holds_ids = len(value_path) > 1
        if not value_path or (holds_ids and format_path(value_path[1:]) != "id"):
            return None
        if not await self._is_path_settable((*line_path, value_path[0])):
            return None
        return ImportColumn(header, line_path, value_path[0], holds_ids=holds_ids)

    async def _validate_path(self, path: FieldPath) -> FieldPath:
        """Check `path` against the policy with `resolve_path`. Raise if the last field has a `write_hint`."""
        if not any(field.property_keys for field in path):
            path = await resolve_path(self._ctx, self._model, format_path(path))
        if write_hint := path[-1].rules.write_hint:
            raise InvalidInputError(
                f'{path[-1]} can\'t be imported. {write_hint} Map the column to that field, or drop it with "".'
            )
        return path

    async def _is_path_settable(self, path: FieldPath) -> bool:
        for field in path:
            if field.name == "id":
                continue
            if not await is_settable_on_create(self._ctx, await load_model(self._ctx, field.model), field):
                return False
        return True

    async def _build_unknown_header_error(self, header: str) -> InvalidInputError:
        """Return the error for an unmatched header, and add any fuzzy match to `proposed_mapping`."""
        target = self._get_target(header)
        candidates = []
        if similar_path := await self._field_matcher.match_path(target, fuzzy=True):
            self.proposed_mapping[header] = format_path(similar_path)
            candidates.append(self.proposed_mapping[header])
        suggestions = format_suggestions(dict.fromkeys([*candidates, *find_similar_fields(self._model, target)]))
        error_class = InvalidInputError if self._is_mapped(header) else UnknownHeaderError
        return error_class(
            f"No field of {self._model.name} matches {truncate_repr(target)}.{suggestions} "
            f'Map the column with "mapping": {{"{header[:60]}": "FIELD"}}, or drop it with "".'
        )


def _is_alternative_field(field: Field, header_words: set[str]) -> bool:
    if not field.stored or field.readonly or field.type == "boolean":
        return False
    return any(header_words <= set(normalize_header(label).split()) for label in field.labels)
