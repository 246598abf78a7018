"""Redaction of access tokens in URLs, and pattern matching on redacted text."""

import base64
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from app.queries.token_search import TOKEN_PLACEHOLDER, is_like_match
from app.rows.link_tokens import has_redacted_token, redact_tokens

UUID, HEX = "3f2b8c1e-5a7d-4e9f-b6c0-1d2e3f4a5b6c", "9" * 8 + "abcdef01" * 3
URL_TEMPLATES_AND_TOKENS = [
    ("https://erp.example.com/web/reset_password?db=x&amp;token={}", "AYMbRzQ-_x9kLm20"),
    ("https://erp.example.com/it/web/signup?token={}&login=a", "Zq81LmnOPqrs7TuvWxYz"),
    ("https://erp.example.com/my/orders/7?access_token={}", UUID),
    ("https://erp.example.com//my/invoices/7?payment_token={}#pay", HEX),
    ("/mail/view?pid=3&hash={}", HEX),
    ("/custom/approve?token={}", "s3cret"),
    ("https://erp.example.com/custom/page?access_token={}", UUID),
    ("https://erp.example.com/rate/{}/5", HEX),
    ("https://erp.example.com/survey/start/{}", UUID),
    ("https://erp.example.com/calendar/join_videocall/{}", HEX),
    ("https://erp.example.com/chat/12/{}", "aB3dE5gH7j"),
    ("https://links.example.net/?url=https%3A%2F%2Ferp.example.com%2Fweb%2Fsignup%3Ftoken%3D{}%26db%3Dx", "Zq81Lmn"),
    ("https://erp.example.com/sign/document/mail/12/{}?timestamp=1", UUID),
    ("https://erp.example.com/sign/download/12/{}/completed", UUID),
    ("https://erp.example.com/fr_BE/sign/{}", UUID),
    ("https://erp.example.com/document/share/3/{}", UUID),
    ("https://erp.example.com/odoo/documents/{}", "Xk3_9fQ2mLp-7RzT0aBcdwo1f"),
    ("https://erp.example.com/documents/content/{}?download=1", "Xk3_9fQ2mLp-7RzT0aBcdwo1f"),
    ("https://erp.example.com/my/ticket/close/5/{}", UUID),
    ("https://erp.example.com/helpdesk/ticket/5/{}", UUID),
    ("https://erp.example.com/planning/{0}/{0}.ics", UUID),
    ("https://erp.example.com/knowledge/article/invite/5/{}", HEX * 2),
    ("https://erp.example.com/calendar/view/{}?partner_id=3", HEX),
    ("https://erp.example.com/mail/track/5/{}/blank.gif", HEX * 2),
    ("https://erp.example.com/groups/subscribe/sales-1/7/{}", HEX * 2),
    ("https://erp.example.com/meet/{}", UUID),
    ("https://erp.example.com/salary_package/simulation/offer/4?token={}", HEX),
    ("https://erp.example.com/nemhandel/webhook/new-message?token={}", "AYMbRzQ-_x9kLm20"),
    ("https://erp.example.com/sign/document/mail/12/{}", UUID[:24]),  # Truncated by a preview.
    ("erp.example.com:8069/web/signup?token={}", "Zq81Lmn"),
    ("7,Acme,/web/signup?token={},draft", "Zq81Lmn"),
    ("https%3A%2F%2Ferp.example.com%2Fsign%2Fdocument%2Fmail%2F12%2F{}", UUID),
    ("https%253A%252F%252Ferp.example.com%252Fweb%252Fsignup%253Ftoken%253D{}%2526db", "Zq81Lmn"),
    ("https:&#x2F;&#x2F;erp.example.com&#47;web&sol;signup?db=x&amp;token&#61;{}&amp;a", "Zq81Lmn"),
    (r"https:\/\/erp.example.com\/web\/signup?token\u003d{}\u0026db", "Zq81Lmn"),
    ("https://erp.example.com/web/signup?token=3D{}", "Zq81Lmn"),
]
TEXTS_WITHOUT_TOKENS = [
    "token=abc and hash=def",
    "https://maps.example.com/view?key=AIza123&token=xyz",
    f"https://tracking.example.com/parcel/{UUID}",
    f"https://mcp.example.com/files/{HEX}",
    "https://erp.example.com/survey/results",
    f"https://erp.example.com/web/image/12/{UUID}.png?unique={HEX}",
    f"https://app.example.com/documents/details/{UUID}",
    f"https://app.example.com/document/{UUID}",
    f"https://cdn.example.com/2027/01/{UUID}/photo.jpg",
    f"https://git.example.com/acme/erp/commit/{HEX}",
    "https://example.com/documents/terms-and-conditions-code",
    "https://blog.example.com/posts/1?token=xyz",
    f"https://erp.example.com/survey/results\nhttps://tracking.example.com/parcel/{UUID}",
    "Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(b"Dear customer, " * 9).decode(),
]


