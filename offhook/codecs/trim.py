"""Trims the leading silence that speech models generate."""

import numpy as np

from offhook.codecs import NO_SAMPLES
from offhook.synthesis import Pcm, StreamFilter

WINDOW_S = 0.005
LEAD_IN_S = 0.001
VOICED_RMS = 10 ** (-45 / 20)
UNVOICED_RMS = 10 ** (-60 / 20)
MAX_UNVOICED_WINDOWS = 30  # A longer low-level sound is background noise rather than a consonant.


class SilenceTrimmer(StreamFilter[Pcm, Pcm]):
    """Starts its output `LEAD_IN_S` before the first sound.

    An unvoiced consonant is much quieter than the following vowel, so the trimmer waits for a voiced window and then
    includes the unvoiced windows that precede it.
    """

    def __init__(self, sample_rate: int) -> None:
        self._window = round(WINDOW_S * sample_rate)
        self._lead_in = round(LEAD_IN_S * sample_rate)
        self._buffer = NO_SAMPLES
        self._started = False

    def push(self, pcm: Pcm) -> Pcm:
        if self._started:
            return pcm
        buffer = np.concatenate([self._buffer, pcm])
        windows = buffer[: len(buffer) - len(buffer) % self._window].reshape(-1, self._window)
        rms = windows.std(axis=1)  # Excludes any DC offset, which is inaudible.
        voiced = np.flatnonzero(rms >= VOICED_RMS)
        onset = voiced[0] if len(voiced) else len(rms)
        silent = np.flatnonzero(rms[:onset] < UNVOICED_RMS)
        start = max(silent[-1] if len(silent) else 0, onset - MAX_UNVOICED_WINDOWS)
        kept = buffer[start * self._window :]
        self._started = len(voiced) > 0
        self._buffer = NO_SAMPLES if self._started else kept
        if not self._started:
            return NO_SAMPLES
        if rms[start] < UNVOICED_RMS:  # The sound begins in this window or the next.
            # The median. The first call of np.median imports numpy.ma, which would stall the engine for 80 ms.
            offset = np.sort(windows[start])[self._window // 2]
            first = np.argmax(np.abs(kept - offset) >= UNVOICED_RMS)
            return kept[max(0, first - self._lead_in) :]
        return kept

    def flush(self) -> Pcm:
        """Discard the buffer, which contains no voiced window."""
        return NO_SAMPLES
