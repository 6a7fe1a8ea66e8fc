"""WS /v1/audio/speech/ws."""

import asyncio
import re
import tracemalloc

import pytest
from aiohttp import WSMsgType

from offhook.engine.backend import Capacity
from offhook.engine.backends.tone import ToneBackend
from offhook.gateway.api.speech.options import MAX_TEXT_CHARS
from offhook.gateway.api.speech.websocket import MAX_UTTERANCES
from offhook.recognition.reference import count_word_errors
from offhook.text import streaming
from offhook.text.normalizer import TextNormalizer
from tests.support.gateway import BEARER, drop_connection, wait_until

BYTES_PER_CHAR = 48000 // 15  # Of tone.
LONG_TEXT = "Thank you for calling us today. " * 600


class SpeechClient:
    def __init__(self, socket):
        self.socket = socket

    @classmethod
    async def connect_to(cls, gateway):
        return cls(await gateway.http.ws_connect(f"{gateway.url}/v1/audio/speech/ws", headers=BEARER))

    async def send(self, message_type, **fields):
        await self.socket.send_json({"type": message_type, **fields})

    async def receive_message(self):
        """Return the audio that precedes the next JSON message, and that message."""
        audio = b""
        while (frame := await self.socket.receive(timeout=20)).type is WSMsgType.BINARY:
            audio += frame.data
        return audio, frame.json()

    async def receive_utterance(self):
        before, started = await self.receive_message()
        audio, end = await self.receive_message()
        assert (before, started["type"], started["utterance"]) == (b"", "started", end["utterance"])
        return audio, end


async def test_audio_starts_before_text_is_complete(start_gateway, listener):
    text = "Your table is ready. Please come to the front desk."
    client = await SpeechClient.connect_to(await start_gateway(model="piper"))
    await client.send("options", response_format="mulaw", temperature=0)
    for token in re.findall(".{1,3}", text.removesuffix("desk.")):
        await client.send("text", text=token)
    assert (await client.receive_message())[1] == {
        "type": "started",
        "utterance": 1,
        "format": "mulaw",
        "sample_rate": 8000,
        "channels": 1,
    }
    first = await client.socket.receive_bytes(timeout=20)
    await client.send("text", text="desk.", last=True)
    rest, end = await client.receive_message()
    assert end == {"type": "done", "utterance": 1} and count_word_errors(text, listener.transcribe(first + rest)) <= 1


async def test_qwen3_synthesizes_streaming_text(start_gateway):
    gateway = await start_gateway(model="random-tiny")
    client = await SpeechClient.connect_to(gateway)
    await client.send("options", seed=3)
    await client.send("text", text="Good morning to ")
    await client.receive_message()
    first = await client.socket.receive_bytes(timeout=20)
    await client.send("text", text="you", last=True)
    rest, end = await client.receive_message()
    async with gateway.post_speech(input="Good morning to you", seed=3, non_streaming_mode=False) as response:
        assert end["type"] == "done" and len(first + rest) == len(await response.read())


async def test_utterances_keep_order_and_options(gateway):
    client = await SpeechClient.connect_to(gateway)
    for number in range(1, 31):
        await client.send("options", channels=1 + number % 2)
        await client.send("text", text="x" * number, last=True)
    for number in range(1, 31):
        audio, end = await client.receive_utterance()
        assert (len(audio), end) == (number * BYTES_PER_CHAR * (1 + number % 2), {"type": "done", "utterance": number})


async def test_cancel_does_not_wait_for_normalization(gateway, monkeypatch):
    monkeypatch.setattr(streaming, "STEP_INTERVAL_S", 3600)
    client = await SpeechClient.connect_to(gateway)
    await client.send("text", text=LONG_TEXT, last=True)
    await client.send("text", text="And then ")
    await client.send("cancel")
    await client.send("text", text="Yes.", last=True)
    audio, end = await client.receive_utterance()
    assert end == {"type": "cancelled", "utterance": 1} and len(audio) < 1000 * BYTES_PER_CHAR
    assert await client.receive_message() == (b"", {"type": "cancelled", "utterance": 2})
    audio, end = await client.receive_utterance()
    assert (len(audio), end) == (4 * BYTES_PER_CHAR, {"type": "done", "utterance": 3})
    assert gateway.node.engine.counters.cancellations == 2


async def test_voice_change_keeps_order_after_long_text(gateway):
    client = await SpeechClient.connect_to(gateway)
    text = LONG_TEXT[:1600]
    await client.send("text", text=text)
    await client.send("voice", speed=2)
    await client.send("text", text=text, last=True)
    audio, _ = await client.receive_utterance()
    assert len(audio) == pytest.approx(1.5 * len(text) * BYTES_PER_CHAR, rel=0.05)


async def test_normalization_failure_affects_only_its_utterance(gateway, monkeypatch):
    client = await SpeechClient.connect_to(gateway)
    with monkeypatch.context() as patch:
        patch.setattr(TextNormalizer, "push", lambda *_, **__: 1 / 0)
        await client.send("text", text="No.", last=True)
        assert (await client.receive_utterance())[1]["type"] == "error"
    await client.send("text", text="Yes.", last=True)
    assert (await client.receive_utterance())[1] == {"type": "done", "utterance": 2}
    await gateway.wait_until_idle()


