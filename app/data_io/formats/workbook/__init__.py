"""Reads XLSX, XLS and ODS files, with cell values as a spreadsheet displays them. The content determines the format."""

import io
import zipfile
from contextlib import closing

from app.data_io.formats import base
from app.data_io.formats.workbook import ods, xls, xlsx
from app.data_io.formats.workbook.sheet import CellCounter, SheetIterator
from app.errors import InvalidInputError, ServiceError, truncate_repr
from app.utils.units import MIB
from app.values.conversion import decode_base64

MAX_UNCOMPRESSED_BYTES = 256 * MIB


def parse_file(data: bytes | str, options: base.ReadOptions) -> base.Workbook:
    """Parse the sheet that `options.sheet` names, or all visible sheets. A string `data` is decoded as base64."""
    data = decode_base64(data, "`data`, for an Excel file,") if isinstance(data, str) else data
    grids, titles, cell_counter = {}, [], CellCounter()
    try:
        with closing(_open_sheets(data)) as sheets:
            for sheet in sheets:
                titles.append(sheet.title)
                is_selected = sheet.title.casefold() == options.sheet.casefold() if options.sheet else sheet.is_visible
                if is_selected:
                    grids[sheet.title] = sheet.read_grid(cell_counter)
    except ServiceError:
        raise
    except Exception:  # The libraries have no specific exception class for a corrupt file.
        raise InvalidInputError(
            "This is not an .xlsx, .xls or .ods file, or it is corrupt or has a password. Check `format`."
        ) from None
    if not grids:
        raise InvalidInputError(f"There is no sheet {truncate_repr(options.sheet)}. Give `sheet`: {', '.join(titles)}.")
    return base.Workbook(grids)


def _open_sheets(data: bytes) -> SheetIterator:
    if not data.startswith(b"PK"):
        return xls.iter_sheets(data)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise InvalidInputError(f"The uncompressed file exceeds {MAX_UNCOMPRESSED_BYTES // MIB} MiB. Split it.")
        return ods.iter_sheets(data) if ods.CONTENT_PATH in archive.namelist() else xlsx.iter_sheets(data)
