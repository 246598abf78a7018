"""The fake Odoo of tests/service/ answers JSON-2 requests in the same format as a real Odoo."""

import asyncio
import json

import httpx
import pytest

from tests.support.fake_odoo import FakeOdoo
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, FIELDS, ORDER, TAG
from tests.support.odoo import make_unique_name

MISSING_ID = 2**31 - 1


@pytest.fixture(autouse=True)
def _require_json2(odoo):
    if odoo.version < 19:
        pytest.skip("JSON-2 needs Odoo 19")


def replace_leaves_with_types(value):
    """Return `value` with each scalar replaced by the name of its type."""
    if isinstance(value, dict):
        return {key: replace_leaves_with_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_leaves_with_types(item) for item in value]
    return type(value).__name__


async def record_responses(transport, base_url, api_key):
    """Send one request of each kind, and return each method name with the response's HTTP status and JSON structure."""
    responses, name = [], make_unique_name()

    async def call_method(model, method, **arguments):
        response = await client.post(f"/json/2/{model}/{method}", json=arguments)
        body = response.json()
        body_format = replace_leaves_with_types(body) if response.is_success else (body["name"], sorted(body))
        responses.append((model, method, response.status_code, json.dumps(body_format, sort_keys=True)))
        return body

    headers = {"Authorization": f"bearer {api_key}"}
    async with httpx.AsyncClient(transport=transport, base_url=base_url, headers=headers, timeout=60) as client:
        tags = await call_method(TAG, "create", vals_list=[{"name": name}])
        contacts = await call_method(CONTACT, "create", vals_list=[{"name": name, "category_id": [[4, tags[0]]]}])
        orders = await call_method(ORDER, "create", vals_list=[{"partner_id": contacts[0]}])
        await call_method(CONTACT, "write", ids=contacts, vals={"bank_ids": [[0, 0, {"acc_number": name}]]})
        await call_method(CONTACT, "read", ids=contacts, fields=["ref", "category_id", "bank_ids", "write_date"])
        await call_method(CONTACT, "read", ids=[MISSING_ID], fields=["name"])
        await call_method(CONTACT, "name_search", name=name, domain=[])
        await call_method(CONTACT, "has_access", ids=contacts, operation="write")
        await call_method(CONTACT, "default_get", fields=["active", "ref"])
        await call_method(TAG, "web_save_multi", ids=tags, vals_list=[{"color": 3}], specification={})
        await call_method(TAG, "onchange", ids=[], values={}, field_names=[], fields_spec={"name": {}})

        domain = [["partner_id", "in", contacts]]
        specification = {"partner_id": {"fields": {"display_name": {}, "category_id": {"fields": {"name": {}}}}}}
        await call_method(BANK_ACCOUNT, "search", domain=domain)
        await call_method(BANK_ACCOUNT, "search_count", domain=domain)
        await call_method(BANK_ACCOUNT, "search_read", domain=domain, fields=["partner_id"])
        await call_method(BANK_ACCOUNT, "search_read", domain=domain, fields=["partner_id"], load=None)
        await call_method(BANK_ACCOUNT, "web_search_read", domain=domain, specification=specification)

        await call_method(ORDER, "action_confirm", ids=orders)
        await call_method(TAG, "unlink", ids=tags)
        await call_method(CONTACT, "write", ids=[MISSING_ID], vals={"ref": name})
        client.headers["Authorization"] = f"bearer {'0' * 40}"
        await call_method(TAG, "search", domain=[])
    return responses


def test_responses_have_the_real_format(odoo):
    fake_odoo, api_key = FakeOdoo(), odoo.get_account_settings(credential_type="key")["odoo_api_key"]

    expected = asyncio.run(record_responses(httpx.AsyncHTTPTransport(), odoo.url, api_key))

    assert asyncio.run(record_responses(fake_odoo, "http://odoo.invalid", fake_odoo.admin.api_key)) == expected


@pytest.mark.parametrize("model", FIELDS)
def test_fields_have_the_real_types_and_relations(odoo, model):
    attributes = ("type", "relation", "relation_field")
    real_fields = odoo(model, "fields_get", list(FIELDS[model]), attributes)

    for name, field in FIELDS[model].items():
        assert [field.get(key) for key in attributes] == [real_fields[name].get(key) for key in attributes], name
