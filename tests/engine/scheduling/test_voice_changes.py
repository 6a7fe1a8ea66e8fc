"""Voice changes within one reply, from the normalizer through the scheduler to the backend."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.engine.backend import Chunk
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.synthesis import REAL_TIME, TextSegment, Voice
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer
from tests.support.scheduler_harness import SENTENCE, FrameBackend, SchedulerHarness, SentenceBackend, generate_audio

CALM = {"instructions": "Calm."}
FRENCH = {"name": None, "language": "French"}


def list_segments(backend, writes):
    """Return each segment's text, with the instructions and the language of its generation."""
    harness = SchedulerHarness(backend)
    normalizer = TextNormalizer(None, Lexicon())
    segments = []
    begin = harness.backend.begin_generation

    def record_generation(slot, voice, stream_text):
        generation = begin(slot, voice, stream_text)
        feed = generation.feed_text
        segments.append(entry := ["", voice.instructions, voice.language])
        generation.feed_text = lambda text, last: (entry.__setitem__(0, entry[0] + text), feed(entry[0], last))
        return generation

    harness.backend.begin_generation = record_generation
    listener = harness.submit_request(sentences=0, last=False)
    inputs = [
        each
        for step in writes
        for each in (normalizer.push(step) if isinstance(step, str) else normalizer.change_voice(step))
    ]
    harness.scheduler.write_text(listener.request, inputs + normalizer.push("", last=True), True)
    harness.run()
    assert listener.outcome == "done"
    return [(text.strip(), *voice) for text, *voice in segments if text]


@pytest.mark.parametrize("backend", [FrameBackend, SentenceBackend])
@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        (["It is 1.  ", CALM, "It is 2."], [("It is one.", "", None), ("It is two.", "Calm.", None)]),
        (["It is", CALM, " late. Go to bed."], [("It is late.", "", None), ("Go to bed.", "Calm.", None)]),
        (
            ["It is a fine morning. How", CALM, " are you on this day? Good."],
            [("It is a fine morning. How are you on this day?", "", None), ("Good.", "Calm.", None)],
        ),
        ([CALM, "Say 2", FRENCH, " Dites 2."], [("Say two", "Calm.", None), ("Dites deux.", "Calm.", "French")]),
    ],
    ids=["between sentences", "within one", "at its first word", "another language"],
)
def test_change_applies_from_the_next_sentence(backend, writes, expected):
    by_voice = groupby(list_segments(backend, writes), key=lambda segment: segment[1:])
    assert [(" ".join(text for text, *_ in run), *voice) for voice, run in by_voice] == expected


@given(st.lists(st.sampled_from(["One two. ", "three ", "Go!", " ", CALM, FRENCH, {"speed": 2}]), max_size=8))
def test_voice_changes_drop_no_text(writes):
    written = "".join(step for step in writes if isinstance(step, str))
    spoken = "".join(text for text, *_ in list_segments(SentenceBackend, writes))
    assert spoken.replace(" ", "") == written.replace(" ", "")


def test_faster_playback_causes_no_underrun():
    harness = SchedulerHarness(FrameBackend)
    listener = harness.submit_request(sentences=9, last=False)
    speeds = []
    listener.request.sink = lambda audio: audio and speeds.append((audio.speed, audio.slack_s))
    harness.scheduler.write_text(
        listener.request, [TextSegment("", change={"speed": 0.5}), TextSegment(SENTENCE)], True
    )
    harness.call_at(
        1, lambda: listener.request.change_voice({"speed": 2})
    )  # It overrides the change that was written before it.
    harness.run()
    assert (speeds[0][0], speeds[-1][0]) == (1, 2) and all(slack is None or slack > 0 for _, slack in speeds)


def test_speed_changes_at_a_pause_within_a_segment():
    chunks = []
    request = SynthesisRequest(FrameBackend(None), Voice(), REAL_TIME, chunks.append)
    request.write_text([TextSegment(SENTENCE)] * 3, last=True, now=0)
    request.begin_segment(0)
    request.change_voice({"speed": 2})
    for pcm in (
        generate_audio(0.32),
        np.concatenate([generate_audio(0.1), np.zeros(220, np.float32)]),
        generate_audio(0.32),
    ):
        request.deliver_chunk(Chunk(pcm), 0)
    assert [audio.speed for audio in chunks] == [1, 1, 2]
