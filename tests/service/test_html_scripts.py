"""A script in an HTML value is forbidden, since Odoo doesn't sanitize every HTML field."""

import pytest

from tests.support.fake_odoo.schema import FIELDS, TAG
from tests.support.service import expect_error

SCRIPTS = ("<p>a</p><script>run()</script>", '<img src="a" onerror="run()">', '<a href=" Java\tscript:run()">a</a>')
# A browser and `html.parser` read each of these differently.
AMBIGUOUS_SCRIPTS = (
    "<svg><style><img src=a onerror=run()></style></svg>",
    '<p>a</p><noscript><a title="</noscript><img src=a onerror=run()>">',
    "<p>a</p><![CDATA[><img src=a onerror=run()>]]>",
    '<a href="javascript:run()" href="a">a</a>',
    '<svg><a><animate attributeName="href" values="a;javascript:run()"/></a></svg>',
)


@pytest.fixture(autouse=True)
def _html_field(monkeypatch):
    monkeypatch.setitem(FIELDS[TAG], "content", FIELDS[TAG]["color"] | {"type": "html"})


def test_script_is_forbidden_and_formatting_is_not(agent, database):
    tag = database.create(TAG, name="Gold")

    for markup in (*SCRIPTS, *AMBIGUOUS_SCRIPTS):
        with expect_error("forbidden", "running code"):
            agent.odoo_write(model=TAG, ids=[tag], values={"content": markup})
        with expect_error("forbidden", "running code"):
            agent.execute_kw(TAG, "write", [tag], {"content": markup})

    agent.odoo_write(model=TAG, ids=[tag], values={"content": '<p><a href="https://example.com">Terms</a></p>'})