@pytest.mark.parametrize(("text", "flush"), [("One moment", True), ("One moment", False), ("Sure.", False)])
async def test_flush_or_timeout_synthesizes_pending_text(gateway, text, flush):
    client = await SpeechClient.connect_to(gateway)
    await client.send("text", text=text)
    if flush:
        await client.send("flush")
        await client.send("text", text="x" * 60)  # This would join the sentence if the flush did nothing.
    await client.receive_message()
    audio = b""
    while len(audio) < len(text) * BYTES_PER_CHAR:
        audio += await client.socket.receive_bytes(timeout=20)
    assert len(audio) == len(text) * BYTES_PER_CHAR
    await wait_until(lambda: not gateway.engine_core.scheduler.slots.held)


async def test_invalid_message_is_reported_and_ignored(gateway):
    client = await SpeechClient.connect_to(gateway)
    for message_type, fields, name in (
        ("say", {}, "type"),
        ("text", {"txt": "a"}, "txt"),
        ("options", {"speed": 9}, "speed"),
    ):
        await client.send(message_type, **fields)
        assert (await client.receive_message())[1]["error"]["param"] == name
    await client.socket.send_bytes(b"\xff")
    assert (await client.receive_message())[1]["error"]["code"] == "invalid_json"
    await client.send("text", text="Yes.", last=True)
    assert len((await client.receive_utterance())[0]) == 4 * BYTES_PER_CHAR


@pytest.mark.parametrize("texts", [["x" * (MAX_TEXT_CHARS + 1)], [LONG_TEXT, *"x" * MAX_UTTERANCES]])
async def test_too_much_text_closes_socket(gateway, texts):
    client = await SpeechClient.connect_to(gateway)
    for text in texts:
        await client.send("text", text=text, last=True)
    messages = [frame.json() async for frame in client.socket if frame.type is WSMsgType.TEXT]
    assert (messages[-1]["error"]["code"], client.socket.close_code) == ("too_much_text", 1008)
    await gateway.wait_until_idle()


async def test_refused_utterance_drops_its_remaining_text(start_gateway, monkeypatch):
    monkeypatch.setattr(ToneBackend, "warm_up", lambda _: Capacity(1, 0.01))
    gateway = await start_gateway()
    client = await SpeechClient.connect_to(gateway)
    gateway.node.engine.reserve_slots(1)
    await client.send("text", text="There is no ")
    assert (await client.receive_utterance())[1]["error"]["code"] == "overloaded"
    gateway.node.engine.reserve_slots(0)
    tracemalloc.start()
    try:
        for _ in range(100):
            await client.send("text", text=LONG_TEXT)
            await client.send("nothing")
            await client.receive_message()
        kept_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept_bytes < 50 * len(LONG_TEXT)
    await client.send("text", text="room for this.", last=True)
    await client.send("text", text="Yes.", last=True)
    audio, end = await client.receive_utterance()
    assert (len(audio), end["utterance"]) == (4 * BYTES_PER_CHAR, 2)


async def test_stalled_client_releases_slot_and_disconnect_releases_streams(gateway):
    client = await SpeechClient.connect_to(gateway)
    scheduler = gateway.engine_core.scheduler
    await client.send("text", text=LONG_TEXT, last=True)
    await client.send("text", text="Next", last=True)
    await wait_until(lambda: scheduler.request_count == 2 and not scheduler.slots.held)
    drop_connection(client.socket)
    await gateway.wait_until_idle()
    assert gateway.node.engine.counters.cancellations == 2


async def test_slow_reader_can_cancel_and_continue(gateway):
    client = await SpeechClient.connect_to(gateway)
    scheduler = gateway.engine_core.scheduler
    await client.send("text", text=LONG_TEXT, last=True)
    await wait_until(lambda: scheduler.request_count and not scheduler.slots.held)
    await asyncio.sleep(0.2)
    await client.send("cancel")
    await client.send("text", text="x" * 160, last=True)
    await asyncio.sleep(0.2)
    assert (await client.receive_utterance())[1]["type"] == "cancelled"
    assert len((await client.receive_utterance())[0]) == 160 * BYTES_PER_CHAR


async def test_empty_text_does_not_delay_flush(gateway):
    client = await SpeechClient.connect_to(gateway)
    await client.send("text", text="Sure.")
    await client.receive_message()
    audio = asyncio.create_task(client.socket.receive_bytes(timeout=20))
    while not audio.done():
        await client.send("text", text="")
        await asyncio.sleep(0.1)
    assert audio.result()


async def test_voice_message_changes_speed_within_utterance(gateway):
    client = await SpeechClient.connect_to(gateway)
    sentence = "This sentence takes three seconds to be said."
    await client.send("text", text=sentence)
    await client.send("voice", speed=2)
    await client.send("text", text=f" {sentence}", last=True)
    audio, _ = await client.receive_utterance()
    assert len(audio) == pytest.approx(1.5 * len(sentence) * BYTES_PER_CHAR, rel=0.03)
    await client.send("voice", sample_rate=8000)
    assert (await client.receive_message())[1]["error"]["param"] == "sample_rate"


async def test_drain_waits_for_open_utterance(gateway):
    client = await SpeechClient.connect_to(gateway)
    await client.send("text", text="It has begun. And ")
    assert await client.receive_message()
    draining = asyncio.create_task(gateway.node.drain_controller.drain(60))
    await asyncio.sleep(0.1)
    assert not draining.done()
    await client.send("text", text="it ends.", last=True)
    await asyncio.wait_for(draining, 20)


async def test_drain_ignores_idle_utterance(gateway, monkeypatch):
    monkeypatch.setattr("offhook.gateway.api.speech.utterance.IDLE_TIMEOUT_S", 0.2)
    client = await SpeechClient.connect_to(gateway)
    await client.send("text", text="It has begun. And ")
    assert await client.receive_message()
    await asyncio.wait_for(gateway.node.drain_controller.drain(60), 20)
