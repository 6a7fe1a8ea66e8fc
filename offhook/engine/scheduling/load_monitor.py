"""Detects overload from measured speed. The warm-up times only the device, but under load the host can be slower."""

from offhook.engine.backend import Capacity, StepStage

# Measurement.
DURATION_RISE_SMOOTHING = 0.6
DURATION_FALL_SMOOTHING = 0.2
MIN_WINDOW_S = 0.2
WINDOW_TURNAROUNDS = 8
MAX_SAMPLE_TURNAROUNDS = 4  # One stall, such as a paused process, does not predict the next step's duration.
MIN_SAMPLE_LIMIT_S = 0.02

# With few requests, a delay has another cause, and a refusal would not shorten it.
MIN_BUSY_COUNT = 2
MAX_BUSY_COUNT = 16

MAX_START_DELAY_S = 0.1
MAX_START_DELAY_TURNAROUNDS = 4  # For backends whose steps are long.
MAX_DELIVERY_LAG_S = 0.03  # A new listener has only one chunk of 80 ms buffered.
SATURATED_SPEED = 3  # Above this multiple of real time per request, larger batches will still raise the throughput.
THROUGHPUT_HEADROOM = 1.5

PREBUFFER_PER_STEP_DELAY = 10  # A new request needs several turnarounds to build its lead.
PREBUFFER_PER_DELIVERY_LAG = 4
MAX_PREBUFFER_S = 0.5


class LoadMonitor:
    def __init__(self, capacity: Capacity) -> None:
        self.turnaround_s = capacity.turnaround_s
        """The measured time for one step of every stage, or the warm-up's figure if that is longer."""
        self._warm_up_turnaround_s = capacity.turnaround_s
        self._busy_count = min(max(MIN_BUSY_COUNT, capacity.stream_count // 2), MAX_BUSY_COUNT)
        self._max_start_delay_s = max(MAX_START_DELAY_S, MAX_START_DELAY_TURNAROUNDS * capacity.turnaround_s)
        self._window_s = max(MIN_WINDOW_S, WINDOW_TURNAROUNDS * capacity.turnaround_s)
        self._durations_s = dict.fromkeys(StepStage, 0.0)
        self._running_step: tuple[StepStage, int, float] | None = None
        # Exponentially weighted sums: the time in steps, and the audio played and produced during that time.
        self._busy_s = self._played_s = self._produced_s = 0.0

    def is_overloaded(self, active_count: int, start_delay_s: float, delivery_lag_s: float) -> bool:
        """Whether one more request would risk underruns for the `active_count` requests that hold slots.

        Playing requests run before new ones, so `start_delay_s` grows before any listener has an underrun.
        """
        if delivery_lag_s > MAX_DELIVERY_LAG_S:
            return True
        if active_count <= self._busy_count:
            return False
        is_saturated = self._produced_s < SATURATED_SPEED * self._played_s
        exceeds_throughput = is_saturated and THROUGHPUT_HEADROOM * active_count * self._busy_s > self._produced_s
        return exceeds_throughput or start_delay_s > self._max_start_delay_s

    def compute_prebuffer_s(self, active_count: int, delivery_lag_s: float) -> float:
        """Return the audio to buffer before playback starts. On a slow host, a late start replaces an underrun."""
        step_delay_s = self.turnaround_s - self._warm_up_turnaround_s if active_count > self._busy_count else 0
        prebuffer_s = PREBUFFER_PER_STEP_DELAY * step_delay_s + PREBUFFER_PER_DELIVERY_LAG * delivery_lag_s
        return min(prebuffer_s, MAX_PREBUFFER_S)

    def record_audio(self, playback_s: float) -> None:
        self._produced_s += playback_s

    def start_step(self, stage: StepStage, playing_count: int, now: float) -> None:
        self._running_step = stage, playing_count, now

    def finish_step(self, now: float) -> None:
        """Call this just before selecting the next step, so that the time between steps is included."""
        if not self._running_step:
            return
        stage, playing_count, started_at = self._running_step
        self._running_step = None
        duration_s = min(now - started_at, max(MAX_SAMPLE_TURNAROUNDS * self.turnaround_s, MIN_SAMPLE_LIMIT_S))
        change_s = duration_s - self._durations_s[stage]
        self._durations_s[stage] += change_s * (DURATION_RISE_SMOOTHING if change_s > 0 else DURATION_FALL_SMOOTHING)
        self.turnaround_s = max(self._warm_up_turnaround_s, sum(self._durations_s.values()))
        decay = self._window_s / (self._window_s + duration_s)
        self._busy_s = decay * (self._busy_s + duration_s)
        self._played_s = decay * (self._played_s + playing_count * duration_s)
        self._produced_s *= decay
