"""Tests that `data_import` rejects malformed and oversized files, and URLs outside the service."""

import io
import zipfile

import openpyxl
import pytest

from tests.conftest import FIRST_ODOO
from tests.support.service import expect_error
from tests.support.sheets import build_xlsx

pytestmark = FIRST_ODOO


def build_merged_cell_workbook():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in (["name", "city"], ["One", "Rome"], ["Two"]):
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.save(buffer)
    return buffer.getvalue()


def build_sparse_workbook():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in range(1, 700):
        workbook.active[f"XFD{row}"] = "name"
    workbook.save(buffer)
    return buffer.getvalue()


def build_zip_bomb():
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as part,
    ):
        for _ in range(600):
            part.write(bytes(2**20))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("format_name", "build_file", "expected_message"),
    [
        ("xml", lambda: b'<!DOCTYPE r [<!ENTITY a "aaaa">]><r><p><name>&a;</name></p></r>', "entities"),
        ("xml", lambda: b"<r><p><name>" + b"<a>" * 5000 + b"</a>" * 5000 + b"</name><ref/></p><p/></r>", "nested"),
        ("xml", lambda: b"<r><p>", "can't be read"),
        ("json", lambda: b"[" * 100_000, "can't be read"),
        ("json", lambda: b'[{"name": "a", "name": "b"}]', "twice"),
        ("csv", lambda: b'name\n"never closed', "quotation"),
        ("csv", lambda: b"name\n", "no rows"),
        ("csv", lambda: b"name\n" + b"x\n" * 250_001, "at most"),
        ("csv", lambda: build_xlsx([["name"]]), "not a text file"),
        ("excel", lambda: b"name\nx", "not an .xlsx, .xls or .ods file"),
        ("excel", lambda: build_xlsx([["name"], ["#N/A"]]), "Row 2: This cell contains the formula error"),
        ("excel", lambda: build_xlsx([["name"], ["=1+1"]]), "no result"),
        ("excel", build_merged_cell_workbook, "Row 2: This cell is merged"),
        ("excel", build_sparse_workbook, "blanks included"),
        ("excel", build_zip_bomb, "uncompressed"),
    ],
)
def test_malformed_or_oversized_file_returns_specific_error(admin, format_name, build_file, expected_message):
    with expect_error("invalid_input", expected_message):
        admin.data_import(model="res.partner", format=format_name, data=admin.upload_file(build_file()))


@pytest.mark.parametrize("url", ["http://127.0.0.1:9/data.csv", "file:///etc/hostname"])
def test_external_url_is_not_fetched(admin, url):
    with expect_error("invalid_input", "fetches no URL"):
        admin.data_import(model="res.partner", format="csv", data=url)
