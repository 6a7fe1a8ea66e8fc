"""Accepts and places SIP calls. A call stays on the node that has its leg."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Self

import structlog
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError, OverloadedError
from offhook.gateway.calls.end_reasons import TRANSFER_TIMEOUT_S
from offhook.gateway.calls.lifecycle import CallLifecycle, CallRefusedError
from offhook.gateway.calls.next_step import Fallback, Transfer, decide_next_step
from offhook.gateway.calls.session_config import (
    CALL_ID_PREFIXES,
    TRANSFER_FAILED_PREFIX,
    CallInfo,
    DialRequest,
    SessionConfig,
)
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.base import CarrierAdapter, DialRefusedError
from offhook.gateway.carriers.screening import PromptSynthesizer
from offhook.gateway.carriers.sip.account import SipAccount
from offhook.gateway.carriers.sip.leg import DialResult, SipLeg
from offhook.gateway.carriers.sip.stack import SipStack
from offhook.gateway.carriers.sip.warm_transfer import transfer_with_summary
from offhook.gateway.outbound.sip_uri import SipUri, is_sip_uri
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.store.calls import CallStore

log = structlog.get_logger()

CALL_ID_PREFIX = CALL_ID_PREFIXES["sip"]
RING_TIMEOUT_S = 60
POLL_INTERVAL_S = 0.5
SHUTDOWN_TIMEOUT_S = 5
BUSY_HERE = 486
SERVICE_UNAVAILABLE = 503


class SipAdapter(CarrierAdapter):
    """An async context manager that listens for SIP while it is entered."""

    is_node_local = True
    name = "sip"

    def __init__(
        self,
        admission: AdmissionController,
        session_manager: SessionManager,
        lifecycle: CallLifecycle,
        store: CallStore,
        prompt_synthesizer: PromptSynthesizer,
        *,
        listen: str,
        peers: Iterable[str],
        account: SipAccount | None,
        public_host: str | None,
        fallback_to: str | None,
    ) -> None:
        self._admission = admission
        self._session_manager = session_manager
        self._lifecycle = lifecycle
        self._store = store
        self._prompt_synthesizer = prompt_synthesizer
        self._fallback_to = fallback_to
        self._account = account
        self._stack = SipStack(listen, peers, self._on_incoming_leg, self._is_ready, account, public_host)
        self._call_tasks: set[asyncio.Task[None]] = set()
        self._unanswered_legs: set[SipLeg] = set()

    async def __aenter__(self) -> Self:
        await self._stack.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        """The sessions have ended by now, but their transfers to the fallback may still be in progress."""
        try:
            await asyncio.gather(*(leg.hang_up() for leg in self._unanswered_legs))
            await self._wait_for_calls()
        finally:
            await self._stack.__aexit__()
        await self._wait_for_calls()

    def can_dial(self, to: str) -> bool:
        return to.startswith(("sip:", "+") if self._account else "sip:")

    async def dial(self, request: DialRequest, request_id: str) -> str:
        if request.voicemail:
            raise DialRefusedError("Direct SIP has no answering machine detection, which voicemail needs.", "voicemail")
        if refusal := self._admission.get_local_refusal():
            condition = "full" if refusal.reason is EndReason.GATEWAY_FULL else "not accepting calls"
            raise OverloadedError(f"A SIP call stays on the node that places it, and this node is {condition}.")
        try:
            leg = await self._stack.dial(self._route_number(request.to), request.from_)
        except OffhookError as error:
            raise DialRefusedError(str(error), getattr(error, "field", None)) from error
        config = _create_config(leg, request)
        self._start_call_task(leg, config.call_id, self._run_outbound_call(leg, config, request_id))
        return config.call_id

    async def hang_up(self, record: CallRecord) -> bool:
        """Send nothing: the node that has the leg polls the record, which the caller of this is about to finalize."""
        return record.id.startswith(CALL_ID_PREFIX)

    def _route_number(self, to: str) -> str:
        """Address a phone number to the account's server, if there is one."""
        return self._account.build_number_uri(to) if self._account and not is_sip_uri(to) else to

    def _is_ready(self) -> bool:
        """A full node is ready, as on /ready: it can still send a caller to the fallback."""
        return not self._admission.get_unready_cause()

    def _on_incoming_leg(self, leg: SipLeg) -> None:
        config = _create_config(leg)
        self._start_call_task(leg, config.call_id, self._run_call(leg, config))

    def _start_call_task(self, leg: SipLeg, call_id: str, coroutine: Coroutine[Any, Any, None]) -> None:
        async def run_and_hang_up() -> None:
            structlog.contextvars.bind_contextvars(call_id=call_id)
            try:
                await coroutine
            except Exception:
                log.exception("SIP call failed")
                await self._lifecycle.finalize_call(call_id, Ended(EndReason.GATEWAY_FAILED))
            finally:
                if not leg.bridged_leg:
                    await leg.hang_up()

        task = asyncio.create_task(run_and_hang_up())
        self._call_tasks.add(task)
        task.add_done_callback(self._call_tasks.discard)

    async def _run_outbound_call(self, leg: SipLeg, config: SessionConfig, request_id: str) -> None:
        self._unanswered_legs.add(leg)
        with suppress(RedisError):
            await self._lifecycle.confirm_dial(request_id, config.call_id)
            await self._lifecycle.report_status(config.call_id, "ringing")
        async with self._hang_up_if_finalized(leg, config.call_id):
            result = await leg.wait_for_answer(RING_TIMEOUT_S)
        self._unanswered_legs.discard(leg)
        assert result.status != "declined"
        if result.status == "answered":
            await self._run_call(leg, config)
        else:
            outcome = Ended(EndReason.NOT_CONNECTED, result.cause)
            await self._lifecycle.finalize_call(config.call_id, outcome, result.status)

    async def _run_call(self, leg: SipLeg, config: SessionConfig) -> None:
        state: CallState | None
        try:
            state = await self._run_sessions(leg, await self._admission.register_call(config))
        except (CallRefusedError, RedisError, OffhookError) as error:
            log.warning("call refused", cause=str(error))
            stored, _ = await self._lifecycle.revoke_lease(config.call_id, caller_hung_up=False)
            state = stored if stored and stored.is_finalized else None
            outcome = state.outcome if state else Ended(EndReason.STORE_FAILED, str(error))
            await self._lifecycle.finalize_call(config.call_id, outcome)
        if isinstance(decide_next_step(state, datetime.now(UTC)), Fallback):
            await self._send_to_fallback(leg)

    async def _run_sessions(self, leg: SipLeg, config: SessionConfig) -> CallState:
        """Run the call's session, again after each failed transfer, and return the finalized state.

        A leg cannot move to another node, so `Reconnect` finalizes the call too.
        """
        transfer_to = None
        while not (state := await self._session_manager.run_session(config, leg)).is_finalized:
            outcome = state.outcome
            if outcome.reason is EndReason.TRANSFERRED and not outcome.transfer_to:  # An earlier transfer succeeded.
                outcome = Ended(EndReason.TRANSFERRED, transfer_to=transfer_to)
            elif isinstance(step := decide_next_step(state, datetime.now(UTC)), Transfer):
                transfer_to = step.to
                async with self._hang_up_if_finalized(leg, config.call_id):
                    status = (await self._transfer_leg(leg, step.to, state if step.summary else None)).status
                if status != "answered":
                    if next_config := await self._resume_call(leg, config.call_id, TRANSFER_FAILED_PREFIX + status):
                        config = next_config
                        continue
                    # A peer may also hang up on a transfer that it goes on to complete, so the target is kept.
                    outcome = Ended(EndReason.CALLER_HUNG_UP, transfer_to=step.to if status == "failed" else None)
            await self._lifecycle.finalize_call(config.call_id, outcome)
            return state.with_outcome(outcome)
        return state

    async def _transfer_leg(self, leg: SipLeg, to: str, warm_state: CallState | None = None) -> DialResult:
        """Transfer `leg` to `to`, with the summary in `warm_state` if that is given.

        A phone number is addressed to the account's server, or else to the peer, which routes it.
        """
        to = self._route_number(to)
        uri = to if is_sip_uri(to) else f"sip:{to}@{leg.peer};user=phone"
        if warm_state:
            result = await transfer_with_summary(self._stack, self._prompt_synthesizer, leg, uri, warm_state)
        else:
            result = await leg.transfer(SipUri.parse("to", uri), TRANSFER_TIMEOUT_S)
        if result.cause:
            log.warning("transfer not taken", cause=result.cause)
        return result

    async def _resume_call(self, leg: SipLeg, call_id: str, reason: str) -> SessionConfig | None:
        """Retry through a Redis outage until the caller hangs up."""
        while not leg.is_closed:
            with suppress(RedisError):
                return await self._lifecycle.resume_call(call_id, reason)
            await asyncio.sleep(POLL_INTERVAL_S)
        return None

    async def _send_to_fallback(self, leg: SipLeg) -> None:
        if leg.is_ringing:
            refusal = self._admission.get_local_refusal()
            with suppress(RedisError):
                if refusal and not await self._admission.get_cluster_refusal():
                    return await leg.reject(SERVICE_UNAVAILABLE)  # A proxy then tries another node.
            if not self._fallback_to:
                is_full = refusal and refusal.reason is EndReason.GATEWAY_FULL
                return await leg.reject(BUSY_HERE if is_full else SERVICE_UNAVAILABLE)
        if self._fallback_to and await leg.answer():
            await self._transfer_leg(leg, self._fallback_to)
        return None

    @asynccontextmanager
    async def _hang_up_if_finalized(self, leg: SipLeg, call_id: str) -> AsyncIterator[None]:
        """Poll the call's record for an operator's hang-up, because no session is running to receive the command."""

        async def poll_record() -> None:
            while not is_done and not leg.is_closed:
                await asyncio.sleep(POLL_INTERVAL_S)
                with suppress(RedisError, OffhookError):
                    if (state := await self._store.get_state(call_id)) and state.is_finalized and not is_done:
                        await leg.hang_up()

        is_done = False
        poll_task = asyncio.create_task(poll_record())
        try:
            yield
        finally:
            is_done = True  # A timeout inside the Redis client can swallow a cancellation.
            poll_task.cancel()

    async def _wait_for_calls(self) -> None:
        if self._call_tasks:
            await asyncio.wait(self._call_tasks, timeout=SHUTDOWN_TIMEOUT_S)


def _create_config(leg: SipLeg, dial_request: DialRequest | None = None) -> SessionConfig:
    call_info = CallInfo(
        from_=leg.from_,
        to=leg.to,
        direction="outbound-api" if dial_request else "inbound",
        status="in-progress" if dial_request else "ringing",
        sip_call_id=leg.sip_call_id,
        sip_headers=leg.headers,
    )
    return SessionConfig(f"{CALL_ID_PREFIX}{uuid.uuid4().hex}", call_info, dial_request=dial_request)
