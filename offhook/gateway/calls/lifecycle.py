"""Applies state transitions to stored calls, outside their sessions. Any node may do so for any call."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import Counter
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls import transitions
from offhook.gateway.calls.end_reasons import END_POLICIES, CallStatus
from offhook.gateway.calls.handoff import HandoffCache
from offhook.gateway.calls.rpc import ClusterRpc, NodeUnreachableError
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.calls.updates import CallUpdate, FinalizeCall, RejectCall, ReportStatus
from offhook.gateway.commands import RevokeLeaseCommand, StreamReconnect
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.idempotency import IdempotencyStore

REVOKE_TIMEOUT_S = 0.7  # The caller hears silence for this long if the owner's whole machine has failed.
# A takeover stops the stream too, which its former owner cannot tell from these.
_STREAM_STOPPED_REASONS = (EndReason.CALLER_HUNG_UP, EndReason.REDIRECTED)


class CallRefusedError(Exception):
    pass


class CallLifecycle:
    def __init__(
        self,
        store: CallStore,
        idempotency_store: IdempotencyStore,
        rpc: ClusterRpc,
        handoff_cache: HandoffCache,
        assign_agent: Callable[[CallRecord], CallRecord],
        ended_calls: Counter,
    ) -> None:
        self._store = store
        self._idempotency_store = idempotency_store
        self._rpc = rpc
        self._handoff_cache = handoff_cache
        self._assign_agent = assign_agent
        self._ended_calls = ended_calls

    async def confirm_dial(self, request_id: str, call_id: str) -> None:
        """Create an outbound call's record.

        A carrier's first report about the call may arrive before its response to the dial request, or instead of it.
        """
        if (entry := await self._idempotency_store.get_entry(request_id)) and entry.state:
            state = entry.state.with_call_id(call_id)
            await self._store.update_call(call_id, lambda stored: None if stored else state)
            await self._idempotency_store.bind_call_id(request_id, call_id)

    async def offer_stream(self, config: SessionConfig, answered_by: str | None) -> CallState:
        """Store `config` for the call's next stream, and create the call's record if it has none."""

        def apply_offer(state: CallState | None) -> CallState | None:
            return transitions.offer_stream(state, config, answered_by) if state else self._create_state(config)

        state = await self._store.update_call(config.call_id, apply_offer)
        assert state
        return state

    async def acquire_lease(self, config: SessionConfig, slot_claim: asyncio.Future[Ended | None]) -> CallState:
        """Make this node the call's owner, or record the refusal that `slot_claim` returns.

        Raise CallRefusedError if the session may not start.
        """

        def acquire_or_refuse(state: CallState) -> CallState:
            if refusal := slot_claim.result():
                return transitions.refuse_session(state, config, refusal)
            return transitions.acquire_lease(state, config, self._rpc.node_id)

        return await self._start_session(config, acquire_or_refuse, slot_claim)

    async def refuse_session(self, config: SessionConfig, refusal: Ended) -> CallState:
        """Record that this node could not accept the call's stream, or raise CallRefusedError."""
        return await self._start_session(config, lambda state: transitions.refuse_session(state, config, refusal))

    def release_lease(self, state: CallState, outcome: Ended) -> CallState:
        """Record the end of this node's session, without waiting for Redis."""
        state = transitions.release_lease(state, outcome)
        self._handoff_cache.add_original(state.config.session_id, outcome.handoff_data)
        self._store.save_state(state)
        if state.is_finalized:
            self._count_ended_call(outcome)
        return state

    async def revoke_lease(
        self, call_id: str, stream_id: str = "", *, caller_hung_up: bool
    ) -> tuple[CallState | None, StreamReconnect | None]:
        """Ask the call's owner, if it has one, to release it. Return the state and the response. Never raises."""
        state = reconnect = None
        await self._store.verify_ownership(call_id, REVOKE_TIMEOUT_S)  # This node may have just been frozen.
        with suppress(RedisError, OffhookError, NodeUnreachableError):
            if (state := await self._store.get_state(call_id)) and (node_id := state.lease.node_id):
                command = RevokeLeaseCommand(caller_hung_up, stream_id)
                reconnect = await self._rpc.send_request(node_id, call_id, command, REVOKE_TIMEOUT_S)
                state = await self._store.get_state(call_id)
        return state, reconnect

    async def release_orphaned_lease(self, call_id: str) -> None:
        """Release the lease of a node that died before the end of its session."""
        with suppress(RedisError):
            await self._store.update_call(call_id, lambda state: state and transitions.release_orphaned_lease(state))

    async def resume_call(self, call_id: str, reason: str | None = None) -> SessionConfig | None:
        """Return the config for another attempt at the call's session, or None if the call has ended."""
        state = await self._store.update_call(call_id, lambda state: state and transitions.resume_call(state, reason))
        return state.config if state and not state.is_finalized else None

    async def finalize_call(self, call_id: str, outcome: Ended, status: CallStatus | None = None) -> CallState | None:
        """End a call from outside its session. A finalized call is unchanged. Never raises."""
        return await self._update_or_defer(FinalizeCall(call_id=call_id, outcome=outcome, status=status))

    async def report_status(self, call_id: str, status: CallStatus, error: str | None = None) -> None:
        """Apply a status that the carrier reported. Never raises."""
        await self._update_or_defer(ReportStatus(call_id=call_id, status=status, error=error))

    async def reject_call(self, config: SessionConfig, failure: Ended) -> None:
        """Record why a call cannot continue, even if an earlier session ended normally."""
        await self._update_or_defer(self._create_rejection(config, failure, replaces_outcome=True))

    def reject_call_later(self, config: SessionConfig, failure: Ended) -> None:
        """Record `failure` once Redis responds, unless the call is finalized or has an owner by then."""
        self._store.update_call_later(self._create_rejection(config, failure, replaces_outcome=False))
        self._count_ended_call(failure)

    def has_unsaved_outcome(self, call_id: str) -> bool:
        """Return whether only this node knows why it ended the call's session."""
        if not (state := self._store.get_local_state(call_id)):
            return False
        reason = state.outcome.reason
        return not END_POLICIES[reason].can_reconnect and reason not in _STREAM_STOPPED_REASONS

    async def restore_handoff_data(self, record: CallRecord) -> CallRecord:
        """Return `record` with its handoff data unmasked, for the user's app. Never raises."""
        return await self._handoff_cache.restore_original(record)

    async def _start_session(
        self,
        config: SessionConfig,
        transition: Callable[[CallState], CallState],
        dependency: asyncio.Future[Ended | None] | None = None,
    ) -> CallState:
        """Apply `transition` if the session in `config` may start. Otherwise raise CallRefusedError."""
        can_start = False

        def apply_if_allowed(state: CallState | None) -> CallState | None:
            nonlocal can_start
            can_start = bool(state and transitions.can_start_session(state, config))
            return transition(state) if state and can_start else None

        try:
            state = await self._store.update_call(config.call_id, apply_if_allowed, dependency)
        except (RedisError, OffhookError) as error:
            raise CallRefusedError(f"the call's record cannot be read: {error}") from error
        if not (state and can_start):
            raise CallRefusedError("the call has ended, or another node owns it")
        return state

    async def _update_or_defer(self, update: CallUpdate) -> CallState | None:
        """Apply an update that may finalize the call. If Redis is down, retry it later unless a node owns the call."""
        updated_state = None

        def apply_update(state: CallState | None) -> CallState | None:
            nonlocal updated_state
            return (updated_state := update(state))

        try:
            state = await self._store.update_call(update.call_id, apply_update)
        except RedisError:
            self._store.update_call_later(update)
            return None
        except OffhookError:
            return None  # A later release wrote the call in a format that this one cannot read.
        if updated_state and state and state.is_finalized:
            self._count_ended_call(state.outcome)
        return state

    def _create_rejection(self, config: SessionConfig, failure: Ended, *, replaces_outcome: bool) -> RejectCall:
        record = self._create_state(config).record
        return RejectCall(call_id=record.id, record=record, failure=failure, replaces_outcome=replaces_outcome)

    def _create_state(self, config: SessionConfig) -> CallState:
        info = config.call_info
        record = CallRecord(
            id=config.call_id, direction=info.direction or "inbound", from_=info.from_ or "", to=info.to or ""
        )
        return CallState(self._assign_agent(record), config)

    def _count_ended_call(self, outcome: Ended) -> None:
        self._ended_calls.labels(outcome.reason.value).inc()
