"""The text of an approval page hides no difference between two values."""

import unicodedata

import pytest

from app.approvals.visible_text import has_hidden_markup, reveal_characters
from app.context.approval_gate import DisplayedDatetime


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IT60\u202e1234", "IT60⟦U+202E⟧1234"),
        ("pay\u200bpal", "pay⟦U+200B⟧pal"),
        ("pay\u200dpal", "pay⟦U+200D⟧pal"),
        ("a\U000e0041", "a⟦U+E0041⟧"),
        ("a\u3164\ufe01", "a⟦U+3164⟧⟦U+FE01⟧"),
        (" Acme\n", "⟦U+0020⟧Acme⟦U+000A⟧"),
        ("billing@p\u0430ypal.com", "billing@p⟦U+0430⟧ypal.com"),
    ],
)
def test_misleading_character_is_shown_as_a_code_point(text, expected):
    assert reveal_characters(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Müller & Söhne",
        "line 1\r\nline 2",
        "ООО Ромашка",
        "می\u200cخواهم",
        "שלום",
        "東京",
        "👩\u200d💻 ❤\ufe0f",
        "5 μm",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert reveal_characters(text) == text


def test_no_format_or_control_character_remains_in_latin_text():
    characters = [chr(code) for code in range(0x20000) if unicodedata.category(chr(code)) in ("Cf", "Cc")]
    for character in characters:
        assert character in "\n\t" or character not in reveal_characters(f"a{character}b")


@pytest.mark.parametrize(
    "markup",
    [
        '<p>Dear <t t-out="object.name"/>,</p>',
        "<p>Dear {{ object.name }}</p>",
        '<p style="display: none">Hi</p>',
        '<a href="https://example.com" onclick="run()">Hi</a>',
        "<p>Hi<!-- comment --></p>",
        "<p>Hi</p><script>run()</script>",
        '<iframe src="https://example.com"></iframe>',
        "<p>Pay <s>100</s></p>",
    ],
)
def test_markup_that_its_text_omits_is_detected(markup):
    assert has_hidden_markup(markup)


def test_ordinary_rich_text_has_no_hidden_markup():
    assert not has_hidden_markup('<p>Hi <b>Ann</b>,<br><a href="https://example.com">see</a></p><ul><li>1</li></ul>')


@pytest.mark.parametrize(
    ("shift", "is_equivalent"), [(0, True), (3600, True), (86_400, False), (60, False), (-1, False)]
)
def test_datetime_may_only_advance_with_the_clock(shift, is_equivalent):
    displayed = DisplayedDatetime(value=1_000_000, built_at=0)

    assert displayed.is_equivalent(DisplayedDatetime(displayed.value + shift, built_at=3600)) is is_equivalent
