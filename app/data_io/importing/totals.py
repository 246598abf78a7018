"""Detects the total and subtotal rows of a spreadsheet."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app.data_io.importing.numbers import DECIMAL_MARKS, try_parse_number

NumbersByColumn = dict[tuple[int, str], float]  # The key is (column index, decimal mark).

TOTAL_LABEL_PATTERN = re.compile(
    r"\W*((grand|sub|sous|zwischen)\W?)?(tota+l(e|es|s|i)?|sum(me|a)?|somm[ae]|gesamt\w*|razem)\W*", re.IGNORECASE
)


def find_total_rows(rows: list[list[Any]], id_indexes: set[int]) -> Iterator[tuple[int, bool]]:
    """Yield the index of each total row, and whether that classification is certain.

    A total row has a total label as its first text cell, no id, and a number that is the sum of the preceding rows.
    A row with additional text is uncertain, since a company can be named Total.
    """
    if not _has_total_label(rows):
        return
    grand_totals: NumbersByColumn = defaultdict(float)
    subtotals: NumbersByColumn = defaultdict(float)
    for row_index, row in enumerate(rows):
        numbers = _parse_numbers(row)
        numeric_indexes = {index for index, _ in numbers}
        texts = _collect_texts(row, numeric_indexes)
        is_candidate = texts and TOTAL_LABEL_PATTERN.fullmatch(texts[0]) and not numeric_indexes & id_indexes
        if is_candidate and (_has_matching_sum(numbers, grand_totals) or _has_matching_sum(numbers, subtotals)):
            yield row_index, len(texts) == 1
            subtotals.clear()
            continue
        for key, number in numbers.items():
            grand_totals[key] += number
            subtotals[key] += number


def _has_total_label(rows: list[list[Any]]) -> bool:
    return any(isinstance(cell, str) and TOTAL_LABEL_PATTERN.fullmatch(cell) for row in rows for cell in row)


def _parse_numbers(row: list[Any]) -> NumbersByColumn:
    return {
        (index, mark): number
        for index, cell in enumerate(row)
        for mark in DECIMAL_MARKS
        if (number := _parse_number(cell, mark)) is not None
    }


def _parse_number(cell: Any, decimal_mark: str) -> float | None:
    if isinstance(cell, str):
        return try_parse_number(cell, decimal_mark)
    return cell if type(cell) in (int, float) else None


def _collect_texts(row: list[Any], numeric_indexes: set[int]) -> list[str]:
    return [str(cell) for index, cell in enumerate(row) if index not in numeric_indexes and str(cell or "").strip()]


def _has_matching_sum(numbers: NumbersByColumn, sums: NumbersByColumn) -> bool:
    return any(number and math.isclose(sums[key], number, abs_tol=0.011) for key, number in numbers.items())
