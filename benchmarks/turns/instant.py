"""Instant recognition: transcripts that are computed ahead of time, and looked up from the audio of a request."""

import asyncio
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import structlog

from benchmarks.turns.dataset import Turn
from offhook.call.events import SpeechStarted, SpeechStopped, TranscriptReceived
from offhook.codecs import mulaw
from offhook.recognition.audio_input import AudioInput
from offhook.recognition.transcriber import load_transcriber
from offhook.recognition.vad import VoiceDetector

PROBE_SAMPLES = 400
WINDOW_SAMPLES = 256
POLL_INTERVAL_S = 0.001


class Span(NamedTuple):
    """The speech between two pauses, in samples."""

    start: int
    end: int
    text: str
    """The transcript of the turn up to `end`."""


class TranscriptIndex:
    def __init__(self, spans_by_audio: dict[bytes, list[Span]]) -> None:
        # Mu-law has two zeros, which a conversion to linear samples and back merges.
        self._spans_by_audio = {mulaw.encode(mulaw.decode(audio)): spans for audio, spans in spans_by_audio.items()}

    def find_text(self, audio: bytes) -> str:
        """Return the words of the spans that `audio`, an excerpt of one of the turns, covers."""
        audio = audio.strip(mulaw.SILENCE)
        peak = int(np.abs(mulaw.decode(audio)).argmax()) if audio else 0
        probe = audio[max(0, peak - PROBE_SAMPLES // 2) :][:PROBE_SAMPLES]
        source = next((source for source in self._spans_by_audio if probe and probe in source), b"")
        start = source.find(audio[:PROBE_SAMPLES])
        end = source.rfind(audio[-PROBE_SAMPLES:]) % (len(source) + 1) + PROBE_SAMPLES
        spans = self._spans_by_audio.get(source, [])
        first, last = (
            next((span.text.split() for span in reversed(spans) if (span.start + span.end) / 2 < offset), [])
            for offset in (start, end)
        )
        return " ".join(last[len(first) :])


async def build_index(turns: list[Turn], stt: str | None, cache_path: Path) -> TranscriptIndex:
    """Transcribe the `turns` that are not in the file at `cache_path`, and add them to it."""
    cache = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    keys = {turn.audio: f"{stt} {hashlib.sha256(turn.audio).hexdigest()}" for turn in turns}
    if missing := [audio for audio, key in keys.items() if key not in cache]:
        transcriber = await asyncio.to_thread(load_transcriber, stt)
        detector = VoiceDetector()
        for audio in missing:
            cache[keys[audio]] = await _transcribe_spans(detector, transcriber, audio)
        await transcriber.close()
        cache_path.write_text(json.dumps(cache))
    return TranscriptIndex({audio: [Span(*span) for span in cache[key]] for audio, key in keys.items()})


async def _transcribe_spans(detector, transcriber, audio: bytes) -> list[Span]:
    """Feed `audio` to a call's recognition, and wait for the transcript at each pause."""
    events = asyncio.Queue()
    audio_input = AudioInput(
        detector, lambda clip: transcriber.transcribe(clip, "en"), events.put_nowait, structlog.get_logger()
    )
    audio += mulaw.SILENCE * mulaw.SAMPLE_RATE
    spans = []
    for offset in range(0, len(audio), WINDOW_SAMPLES):
        audio_input.push_audio(audio[offset : offset + WINDOW_SAMPLES])
        await asyncio.sleep(POLL_INTERVAL_S)
        while not events.empty():
            match events.get_nowait():
                case SpeechStarted(offset=start):
                    pass
                case SpeechStopped(offset=end):
                    while not isinstance(event := await events.get(), TranscriptReceived):
                        pass
                    spans.append(Span(start, end, event.text))
    audio_input.close()
    return spans
