"""The capabilities that the MCP server advertises."""

import json


def test_no_subscription_is_advertised(start_offline_service):
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    assert "true" not in json.dumps(start_offline_service().send_request("initialize", params)["capabilities"])
