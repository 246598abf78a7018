"""A file's content as numbered rows of cells under resolved columns, and the errors found in those rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app.data_io.importing.headers import ImportColumn
from app.errors import NotFoundError, ServiceError

MAX_STORED_ERRORS = 20_000
MIN_STORED_ERRORS_PER_COLUMN = 20


class ImportRow(NamedTuple):
    """The cells of one row, by column."""

    number: int  # The row number in the user's spreadsheet. In JSON and XML, the record's 1-based position.
    cells: dict[ImportColumn, Any]
    record_depth: int | None = None  # In JSON and XML, the one2many nesting depth of the record that the row starts.


class RowError(NamedTuple):
    """An error with a row number and, for an error in a single cell, the column header."""

    row: int
    column: str | None
    error: ServiceError


class RowErrorList:
    """Counts all row errors, and stores a bounded number of errors.

    Beyond `MAX_STORED_ERRORS`, each column still stores `MIN_STORED_ERRORS_PER_COLUMN` errors, so all are reported.
    """

    def __init__(self, row_errors: Iterable[RowError] = ()) -> None:
        self.stored: list[RowError] = []
        self.row_numbers: set[int] = set()
        self.count_by_column: Counter[str | None] = Counter()
        self.not_found_count_by_column: Counter[str | None] = Counter()
        self.extend(row_errors)

    def __len__(self) -> int:
        return self.count_by_column.total()

    def append(self, row_error: RowError) -> None:
        """Count `row_error`, and store the error unless both storage limits are reached."""
        row, column, error = row_error
        self.row_numbers.add(row)
        self.count_by_column[column] += 1
        self.not_found_count_by_column[column] += isinstance(error, NotFoundError)
        if len(self.stored) < MAX_STORED_ERRORS or self.count_by_column[column] <= MIN_STORED_ERRORS_PER_COLUMN:
            # Store a copy of the exception, so that the original's traceback frames can be freed.
            self.stored.append(RowError(row, column, error.with_message(error.message)))

    def extend(self, row_errors: Iterable[RowError]) -> None:
        """Append each of `row_errors`."""
        for row_error in row_errors:
            self.append(row_error)


@dataclass
class ImportTable:
    """The format-independent content of a file, with the errors and notes that the import has collected."""

    columns: list[ImportColumn]
    rows: list[ImportRow]
    errors: RowErrorList = field(default_factory=RowErrorList)
    notes: list[str] = field(default_factory=list)
    # The number of non-empty cells in each column.
    value_counts: Counter[ImportColumn] = field(default_factory=Counter)


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is None, an empty list, or a string of only whitespace."""
    return cell is None or cell == [] or (isinstance(cell, str) and not cell.strip())
