"""OAuth client compatibility: metadata documents, the `iss` parameter, loopback ports, and a base path."""

import asyncio
import json
from types import SimpleNamespace

import httpx
import httpx2
import mcp
import pytest
from fastmcp.server.auth.ssrf import SSRFFetchError
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.conftest import FIRST_ODOO
from tests.support.oauth import REDIRECT_URI, MemoryTokenStorage, OAuthClient, parse_query
from tests.support.service import find_free_port

pytestmark = FIRST_ODOO

DOCUMENT_URL = "https://app.example/client.json"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"


@pytest.fixture
def document_host(monkeypatch):
    """A mock of the host of a client's metadata document. No network request is made."""
    document = {
        "client_id": DOCUMENT_URL,
        "client_name": "Chat",
        "redirect_uris": ["http://127.0.0.1/callback", "https://app.example/back", "http://app.example/back"],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": "private_key_jwt",
    }
    host = SimpleNamespace(document=document, requested_urls=[])

    async def fetch_document(url, **_):
        host.requested_urls.append(url)
        if not host.document:
            raise SSRFFetchError("the host is down")
        content = json.dumps(host.document).encode()
        return SimpleNamespace(status_code=200, content=content, headers={"cache-control": "no-store"})

    monkeypatch.setattr("fastmcp.server.auth.cimd.ssrf_safe_fetch_response", fetch_document)
    return host


def test_client_signs_in_with_metadata_document_and_refreshes_without_refetching(
    start_service, document_host, connect_agent
):
    oauth_client = OAuthClient(start_service(mcp_sign_in=True).url, client_id=DOCUMENT_URL)
    assert httpx.get(oauth_client.url + SERVER_METADATA_PATH).json()["client_id_metadata_document_supported"] is True
    assert "published by <b>app.example</b>" in httpx.get(oauth_client.request_authorization().headers["location"]).text
    tokens = oauth_client.sign_in("sales", "sales")
    for uri, status in {
        "https://app.example/back": 302,
        "https://app.example/x": 400,
        "http://app.example/back": 400,
    }.items():
        assert oauth_client.request_authorization(redirect_uri=uri).status_code == status

    document_host.document, document_host.requested_urls = None, []
    assert (
        connect_agent(oauth_client.url, oauth_client.refresh_tokens(tokens).json()["access_token"]).odoo_whoami()[
            "user"
        ]["login"]
        == "sales"
    )
    assert document_host.requested_urls == [] and oauth_client.request_authorization().status_code == 400


@pytest.mark.parametrize("overrides", [{"client_id": "https://other.example/client.json"}, {"redirect_uris": []}])
def test_metadata_document_with_wrong_client_id_or_no_redirect_uri_is_rejected(start_service, document_host, overrides):
    document_host.document |= overrides
    response = OAuthClient(start_service(mcp_sign_in=True).url, client_id=DOCUMENT_URL).request_authorization()
    assert response.status_code == 400 and "client document" in response.text


def test_metadata_documents_can_be_disabled(start_service, document_host):
    oauth_client = OAuthClient(start_service(mcp_sign_in=True, mcp_client_documents=False).url, client_id=DOCUMENT_URL)
    assert httpx.get(oauth_client.url + SERVER_METADATA_PATH).json()["client_id_metadata_document_supported"] is False
    assert oauth_client.request_authorization().status_code == 400 and document_host.requested_urls == []


def test_every_authorization_response_includes_issuer(start_service):
    oauth_client = OAuthClient(start_service(mcp_sign_in=True).url)
    metadata = httpx.get(oauth_client.url + SERVER_METADATA_PATH).json()
    responses = [
        oauth_client.submit_login("sales", "sales"),
        oauth_client.request_authorization(code_challenge=None),
        oauth_client.request_authorization(resource="https://x.example"),
    ]
    assert metadata["authorization_response_iss_parameter_supported"] is True
    assert [parse_query(response.headers["location"])["iss"] for response in responses] == [metadata["issuer"]] * 3


def test_any_loopback_port_and_offline_access_scope_are_accepted(start_service):
    oauth_client, other_port_uri = OAuthClient(start_service(mcp_sign_in=True).url), "http://127.0.0.1:33419/callback"
    redirect_url = oauth_client.submit_login(
        "sales", "sales", redirect_uri=other_port_uri, scope="offline_access"
    ).headers["location"]
    tokens = oauth_client.exchange_code(parse_query(redirect_url)["code"], redirect_uri=other_port_uri).json()
    assert (
        redirect_url.startswith(other_port_uri)
        and tokens["scope"] == "offline_access"
        and oauth_client.refresh_tokens(tokens).is_success
    )
    for uri in (
        "http://127.0.0.1:33419/other",
        "http://127.0.0.1:9@evil.example/callback",
        "https://127.0.0.1:1/callback",
    ):
        assert oauth_client.request_authorization(redirect_uri=uri).status_code == 400
    web_client = OAuthClient(
        oauth_client.url,
        client_id=oauth_client.register(redirect_uris=["https://app.example/back"]).json()["client_id"],
    )
    assert web_client.request_authorization(redirect_uri="https://app.example:8443/back").status_code == 400


@pytest.mark.parametrize("transport", ["mcp", "sse"])
def test_official_client_signs_in_under_base_path(start_service, transport):
    port, callback_params = find_free_port(), {}
    public_url = f"http://127.0.0.1:{port}/tools/odoo"
    agent = start_service(mcp_sign_in=True, mcp_port=port, mcp_public_url=public_url)

    async def submit_sign_in_form(url):
        async with httpx.AsyncClient() as http:
            page_url = (await http.get(url)).headers["location"]
            assert page_url.startswith(f"{public_url}/sign-in")
            callback_params.update(
                parse_query((await http.post(page_url, data={"login": "sales", "secret": "sales"})).headers["location"])
            )

    async def get_callback_result():
        return AuthorizationCodeResult(**callback_params)

    async def read_image():
        url = f"{public_url}/{transport}"
        auth = OAuthClientProvider(
            url,
            OAuthClientMetadata(redirect_uris=[REDIRECT_URI]),
            MemoryTokenStorage(),
            submit_sign_in_form,
            get_callback_result,
        )
        async with httpx2.AsyncClient(auth=auth, timeout=60) as http:
            streams = (
                sse_client(url, auth=auth) if transport == "sse" else streamable_http_client(url, http_client=http)
            )
            async with mcp.Client(streams, mode="legacy") as client:
                arguments = {"model": "res.partner", "id": 1, "field": "image_128"}
                return json.loads((await client.call_tool("odoo_read_file", {"arguments": arguments})).content[0].text)

    link = asyncio.run(read_image())["file"]["url"]
    assert link.startswith(f"{public_url}/files/") and httpx.get(link).is_success
    assert httpx.get(link.replace(public_url, agent.url)).is_success and agent.http.get("/ready").is_success
