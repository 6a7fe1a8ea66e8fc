"""Assigns offsets to the caller's frames, which arrive with jitter, in bursts, or with gaps (silence suppression)."""

from typing import NamedTuple

from offhook.gateway.recordings.audio import convert_to_samples

MIN_GAP_SAMPLES = convert_to_samples(0.2)  # A frame that is less late than this continues the previous frame.
MAX_LEAD_SAMPLES = convert_to_samples(5)  # Audio that is further ahead of real time is discarded.


class AudioRun(NamedTuple):
    """Contiguous audio."""

    start: int
    mulaw: bytearray


class JitterBuffer:
    def __init__(self, start: int) -> None:
        self.byte_count = 0
        self._frames: list[tuple[bytes, int]] = []
        self._end = start

    def push_frame(self, mulaw: bytes, arrival_offset: int) -> None:
        if mulaw:
            self._frames.append((mulaw, arrival_offset))
            self.byte_count += len(mulaw)

    def pop_runs(self, until: int) -> list[AudioRun]:
        """Remove the frames that had arrived by offset `until`."""
        # A frame ended before it arrived, and before its successor started. This places a burst back in its stall.
        latest_starts = []
        latest_start = self._frames[-1][1] if self._frames else 0
        for mulaw, arrival_offset in reversed(self._frames):
            latest_start = min(latest_start, arrival_offset) - len(mulaw)
            latest_starts.append(latest_start)
        runs = [AudioRun(self._end, bytearray())]
        frame_count = 0
        for (mulaw, arrival_offset), latest_start in zip(self._frames, reversed(latest_starts), strict=True):
            if arrival_offset > until:
                break
            frame_count += 1
            self.byte_count -= len(mulaw)
            if latest_start >= self._end + MIN_GAP_SAMPLES:
                self._end = latest_start
                runs.append(AudioRun(latest_start, bytearray()))
            if self._end <= arrival_offset + MAX_LEAD_SAMPLES:
                runs[-1].mulaw.extend(mulaw)
                self._end += len(mulaw)
        del self._frames[:frame_count]
        return [run for run in runs if run.mulaw]
