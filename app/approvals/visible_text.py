"""Converts values to text in which an approver can see every difference."""

import re
import unicodedata

from bs4 import BeautifulSoup, Tag
from bs4.element import PreformattedString

from app.rows.link_tokens import redact_tokens

# The tags whose meaning is preserved in the output of `convert_html_to_text`.
TEXT_TAGS = re.compile(
    r"a|b|blockquote|br|code|div|em|h[1-6]|hr|i|img|li|ol|p|pre|span|strong|t(able|body|[dhr]|head)|ul?"
)
DISPLAYED_ATTRIBUTES = {("a", "href"), ("img", "src")}
PLACEHOLDER_PATTERN = re.compile(r"\{\{|\{%|\$\{|<%")

INVISIBLE_CATEGORIES = {"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs"}
# Letters, marks and symbols that have no glyph: fillers, variation selectors and the blank Braille pattern.
BLANK_CHARACTER_PATTERN = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Emojis and scripts such as Persian need joiners, so these are ordinary after a character of such a script.
JOINED_CHARACTER = r"[\u0600-\u0dff\u2190-\u27ff\u2b00-\u2bff\U0001f000-\U0001faff]\ufe0f?[\u200c\u200d]?"
SUSPECT_CHARACTER_PATTERN = re.compile(rf"{JOINED_CHARACTER}|\r(?!\n)|[^\r\n\t -~]")
EDGE_WHITESPACE_PATTERN = re.compile(r"\A\s|\s\Z")
WORD_PATTERN = re.compile(r"[^\W\d_]+")
LATIN_LETTER_PATTERN = re.compile("[A-Za-z]")
LOOKALIKE_LETTER_PATTERN = re.compile(r"[\u0370-\u03bb\u03bd-\u052f]")  # Greek and Cyrillic, except the unit prefix mu.


def convert_html_to_text(markup: str) -> str:
    """Return the text of `markup`, with the URL of each link and image, and with access tokens redacted."""
    document = BeautifulSoup(markup, "html.parser")
    for node in document.select("a[href], img[src]"):
        node.append(f" ({node.get('href') or node.get('src')})")
    return redact_tokens(" ".join(document.get_text(" ").split()))


def has_hidden_markup(markup: str) -> bool:
    """Return whether `markup` has a placeholder, or a tag, attribute or comment that `convert_html_to_text` omits."""
    nodes = BeautifulSoup(markup, "html.parser").descendants
    return bool(PLACEHOLDER_PATTERN.search(markup)) or any(
        _is_hidden_tag(node) if isinstance(node, Tag) else isinstance(node, PreformattedString) for node in nodes
    )


def _is_hidden_tag(tag: Tag) -> bool:
    return not TEXT_TAGS.fullmatch(tag.name) or any((tag.name, name) not in DISPLAYED_ATTRIBUTES for name in tag.attrs)


def reveal_characters(text: str) -> str:
    """Return `text` with a code point, such as ⟦U+202E⟧, in place of each character that could mislead a reader.

    These are invisible and bidirectional characters, whitespace at either end, and lookalike letters in a Latin word.
    """
    text = WORD_PATTERN.sub(_reveal_lookalike_letters, text)
    text = SUSPECT_CHARACTER_PATTERN.sub(_reveal_invisible_character, text)
    return EDGE_WHITESPACE_PATTERN.sub(_format_code_point, text)


def _reveal_lookalike_letters(word: re.Match[str]) -> str:
    is_latin = LATIN_LETTER_PATTERN.search(word[0])
    return LOOKALIKE_LETTER_PATTERN.sub(_format_code_point, word[0]) if is_latin else word[0]


def _reveal_invisible_character(match: re.Match[str]) -> str:
    character = match[0][0]
    if unicodedata.category(character) in INVISIBLE_CATEGORIES or BLANK_CHARACTER_PATTERN.match(character):
        return _format_code_point(match)
    return match[0]


def _format_code_point(match: re.Match[str]) -> str:
    return "".join(f"⟦U+{ord(character):04X}⟧" for character in match[0])
