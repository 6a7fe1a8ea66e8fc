"""Moves a node's calls to other nodes when it stops or its engine fails."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import structlog
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.store.heartbeat import NodeHeartbeat

log = structlog.get_logger()

POLL_INTERVAL_S = 0.02
ENGINE_POLL_INTERVAL_S = 0.1
HANDOVER_WINDOW_S = 10
CARRIER_GRACE_PERIOD_S = 1
_STOPPED = Ended(EndReason.GATEWAY_STOPPED)


class DrainController:
    def __init__(
        self,
        session_manager: SessionManager,
        admission: AdmissionController,
        heartbeat: NodeHeartbeat,
        engine: EngineHandle,
        has_active_utterances: Callable[[], bool],
    ) -> None:
        self._session_manager = session_manager
        self._admission = admission
        self._heartbeat = heartbeat
        self._engine = engine
        self._has_active_utterances = has_active_utterances

    async def drain(self, timeout_s: float) -> None:
        """Stop admitting calls, and wait up to `timeout_s` for those in progress.

        During the last HANDOVER_WINDOW_S, each call is handed over as soon as nobody on it is speaking.
        """
        self._admission.stop_admitting()
        if not self._is_busy():
            return
        log.info("draining", calls=len(self._session_manager.sessions), for_at_most_s=timeout_s)
        deadline = monotonic() + timeout_s
        while self._is_busy() and monotonic() < deadline:
            if monotonic() > deadline - HANDOVER_WINDOW_S:
                with suppress(RedisError):
                    if await self._heartbeat.peers_have_capacity():
                        self._end_sessions(_STOPPED, only_quiet=True)
            await asyncio.sleep(POLL_INTERVAL_S)
        await self.hand_over_calls(had_calls=True)

    async def hand_over_calls(self, *, had_calls: bool = False) -> None:
        """Close every stream now. Each call's carrier then reconnects it to another node, if there is one."""
        self._admission.stop_admitting()
        had_calls |= bool(self._session_manager.sessions)
        while self._session_manager.has_calls:
            self._end_sessions(_STOPPED)
            await asyncio.sleep(POLL_INTERVAL_S)
        if had_calls:  # A carrier may request each call's next step, and this may be the only node.
            await asyncio.sleep(CARRIER_GRACE_PERIOD_S)

    async def watch_engine(self) -> None:
        """Hand over every call if the engine stops, without waiting for the silent calls to need it."""
        while True:
            await asyncio.sleep(ENGINE_POLL_INTERVAL_S)
            if not self._engine.is_healthy:
                self._heartbeat.notify_changed()
                self._end_sessions(Ended(EndReason.ENGINE_INTERRUPTED, "The engine has stopped."))

    def _is_busy(self) -> bool:
        return self._session_manager.has_calls or self._has_active_utterances()

    def _end_sessions(self, outcome: Ended, *, only_quiet: bool = False) -> None:
        for session in list(self._session_manager.sessions.values()):
            if not only_quiet or session.is_quiet:
                session.handle_event(outcome)
