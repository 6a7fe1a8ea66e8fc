"""A Redis that is misconfigured, or that refuses writes."""

import subprocess
from contextlib import suppress

import psutil
import pytest
from aiohttp.test_utils import unused_port
from redis.asyncio import Redis
from structlog.testing import capture_logs

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from tests.compatibility.loader import load_fixture
from tests.support.gateway import wait_until


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name in ("heartbeat.INTERVAL_S", "heartbeat.RETRY_DELAY_S", "compaction.POLL_INTERVAL_S"):
        monkeypatch.setattr(f"offhook.gateway.store.{name}", 0.05)


def save_finished_call(gateway, call_id, text="Hello."):
    turns = [{"role": "caller", "text": text, "at_ms": 0}]
    record = CallRecord(id=call_id, direction="inbound", from_="", to="", turns=turns)
    gateway.node.store.save_state(
        CallState(record, SessionConfig(call_id)).with_outcome(Ended(EndReason.CALLER_HUNG_UP))
    )


def is_on_disk(directory, text):
    with suppress(FileNotFoundError):  # A rewrite has just replaced a file.
        return any(text.encode() in path.read_bytes() for path in directory.rglob("*") if path.is_file())
    return True


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
async def test_evicting_redis_is_refused(start_gateway, redis, redis_url, policy):
    await redis.config_set("maxmemory-policy", policy)
    with pytest.raises(OffhookError, match=f"{policy}.*maxmemory-policy to noeviction"):
        await start_gateway(redis_url=redis_url)


async def test_later_change_to_evicting_policy_is_logged(start_gateway, redis, redis_url, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.server.MONITOR_INTERVAL_S", 0.02)
    await start_gateway(redis_url=redis_url)
    with capture_logs() as logs:
        await redis.config_set("maxmemory-policy", "allkeys-lfu")
        await wait_until(lambda: "allkeys-lfu" in str(logs))


async def test_user_without_script_permission_is_refused(start_gateway, redis, redis_url):
    await redis.execute_command("ACL", "SETUSER", "limited", "on", ">secret", "~*", "+@all", "-eval", "-info")
    with pytest.raises(OffhookError, match="lacks a permission"):
        await start_gateway(redis_url=f"{redis_url}?username=limited&password=secret")


async def test_sharded_redis_is_detected_by_a_write(start_gateway, stack, tmp_path_factory):
    """INFO is forbidden here, because a managed service's proxy does not report its shards in it."""
    directory = tmp_path_factory.mktemp("shard")
    options = "--port 0 --unixsocket s --cluster-enabled yes --bind 127.0.0.1 --rename-command INFO hidden"
    server = subprocess.Popen(["redis-server", *options.split(), "--cluster-port", str(unused_port())], cwd=directory)
    stack.callback(server.wait)
    stack.callback(server.kill)
    await wait_until((directory / "s").exists)
    async with Redis.from_url(url := f"unix://{directory}/s") as redis:
        await redis.execute_command("CLUSTER ADDSLOTS", *range(2**14))
    with pytest.raises(OffhookError, match="shards its keys"):
        await start_gateway(redis_url=url)


@pytest.mark.parametrize(
    ("setting", "cause"), [("maxmemory", "out of memory"), ("min-replicas-to-write", "fewer replicas")]
)
async def test_node_is_not_ready_while_redis_refuses_writes(start_gateway, redis, redis_url, setting, cause):
    await redis.config_set(setting, 1)
    gateway = await start_gateway(redis_url=redis_url)
    status, body = await gateway.get_json("/ready")
    metrics = await gateway.get_metrics()
    assert (status, metrics["ready"], metrics["store_writable"]) == (503, 0, 0) and cause in body["cause"]
    assert [(await gateway.get_json(path))[0] for path in ("/health", "/v1/calls?status=in-progress")] == [200, 200]
    await redis.config_set(setting, 0)
    await wait_until(lambda: not gateway.node.heartbeat.failure)
    assert await gateway.get_json("/ready") == (200, {"ready": True})


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="Only Linux can limit another process.")
async def test_node_is_not_ready_while_disk_is_full(start_gateway, redis, redis_url):
    gateway = await start_gateway(redis_url=redis_url)
    server = psutil.Process((await redis.info())["process_id"])
    server.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    await wait_until(lambda: gateway.node.heartbeat.failure)
    status, body = await gateway.get_json("/ready")
    assert status == 503 and "its disk" in body["cause"]
    server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    await wait_until(lambda: not gateway.node.heartbeat.failure)


async def test_deletion_works_and_reaches_the_disk_while_out_of_memory(start_gateway, redis, redis_url, tmp_path):
    await redis.hset("offhook:voices", mapping=load_fixture("voice")["hash"])
    await redis.hset("offhook:voices:recordings", "zoë", "Her recording")
    gateway = await start_gateway(redis_url=redis_url)
    save_finished_call(gateway, "CA1", "Secret words")
    await gateway.node.store.flush(20)
    await redis.config_set("maxmemory", 1, "rdbcompression", "no")
    assert is_on_disk(tmp_path, "Secret words") and is_on_disk(tmp_path, "Her recording")
    assert (await gateway.get_json("/v1/voices/Zoë"))[0] == 200
    assert (await gateway.request_api("DELETE", "/calls/CA1/record"))[0] == 204
    assert (await gateway.request_api("DELETE", "/voices/Zoë"))[0] == 200
    await wait_until(lambda: not (is_on_disk(tmp_path, "Secret words") or is_on_disk(tmp_path, "Her recording")))


async def test_expired_call_leaves_the_disk(start_gateway, tmp_path):
    gateway = await start_gateway(keep_days=1e-5)
    save_finished_call(gateway, "CA1", "Secret")
    await gateway.node.store.flush(20)
    assert is_on_disk(tmp_path, "Secret")
    await wait_until(lambda: not is_on_disk(tmp_path, "Secret"))


async def test_failed_deletion_changes_nothing_and_can_be_repeated(start_gateway, redis, redis_url):
    gateway = await start_gateway(redis_url=redis_url)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await redis.config_set("min-replicas-to-write", 1)
    await gateway.wait_until_idle()
    status, body = await gateway.request_api("DELETE", f"/calls/{call.id}/record")
    assert status == 503 and "fewer replicas" in body["error"]["message"]
    await redis.config_set("min-replicas-to-write", 0)
    assert (await gateway.get_record(call.id))["status"] == "completed"
    assert (await gateway.request_api("DELETE", f"/calls/{call.id}/record"))[0] == 204
