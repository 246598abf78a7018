"""Odoo versions that the suite can't run, simulated by a proxy with responses derived from their source code."""

import pytest

from tests.support.proxy import build_rpc_error, build_rpc_result
from tests.support.service import expect_error


@pytest.fixture
def agent(start_service, proxy):
    return start_service(odoo_url=proxy.url)


@pytest.mark.parametrize("key", ["create_date", "create_date:month"], ids=["15", "16 to 18"])
def test_period_start_is_read_from_range(agent, proxy, key):
    bounds = {key: {"from": "2027-06-30 22:00:00", "to": "2027-07-31 22:00:00"}}
    proxy.inject_fault(
        "formatted_read_group", build_rpc_error("builtins.AttributeError", "The method 'x' does not exist on the model")
    )
    proxy.inject_fault(
        "read_group", build_rpc_result([{"create_date:month": "luglio 2027", "__count": 3, "__range": bounds}])
    )
    result = agent.odoo_aggregate(model="res.country", group_by=["create_date"], context={"tz": "Europe/Rome"})
    assert result["groups"] == [{"create_date:month": "2027-07", "count": 3}]


def test_odoo_20_binary_object_is_decoded(agent, proxy):
    agent.odoo_read_file(model="res.partner", id=1, field="image_128")
    row = {"id": 1, "image_128": {"filename": "a", "size": 4, "content": "JVBERg=="}}
    proxy.inject_fault("read", build_rpc_result([row]))
    assert agent.download_file(agent.odoo_read_file(model="res.partner", id=1, field="image_128")) == b"%PDF"
    proxy.inject_fault("search_read", build_rpc_result([row]))
    assert agent.execute_kw("res.partner", "read", [1], ["image_128"]) == [{"id": 1, "image_128": "4 bytes"}]


def test_odoo_20_identity_check_renews_session(agent, proxy):
    proxy.inject_fault("search_count", build_rpc_error("odoo.http.session.CheckIdentityException", "Check identity"))
    assert agent.execute_kw("res.partner", "search_count", [["id", "=", 1]]) == 1
    assert proxy.count_logins() == 2


def test_odoo_15_unlistable_models_fall_back_with_note(agent, proxy):
    proxy.inject_fault("get_available_models", build_rpc_error("odoo.exceptions.AccessError", "No"), times=99)
    result = agent.odoo_list_models()
    assert "sale.order" in result["models"] and "only the main ones" in result["note"]


def test_api_key_requires_named_arguments_without_jsonrpc(odoo, start_service, proxy):
    if odoo.version < 19:
        pytest.skip("needs JSON-2")
    agent = start_service(credential_type="key", odoo_url=proxy.url)
    proxy.inject_fault("address_get", (404, b"<html>Not Found</html>"))
    with expect_error("invalid_input", "kwargs"):
        agent.execute_kw("res.partner", "address_get", [1], ["invoice"])
    assert "invoice" in agent.execute_kw("res.partner", "address_get", [1], adr_pref=["invoice"])
