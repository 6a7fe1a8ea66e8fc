"""Admits requests, and runs a backend's steps for them in the order that the policy selects."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offhook.engine.backend import Backend, Capacity, Chunk, Collect, Generation
from offhook.engine.scheduling.audio_cache import REPLAY, launch_replay
from offhook.engine.scheduling.health_check import HealthCheckRequest
from offhook.engine.scheduling.load_monitor import LoadMonitor
from offhook.engine.scheduling.policy import ScheduledBatch, Wait, select_batch
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.engine.scheduling.run_queue import RunQueues
from offhook.engine.scheduling.slot_allocator import SlotAllocator
from offhook.errors import EngineInterruptedError, OverloadedError
from offhook.synthesis import EngineCounters, EngineLoad, SchedulerConfig, TextSegment

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 1000  # A request that waits for its reader holds no slot, but it does hold some audio.


class _LaunchedStep(NamedTuple):
    requests: list[SynthesisRequest]
    generations: list[Generation | None]
    collect: Collect
    is_pipelined: bool


class Scheduler:
    """Every method runs on one thread. Requests join and leave between steps."""

    def __init__(self, backend: Backend[Any], capacity: Capacity, clock: Callable[[], float]) -> None:
        self.counters = EngineCounters()
        self.config = SchedulerConfig()
        self.slots = SlotAllocator(capacity.stream_count)
        self.batch_size = 0
        self._backend = backend
        self._clock = clock
        self._queues = RunQueues()
        self._monitor = LoadMonitor(capacity)
        self._open_requests: set[SynthesisRequest] = set()
        self._admitted_requests: set[SynthesisRequest] = set()  # Those that have had text to synthesize.
        self._in_flight: deque[_LaunchedStep] = deque()
        self._health_check: HealthCheckRequest | None = None

    @property
    def request_count(self) -> int:
        return len(self._open_requests)

    def get_load(self) -> EngineLoad:
        starting_count = sum(request.underrun_at is None and not request.is_paused for request in self.slots.held)
        return EngineLoad(self.slots.waiting_count + starting_count, self.batch_size, self._backend.gpu_memory_bytes)

    def reserve_slots(self, call_count: int) -> None:
        self.slots.call_count = call_count

    def add_request(self, request: SynthesisRequest) -> None:
        self._open_requests.add(request)

    def write_text(self, request: SynthesisRequest, segments: Sequence[TextSegment], last: bool) -> None:
        if request in self._open_requests:
            self.counters.characters += sum(len(segment.text) for segment in segments)
            request.write_text(segments, last=last, now=self._clock())
            self._advance_request(request)

    def flush_text(self, request: SynthesisRequest) -> None:
        request.flush_text(self._clock())
        self._advance_request(request)

    def record_read(self, request: SynthesisRequest, duration_s: float) -> None:
        """Record that an unpaced reader has consumed `duration_s` of audio."""
        was_blocked = not request.needs_slot
        request.record_read(duration_s, self._clock())
        self._queues.mark_changed([request])
        if was_blocked and request.needs_slot:
            self._advance_request(request)

    def pause_request(self, request: SynthesisRequest) -> None:
        request.is_paused = True
        self._queues.mark_changed([request])

    def resume_request(self, request: SynthesisRequest, buffered_s: float) -> None:
        request.is_paused = False
        request.restart_clock(buffered_s, self._clock())
        self._advance_request(request)

    def cancel_request(self, request: SynthesisRequest) -> None:
        self.counters.cancellations += request in self._open_requests
        self._finish_request(request, None)
        self._allocate_slots()

    def recheck_generations(self) -> None:
        """Query every generation's next step again, after a change inside the backend."""
        self._queues.mark_changed(self.slots.held)

    def step(self) -> ScheduledBatch | Wait:
        """Launch the most urgent batch, and deliver the audio of finished steps. Raise if the engine is broken."""
        self._allocate_slots()
        if self._in_flight and not self._in_flight[-1].is_pipelined:
            self._collect_step()  # With nothing queued behind it, a new request waits for this step alone.
            return Wait(0)
        if (health_check := self._health_check) and health_check.has_result:
            health_check.report_result()
            self._finish_request(health_check, None)
            self._health_check = None
            return Wait(0)
        decision = self._select_batch()
        if isinstance(decision, ScheduledBatch):
            self.batch_size = len(decision.requests)
            self._launch_step(decision)
            if len(self._in_flight) > self._backend.pipeline_depth:
                self._collect_step()
        elif self._in_flight:
            self._collect_step()
            return Wait(0)
        elif not self.slots.held:
            self.batch_size = 0
        return decision

    def _select_batch(self) -> ScheduledBatch | Wait:
        now = self._clock()
        self._monitor.finish_step(now)
        queues = self._queues
        if self._health_check and self._health_check in self.slots.held:
            queues = RunQueues()  # It runs alone, because a bad input in its batch could fail it.
            queues.mark_changed([self._health_check])
        queues.update(now, self.config)
        decision = select_batch(queues, now, self._monitor.turnaround_s, self.config)
        if isinstance(decision, ScheduledBatch):
            self._monitor.start_step(
                decision.step_type.stage, len(queues.calls.playing) + len(queues.yielding.playing), now
            )
        return decision

    def _launch_step(self, batch: ScheduledBatch) -> None:
        generations: list[Any] = [request.generation for request in batch.requests]
        self._queues.mark_changed(batch.requests)
        try:
            is_replay = batch.step_type is REPLAY
            collect = (
                launch_replay(generations) if is_replay else self._backend.launch_step(batch.step_type, generations)
            )
        except Exception as error:
            self._fail_requests(batch.requests, error)
        else:
            self._in_flight.append(_LaunchedStep(batch.requests, generations, collect, batch.is_pipelined))

    def _collect_step(self) -> None:
        requests, generations, collect, _ = self._in_flight.popleft()
        try:
            chunks = collect()
        except Exception as error:
            self._fail_requests(requests, error)
            return
        if chunks:
            self._queues.mark_changed(requests)
        now = self._clock()
        for request, generation, chunk in zip(requests, generations, chunks, strict=False):
            if request.generation is generation:  # Otherwise it ended while the step was running.
                self._deliver_chunk(request, chunk, now)

    def _deliver_chunk(self, request: SynthesisRequest, chunk: Chunk, now: float) -> None:
        self._monitor.record_audio(len(chunk.pcm) / self._backend.sample_rate / request.segment_speed)
        prebuffer_s = 0.0
        if request.underrun_at is None:
            prebuffer_s = self._monitor.compute_prebuffer_s(len(self.slots.held), request.delivery_lag_s)
        try:
            self.counters.underruns += request.deliver_chunk(chunk, now, prebuffer_s)
        except Exception as error:
            self._fail_requests([request], error)
        if chunk.runaway:
            self.counters.runaways += 1
            log.warning("Truncated a generation that did not stop")
        if chunk.last:
            self._advance_request(request)

    def _advance_request(self, request: SynthesisRequest) -> None:
        """Feed the request's text to its generation or, between segments, queue it for the next one."""
        if request not in self._open_requests:
            return
        self._queues.mark_changed([request])
        if not request.generation:
            request.apply_directives(self._clock())
        if request.generation:
            try:
                request.feed_generation()
            except Exception as error:
                self._fail_requests([request], error)
        elif request.is_finished:
            self._finish_request(request, None)
        elif not self.slots.is_waiting(request):
            self.slots.release(request)
            if request.needs_slot:
                self._admit_request(request)
        self._allocate_slots()

    def _admit_request(self, request: SynthesisRequest) -> None:
        if request.yields_to_calls and not request.segment_count and (reason := self._get_refusal_reason(request)):
            self.counters.refusals += 1
            self._finish_request(request, OverloadedError(reason))
        else:
            self._admitted_requests.add(request)
            self.slots.enqueue(request)

    def _get_refusal_reason(self, request: SynthesisRequest) -> str | None:
        start_delay_s = self._queues.yielding.get_start_delay(self._clock())
        is_overloaded = self._monitor.is_overloaded(len(self.slots.held), start_delay_s, request.delivery_lag_s)
        if is_overloaded or not self.slots.can_admit_yielding:
            return "The engine is busy with other speech and with live calls."
        if len(self._admitted_requests) >= MAX_OPEN_REQUESTS:
            return f"The engine has {MAX_OPEN_REQUESTS} streams open, which is its limit."
        return None

    def _allocate_slots(self) -> None:
        while request := self.slots.allocate():
            self._queues.mark_changed([request])
            try:
                if not request.begin_segment(self.slots.held[request]):
                    self.slots.release(request)
            except Exception as error:
                self._fail_requests([request], error)

    def _finish_request(self, request: SynthesisRequest, error: Exception | None) -> None:
        if request in self._open_requests:
            self._remove_request(request)
            request.sink(error)

    def _remove_request(self, request: SynthesisRequest) -> None:
        self._open_requests.remove(request)
        self._admitted_requests.discard(request)
        self.slots.release(request)
        request.generation = None
        self._queues.mark_changed([request])

    def _fail_requests(self, requests: list[SynthesisRequest], error: Exception) -> None:
        """End `requests`, and no others, and start a health check."""
        log.error("An engine step failed", exc_info=error)
        if len(requests) > 1:
            error = EngineInterruptedError(f"A step failed: {error}")
        if not self._health_check:
            self._health_check = HealthCheckRequest(self._backend, self._clock())
            self.add_request(self._health_check)
            self.slots.enqueue(self._health_check)
        for request in self._open_requests.intersection(requests):
            if request is self._health_check:
                self._finish_request(request, error)
            else:
                self._remove_request(request)
                self._health_check.deferred_errors.append((request, error))
