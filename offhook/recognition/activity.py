"""Converts the speech probability of each 32 ms window into the starts and stops of speech."""

from collections import deque
from typing import NamedTuple

from offhook.call.events import SpeechStarted, SpeechStopped

SPEECH_PROBABILITY = 0.5
QUIET_PROBABILITY = 0.35  # A window between the two thresholds neither extends speech nor ends it.
WINDOWS_TO_START = 2
WINDOWS_TO_STOP = 4
MAX_UNCERTAIN_WINDOWS = 60  # A hum can stay between the thresholds indefinitely.
# Recognizers take at most 30 s. So after 10 s of speech any dip counts as a pause, and after 20 s one is forced.
LONG_SPEECH_WINDOWS = 312
MAX_SPEECH_WINDOWS = 625
HANGOVER_WINDOWS = 16
HANGOVER_GAIN = 10 ** (-30 / 20)


class ActivityChange(NamedTuple):
    event_type: type[SpeechStarted | SpeechStopped]
    windows_ago: int


class HangoverGate:
    """Silero's probability stays high for up to 300 ms after speech ends. The drop in level shows the end sooner."""

    def __init__(self) -> None:
        self._levels = deque[float](maxlen=HANGOVER_WINDOWS)

    def is_hangover(self, rms: float) -> bool:
        """Return whether a window that Silero takes for speech is far quieter than those just before it."""
        self._levels.append(rms)
        return rms < HANGOVER_GAIN * max(self._levels)

    def reset(self) -> None:
        self._levels.clear()


class ActivityTracker:
    def __init__(self) -> None:
        self.is_speaking = False
        self._consecutive_speech_windows = 0
        self._quiet_windows = 0
        self._windows_since_speech = 0
        self._windows_since_start = 0

    @property
    def min_windows_to_change(self) -> int:
        """The fewest further windows with which `update` could return a change."""
        if not self.is_speaking:
            return WINDOWS_TO_START - self._consecutive_speech_windows
        return min(
            WINDOWS_TO_STOP - self._quiet_windows,
            MAX_UNCERTAIN_WINDOWS - self._windows_since_speech,
            max(1, LONG_SPEECH_WINDOWS + 1 - self._windows_since_start),
        )

    def update(self, probability: float) -> ActivityChange | None:
        """Return the change that the next window's `probability` confirms, if any."""
        self._windows_since_start += 1
        if probability >= SPEECH_PROBABILITY:
            self._consecutive_speech_windows += 1
            self._quiet_windows = self._windows_since_speech = 0
        else:
            self._consecutive_speech_windows = 0
            self._quiet_windows += probability < QUIET_PROBABILITY
            self._windows_since_speech += 1
        if self.is_speaking:
            return self.stop_speech() if self._has_paused else None
        if self._consecutive_speech_windows < WINDOWS_TO_START:
            return None
        self.is_speaking = True
        self._windows_since_start = 0
        return ActivityChange(SpeechStarted, WINDOWS_TO_START)

    def stop_speech(self) -> ActivityChange | None:
        if not self.is_speaking:
            return None
        self.is_speaking = False
        self._consecutive_speech_windows = 0
        return ActivityChange(SpeechStopped, self._windows_since_speech)

    @property
    def _has_paused(self) -> bool:
        windows_to_stop = 1 if self._windows_since_start > LONG_SPEECH_WINDOWS else WINDOWS_TO_STOP
        return (
            self._quiet_windows >= windows_to_stop
            or self._windows_since_speech >= MAX_UNCERTAIN_WINDOWS
            or self._windows_since_start >= MAX_SPEECH_WINDOWS
        )
