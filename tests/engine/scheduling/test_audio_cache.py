import numpy as np

from offhook.engine.backend import ONE_STREAM
from offhook.engine.core import EngineCore
from offhook.engine.scheduling.audio_cache import AudioCache
from offhook.engine.thread import run_core_thread
from offhook.synthesis import StreamOptions, TextSegment, Voice
from offhook.voices import ReferenceAudio
from tests.engine.helpers import FakeCloningBackend


def record_fed_texts(backend, monkeypatch):
    texts = []
    begin = backend.begin_generation

    def record_generation(*arguments, **options):
        generation = begin(*arguments, **options)
        feed = generation.feed_text
        generation.feed_text = lambda text, last: (texts.append(text), feed(text, last=last))
        return generation

    monkeypatch.setattr(backend, "begin_generation", record_generation)
    return texts


async def test_cacheable_text_is_synthesized_once_per_voice(monkeypatch):
    async def synthesize(voice, is_cacheable=True):
        stream = engine.open_stream(voice, StreamOptions(paced=False, is_cacheable=is_cacheable))
        stream.write([TextSegment("Hello. "), TextSegment("How can I help?")], last=True)
        return np.concatenate([audio.pcm async for audio in stream])

    texts = record_fed_texts(backend := FakeCloningBackend(), monkeypatch)
    recording = ReferenceAudio(np.zeros(1, np.float32))
    async with run_core_thread(EngineCore(backend, ONE_STREAM, cache_bytes=1 << 20)) as engine:
        await engine.voices.register_voice("Ann", recording)
        first = await synthesize(Voice("Ann", seed=1))
        again = await synthesize(Voice("Ann", seed=2, speed=1.5))
        assert np.array_equal(first, again) and len(texts) == 2
        await synthesize(Voice("Ann", instructions="Calm."))
        await synthesize(Voice("Ann"), is_cacheable=False)
        await engine.voices.register_voice("Ann", recording)
        await synthesize(Voice("Ann"))
    assert len(texts) == 8


async def test_only_the_greeting_is_cached(start_gateway, monkeypatch):
    gateway = await start_gateway(greeting="Hi.")
    texts = record_fed_texts(gateway.engine_core.backend, monkeypatch)
    for _ in range(2):
        async with gateway.create_call() as call:
            await call.wait_for("quiet")
            await gateway.request_api("POST", f"/calls/{call.id}/say", {"text": "Hi."})
            await call.wait_for("audio", after=call.get_event_times("quiet")[0])
    assert texts == ["Hi."] * 3


def test_cache_evicts_the_least_recently_used_entry():
    cache = AudioCache(max_bytes=800)
    chunks = [np.zeros(100, np.float32)]
    cache.put("a", chunks)
    cache.put("b", chunks)
    cache.get("a")
    cache.put("c", chunks)
    assert [cache.get(key) is not None for key in "abc"] == [True, False, True]
