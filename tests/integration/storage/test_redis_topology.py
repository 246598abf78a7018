"""The store reconnects after a Redis failover, and the service rejects Redis Cluster."""

import asyncio
import signal
import subprocess
from contextlib import asynccontextmanager, closing, suppress

import pytest
import redis as redis_client

from app.errors import StoreUnavailableError
from app.storage import RedisStore
from tests.support.service import find_free_port, is_port_open, run_redis_server, wait_until

CONNECTION_COUNT = 8
CLUSTER_SLOT_COUNT = 16384


class PrimaryEndpoint:
    """Forwards each new connection to `primary`, as a DNS name does. Open connections keep their server."""

    def __init__(self, primary):
        self.primary = primary

    async def forward_connection(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.primary.port)
        await asyncio.gather(copy_stream(client_reader, server_writer), copy_stream(server_reader, client_writer))


async def copy_stream(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while chunk := await reader.read(65536):
            writer.write(chunk)


@asynccontextmanager
async def open_store(primary):
    """Yield a store that has `CONNECTION_COUNT` open connections to `primary`, and the endpoint that it uses."""
    endpoint = PrimaryEndpoint(primary)
    with closing(await asyncio.start_server(endpoint.forward_connection, "127.0.0.1", 0)) as server:
        store = RedisStore(f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}/0")
        try:
            await asyncio.gather(*(store.put("job", b"stale", 60) for _ in range(CONNECTION_COUNT)))
            yield store, endpoint
        finally:
            await store.close()


async def read_concurrently(store):
    return set(await asyncio.gather(*(store.get("job") for _ in range(CONNECTION_COUNT))))


def run_redis_command(server, *command):
    with closing(redis_client.from_url(server.url)) as client:
        return client.execute_command(*command)


@pytest.fixture
def new_primary(exit_stack, tmp_path_factory):
    server = exit_stack.enter_context(run_redis_server(tmp_path_factory.mktemp("redis")))
    run_redis_command(server, "SET", "odoo-mcp:job", "current")
    return server


@pytest.mark.parametrize("serves_stale_data", ["yes", "no"])
def test_demoted_primary_is_replaced_without_a_failed_command(redis, new_primary, serves_stale_data):
    async def run_failover():
        async with open_store(redis) as (store, endpoint):
            run_redis_command(redis, "CONFIG", "SET", "replica-serve-stale-data", serves_stale_data)
            run_redis_command(redis, "REPLICAOF", "127.0.0.1", find_free_port())
            endpoint.primary = new_primary
            assert (await store.increment_counter("calls", 1, 60)).total == 1
            assert await read_concurrently(store) == {b"current"}

    asyncio.run(run_failover())


def test_unresponsive_primary_fails_one_command_which_is_not_resent(redis, new_primary, monkeypatch):
    monkeypatch.setattr("app.storage.redis_client.TIMEOUT_SECONDS", 1)

    async def run_failover():
        async with open_store(redis) as (store, endpoint):
            redis.send_signal(signal.SIGSTOP)
            endpoint.primary = new_primary
            with pytest.raises(StoreUnavailableError):
                await store.increment_counter("calls", 1, 60)
            assert await read_concurrently(store) == {b"current"}
            assert await store.get("calls") is None

    try:
        asyncio.run(run_failover())
    finally:
        redis.send_signal(signal.SIGCONT)


@pytest.fixture
def cluster_url(redis, tmp_path_factory):
    """The URL of a healthy Redis Cluster with one node."""
    port, directory = find_free_port(), tmp_path_factory.mktemp("cluster")
    options = ["--cluster-enabled", "yes", "--cluster-port", str(find_free_port()), "--dir", directory]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), *options]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as process,
        closing(redis_client.Redis("127.0.0.1", port)) as node,
    ):
        try:
            wait_until(lambda: is_port_open(port))
            node.execute_command("CLUSTER ADDSLOTS", *range(CLUSTER_SLOT_COUNT))
            wait_until(lambda: node.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.terminate()


def test_serve_and_check_reject_redis_cluster(cluster_url, run_command, get_exit_message):
    settings = {"odoo_url": "http://127.0.0.1:9", "odoo_user": "a", "odoo_password": "b"}
    settings |= {"mcp_redis_url": cluster_url, "mcp_secret_key": "k" * 32}
    process = run_command("serve", mcp_port=find_free_port(), **settings)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.splitlines()[-1].startswith("Error: MCP_REDIS_URL: Redis Cluster is not supported")
    assert "Redis Cluster is not supported" in get_exit_message("check", **settings)