@given(
    st.sampled_from(URL_TEMPLATES_AND_TOKENS),
    st.text(),
    st.text(),
    st.sampled_from(["{} {}. {}", '{}<a href="{}">{}', "{}\n({})\n{}"]),
)
def test_token_is_redacted_in_any_surrounding_text(url_case, prefix, suffix, text_template):
    url_template, token = url_case
    prefix, suffix = (re.sub("[/=%]", "", text) for text in (prefix, suffix))
    redacted_text = redact_tokens(text_template.format(prefix, url_template.format(token), suffix))
    assert redacted_text == text_template.format(prefix, url_template.format("HIDDEN"), suffix)


@pytest.mark.parametrize(("url_template", "token"), URL_TEMPLATES_AND_TOKENS)
def test_redacted_url_is_recognized(url_template, token):
    assert redact_tokens(url_template.format(token)) == url_template.format("HIDDEN")
    assert has_redacted_token(url_template.format("HIDDEN"))


@pytest.mark.parametrize("separator", ["\n", "\r\n ", "=\r\n", "<wbr>", '</span><span class="a b">'])
@pytest.mark.parametrize("path", ["/my/orders/7?access_token=", "/sign/document/mail/12/", "/web/signup?token="])
def test_token_is_redacted_wherever_its_url_is_interrupted(path, separator):
    url = f"https://erp.example.com{path}{UUID}"
    for index in range(url.index(path) + 14, len(url)):
        redacted_text = redact_tokens(f"Open {url[:index]}{separator}{url[index:]}\nRegards")
        assert redacted_text.replace(separator, "", 1) == f"Open {url.replace(UUID, 'HIDDEN')}\nRegards"


@seed(1)
@given(st.data())
def test_token_is_redacted_under_any_mix_of_escapes(data):
    def escape_text(text):
        templates = st.sampled_from(["{1}", "%{0:02X}", "%25{0:02x}", "&#{0};", "&amp;#x{0:x};"])
        return "".join(data.draw(templates).format(ord(character), character) for character in text)

    prefix, suffix = escape_text("https://erp.example.com") + "%2F" + escape_text("sign/7/"), escape_text("?a=b")
    assert redact_tokens(prefix + escape_text(UUID) + suffix) == f"{prefix}HIDDEN{suffix}"


@pytest.mark.parametrize(
    "body", [f"{'Dear customer, ' * 4}/my/orders/7?access_token={UUID}".encode(), b"PK\3\4\0" * 20]
)
def test_base64_part_of_email_source_is_redacted(body):
    template = "Content-Transfer-Encoding: base64\n\n{}\n\n--boundary"
    assert redact_tokens(template.format(base64.encodebytes(body).decode().strip())) == template.format("HIDDEN")


@pytest.mark.parametrize("text", TEXTS_WITHOUT_TOKENS)
def test_text_without_odoo_token_is_unchanged(text):
    assert redact_tokens(text) == text


@given(
    st.text("abA%_\\", max_size=8),
    st.lists(st.sampled_from(["a", "b", "%", "_", r"\%", r"\_"]), max_size=5).map("".join),
)
def test_like_match_agrees_with_sqlite(text, pattern):
    with closing(sqlite3.connect(":memory:")) as database:
        [[expected]] = database.execute(r"SELECT ? LIKE ? ESCAPE '\'", [text, pattern])
    assert is_like_match(text, "=ilike", pattern) == expected


def test_only_percent_wildcard_matches_token_placeholder():
    text = f"t={TOKEN_PLACEHOLDER}!"
    assert [is_like_match(text, "like", pattern) for pattern in ("t=%!", "t=_", "t=a")] == [True, False, False]
