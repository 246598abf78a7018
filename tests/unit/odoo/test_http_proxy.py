"""The HTTP client's use of proxy environment variables."""

import asyncio
import socket
import threading
from contextlib import suppress

import pytest

from app.errors import OdooUnavailableError
from app.odoo import OdooInstance
from app.settings import Settings


@pytest.fixture
def closed_port():
    """A loopback port that is bound but not listening, so that connections to it fail."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.mark.parametrize(
    ("scheme", "no_proxy", "is_proxied"), [("https", "", True), ("https", "127.0.0.1", False), ("http", "", False)]
)
def test_proxy_is_used_only_for_https_hosts_outside_no_proxy(monkeypatch, closed_port, scheme, no_proxy, is_proxied):
    proxy_requests = []

    def reject_connections():
        with suppress(OSError):
            while connection := proxy.accept()[0]:
                with connection:
                    proxy_requests.append(connection.recv(4096))
                    connection.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=reject_connections, daemon=True).start()
        with monkeypatch.context() as patch:
            for name in ("https_proxy", "http_proxy"):
                patch.setenv(name, f"http://ann:secret@127.0.0.1:{proxy.getsockname()[1]}")
            patch.setenv("no_proxy", no_proxy)
            settings = Settings(_env_file=None, odoo_url=f"{scheme}://127.0.0.1:{closed_port}", odoo_password="b")
            instance = OdooInstance(settings)

        async def request_server_info():
            with pytest.raises(OdooUnavailableError, match="HTTPS_PROXY" if is_proxied else "ODOO_URL"):
                await instance.get_server_info()
            await instance.close()

        asyncio.run(request_server_info())

    assert len(proxy_requests) == (1 if is_proxied else 0)
    for request in proxy_requests:
        assert request.startswith(f"CONNECT 127.0.0.1:{closed_port} ".encode())
        assert b"YW5uOnNlY3JldA==" in request
