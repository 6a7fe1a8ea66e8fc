"""The recorder, on a fake clock."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.call.actions import AgentTurn, CallerTurn, ClearAudio, SaveTurn, SendAudio
from offhook.codecs import mulaw
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, SILENCE
from offhook.gateway.recordings.audio import Span
from offhook.gateway.recordings.dtmf import find_tone_frames
from offhook.gateway.recordings.recorder import Recorder
from tests.support.signals import generate_noise, generate_sine

FRAME_S = FRAME_BYTES / SAMPLE_RATE
SOUND = b"\x20"


class RecorderHarness:
    def __init__(self, start_s=0.0, saved_turns=()):
        self.now = start_s
        self.recorder = Recorder(lambda: self.now, saved_turns)

    def send_caller_audio(self, audio):
        for index in range(0, len(audio), FRAME_BYTES):
            self.now += FRAME_S
            self.recorder.add_caller_audio(audio[index : index + FRAME_BYTES])

    def render_channels(self):
        self.recorder.stop()
        buffer, until = self.recorder.buffer, self.recorder.commit_audio()
        audio = bytearray(SILENCE * 2 * until)
        for chunk in buffer.get_dirty_chunks(until):
            content = buffer.render_chunk(chunk, until)
            audio[2 * chunk.span.start : 2 * chunk.span.start + len(content)] = content
        return bytes(audio[0::2]), bytes(audio[1::2])


def build_channel(*parts):
    """Each part is one mu-law byte and its duration in seconds."""
    return b"".join(byte * round(seconds * SAMPLE_RATE) for byte, seconds in parts)


def test_cleared_and_unplayed_audio_is_absent():
    harness = RecorderHarness()
    harness.now = 1
    harness.recorder.observe_action(SendAudio(build_channel((b"a", 4))))
    harness.recorder.observe_action(SendAudio(build_channel((b"b", 20))))
    harness.now = 9
    harness.recorder.observe_action(ClearAudio())
    harness.now = 12
    harness.recorder.observe_action(SendAudio(build_channel((b"c", 30))))
    harness.now = 13
    assert harness.render_channels()[1] == build_channel((SILENCE, 1), (b"a", 4), (b"b", 4), (SILENCE, 3), (b"c", 1))


def test_suppressed_silence_is_restored_and_burst_is_contiguous():
    harness = RecorderHarness()
    harness.send_caller_audio(build_channel((b"a", 1)))
    harness.now += 3
    harness.send_caller_audio(build_channel((b"b", 1)))
    harness.now += 2
    harness.recorder.commit_audio()
    for _ in range(100):
        harness.recorder.add_caller_audio(b"c" * FRAME_BYTES)
    assert harness.render_channels()[0] == build_channel((b"a", 1), (SILENCE, 3), (b"b", 1), (b"c", 2))


@settings(max_examples=25)
@given(st.lists(st.floats(0, 0.19), min_size=1, max_size=200), st.integers(1, 60))
def test_jitter_changes_no_sample(delays_s, commit_interval):
    harness = RecorderHarness()
    frames = [bytes([index]) * FRAME_BYTES for index in range(len(delays_s))]
    for index, (frame, delay_s) in enumerate(zip(frames, delays_s, strict=True)):
        harness.now = max(harness.now, (index + 1) * FRAME_S + delay_s)
        harness.recorder.add_caller_audio(frame)
        if index % commit_interval == 0:
            harness.recorder.commit_audio()
    assert harness.render_channels()[0].rstrip(SILENCE) == b"".join(frames)


def test_audio_faster_than_real_time_uses_bounded_memory():
    harness = RecorderHarness()
    for _ in range(1000):
        harness.recorder.add_caller_audio(SOUND * SAMPLE_RATE)
    assert harness.recorder.buffer.byte_count <= 200_000


def test_key_event_mutes_audio_that_was_not_yet_stored():
    harness = RecorderHarness()
    harness.send_caller_audio(build_channel((SOUND, 10.5)))
    assert harness.recorder.commit_audio() == 9.5 * SAMPLE_RATE
    harness.recorder.observe_action(SaveTurn(0, CallerTurn(at_ms=10_500, keypress=True)))
    harness.send_caller_audio(build_channel((SOUND, 2)))
    assert harness.render_channels()[0] == build_channel((SOUND, 9.5), (SILENCE, 2), (SOUND, 1))


@settings(max_examples=60)
@given(
    row_hz=st.sampled_from([697, 770, 852, 941]),
    column_hz=st.sampled_from([1209, 1336, 1477, 1633]),
    deviation=st.floats(0.985, 1.015),
    twist=st.floats(0.4, 1.6),
    start=st.integers(0, 800),
    duration_s=st.sampled_from([0.04, 0.055, 0.1, 3]),
)
def test_tone_without_key_event_is_muted(row_hz, column_hz, deviation, twist, start, duration_s):
    tone = generate_sine(row_hz * deviation, SAMPLE_RATE, duration_s, 0.1)
    tone += generate_sine(column_hz * deviation, SAMPLE_RATE, duration_s, 0.1 * twist)
    line = generate_noise(start + len(tone) + 1600, dbfs=-45)
    line[start : start + len(tone)] += tone
    harness = RecorderHarness()
    harness.send_caller_audio(audio := mulaw.encode(line))
    caller, _ = harness.render_channels()
    assert caller[start : start + len(tone)] == SILENCE * len(tone)
    assert caller[start + len(tone) + 800 : len(audio)] == audio[-800:]


def test_speech_is_not_detected_as_tone(callers_line):
    assert not find_tone_frames(callers_line)
    assert not find_tone_frames(mulaw.encode(generate_sine(770, SAMPLE_RATE).astype(np.float32)))


@pytest.mark.parametrize(
    ("turn", "is_muted"),
    [
        (CallerTurn(text="It is 4242 4242 4242 4242.", at_ms=2000), True),
        (AgentTurn(text="I have 4242 4242 4242 4242.", at_ms=2000), True),
        (CallerTurn(text="Call 202 555 0142.", at_ms=2000), False),
        (AgentTurn(text="• Press 1.", at_ms=2000), False),
    ],
)
def test_turn_with_card_number_is_muted(turn, is_muted):
    harness = RecorderHarness()
    harness.recorder.observe_action(SendAudio(audio := build_channel((SOUND, 8))))
    harness.send_caller_audio(audio[: 5 * SAMPLE_RATE])
    harness.recorder.observe_action(SaveTurn(0, turn))
    harness.send_caller_audio(audio[5 * SAMPLE_RATE :])
    expected = build_channel((SOUND, 1.5), (SILENCE, 4), (SOUND, 2.5)) if is_muted else audio
    assert harness.render_channels() == (expected, expected)


def test_card_number_that_started_in_earlier_session_is_located():
    turns = [{"role": "caller", "text": "4242 4242", "at_ms": 1000}, {"role": "agent", "text": "Yes.", "at_ms": 4000}]
    harness = RecorderHarness(6, turns)
    harness.now = 9
    harness.recorder.observe_action(SaveTurn(2, CallerTurn(text="4242 4242", at_ms=7000)))
    assert sorted(harness.recorder.card_spans) == [Span(4000, 36_000), Span(52_000, 76_000)]
