"""End-to-end calls, in real time, over real sockets."""

import asyncio
import gc
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from offhook.codecs import mulaw
from offhook.engine.backend import ONE_STREAM
from offhook.engine.backends.tone import ToneBackend
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.gateway.agents import demo
from offhook.gateway.carriers.webhook.markup import APOLOGY
from offhook.gateway.sessions.session import Session
from offhook.gateway.store.search import CallPage, CallQuery
from offhook.loadtest.twilio_simulator import CallDeclinedError
from offhook.recognition.reference import count_word_errors
from tests.support.fake_app_chat import serve_completions
from tests.support.gateway import drop_connection, wait_until
from tests.support.signals import compute_dbfs

GREETING = "Thank you for calling the library. We are open from early morning until late in the evening."


async def test_barge_in_stops_intelligible_greeting(start_gateway, listener, callers_line):
    gateway = await start_gateway(model="piper", greeting=GREETING)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await asyncio.sleep(3)
        barge_in_at = call.send_audio(callers_line)
        cleared = await call.wait_for("clear", after=barge_in_at)
        answered = await call.wait_for("audio", after=cleared)
        await call.wait_for("quiet", after=answered + 2)
    await gateway.wait_until_idle()

    assert answered > barge_in_at + len(callers_line) / 8000 - 0.5, "nothing is sent while the caller talks"
    greeting = listener.transcribe(bytes(call.played_audio[: round(answered * 8000)]))
    assert count_word_errors("Thank you for calling the library", " ".join(greeting.split()[:6])) <= 2
    assert "evening" not in greeting
    answer = listener.transcribe(bytes(call.played_audio[round(answered * 8000) :]))
    assert count_word_errors(f"{demo.INTERRUPT_REPLY} I heard you speak.", answer) <= 4

    record = await gateway.get_record(call.id)
    assert (record["status"], record["end_reason"]) == ("completed", "caller_hung_up")
    assert [turn["role"] for turn in record["turns"]] == ["agent", "caller", "agent"]
    interrupted_turn = record["turns"][0]
    assert interrupted_turn["text"] == GREETING and interrupted_turn["interrupted"]
    assert (
        GREETING.startswith(interrupted_turn["heard"])
        and "library" in interrupted_turn["heard"]
        and "evening" not in interrupted_turn["heard"]
    )


async def test_reply_resumes_after_short_noise(start_gateway, callers_line):
    gateway = await start_gateway(greeting="x" * 45)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await asyncio.sleep(1)
        cleared = await call.wait_for("clear", after=call.send_audio(callers_line[:2000]))
        await call.wait_for("quiet", after=await call.wait_for("playing", after=cleared))
        await asyncio.sleep(0.1)
    await gateway.wait_until_idle()
    [turn] = (await gateway.get_record(call.id))["turns"]
    assert (turn["heard"], turn["interrupted"], turn["false_alarms"]) == ("x" * 45, False, 1)
    assert sum(byte != 0xFF for byte in call.played_audio) >= 3 * 8000 * 0.9
    assert gateway.node.engine.counters.cancellations == 0


async def test_call_with_qwen3_backend(start_gateway, tiny_models, callers_line):
    gateway = await start_gateway(
        model=str(tiny_models / "1b7"), voice="ERIC", language="auto", instructions="Be calm."
    )
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await asyncio.sleep(1)
        cleared = await call.wait_for("clear", after=call.send_audio(callers_line))
        answered = await call.wait_for("playing", after=cleared)
        await asyncio.sleep(0.5)
    await gateway.wait_until_idle()
    record = await gateway.get_record(call.id)
    assert (record["voice"], record["language"], record["instructions"]) == ("eric", "Auto", "Be calm.")
    assert [turn["text"] for turn in record["turns"]] == [
        demo.GREETING,
        "",
        f"{demo.INTERRUPT_REPLY} I heard you speak.",
    ]
    assert compute_dbfs(mulaw.decode(call.played_audio[round(answered * 8000) :])) > -45
    assert gateway.node.engine.counters.cancellations == 2


async def test_pound_key_plays_goodbye_then_hangs_up(gateway):
    async with gateway.create_call() as call:
        pressed = await call.wait_for("playing")
        await call.send_dtmf("#")
        cleared = await call.wait_for("clear", after=pressed)
        closed = await call.wait_for("closed")
    assert closed - cleared > len(demo.GOODBYE) / 15 - 0.1
    assert (call.socket.close_code, call.say_text) == (1000, "")
    record = await gateway.get_record(call.id)
    assert (record["end_reason"], record["turns"][-1]["heard"]) == ("agent_hung_up", demo.GOODBYE)


