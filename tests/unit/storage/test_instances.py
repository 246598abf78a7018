"""The registry of an instance's addresses, and the lookup of approval requests across them."""

import asyncio

import pytest

from app.approvals.lookup import InstanceApprovalRepository
from app.approvals.repository import ApprovalRequest
from app.approvals.summary import ApprovalSummary
from app.storage import EncryptedStore, LocalStore, Scope
from app.storage.instances import MAX_ADDRESSES, Address, DatabaseFingerprint, InstanceEntry, InstanceRegistry

FINGERPRINT = DatabaseFingerprint(created_at="2020-01-01 00:00:00")


def add_address(entry, url, day=0, fingerprint=FINGERPRINT):
    return entry.add_address(fingerprint, Address(url=url, configured_database=None, seen_on_day=day))


def test_namespace_outlives_its_address_and_addresses_are_bounded():
    entry = InstanceEntry()
    for index in range(MAX_ADDRESSES + 5):
        database = add_address(entry, f"http://odoo-{index}")
    assert len(database.addresses) == MAX_ADDRESSES

    database = add_address(entry, "http://later", day=100)
    assert (database.namespace, [address.url for address in database.addresses]) == ("http://odoo-0", ["http://later"])


def test_url_that_returns_to_an_earlier_database_finds_its_namespace():
    entry, other_fingerprint = InstanceEntry(), DatabaseFingerprint(created_at="2021-01-01 00:00:00")
    first_database = add_address(entry, "http://odoo")
    second_database = add_address(entry, "http://odoo", fingerprint=other_fingerprint)

    assert second_database.namespace != first_database.namespace == "http://odoo"
    assert add_address(entry, "http://odoo") is first_database


@pytest.mark.parametrize(("grant", "is_found"), [(None, True), ("grant", False)])
def test_request_with_a_stored_credential_is_found_only_at_its_own_url(tmp_path, grant, is_found):
    async def open_repository(store, url):
        scope = await InstanceRegistry(store, Scope(url).with_database("acme")).register_database(FINGERPRINT)
        return InstanceApprovalRepository(store, scope, lambda: asyncio.sleep(0, scope))

    async def find_request_at_both_urls(store):
        repositories = [await open_repository(store, url) for url in ("http://first", "http://second")]
        request = ApprovalRequest(
            **dict.fromkeys(("job", "caller", "user", "asked_at", "tool"), "x"),
            owner=repositories[0].scope.with_caller("user:7", 7).owner,
            grant=grant,
            arguments={},
            files={},
            review=ApprovalSummary(reasons=[], sections=[], rights=[], fingerprint="f"),
        )
        token = await repositories[0].add_request(request)
        return [await repository.get_request(token) is not None for repository in repositories]

    backend = LocalStore(tmp_path)
    try:
        assert asyncio.run(find_request_at_both_urls(EncryptedStore(backend, "secret"))) == [True, is_found]
    finally:
        asyncio.run(backend.close())
