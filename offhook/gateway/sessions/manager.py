"""Runs this node's sessions, and routes commands to them."""

import asyncio
from collections.abc import Callable

import structlog
from prometheus_client import Counter

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.lifecycle import REVOKE_TIMEOUT_S, CallLifecycle, CallRefusedError
from offhook.gateway.calls.session_config import RECOVERED, SessionConfig
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.base import MediaTransport
from offhook.gateway.commands import (
    CallStateError,
    Command,
    HangUpCommand,
    RevokeLeaseCommand,
    StreamReconnect,
    UpdateVoiceCommand,
)
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.session import Session
from offhook.gateway.store.calls import CallStore

log = structlog.get_logger()

FLUSH_TIMEOUT_S = 1


class SessionManager:
    create_session: Callable[[CallState, MediaTransport], Session]
    """Set once the models have loaded, before any call is admitted."""

    def __init__(
        self,
        admission: AdmissionController,
        lifecycle: CallLifecycle,
        store: CallStore,
        engine: EngineHandle,
        recovered_calls: Counter,
    ) -> None:
        self.sessions: dict[str, Session] = {}
        self._admission = admission
        self._lifecycle = lifecycle
        self._store = store
        self._engine = engine
        self._recovered_calls = recovered_calls
        # A call has an entry from before its session starts until its final state is saved, which sets the event.
        self._done_events: dict[str, asyncio.Event] = {}

    @property
    def has_calls(self) -> bool:
        return bool(self._done_events)

    async def run_session(self, config: SessionConfig, transport: MediaTransport) -> CallState:
        """Run a session to its end and return the call's state.

        Raise CallRefusedError if the call has ended or is in another session.
        """
        if config.call_id in self._done_events:
            raise CallRefusedError("the call already has a stream")
        # Checked again here, because many calls can ring before the first of them connects.
        if refusal := self._admission.get_local_refusal():
            return await self._lifecycle.refuse_session(config, refusal)
        self._done_events[config.call_id] = asyncio.Event()
        try:
            with self._admission.reserve_slot():
                # A task, so that it adds no round trip to Redis before the greeting.
                slot_claim = asyncio.create_task(self._admission.claim_slot(config.call_id))
                state = await self._lifecycle.acquire_lease(config, slot_claim)
                return state if slot_claim.result() else await self._run_leased_session(state, transport)
        finally:
            self._done_events.pop(config.call_id).set()
            await self._store.flush(FLUSH_TIMEOUT_S)  # The carrier may ask another node how the call ended.

    async def execute_command(self, call_id: str, command: Command) -> StreamReconnect | None:
        if isinstance(command, UpdateVoiceCommand) and self._engine.loaded:
            await self._engine.loaded.voices.preload_voice(command)
        session = self.sessions.get(call_id)
        done = self._done_events.get(call_id)
        if not session and not isinstance(command, RevokeLeaseCommand):
            raise CallStateError("The call is between two streams. Try again in a moment.")
        if session and (reconnect := session.execute_command(command)):
            return reconnect
        if session and done and isinstance(command, RevokeLeaseCommand | HangUpCommand):
            await done.wait()
        await self._store.flush(REVOKE_TIMEOUT_S / 2)  # The sender reads the command's effect from Redis.
        return None

    def handle_lost_lease(self, call_id: str) -> None:
        if session := self.sessions.get(call_id):
            log.warning("another node has taken the call", call_id=call_id)
            session.handle_event(Ended(EndReason.CONNECTION_LOST))

    async def _run_leased_session(self, state: CallState, transport: MediaTransport) -> CallState:
        call_id = state.record.id
        resume_reason = state.config.resume_reason
        outcome = Ended(EndReason.GATEWAY_FAILED)
        session = None
        self._recovered_calls.inc(resume_reason == RECOVERED)
        log.info("call answered", **({"resumed": resume_reason} if resume_reason else {}))
        try:
            session = self.sessions[call_id] = self.create_session(state, transport)
            outcome = await session.run()
        except OffhookError as error:
            outcome = Ended(EndReason.ENGINE_FAILED, str(error))
        finally:
            self.sessions.pop(call_id, None)
            state = self._lifecycle.release_lease(session.state if session else state, outcome)
            log.info("call ended", reason=outcome.reason.value, **({"cause": outcome.error} if outcome.error else {}))
        return state
