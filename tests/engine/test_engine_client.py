"""The client and the core, over both transports."""

import asyncio
import gc
import threading
import time
import weakref
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from offhook.engine.backend import ONE_STREAM
from offhook.engine.backends.tone import ToneBackend
from offhook.engine.models import load_backend
from offhook.engine.process.parent import run_engine_process
from offhook.engine.thread import run_core_thread, run_engine_thread
from offhook.errors import InvalidVoiceError, OverloadedError
from offhook.synthesis import REAL_TIME, StreamOptions, Voice
from offhook.voices import ReferenceAudio
from tests.engine.helpers import ONE_SECOND_TEXT, create_cloning_core, create_tone_core, measure_duration, open_stream
from tests.support.gateway import wait_until


@pytest.fixture(params=["thread", "process"])
def run_engine(request):
    return run_engine_process if request.param == "process" else lambda load_core: run_core_thread(load_core())


@pytest.fixture
def short_stuck_timeout(monkeypatch):
    monkeypatch.setattr("offhook.engine.client.POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr("offhook.engine.client.STUCK_TIMEOUT_S", 0.2)


async def test_concurrent_streams_each_get_their_own_audio(run_engine):
    async with run_engine(partial(create_tone_core, 50)) as engine:
        streams = [open_stream(engine, ONE_SECOND_TEXT * count) for count in range(1, 51)]
        assert await asyncio.gather(*map(measure_duration, streams)) == list(range(1, 51))
        assert engine.counters.characters == len(ONE_SECOND_TEXT) * sum(range(51))


async def test_close_ends_the_audio_and_frees_the_slot(run_engine):
    async with run_engine(partial(create_tone_core, 1)) as engine:
        first = open_stream(engine, ONE_SECOND_TEXT * 60, options=REAL_TIME)
        with pytest.raises(OverloadedError):
            await measure_duration(open_stream(engine, "Refused.", options=StreamOptions(yields_to_calls=True)))
        first.close()
        assert await measure_duration(open_stream(engine, ONE_SECOND_TEXT)) == 1
        assert await measure_duration(first) == 0


async def test_voice_commands_return_results_and_errors(run_engine):
    async with run_engine(create_cloning_core) as engine:
        await engine.voices.register_voice("Ann", ReferenceAudio(np.zeros(10, np.float32)))
        assert await measure_duration(open_stream(engine, ONE_SECOND_TEXT, voice=Voice("ANN"))) == 1
        with pytest.raises(InvalidVoiceError, match="too long") as raised:
            await engine.voices.validate_transcript("x" * 100)
        assert raised.value.field == "transcript"
        with pytest.raises(RuntimeError, match="empty recording"):
            await engine.voices.register_voice("Bo", ReferenceAudio(np.zeros(0, np.float32)))
        engine.voices.unregister_voice("ann")
        for name in ("Ann", "Bo"):
            with pytest.raises(InvalidVoiceError, match="Unknown voice"):
                engine.resolve_voice(Voice(name))


async def test_unpaced_stream_waits_for_its_reader():
    async with run_core_thread(core := create_tone_core(2)) as engine:
        unread = open_stream(engine, *[ONE_SECOND_TEXT] * 100)
        assert await measure_duration(open_stream(engine, *[ONE_SECOND_TEXT] * 200)) == 200
        assert core.scheduler.request_count == 1
        assert await measure_duration(unread) == 100


async def test_closed_stream_frees_unread_audio_without_the_garbage_collector():
    async with run_core_thread(create_tone_core(2)) as engine:
        gc.disable()
        try:
            with closing(open_stream(engine, *[ONE_SECOND_TEXT] * 100)):
                [events] = map(weakref.ref, engine.event_queues.values())
                await wait_until(lambda: events().qsize())
            assert events() is None
        finally:
            gc.enable()


async def test_process_pause_is_not_a_stuck_engine_but_a_long_step_is(short_stuck_timeout):
    class BlockingBackend(ToneBackend):
        def launch_step(self, step_type, batch):
            step_started.set()
            step_released.wait(20)
            return super().launch_step(step_type, batch)

    step_started = threading.Event()
    step_released = threading.Event()
    async with run_engine_thread(BlockingBackend(), ONE_STREAM) as engine:
        stream = open_stream(engine, ONE_SECOND_TEXT)
        assert step_started.wait(20)
        time.sleep(0.5)  # Neither thread runs, as after SIGSTOP.
        await asyncio.sleep(0.03)
        assert engine.is_running
        await wait_until(lambda: not engine.is_running)
        step_released.set()
        assert await measure_duration(stream) == 1 and engine.is_running


async def test_blocked_event_loop_refuses_api_requests_only_with_many_unread_streams():
    options = StreamOptions(paced=False, yields_to_calls=True)
    async with run_core_thread(create_tone_core(100)) as engine:
        for _ in range(8):
            engine.scheduler_config = engine.scheduler_config  # The core answers while the loop is blocked.
            time.sleep(0.1)
            await asyncio.sleep(0)
        streams = [open_stream(engine, ONE_SECOND_TEXT, options=options) for _ in range(20)]
        assert await measure_duration(streams[0]) == 1
        with pytest.raises(OverloadedError):
            await measure_duration(streams[-1])


async def test_piper_reports_sentence_ends_and_reads_brackets_as_text():
    async with run_engine_thread(load_backend("piper", "EN_us-LJSpeech-medium"), ONE_STREAM) as engine:
        assert [audio.spoken_chars async for audio in open_stream(engine, "Hello. ", "Goodbye.")] == [7, 15]
        assert await measure_duration(open_stream(engine, "...")) == 0
        # As phonemes, three letters would take much less than a second.
        assert await measure_duration(open_stream(engine, "[[ w w w ]]")) > 1
        with pytest.raises(InvalidVoiceError, match="English"):
            engine.open_stream(Voice(language="French"))
