"""Admission, and the order in which requests run."""

import numpy as np
import pytest

from offhook.engine.scheduling.policy import Reason
from offhook.engine.scheduling.request import JITTER_MARGIN_S, MAX_UNREAD_S
from offhook.engine.scheduling.run_queue import MAX_LEAD_S
from offhook.errors import OverloadedError
from offhook.synthesis import REAL_TIME, SchedulerConfig, StreamOptions, TextSegment
from tests.support.scheduler_harness import (
    DECODE,
    FRAME_S,
    PREDICT,
    SENTENCE,
    FrameBackend,
    SchedulerHarness,
    SentenceBackend,
)

API = StreamOptions(paced=False, yields_to_calls=True)


def test_first_audio_preempts_requests_with_slack():
    harness = SchedulerHarness(FrameBackend)
    for _ in range(100):
        harness.submit_request(sentences=3)
    for time in np.arange(1, 6, 0.137):
        harness.call_at(time, harness.submit_request)
    harness.run()
    # Two frames of three steps each, after at most two steps that were already in flight.
    assert max(listener.first_audio_s for listener in harness.listeners[100:]) < 9 * 0.004


def test_underrun_risk_preempts_first_audio():
    harness = SchedulerHarness(SentenceBackend)
    playing = harness.submit_request(sentences=2)
    harness.run(until=3.5)
    waiting = [harness.submit_request() for _ in range(8)]
    harness.run()
    assert [step.reason for step in harness.steps].count(Reason.UNDERRUN_RISK) == 1
    assert playing.leads[0][0] > JITTER_MARGIN_S
    assert waiting[0].first_audio_s < 0.3
    assert [listener.first_audio_s for listener in waiting] == sorted(listener.first_audio_s for listener in waiting)


@pytest.mark.parametrize(("backend", "burst"), [(FrameBackend, 60), (SentenceBackend, 6)])
@pytest.mark.parametrize("seed", range(2))
def test_bursts_cause_no_underruns_and_preserve_jitter_margin(backend, burst, seed):
    harness = SchedulerHarness(backend)
    rng = np.random.default_rng(seed)
    for time in rng.uniform(0, 20, size=8):
        for delay in rng.uniform(0, 0.05, size=burst):
            harness.call_at(time + delay, lambda: harness.submit_request(sentences=rng.integers(1, 4)))
    harness.run()
    served = [listener for listener in harness.listeners if listener.outcome == "done"]
    assert len(served) > 2 * burst and harness.scheduler.counters.underruns == 0
    for listener in served:
        assert all(before > 0 for before, _ in listener.leads)
        margin_index = next((index for index, (_, after) in enumerate(listener.leads) if after >= JITTER_MARGIN_S), 0)
        assert all(before >= JITTER_MARGIN_S - 0.04 for before, _ in listener.leads[margin_index + 2 :])


@pytest.mark.parametrize("backend", [FrameBackend, SentenceBackend])
def test_calls_beyond_capacity_are_queued_without_underruns(backend):
    harness = SchedulerHarness(backend)
    limit = backend.capacity.stream_count
    listeners = [harness.submit_request(sentences=2) for _ in range(limit + 5)]
    assert harness.scheduler.get_load().queue_depth == limit + 5
    harness.run()
    assert {listener.outcome for listener in listeners} == {"done"}
    assert min(listener.first_audio_s for listener in listeners[limit:]) > 3
    assert (harness.scheduler.counters.refusals, harness.scheduler.counters.underruns) == (0, 0)
    assert harness.scheduler.get_load() == (0, 0, 0)


@pytest.mark.parametrize(
    ("backend", "calls", "admitted_count"),
    [(FrameBackend, 0, 184), (FrameBackend, 150, 34), (SentenceBackend, 8, 3), (SentenceBackend, 12, 0)],
)
def test_api_requests_beyond_unreserved_capacity_are_refused(backend, calls, admitted_count):
    harness = SchedulerHarness(backend)
    harness.scheduler.reserve_slots(calls)
    listeners = [harness.submit_request(sentences=2, options=API) for _ in range(admitted_count + 5)]
    harness.run()
    assert all(listener.outcome == "done" for listener in listeners[:admitted_count])
    assert all(isinstance(listener.outcome, OverloadedError) for listener in listeners[admitted_count:])
    assert (harness.scheduler.counters.refusals, harness.scheduler.counters.underruns) == (5, 0)


@pytest.mark.parametrize(("backend", "calls", "limit_s"), [(FrameBackend, 100, 0.05), (SentenceBackend, 8, 0.8)])
def test_calls_meet_deadlines_under_api_overload(backend, calls, limit_s):
    harness = SchedulerHarness(backend)
    live = []

    def start_call():
        harness.scheduler.reserve_slots(len(live) + 1)
        live.append(harness.submit_request(sentences=3))

    for time in np.arange(0, 12, 0.01):
        harness.call_at(time, lambda: harness.submit_request(sentences=4, options=API))
    for time in np.linspace(2, 10, calls):
        harness.call_at(time, start_call)
    harness.run()
    assert max(listener.first_audio_s for listener in live) < limit_s
    assert min(before for listener in live for before, _ in listener.leads) > 0
    assert {str(listener.outcome)[:18] for listener in harness.listeners} == {"done", "The engine is busy"}


