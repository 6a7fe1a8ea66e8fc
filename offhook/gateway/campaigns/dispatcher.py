"""Dials the due contacts of every running campaign. Every process runs a dispatcher, and none is the leader."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache

import aiohttp
import structlog
from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.errors import InvalidFieldError, OffhookError, OverloadedError
from offhook.gateway.agents.named.reachability import AgentUnreachableError
from offhook.gateway.campaigns.breaker import CircuitBreaker
from offhook.gateway.campaigns.hours import CallingHours
from offhook.gateway.campaigns.requests import create_dial_request
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S, DialRefusedError, DialUnconfirmedError
from offhook.gateway.outbound.dialer import Dialer, DoNotCallError, RateLimitError
from offhook.gateway.store.campaigns.schema import DEFERRED_SCORE, CampaignConfig, Claim
from offhook.gateway.store.campaigns.store import CampaignStore
from offhook.gateway.tasks import run_in_background

log = structlog.get_logger()

POLL_INTERVAL_S = 0.25
IDLE_POLL_INTERVAL_S = 1.0
BACKOFF_S = 1.0
SEND_TIMEOUT_S = 10.0  # From marking an attempt as sent until the request starts.
MAX_PARALLEL_DIALS = 4
RATE_SHARE = 0.9  # The rest of --dial-rate stays available to POST /v1/calls.


class _StaleClaimError(DialRefusedError):
    """The campaign has stopped running, or another node may have taken back the claim."""


class Dispatcher:
    def __init__(self, store: CampaignStore, dialer: Dialer, get_unready_cause: Callable[[], str | None]) -> None:
        self._store = store
        self._dialer = dialer
        self._get_unready_cause = get_unready_cause
        self._breaker = CircuitBreaker(store, "dials")
        self._dials: set[asyncio.Task[None]] = set()
        self._backoff_deadlines: dict[str, float] = {}

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """On exit, wait for the requests in flight, whose result would otherwise be unknown."""
        try:
            async with run_in_background(self._dispatch_contacts):
                yield
        finally:
            if self._dials:
                await asyncio.wait(self._dials, timeout=DIAL_TIMEOUT_S)

    async def _dispatch_contacts(self) -> None:
        configs: dict[str, CampaignConfig] = {}
        while True:
            has_claimed = False
            with suppress(RedisError):  # The heartbeat logs outages.
                configs = await self._store.get_active_configs(configs)
                for campaign_id in random.sample(list(configs), len(configs)):  # Campaigns compete for free slots.
                    has_claimed |= await self._dispatch_contact(campaign_id, configs[campaign_id])
            if not has_claimed:
                await asyncio.sleep(POLL_INTERVAL_S if configs else IDLE_POLL_INTERVAL_S)

    async def _dispatch_contact(self, campaign_id: str, config: CampaignConfig) -> bool:
        """Start to dial the campaign's next contact. Return False if none can be dialed now."""
        while len(self._dials) >= MAX_PARALLEL_DIALS:
            await asyncio.wait(self._dials, return_when=asyncio.FIRST_COMPLETED)
        now = time.monotonic()
        self._backoff_deadlines = {key: at for key, at in self._backoff_deadlines.items() if at > now}
        if self._get_unready_cause() or campaign_id in self._backoff_deadlines:
            return False
        minute = datetime.now(UTC).replace(second=0, microsecond=0)
        zone_groups = _find_open_groups(config.options.hours, tuple(config.zone_groups), minute)
        if claim := await self._store.claim_contact(campaign_id, zone_groups):
            self._dials.add(task := asyncio.create_task(self._run_attempt(claim, config)))
            task.add_done_callback(self._dials.discard)
        return claim is not None

    async def _run_attempt(self, claim: Claim, config: CampaignConfig) -> None:
        """The tracker recovers an attempt that an error leaves unfinished."""
        try:
            await self._dial_contact(claim, config)
        except Exception as error:
            self._back_off(claim)
            if not isinstance(error, RedisError):
                log.exception("a campaign's dial failed", campaign_id=claim.campaign_id)

    async def _dial_contact(self, claim: Claim, config: CampaignConfig) -> None:
        async def mark_sent(carrier: str) -> None:
            nonlocal claim
            sent_at = time.time()
            attempt = replace(claim.attempt, sent_at=sent_at, carrier=carrier)
            if not (sent_claim := await self._store.replace_attempt(claim, attempt, requires_running=True)):
                raise _StaleClaimError("")
            claim = sent_claim
            if time.time() > sent_at + SEND_TIMEOUT_S:  # While this process stalled, a tracker may have requeued it.
                raise _StaleClaimError("")

        request = create_dial_request(config.options, claim.contact, config.variables)
        key = claim.attempt.idempotency_key.encode()
        try:
            await self._dialer.place_call(request, key, guard=mark_sent, rate_share=RATE_SHARE)
        except DialUnconfirmedError as error:
            cause = str(error.__cause__ or error)
            await self._store.replace_attempt(claim, replace(claim.attempt, error=cause))
            await self._breaker.record_failure(claim.campaign_id, cause)
        except _StaleClaimError:
            await self._store.release_claim(claim)
        except OffhookError as error:
            await self._handle_refusal(claim, error)
        else:
            await self._breaker.record_success(claim.campaign_id)

    async def _handle_refusal(self, claim: Claim, error: OffhookError) -> None:
        """The contact was certainly not dialed, so this is not an attempt."""
        field = error.field if isinstance(error, InvalidFieldError | DialRefusedError) else None
        result = replace(claim.result, error=str(error))
        if isinstance(error, DoNotCallError):
            await self._store.finish_attempt(claim, replace(result, status="do-not-call"))
        elif cause := _describe_transient_error(error):
            self._back_off(claim)
            await self._store.release_claim(claim, cause)
        elif field not in (None, "to"):
            await self._breaker.pause_campaign(claim.campaign_id, str(error))
            await self._store.release_claim(claim)
        elif field == "to" or result.was_refused:
            await self._store.finish_attempt(claim, replace(result, status="failed"))
        else:  # The fault may be the account's, so other contacts are tried before this one is tried again.
            await self._breaker.record_failure(claim.campaign_id, str(error))
            position = DEFERRED_SCORE + claim.contact_index
            await self._store.finish_attempt(claim, replace(result, was_refused=True), position=position)

    def _back_off(self, claim: Claim) -> None:
        self._backoff_deadlines[claim.campaign_id] = time.monotonic() + BACKOFF_S


@lru_cache(256)
def _find_open_groups(hours: str, zone_groups: tuple[tuple[str, ...], ...], minute: datetime) -> list[int]:
    calling_hours = CallingHours.parse(hours)
    return [index for index, zones in enumerate(zone_groups) if calling_hours.is_open(zones, minute)]


def _describe_transient_error(error: OffhookError) -> str | None:
    match error:
        case OverloadedError():
            return "Waiting for a free call slot. See --max-calls and --inbound-reserve."
        case RateLimitError():
            return "Waiting for --dial-rate, which limits the calls in any minute."
        case AgentUnreachableError():
            return str(error)
        case DialRefusedError() if error.status == 429 or isinstance(error.__cause__, aiohttp.ClientConnectorError):
            return str(error)
    return None
