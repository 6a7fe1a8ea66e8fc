"""Engine failures: for one text, for one step, or permanently."""

import asyncio
import math
import threading

import pytest

from benchmarks.faults.node import BAD_WORD, FaultyBackend
from offhook.cli.serve import run_gateway
from offhook.engine.backend import ONE_STREAM, Capacity
from offhook.engine.models import load_backend
from offhook.engine.scheduling.policy import Wait
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.engine.scheduling.scheduler import Scheduler
from offhook.errors import EngineInterruptedError, OffhookError
from offhook.gateway.carriers.webhook.markup import APOLOGY
from offhook.settings import Settings
from offhook.synthesis import REAL_TIME, AudioChunk, StreamOptions, TextSegment, Voice
from tests.support.backend_harness import BackendHarness
from tests.support.gateway import wait_until

LONG_TEXT = "This goes on and on. " * 20


@pytest.fixture(autouse=True)
def faulty_model(monkeypatch):
    monkeypatch.setattr("offhook.engine.models.load_backend", lambda *_, **__: FaultyBackend())


async def get_probe_statuses(gateway):
    return [(await gateway.get_json(path))[0] for path in ("/health", "/ready")]


@pytest.mark.parametrize("slots", [1, 2, 50])
def test_inputs_that_fail_every_batch_do_not_stop_the_engine(slots):
    class BatchFailingBackend(FaultyBackend):
        def launch_step(self, step_type, batch):
            if any(request.generation in batch for request in bad_requests):
                raise RuntimeError("Bad batch.")
            return super().launch_step(step_type, batch)

    def submit_request(events):
        scheduler.add_request(request := SynthesisRequest(backend, Voice(), StreamOptions(paced=False), events.append))
        scheduler.write_text(request, [TextSegment("Some words.")], last=True)
        return request

    bad_requests = []
    errors = []
    good_events = []
    scheduler = Scheduler(backend := BatchFailingBackend(), Capacity(slots, 0), lambda: 0.0)
    for _ in range(20):
        bad_requests.append(submit_request(errors))
        scheduler.step()
    while len(errors) < len(bad_requests):
        scheduler.step()
    submit_request(good_events)
    while scheduler.request_count:
        scheduler.step()
    assert all("Bad batch." in str(error) for error in errors)
    assert isinstance(good_events[0], AudioChunk) and good_events[-1] is None and not scheduler.slots.held


@pytest.mark.parametrize("pipeline_depth", [0, 1])
def test_qwen3_survives_one_failed_step_but_not_a_broken_device(monkeypatch, pipeline_depth):
    harness = BackendHarness(load_backend("random-tiny"))
    harness.backend.pipeline_depth = pipeline_depth
    probes = [harness.start("Hello.", Voice()) for _ in range(2)]
    harness.run(steps=4)
    with monkeypatch.context() as patch:
        patch.setattr(harness.backend.runner, "run", lambda *_: 1 / 0)
        harness.run(steps=1)
    harness.run()
    assert all(isinstance(probe.events[-1], EngineInterruptedError) for probe in probes)
    assert len(harness.speak("Hello.", Voice(), frames=2).wave)

    monkeypatch.setattr(harness.backend.runner, "run", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match="health check"):
        harness.speak("Hello.", Voice())


@pytest.mark.parametrize("model", ["random-tiny-base", "piper"])
def test_each_backend_passes_the_health_check(monkeypatch, model):
    """A Base model has no default voice for the check."""
    backend = load_backend(model)
    events = []
    scheduler = Scheduler(backend, ONE_STREAM, lambda: 0.0)
    request = SynthesisRequest(backend, Voice(), REAL_TIME, events.append)
    scheduler.add_request(request)
    with monkeypatch.context() as patch:
        patch.setattr(request, "begin_segment", lambda _: 1 / 0)
        scheduler.write_text(request, [TextSegment("Hello.")], last=True)
    while scheduler.step() != Wait(math.inf):
        pass
    assert [type(event) for event in events] == [ZeroDivisionError] and not scheduler.slots.held


