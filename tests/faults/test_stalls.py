"""FakeServices that neither respond nor disconnect."""

import asyncio
from contextlib import suppress

from aiohttp.test_utils import TestServer as LoopbackServer

from benchmarks.faults.services import FakeServices
from offhook.gateway.carriers.webhook import media_socket
from offhook.gateway.store import connection
from offhook.gateway.tasks import run_in_background


async def test_stalled_transcriber_ends_call(start_gateway, stack, callers_line, monkeypatch):
    monkeypatch.setattr("offhook.recognition.utterance.TRANSCRIPTION_TIMEOUT_S", 0.1)
    monkeypatch.setattr("offhook.call.caller_input.MAX_TRANSCRIPTION_FAILURES", 0)
    server = await stack.enter_async_context(LoopbackServer((services := FakeServices()).app))
    gateway = await start_gateway(stt=str(server.make_url("/")), greeting="", failure_message="No.", end_of_turn_ms=200)
    services.is_transcriber_stalled = True
    async with gateway.create_call() as call:
        call.send_audio(callers_line[:3000])
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    assert (record["end_reason"], record["turns"][-1]["heard"]) == ("hearing_failed", "No.")
    assert "No transcript came" in record["error"]


async def test_unresponsive_socket_times_out(gateway, monkeypatch):
    monkeypatch.setattr(media_socket, "HEARTBEAT_S", 0.2)
    socket = await gateway.open_stream(await gateway.ring_call())
    await socket.receive()  # The client reads nothing after this.
    await gateway.wait_until_idle()
    assert (await gateway.node.store.get_state("CA1")).outcome.reason == "connection_lost"


async def test_redis_pool_wait_is_not_an_outage(redis_url, monkeypatch):
    monkeypatch.setattr(connection, "REDIS_TIMEOUT_S", 0.5)
    async with connection.connect_redis(redis_url) as redis:
        pool = redis.connection_pool
        busy = [await pool.get_connection() for _ in range(connection.MAX_CONNECTIONS)]
        waiting = asyncio.create_task(redis.ping())
        await asyncio.sleep(0.6)
        await asyncio.gather(*map(pool.release, busy))
        assert await waiting


async def test_background_job_stops_despite_swallowed_cancellation():
    async def run_job():
        with suppress(asyncio.CancelledError):  # As the Redis client can.
            await asyncio.Future()
        await asyncio.Future()

    tasks = asyncio.all_tasks()
    async with asyncio.timeout(10), run_in_background(run_job):
        await asyncio.sleep(0)
    assert asyncio.all_tasks() == tasks
