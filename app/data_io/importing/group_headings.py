"""Detects the group heading rows, such as "New (2)", that Odoo's grouped export inserts between records."""

import math
import re
from bisect import bisect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from app.data_io.importing.numbers import DECIMAL_MARKS, try_parse_number

HEADING_PATTERN = re.compile(r"( *)\S.* \((\d{1,7})\)", re.DOTALL)
MAX_GROUP_DEPTH = 10

RowsByNumber = dict[int, list[Any]]
RowPredicate = Callable[[list[Any]], bool]


class _GroupHeading(NamedTuple):
    indent: int
    record_count: int


def find_heading_rows(rows: RowsByNumber, is_record_start: RowPredicate) -> tuple[list[int], bool]:
    """Return the numbers of the heading rows among the non-blank `rows`, and whether that result is certain.

    The result is certain if each heading's record count, and the first heading's totals, match the group's rows.
    """
    if not rows or not (first_heading := _parse_heading(next(iter(rows.values())))):
        return [], True
    row_numbers = [number for number, row in rows.items() if is_record_start(row) or _parse_heading(row)]
    heading_numbers = _GroupParser(rows, row_numbers).parse_groups()
    if heading_numbers is None:
        return _find_candidate_headings(rows, row_numbers), False
    heading_number_set = set(heading_numbers)
    record_rows = [rows[number] for number in row_numbers if number not in heading_number_set]
    return heading_numbers, _has_matching_total(rows[row_numbers[0]], record_rows[: first_heading.record_count])


def find_duplicate_rows(rows: RowsByNumber, heading_numbers: list[int], is_record_start: RowPredicate) -> Iterator[int]:
    """Yield the numbers of the record rows that also occur in an earlier group."""
    first_group_by_row: dict[str, int] = {}
    for row_number, row in rows.items():
        group_number = bisect(heading_numbers, row_number)
        is_record = row_number != heading_numbers[group_number - 1] and is_record_start(row)
        if is_record and first_group_by_row.setdefault(repr(row), group_number) != group_number:
            yield row_number


class _GroupParser:
    """Parses rows as nested groups by recursive descent, using the record count of each heading."""

    def __init__(self, rows: RowsByNumber, row_numbers: list[int]) -> None:
        self._rows = rows
        self._remaining_numbers = row_numbers[::-1]  # A stack, with the next row on top.
        self._heading_numbers: list[int] = []

    def parse_groups(self) -> list[int] | None:
        """Return the row numbers of all headings, or None if a record count doesn't match."""
        while self._remaining_numbers:
            if self._parse_group(0) is None:
                return None
        return self._heading_numbers

    def _parse_group(self, depth: int) -> int | None:
        """Consume one group and return its record count, or return None if the rows don't match that count."""
        if depth > MAX_GROUP_DEPTH or not (heading := self._peek_heading()):
            return None
        self._heading_numbers.append(self._remaining_numbers.pop())
        next_heading = self._peek_heading()
        if next_heading and next_heading.indent > heading.indent:
            record_count = 0
            while record_count < heading.record_count and (subgroup_count := self._parse_group(depth + 1)) is not None:
                record_count += subgroup_count
            return record_count if record_count == heading.record_count else None
        if heading.record_count > len(self._remaining_numbers):
            return None
        del self._remaining_numbers[len(self._remaining_numbers) - heading.record_count :]
        return heading.record_count

    def _peek_heading(self) -> _GroupHeading | None:
        return _parse_heading(self._rows[self._remaining_numbers[-1]]) if self._remaining_numbers else None


def _find_candidate_headings(rows: RowsByNumber, row_numbers: list[int]) -> list[int]:
    """Return the `row_numbers` that parse as headings, or [] if all rows do, since such rows must be records."""
    candidates = [number for number in row_numbers if _parse_heading(rows[number])]
    return candidates if len(candidates) < len(row_numbers) else []


def _has_matching_total(heading_row: list[Any], record_rows: list[list[Any]]) -> bool:
    """Return whether `heading_row` has no numbers, or has a column's sum or average over `record_rows`."""
    totals = {index: total for index, cell in enumerate(heading_row) if index and (total := _parse_number(cell))}
    for index, total in totals.items():
        column_sum = sum(_parse_number(row[index]) for row in record_rows if index < len(row))
        if any(math.isclose(total, column_sum / divisor, abs_tol=0.011) for divisor in (1, len(record_rows) or 1)):
            return True
    return not totals


def _parse_number(cell: Any) -> float:
    """Return the numeric value of `cell`, or 0 if `cell` is not numeric."""
    values = (try_parse_number(cell, mark) for mark in DECIMAL_MARKS) if isinstance(cell, str) else [cell]
    return next((value for value in values if isinstance(value, int | float)), 0)


def _parse_heading(row: list[Any]) -> _GroupHeading | None:
    """Parse `row` as a heading, or return None. The other cells of a heading row contain only totals."""
    match = HEADING_PATTERN.fullmatch(row[0]) if isinstance(row[0], str) else None
    return _GroupHeading(len(match[1]), int(match[2])) if match and not _has_text_cells(row) else None


def _has_text_cells(row: list[Any]) -> bool:
    texts = (cell for cell in row[1:] if isinstance(cell, str) and cell.strip() not in ("", "True", "False"))
    return any(all(try_parse_number(text, mark) is None for mark in DECIMAL_MARKS) for text in texts)
