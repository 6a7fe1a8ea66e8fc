"""What every simulated call has, whatever its protocol: the caller's audio, and a timeline of the agent's playback."""

import asyncio
import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import attrgetter
from time import monotonic
from typing import Literal, NamedTuple, Self

from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, SILENCE, decode
from offhook.codecs.trim import VOICED_RMS

FRAME_S = FRAME_BYTES / SAMPLE_RATE
END_OF_REPLY_S = 1.0

type EventKind = Literal["audio", "clear", "playing", "audible", "quiet", "dropped", "closed"]
"""audio, clear: that message arrived. playing, quiet: playback started or stopped. audible: playback's first voiced
frame since it started or was cleared. dropped: a stream closed. closed: the call ended."""


class TimelineEvent(NamedTuple):
    at_s: float
    kind: EventKind
    duration_s: float = 0
    """The duration of the received audio, for an `audio` event."""


def slice_timeline(
    timeline: Sequence[TimelineEvent], start_s: float, end_s: float = math.inf
) -> Sequence[TimelineEvent]:
    start, end = (bisect_left(timeline, at_s, key=attrgetter("at_s")) for at_s in (start_s, end_s))
    return timeline[start:end]


class BaseCall(ABC):
    """An async context manager that places the call, and hangs up on exit. Times count from the start of its audio."""

    _started_at: float

    def __init__(self) -> None:
        self.timeline: list[TimelineEvent] = []
        self.sent_audio = bytearray()
        self.played_audio = bytearray()
        """Mu-law, sample-aligned with `sent_audio`."""
        self.received_bytes = 0
        self.is_playing = False
        self.closed_s: float | None = None
        """When the gateway ended the call."""
        self._send_buffer = bytearray()
        self._is_audible = False
        self._timeline_changed = asyncio.Event()

    @abstractmethod
    async def __aenter__(self) -> Self: ...

    @abstractmethod
    async def __aexit__(self, *_: object) -> None: ...

    @property
    @abstractmethod
    def id(self) -> str:
        """The gateway's id for the call."""

    @property
    def now(self) -> float:
        return monotonic() - self._started_at

    def describe_drop(self) -> str | None:
        """Return a message if the protocol shows that the gateway ended the call abnormally."""
        return None

    def send_audio(self, mulaw: bytes) -> float:
        """Queue `mulaw` as the caller's audio, and return the time of its first sample."""
        self._send_buffer += mulaw
        return (len(self.sent_audio) + len(self._send_buffer) - len(mulaw)) / SAMPLE_RATE

    def get_event_times(self, kind: EventKind, after: float = 0) -> list[float]:
        return [event.at_s for event in slice_timeline(self.timeline, after) if event.kind == kind]

    async def wait_for(self, kind: EventKind, after: float = 0, timeout_s: float | None = 30) -> float:
        """Return the time of the first `kind` event at or after `after`, or raise TimeoutError."""
        return await self.wait_for_any([kind], after, timeout_s)

    async def wait_for_any(self, kinds: Collection[EventKind], after: float, timeout_s: float | None) -> float:
        async with asyncio.timeout(timeout_s):
            while not (times := [event.at_s for event in slice_timeline(self.timeline, after) if event.kind in kinds]):
                if self.timeline:  # Avoid rescanning a long call's timeline on every event.
                    after = max(after, self.timeline[-1].at_s)
                self._timeline_changed.clear()
                await self._timeline_changed.wait()
        return times[0]

    async def wait_for_reply_end(self) -> None:
        """Return once playback has stopped for END_OF_REPLY_S, which is longer than a pause within a reply."""
        with suppress(TimeoutError):
            while True:
                if self.is_playing:
                    await self.wait_for("quiet", after=self.now, timeout_s=None)
                await self.wait_for("playing", after=self.now, timeout_s=END_OF_REPLY_S)

    async def _capture_frame(self) -> bytes:
        """Return the caller's next frame at the time of its last sample. Pacing by sample count prevents drift."""
        await asyncio.sleep(len(self.sent_audio) / SAMPLE_RATE + FRAME_S - self.now)
        self.sent_audio += (frame := pop_frame(self._send_buffer).ljust(FRAME_BYTES, SILENCE))
        return frame

    def _update_playback(self, frame: bytes) -> None:
        """Record the events that playing `frame` causes. It is empty if playback has stopped."""
        if bool(frame) != self.is_playing:
            self.is_playing = bool(frame)
            self._record_event("playing" if frame else "quiet")
            self._is_audible = False
        if frame and not self._is_audible and float(decode(frame).std()) >= VOICED_RMS:
            self._is_audible = True
            self._record_event("audible")

    def _record_close(self) -> None:
        self.is_playing = False
        self.closed_s = self.now
        self._record_event("closed")

    def _record_event(self, kind: EventKind, duration_s: float = 0) -> None:
        self.timeline.append(TimelineEvent(self.now, kind, duration_s))
        self._timeline_changed.set()


def pop_frame(buffer: bytearray) -> bytes:
    frame = bytes(buffer[:FRAME_BYTES])
    del buffer[:FRAME_BYTES]
    return frame
