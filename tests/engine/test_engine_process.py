"""The engine in a child process: several clients, and the failure of either side."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from offhook.engine import protocol
from offhook.engine.models import load_backend, load_core
from offhook.engine.process.channel import encode_frame
from offhook.engine.process.parent import connect_engine, run_engine_process, spawn_engine
from offhook.errors import EngineInterruptedError, OffhookError, OverloadedError
from offhook.synthesis import REAL_TIME, SchedulerConfig, StreamOptions, TextSegment, Voice
from tests.engine.helpers import (
    ONE_SECOND_TEXT,
    UNPACED,
    crash_during_load,
    create_tone_core,
    measure_duration,
    open_stream,
)
from tests.support.gateway import wait_until

API = StreamOptions(paced=False, yields_to_calls=True)
PARENT_SCRIPT = """
import asyncio, functools
from offhook.engine.process.parent import spawn_engine
from tests.engine.helpers import create_tone_core

async def main():
    async with spawn_engine(functools.partial(create_tone_core, 1)) as process:
        print(*process, flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


def encode_command(command):
    return b"".join(encode_frame(command))


@pytest.fixture
async def process(stack):
    return await stack.enter_async_context(spawn_engine(partial(create_tone_core, 4)))


@pytest.fixture
async def engine(stack, process):
    return await stack.enter_async_context(connect_engine(process.socket_path))


async def test_clients_share_config_and_reservations_but_not_request_ids(process, engine):
    async with connect_engine(process.socket_path) as other:
        streams = open_stream(engine, ONE_SECOND_TEXT), open_stream(other, ONE_SECOND_TEXT * 2)
        assert await asyncio.gather(*map(measure_duration, streams)) == [1, 2]
        engine.reserve_slots(1)
        other.reserve_slots(2)
        other.scheduler_config = SchedulerConfig(max_batch=7)
        await wait_until(lambda: engine.scheduler_config.max_batch == 7)
        with pytest.raises(OverloadedError):
            await measure_duration(open_stream(engine, ONE_SECOND_TEXT, options=API))
        await anext(aiter(open_stream(other, ONE_SECOND_TEXT * 60, options=REAL_TIME)))
    await wait_until(lambda: engine.counters.cancellations == 1)
    assert await measure_duration(open_stream(engine, ONE_SECOND_TEXT, options=API)) == 1


async def test_client_that_stops_reading_and_dies_within_a_frame_affects_no_other(process, engine):
    text = [TextSegment(ONE_SECOND_TEXT * 60)] * 2  # Its audio exceeds the socket's buffer.
    with socket.socket(socket.AF_UNIX) as stalled:
        stalled.connect(str(process.socket_path))
        stalled.sendall(encode_command(protocol.OpenRequest(0, Voice(), UNPACED)))
        stalled.sendall(encode_command(protocol.WriteText(0, text, True, 0)))
        await wait_until(lambda: engine.counters.characters)
        assert await measure_duration(open_stream(engine, ONE_SECOND_TEXT)) == 1
        stalled.sendall(encode_command(protocol.GetLoad())[:-1])
    await wait_until(lambda: engine.counters.cancellations == 1)


async def test_engine_ignores_stop_signals_and_its_death_interrupts_streams(process, engine, caplog):
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        os.kill(process.pid, stop_signal)
    assert await measure_duration(open_stream(engine, ONE_SECOND_TEXT)) == 1
    stream = open_stream(engine, ONE_SECOND_TEXT * 60, options=REAL_TIME)
    os.kill(process.pid, signal.SIGKILL)
    with pytest.raises(EngineInterruptedError):
        await measure_duration(stream)
    with pytest.raises(EngineInterruptedError):
        engine.open_stream(Voice())
    assert not engine.is_running
    await wait_until(lambda: "exited with status -9" in caplog.text)


async def test_frozen_engine_is_reported_as_stuck_and_killed_on_exit(monkeypatch):
    monkeypatch.setattr("offhook.engine.client.STUCK_TIMEOUT_S", 0)
    monkeypatch.setattr("offhook.engine.process.parent.EXIT_TIMEOUT_S", 0.05)
    async with spawn_engine(partial(create_tone_core, 1)) as process, connect_engine(process.socket_path) as engine:
        os.kill(process.pid, signal.SIGSTOP)
        await wait_until(lambda: not engine.is_running)
    assert not psutil.pid_exists(process.pid) and not process.socket_path.parent.exists()


async def test_child_exits_and_removes_its_socket_when_the_parent_is_killed():
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", PARENT_SCRIPT, stdout=asyncio.subprocess.PIPE)
    _, socket_path = (await parent.stdout.readline()).decode().split()
    parent.kill()
    await asyncio.wait_for(parent.stdout.read(), 20)  # The child inherited this pipe, so it closes when both exit.
    await parent.wait()
    assert not Path(socket_path).parent.exists()


async def test_load_error_is_raised_in_the_parent():
    load = partial(load_core, "piper", Voice("nobody"), kernels=True, graphs=True, cache_bytes=0)
    with pytest.raises(OffhookError, match="Unknown voice 'nobody'"):
        async with run_engine_process(load):
            pass


async def test_crash_during_load_reports_status_and_logs(caplog):
    with pytest.raises(OffhookError, match="status 3"):
        async with run_engine_process(crash_during_load):
            pass
    assert caplog.messages == ["Loading weights"]


def test_qwen3_voice_resolver_is_picklable():
    resolver = load_backend("random-tiny").voice_resolver
    voice = Voice(instructions="Calm.")
    assert pickle.loads(pickle.dumps(resolver)).resolve_voice(voice) == resolver.resolve_voice(voice)
