"""Selects the next step and its batch. It is a pure function of the run queues and the time."""

import math
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from typing import NamedTuple

from offhook.engine.backend import StepStage, StepType
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.engine.scheduling.run_queue import REFILL_LEAD_S, RunQueue, RunQueues
from offhook.synthesis import SchedulerConfig

STARTING_GROUP_SIZE = 32  # In a burst, this many requests wait for each other, and get their first audio together.


class Reason(Enum):
    UNDERRUN_RISK = "a listener's buffer is about to empty"
    FIRST_AUDIO = "a request has no audio yet"
    REFILL = "a request's lead is below REFILL_LEAD_S"
    RUN_AHEAD = "nothing is due, and a request is not paced"
    BACKLOG = "a full batch waits to be decoded"


class ScheduledBatch(NamedTuple):
    step_type: StepType
    requests: list[SynthesisRequest]
    reason: Reason

    @property
    def is_pipelined(self) -> bool:
        """Whether to queue the next step behind this one, although a new request then waits for both."""
        return self.reason not in (Reason.REFILL, Reason.RUN_AHEAD) or len(self.requests) == self.step_type.max_batch


class Wait(NamedTuple):
    timeout_s: float


class _Urgency(NamedTuple):
    queue: RunQueue
    min_lead_s: float
    slack_s: float
    """The time that remains if one other step runs, and then every playing request, one batch at a time."""


def select_batch(queues: RunQueues, now: float, turnaround_s: float, config: SchedulerConfig) -> ScheduledBatch | Wait:
    calls = _compute_urgency(queues.calls, now, turnaround_s, config.max_batch)
    yielding = _compute_urgency(queues.yielding, now, turnaround_s, config.max_batch)
    for queue, reason in _iter_due_work(calls, yielding, turnaround_s, config):
        if step_type := _select_step_type(queue, reason):
            requests = _fill_batch(queues, queue, step_type, reason, min(step_type.max_batch, config.max_batch))
            return ScheduledBatch(step_type, requests, reason)
    refill_in_s = min(calls.min_lead_s, yielding.min_lead_s) - REFILL_LEAD_S
    return Wait(min(queues.wake_at - now, refill_in_s, calls.slack_s, yielding.slack_s))


def _compute_urgency(queue: RunQueue, now: float, turnaround_s: float, max_batch: int) -> _Urgency:
    if not queue.playing:
        return _Urgency(queue, math.inf, math.inf)
    first = queue.playing[0]
    batch_leaders = queue.playing[:: min(queue.next_steps[first][0].max_batch, max_batch)]
    start_by = min(queue.deadlines[request] - turns * turnaround_s for turns, request in enumerate(batch_leaders, 2))
    return _Urgency(queue, queue.deadlines[first] + first.margin_s - now, start_by - now)


def _iter_due_work(
    calls: _Urgency, yielding: _Urgency, turnaround_s: float, config: SchedulerConfig
) -> Iterator[tuple[RunQueue, Reason]]:
    """Yield what could run now, the most urgent first."""
    yield from _iter_urgent_work(calls, config)
    # A step that synthesizes a whole sentence can take two turnarounds, and no call may underrun behind it.
    if calls.slack_s <= turnaround_s and (yielding.queue.starting or yielding.queue.playing):
        yield calls.queue, Reason.UNDERRUN_RISK
    # A steady flow of new requests would otherwise postpone a full batch's decoding until it was due.
    if yielding.slack_s > 0 and yielding.queue.starting and config.priority != "first-audio":
        yield yielding.queue, Reason.BACKLOG
    yield from _iter_urgent_work(yielding, config)
    for urgency in (calls, yielding):
        if urgency.min_lead_s <= REFILL_LEAD_S:
            yield urgency.queue, Reason.REFILL
        if urgency.queue.unpaced_count:
            yield urgency.queue, Reason.RUN_AHEAD


def _iter_urgent_work(urgency: _Urgency, config: SchedulerConfig) -> Iterator[tuple[RunQueue, Reason]]:
    queue = urgency.queue
    if config.priority == "first-audio" and queue.starting:
        yield queue, Reason.FIRST_AUDIO
    if urgency.slack_s <= 0:
        yield queue, Reason.UNDERRUN_RISK
    if config.priority == "playback" and urgency.min_lead_s <= REFILL_LEAD_S:
        yield queue, Reason.REFILL
    if queue.starting:
        yield queue, Reason.FIRST_AUDIO


def _select_step_type(queue: RunQueue, reason: Reason) -> StepType | None:
    if reason is Reason.FIRST_AUDIO:  # Audio and prompts go first. Otherwise, the oldest request decides.
        group = dict.fromkeys(islice(queue.starting.values(), STARTING_GROUP_SIZE))
        return max(group, key=lambda step_type: max(step_type.stage, StepStage.SECOND))
    if reason is Reason.UNDERRUN_RISK:
        return queue.next_steps[queue.playing[0]][0]
    if reason is Reason.BACKLOG:
        step_types = [
            step_type
            for step_type, requests in queue.candidates.items()
            if step_type.stage is StepStage.AUDIO and len(requests) >= step_type.max_batch
        ]
    else:
        last_stage = max(step_type.stage for step_type, requests in queue.candidates.items() if requests)
        step_types = [step for step, requests in queue.candidates.items() if requests and step.stage is last_stage]
    if len(step_types) > 1:
        return min(step_types, key=lambda step_type: min(map(queue.deadlines.__getitem__, queue.candidates[step_type])))
    return step_types[0] if step_types else None


def _fill_batch(
    queues: RunQueues, due_queue: RunQueue, step_type: StepType, reason: Reason, limit: int
) -> list[SynthesisRequest]:
    """Take the requests that the step is due for, and then any others that can join it, calls first."""
    sources = [
        due_queue.list_starting if reason is Reason.FIRST_AUDIO else due_queue.list_playing,
        queues.calls.list_starting,
        queues.calls.list_playing,
        queues.yielding.list_starting,
        queues.yielding.list_playing,
    ]
    if reason is Reason.UNDERRUN_RISK:  # Starting more requests now would add to the risk.
        sources.remove(queues.yielding.list_starting)
    batch: list[SynthesisRequest] = []
    for list_requests in dict.fromkeys(sources):
        batch += list_requests(step_type, limit - len(batch))
        if len(batch) == limit:
            break
    return batch
