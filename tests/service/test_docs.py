"""The tool reference is current, every setting is documented, and every link resolves."""

import os
import re

import pytest

from app.settings import Settings
from tests.support.odoo import ROOT
from tests.support.reference import build_tool_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOL_REFERENCE_PATH = ROOT / "docs/tools.md"


def test_tool_reference_matches_tool_definitions(start_offline_service):
    """After an intended change, run with UPDATE_SNAPSHOTS=1 to regenerate docs/tools.md."""
    expected = build_tool_reference(start_offline_service().send_request("tools/list")["tools"])
    if os.environ.get("UPDATE_SNAPSHOTS"):
        TOOL_REFERENCE_PATH.write_text(expected)
    assert TOOL_REFERENCE_PATH.read_text() == expected


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
