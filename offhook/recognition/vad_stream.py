"""One call's input to the voice detector: the caller's recent audio, and where speech starts and stops in it."""

import audioop
from collections.abc import Callable
from time import monotonic

import numpy as np

from offhook.call.events import SpeechStarted, SpeechStopped
from offhook.codecs import mulaw
from offhook.recognition.activity import QUIET_PROBABILITY, ActivityChange, ActivityTracker, HangoverGate
from offhook.recognition.audio_buffer import AudioBuffer
from offhook.recognition.echo import EchoCanceller
from offhook.recognition.vad_model import CONTEXT_SAMPLES, STATE_SIZE, WINDOW_SAMPLES

MAX_BACKLOG_SAMPLES = 10 * mulaw.SAMPLE_RATE
MAX_RECORDING_SAMPLES = 30 * mulaw.SAMPLE_RATE
TRIM_INTERVAL_SAMPLES = mulaw.SAMPLE_RATE // 2
# Silero is late for a soft onset, such as the "s" of "six", and early for a soft ending.
PADDING_BEFORE = 10 * WINDOW_SAMPLES
PADDING_AFTER = 6 * WINDOW_SAMPLES

type ActivityCallback = Callable[[SpeechStarted | SpeechStopped], None]


class VadStream:
    """Offsets count samples from the start of the caller's stream."""

    def __init__(self, on_activity: ActivityCallback) -> None:
        self.silero_state = np.zeros(STATE_SIZE, np.float32).tobytes()
        self.received_at = 0.0
        self._on_activity = on_activity
        self._near_end = AudioBuffer()
        self._echo_cancelled = AudioBuffer()
        self._canceller = EchoCanceller(self._near_end)
        self._gate = HangoverGate()
        self._tracker = ActivityTracker()
        self._processed_offset = 0
        self._next_trim_offset = 0

    @property
    def sample_count(self) -> int:
        return self._near_end.end

    @property
    def has_window(self) -> bool:
        return self._processed_offset + WINDOW_SAMPLES <= self._near_end.end

    @property
    def is_due(self) -> bool:
        """Whether the unprocessed windows could confirm a start or a stop. Otherwise, deferring them delays nothing."""
        return self._processed_offset + self._tracker.min_windows_to_change * WINDOW_SAMPLES <= self._near_end.end

    def add_far_end_audio(self, audio: bytes) -> None:
        """Record that `audio` was appended to the carrier's playback queue."""
        self._canceller.add_far_end_audio(audio)

    def clear_far_end_audio(self) -> None:
        """Record that the carrier's playback queue was cleared."""
        self._canceller.clear_far_end_audio()

    def read_recording(self, start: int, end: int | None = None) -> bytes:
        """Return the echo-cancelled mu-law from `start` to `end`, with padding. Only the last 30 s are available."""
        buffer = self._echo_cancelled
        end = buffer.end if end is None else min(buffer.end, end + PADDING_AFTER)
        return buffer.read(max(buffer.start, buffer.end - MAX_RECORDING_SAMPLES, start - PADDING_BEFORE), end)

    def append_audio(self, audio: bytes) -> None:
        self._near_end.append(audio)
        self._echo_cancelled.append(audio)
        self.received_at = monotonic()
        end = self._near_end.end
        if end >= self._next_trim_offset:  # Not for every frame, because a node receives 10,000 of them per second.
            self._next_trim_offset = end + TRIM_INTERVAL_SAMPLES
            self._processed_offset = max(self._processed_offset, end - MAX_BACKLOG_SAMPLES)
            self._canceller.forget_before(self._processed_offset)
            self._echo_cancelled.forget_before(end - MAX_RECORDING_SAMPLES)

    def peek_window(self) -> bytes:
        """Return the next window, preceded by its context."""
        return self._near_end.read(self._processed_offset - CONTEXT_SAMPLES, self._processed_offset + WINDOW_SAMPLES)

    def consume_window(self, speech_probability: float) -> None:
        self._processed_offset += WINDOW_SAMPLES
        if speech_probability < QUIET_PROBABILITY:
            self._gate.reset()
        elif self._cancel_echo() or self._gate.is_hangover(self._measure_rms()):
            speech_probability = 0
        self._report_change(self._tracker.update(speech_probability))

    def stop_speech(self) -> None:
        """Report any speech as stopped, without waiting for silent audio."""
        self._report_change(self._tracker.stop_speech())

    def _report_change(self, change: ActivityChange | None) -> None:
        if change:
            offset = self._processed_offset - change.windows_ago * WINDOW_SAMPLES
            ago_s = monotonic() - self.received_at + (self._near_end.end - offset) / mulaw.SAMPLE_RATE
            self._on_activity(change.event_type(offset, ago_s))

    def _measure_rms(self) -> int:
        """Return the level of the window that was just consumed, without its echo."""
        window = self._echo_cancelled.read(self._processed_offset - WINDOW_SAMPLES, self._processed_offset)
        return int(audioop.rms(audioop.ulaw2lin(window, 2), 2))

    def _cancel_echo(self) -> bool:
        """Subtract the echo from the window that was just consumed. Return whether it contained only echo."""
        start = self._processed_offset - WINDOW_SAMPLES
        residual = self._canceller.cancel_echo(
            start, self._processed_offset, would_interrupt=not self._tracker.is_speaking
        )
        if residual is None:
            return False
        self._echo_cancelled.overwrite(start, mulaw.encode(residual.pcm))
        return not residual.has_near_end_speech
