"""The notes that any layer may add to the result of a call."""

from collections.abc import Iterator

MAX_RECORD_NOTES = 10


class Notes:
    """An ordered set of sentences for the `note` of a result."""

    def __init__(self) -> None:
        self._notes: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._notes)

    def add(self, note: str) -> None:
        """Add `note`, unless it is already present."""
        if note not in self._notes:
            self._notes.append(note)

    def add_record_note(self, note: str) -> None:
        """Add a per-record `note`, unless the note count has reached `MAX_RECORD_NOTES`."""
        if len(self._notes) < MAX_RECORD_NOTES:
            self.add(note)