async def test_hangup_at_any_time_releases_resources(gateway):
    async def connect_and_disconnect(number):
        socket = await gateway.open_stream(await gateway.ring_call(f"CA{number}"), f"CA{number}")
        await asyncio.sleep(number % 10 * 0.02)
        if number % 3 == 0:
            await socket.send_json({"event": "stop"})
        elif number % 3 == 1:
            await socket.close()
        if not socket.closed:
            drop_connection(socket)

    await gateway.get_json("/ready")
    tasks = len(asyncio.all_tasks())
    await asyncio.gather(*map(connect_and_disconnect, range(90)))
    await gateway.wait_until_idle()
    await gateway.http.connector.close()
    await wait_until(lambda: len(asyncio.all_tasks()) <= tasks)
    await asyncio.sleep(2.1)  # In which a lost stream may come back.
    records = [record async for record in CallPage(gateway.node.redis, CallQuery(100, {})).iter_records()]
    assert len(records) == 90 and {record.status for record in records} == {"completed"}
    gc.collect()
    assert not [instance for instance in gc.get_objects() if type(instance) in (Session, SynthesisRequest)]


async def test_full_gateway_rejects_calls(start_gateway):
    gateway = await start_gateway(max_calls=1)
    early_token = await gateway.ring_call("CA1")
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        with pytest.raises(CallDeclinedError, match=APOLOGY):
            await gateway.create_call().__aenter__()
        assert [message async for message in await gateway.open_stream(early_token)] == []
        assert (await gateway.post_webhook(f"{gateway.url}/twilio/after-stream")).findtext("Say") == APOLOGY
        records = (await gateway.get_json("/v1/calls"))[1]["data"]
        assert [record["status"] for record in records] == ["busy", "in-progress", "busy"]
    await gateway.wait_until_idle()
    assert await gateway.ring_call("CA2")


async def test_reply_waits_for_engine_slot(start_gateway, monkeypatch):
    monkeypatch.setattr(ToneBackend, "warm_up", lambda _: ONE_STREAM)
    gateway = await start_gateway(max_calls=2)
    async with AsyncExitStack() as first:
        await (await first.enter_async_context(gateway.create_call())).wait_for("playing")
        async with gateway.create_call() as second:
            await wait_until(lambda: gateway.node.engine.get_load().queue_depth == 1)
            assert not second.get_event_times("audio")
            await first.aclose()
            await second.wait_for("playing")


async def test_engine_failure_affects_only_its_call(start_gateway, monkeypatch):
    gateway = await start_gateway(greeting="This goes on and on " * 20)
    async with gateway.create_call() as other:
        await other.wait_for("playing")
        with monkeypatch.context() as patch:
            patch.setattr(gateway.engine_core.backend, "begin_generation", lambda *_, **__: 1 / 0)
            async with gateway.create_call() as call:
                await call.wait_for("closed")
        await other.wait_for("audio", after=other.now)
    record = await gateway.get_record(call.id)
    assert (call.say_text, record["status"], record["end_reason"]) == (APOLOGY, "failed", "engine_failed")


async def test_simulated_caller_waits_for_clean_close(gateway):
    async with gateway.create_call() as call:
        await call.wait_for("audio")
    assert call.socket.close_code == 1000 and not call.get_event_times("dropped")
    assert (await gateway.get_json(f"/v1/calls/{call.id}"))[1]["end_reason"] == "caller_hung_up"


async def test_speculative_reply_survives_only_if_caller_has_finished(start_gateway, app, callers_line):
    async def handle_transcription(request):
        has_both_spans = len(await request.read()) > 4 * 8000  # Over 2 s of 16-bit samples.
        return web.json_response({"text": "I lost my card. My debit card." if has_both_spans else "I lost my card."})

    def create_completion(request):
        return [f"Re: {request['messages'][-1]['content']}"]

    app.pages["/v1/audio/transcriptions"] = handle_transcription
    requests = serve_completions(app, create_completion)
    gateway = await start_gateway(
        llm_url=f"{app.url}/v1", llm_model="small", stt=f"{app.url}/v1", greeting="", end_of_turn_ms=1000
    )
    await wait_until(lambda: requests)  # The warm-up request.
    speech = callers_line[:8000]
    async with gateway.create_call() as call:
        call.send_audio(speech + mulaw.SILENCE * 4000 + speech)
        await call.wait_for("audio")
    await gateway.wait_until_idle()
    turns = (await gateway.get_record(call.id))["turns"]
    assert [turn["text"] for turn in turns] == [
        "I lost my card. My debit card.",
        "Re: Hello? I lost my card. My debit card.",
    ]
    assert requests[1]["messages"][-1]["content"] == "Hello? I lost my card."
    assert turns[1]["delay_ms"]["agent"] == 0
