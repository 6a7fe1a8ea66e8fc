"""Allocates the backend's slots. A request holds a slot for one segment, and none between segments."""

import math

from offhook.engine.scheduling.request import SynthesisRequest

RESERVED_FRACTION = 0.1  # Reserved for calls that have not arrived yet.
MAX_QUEUE_LENGTH = 4  # A few slots are sometimes all in use by chance, and a short wait is better than a refusal.


class SlotAllocator:
    def __init__(self, slot_count: int) -> None:
        self.held: dict[SynthesisRequest, int] = {}
        self.call_count = 0
        """Each live call has a slot reserved, whether or not it is speaking."""
        self._free_slots = list(range(slot_count))
        self._shared_count = slot_count - min(slot_count - 1, math.ceil(RESERVED_FRACTION * slot_count))
        self._yielding_count = 0  # The slots held by requests that yield to calls.
        # Ordered sets, by arrival.
        self._waiting_calls: dict[SynthesisRequest, None] = {}
        self._waiting_yielding: dict[SynthesisRequest, None] = {}

    @property
    def waiting_count(self) -> int:
        return len(self._waiting_calls) + len(self._waiting_yielding)

    @property
    def can_admit_yielding(self) -> bool:
        """Whether a new request that yields to calls could start now, or after a short wait."""
        quota = self._yielding_quota
        return self._yielding_count + self.waiting_count < quota + min(MAX_QUEUE_LENGTH, quota // 2)

    @property
    def _yielding_quota(self) -> int:
        return self._shared_count - max(self.call_count, len(self.held) - self._yielding_count)

    def is_waiting(self, request: SynthesisRequest) -> bool:
        return request in self._get_queue(request)

    def enqueue(self, request: SynthesisRequest) -> None:
        self._get_queue(request)[request] = None

    def release(self, request: SynthesisRequest) -> None:
        self._get_queue(request).pop(request, None)
        if request in self.held:
            self._free_slots.append(self.held.pop(request))
            self._yielding_count -= request.yields_to_calls

    def allocate(self) -> SynthesisRequest | None:
        """Assign a free slot to the most urgent waiting request: calls first, and then by deadline."""
        if not (self._free_slots and (queue := self._waiting_calls or self._waiting_yielding)):
            return None
        # However many calls there are, admitted requests share at least one slot, so that they finish.
        if queue is self._waiting_yielding and self._yielding_count >= max(1, self._yielding_quota):
            return None
        request = min(queue, key=_get_deadline)
        del queue[request]
        self.held[request] = self._free_slots.pop()
        self._yielding_count += request.yields_to_calls
        return request

    def _get_queue(self, request: SynthesisRequest) -> dict[SynthesisRequest, None]:
        return self._waiting_yielding if request.yields_to_calls else self._waiting_calls


def _get_deadline(request: SynthesisRequest) -> float:
    """A call's new reply waits for those that are playing, because a late start is better than an underrun."""
    if request.underrun_at is None:
        return request.requested_at if request.yields_to_calls else math.inf
    return request.underrun_at
