"""A call from streamdouble, an independent Media Streams client. Unlike Twilio, it drops its marks on a clear."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from streamdouble.api import run_scenario
from streamdouble.scenario import Dtmf, Say, Scenario, Wait, WaitFor

from offhook.codecs import mulaw

GREETING = "Please hold on. " * 20


@pytest.fixture
async def gateway(start_gateway, app):
    return await start_gateway(agent_url=app.ws_url, greeting=GREETING)


@pytest.fixture
async def proxy_url(gateway, stack):
    """A proxy that posts the webhook, signs the upgrade and adds the token to `start`, as Twilio does."""

    async def forward_downstream(upstream, caller):
        async for frame in upstream:
            await caller.send_str(frame.data)
        await caller.close()

    async def proxy_socket(request):
        await (caller := web.WebSocketResponse()).prepare(request)
        async with await gateway.open_socket() as upstream:
            downstream_task = asyncio.create_task(forward_downstream(upstream, caller))
            async for frame in caller:
                if start := (message := frame.json()).get("start"):
                    start["customParameters"] = {"token": await gateway.ring_call(start["callSid"])}
                if not upstream.closed:
                    await upstream.send_str(json.dumps(message) if start else frame.data)
            await downstream_task
        return caller

    (routes := web.Application()).router.add_get("/", proxy_socket)
    return f"ws://127.0.0.1:{(await stack.enter_async_context(LoopbackServer(routes))).port}/"


async def test_streamdouble_barge_in_and_goodbye(gateway, app, proxy_url, callers_line):
    speech = callers_line[: 60 * mulaw.FRAME_BYTES]
    frames = [speech[offset : offset + mulaw.FRAME_BYTES] for offset in range(0, len(speech), mulaw.FRAME_BYTES)]
    steps = [WaitFor("audio"), Wait(0.3), Say(None, frames), Dtmf("7"), Wait(60)]
    call_task = asyncio.create_task(run_scenario(proxy_url, Scenario("barge-in", steps)))

    interrupt = await app.receive_message("interrupt")
    assert (await app.receive_message("dtmf"))["digit"] == "7"
    await app.receive_message("prompt")
    await app.send("text", token="Goodbye.", last=True)
    await app.send("end")
    result = (await call_task).result

    assert (result.violations, result.unknown_events, result.clears_received) == ([], [], 1)
    assert set(result.marks_received) - set(result.marks_echoed), "the clear dropped some"
    assert result.marks_received[-1] in result.marks_echoed
    assert GREETING.startswith(interrupt["utteranceUntilInterrupt"])
    record = await gateway.get_record(result.identity.call_sid)
    greeting, *_, goodbye = record["turns"]
    assert (record["end_reason"], greeting["interrupted"], goodbye["heard"]) == ("agent_hung_up", True, "Goodbye.")
