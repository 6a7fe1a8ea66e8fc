"""Acoustic echo cancellation. The far end is the audio that the gateway plays, and the near end is the caller's."""

from dataclasses import replace
from typing import NamedTuple

from offhook.codecs import mulaw
from offhook.recognition.audio_buffer import AudioBuffer
from offhook.recognition.echo_path import MAX_LAG_SAMPLES, EchoPath, estimate_echo_path
from offhook.synthesis import Pcm

# A short filter can map one vowel to another of the same pitch, but not over a quarter of a second.
ESTIMATION_SAMPLES = 2048
# Jitter shifts the delay after each underrun of the carrier's queue. A shorter window suffices for so small a change.
MAX_SHIFT_SAMPLES = 960
SHIFT_ESTIMATION_SAMPLES = 512
ESTIMATION_INTERVAL_SAMPLES = 4096
MAX_QUEUED_SAMPLES = 20 * mulaw.SAMPLE_RATE  # Bounds memory when the caller's stream stalls.


class Residual(NamedTuple):
    """A near-end window after subtraction of the echo."""

    pcm: Pcm
    has_near_end_speech: bool


class EchoCanceller:
    """Offsets count samples of `near_end`, which arrives at the rate at which the carrier plays the far end."""

    def __init__(self, near_end: AudioBuffer) -> None:
        self._near_end = near_end
        self._far_end = AudioBuffer()
        self._path: EchoPath | None = None
        self._estimation_offset = 0
        self._playback_start_offset = 0

    def add_far_end_audio(self, audio: bytes) -> None:
        if self._far_end.end <= self._near_end.end:
            self._playback_start_offset = self._near_end.end
            self._far_end.end_at(self._playback_start_offset)
        self._far_end.append(audio)
        self._far_end.forget_before(self._far_end.end - MAX_QUEUED_SAMPLES)

    def clear_far_end_audio(self) -> None:
        self._far_end.end_at(min(self._far_end.end, self._near_end.end))

    def forget_before(self, offset: int) -> None:
        """Discard the audio that no window at or after `offset` needs."""
        self._near_end.forget_before(offset - ESTIMATION_SAMPLES)
        self._far_end.forget_before(offset - ESTIMATION_SAMPLES - MAX_LAG_SAMPLES)

    def cancel_echo(self, start: int, end: int, *, would_interrupt: bool) -> Residual | None:
        """Return the residual of the window from `start` to `end`, or None if it contains no echo."""
        if self._far_end.end <= max(0, start - MAX_LAG_SAMPLES):
            return None
        residual = self._subtract_echo(self._path, start, end) if self._path else None
        is_unexplained = residual is None or residual.has_near_end_speech
        if (would_interrupt and is_unexplained) or end >= self._estimation_offset + ESTIMATION_INTERVAL_SAMPLES:
            self._path = self._select_path(start, end)
            self._estimation_offset = end
            return self._subtract_echo(self._path, start, end) if self._path else None
        return residual

    def _select_path(self, start: int, end: int) -> EchoPath | None:
        near_end = mulaw.decode(self._near_end.read(max(0, end - ESTIMATION_SAMPLES), end))
        current = self._path
        estimated = estimate_echo_path(near_end, self._far_end, end)
        if current is None or (estimated and not self._subtract_echo(estimated, start, end).has_near_end_speech):
            return estimated
        is_stale = current.overestimates_echo(near_end, self._far_end, end)
        if is_stale or end < self._playback_start_offset + current.delay + MAX_SHIFT_SAMPLES + ESTIMATION_SAMPLES:
            shifted = estimate_echo_path(near_end[-SHIFT_ESTIMATION_SAMPLES:], self._far_end, end)
            if shifted and abs(shifted.delay - current.delay) <= MAX_SHIFT_SAMPLES:
                return replace(shifted, noise_power=current.noise_power)
        # No path fits during double-talk, so the current one is kept until it predicts an echo that is absent.
        return estimated if is_stale else current

    def _subtract_echo(self, path: EchoPath, start: int, end: int) -> Residual:
        echo = path.predict_echo(self._far_end, 2 * start - end, end)  # The previous window reverberates into this one.
        pcm = mulaw.decode(self._near_end.read(start, end)) - echo[start - end :]
        return Residual(pcm, has_near_end_speech=not path.explains_residual(pcm, echo))
