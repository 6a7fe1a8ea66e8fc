import asyncio
import json
import threading
from functools import cache

import numpy as np
import pytest
from piper_tts import PiperVoice, SynthesisConfig

from offhook.engine.backend import Capacity
from offhook.engine.backends.piper import backend as piper
from offhook.engine.backends.piper import catalog, voice_cache
from offhook.engine.backends.piper.vits import MAX_PHONEMES
from offhook.engine.thread import run_engine_thread
from offhook.errors import InvalidVoiceError, OverloadedError
from offhook.synthesis import StreamOptions, TextSegment, Voice
from tests.support.gateway import wait_until
from tests.support.signals import compute_dbfs

TEXT = "I can move your booking to the following week. There is no extra charge!"
load_once = cache(piper._load_speaker)


@cache
def synthesize_reference(name):
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0, normalize_audio=False)
    sentences = PiperVoice.load(piper.fetch_voice_file(name)).synthesize(TEXT, config)
    return np.concatenate([sentence.audio_float_array for sentence in sentences])


@pytest.mark.parametrize(("name", "min_streams"), [("ljspeech", 0), ("john", 0), ("ljspeech", 10_000)])
async def test_chunks_concatenate_to_reference_audio_at_target_level(monkeypatch, name, min_streams):
    monkeypatch.setattr(piper, "MIN_STREAMS_FOR_CHUNKS", min_streams)
    monkeypatch.setattr(piper, "_WARM_UP_TEXT", "Hello.")
    monkeypatch.setattr(piper, "_load_speaker", load_once)
    backend = piper.PiperBackend(f"en_US-{name}-medium")
    async with run_engine_thread(backend, backend.warm_up()) as engine:
        stream = engine.open_stream(Voice(temperature=0), StreamOptions(paced=False, trim_silence=False))
        stream.write([TextSegment(TEXT)], last=True)
        chunks = [audio.pcm async for audio in stream]
    assert len(chunks) == 2 if min_streams else len(chunks[0]) < 0.5 * engine.sample_rate

    expected = synthesize_reference(f"en_US-{name}-medium")
    pcm = np.concatenate(chunks)[: -round(piper.SENTENCE_PAUSE_S * engine.sample_rate)]
    np.testing.assert_allclose(pcm, expected * pcm.std() / expected.std(), atol=1e-4)
    assert compute_dbfs(pcm) == pytest.approx(-25, abs=3)


def test_speech_varies_unless_temperature_is_zero(monkeypatch):
    def generate_first_chunk(voice):
        generation = piper.PiperGeneration(speaker, voice, in_chunks=False)
        generation.feed_text("One moment, please.", last=True)
        return generation.generate_chunk().pcm.tobytes()

    monkeypatch.undo()
    speaker = piper._create_done_future(load_once(piper.DEFAULT_VOICE, split_in_subprocess=False))
    assert [len({generate_first_chunk(Voice(temperature=each)) for _ in "ab"}) for each in (None, 0)] == [2, 1]


def test_long_sentence_is_split_at_max_phonemes():
    parts = load_once(piper.DEFAULT_VOICE, split_in_subprocess=False).vits.phonemize("1234567, " * 22)
    assert len(parts) > 5 and max(map(len, parts)) <= 2 * MAX_PHONEMES + 3


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Has the default voice, and a German one at 16 kHz that is the same model with another label."""
    source = catalog.fetch_voice_file(piper.DEFAULT_VOICE)
    settings = json.loads(source.with_suffix(".onnx.json").read_bytes())
    for name, rate in ((piper.DEFAULT_VOICE, 22050), ("de_DE-slow-low", 16000)):
        (file := tmp_path / catalog.parse_voice_name(name).file).parent.mkdir(parents=True)
        file.symlink_to(source)
        file.with_suffix(".onnx.json").write_text(json.dumps(settings | {"audio": {"sample_rate": rate}}))
    monkeypatch.setattr(catalog, "VOICES_REPOSITORY", str(tmp_path))


async def test_voice_loads_without_blocking_others_and_is_resampled(repository, monkeypatch):
    async def measure_duration(name):
        stream = engine.open_stream(Voice(name, temperature=0), StreamOptions(paced=False, trim_silence=False))
        stream.write([TextSegment("One moment, please.")], last=True)
        return sum([len(audio.pcm) async for audio in stream]) / engine.sample_rate

    backend = piper.PiperBackend(None)
    downloaded = threading.Event()
    monkeypatch.setattr(piper, "fetch_voice_file", lambda name: downloaded.wait(60) and catalog.fetch_voice_file(name))
    async with run_engine_thread(backend, Capacity(2, 0)) as engine:
        german = asyncio.create_task(measure_duration("DE_de-Slow-LOW"))
        await asyncio.sleep(0)
        words_s = await measure_duration(None) - piper.SENTENCE_PAUSE_S
        assert not german.done()
        downloaded.set()
        assert await german == pytest.approx(words_s * 22050 / 16000 + piper.SENTENCE_PAUSE_S, abs=0.01)

        capabilities = engine.voices.capabilities
        assert capabilities.languages == ["Auto", "English", "German"]
        german_voice = capabilities.replace_speaker(engine.resolve_voice(Voice()), "de_DE-slow-low")
        assert await engine.voices.load_voice(german_voice) == Voice("de_DE-slow-low", "German")
        assert engine.resolve_voice(Voice("nl_BE-nathalie-medium", "nl-NL")).language == "Dutch"
        with pytest.raises(InvalidVoiceError, match="speaks German, not 'English'"):
            engine.resolve_voice(Voice("de_DE-slow-low", "English"))
        for attempt in (measure_duration("en_US-nobody-low"), engine.voices.load_voice(Voice("en_US-nobody-low"))):
            with pytest.raises(InvalidVoiceError, match="could not load the voice en_US-nobody-low"):
                await attempt
        assert engine.voices.capabilities == capabilities


async def test_voice_cache_limits_concurrent_loads():
    gate = threading.Event()
    voices = voice_cache.VoiceCache(lambda name: gate.wait(60) and name)
    waiting = [voices.get(str(index)) for index in range(voice_cache.MAX_LOADING)]
    assert voices.get("0") is waiting[0]
    with pytest.raises(OverloadedError, match="being loaded"):
        voices.get("one more")
    gate.set()
    await wait_until(lambda: len(voices.names) == voice_cache.MAX_LOADING)


async def test_voice_cache_evicts_only_idle_voices_in_lru_order():
    async def use_voices(*names):
        nonlocal now
        for name in names:
            now += 1
            voices.get(name).result()
            await wait_until(lambda name=name: name in voices.names)

    loads = []
    now = 0
    names = [f"{index:02}" for index in range(voice_cache.MAX_IN_USE)]
    voices = voice_cache.VoiceCache(loads.append, lambda: now)
    await use_voices(*names, *names)
    assert loads == names
    with pytest.raises(OverloadedError, match="in use"):
        voices.get("new")
    now += voice_cache.IN_USE_S
    await use_voices("00", "new")
    assert voices.names == ["00", *names[2 - voice_cache.MAX_CACHED :], "new"]
