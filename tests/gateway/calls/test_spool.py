import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from offhook.credentials import Secrets
from offhook.errors import OffhookError
from offhook.node import run_node
from offhook.settings import Settings
from tests.support.gateway import API_KEY, AUTH_TOKEN, GatewayHarness, wait_until

# A file as format 1 stores it. Every later release must replay it.
FORMAT_1_UPDATE = {
    "format": 1,
    "update": {
        "type": "reject",
        "call_id": "CA1",
        "id": "1-0",
        "record": {"id": "CA1", "direction": "inbound", "from": "+12025550142", "to": "+12025550100"},
        "failure": {"reason": "store_failed", "error": "No Redis.", "handoff_data": None, "transfer_to": None},
        "replaces_outcome": False,
    },
}


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    names = "calls.spool.SYNC_INTERVAL_S store.heartbeat.INTERVAL_S store.calls.FLUSH_TIMEOUT_S"
    for name in (*names.split(), "sessions.manager.FLUSH_TIMEOUT_S"):
        monkeypatch.setattr(f"offhook.gateway.{name}", 0.05)


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def run_with_unsaved_call(redis, redis_url, tmp_path):
    @asynccontextmanager
    async def run_gateway():
        """Yield a gateway and a call that it ended while Redis refused writes. Redis refuses them until the exit."""
        settings = Settings(model="tone", stt="off", port=0, data_dir=tmp_path, redis_url=redis_url)
        async with run_node(settings, Secrets(API_KEY, (AUTH_TOKEN,))) as node, aiohttp.ClientSession() as http:
            gateway = GatewayHarness(node, http)
            async with gateway.create_call() as call:
                await call.wait_for("playing")
                await redis.config_set("maxmemory", 1)
                await call.send_dtmf("1")
                await call.wait_for("clear")
            await wait_until(lambda: not node.session_manager.has_calls)
            yield gateway, call

    return run_gateway


async def test_records_are_spooled_on_exit_and_written_later(
    run_with_unsaved_call, start_gateway, redis, redis_url, directory
):
    async with run_with_unsaved_call() as (gateway, call):
        assert await gateway.ring_call("CA1") is None
        _, expected = await gateway.get_json(f"/v1/calls/{call.id}")
    assert len(list(directory.iterdir())) == 2
    gateway = await start_gateway(redis_url=redis_url)
    await redis.config_set("maxmemory", 0)
    await wait_until(lambda: not any(directory.iterdir()))
    assert await gateway.get_record(call.id) == expected and expected["end_reason"] == "caller_hung_up"
    assert (await gateway.get_record("CA1"))["end_reason"] == "store_failed"


async def test_running_node_spools_ended_calls_until_redis_accepts_them(run_with_unsaved_call, redis, directory):
    async with run_with_unsaved_call():
        await wait_until(lambda: any(directory.glob("*.json")))
        await redis.config_set("maxmemory", 0)
        await wait_until(lambda: not any(directory.iterdir()))


async def test_deleted_call_is_not_restored_from_the_spool(
    run_with_unsaved_call, start_gateway, redis, redis_url, directory
):
    async with run_with_unsaved_call() as (_, call):
        pass
    gateway = await start_gateway(redis_url=redis_url)
    await gateway.node.store.delete_call(call.id)
    await wait_until(lambda: not any(directory.iterdir()))
    assert not await redis.exists(f"offhook:call:{call.id}")


async def test_exit_fails_if_records_cannot_be_spooled(run_with_unsaved_call, directory):
    directory.touch()
    with pytest.raises(OffhookError, match="1 call records are lost"):
        async with run_with_unsaved_call():
            pass


async def test_format_1_is_replayed_and_other_files_are_kept(start_gateway, directory):
    directory.mkdir()
    for name, text in {"a": "{", "b": '{"format": 2}', "c": json.dumps(FORMAT_1_UPDATE)}.items():
        (directory / f"{name}.json").write_text(text)
    gateway = await start_gateway()
    assert (await gateway.get_record("CA1"))["error"] == "No Redis."
    assert {path.name for path in directory.iterdir()} == {"a.json", "b.json"}
