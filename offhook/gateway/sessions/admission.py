"""Decides whether this node is ready, and whether it or the cluster can accept another call."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.lifecycle import CallLifecycle, CallRefusedError
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.transitions import inherit_dial_request
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.sessions.call_counts import CallCounts
from offhook.gateway.store.heartbeat import NodeHeartbeat
from offhook.gateway.store.reservations import NodeLoad, SlotReservations

log = structlog.get_logger()

EVENT_LOOP_CAPACITY = 200  # Concurrent calls on one core.
EVENT_LOOP_CAPACITY_BESIDE_GPU = 100  # The thread that launches a GPU's steps competes with the loop for the GIL.
WORKER_UTILIZATION = 0.8  # Leaves headroom for imbalance, and for the calls of a worker that is being replaced.


class AdmissionController:
    def __init__(
        self,
        engine: EngineHandle,
        lifecycle: CallLifecycle,
        heartbeat: NodeHeartbeat,
        reservations: SlotReservations,
        call_counts: CallCounts,
    ) -> None:
        self.max_calls = 0
        """The limit for all workers of this node together."""
        self._engine = engine
        self._lifecycle = lifecycle
        self._heartbeat = heartbeat
        self._reservations = reservations
        self._call_counts = call_counts

    def start_admitting(self, max_calls: int | None, transcriber_capacity: int | None, *, has_sip: bool) -> None:
        """Admit up to `max_calls` concurrent calls or, if that is None, as many as the slowest component supports."""
        synthesizer = self._engine.require_loaded().synthesizer
        uses_gpu = synthesizer.get_load().gpu_memory_bytes > 0
        loop_capacity = estimate_loop_capacity(self._call_counts.worker_count, uses_gpu=uses_gpu, has_sip=has_sip)
        capacities = {"engine": synthesizer.capacity, "event_loop": loop_capacity}
        if transcriber_capacity is not None:
            capacities["hearing"] = transcriber_capacity
        self.max_calls = max_calls or min(capacities.values())
        self._heartbeat.get_load = self.get_load
        self._heartbeat.notify_changed()
        log.info("ready", voice=self._engine.default_voice.name, max_calls=self.max_calls, capacities=capacities)

    def stop_admitting(self) -> None:
        """Refuse new calls and speech requests. Those in progress continue."""
        self._engine.is_draining = True
        self._heartbeat.notify_changed()

    def get_unready_cause(self) -> str | None:
        """Return why this node would not answer and record a call, or None. A full node is ready.

        It only reads attributes, so any thread may call it.
        """
        if self._engine.is_draining:
            return "This node is stopping."
        if not self._engine.is_ready:
            return "The engine has stopped." if self._engine.loaded else "The models are loading."
        return self._heartbeat.failure

    def should_forward_requests(self) -> bool:
        """Return whether this node cannot write to Redis, and had peers that may still be able to."""
        return bool(self._heartbeat.failure and self._heartbeat.has_other_nodes)

    def get_load(self) -> NodeLoad:
        return NodeLoad(self._call_counts.node_total, self.max_calls if self._engine.is_ready else 0)

    def get_local_refusal(self) -> Ended | None:
        """Return why this node cannot accept a call, or None if it can."""
        if not self._engine.is_ready:
            return Ended(EndReason.GATEWAY_NOT_READY)
        return Ended(EndReason.GATEWAY_FULL) if self._call_counts.node_total >= self.max_calls else None

    async def get_cluster_refusal(self, call_id: str = "") -> Ended | None:
        """Return why no node can accept the call, or None if one can."""
        if (refusal := self.get_local_refusal()) and not await self._heartbeat.peers_have_capacity():
            return refusal
        return None if await self._reservations.has_slot_for(call_id) else Ended(EndReason.GATEWAY_FULL)

    async def claim_slot(self, call_id: str) -> Ended | None:
        """Return a refusal if the slot that `reserve_slot` took is needed by an outbound call that is ringing."""
        if self._call_counts.node_total > self.max_calls:  # Another worker took the last slot at the same time.
            return Ended(EndReason.GATEWAY_FULL)
        return None if await self._reservations.claim_slot(call_id) else Ended(EndReason.GATEWAY_FULL)

    async def register_call(
        self, config: SessionConfig, answered_by: str | None = None, *, allow_other_nodes: bool = False
    ) -> SessionConfig:
        """Record a ringing call and return the config for its session, or raise CallRefusedError.

        With `allow_other_nodes`, capacity on any node is sufficient.
        """
        caller = config.call_info.from_ or ""
        log.info("call ringing", caller=f"...{caller[-4:]}" if len(caller) > 7 else "...")
        refusal = None
        try:
            state = await self._lifecycle.offer_stream(config, answered_by)
            # The user's app decides what follows a refused stream, and may give other instructions before the stream.
            if not config.relay:
                refusal = None if allow_other_nodes else self.get_local_refusal()
                refusal = refusal or await self.get_cluster_refusal(config.call_id)
        except (RedisError, OffhookError) as error:
            failure = Ended(EndReason.STORE_FAILED, f"The call's record could not be written: {error}")
            self._lifecycle.reject_call_later(config, failure)
            raise CallRefusedError(failure.error) from error
        if refusal and not state.lease.node_id:
            await self._lifecycle.finalize_call(config.call_id, refusal)
            raise CallRefusedError(refusal.reason)
        return inherit_dial_request(config, state)

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Count one call against `max_calls`, and reserve engine capacity for it."""
        self._set_call_count(self._call_counts.own_count + 1)
        try:
            yield
        finally:
            self._set_call_count(self._call_counts.own_count - 1)

    def _set_call_count(self, call_count: int) -> None:
        self._call_counts.own_count = call_count
        if self._call_counts.node_total >= self.max_calls - 1:
            self._heartbeat.notify_changed()
        if self._engine.loaded:
            self._engine.loaded.synthesizer.reserve_slots(call_count)


def estimate_loop_capacity(worker_count: int, *, uses_gpu: bool, has_sip: bool) -> int:
    """Return how many calls the node's event loops can carry. With direct SIP, one of them may get every call."""
    if worker_count == 1:
        return EVENT_LOOP_CAPACITY_BESIDE_GPU if uses_gpu else EVENT_LOOP_CAPACITY
    return EVENT_LOOP_CAPACITY if has_sip else round(worker_count * EVENT_LOOP_CAPACITY * WORKER_UTILIZATION)
