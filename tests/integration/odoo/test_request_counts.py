"""Optimizations that reduce the number of requests to Odoo must not change results."""

import time
from types import SimpleNamespace

import pytest

from app.utils import cache
from app.utils.units import HOUR, MINUTE
from tests.support.odoo import make_unique_name

DOTTED_FIELDS = [
    "name",
    "partner_id.email",
    "partner_id.country_id.code",
    "order_line.product_id.name",
    "order_line.price_unit",
]


@pytest.fixture
def clock(monkeypatch):
    """A mock clock for the cache, which runs `offset_seconds` ahead of `time.monotonic`."""
    clock = SimpleNamespace(offset_seconds=0, monotonic=lambda: time.monotonic() + clock.offset_seconds)
    monkeypatch.setattr(cache, "time", clock)
    return clock


def record_requests(proxy, call):
    """Return the result of `call()`, and the names of the Odoo methods that `proxy` recorded during the call."""
    proxy.requests.clear()
    return call(), [request.method for request in proxy.requests]


def test_stale_cache_adds_only_user_request(odoo, start_service, proxy, clock, monkeypatch):
    monkeypatch.setattr(cache, "REFRESH_DELAY_SECONDS", HOUR)
    agent = start_service(odoo_url=proxy.url)

    def confirm_order():
        order = odoo.create_order()
        result, requests = record_requests(
            proxy, lambda: agent.odoo_call_method(model="sale.order", ids=[order], method="Confirm")
        )
        assert odoo.read_field("sale.order", order, "picking_ids") == [result["created"]["stock.picking"][0]["id"]]
        return requests

    confirm_order()
    warm_cache_requests = confirm_order()
    clock.offset_seconds += 5 * MINUTE
    assert len(confirm_order()) == len(warm_cache_requests) + 1


def test_timezone_change_applies_after_two_minutes(odoo, start_service, clock):
    user_id, login = odoo.create_user()
    agent = start_service(odoo_user=login, odoo_password="a long password")
    agent.odoo_whoami()
    odoo("res.users", "write", [user_id], {"tz": "Asia/Tokyo"})
    clock.offset_seconds += 2 * MINUTE + 1
    assert agent.odoo_whoami()["timezone"] == "Asia/Tokyo"


def test_related_rows_are_read_in_same_request(odoo, start_service, proxy):
    agent = start_service(odoo_url=proxy.url)
    customer = odoo.create_partner(email="a@example.com", country_id=odoo.resolve_xml_id("base.it"))
    order = odoo.create_order((1, 2), partner_id=customer)
    odoo("res.partner", "write", [customer], {"active": False})
    agent.odoo_read(model="sale.order", ids=[order], fields=DOTTED_FIELDS)

    for call in (
        lambda: agent.odoo_read(model="sale.order", ids=[order], fields=DOTTED_FIELDS),
        lambda: agent.odoo_search_read(model="sale.order", domain=[["id", "=", order]], fields=DOTTED_FIELDS),
    ):
        result, requests = record_requests(proxy, call)
        [record] = result["records"]
        assert (record["partner_id"]["email"], record["partner_id"]["country_id"]["code"]) == ("a@example.com", "IT")
        assert [line["id"] for line in record["order_line"]] == odoo.read_field("sale.order", order, "order_line")
        assert len(requests) == odoo.select_by_version(17, 1, 5)


def test_related_rows_beyond_response_limit_are_fetched(odoo, admin, monkeypatch):
    monkeypatch.setattr("app.odoo.specification.MAX_RELATED_ROWS", 4)
    orders = [odoo.create_order((1, 2, 3, 4, 5)), odoo.create_order((6,))]
    records = admin.odoo_read(model="sale.order", ids=orders, fields=["order_line.product_uom_qty"])["records"]
    quantities = [[line["product_uom_qty"] for line in record["order_line"]] for record in records]
    assert quantities == [[1, 2, 3, 4, 5], [6]]


def test_capped_count_is_reported_as_more_than(odoo, admin, monkeypatch):
    monkeypatch.setattr("app.queries.reading.MAX_COUNTED_RECORDS", 3)
    name = make_unique_name()
    contacts = odoo("res.partner", "create", [{"name": name}] * 6)
    arguments = {"model": "res.partner", "domain": [["name", "=", name]], "fields": ["name"], "limit": 2, "order": "id"}

    pages = [admin.odoo_search_read(**arguments, offset=offset) for offset in (0, 2, 4)]
    assert [record["id"] for page in pages for record in page["records"]] == contacts
    assert [page.get("next_offset") for page in pages] == [2, 4, None]
    assert (pages[0].get("total"), pages[0].get("more_than")) == odoo.select_by_version(16, (None, 3), (6, None))
    assert pages[2]["total"] == 6


def test_archived_related_rows_are_excluded_at_every_depth(odoo, admin):
    company = odoo.create_partner(is_company=True)
    active_child_id = odoo.create_partner(parent_id=company)
    odoo.create_partner(parent_id=company, active=False)
    arguments = {
        "model": "res.partner",
        "ids": [company],
        "fields": ["child_ids.name", "child_ids.parent_id.child_ids"],
    }
    [child] = admin.odoo_read(**arguments)["records"][0]["child_ids"]
    assert (child["id"], child["parent_id"]["child_ids"]) == (active_child_id, [active_child_id])
