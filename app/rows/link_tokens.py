"""Detection and redaction of the tokens in Odoo's URLs. A token grants access to a document, or resets a password."""

import base64
import re
import string
from collections.abc import Iterable, Iterator
from functools import partial

from app.rows.text_views import JOINED_VIEW, SEPARATOR_PATTERN, UNESCAPED_VIEW, Span, merge_spans

REDACTED_TEXT = "HIDDEN"

# Under these paths, every random segment is a token.
TOKEN_PATHS = (
    "rate/", "rating/", "calendar/", "hr_attendance/", "web/hook/", "chat/", "meet/", "dashboard/", "survey/",
    "pos_customer_display/", "sms_twilio/", "sign/", "planning/", "appointment/", "salary_package/", "frontdesk/",
)  # fmt: skip
# Under these paths, a random segment is a token if it follows a record id. Other websites use these names too.
RECORD_TOKEN_PATHS = ("my/", "mail/", "document/", "helpdesk/", "knowledge/", "kiosk/", "quote/", "groups/")
DOCUMENTS_PATH = "documents/"
ALL_TOKEN_PATHS = (*TOKEN_PATHS, *RECORD_TOKEN_PATHS, DOCUMENTS_PATH)
# The first path segment of Odoo's URLs, in Community and Enterprise.
ODOO_ROUTES = "|".join(path.partition("/")[0] for path in ALL_TOKEN_PATHS) + (
    r"|odoo|website|portal|payment|website_payment|invoice|shop|project_sharing|lead|leave|allocation|digest|group"
    r"|mailing|event|slides|profile|forum|discuss|im_livechat|pos(?:[-_]\w+)?|peppol|nemhandel|gmc|l10n_\w+"
    r"|google_gmail|microsoft_outlook|adyen_platforms|subscription"
)

MIME_BASE64_MARKER = "ncoding: base64"  # The end of a Content-Transfer-Encoding header.
ENCODED_SLASHES = ("%2F", "%2f", "%252", "#47;", "#x2F;", "#x2f;", "&sol;", "\\/", "\\u002")
URL_WORDS = ("token", "hash", "/web/signup", "/web/reset_password")
# A hexadecimal token can be recovered from a URL that was converted to uppercase.
WORD_MARKERS = (*URL_WORDS, *map(str.upper, URL_WORDS), MIME_BASE64_MARKER)
PATH_MARKERS = (*ALL_TOKEN_PATHS, *map(str.upper, ALL_TOKEN_PATHS))
ASCII_LOWERCASE_TABLE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # Preserves each index.
# Only a text that contains one of these substrings is searched for tokens.
TOKEN_MARKERS = (*WORD_MARKERS, *ENCODED_SLASHES, *(f"/{path}" for path in PATH_MARKERS))
PATH_MARKER_PATTERN = re.compile(f"/(?=({'|'.join(PATH_MARKERS)}))")

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
RANDOM_PREFIX = r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{20}"  # Also matches a token that a preview has truncated.
DOCUMENT_TOKEN = r"(?=[\w-]{0,21}[A-Z])[\w-]{22}o[0-9a-f]{1,8}"  # 16 bytes in base64, "o", and the record's id.
# Joined lines have no delimiter after a token, so there a token is matched by its shortest possible length.
JOINED_VALUE_PATTERN = re.compile(rf"(?i:{UUID}|[0-9a-f]{{32}})|{DOCUMENT_TOKEN}|[\w-]{{20}}", re.ASCII)
DELIMITED_VALUE_PATTERN = re.compile(r"[\w-]+(?:\.[\w-]{5,})*", re.ASCII)  # A shorter suffix is a file extension.
SAMPLE_TOKENS = ("0" * 64, "A" * 22 + "o1")

# A URL candidate is a word that contains "/" or "=". In joined lines, it also ends where the next URL starts.
DELIMITED_URL_PATTERN = re.compile(r"""(?<![^\s"'<>])[^\s"'<>/=]*+[/=][^\s"'<>]*+""")
JOINED_URL_PATTERN = re.compile(
    r"""(?:https?://|(?<![^\s"'<>])[^\s"'<>/=:]*+(?!://)[/=:])(?:[^\s"'<>h]++|h(?!ttps?://))*+""", re.IGNORECASE
)
ODOO_URL_PATTERN = re.compile(
    rf"^[(\[]?/|(?:://[^/]{{1,255}}|\w\.[a-z]{{2,24}}(?::\d+)?|[=,;|+(\[])/{{1,3}}(?:[a-z]{{2}}(?:_\w{{2,4}})?/)?"
    rf"(?:{ODOO_ROUTES})\b"
)
# Each of the following patterns matches the text that precedes a token.
ODOO_PARAMETER_PATTERN = re.compile(r"(?:tokens?|hash)=+")
# A custom module's URL may have any path, but these parameter names and value formats are specific to Odoo.
ANY_URL_PARAMETER_PATTERN = re.compile(
    rf"signup_token=+|(?:(?:access|answer|hash|guest)_token|(?:invite|tickets)_hash)=+(?={RANDOM_PREFIX})"
    r"|(?:access|signup)-5Ftoken-3D"  # In a quoted email whose links Proofpoint's mail filter has rewritten.
)
SEGMENT_PATTERNS = {
    TOKEN_PATHS: re.compile(rf"/chat/\d{{1,10}}/(?=\w{{10}})|/(?={RANDOM_PREFIX})"),
    RECORD_TOKEN_PATHS: re.compile(rf"/\d{{1,10}}/(?={RANDOM_PREFIX})"),
    (DOCUMENTS_PATH,): re.compile(rf"/(?={DOCUMENT_TOKEN})"),
}
VALUE_SUFFIX_PATTERN = re.compile(r"[\w-]*", re.ASCII)
BASE64_BLOCK_PATTERN = re.compile(r"^[A-Za-z0-9+/]{60,}+(?:\r?\n[A-Za-z0-9+/]++(?=[=\r\n]|\Z))*+=*", re.MULTILINE)


