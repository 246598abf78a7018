"""Types and cell conversions that the spreadsheet readers share."""

import re
from collections.abc import Callable, Generator
from datetime import date, datetime, time
from typing import NamedTuple

from app.data_io.formats.base import CellError, SheetGrid, check_cell_count

FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|\\.')
DIGIT_MASK_PATTERN = re.compile(r"0[0 -]*0")


class CellCounter:
    """Enforces the cell limit across all sheets of a file."""

    def __init__(self) -> None:
        self._cell_count = 0

    def add_cells(self, cell_count: int) -> None:
        """Add `cell_count` to the total. Raise `InvalidInputError` if the total exceeds the limit."""
        self._cell_count += cell_count
        check_cell_count(self._cell_count)


class Sheet(NamedTuple):
    """A sheet whose cells are read on demand."""

    title: str
    is_visible: bool
    read_grid: Callable[[CellCounter], SheetGrid]  # Valid only until the iterator advances to the next sheet.


SheetIterator = Generator[Sheet]


def apply_number_format(number: float, number_format: str) -> float | str:
    """Return `number` as text if `number_format` is a percentage or a digit mask, and as a float otherwise."""
    if "%" in number_format and "%" in FORMAT_LITERAL_PATTERN.sub("", number_format):
        return f"{number * 100:.10g}%"
    mask = number_format.replace("\\", "").replace('"', "")
    if DIGIT_MASK_PATTERN.fullmatch(mask) and number == int(number):  # The mask 00000 displays postcode 1067 as 01067.
        digits = f"{int(number):0{mask.count('0')}}"
        return mask.replace("0", "{}").format(*digits) if len(digits) == mask.count("0") else digits
    return float(number)


def normalize_datetime(value: datetime) -> date:
    """Return a `date` if the time of `value` is midnight, and `value` itself otherwise."""
    return value.date() if value.time() == time() else value


def build_formula_error(error_text: str) -> CellError:
    """Return the `CellError` for a formula that evaluated to `error_text`, such as #N/A."""
    return CellError(f"This cell contains the formula error {error_text}. Fix or clear it.")
