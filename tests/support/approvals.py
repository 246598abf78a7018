"""Helpers that request an approval and use the approval page over plain HTTP."""

import html
import re

import httpx

from tests.support.service import expect_error


def expect_approval_request(call, *fragments):
    """Assert that `call()` fails with `needs_approval` and all `fragments`, and return the error."""
    with expect_error("needs_approval", *fragments) as error:
        call()
    return error


def extract_page_text(response):
    """Return the text of an HTML response's body, with normalized whitespace."""
    body = response.text.partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


class Approver:
    """A user who has submitted the sign-in form of the approval page at `url`, through the client `http`."""

    def __init__(self, url, login="admin", secret="admin", http=httpx):
        self.url, self._http = url, http
        self.response = http.post(url, data={"login": login, "secret": secret}, timeout=60)
        self.page_text = extract_page_text(self.response)
        self.proof = "".join(re.findall(r'name="proof" value="([^"]+)"', self.response.text))

    def submit_decision(self, decision, url=None, **headers):
        """Post `decision` ("approve" or "decline") with the form token `self.proof`, and return the response."""
        form = {"proof": self.proof, "decision": decision}
        return self._http.post(url or self.url, data=form, headers=headers, timeout=60)


def run_with_approval(agent, call, *fragments):
    """Approve `call()` as the administrator, and return the result. The approval page must contain all `fragments`."""
    error = expect_approval_request(call)
    approver = Approver(error["url"])
    assert all(str(fragment) in approver.page_text for fragment in fragments), approver.page_text
    response = approver.submit_decision("approve")
    assert response.is_success, extract_page_text(response)
    return agent.odoo_job(job=error["job"])["result"]
