"""Places outbound calls. A dial request is dialed at most once, despite retries and timeouts."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.errors import OffhookError, OverloadedError
from offhook.gateway.agents.named.reachability import ReachabilityChecker
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.calls.lifecycle import CallLifecycle
from offhook.gateway.calls.session_config import DialRequest, SessionConfig
from offhook.gateway.calls.state import DEFAULT_AGENT, CallRecord, CallState, Lease
from offhook.gateway.calls.transitions import QUEUED_LEASE
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S, CarrierAdapter, DialRefusedError, DialUnconfirmedError
from offhook.gateway.commands import CallStateError, UpdateVoiceCommand
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.outbound.destinations import (
    AllowList,
    DestinationNotAllowedError,
    get_address_key,
    normalize_destination,
)
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.card_numbers import mask_card_numbers
from offhook.gateway.store.do_not_call import DoNotCallList
from offhook.gateway.store.idempotency import IdempotencyStore, RateKind, compute_digest
from offhook.gateway.store.reservations import SlotReservations

POLL_INTERVAL_S = 0.05
DO_NOT_CALL_MESSAGE = "The number is on the do-not-call list."
_NO_SLOT_MESSAGE = (
    "The call was not dialed, because the gateway is full or not ready. "
    "Live and ringing calls count toward --max-calls, and --inbound-reserve keeps some slots free."
)
_RETRY_ADVICE = (
    "The call may have been placed. Repeat the request with the same Idempotency-Key: it will not dial again."
)


class RateLimitError(OffhookError):
    def __init__(self, kind: RateKind, limit: int, retry_after_s: int) -> None:
        super().__init__(f"--dial-rate allows {limit} {kind} a minute. Try again in {retry_after_s} s.")
        self.retry_after_s = retry_after_s


class IdempotencyConflictError(OffhookError):
    pass


class DoNotCallError(DestinationNotAllowedError):
    def __init__(self) -> None:
        super().__init__("to", DO_NOT_CALL_MESSAGE)


type DialGuard = Callable[[str], Awaitable[None]]
"""Receives the carrier's name immediately before the request. DialRefusedError or RedisError prevents the call."""


def get_request_id(idempotency_key: bytes) -> str:
    return compute_digest(idempotency_key) if idempotency_key else uuid.uuid4().hex


