"""An agent and an approver who recover from a fault as the manual and the error messages advise."""

import json
import re
from urllib.parse import urlsplit

from tests.support.service import MCP_HEADERS

RESPONSE_TIMEOUT_SECONDS = 60
MAX_REQUESTS = 25
MAX_RETRY_DELAY_SECONDS = 20
NEW_CALL_ADVICE = ("Press the button again", "not run again")
TRANSIENT_ERROR_CODES = ("internal", "rate_limited", "odoo_unavailable")


def build_tool_request(tool, arguments):
    """Return the `json` and `headers` of the HTTP request that calls `tool`."""
    params = {"name": tool, "arguments": {"arguments": arguments}}
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, "headers": MCP_HEADERS}


def parse_outcome(exchange):
    """Return the tool's result or error in the response of `exchange`, or None if there is none."""
    if exchange.response is None or "json" not in exchange.response.headers["content-type"]:
        return None
    body = exchange.response.json()
    outcome = json.loads(body["result"]["content"][0]["text"]) if "result" in body else body
    return outcome["result"] if outcome.get("status") == "done" and "job" in outcome else outcome


def is_success(outcome):
    """Return whether `outcome` reports that the call has finished its work."""
    return outcome is not None and "error" not in outcome and outcome.get("status", "done") == "done"


def advises_new_call(outcome):
    """Return whether `outcome` tells the agent to look in Odoo, and to send a new call for what is missing."""
    if outcome is None or "error" not in outcome:
        return False
    return outcome["error"] == "outcome_unknown" or any(advice in outcome["message"] for advice in NEW_CALL_ADVICE)


class Client:
    """Sends requests to `replica`, and to `other_replica` after the first failure."""

    def __init__(self, cluster, replica, other_replica):
        self.cluster, self.replica, self.other_replica = cluster, replica, other_replica
        self.exchanges = []

    def call_tool(self, tool, arguments):
        """Return the result or error of `tool`, or None if the replica does not respond."""
        description = f"{tool} {arguments.get('idempotency_key') or arguments.get('job') or ''}"
        return parse_outcome(self._post("/mcp", description, **build_tool_request(tool, arguments)))

    def finish_call(self, tool, arguments, key, is_retry_needed=lambda: True):
        """Send the call with the idempotency `key` until it has a final outcome, and return that outcome.

        `is_retry_needed` is evaluated before a call is resent that was rejected because of a lock.
        """
        outcome = previous_outcome = None
        for _ in range(MAX_REQUESTS):
            if outcome and (outcome.get("status") == "running" or "poll `job`" in outcome.get("message", "")):
                outcome = self.call_tool("odoo_job", {"job": outcome["job"]})
            else:
                outcome = self.call_tool(tool, arguments | {"idempotency_key": key})
            if is_success(outcome) or not self._prepare_retry(outcome, is_repeated=outcome == previous_outcome):
                break
            if outcome and outcome.get("error") == "rate_limited" and not is_retry_needed():
                break
            previous_outcome = outcome
        return outcome

    def _prepare_retry(self, outcome, *, is_repeated):
        """Do what `outcome` advises, and return whether to send another request."""
        if outcome and outcome.get("error") == "needs_approval":
            self._approve_request(urlsplit(outcome["url"]).path)
            return True
        if not outcome or outcome.get("error") != "rejected":
            self.replica = self.other_replica
        if outcome and outcome.get("error") in TRANSIENT_ERROR_CODES:
            self.cluster.run_for(min(outcome.get("retry_after", 1), MAX_RETRY_DELAY_SECONDS))
            return outcome["error"] == "rate_limited" or not is_repeated
        return outcome is None or outcome.get("status") == "running" or not is_repeated

    def _approve_request(self, path):
        admin = self.cluster.odoo.fake.admin
        page = self._post(path, "sign in", data={"login": admin.login, "secret": admin.api_key}).response
        if page and (proof := re.search(r'name="proof" value="([^"]+)"', page.text)):
            self._post(path, "approve", data={"proof": proof[1], "decision": "approve"})

    def _post(self, path, description, **content):
        if not self.replica.is_reachable:
            self.replica = self.other_replica
        exchange = self.cluster.start_exchange(self.replica, path, description, **content)
        self.exchanges.append(exchange)
        self.cluster.run_until(lambda: exchange.response or self.replica.state != "running", RESPONSE_TIMEOUT_SECONDS)
        return exchange
