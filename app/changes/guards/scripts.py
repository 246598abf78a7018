"""Guards against scripts in HTML values. Odoo doesn't sanitize every HTML field, such as a blog post's content."""

import html
import re

from bs4 import BeautifulSoup, Tag

from app.changes.change import FieldRestriction
from app.changes.record_input import RecordInput
from app.schema.fields import Field

SCRIPT_TAGS = ("script", "object", "embed", "base")
SCRIPT_URL_PATTERN = re.compile(r"(?:javascript|vbscript):|data:text/html", re.IGNORECASE)
URL_IGNORED_PATTERN = re.compile(r"[\x00-\x20]")  # A browser ignores some of these characters in a URL's scheme.
# Inside this markup, a browser may find other tags than `html.parser` does, so the source text is searched too.
AMBIGUOUS_MARKUP_PATTERN = re.compile(r"<(?:[!?]|svg|math|no|style|title|textarea|xmp|iframe|plaintext)", re.IGNORECASE)
SCRIPT_SOURCE_PATTERN = re.compile(
    rf"""<(?:{"|".join(SCRIPT_TAGS)})\b|[\s/"'](?:on[a-z]{{3,}}+|srcdoc)\s*+=""", re.IGNORECASE
)
SCRIPT_URL_SOURCE_PATTERN = re.compile(r"""[=;]["']?javascript:""", re.IGNORECASE)


def guard_scripts(field: Field, record_inputs: list[RecordInput]) -> None:
    """Add a `FieldRestriction` to each input whose value for the HTML `field` has a script."""
    if field.type != "html":
        return
    restriction = FieldRestriction(field.model, field.name, "running code: this HTML has a script")
    for record_input in record_inputs:
        if field.name not in record_input.added_fields and _has_script(record_input.values[field.name] or ""):
            record_input.restrictions.append(restriction)


def _has_script(markup: str) -> bool:
    if "<" not in markup:
        return False
    if AMBIGUOUS_MARKUP_PATTERN.search(markup) and _has_script_source(markup):
        return True
    document = BeautifulSoup(markup, "html.parser", on_duplicate_attribute="ignore")  # A browser uses the first one.
    return any(map(_is_script_tag, document.find_all(True)))


def _has_script_source(markup: str) -> bool:
    decoded_markup = URL_IGNORED_PATTERN.sub("", html.unescape(markup))
    return bool(SCRIPT_SOURCE_PATTERN.search(markup) or SCRIPT_URL_SOURCE_PATTERN.search(decoded_markup))


def _is_script_tag(tag: Tag) -> bool:
    return tag.name in SCRIPT_TAGS or any(
        name.startswith("on") or name == "srcdoc" or SCRIPT_URL_PATTERN.match(URL_IGNORED_PATTERN.sub("", str(value)))
        for name, value in tag.attrs.items()
    )
