import asyncio
import socket
import threading
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from offhook.client import ApiKey, GatewayClient
from offhook.engine.backends.tone import ToneBackend
from offhook.gateway.api import auth
from tests.support.gateway import API_KEY, BEARER, GatewayHarness


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", API_KEY, "Bearer é"])
async def test_v1_routes_require_api_key(gateway, authorization):
    for path in ("/v1/calls", "/v1/calls/CA1", "/v1/nothing", "/v1/audio/speech/ws", "/v1/tuning"):
        status, body = await gateway.get_json(path, {"Authorization": authorization} if authorization else {})
        assert status == 401 and set(body["error"]) == {"message", "type", "param", "code"}


@pytest.mark.parametrize(
    ("path", "status", "param"),
    [("/calls/CA404", 404, "id"), ("/nothing", 404, None), *((f"/calls?limit={n}", 400, "limit") for n in "0x²")],
)
async def test_errors_use_openai_format(gateway, path, status, param):
    actual_status, body = await gateway.get_json(f"/v1{path}")
    assert (actual_status, body["error"]["param"]) == (status, param)


async def test_wrong_keys_are_throttled_without_locking_out_the_right_key(gateway, monkeypatch):
    monkeypatch.setattr(auth, "THROTTLE_DELAY_S", 0.01)
    wrong_key = {"Authorization": "Bearer wrong"}
    responses = await asyncio.gather(*(gateway.get_json("/v1/calls", wrong_key) for _ in range(15)))
    assert sorted(status for status, _ in responses) == [401] * 10 + [429] * 5
    assert (await gateway.get_json("/v1/calls"))[0] == 200
    assert (await gateway.get_json("/v1/calls", wrong_key))[0] == 429
    monkeypatch.setattr(auth, "WRONG_KEY_WINDOW_S", 0)
    assert (await gateway.get_json("/v1/calls", wrong_key))[0] == 401


async def test_metrics_need_the_key_behind_a_proxy(gateway):
    async def forward_request(request):
        headers = {"X-Forwarded-For": request.remote, "Authorization": request.headers.get("Authorization", "")}
        async with gateway.http.get(gateway.url + request.path, headers=headers) as response:
            return web.Response(status=response.status, body=await response.read())

    async with RawTestServer(forward_request) as proxy:
        async with gateway.http.get(proxy.make_url("/metrics")) as response:
            assert response.status == 404
        async with GatewayClient(str(proxy.make_url("")), ApiKey(API_KEY)) as client:
            assert (await client.fetch_metrics())["offhook_calls"] == 0


async def test_empty_repeated_or_unknown_filter_is_rejected(gateway):
    empty = [f"{name}=" for name in ("from", "to", "status", "direction", "since", "until", "limit", "turns")]
    for query in [*empty, "from", "to=%20", "status=,", "status=failed&status=", "from=1&from=2", "form=1"]:
        status, body = await gateway.get_json(f"/v1/calls?{query}")
        assert (status, body["error"]["param"]) == (400, query.partition("=")[0])
    assert (await gateway.get_json("/v1/calls?status=failed&status=busy&after="))[0] == 200


async def test_calls_are_listed_newest_first_with_voice_state(gateway):
    for call_id in ("CA1", "CA2", "CA3"):
        await gateway.ring_call(call_id)
    calls = (await gateway.get_json("/v1/calls?limit=2"))[1]["data"]
    assert [call["id"] for call in calls] == ["CA3", "CA2"]
    expected = {"status": "ringing", "direction": "inbound", "from": "+12025550142", "to": "+12025550100"}
    expected |= {"voice": "tone", "language": "English", "instructions": "", "speed": 1, "turns": []}
    assert calls[0].items() >= expected.items()


async def test_metrics_count_calls_and_speech_requests(gateway, callers_line):
    async with gateway.post_speech(input="Hello.") as response:
        await response.read()
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await call.wait_for("audio", after=await call.wait_for("clear", after=call.send_audio(callers_line)))
        metrics = await gateway.get_metrics()
    expected = {"calls": 1, "queue_depth": 0, "batch_size": 1, "gpu_memory_bytes": 0, "barge_in_seconds_count": 1}
    expected |= {"cancellations_total": 1, "refusals_total": 0, "runaways_total": 0}
    expected |= {'first_audio_seconds_count{source="call"}': 2, 'first_audio_seconds_count{source="api"}': 1}
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["barge_in_seconds_sum"] >= 0.064, "two windows of speech"
    assert metrics['chunk_slack_seconds_sum{source="call"}'] > 1


async def test_tuning_updates_running_engine(start_gateway):
    gateway = await start_gateway(max_batch=7)

    async def patch_tuning(**parameters):
        async with gateway.http.patch(f"{gateway.url}/v1/tuning", json=parameters, headers=BEARER) as response:
            return response.status, await response.json()

    expected_tuning = {"first_chunk_ms": 400, "max_chunk_ms": 1000, "max_batch": 7, "priority": "deadline"}
    assert await patch_tuning(first_chunk_ms=400) == (200, expected_tuning)
    for name, value in (("max_batch", 0), ("max_batch", "many"), ("priority", "mine"), ("chunk", 1)):
        status, body = await patch_tuning(**{name: value})
        assert (status, body["error"]["param"]) == (400, name)
    assert await gateway.get_json("/v1/tuning") == (200, expected_tuning)
    assert gateway.engine_core.scheduler.config.first_chunk_ms == 400


async def test_engine_failure_ends_calls_and_fails_health_check(gateway):
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        gateway.crash_engine()
        await call.wait_for("closed")
    assert (await gateway.get_record(call.id))["end_reason"] == "engine_interrupted"
    assert [(await gateway.get_json(path))[0] for path in ("/health", "/ready")] == [503, 503]


async def test_readiness_waits_for_warm_up(start_gateway, monkeypatch):
    warming = threading.Event()
    warm = threading.Event()
    warm_up = ToneBackend.warm_up
    monkeypatch.setattr(ToneBackend, "warm_up", lambda self: (warming.set(), warm.wait(20), warm_up(self))[-1])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def probe_endpoints():
        await asyncio.to_thread(warming.wait, 20)
        async with aiohttp.ClientSession() as http:
            early = GatewayHarness(SimpleNamespace(url=f"http://127.0.0.1:{port}"), http)
            results = (
                (await early.get_json("/health", {}))[0],
                (await early.get_json("/ready", {}))[0],
                await early.ring_call(),
            )
        warm.set()
        return results

    probe_task = asyncio.create_task(probe_endpoints())
    gateway = await start_gateway(port=port)
    assert await probe_task == (200, 503, None)
    assert (await gateway.get_json("/ready", {}))[0] == 200
    assert (await gateway.get_record("CA1"))["end_reason"] == "gateway_not_ready"
