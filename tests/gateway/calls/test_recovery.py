"""Calls that move between nodes. `test_cluster.py` covers the same with real processes."""

import asyncio
import os
import signal
import socket
from types import SimpleNamespace

import aiohttp
import pytest

from offhook.gateway.calls.next_step import MAX_RECOVERIES
from offhook.gateway.carriers.webhook.markup import APOLOGY
from offhook.gateway.store.connection import MAX_CONNECTIONS
from offhook.gateway.store.embedded_redis import run_embedded_redis
from offhook.loadtest.twilio_simulator import CallDeclinedError
from tests.support.gateway import drop_connection, wait_until


def drop_stream(call):
    drop_connection(call.socket)


async def test_recoveries_are_limited(start_gateway, app):
    gateway = await start_gateway(agent_url=app.ws_url, greeting="Hello.")
    async with gateway.create_call() as call:
        for _ in range(MAX_RECOVERIES + 1):
            await app.receive_message("setup")
            drop_stream(call)
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    assert (call.say_text, record["end_reason"], record["recoveries"]) == (APOLOGY, "connection_lost", MAX_RECOVERIES)
    assert [turn["text"] for turn in record["turns"]] == ["Hello."]


async def test_recovered_relay_call_keeps_continuation(start_gateway, app):
    relay = f'<Connect><ConversationRelay url="{app.ws_url}" welcomeGreeting="Hi." language="fr"/></Connect>'
    app.pages = {"/voice": f"<Response>{relay}<Redirect>next</Redirect></Response>"}
    app.pages["/next"] = "<Response><Say>Next.</Say></Response>"
    gateway = await start_gateway(twiml_url=f"{app.url}/voice")
    async with gateway.create_call() as call:
        first = await app.receive_message("setup")
        await app.send("language", transcriptionLanguage="it-IT")
        await wait_until(lambda: gateway.node.session_manager.sessions[call.id].state.config.caller_language)
        await gateway.request_api("PATCH", f"/calls/{call.id}", {"language": "German"})
        drop_stream(call)
        assert await app.receive_message("setup") == first | {"customParameters": {"offhookResumed": "recovered"}}
        assert gateway.node.session_manager.sessions[call.id]._agent.caller_language == "it-IT"
        await app.send("end")
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    assert (call.say_text, record["language"], len(record["turns"])) == ("Next.", "German", 1)


async def test_full_node_forwards_calls_behind_round_robin_balancer(start_gateway, redis_url, monkeypatch):
    monkeypatch.setattr("offhook.gateway.carriers.webhook.flow.random", SimpleNamespace(getrandbits=lambda _: 0))
    full, free = [await start_gateway(redis_url=redis_url, max_calls=1) for _ in range(2)]
    async with full.create_call() as first:
        await first.wait_for("playing")
        async with full.create_call(via=[free, full]) as second:
            await second.wait_for("playing")
            assert [*free.node.session_manager.sessions] == [second.id] and second.get_event_times("dropped")
            record = await free.get_record(second.id)
            assert (record["recoveries"], len(record["turns"])) == (0, 1), "it is greeted like any other"
            await asyncio.sleep(0.1)
            with pytest.raises(CallDeclinedError, match=APOLOGY):
                await full.create_call().__aenter__()


async def test_drain_hands_over_quiet_call(start_gateway, redis_url, monkeypatch):
    monkeypatch.setattr("offhook.gateway.sessions.drain.CARRIER_GRACE_PERIOD_S", 0.1)
    leaving, staying = [await start_gateway(redis_url=redis_url, greeting="Hello there.") for _ in range(2)]
    async with leaving.create_call(via=[leaving, leaving, staying, staying]) as call:
        await call.wait_for("playing")
        draining = asyncio.create_task(leaving.node.drain_controller.drain(10))
        await wait_until(lambda: call.id in staying.node.session_manager.sessions)
        [greeting] = (await staying.get_record(call.id))["turns"]
        await draining
    assert (greeting["heard"], greeting["interrupted"]) == ("Hello there.", False)


async def test_stale_epoch_write_is_rejected(start_gateway, redis_url, monkeypatch):
    partitioned, other = [await start_gateway(redis_url=redis_url, greeting="") for _ in range(2)]
    monkeypatch.setattr(partitioned.node.rpc, "_dispatch_message", lambda *_: None)
    stale = await partitioned.open_stream(await partitioned.ring_call())
    await wait_until(lambda: partitioned.node.session_manager.sessions)
    document = await other.post_webhook(f"{other.url}/twilio/after-stream", CallStatus="in-progress")
    fresh = await other.open_stream(document.find("Connect/Stream/Parameter").get("value"))
    await wait_until(lambda: other.node.session_manager.sessions)
    await stale.send_json({"event": "dtmf", "dtmf": {"digit": "1"}})
    await partitioned.wait_until_idle()
    await partitioned.get_record("CA1")
    [record] = (await other.get_json("/v1/calls"))[1]["data"]
    assert (record["status"], record["recoveries"], fresh.closed) == ("in-progress", 1, False)


async def close_stream_for_digits(gateway):
    """Return the <Connect> of a stream that the gateway has just closed to send the digits 12."""
    first = (await gateway.post_webhook(f"{gateway.url}/twilio/voice")).find("Connect")
    stream = await gateway.open_stream(first.find("Stream/Parameter").get("value"))
    await wait_until(lambda: gateway.node.session_manager.sessions)
    await gateway.request_api("POST", "/calls/CA1/digits", {"digits": "12"})
    await stream.receive()
    return first