@pytest.mark.parametrize(("host_s_per_step", "host_s_per_row"), [(0.012, 0), (0.002, 0.0004)])
def test_slow_host_refuses_requests_instead_of_causing_underruns(host_s_per_step, host_s_per_row):
    harness = SchedulerHarness(FrameBackend)
    harness.backend.host_s_per_step = host_s_per_step
    harness.backend.host_s_per_row = host_s_per_row
    for time in np.arange(0, 4, 0.005):
        harness.call_at(time, lambda: harness.submit_request(options=API))
    harness.run()
    served = [listener for listener in harness.listeners if listener.outcome == "done"]
    assert harness.scheduler.counters.underruns == 0
    assert len(served) > 40 and max(listener.first_audio_s for listener in served) < 1


def test_delivery_lag_refuses_api_requests_and_prebuffers_calls():
    harness = SchedulerHarness(FrameBackend)
    api, call = (harness.submit_request(options=options, delivery_lag_s=0.05) for options in (API, REAL_TIME))
    harness.run()
    assert isinstance(api.outcome, OverloadedError)
    assert call.outcome == "done" and call.leads[0][0] > 2 * FRAME_S


def test_idle_requests_are_not_queried_on_each_step(monkeypatch):
    harness = SchedulerHarness(FrameBackend)
    queries = []
    for _ in range(50):
        monkeypatch.setattr(harness.submit_request().request.generation, "get_next_step", queries.append)
    harness.submit_request(options=API)
    harness.run()
    assert len(harness.steps) > 100 and len(queries) == 50


def test_admitted_request_finishes_when_calls_reserve_all_slots():
    harness = SchedulerHarness(SentenceBackend)
    listener = harness.submit_request(sentences=5, options=API)
    harness.scheduler.reserve_slots(12)
    harness.run()
    assert listener.outcome == "done"


@pytest.mark.parametrize("backend", [FrameBackend, SentenceBackend])
def test_stalled_reader_holds_no_slot_and_loses_no_audio(backend):
    harness = SchedulerHarness(backend)
    slow = harness.submit_request(sentences=30, options=API)
    fast = harness.submit_request(sentences=30, options=API)
    slow.is_reading = False
    harness.run()
    assert not harness.scheduler.slots.held and slow.audio_s < MAX_UNREAD_S + 20
    harness.now += 1000
    slow.read_audio()
    harness.run()
    assert slow.outcome == "done" and slow.audio_s == pytest.approx(fast.audio_s)
    assert harness.scheduler.counters.underruns == 0


def test_resumed_writer_does_not_wait_behind_long_texts():
    harness = SchedulerHarness(SentenceBackend)
    writer = harness.submit_request(options=API, last=False)
    harness.run(until=20)
    long_texts = [harness.submit_request(sentences=50, options=API) for _ in range(10)]
    harness.scheduler.write_text(writer.request, [TextSegment(SENTENCE)], True)
    harness.run(until=28)
    assert writer.outcome == "done" and not any(listener.outcome for listener in long_texts)


def test_fragment_holds_no_slot_until_flushed():
    harness = SchedulerHarness(FrameBackend)
    listener = harness.submit_request(text="Sure. ", options=API, last=False)
    harness.run()
    assert not harness.scheduler.slots.held and not listener.audio_s
    harness.scheduler.flush_text(listener.request)
    harness.run()
    assert not harness.scheduler.slots.held and listener.audio_s and listener.outcome is None


def test_config_limits_chunk_and_batch_sizes():
    def measure_config(**parameters):
        harness = SchedulerHarness(FrameBackend)
        harness.scheduler.config = SchedulerConfig(**parameters)
        listeners = [harness.submit_request() for _ in range(10)]
        harness.run()
        longest_chunk_s = max(after - before for before, after in listeners[0].leads)
        return listeners[0].first_audio_s, round(longest_chunk_s, 2), max(len(step.requests) for step in harness.steps)

    first_audio_s, *sizes = measure_config()
    assert sizes == [0.32, 10] and measure_config(max_chunk_ms=160, max_batch=4)[1:] == (0.08, 4)
    assert measure_config(first_chunk_ms=400)[0] > first_audio_s


