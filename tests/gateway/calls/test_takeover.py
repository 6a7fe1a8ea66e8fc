"""A node that loses Redis while its streams stay open. To its peers, it is the same as a frozen or vanished node."""

import asyncio
import time
from functools import partial

import aiohttp
import pytest

from benchmarks.faults.network import TcpProxy
from offhook.gateway.carriers.webhook.markup import APOLOGY
from offhook.gateway.store.heartbeat import MAX_MISSED_HEARTBEATS, NODES_KEY
from offhook.loadtest.twilio_simulator import CallDeclinedError
from tests.support.gateway import sign_request, wait_until

HEARTBEAT_INTERVAL_S = 0.1


@pytest.fixture
def start_node(start_gateway, stack, redis_url, twilio, tmp_path, monkeypatch):
    for name, value in {
        "store.heartbeat.INTERVAL_S": HEARTBEAT_INTERVAL_S,
        "store.connection.REDIS_TIMEOUT_S": 0.5,
        "store.calls.FLUSH_TIMEOUT_S": 0.3,
        "calls.lifecycle.REVOKE_TIMEOUT_S": 0.1,
        "calls.takeover.POLL_INTERVAL_S": 0.02,
        "calls.takeover.RETRY_DELAY_S": 0.2,
        "carriers.twilio.rest.STATUS_LAG_S": 0,
        "sessions.drain.CARRIER_GRACE_PERIOD_S": 0,
    }.items():
        monkeypatch.setattr(f"offhook.gateway.{name}", value)

    async def start_node(**settings):
        proxy = TcpProxy(partial(asyncio.open_unix_connection, redis_url.removeprefix("unix://")))
        await stack.enter_async_context(proxy.serve())
        settings |= {"redis_url": f"redis://127.0.0.1:{proxy.port}", "twilio_api_url": twilio.url}
        gateway = await start_gateway(greeting="", data_dir=tmp_path / str(proxy.port), **settings)
        stack.callback(proxy.heal)
        gateway.proxy = proxy
        return gateway

    return start_node


async def open_call(gateway):
    stream = await gateway.open_stream(await gateway.ring_call())
    await wait_until(lambda: gateway.node.session_manager.sessions)
    await gateway.node.store.flush(20)
    return stream


async def follow_redirect(twilio, gateway):
    """Request the URL of the last redirect from `gateway`, and connect the stream in its response."""
    url = gateway.url + "/twilio/" + twilio.updates[-1][1]["Url"].partition("/twilio/")[2]
    document = await gateway.post_webhook(url, CallStatus="in-progress")
    assert [verb.tag for verb in document] == ["Connect"]
    stream = await gateway.open_stream(document.find("Connect/Stream/Parameter").get("value"))
    await wait_until(lambda: gateway.node.session_manager.sessions)
    return stream, document.find("Connect").get("action")


async def wait_for_heartbeats():
    await asyncio.sleep((MAX_MISSED_HEARTBEATS + 2) * HEARTBEAT_INTERVAL_S)


async def test_call_is_redirected_once_and_former_owner_only_adds_its_turns(start_node, twilio, app):
    relay = f'<Connect action="/done"><ConversationRelay url="{app.ws_url}"/></Connect>'
    app.pages = {"/voice": f"<Response>{relay}</Response>", "/done": "<Response><Say>Done.</Say></Response>"}
    failed, healthy, _ = [await start_node(twiml_url=f"{app.url}/voice") for _ in range(3)]
    stale = await open_call(failed)
    await app.receive_message("setup")
    failed.proxy.partition()
    await app.send("text", token="Before.", last=True)
    await wait_until(lambda: twilio.updates)
    _, action = await follow_redirect(twilio, healthy)
    assert (await app.receive_message("setup"))["customParameters"] == {"offhookResumed": "recovered"}
    await healthy.request_api("POST", "/calls/CA1/say", {"text": "After."})
    await stale.send_json({"event": "dtmf", "dtmf": {"digit": "1"}})
    await stale.send_json({"event": "stop"})
    await failed.wait_until_idle()
    failed.proxy.heal()
    record = await failed.get_record("CA1")
    assert (record["status"], record["recoveries"]) == ("in-progress", 1)
    assert [turn["text"] for turn in record["turns"]] == ["Before.", "After."]
    await wait_for_heartbeats()
    assert len(twilio.updates) == 1 and healthy.node.session_manager.sessions
    await healthy.post_webhook(action, CallStatus="completed")
    assert app.requests[-1][1] == "/done", "the app's action URL outlives the redirect"


