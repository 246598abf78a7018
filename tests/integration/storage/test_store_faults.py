"""A store failure is logged with its cause and fails the health probes, while the service keeps running."""

import asyncio
import json
import subprocess
from contextlib import closing

import redis as redis_client

from app.storage import LocalStore
from app.utils.units import MIB
from tests.support.service import COMMAND, build_environment, serve_in_subprocess, wait_until

OFFLINE_SETTINGS = {"odoo_url": "http://127.0.0.1:9", "odoo_user": "a", "odoo_password": "b"}


def read_logged_causes(process):
    lines = map(json.loads, process.log.read_text().splitlines())
    return " ".join(line["cause"] for line in lines if line["event"] == "store failed")


def run_failing_check(directory, *prefix, **settings):
    env = build_environment(**OFFLINE_SETTINGS, mcp_data_dir=directory / "data", **settings)
    process = subprocess.run(
        [*prefix, COMMAND, "check"], env=env, cwd=directory, capture_output=True, text=True, check=False
    )
    assert process.returncode == 1 and process.stderr.count("\n") == 1
    return process.stderr


def get_store_status(agent):
    return agent.http.get("/ready").json()["store"]


def test_full_disk_fails_upload_and_leaves_no_file(connect_agent, tmp_path):
    size_limit = ("prlimit", "--fsize=60000")  # A write beyond 60,000 bytes fails, which simulates a full disk.
    with serve_in_subprocess(tmp_path, (*size_limit, COMMAND, "serve"), **OFFLINE_SETTINGS) as process:
        agent = connect_agent(process.url)
        upload = agent.http.post("/files", content=b"x" * MIB)
        assert (upload.status_code, get_store_status(agent)) == (503, "internal")
        assert "File too large" in read_logged_causes(process) and "File too large" not in upload.text
    assert [*(tmp_path / "data/files").iterdir(), *(tmp_path / "data/scratch").iterdir()] == []
    assert "File too large" in run_failing_check(tmp_path, *size_limit)


def test_corrupt_sqlite_page_fails_readiness_probe(connect_agent, tmp_path):
    async def fill_store(store):
        for index in range(200):
            await store.put(f"z{index}", b"x" * 1000, 3600)
        await store.close()

    asyncio.run(fill_store(LocalStore(tmp_path / "data")))
    with (tmp_path / "data/state.sqlite").open("r+b") as file:
        file.seek(20 * 4096)
        file.write(b"\xff" * 4096)
    with serve_in_subprocess(tmp_path, **OFFLINE_SETTINGS) as process:
        agent = connect_agent(process.url)
        wait_until(lambda: get_store_status(agent) == "internal")
        assert "malformed" in read_logged_causes(process)
    assert "malformed" in run_failing_check(tmp_path)


def test_redis_out_of_memory_fails_upload_and_restores_quota(connect_agent, redis, tmp_path):
    settings = {"mcp_redis_url": redis.url, "mcp_secret_key": "k" * 32}
    with (
        serve_in_subprocess(tmp_path, **OFFLINE_SETTINGS, **settings) as process,
        closing(redis_client.from_url(redis.url)) as server,
    ):
        agent = connect_agent(process.url)
        server.config_set("maxmemory", server.info()["used_memory"] + 8 * MIB)
        assert agent.http.post("/files", content=b"x" * 20 * MIB).status_code == 503
        assert server.keys("*file*") == [] and server.get("odoo-mcp:quota") == b"0"
        server.config_set("maxmemory", 1)
        assert get_store_status(agent) == "internal" and "maxmemory" in read_logged_causes(process)
        assert "maxmemory" in run_failing_check(tmp_path, **settings)
        server.config_set("maxmemory", 0)
        wait_until(lambda: get_store_status(agent) == "ok")
