"""Tests the XLSX, XLS and ODS readers, and the detection of group headings."""

from datetime import date

import odfdo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.data_io.formats import workbook
from app.data_io.formats.base import ReadOptions
from app.data_io.formats.workbook.sheet import apply_number_format
from app.data_io.importing.dates import parse_serial_date
from app.data_io.importing.group_headings import find_heading_rows
from app.errors import InvalidInputError
from tests.support.sheets import PercentageCell, build_ods, build_xls, build_xlsx

ALL_FORMATS = pytest.mark.parametrize("build_file", [build_xlsx, build_xls, build_ods])
DATES = st.dates(date(1930, 1, 1), date(2100, 1, 1))
CELLS = (
    st.none()
    | st.booleans()
    | DATES
    | st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
    | st.text("aé東 <&1", min_size=1)
)


def collect_nonblank_cells(rows):
    return {
        (row_index, column_index): cell
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row)
        if cell is not None
    }


def parse_rows(content):
    [grid] = workbook.parse_file(content, ReadOptions()).grids.values()
    return grid.rows


@ALL_FORMATS
@settings(max_examples=30)
@given(st.lists(st.lists(CELLS, max_size=5), min_size=1, max_size=5))
def test_cell_values_round_trip(build_file, rows):
    assert collect_nonblank_cells(parse_rows(build_file(rows))) == collect_nonblank_cells(rows)


@ALL_FORMATS
def test_percentage_is_parsed_as_text(build_file):
    assert parse_rows(build_file([[PercentageCell(0.15)]])) == [["15%"]]


@ALL_FORMATS
def test_corrupt_file_is_rejected(build_file):
    with pytest.raises(InvalidInputError, match="corrupt"):
        parse_rows(build_file([["a"]])[:600])


@pytest.mark.parametrize(
    ("number", "number_format", "expected"),
    [
        (0.15, "0.0%;[Red]-0.0%", "15%"),
        (15, "0\\%", 15),
        (21341234, "00000\\-0000", "02134-1234"),
        (1067, "0.00", 1067),
    ],
)
def test_number_format_is_applied(number, number_format, expected):
    assert apply_number_format(number, number_format) == expected


def test_ods_cell_text_excludes_link_targets_and_comments():
    cells = """<table:table-row>
        <table:table-cell office:value-type="string">
        <text:p><text:a xlink:href="mailto:a@b.example">a@b.example</text:a></text:p>
        </table:table-cell><table:table-cell office:value-type="float" office:value="1067"><office:annotation>
        <text:p>Check</text:p></office:annotation><text:p>01067</text:p></table:table-cell></table:table-row>"""
    assert parse_rows(build_ods([odfdo.Element.from_tag(cells)])) == [["a@b.example", "01067"]]


def test_ods_repeated_rows_are_counted_before_expansion():
    assert parse_rows(build_ods([["a"], ["b"]], last_row_repeated=2)) == [["a"], ["b"], ["b"]]
    assert parse_rows(build_ods([["a"], []], last_row_repeated=10**6)) == [["a"]]
    with pytest.raises(InvalidInputError, match="at most"):
        parse_rows(build_ods([["a"], ["b"]], last_row_repeated=10**9))


@given(DATES)
def test_serial_number_is_parsed_as_date(day):
    serial = day.toordinal() - date(1900, 1, 1).toordinal() + 2
    assert parse_serial_date(serial) == parse_serial_date(float(serial)) == parse_serial_date(f" {serial}") == day
    assert parse_serial_date(day.year) is None


def find_headings(rows):
    return find_heading_rows(dict(enumerate(rows)), lambda row: bool(row[0]))


@given(
    st.lists(
        st.lists(st.lists(st.sampled_from(["Chair", "Table (2)"]), min_size=1, max_size=3), min_size=1), min_size=1
    )
)
def test_group_headings_are_detected_by_record_count(groups):
    rows = []
    for group in groups:
        rows.append([f"Outer ({sum(map(len, group))})", "", 2.0, 1.0])
        for names in group:
            rows.append([f"    Inner ({len(names)})", "", 2.0, 1.0])
            rows += [row for name in names for row in ([name, "", 2.0], ["", "a further line", 3.0])]
    assert find_headings(rows) == ([row_index for row_index, row in enumerate(rows) if row[-1] == 1.0], True)


def test_group_headings_with_mismatched_counts_are_uncertain():
    assert find_headings([["New (2)", ""], ["A", "x"], ["Won (1)", ""], ["B", "y"]]) == ([0, 2], False)
    assert find_headings([["Batteries (2)", 5.0], ["Nails", 3.0], ["Hammer", 9.0]]) == ([0], False)
    assert find_headings([["Chair (4)", 5.0], ["Table (2)", 7.0]])[0] == []