async def test_late_copy_of_redirected_webhook_does_not_end_the_new_stream(start_node, twilio, monkeypatch):
    """A proxy may have sent the request to the frozen node first, which handles it when it thaws."""
    failed, healthy = [await start_node() for _ in range(2)]
    _stream = await open_call(failed)
    failed.proxy.partition()
    await wait_until(lambda: twilio.updates)
    _new_stream = await follow_redirect(twilio, healthy)
    monkeypatch.setattr("offhook.gateway.calls.lifecycle.REVOKE_TIMEOUT_S", 1)
    await wait_until(lambda: failed.node.heartbeat.failure)
    failed.proxy.heal()
    await wait_until(lambda: not failed.node.heartbeat.failure)
    with pytest.raises(aiohttp.ClientResponseError, match="409"):
        await follow_redirect(twilio, failed)
    assert healthy.node.session_manager.sessions


async def test_failed_redirect_is_retried_until_the_call_has_moved(start_node, twilio):
    failed, healthy = [await start_node() for _ in range(2)]
    _stream = await open_call(failed)
    twilio.refusal = (503, 20503, "Service unavailable")
    failed.proxy.partition()
    await wait_until(lambda: len(twilio.updates) >= 2)
    _new_stream = await follow_redirect(twilio, healthy)
    request_count = len(twilio.updates)
    await asyncio.sleep(0.5)
    assert len(twilio.updates) == request_count


async def test_call_that_ended_during_partition_keeps_its_outcome(start_node, twilio, redis):
    failed, healthy = [await start_node() for _ in range(2)]
    stream = await open_call(failed)
    epoch = await redis.hget("offhook:call:CA1", "epoch")
    twilio.refusal = (400, 21220, "Call is not in-progress")
    failed.proxy.partition()
    await stream.send_json({"event": "stop"})
    await wait_until(lambda: twilio.updates)
    async with asyncio.timeout(20):
        while await redis.hget("offhook:call:CA1", "epoch") != epoch:
            await asyncio.sleep(0.02)
    failed.proxy.heal()
    await failed.node.store.flush(20)
    assert (await healthy.get_record("CA1"))["end_reason"] == "caller_hung_up" and len(twilio.updates) == 1


async def test_redis_outage_redirects_no_call(start_node, twilio, redis):
    owner, other = [await start_node() for _ in range(2)]
    _stream = await open_call(owner)
    await redis.config_set("maxmemory", 1)
    await wait_for_heartbeats()
    await redis.config_set("maxmemory", 0)
    await wait_for_heartbeats()
    assert not twilio.updates and not other.node.heartbeat.failure


async def test_call_of_node_that_exited_unobserved_is_not_redirected(start_node, twilio, redis):
    """Its stream closed when no node could answer, so the caller may be talking to the fallback."""
    await redis.zadd(NODES_KEY, {"exited": time.time() - 10})
    gateway = await start_node()
    await gateway.ring_call()
    await redis.hset("offhook:call:CA1", "custody", '{"node":"exited"}')
    await wait_until(lambda: gateway.node.heartbeat.lapsed_peers)
    await asyncio.sleep(0.2)
    assert not twilio.updates


async def test_partitioned_node_is_not_ready_and_forwards_webhooks(start_node):
    failed, healthy = [await start_node() for _ in range(2)]
    await wait_until(lambda: failed.node.heartbeat.peer_ids)
    failed.proxy.partition()
    await wait_until(lambda: failed.node.heartbeat.failure)
    assert await failed.get_json("/ready") == (503, {"ready": False, "cause": "Redis is not answering."})
    async with failed.create_call(via=[failed, failed, healthy, healthy]):
        await wait_until(lambda: healthy.node.session_manager.sessions)
    url = f"{failed.url}/twilio/voice"
    async with failed.http.post(
        url, data={"CallSid": "CA1"}, headers=sign_request(url, {"CallSid": "CA1"})
    ) as response:
        assert response.headers["Connection"] == "close"
    with pytest.raises(CallDeclinedError, match=APOLOGY):
        await failed.create_call().__aenter__()
