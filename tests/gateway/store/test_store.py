import asyncio
import os
import signal
import time

import pytest

from offhook.errors import OffhookError
from offhook.gateway.store.calls import CallStore

# A record as format 1 stores it. Every later release must open it.
FORMAT_1 = {
    "format": "1",
    "seen_at": "1798884000.5",
    "call": '{"id":"CA1","status":"completed","direction":"inbound","from":"+12025550142","to":"+12025550100",'
    '"voice":"ryan","language":"English","instructions":"Calm.","speed":1.0,"seed":7,'
    '"started_at":"2027-01-02T10:00:00Z","ended_at":"2027-01-02T10:00:09Z","end_reason":"caller_hung_up","turns":[]}',
    "turn:10": '{"role":"caller","text":"","at_ms":900,"keypress":false}',
    "turn:2": '{"role":"agent","text":"Hi there.","at_ms":0,"heard":"Hi","interrupted":true,"false_alarms":0,'
    '"first_audio_ms":12}',
}


async def test_format_1_decodes_and_later_format_raises(redis):
    await redis.hset("offhook:call:CA1", mapping=FORMAT_1)
    record = await CallStore(redis, 60).get_record("CA1")
    assert (record.from_, record.voice_state.instructions, record.ended_at.second) == ("+12025550142", "Calm.", 9)
    assert [turn.get("heard") for turn in record.turns] == ["Hi", None]
    await redis.hset("offhook:call:CA1", "format", 2)
    with pytest.raises(OffhookError, match="format 2"):
        await CallStore(redis, 60).get_record("CA1")


async def test_keys_expire_and_contain_no_token(start_gateway, redis_url, redis):
    gateway = await start_gateway(redis_url=redis_url)
    token = await gateway.ring_call()
    async with gateway.create_call() as call:
        await call.wait_for("playing")
    await gateway.wait_until_idle()
    await gateway.get_record(call.id)
    keys = await redis.keys()
    assert len(keys) >= 4 and token not in str(keys)
    assert all([0 < await redis.ttl(key) <= 30 * 86400 + 60 for key in keys])
    assert await redis.hget(f"offhook:call:{call.id}", "format") == b"1"


async def test_only_unrenewed_lease_is_abandoned(start_gateway, redis_url, redis, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.calls.LEASE_RENEWAL_INTERVAL_S", 0.1)
    gateway = await start_gateway(redis_url=redis_url)
    await gateway.ring_call("CA1")
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        for call_id in ("CA1", call.id):
            await redis.hset(f"offhook:call:{call_id}", "seen_at", time.time() - 61)
        await asyncio.sleep(0.5)
        await gateway.ring_call("CA1")  # A replayed webhook does not bring it back.
        records = (await gateway.get_json("/v1/calls"))[1]["data"]
    assert [(record["status"], record["end_reason"]) for record in records] == [
        ("in-progress", None),
        ("failed", "abandoned"),
    ]


async def test_calls_continue_while_redis_stalls(start_gateway, redis_url, redis, monkeypatch):
    for name in (
        "store.connection.REDIS_TIMEOUT_S",
        "sessions.manager.FLUSH_TIMEOUT_S",
        "carriers.webhook.streams.FLUSH_TIMEOUT_S",
    ):
        monkeypatch.setattr(f"offhook.gateway.{name}", 0.3)
    gateway = await start_gateway(redis_url=redis_url)
    pid = (await redis.info())["process_id"]
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        os.kill(pid, signal.SIGSTOP)
        try:
            await call.send_dtmf("#")
            await call.wait_for("audio", after=await call.wait_for("clear"))
            token, (status, _) = await asyncio.gather(gateway.ring_call(), gateway.get_json("/v1/calls"))
            assert (token, status) == (None, 503)
            await call.wait_for("closed")
            assert call.say_text == ""
        finally:
            os.kill(pid, signal.SIGCONT)
    await gateway.wait_until_idle()
    record = await gateway.get_record(call.id)
    assert record["status"] == "completed" and [turn["role"] for turn in record["turns"]] == [
        "agent",
        "caller",
        "agent",
    ]


@pytest.mark.parametrize("keeps_data", [True, False])
async def test_record_is_complete_after_redis_restart(start_gateway, redis_url, redis, keeps_data):
    gateway = await start_gateway(redis_url=redis_url)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await call.send_dtmf("1")
        await call.wait_for("audio", after=await call.wait_for("clear"))
        await gateway.get_record(call.id)
        pid = (await redis.info())["process_id"]
        if not keeps_data:
            await redis.flushall()
        os.kill(pid, signal.SIGKILL)
    await gateway.wait_until_idle()
    assert [turn["role"] for turn in (await gateway.get_record(call.id))["turns"]] == ["agent", "caller", "agent"]


async def test_lost_live_call_is_rewritten_on_next_change(start_gateway, redis_url, redis):
    gateway = await start_gateway(redis_url=redis_url)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await gateway.get_record(call.id)
        await redis.flushall()
        await gateway.request_api("POST", f"/calls/{call.id}/interrupt")
        await gateway.get_record(call.id)
        [record] = (await gateway.get_json("/v1/calls"))[1]["data"]
    assert (record["status"], len(record["turns"])) == ("in-progress", 1)
