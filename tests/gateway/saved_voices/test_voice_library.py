"""Synchronization of saved voices, with a real Redis and a model whose registration the test controls."""

import asyncio
import threading
import time
from functools import cache

import numpy as np
import pytest
from structlog.testing import capture_logs

from offhook.engine.backend import ONE_STREAM
from offhook.engine.backends.tone import ToneBackend
from offhook.engine.thread import run_engine_thread
from offhook.errors import InvalidFieldError, InvalidVoiceError
from offhook.gateway.saved_voices import library as voice_library
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.gateway.saved_voices.recording import encode_wav
from offhook.gateway.saved_voices.voice import create_saved_voice
from offhook.gateway.store.voices import VoiceStore
from offhook.synthesis import Voice, resolve_name
from offhook.voices import REFERENCE_RATE, ModelCapabilities, normalize_voice_name
from tests.support.gateway import wait_until


class FakeModel(ToneBackend):
    """A voice's clone is its transcript. Each registration waits for the `permits` semaphore."""

    def __init__(self, voices=(), permits=1000):
        self.capabilities = ModelCapabilities(voices, ["English"], can_clone=not voices)
        self.voice_resolver = self
        self.clones = {}
        self.attempts = []
        self.is_broken = False
        self.permits = threading.Semaphore(permits)

    def resolve_voice(self, voice):
        return Voice(resolve_name("voice", voice.name, [*self.capabilities.voices, *self.clones], ""))

    def validate_transcript(self, transcript):
        pass

    def register_voice(self, name, recording):
        self.attempts.append(time.monotonic())
        assert self.permits.acquire(timeout=20)
        if self.is_broken:
            raise MemoryError
        self.clones[normalize_voice_name(name)] = recording.transcript

    def unregister_voice(self, name):
        self.clones.pop(normalize_voice_name(name), None)


@cache
def create_voice(name, transcript="one"):
    wav = encode_wav(0.3 * np.sin(0.1 * np.arange(3 * REFERENCE_RATE, dtype=np.float32)))
    return create_saved_voice(name, wav, consent=True, transcript=transcript)


@pytest.fixture
def start_library(stack, redis, monkeypatch):
    monkeypatch.setattr(voice_library, "POLL_INTERVAL_S", 0.01)
    monkeypatch.setattr(voice_library, "MIN_RETRY_DELAY_S", 0.02)

    async def start_library(model):
        engine = await stack.enter_async_context(run_engine_thread(model, ONE_STREAM))
        library = VoiceLibrary(VoiceStore(redis), engine.voices)
        stack.callback(model.permits.release, 1000)
        return await stack.enter_async_context(library.synchronize_voices())

    return start_library


async def test_saved_voice_never_shadows_built_in_voice(start_library):
    base = await start_library(FakeModel())
    await base.save_voice(create_voice("Ann"))
    custom = await start_library(FakeModel(voices=["ann"]))
    assert await custom.load_voice(Voice("ANN")) == Voice("ann")
    assert "built-in" in custom.get_unavailable_reason("Ann")
    with pytest.raises(InvalidFieldError, match="kept for a built-in voice"):
        await custom.save_voice(create_voice("Ann", "two"), replace=True)
    assert await custom.delete_voice("Ann")


async def test_failed_registration_backs_off_and_keeps_previous_clone(start_library):
    library = await start_library(model := FakeModel())
    model.is_broken = True
    await library.save_voice(create_voice("Ann"))
    assert "will retry" in library.get_unavailable_reason("Ann")
    await wait_until(lambda: len(model.attempts) >= 4)
    assert all(np.diff(model.attempts[:4]) >= [0.019, 0.039, 0.079])
    model.is_broken = False
    await wait_until(lambda: library.get_unavailable_reason("Ann") is None)

    model.is_broken = True
    await library.save_voice(create_voice("Ann", "two"), replace=True)
    assert (library.get_unavailable_reason("Ann"), model.clones) == (None, {"ann": "one"})
    model.is_broken = False
    await wait_until(lambda: model.clones == {"ann": "two"})


async def test_request_waits_only_for_its_voice(start_library, redis):
    library = await start_library(model := FakeModel(permits=0))
    await VoiceStore(redis).save_voice(create_voice("Ann"))
    await wait_until(lambda: model.attempts)
    for name in ("Bob", "Cy", "Di"):
        await VoiceStore(redis).save_voice(create_voice(name))
    with pytest.raises(InvalidVoiceError, match="Unknown voice"):
        await library.load_voice(Voice("Mistyped"))
    for_cy, for_di = [asyncio.create_task(library.load_voice(Voice(name))) for name in ("Cy", "Di")]
    assert await library.delete_voice("Cy")
    with pytest.raises(InvalidVoiceError, match="Unknown voice"):
        await for_cy
    model.permits.release(2)
    assert await for_di == Voice("di") and list(model.clones) == ["ann", "di"]


@pytest.mark.parametrize("is_deleted", [True, False])
async def test_voice_replaced_during_registration(start_library, redis, is_deleted):
    library = await start_library(model := FakeModel(permits=0))
    await VoiceStore(redis).save_voice(create_voice("Ann"))
    await wait_until(lambda: model.attempts)
    if is_deleted:
        await library.delete_voice("Ann")
    await VoiceStore(redis).save_voice(create_voice("Ann", "two"))
    await library.delete_voice("Nobody")  # Forces a synchronization.
    model.permits.release()
    await wait_until(lambda: len(model.attempts) == 2)
    assert model.clones == ({} if is_deleted else {"ann": "one"})
    model.permits.release()
    await wait_until(lambda: model.clones == {"ann": "two"})


async def test_deleting_default_voice_logs_warning(start_library):
    library = await start_library(model := FakeModel())
    other = await start_library(FakeModel())
    for name in ("Ann", "Bob"):
        await library.save_voice(create_voice(name))
    library.resolve_default(Voice("ANN"))
    with capture_logs() as logs:
        assert await other.delete_voice("Bob") and await other.delete_voice("Ann")
        await wait_until(lambda: not model.clones)
    assert [(line["log_level"], line["name"]) for line in logs] == [("warning", "ann")]
