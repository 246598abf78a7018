"""The field values that one call has committed, from which it recognizes the effects of its own transactions."""

from array import array
from collections import defaultdict
from typing import Any

from app import Json


class WrittenValues:
    """The committed values by (model, id). Only a hash of each value is stored, since an import has many."""

    def __init__(self) -> None:
        self._hashes: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))

    def add_values(self, record: tuple[str, int], values: Json) -> None:
        """Record that the call wrote `values` to `record`."""
        self._hashes[record].extend(_compute_hash(name, value) for name, value in values.items())

    def has_value(self, record: tuple[str, int], field_name: str, value: Any) -> bool:
        """Return whether the call wrote `value` to `field_name` of `record`."""
        return _compute_hash(field_name, value) in self._hashes.get(record, ())


def _compute_hash(field_name: str, value: Any) -> int:
    return hash((field_name, repr(value) if isinstance(value, list | dict) else value or False))
