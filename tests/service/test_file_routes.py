"""The HTTP routes that upload and download files."""

import time
from types import SimpleNamespace

import httpx

from app.storage import file_store
from app.utils.units import MIB


def test_uploads_require_authentication_and_enforce_limits(start_offline_service, connect_agent, monkeypatch):
    agent = start_offline_service(mcp_token="t")
    assert connect_agent(agent.url).http.post("/files", content=b"x").status_code == 401
    assert agent.http.post("/files", files={"file": b"x"}).status_code == 400
    assert agent.http.post("/files", content=bytes(64 * MIB + 1)).status_code == 413
    url = agent.upload_file(bytes(50 * MIB), "large.csv")
    assert len(httpx.get(url).content) == 50 * MIB
    assert httpx.get(url[:-2]).status_code == 404
    monkeypatch.setattr(file_store, "CALLER_HOURLY_QUOTA_BYTES", 50 * MIB)
    assert int(agent.http.post("/files", content=b"x").headers["retry-after"]) > 3000


def test_download_link_expires_after_one_hour(start_offline_service, monkeypatch):
    url, now = start_offline_service().upload_file(b"x"), time.time()
    statuses = []
    for minutes in (59, 61):
        monkeypatch.setattr("app.storage.sqlite.time", SimpleNamespace(time=lambda minutes=minutes: now + minutes * 60))
        statuses.append(httpx.get(url).status_code)
    assert statuses == [200, 404]
