import asyncio

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from offhook.call.events import SpeechStarted, SpeechStopped
from offhook.codecs import mulaw
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.loadtest.calls.utterances import CallerUtterance
from offhook.recognition.activity import WINDOWS_TO_STOP, ActivityTracker
from offhook.recognition.vad_model import STATE_SIZE, SileroModel, find_packaged_model
from offhook.recognition.vad_stream import MAX_BACKLOG_SAMPLES, MAX_RECORDING_SAMPLES, PADDING_AFTER, PADDING_BEFORE
from tests.support.gateway import wait_until
from tests.support.phone_line import apply_gain, mix_line, run_detector, wait_until_processed


async def run_batched(detector, recordings):
    events = [[] for _ in recordings]
    streams = [detector.open(stream_events.append) for stream_events in events]
    for stream, recording in zip(streams, recordings, strict=True):
        detector.push_audio(stream, recording)
    for stream in streams:
        await wait_until_processed(stream)
        detector.close(stream)
    return events


def get_offsets(events):
    return [(type(event), event.offset) for event in events]


async def test_speech_is_located_and_recorded_with_padding(detector, speech):
    near_end = mix_line((1, speech["request"]), seconds=4)
    stream, [started, stopped] = await run_detector(detector, near_end)
    assert (type(started), type(stopped)) == (SpeechStarted, SpeechStopped)
    assert 0.95 < started.offset / SAMPLE_RATE < 1.15
    assert abs(stopped.offset / SAMPLE_RATE - 1 - CallerUtterance.from_pcm(speech["request"]).end_s) < 0.12
    first = started.offset - PADDING_BEFORE
    assert stream.read_recording(started.offset, stopped.offset) == near_end[first : stopped.offset + PADDING_AFTER]
    assert stream.read_recording(started.offset, None) == near_end[first:]


async def test_quiet_speech_after_loud_speech_is_detected(detector, speech):
    loud_end_s = 0.5 + CallerUtterance.from_pcm(speech["stop"]).end_s
    near_end = mix_line(
        (0.5, speech["stop"]), (loud_end_s, apply_gain(speech["request"], -30)), seconds=5, noise_dbfs=-80
    )
    _, events = await run_detector(detector, near_end)
    assert events[-1].offset / SAMPLE_RATE > loud_end_s + CallerUtterance.from_pcm(speech["request"]).end_s - 0.2
    assert all(
        start.offset - stop.offset < PADDING_BEFORE for stop, start in zip(events[1::2], events[2::2], strict=False)
    )


async def test_batched_streams_match_single_streams(detector, speech):
    recordings = [
        mix_line((0, speech["request"]), seconds=3),
        mix_line(seconds=2),
        mix_line((1, speech["stop"]), seconds=2.5),
    ]
    together = await run_batched(detector, recordings)
    assert [len(events) for events in together] == [2, 0, 2]
    assert [*map(get_offsets, together)] == [
        get_offsets((await run_detector(detector, near_end))[1]) for near_end in recordings
    ]


async def test_backlog_is_skipped_and_later_offsets_are_correct(detector, speech):
    near_end = mix_line((1, speech["stop"]), (12, speech["stop"]), seconds=14)
    assert len(near_end) - MAX_BACKLOG_SAMPLES > 2 * SAMPLE_RATE
    [[started, _]] = await run_batched(detector, [near_end])
    assert 11.9 < started.offset / SAMPLE_RATE < 12.3
    assert started.ago_s >= (len(near_end) - started.offset) / SAMPLE_RATE


async def test_only_last_thirty_seconds_are_kept(detector):
    stream = detector.open(print)
    near_end = mix_line(seconds=40)
    detector.close(stream)
    detector.push_audio(stream, near_end)
    assert stream.read_recording(0, None) == near_end[-MAX_RECORDING_SAMPLES:]
    assert stream.read_recording(0, SAMPLE_RATE) == b""


async def test_closed_stream_emits_no_more_events(detector, speech):
    events = []
    stream = detector.open(lambda event: (events.append(event), detector.close(stream)))
    near_end = mix_line((0, speech["stop"]), seconds=2)
    detector.push_audio(stream, near_end)
    await run_batched(detector, [near_end])  # By the end of this, the first stream would have been processed too.
    assert [type(event) for event in events] == [SpeechStarted]


def test_rebuilt_model_matches_the_packaged_graph(speech):
    lines = [mix_line((0.3, speech["request"]), seconds=3), mix_line((0, speech["stop"]), seconds=3, noise_dbfs=-30)]
    pcm = np.stack([mulaw.decode(line) for line in lines])
    packaged = onnxruntime.InferenceSession(find_packaged_model())
    model = SileroModel()
    packaged_states = np.zeros((2, len(pcm), 128), np.float32)
    states = np.zeros((len(pcm), STATE_SIZE), np.float32)
    history = []
    for windows in sliding_window_view(pcm, 288, axis=1)[:, ::256].swapaxes(0, 1):
        expected, packaged_states = packaged.run(
            None, {"input": windows, "state": packaged_states, "sr": np.array(8000)}
        )
        probabilities, states = model.run_batch(windows, states)
        assert probabilities == pytest.approx(expected.ravel(), abs=1e-4)
        history += probabilities
    assert min(history) < 0.1 and max(history) > 0.9


async def test_deferred_windows_delay_no_event(detector, speech, monkeypatch):
    monkeypatch.setattr("offhook.recognition.vad.MAX_DEFERRAL_S", 60)
    near_end = mix_line((0.5, speech["request"]), (4, speech["stop"]), seconds=6)

    async def collect_events():
        """Return each event with the samples received by then, and the count of frames that left a window deferred."""
        events = []
        deferral_count = 0
        stream = detector.open(lambda event: events.append((type(event), event.offset, stream.sample_count)))
        for offset in range(0, len(near_end), mulaw.FRAME_BYTES):
            detector.push_audio(stream, near_end[offset : offset + mulaw.FRAME_BYTES])
            for _ in range(WINDOWS_TO_STOP + 1):  # Each iteration of the event loop processes at most one window.
                await asyncio.sleep(0)
            deferral_count += stream.has_window
        detector.close(stream)
        return events, deferral_count

    expected_events, deferral_count = await collect_events()
    assert len(expected_events) >= 4 and not deferral_count
    detector.open(print)  # A batch now waits for this stream, which has no audio.
    events, deferral_count = await collect_events()
    assert events == expected_events and deferral_count > 250


async def test_deferred_window_is_processed_without_more_audio(detector):
    stream, _ = detector.open(print), detector.open(print)
    detector.push_audio(stream, mulaw.SILENCE * 256)
    assert stream.has_window and not stream.is_due
    await wait_until(lambda: not stream.has_window)


@given(st.lists(st.tuples(st.sampled_from([0, 0.4, 1]), st.integers(1, 5) | st.integers(1, 330)), max_size=12))
def test_tracker_never_changes_sooner_than_it_predicts(runs):
    tracker = ActivityTracker()
    earliest_change_index = 0
    for index, probability in enumerate(value for value, count in runs for _ in range(count)):
        earliest_change_index = max(earliest_change_index, index + tracker.min_windows_to_change - 1)
        assert not tracker.update(probability) or index == earliest_change_index
