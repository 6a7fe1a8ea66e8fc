"""AudioInput with the real VAD and a scripted transcriber."""

import asyncio

import pytest
import structlog

from offhook.call.events import SpeechStarted, SpeechStopped, TranscriptMode, TranscriptReceived
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE
from offhook.errors import OffhookError
from offhook.recognition import audio_input, utterance
from offhook.recognition.audio_input import AudioInput
from offhook.recognition.transcript import Transcript
from offhook.recognition.utterance import is_plausible_length
from tests.support.gateway import wait_until
from tests.support.phone_line import mix_line, wait_until_processed


class InputHarness:
    def __init__(self, detector):
        self.results = []
        self.request_durations_s = []
        self.events = []
        self.audio_input = AudioInput(detector, self._transcribe_audio, self.events.append, structlog.get_logger())

    async def push_audio(self, *parts, seconds):
        audio = mix_line(*parts, seconds=seconds)
        for offset in range(0, len(audio), FRAME_BYTES):
            self.audio_input.push_audio(audio[offset : offset + FRAME_BYTES])
            await wait_until_processed(self.audio_input._stream)

    def get_transcripts(self):
        return [event for event in self.events if isinstance(event, TranscriptReceived)]

    async def _transcribe_audio(self, mulaw):
        self.request_durations_s.append(len(mulaw) / SAMPLE_RATE)
        result = self.results.pop(0) if self.results else "Words."
        if isinstance(result, Exception):
            raise result
        return Transcript(await result if isinstance(result, asyncio.Future) else result, "en")


@pytest.fixture
async def harness(detector, monkeypatch):
    monkeypatch.setattr(audio_input, "MISSING_AUDIO_S", 60)
    monkeypatch.setattr(utterance, "RETRY_DELAY_S", 0)
    harness = InputHarness(detector)
    yield harness
    harness.audio_input.close()


async def test_short_spans_are_transcribed_together_without_pause(harness, speech):
    harness.results = ["Seven.", "Seven, zero."]
    await harness.push_audio((0.5, speech["seven"]), (5, speech["zero"]), seconds=7)
    assert [type(event) for event in harness.events] == [SpeechStarted, SpeechStopped, TranscriptReceived] * 2
    assert harness.events[-1] == TranscriptReceived("Seven, zero.", "en", is_final=True)
    assert harness.request_durations_s[0] < harness.request_durations_s[1] < 3


@pytest.mark.parametrize(("texts", "expected"), [(["Hi.", "Stop."], "Hi. Stop."), (["好。", "对。"], "好。对。")])
async def test_committed_audio_is_not_transcribed_again(harness, speech, monkeypatch, texts, expected):
    monkeypatch.setattr(utterance, "COMMIT_AFTER_S", 1)
    harness.results = [first_result := asyncio.Future(), texts[1]]
    await harness.push_audio((0.5, speech["request"]), (4, speech["stop"]), seconds=6)
    first_result.set_result(texts[0])
    await wait_until(lambda: len(harness.get_transcripts()) == 2)
    assert [(event.text, event.is_final) for event in harness.get_transcripts()] == [
        (texts[0], False),
        (expected, True),
    ]
    assert harness.request_durations_s[1] < 1.5


@pytest.mark.parametrize("mode", [TranscriptMode.FINAL, TranscriptMode.PARTIAL])
async def test_speech_in_progress_is_transcribed_only_on_request(harness, speech, mode):
    harness.audio_input.set_transcript_mode(mode)
    await harness.push_audio((0.5, speech["request"]), seconds=4)
    *partials, final = harness.get_transcripts()
    assert final.is_final and not any(event.is_final for event in partials)
    assert bool(partials) == (mode is TranscriptMode.PARTIAL)


async def test_next_turn_starts_without_earlier_audio(harness, speech):
    harness.results = ["I would like to.", ""]
    await harness.push_audio((0.5, speech["request"]), seconds=4)
    harness.audio_input.set_transcript_mode(TranscriptMode.NONE)
    await harness.push_audio((0.5, speech["stop"]), seconds=2)
    assert harness.events[-1].text == "" and harness.request_durations_s[1] < 1.5


async def test_missing_audio_counts_as_silence(harness, speech, monkeypatch):
    monkeypatch.setattr(audio_input, "MISSING_AUDIO_S", 0.05)
    await harness.push_audio((0, speech["request"]), seconds=1)
    await wait_until(lambda: isinstance(harness.events[-1], TranscriptReceived))
    assert harness.events[-2].ago_s >= 0.05 and harness.events[-1].is_final


@pytest.mark.parametrize(("failure_count", "text", "error"), [(1, "Words.", None), (2, "", "It is down.")])
async def test_failed_transcription_is_retried_once(harness, speech, failure_count, text, error):
    harness.results = [OffhookError("It is down.")] * failure_count
    await harness.push_audio((0.5, speech["stop"]), seconds=2)
    assert (harness.events[-1].text, harness.events[-1].error) == (text, error)


async def test_failure_of_committed_audio_fails_whole_turn(harness, speech, monkeypatch):
    monkeypatch.setattr(utterance, "COMMIT_AFTER_S", 1)
    harness.results = [OffhookError("It is down.")] * 2
    await harness.push_audio((0.5, speech["request"]), (4, speech["stop"]), seconds=6)
    assert (harness.events[-1].text, harness.events[-1].error) == ("Words.", "It is down.")


async def test_transcript_longer_than_its_audio_is_dropped(harness, speech):
    harness.results = ["Thank you for watching, and see you in the next video."]
    await harness.push_audio((0.5, speech["yes"]), seconds=2)
    assert harness.events[-1] == TranscriptReceived("")


@pytest.mark.parametrize(
    ("text", "voiced_s", "expected"),
    [
        ("Thanks for watching!", 0.3, False),
        ("ご視聴ありがとうございました", 0.3, False),
        ("请不吝点赞订阅转发", 0.3, False),
        ("시청해 주셔서 감사합니다.", 0.3, False),
        ("Seventeen.", 0.1, True),
        ("Thank you.", 0.1, True),
        ("はい。", 0.1, True),
        ("That was going to be it.", 0.7, True),
        ("ありがとうございました", 0.9, True),
    ],
)
def test_plausible_length(text, voiced_s, expected):
    assert is_plausible_length(text, voiced_s) == expected