@pytest.mark.parametrize(("priority", "expected_index"), [("first-audio", 8), ("deadline", 3), ("playback", 2)])
def test_priority_orders_new_and_playing_requests(priority, expected_index):
    harness = SchedulerHarness(SentenceBackend)
    harness.scheduler.config = SchedulerConfig(priority=priority)
    playing = harness.submit_request(sentences=2)
    harness.run(until=4.05)
    harness.steps.clear()
    for _ in range(8):
        harness.submit_request()
    harness.run()
    assert [step.requests for step in harness.steps].index([playing.request]) == expected_index


def test_slow_backend_counts_an_underrun():
    harness = SchedulerHarness(SentenceBackend)
    harness.submit_request(sentences=2)
    harness.run(until=1)
    harness.now += 10
    harness.run()
    assert harness.scheduler.counters.underruns == 1


def test_slow_writer_is_not_an_underrun():
    harness = SchedulerHarness(SentenceBackend)
    listener = harness.submit_request(last=False)
    harness.call_at(20, lambda: harness.scheduler.write_text(listener.request, [TextSegment(SENTENCE)], True))
    harness.run()
    assert listener.outcome == "done" and listener.leads[0][0] < 0 and harness.scheduler.counters.underruns == 0


def test_lead_is_bounded_unless_unpaced():
    harness = SchedulerHarness(FrameBackend)
    paced = harness.submit_request(sentences=6)
    unpaced = harness.submit_request(sentences=6, options=StreamOptions(paced=False))
    harness.run(until=5)
    assert unpaced.outcome == "done"
    assert max(after for _, after in paced.leads) < MAX_LEAD_S + 4 * FRAME_S


def test_steady_requests_share_large_batches():
    harness = SchedulerHarness(FrameBackend)
    for time in np.linspace(0, 2, 100):
        harness.call_at(time, lambda: harness.submit_request(sentences=3))
    harness.run(until=4)
    harness.steps.clear()
    harness.run(until=10)
    assert np.mean([len(step.requests) for step in harness.steps]) > 30


def test_new_request_waits_only_for_the_running_step():
    alone = SchedulerHarness(FrameBackend)
    reference = alone.submit_request(options=API)
    alone.run()
    harness = SchedulerHarness(FrameBackend)
    harness.submit_request(sentences=20, options=API)
    harness.run(until=0.2)
    assert harness.backend.device_free_at - harness.now < 0.0021 and harness.steps[-1].reason is Reason.RUN_AHEAD
    new_listener = harness.submit_request(options=API)
    harness.run(until=0.3)
    assert new_listener.first_audio_s < reference.first_audio_s + 0.0025


@pytest.mark.parametrize(
    ("waiting", "options", "reason"),
    [(64, API, Reason.BACKLOG), (63, API, Reason.FIRST_AUDIO), (64, REAL_TIME, Reason.FIRST_AUDIO)],
)
def test_decode_backlog_preempts_new_api_request_but_not_call(waiting, options, reason):
    harness = SchedulerHarness(FrameBackend)
    for _ in range(waiting):
        harness.submit_request(options=API)
    harness.run(until=0.1)
    while (
        harness.steps[-1].step_type is not PREDICT
        or harness.steps[-1].requests[0].generation.get_next_step(1) is not DECODE
    ):
        harness.run(until=harness.now + 1e-6)
    harness.steps.clear()
    harness.submit_request(options=options)
    harness.run()
    assert harness.steps[0].reason is reason


def test_cancelled_request_leaves_the_next_batch():
    harness = SchedulerHarness(FrameBackend)
    cancelled = harness.submit_request()
    _ = harness.submit_request()
    harness.run(until=0.03)
    harness.scheduler.cancel_request(cancelled.request)
    assert harness.scheduler.request_count == 1
    audio_s = cancelled.audio_s
    harness.steps.clear()
    harness.run()
    assert cancelled.audio_s == audio_s and not any(cancelled.request in step.requests for step in harness.steps)
    assert harness.scheduler.counters.cancellations == 1


def test_paused_request_keeps_its_slot_and_loses_no_audio():
    harness = SchedulerHarness(FrameBackend)
    paused = harness.submit_request()
    reference = harness.submit_request()
    harness.run(until=0.5)
    harness.scheduler.pause_request(paused.request)
    harness.run(until=20)
    assert paused.audio_s < 3 and harness.scheduler.request_count == 1
    harness.scheduler.resume_request(paused.request, buffered_s=1)
    harness.run()
    assert paused.audio_s == pytest.approx(reference.audio_s) and harness.scheduler.counters.underruns == 0


def test_failed_step_ends_only_its_own_requests():
    harness = SchedulerHarness(SentenceBackend)
    failed = harness.submit_request(text="fail")
    other = harness.submit_request()
    harness.run()
    assert (str(failed.outcome), other.outcome, harness.scheduler.request_count) == ("step failed", "done", 0)


@pytest.mark.parametrize("text", ["", " \n"])
def test_blank_reply_finishes_immediately(text):
    assert SchedulerHarness(FrameBackend).submit_request(text=text).outcome == "done"
