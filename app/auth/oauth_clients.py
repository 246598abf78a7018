"""OAuth clients, which register dynamically or are described by a client ID metadata document (CIMD)."""

import re
from typing import override
from urllib.parse import urlsplit

from fastmcp.server.auth.cimd import CIMDDocument
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl

from app.settings import is_loopback

UNSAFE_SCHEMES = ("javascript", "data", "vbscript", "file", "blob", "about", "ftp", "ws")
PORT_PATTERN = re.compile(r"(?<=[\w\]]):(\d+|\*)(?=/|$)")


class OAuthClient(OAuthClientInformationFull):
    """A stored OAuth client."""

    @classmethod
    def from_metadata_document(cls, client_id: str, document: CIMDDocument) -> OAuthClient:
        """Build a client from its metadata document.

        The result is always a public client, since the server doesn't support signed requests for CIMD clients.
        """
        uris = [_strip_loopback_port(uri) for uri in document.redirect_uris if is_safe_redirect_uri(uri)]
        return cls(
            client_id=client_id,
            client_name=document.client_name,
            redirect_uris=[AnyUrl(uri) for uri in uris if "*" not in uri],
            grant_types=document.grant_types,
            token_endpoint_auth_method="none",
        )

    @override
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """Return `redirect_uri` if it is registered. A loopback URI matches on any port."""
        registered_uris = {_strip_loopback_port(str(uri)) for uri in self.redirect_uris or ()}
        if redirect_uri and _strip_loopback_port(str(redirect_uri)) in registered_uris:
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)

    @override
    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Accept every scope, such as `offline_access`. The role and Odoo's access rights determine permissions."""
        return (requested_scope or "").split() or None


def is_safe_redirect_uri(uri: str) -> bool:
    """Return whether `uri` uses HTTPS, HTTP on loopback, or a custom scheme that isn't in `UNSAFE_SCHEMES`."""
    parts = urlsplit(uri)
    return parts.scheme not in UNSAFE_SCHEMES and (parts.scheme != "http" or is_loopback(parts.hostname or ""))


def _strip_loopback_port(uri: str) -> str:
    """Remove the port from a loopback HTTP URI, because a native app listens on an ephemeral port (RFC 8252, 7.3)."""
    parts = urlsplit(uri)
    is_loopback_http = parts.scheme == "http" and is_loopback(parts.hostname or "")
    return parts._replace(netloc=PORT_PATTERN.sub("", parts.netloc)).geturl() if is_loopback_http else uri