async def test_bad_text_ends_no_call(start_gateway):
    gateway = await start_gateway(greeting=LONG_TEXT)
    async with gateway.create_call() as other, gateway.create_call() as call:
        await asyncio.gather(other.wait_for("playing"), call.wait_for("playing"))
        await gateway.request_api("POST", f"/calls/{call.id}/interrupt")
        await gateway.request_api("POST", f"/calls/{call.id}/say", {"text": BAD_WORD})
        await call.wait_for("audio", after=call.now)
        assert await get_probe_statuses(gateway) == [200, 200] and not other.get_event_times("dropped")
    record = await gateway.get_record(call.id)
    assert (record["end_reason"], record["recoveries"]) == ("caller_hung_up", 0)


async def test_calls_in_a_failed_batch_recover(start_gateway, monkeypatch):
    gateway = await start_gateway(greeting="This goes on and on " * 20, greeting_cache_mb=0)
    backend = gateway.engine_core.backend
    launch = backend.launch_step
    monkeypatch.setattr(
        backend, "launch_step", lambda step_type, batch: launch(step_type, batch) if len(batch) == 1 else 1 / 0
    )
    async with gateway.create_call() as first, gateway.create_call() as second:
        await wait_until(lambda: first.get_event_times("dropped") and second.get_event_times("dropped"))
        for call in (first, second):
            while (await gateway.request_api("POST", f"/calls/{call.id}/say", {"text": "X"}))[0] == 409:
                assert not call.get_event_times("closed")
            await call.wait_for("audio", after=call.get_event_times("dropped")[0])
        assert await get_probe_statuses(gateway) == [200, 200]


@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_broken_engine_fails_health_check_and_hands_over_all_calls(
    start_gateway, redis_url, stack, monkeypatch, fault
):
    broken, healthy = [await start_gateway(redis_url=redis_url, greeting="") for _ in range(2)]
    speaking, silent = [
        await stack.enter_async_context(broken.create_call(via=[broken] * 2 + [healthy] * 9)) for _ in range(2)
    ]
    await wait_until(lambda: len(broken.node.session_manager.sessions) == 2)
    if fault == "raises":
        broken.engine_core.backend.steps_to_fail = math.inf
    else:
        stack.callback((released := threading.Event()).set)
        monkeypatch.setattr(broken.engine_core.backend, "launch_step", lambda *_: released.wait() / 0)
        monkeypatch.setattr("offhook.engine.client.STUCK_TIMEOUT_S", 0.5)
    await broken.request_api("POST", f"/calls/{speaking.id}/say", {"text": "Hello."})
    await wait_until(lambda: not broken.node.engine.is_running)
    await wait_until(lambda: healthy.node.session_manager.sessions.keys() == {speaking.id, silent.id})
    assert (await get_probe_statuses(broken), await get_probe_statuses(healthy)) == ([503, 503], [200, 200])
    assert [(await healthy.get_record(call.id))["recoveries"] for call in (speaking, silent)] == [1, 1]


async def test_broken_engine_without_peer_plays_apology(gateway):
    gateway.engine_core.backend.steps_to_fail = math.inf
    async with gateway.create_call() as call:
        await call.wait_for("closed")
    assert (call.say_text, (await gateway.get_record(call.id))["end_reason"]) == (APOLOGY, "engine_interrupted")


async def test_serve_exits_after_engine_stays_dead(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("offhook.cli.serve.DEAD_ENGINE_TIMEOUT_S", 0)
    serving = asyncio.create_task(run_gateway(Settings(stt="off", port=0, data_dir=tmp_path)))
    await wait_until(lambda: "is ready" in capsys.readouterr().out)
    monkeypatch.setattr("offhook.engine.client.EngineClient.is_running", False)
    with pytest.raises(OffhookError, match="stopped or stuck"):
        await asyncio.wait_for(serving, 20)