def redact_tokens(text: str, replacement: str = REDACTED_TEXT) -> str:
    """Return the field value `text` with each token replaced by `replacement`.

    If `text` is the source of an email, each base64 part that may contain a token is replaced too.
    """
    if not has_token_marker(text):
        return text
    if MIME_BASE64_MARKER in text:
        text = BASE64_BLOCK_PATTERN.sub(lambda block: block[0] if _is_safe_base64(block[0]) else replacement, text)
    return redact_url_tokens(text, replacement)


def redact_url_tokens(text: str, replacement: str = REDACTED_TEXT) -> str:
    """Return `text` with each token in an Odoo URL replaced by `replacement`. Tags inside a token are retained."""
    parts, position = [], 0
    for start, end in find_token_spans(text):
        parts += [text[position:start], replacement, *SEPARATOR_PATTERN.findall(text, start, end)]
        position = end
    return "".join([*parts, text[position:]])


def find_token_spans(text: str) -> list[Span]:
    """Return the sorted spans of the tokens in `text`, even if a URL is escaped, wrapped or interrupted by tags."""
    spans = UNESCAPED_VIEW.find_spans(text, partial(_search_urls, DELIMITED_URL_PATTERN, DELIMITED_VALUE_PATTERN))
    if not SEPARATOR_PATTERN.search(text):
        return spans
    search_joined = partial(_search_urls, JOINED_URL_PATTERN, JOINED_VALUE_PATTERN)
    joined_spans = JOINED_VIEW.find_spans(text, partial(UNESCAPED_VIEW.find_spans, search=search_joined))
    return merge_spans([*spans, *_extend_spans(text, joined_spans)])


def has_token_marker(text: str) -> bool:
    """Return whether `text` contains one of `TOKEN_MARKERS`. This is a fast prefilter for `has_token`."""
    # The test for a single character is much faster than the test for a substring.
    return _has_decoded_marker(text) or any(slash[0] in text and slash in text for slash in ENCODED_SLASHES)


def has_token(text: str) -> bool:
    """Return whether `text` contains a token that `redact_tokens` would replace."""
    return redact_tokens(text) != text


def has_redacted_token(text: str) -> bool:
    """Return whether `text` contains a URL whose token is `REDACTED_TEXT`."""
    return REDACTED_TEXT in text and any(has_token(text.replace(REDACTED_TEXT, token)) for token in SAMPLE_TOKENS)


def decode_base64_block(block: str) -> bytes:
    """Return the bytes that `block` encodes. The block may contain line breaks, and may be truncated."""
    digits = "".join(block.split()).rstrip("=")
    return base64.b64decode(f"{digits[:-1] if len(digits) % 4 == 1 else digits}==")


def _is_safe_base64(block: str) -> bool:
    """Return whether `block` encodes UTF-8 text that has neither a token nor a further base64 block."""
    try:
        text = decode_base64_block(block).decode()
    except UnicodeDecodeError:
        return False
    return "\0" not in text and not BASE64_BLOCK_PATTERN.search(text) and not find_token_spans(text)


def _has_decoded_marker(text: str) -> bool:
    return any(marker in text for marker in WORD_MARKERS) or bool(PATH_MARKER_PATTERN.search(text))


def _search_urls(url_pattern: re.Pattern[str], value_pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Yield the span of each token in the decoded `text`."""
    for url in url_pattern.finditer(text) if _has_decoded_marker(text) else ():
        position = 0
        spellings = {url[0], url[0].translate(ASCII_LOWERCASE_TABLE)}
        for start in sorted(start for spelling in spellings for start in _find_token_starts(spelling)):
            if start >= position and (value := value_pattern.match(url[0], start)):
                position = value.end()
                yield url.start() + start, url.start() + position


def _find_token_starts(url: str) -> Iterator[int]:
    """Yield the index in `url` of the first character of each token."""
    if not _has_decoded_marker(url):
        return
    yield from (match.end() for match in ANY_URL_PARAMETER_PATTERN.finditer(url))
    if odoo_url := ODOO_URL_PATTERN.search(url):
        url_paths = set(PATH_MARKER_PATTERN.findall(url))
        patterns = [pattern for paths, pattern in SEGMENT_PATTERNS.items() if not url_paths.isdisjoint(paths)]
        for pattern in (ODOO_PARAMETER_PATTERN, *patterns):
            yield from (match.end() for match in pattern.finditer(url, odoo_url.start()))


def _extend_spans(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield each of the ascending `spans`, extended to the end of the word in which it ends."""
    word_end = 0
    for start, end in spans:
        if end > word_end and (suffix := VALUE_SUFFIX_PATTERN.match(text, end)):
            word_end = suffix.end()
        yield start, word_end