class Dialer:
    def __init__(
        self,
        carriers: Sequence[CarrierAdapter],
        lifecycle: CallLifecycle,
        store: CallStore,
        idempotency_store: IdempotencyStore,
        reservations: SlotReservations,
        engine: EngineHandle,
        *,
        agents: AgentRegistry,
        do_not_call: DoNotCallList,
        allow_list: AllowList,
        calls_per_minute: int,
    ) -> None:
        """A call uses the first of `carriers` that can dial its destination."""
        self._carriers = carriers
        self._lifecycle = lifecycle
        self._store = store
        self._idempotency_store = idempotency_store
        self._reservations = reservations
        self._engine = engine
        self._agents = agents
        self._reachability = ReachabilityChecker()
        self._do_not_call = do_not_call
        self._allow_list = allow_list
        self._calls_per_minute = calls_per_minute

    @property
    def setup_hint(self) -> str:
        return " ".join(carrier.setup_hint for carrier in self._carriers if carrier.setup_hint)

    async def place_call(
        self, request: DialRequest, idempotency_key: bytes, *, guard: DialGuard | None = None, rate_share: float = 1
    ) -> CallRecord:
        """The call is refused once the cluster has used `rate_share` of `calls_per_minute`, rounded up."""
        request = replace(
            request, to=normalize_destination("to", request.to), from_=normalize_destination("from", request.from_)
        )
        request_id = get_request_id(idempotency_key)
        while True:
            if not (entry := await self._idempotency_store.get_entry(request_id)):
                carrier = self.select_carrier(request)
                if await self._do_not_call.has_address(get_address_key(request.to)):
                    raise DoNotCallError
                state = await self._create_state(request)
                if await self._idempotency_store.claim_request(request_id, state):
                    return await self._dial_once(carrier, request, request_id, state, guard, rate_share)
            elif entry.digest != compute_digest(request):
                raise IdempotencyConflictError("This Idempotency-Key was used for a different request.")
            elif entry.call_id:
                if record := await self._store.get_record(entry.call_id):
                    return record
                raise IdempotencyConflictError("This Idempotency-Key was used for a call whose record was deleted.")
            elif time.time() > entry.claimed_at + DIAL_TIMEOUT_S + 1:
                raise DialUnconfirmedError(f"The carrier has not confirmed this request. {_RETRY_ADVICE}")
            await asyncio.sleep(POLL_INTERVAL_S)  # The first request with this key is still dialing.

    async def create_simulated_call(self, call_id: str, request: DialRequest) -> CallRecord:
        """Create an outbound call's record without dialing. A simulated caller then sends the carrier's webhooks."""
        state = (await self._create_state(request)).with_call_id(call_id).with_lease(Lease())
        stored = await self._store.update_call(call_id, lambda existing: None if existing else state)
        if not stored or stored.config.session_id != state.config.session_id:
            raise CallStateError("A call with this id exists.")
        return stored.record

    async def list_call_ids(self, carrier_name: str, to: str, from_: str, since: float) -> set[str] | None:
        """See `CarrierAdapter.list_call_ids`. Return None if this node does not have the carrier."""
        to, from_ = normalize_destination("to", to), normalize_destination("from", from_)
        for carrier in self._carriers:
            if carrier.name == carrier_name:
                return await carrier.list_call_ids(to, from_, since)
        return None

    async def hang_up(self, record: CallRecord) -> bool:
        """Ask the call's carrier to end it. Return False if no carrier can."""
        return any([await carrier.hang_up(record) for carrier in self._carriers])

    async def set_recording_paused(self, record: CallRecord, is_paused: bool) -> bool:
        """Return False if a carrier is recording the call, and could not make the change."""
        return all([await carrier.set_recording_paused(record, is_paused) for carrier in self._carriers])

    @asynccontextmanager
    async def authorize_transfer(self, record: CallRecord, to: str) -> AsyncIterator[str]:
        """Yield `to` normalized, if it is allowed. A transfer that is then refused does not count toward the rate."""
        to = normalize_destination("to", to)
        self._allow_list.check_destination(to, record.own_number)
        request_id = uuid.uuid4().hex
        await self._check_rate_limit("transfers", request_id)
        try:
            yield to
        except OffhookError:
            await self._release_request(request_id)
            raise

    def select_carrier(self, request: DialRequest) -> CarrierAdapter:
        """Raise DestinationNotAllowedError or DialRefusedError if the normalized `request` cannot be dialed."""
        self._allow_list.check_destination(request.to, request.from_)
        for carrier in self._carriers:
            if carrier.can_dial(request.to) and carrier.name == (request.carrier or carrier.name):
                return carrier
        if request.carrier:
            names = ", ".join(carrier.name for carrier in self._carriers if carrier.can_dial(request.to)) or "none"
            raise DialRefusedError(f"carrier must be one that can dial this destination: {names}.", "carrier")
        raise DialRefusedError(f"No carrier can dial this destination. {self.setup_hint}")

    async def _create_state(self, request: DialRequest) -> CallState:
        voices = self._engine.require_loaded().voices
        update = UpdateVoiceCommand(request.voice, request.language, request.instructions, request.speed)
        await voices.preload_voice(update)
        agent = self._agents.get_requested_agent(request.agent or DEFAULT_AGENT)
        voice = voices.apply_update(self._agents.get_voice(agent), update)
        await self._reachability.check_agent(agent)
        record = CallRecord(id="", status="queued", direction="outbound-api", from_=request.from_, to=request.to)
        parameters = {name: mask_card_numbers(text) for name, text in request.parameters.items()}
        record = replace(record, agent=agent.name, parameters=parameters)
        return CallState(record.with_voice(voice), SessionConfig("", dial_request=request), QUEUED_LEASE)

    async def _dial_once(
        self,
        carrier: CarrierAdapter,
        request: DialRequest,
        request_id: str,
        state: CallState,
        guard: DialGuard | None,
        rate_share: float,
    ) -> CallRecord:
        try:
            if not await self._reservations.reserve_slot(request_id, on_this_node=carrier.is_node_local):
                raise OverloadedError(_NO_SLOT_MESSAGE)
            await self._check_rate_limit("calls", request_id, rate_share)
            if guard:
                await guard(carrier.name)
            call_id = await carrier.dial(request, request_id)
        except (OverloadedError, RateLimitError, DialRefusedError, RedisError):
            await self._release_request(request_id)
            raise
        except DialUnconfirmedError as error:
            entry = None
            with suppress(RedisError):
                entry = await self._idempotency_store.get_entry(request_id)
            if not (entry and entry.call_id):
                raise DialUnconfirmedError(f"{error} {_RETRY_ADVICE}") from error
            call_id = entry.call_id
        record = None
        with suppress(RedisError):  # The phone is ringing, and an error would make the client place a second call.
            await self._lifecycle.confirm_dial(request_id, call_id)
            record = await self._store.get_record(call_id)
        return record or state.with_call_id(call_id).record

    async def _check_rate_limit(self, kind: RateKind, request_id: str, rate_share: float = 1) -> None:
        limit = math.ceil(self._calls_per_minute * rate_share)
        if retry_after_s := await self._idempotency_store.count_request(kind, request_id, limit):
            raise RateLimitError(kind, self._calls_per_minute, retry_after_s)

    async def _release_request(self, request_id: str) -> None:
        with suppress(RedisError):
            await self._idempotency_store.release_request(request_id)