async def test_repeated_webhook_repeats_digits_and_stale_one_is_rejected(start_gateway):
    gateway = await start_gateway(greeting="")
    first = await close_stream_for_digits(gateway)
    responses = [await gateway.post_webhook(first.get("action")) for _ in range(2)]
    assert [response.find("Play").get("digits") for response in responses] == ["12", "12"]
    stream = await gateway.open_stream(responses[1].find("Connect/Stream/Parameter").get("value"))
    assert (await stream.receive_json())["event"] == "mark"
    with pytest.raises(aiohttp.ClientResponseError, match="409"):
        await gateway.post_webhook(first.get("action"))
    assert gateway.node.session_manager.sessions


async def test_transfer_during_dtmf_reconnect_is_dialed(start_gateway, monkeypatch):
    monkeypatch.setattr("offhook.call.hangup.TRANSFER_GRACE_S", 0)
    gateway = await start_gateway(greeting="")
    first = await close_stream_for_digits(gateway)
    second = (await gateway.post_webhook(first.get("action"))).find("Connect")
    await gateway.request_api("POST", "/calls/CA1/transfer", {"to": "+12025550199"})
    await gateway.wait_until_idle()
    await (await gateway.open_stream(second.find("Stream/Parameter").get("value"))).receive()
    assert (await gateway.post_webhook(second.get("action"))).findtext("Dial/Number") == "+12025550199"


async def test_updates_during_redis_outage_are_deferred(start_gateway, twilio, redis_url, redis, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.connection.REDIS_TIMEOUT_S", 0.5)
    gateway = await start_gateway(redis_url=redis_url, twilio_api_url=twilio.url)
    pid = (await redis.info())["process_id"]
    _, placed = await gateway.request_api("POST", "/calls", {"to": "+12025550142", "from": "+12025550100"})
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        os.kill(pid, signal.SIGSTOP)
        try:
            unanswered = gateway.post_webhook(
                f"{gateway.url}/twilio/status", CallSid=placed["id"], CallStatus="no-answer"
            )
            await asyncio.gather(
                unanswered, gateway.ring_call("CA1"), gateway.request_api("DELETE", f"/calls/{call.id}")
            )
            await call.wait_for("closed")
        finally:
            os.kill(pid, signal.SIGCONT)
    assert twilio.updates == [(call.id, {"Status": "completed"})], "no other node could know that it was meant"
    reasons = [(await gateway.get_record(call_id))["end_reason"] for call_id in (placed["id"], "CA1", call.id)]
    assert reasons == ["not_connected", "store_failed", "operator_hung_up"]


async def test_webhook_timeout_uses_fallback_and_is_recorded(start_gateway, monkeypatch):
    monkeypatch.setattr("offhook.gateway.carriers.webhook.routes.WEBHOOK_TIMEOUT_S", 0.2)
    gateway = await start_gateway(fallback_to="+12025550199")
    pool = gateway.node.redis.connection_pool
    busy = [await pool.get_connection() for _ in range(MAX_CONNECTIONS - 1)]  # The RPC subscription holds the last one.
    new = await gateway.post_webhook(f"{gateway.url}/twilio/voice")
    transferred = await gateway.post_webhook(
        f"{gateway.url}/twilio/after-transfer", CallSid="CA2", DialCallStatus="completed"
    )
    assert new.findtext("Dial/Number") == "+12025550199" and [verb.tag for verb in transferred] == ["Hangup"]
    await asyncio.gather(*map(pool.release, busy))
    assert (await gateway.get_record("CA1"))["end_reason"] == "store_failed"


async def test_nodes_follow_redis_failover_with_open_connections(
    start_gateway, stack, redis, redis_url, tmp_path, monkeypatch
):
    """A managed Redis moves its name to the new primary, and the old one continues as a replica."""
    monkeypatch.setattr("offhook.gateway.calls.rpc.HEARTBEAT_INTERVAL_S", 0.2)
    monkeypatch.setattr("offhook.gateway.calls.controller.COMMAND_TIMEOUT_S", 1)
    (name := tmp_path / "r").symlink_to(redis_url.removeprefix("unix://"))
    one, other = [await start_gateway(redis_url=f"unix://{name}") for _ in range(2)]
    new_url = await stack.enter_async_context(run_embedded_redis(tmp_path / "new"))
    unused_listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    async def send_concurrent_commands(call):
        responses = await asyncio.gather(
            *(other.request_api("PATCH", f"/calls/{call.id}", {"speed": 1}) for _ in range(12))
        )
        return {status for status, _ in responses}

    async with one.create_call() as call:
        await call.wait_for("playing")
        assert await send_concurrent_commands(call) == {200}  # They leave idle connections in the pool.
        name.unlink()
        name.symlink_to(new_url.removeprefix("unix://"))
        await redis.replicaof(*unused_listener.getsockname())
        await one.request_api("POST", f"/calls/{call.id}/interrupt")
        async with asyncio.timeout(15):
            while (await other.request_api("POST", f"/calls/{call.id}/say", {"text": "Still here."}))[0] != 200:
                await asyncio.sleep(0.1)
            assert await other.ring_call("CA1")
            await one.node.store.flush(10)
            while (await other.get_record(call.id))["turns"][-1]["text"] != "Still here.":
                await asyncio.sleep(0.1)
        assert await send_concurrent_commands(call) == {200}
