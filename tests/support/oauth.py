"""An OAuth client that also submits the sign-in form, over plain HTTP."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlsplit

import httpx

REDIRECT_URI = "http://127.0.0.1:9/callback"
CODE_VERIFIER = "v" * 50
CODE_CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(CODE_VERIFIER.encode()).digest()).decode().rstrip("=")


def parse_query(url):
    """Return the query parameters of `url` as a dict."""
    return dict(parse_qsl(urlsplit(str(url)).query))


class OAuthClient:
    """A public OAuth client of the service at `url`. Without `client_id`, dynamic client registration is used."""

    def __init__(self, url, name="Test app", client_id=None):
        self.url = url
        self.id = client_id or self.register(client_name=name).raise_for_status().json()["client_id"]

    def register(self, **metadata):
        """Post `metadata` to the registration endpoint, and return the response."""
        defaults = {"redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"}
        return httpx.post(f"{self.url}/register", json=defaults | metadata)

    def request_authorization(self, **overrides):
        """Return the response of the authorization endpoint. An empty value in `overrides` omits that parameter."""
        defaults = {"response_type": "code", "client_id": self.id, "redirect_uri": REDIRECT_URI, "state": "s"}
        pkce_params = {"code_challenge": CODE_CHALLENGE, "code_challenge_method": "S256", "resource": f"{self.url}/mcp"}
        params = {name: value for name, value in (defaults | pkce_params | overrides).items() if value}
        return httpx.get(f"{self.url}/authorize", params=params)

    def submit_login(self, login, secret, address="203.0.113.1", **overrides):
        """Submit the sign-in form from the IP address `address`, and return the response."""
        page_url = self.request_authorization(**overrides).headers["location"]
        return httpx.post(
            page_url, data={"login": login, "secret": secret}, headers={"X-Forwarded-For": address}, timeout=60
        )

    def obtain_code(self, login, secret, **options):
        """Sign in, and return the authorization code."""
        return parse_query(self.submit_login(login, secret, **options).headers["location"])["code"]

    def exchange_code(self, code, verifier=CODE_VERIFIER, redirect_uri=REDIRECT_URI):
        """Return the token endpoint's response to an authorization code."""
        return self.post_form(
            "token", grant_type="authorization_code", code=code, code_verifier=verifier, redirect_uri=redirect_uri
        )

    def sign_in(self, login, secret, **options):
        """Run the whole authorization code flow, and return the tokens."""
        return self.exchange_code(self.obtain_code(login, secret, **options)).raise_for_status().json()

    def refresh_tokens(self, tokens):
        """Return the token endpoint's response to the refresh token in `tokens`."""
        return self.post_form("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"])

    def post_form(self, endpoint, **form):
        """Post `form` with the client id to `endpoint`, and return the response."""
        return httpx.post(f"{self.url}/{endpoint}", data={"client_id": self.id, **form})


class MemoryTokenStorage:
    """An in-memory implementation of the MCP SDK's `TokenStorage` protocol."""

    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client
