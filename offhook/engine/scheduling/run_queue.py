"""Indexes runnable requests by deadline and by next step, so that selecting a batch does not visit the others."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from offhook.engine.backend import StepStage, StepType
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.synthesis import SchedulerConfig

# A paced request triggers a step below the first lead, and joins other requests' steps up to the second.
# The gap between the two is what gathers requests into large batches.
REFILL_LEAD_S = 1.0
MAX_LEAD_S = 2.0
REFRESH_INTERVAL_S = 0.04  # A request's next step depends on its lead, which shrinks with time.

_AUDIO = StepStage.AUDIO  # An enum member lookup is slow.


class RunQueue:
    """The runnable requests of one priority class."""

    def __init__(self) -> None:
        self.starting: dict[SynthesisRequest, StepType] = {}
        """The next step of each request that has no audio yet, oldest first."""
        self.playing: list[SynthesisRequest] = []
        """The other requests, by deadline."""
        self.deadlines: dict[SynthesisRequest, float] = {}
        self.next_steps: dict[SynthesisRequest, tuple[StepType, ...]] = {}
        """The steps that each playing request can join. The first is the one that it would trigger."""
        self.candidates: dict[StepType, dict[SynthesisRequest, None]] = defaultdict(dict)
        """The inverse of `next_steps`."""
        self.unpaced_count = 0
        self._starting_since: dict[SynthesisRequest, float] = {}

    def get_start_delay(self, now: float) -> float:
        """Return how long the oldest starting request has been runnable."""
        return now - next(iter(self._starting_since.values()), now)

    def list_starting(self, step_type: StepType, limit: int) -> list[SynthesisRequest]:
        return list(islice((request for request, step in self.starting.items() if step is step_type), limit))

    def list_playing(self, step_type: StepType, limit: int) -> list[SynthesisRequest]:
        """Return up to `limit` playing requests that can join `step_type`, preferring early deadlines."""
        candidates = self.candidates[step_type]
        if len(candidates) <= limit:
            return list(candidates)
        return sorted(candidates, key=self.deadlines.__getitem__)[:limit]

    def put_starting(self, request: SynthesisRequest, step_type: StepType, now: float) -> None:
        if request not in self.starting:
            self.remove(request)
            self._starting_since[request] = now
        self.starting[request] = step_type

    def put_playing(self, request: SynthesisRequest, deadline: float, next_steps: tuple[StepType, ...]) -> None:
        if self.deadlines.get(request) != deadline:
            self.remove(request)
            self.deadlines[request] = deadline
            insort(self.playing, request, key=self.deadlines.__getitem__)
            self.unpaced_count += not request.paced
        if (previous_steps := self.next_steps.get(request, ())) != next_steps:
            for step_type in previous_steps:
                del self.candidates[step_type][request]
            for step_type in next_steps:
                self.candidates[step_type][request] = None
            self.next_steps[request] = next_steps

    def remove(self, request: SynthesisRequest) -> None:
        if request in self.deadlines:
            first_index = bisect_left(self.playing, self.deadlines[request], key=self.deadlines.__getitem__)
            del self.playing[self.playing.index(request, first_index)]
            del self.deadlines[request]
            for step_type in self.next_steps.pop(request):
                del self.candidates[step_type][request]
            self.unpaced_count -= not request.paced
        elif request in self.starting:
            del self.starting[request], self._starting_since[request]


class RunQueues:
    """One queue for calls, and one for the requests that yield to them.

    A request that is paused, or that waits for text, is in neither. It costs nothing until it is marked as changed.
    """

    def __init__(self) -> None:
        self.calls = RunQueue()
        self.yielding = RunQueue()
        self.wake_at = math.inf
        """When to reconsider the requests that have reached MAX_LEAD_S."""
        self._throttled: dict[SynthesisRequest, None] = {}
        self._changed: list[SynthesisRequest] = []
        self._refresh_at = -math.inf

    def mark_changed(self, requests: Iterable[SynthesisRequest]) -> None:
        self._changed += requests

    def update(self, now: float, config: SchedulerConfig) -> None:
        """Index the changed requests. Every REFRESH_INTERVAL_S, also index the playing ones again."""
        changed = self._changed
        if now >= min(self._refresh_at, self.wake_at):
            changed += [*self.calls.playing, *self.yielding.playing, *self._throttled]
            self._refresh_at = now + REFRESH_INTERVAL_S
            self.wake_at = math.inf
        self._changed = []
        max_chunk_s = config.max_chunk_ms / 1000
        for request in dict.fromkeys(changed):
            queue = self.yielding if request.yields_to_calls else self.calls
            self._throttled.pop(request, None)
            if request.is_paused or (generation := request.generation) is None:
                queue.remove(request)
            elif (underrun_at := request.underrun_at) is None:
                if step_type := generation.get_next_step(config.first_chunk_ms / 1000):
                    queue.put_starting(request, step_type, now)
                else:
                    queue.remove(request)
            elif (lead_s := underrun_at - now) >= MAX_LEAD_S and request.paced:
                queue.remove(request)
                self._throttled[request] = None
                self.wake_at = min(self.wake_at, underrun_at - (MAX_LEAD_S + REFILL_LEAD_S) / 2)
            # Chunks grow with the lead: large ones are cheaper, and small ones arrive sooner.
            elif step_type := generation.get_next_step(lead_s / 2 if lead_s < 2 * max_chunk_s else max_chunk_s):
                next_steps: tuple[StepType, ...] = (step_type,)
                # While it waits to decode a small chunk, it can extend that chunk in a step that runs anyway.
                if step_type.stage is _AUDIO:
                    extension = generation.get_next_step(max_chunk_s)
                    if extension and extension.stage is not _AUDIO:
                        next_steps += (extension,)
                queue.put_playing(request, underrun_at - request.margin_s, next_steps)
            else:
                queue.remove(request)
