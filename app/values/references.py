"""References to records by id, name or external id, and the selection of one record among a name's matches."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.errors import AmbiguousError, InvalidInputError, NotFoundError, ServiceError, truncate_repr
from app.schema.fields import Field
from app.values.conversion import MAX_INTEGER
from app.values.names import NameMatch

MAX_CANDIDATES = 10
ID_PATTERN = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(eq=False)
class RecordRef:
    """A reference to a record of `field.relation`. `resolve_refs` sets its `id` or its `error`."""

    field: Field
    id: int | None = None
    name: str | None = None
    external_id: str | None = None
    # The other values of the record being written, which are the variables of the field's domain. None in a search.
    siblings: Mapping[str, Any] | None = None
    matches: Sequence[NameMatch] = ()
    error: ServiceError | None = None

    @property
    def has_multiple_matches(self) -> bool:
        """Whether the ref is unresolved because its name matches several records."""
        return self.id is None and isinstance(self.error, AmbiguousError) and bool(self.matches)

    @property
    def resolved_id(self) -> int:
        """The `id` of a ref that has been resolved."""
        assert self.id is not None
        return self.id


class ExternalId(str):
    """A string that `parse_ref` treats as an external id, such as `base.it`, and not as a name."""


def is_id(value: Any) -> bool:
    """Return whether `value` is an integer in the range of record ids."""
    return type(value) is int and 0 < value <= MAX_INTEGER


def parse_ref(field: Field, value: Any, siblings: Mapping[str, Any] | None = None) -> RecordRef:
    """Parse `value`: an id, a name, an `ExternalId`, `[id, name]` or `{"id": id}`."""
    ref = RecordRef(field, siblings=siblings)
    match value:
        case ExternalId():
            ref.external_id = value
        case str() if value.strip() and "\0" not in value:
            ref.name = value
        case [record_id, str() | None | False as name] if is_id(record_id):
            ref.id, ref.name = record_id, name or None
        case {"id": record_id, **other_items} if is_id(record_id) and other_items.keys() <= {"name", "display_name"}:
            ref.id = record_id
        case _ if is_id(value):
            ref.id = value
        case _:
            raise InvalidInputError(
                f"{field} takes an id, [id, name] or a name of {field.relation}, not {truncate_repr(value)}."
            )
    return ref


def get_best_matches(matches: Sequence[NameMatch]) -> list[NameMatch]:
    """Return the matches with the best rank. Archived records count only if no active record matches."""
    candidates = [match for match in matches if match.active] or matches
    best_rank = min((match.rank for match in candidates), default=0)
    return [match for match in candidates if match.rank == best_rank]


def select_match(ref: RecordRef) -> None:
    """Resolve `ref` to its single best match. Set `ref.error` for a tie, or for an archived match in a write."""
    best_matches = get_best_matches(ref.matches)
    if ref.error or not best_matches:
        return
    if len(best_matches) > 1:
        ref.error = build_ambiguity_error(ref, {})
    elif ref.siblings is not None and not best_matches[0].active:
        ref.error = NotFoundError(
            f"{truncate_repr(ref.name)} is archived. To use it, pass its id: {best_matches[0].id}."
        )
    else:
        ref.id, ref.name = best_matches[0].id, best_matches[0].display_name


def build_ambiguity_error(ref: RecordRef, details: dict[int, str]) -> AmbiguousError:
    """Return an error that lists the best matches of `ref`. `details` has a description by record id."""
    best_matches = get_best_matches(ref.matches)
    candidates = [
        [match.id, f"{match.display_name} ({details[match.id]})" if details.get(match.id) else match.display_name]
        for match in best_matches[:MAX_CANDIDATES]
    ]
    return AmbiguousError(
        f"{truncate_repr(ref.name)} matches {len(best_matches)} records of {ref.field.relation}. "
        f"Set {ref.field.name} to the id of one: {candidates}.",
        candidates=candidates,
    )
