"""Listing, reporting, retention and deletion of finished calls."""

import asyncio
import json
import random
import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp import web
from twilio.request_validator import RequestValidator

from offhook.call.events import Ended, EndReason
from offhook.gateway.calls.outbox import MAX_AGE_S, SUBSCRIBER_KEY
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from tests.support.gateway import AUTH_TOKEN, BEARER, wait_until

FIRST_START_TIME = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)


async def populate_calls(gateway, count):
    """Store `count` calls, in groups that share a start time."""
    rng = random.Random(0)
    store = gateway.node.store
    for number in range(count):
        parties = {"direction": rng.choice(["inbound", "outbound-api"]), "from_": f"+1202555010{number % 3}", "to": '"'}
        record = CallRecord(
            id=f"CA{number:03}", started_at=FIRST_START_TIME + timedelta(seconds=number // 7), **parties
        )
        state = CallState(record, SessionConfig(record.id))
        reason = rng.choice([None, "caller_hung_up", "gateway_full"])
        store.save_state(state.with_outcome(Ended(EndReason(reason))) if reason else state)
    await store.flush(20)


async def fetch_all_pages(gateway, query):
    calls = []
    after = ""
    while True:
        status, page = await gateway.get_json(f"/v1/calls?{query}" + (f"&after={after}" if after else ""))
        assert status == 200 and page["has_more"] == bool(page["next"])
        calls += page["data"]
        if not (after := page["next"]):
            return calls


async def test_pagination_and_filters_match_full_list(gateway, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.search.SCAN_BATCH", 5)
    await populate_calls(gateway, 120)
    all_calls = await fetch_all_pages(gateway, "limit=1000")
    midpoint = (FIRST_START_TIME + timedelta(seconds=9)).isoformat()
    assert [call["id"] for call in all_calls] == [f"CA{number:03}" for number in reversed(range(120))]
    for query, predicate in [
        ("turns=false", lambda call: True),
        ("status=Busy,completed", lambda call: call["status"] != "ringing"),
        (
            "status=ringing&direction=outbound",
            lambda call: (call["status"], call["direction"]) == ("ringing", "outbound-api"),
        ),
        ("from=+12025550101&to=%22", lambda call: call["from"] == "+12025550101"),
        (f"since={midpoint}", lambda call: call["id"] >= "CA063"),
        (f"until={midpoint}", lambda call: call["id"] < "CA063"),
    ]:
        assert [] != await fetch_all_pages(gateway, f"limit=9&{query}") == list(filter(predicate, all_calls)), query


@pytest.mark.parametrize("query", ["status=done", "since=today", "after=CA1", "form=1", "direction=up", "limit=0"])
async def test_invalid_filter_error_names_parameter(gateway, query):
    status, body = await gateway.get_json(f"/v1/calls?{query}")
    assert (status, body["error"]["param"]) == (400, query.partition("=")[0])


async def test_deleting_record_removes_keys_and_keeps_cursor_valid(start_gateway, redis_url, redis):
    gateway = await start_gateway(redis_url=redis_url)
    await populate_calls(gateway, 20)
    _, first = await gateway.get_json("/v1/calls?status=completed,busy&limit=1")
    call_id = first["data"][0]["id"]
    assert (await gateway.request_api("DELETE", f"/calls/{call_id}/record"))[0] == 204
    assert (await gateway.get_json(f"/v1/calls/{call_id}"))[0] == 404
    assert not await redis.keys(f"*{call_id}*") and await redis.zscore("offhook:calls", call_id) is None
    assert (await gateway.get_json(f"/v1/calls?after={first['next']}"))[1]["data"][0]["id"] < call_id


async def test_record_expires_after_retention_period(start_gateway, redis_url, redis, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.index.indexer.POLL_INTERVAL_S", 0.1)
    gateway = await start_gateway(redis_url=redis_url, keep_days=1 / 86400)
    async with gateway.create_call() as live:
        async with gateway.create_call() as ended:
            await ended.wait_for("playing")
        await asyncio.sleep(1.6)
        assert await redis.zrange("offhook:calls", 0, -1) == [live.id.encode()]
        assert (await gateway.get_json(f"/v1/calls/{ended.id}"))[0] == 404


async def test_outbox_retries_signed_post_until_accepted(start_gateway, app, redis_url, redis, monkeypatch):
    for name in ("POLL_INTERVAL_S", "MIN_RETRY_DELAY_S"):
        monkeypatch.setattr(f"offhook.gateway.calls.outbox.{name}", 0.05)
    posts = []

    async def receive_event(request):
        body = await request.text()
        signature = request.headers["X-Twilio-Signature"]
        posts.append((RequestValidator(AUTH_TOKEN).validate(str(request.url), body, signature), json.loads(body)))
        return web.Response(status=500 if len(posts) == 1 else 200)

    app.pages["/events"] = receive_event
    gateway, _ = [await start_gateway(redis_url=redis_url, events_url=f"{app.url}/events?a=1") for _ in range(2)]
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await gateway.ring_call("CA1")  # No stream connects for this call.
        await redis.hset("offhook:call:CA2", mapping={"format": 1, "seen_at": 1, "call": '{"status": "unheard-of"}'})
        await redis.zadd("offhook:due", {"CA2": 1})
    await wait_until(lambda: len(posts) == 2)
    await redis.hset("offhook:call:CA1", "seen_at", time.time() - 61)
    await redis.zadd("offhook:due", {"CA1": 1})
    await wait_until(lambda: len(posts) == 3)
    await asyncio.sleep(0.2)
    assert [(is_signed, record["id"], record["end_reason"], len(record["turns"])) for is_signed, record in posts] == [
        *[(True, call.id, "caller_hung_up", 1)] * 2,
        (True, "CA1", "abandoned", 0),
    ]
    assert await redis.zrange("offhook:due", 0, -1) == [b"CA2"], "it is left for a release that can read it"


async def test_node_without_events_url_leaves_events_queued(start_gateway, app, redis_url, redis, monkeypatch):
    monkeypatch.setattr("offhook.gateway.calls.outbox.POLL_INTERVAL_S", 0.02)
    await redis.zadd("offhook:due", {"CA1": 1})
    await redis.set(SUBSCRIBER_KEY, "")
    await start_gateway(redis_url=redis_url)
    await asyncio.sleep(0.2)
    assert await redis.zcard("offhook:due") == 1
    await redis.delete(SUBSCRIBER_KEY)
    async with asyncio.timeout(20):
        while await redis.zcard("offhook:due"):
            await asyncio.sleep(0.02)
    await start_gateway(redis_url=redis_url, events_url=f"{app.url}/events")
    assert await redis.ttl(SUBSCRIBER_KEY) > MAX_AGE_S - 60


async def test_call_in_unknown_format_is_reported_and_deletable(start_gateway, redis_url, redis):
    gateway = await start_gateway(redis_url=redis_url)
    hashes = {"CA3": {"format": 2, "v2": "{}"}, "CA2": {"format": 1, "call": "[]"}, "CA1": {"call": b"\xff"}}
    for call_id, fields in hashes.items():
        await redis.hset(f"offhook:call:{call_id}", mapping=fields)
        await redis.zadd("offhook:calls", {call_id: 1})
    assert (await gateway.get_json("/v1/calls"))[1]["unreadable"] == list(hashes)
    for call_id in hashes:
        status, body = await gateway.get_json(f"/v1/calls/{call_id}")
        assert (status, body["error"]["code"]) == (409, "unknown_format")
        assert (await gateway.request_api("DELETE", f"/calls/{call_id}/record"))[0] == 204
    assert "unreadable" not in (await gateway.get_json("/v1/calls"))[1]


async def test_long_list_is_streamed_and_aborted_if_redis_fails(start_gateway, redis_url, redis):
    gateway = await start_gateway(redis_url=redis_url)
    turns = [{"role": "caller", "text": "word " * 4000, "at_ms": 0}] * 5
    for number in range(300):
        record = CallRecord(id=f"CA{number}", direction="inbound", from_="", to="")
        state = CallState(record, SessionConfig(record.id)).with_outcome(Ended(EndReason.CALLER_HUNG_UP))
        gateway.node.store.save_state(state)
    await gateway.node.store.flush(20)
    for number in range(300):
        await redis.hset(
            f"offhook:call:CA{number}", mapping={f"turn:{i}": json.dumps(turn) for i, turn in enumerate(turns)}
        )
    url = f"{gateway.url}/v1/calls?limit=1000"
    tracemalloc.start()
    try:
        async with gateway.http.get(url, headers=BEARER) as response:
            body_bytes = sum([len(chunk) async for chunk in response.content.iter_any()])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert body_bytes > 30e6 and peak_bytes < body_bytes / 3
    async with gateway.http.get(url, headers=BEARER) as response:
        await redis.execute_command("ACL", "SETUSER", "default", "-hgetall")
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
