"""Follows each attempt to its result, and recovers those of a dead node. Any process may examine any attempt."""

import asyncio
import time
from contextlib import suppress

import structlog
from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.errors import OffhookError
from offhook.gateway.calls.controller import CallController
from offhook.gateway.calls.outbox import SUMMARY_WAIT_S
from offhook.gateway.calls.session_config import get_carrier_name
from offhook.gateway.calls.state import CallState
from offhook.gateway.campaigns.breaker import CircuitBreaker
from offhook.gateway.campaigns.outcomes import AttemptOutcome, classify_call, is_systemic_failure
from offhook.gateway.campaigns.verification import is_undialed
from offhook.gateway.outbound.dialer import Dialer, get_request_id
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.campaigns.contacts import ContactResult
from offhook.gateway.store.campaigns.schema import CampaignConfig, CampaignOptions, Claim
from offhook.gateway.store.campaigns.store import CampaignStore
from offhook.gateway.store.idempotency import IdempotencyStore
from offhook.gateway.store.reservations import RESERVATION_TIMEOUT_S, UNCONFIRMED_TIMEOUT_S
from offhook.gateway.store.schema import UnknownFormatError
from offhook.gateway.store.summaries import SummaryQueue

log = structlog.get_logger()

POLL_INTERVAL_S = 0.25
IDLE_POLL_INTERVAL_S = 1.0
CHECK_INTERVAL_S = 1.0
CLAIM_TIMEOUT_S = 10.0  # A slower dispatcher loses its claim, and does not dial.
RECOVERY_WAIT_S = 10.0  # A call whose lease has expired may still continue on another node.
SIP_ANSWER_TIMEOUT_S = 90  # A live worker ends an unanswered SIP call after 60 s.


class AttemptTracker:
    def __init__(
        self,
        store: CampaignStore,
        calls: CallStore,
        idempotency_store: IdempotencyStore,
        summaries: SummaryQueue,
        controller: CallController,
        dialer: Dialer,
    ) -> None:
        self._store = store
        self._calls = calls
        self._idempotency_store = idempotency_store
        self._summaries = summaries
        self._controller = controller
        self._dialer = dialer
        self._breaker = CircuitBreaker(store, "calls")
        self._verifications: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        try:
            await self._check_attempts()
        finally:
            for task in self._verifications.values():
                task.cancel()
            await asyncio.gather(*self._verifications.values(), return_exceptions=True)

    async def _check_attempts(self) -> None:
        configs: dict[str, CampaignConfig] = {}
        while True:
            with suppress(RedisError):  # The heartbeat logs outages.
                configs = await self._store.get_active_configs(configs)
                for campaign_id, config in configs.items():
                    for claim in await self._store.claim_checks(campaign_id, CHECK_INTERVAL_S):
                        with suppress(UnknownFormatError):  # A node that runs the later release reads the call.
                            await self._check_attempt(claim, config.options)
            await asyncio.sleep(POLL_INTERVAL_S if configs else IDLE_POLL_INTERVAL_S)

    async def _check_attempt(self, claim: Claim, options: CampaignOptions) -> None:
        attempt = claim.attempt
        request_id = get_request_id(attempt.idempotency_key.encode())
        if attempt.sent_at is None:
            if time.time() > attempt.claimed_at + CLAIM_TIMEOUT_S:
                await self._requeue_contact(claim, request_id)
        elif (entry := await self._idempotency_store.get_entry(request_id)) and entry.call_id:
            if outcome := await self._get_call_outcome(claim, entry.call_id):
                await self._finish_attempt(claim, options, outcome, entry.call_id)
        elif time.time() > attempt.sent_at + UNCONFIRMED_TIMEOUT_S and request_id not in self._verifications:
            # A slow carrier must not delay the results of other attempts.
            self._verifications[request_id] = asyncio.create_task(self._verify_attempt(claim, options, request_id))

    async def _verify_attempt(self, claim: Claim, options: CampaignOptions, request_id: str) -> None:
        """A carrier may queue a call for a day without reporting it, so a timeout alone does not permit a redial."""
        try:
            can_requeue = await is_undialed(self._dialer, claim, options)
            if (entry := await self._idempotency_store.get_entry(request_id)) and entry.call_id:
                return  # The carrier reported the call during the query.
            if can_requeue:
                await self._requeue_contact(claim, request_id)
            else:
                cause = claim.attempt.error or "The gateway stopped while dialing, and the call may have been placed."
                await self._finish_attempt(claim, options, AttemptOutcome("unconfirmed", cause))
        except Exception as error:  # The next check repeats the verification.
            if not isinstance(error, RedisError):
                log.exception("a campaign's attempt could not be verified", campaign_id=claim.campaign_id)
        finally:
            del self._verifications[request_id]

    async def _requeue_contact(self, claim: Claim, request_id: str) -> None:
        if await self._store.release_claim(claim):
            await self._idempotency_store.release_request(request_id)

    async def _get_call_outcome(self, claim: Claim, call_id: str) -> AttemptOutcome | None:
        """Return None until the call has ended and has its summary."""
        if not (state := await self._calls.get_state(call_id)):
            return AttemptOutcome("unconfirmed", "The call's record was deleted before its result was read.")
        record = state.public_record
        if record.status in ("queued", "ringing") and _is_overdue(state):
            with suppress(OffhookError):  # Otherwise a carrier that is still queuing the call could dial it at night.
                await self._controller.hang_up(call_id)
            return AttemptOutcome("unconfirmed", "The carrier did not report how the call ended.")
        if not record.ended_at:
            return None
        age_s = time.time() - record.ended_at.timestamp()
        if state.expired_at and age_s < state.lease.duration_s + RECOVERY_WAIT_S:
            return None
        if age_s < SUMMARY_WAIT_S and await self._summaries.has_call(call_id):
            return None
        if is_systemic_failure(record):
            await self._breaker.record_failure(claim.campaign_id, classify_call(record).error)
        elif record.answered_at and not state.voicemail_message:
            await self._breaker.record_success(claim.campaign_id)
        return classify_call(record)

    async def _finish_attempt(
        self, claim: Claim, options: CampaignOptions, outcome: AttemptOutcome, call_id: str = ""
    ) -> None:
        result = ContactResult(outcome.status, claim.result.attempt_count + 1, call_id, outcome.error)
        if outcome.can_retry and result.attempt_count < options.attempts:
            retry_at = time.time() + 60 * options.retry_minutes
            result = replace(result, status="pending", retried_call_ids=(*claim.result.retried_call_ids, call_id))
            await self._store.finish_attempt(claim, result, position=retry_at)
        else:
            await self._store.finish_attempt(claim, result)


def _is_overdue(state: CallState) -> bool:
    timeout_s = SIP_ANSWER_TIMEOUT_S if get_carrier_name(state.record.id) == "sip" else RESERVATION_TIMEOUT_S
    return time.time() > state.record.started_at.timestamp() + timeout_s
