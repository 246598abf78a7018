"""A loopback proxy between the service and a real Odoo that records requests and injects faults."""

import http.client
import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

UNFORWARDED_HEADERS = ("connection", "content-length", "transfer-encoding", "date", "server")


def build_rpc_result(result):
    """Return the status and body of a JSON-RPC response with `result`."""
    return 200, json.dumps({"jsonrpc": "2.0", "result": result}).encode()


def build_rpc_error(name, message, debug=""):
    """Return the status and body of a JSON-RPC error for the exception class `name`."""
    error = {"data": {"name": name, "message": message, "debug": debug}}
    return 200, json.dumps({"jsonrpc": "2.0", "error": error}).encode()


@dataclass
class RecordedRequest:
    """One HTTP request that the proxy received."""

    path: str
    headers: dict
    body: bytes

    @property
    def method(self):
        """The name of the called model method in any RPC protocol, or else the last segment of `path`."""
        if self.path.startswith("/json/2/"):
            return self.path.rpartition("/")[2]
        params = json.loads(self.body or "{}").get("params", {})
        if params.get("method") == "execute_kw":
            return params["args"][4]
        return params.get("method") or self.path.rpartition("/")[2]


class FaultProxy(ThreadingHTTPServer):
    """Forwards requests to the URL `target`. The server runs for the duration of a `with` block."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.target = urlsplit(target).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.pending_faults = []
        self.delay = 0
        self.server_header = "Werkzeug"
        self.release_event = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release_event.set()
        self.shutdown()
        self.server_close()

    def inject_fault(self, method, fault, times=1):
        """Queue `fault` for the next `times` calls of `method`, or of any method if that is "*".

        `fault` is a response `(status, body, *headers)`, None for no fault, or one of:
        - "hang": wait for `release_event`, and then forward the request.
        - "hang_and_drop": wait for `release_event`, and then close the connection without forwarding the request.
        - "drop": close the connection without forwarding the request.
        - "lose_reply": forward the request, and then close the connection.
        - "bad_gateway": forward the request, and then respond with 502.
        - "expire": forward the request without its session cookie.
        """
        self.pending_faults += [(method, fault)] * times

    def pop_fault(self, method):
        """Remove and return the first queued fault for `method`, or return None."""
        for entry in self.pending_faults:
            if entry[0] in (method, "*"):
                self.pending_faults.remove(entry)
                return entry[1]
        return None

    def count_requests(self, method):
        """Return the number of recorded calls of `method`."""
        return sum(request.method == method for request in self.requests)

    def count_logins(self):
        """Return the number of requests that opened a web session."""
        return sum(request.path == "/web/session/authenticate" for request in self.requests)

    def handle_error(self, *_):
        """Ignore errors, because the service closes its connections early in many tests."""


class _ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Enables keep-alive, as in a real proxy.
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy = self.server
        request = RecordedRequest(
            self.path, dict(self.headers), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        )
        proxy.requests.append(request)
        fault = proxy.pop_fault(request.method)
        time.sleep(proxy.delay)
        if fault in ("hang", "hang_and_drop"):
            proxy.release_event.wait(120)
        if fault in ("drop", "hang_and_drop"):
            return self._close_socket()
        if isinstance(fault, tuple):
            return self._send_http_response(fault[0], fault[2:], fault[1])
        try:
            status, headers, body = self._forward_request(request, without_cookie=fault == "expire")
        except OSError:
            fault = "bad_gateway"
        if fault == "lose_reply":
            return self._close_socket()
        if fault == "bad_gateway":
            return self._send_http_response(
                502, [("Content-Type", "text/html")], b"<html>502 Bad Gateway: odoo.internal</html>"
            )
        return self._send_http_response(status, headers, body)

    do_GET = do_POST

    def _forward_request(self, request, without_cookie):
        dropped_headers = (*UNFORWARDED_HEADERS, "cookie") if without_cookie else UNFORWARDED_HEADERS
        upstream = http.client.HTTPConnection(self.server.target)
        try:
            headers = {name: value for name, value in request.headers.items() if name.lower() not in dropped_headers}
            upstream.request(self.command, request.path, request.body, headers)
            response = upstream.getresponse()
            return response.status, response.getheaders(), response.read()
        finally:
            upstream.close()

    def _send_http_response(self, status, headers, body):
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in UNFORWARDED_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def version_string(self):
        """Return the `Server` header. The default, "Werkzeug", simulates a direct connection to Odoo."""
        return self.server.server_header

    def _close_socket(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass
