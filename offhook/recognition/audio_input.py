"""One call's recognition: caller audio in, and SpeechStarted, SpeechStopped and TranscriptReceived events out."""

import asyncio
from collections.abc import Callable
from time import monotonic

from structlog.typing import FilteringBoundLogger

from offhook.call.events import FromRecognition, SpeechStarted, SpeechStopped, TranscriptMode
from offhook.recognition.utterance import TranscribeFunction, UtteranceRecognizer
from offhook.recognition.vad import VoiceDetector

# A carrier with silence suppression sends no frames between words, so missing audio counts as silence.
MISSING_AUDIO_S = 0.25


class AudioInput:
    def __init__(
        self,
        detector: VoiceDetector,
        transcribe: TranscribeFunction | None,
        on_event: Callable[[FromRecognition], None],
        log: FilteringBoundLogger,
    ) -> None:
        """If `transcribe` is None, no TranscriptReceived is emitted."""
        self._detector = detector
        self._transcribe = transcribe
        self._on_event = on_event
        self._log = log
        self._stream = detector.open(self._handle_activity)
        self._mode = TranscriptMode.NONE
        self._utterance: UtteranceRecognizer | None = None
        self._missing_audio_timer: asyncio.TimerHandle | None = None

    def push_audio(self, mulaw: bytes) -> None:
        self._detector.push_audio(self._stream, mulaw)
        if self._mode is TranscriptMode.PARTIAL and self._utterance:
            self._utterance.poll_partial()

    def add_far_end_audio(self, mulaw: bytes) -> None:
        """Give the echo canceller the audio that was sent to the carrier."""
        self._stream.add_far_end_audio(mulaw)

    def clear_far_end_audio(self) -> None:
        self._stream.clear_far_end_audio()

    def set_transcript_mode(self, mode: TranscriptMode) -> None:
        """NONE ends the utterance, so that the next transcript starts with the next SpeechStarted."""
        self._mode = mode
        if mode is TranscriptMode.NONE and self._utterance:
            self._utterance.cancel()
            self._utterance = None

    def close(self) -> None:
        self._detector.close(self._stream)
        self.set_transcript_mode(TranscriptMode.NONE)
        self._cancel_timer()

    def _handle_activity(self, event: SpeechStarted | SpeechStopped) -> None:
        self._cancel_timer()
        if isinstance(event, SpeechStarted):
            self._schedule_missing_audio_check()
            if self._transcribe:
                self._utterance = self._utterance or UtteranceRecognizer(
                    self._stream, self._transcribe, self._on_event, self._log
                )
                self._utterance.open_span(event.offset)
        elif self._utterance:
            self._utterance.close_span(event.offset)
        self._on_event(event)

    def _schedule_missing_audio_check(self) -> None:
        delay_s = MISSING_AUDIO_S - (0 if self._stream.has_window else monotonic() - self._stream.received_at)
        self._missing_audio_timer = asyncio.get_running_loop().call_later(delay_s, self._check_missing_audio)

    def _check_missing_audio(self) -> None:
        if self._stream.has_window or monotonic() - self._stream.received_at < MISSING_AUDIO_S:
            self._schedule_missing_audio_check()
        else:
            self._stream.stop_speech()

    def _cancel_timer(self) -> None:
        if self._missing_audio_timer:
            self._missing_audio_timer.cancel()
