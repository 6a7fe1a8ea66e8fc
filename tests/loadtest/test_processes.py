"""Load tests that run in several processes."""

from collections import Counter
from threading import Event

import psutil
import pytest

from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.calls.caller import RandomCallerFactory
from offhook.loadtest.calls.run import CallLoadRun
from offhook.loadtest.calls.utterances import CallerUtterance
from offhook.loadtest.options import CallOptions, SpeechOptions
from offhook.loadtest.processes.shard import select_process_count
from offhook.loadtest.speech.client import SpeechClient
from offhook.loadtest.speech.mix import CALL_CENTRE
from offhook.loadtest.speech.run import SpeechLoadRun
from tests.support.gateway import API_KEY
from tests.support.signals import generate_noise


@pytest.fixture
async def server(gateway, stack, monkeypatch):
    monkeypatch.setattr("offhook.loadtest.processes.shard.count_cores", lambda: 3)  # At most two generator processes.
    monkeypatch.setattr("offhook.loadtest.calls.run.CALLS_PER_PROCESS", 1)
    return await stack.enter_async_context(GatewayClient(gateway.url, ApiKey(API_KEY)))


def create_call_run(server):
    utterances = [CallerUtterance.from_pcm(generate_noise(8000))]
    options = CallOptions(calls=3, seconds=60, ramp=0)
    return CallLoadRun(server, RandomCallerFactory(utterances, options), options)


def find_generator_processes():
    running = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in running if "offhook.loadtest.processes" in child.cmdline()]


@pytest.mark.parametrize(
    ("call_count", "core_count", "expected"),
    [(100, 16, 1), (101, 16, 2), (2000, 64, 20), (2000, 16, 15), (2000, 2, 1), (2000, 1, 1)],
)
def test_process_count_follows_load_and_cores(monkeypatch, call_count, core_count, expected):
    monkeypatch.setattr("offhook.loadtest.processes.shard.count_cores", lambda: core_count)
    assert select_process_count(call_count, 100) == expected


async def test_two_processes_send_the_same_requests_as_one(server, monkeypatch):
    options = SpeechOptions(seconds=0.5, warmup=0.2, burst=3, transcribe=4)
    prompts = CALL_CENTRE[:7]

    async def run_load(rps_per_process):
        monkeypatch.setattr("offhook.loadtest.speech.run.RPS_PER_PROCESS", rps_per_process)
        run = SpeechLoadRun(20, {}, options)
        statuses = []
        client = SpeechClient(server, options)
        await run.generate_load(server, client, prompts, lambda _, status: statuses.append(status), Event())
        assert run.monitor.lags_s and run.monitor.get_increase("offhook_characters_total") > 0
        assert run.counts == Counter(done=len(run.requests))
        requests = [
            (at_s, text, each.playback.byte_count, each.playback.recording) for at_s, text, each in run.requests
        ]
        return sorted(requests), statuses[0]

    expected_requests, single_status = await run_load(1000)
    requests, sharded_status = await run_load(1)
    assert requests == expected_requests and sum(bool(recording) for *_, recording in requests) == 4
    assert "processes" not in single_status and sharded_status.endswith("(2 processes)")


async def test_stopped_call_test_keeps_every_shards_attempts(server):
    run = create_call_run(server)
    stop = Event()
    await run.generate_load(lambda _, status: status.startswith("3 calls live") and stop.set(), stop)
    assert [attempt.failure for attempt in run.attempts] == [None] * 3
    assert run.counts == Counter(ended=3) and run.options.seconds == run.monitor.stopped_s
    assert not find_generator_processes()


async def test_killed_generator_fails_the_test_and_stops_the_others(server):
    def kill_generator(*_):
        if len(processes := find_generator_processes()) == 2:
            processes[0].kill()

    with pytest.raises(OffhookError, match="A load generator process exited with status -9"):
        await create_call_run(server).generate_load(kill_generator, Event())
    assert not find_generator_processes()
