"""The limit on the number of cells in a file."""

import pytest

from app.data_io.formats import FORMATS, base, xml
from app.errors import InvalidInputError


@pytest.mark.parametrize(
    ("format_name", "data"),
    [
        ("csv", "a,b\n" + "," * 6_000_000),
        ("json", "[[" + "1," * 6_000_000 + "1]]"),
        ("xml", "<a>" + "<b c='1'/>" * 9 + "</a>"),
    ],
    ids=["csv", "json", "xml"],
)
def test_file_exceeding_cell_limit_is_rejected(format_name, data, monkeypatch):
    monkeypatch.setattr(xml, "MAX_CELLS", 10)
    with pytest.raises(InvalidInputError, match="cells"):
        FORMATS[format_name].parse_file(data, base.ReadOptions())
