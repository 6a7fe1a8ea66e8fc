"""Asks the carrier whether an attempt that it never reported created a call."""

import asyncio

import structlog

from offhook.errors import OffhookError
from offhook.gateway.outbound.dialer import Dialer
from offhook.gateway.store.campaigns.schema import CampaignOptions, Claim

log = structlog.get_logger()

MAX_CLOCK_SKEW_S = 15 * 60  # Between the node that dialed and the carrier.
RETRY_DELAYS_S = (0, 5, 15, 40, 120)


async def is_undialed(dialer: Dialer, claim: Claim, options: CampaignOptions) -> bool:
    """Return True only if the carrier lists no recent call to the contact, other than its earlier attempts."""
    attempt = claim.attempt
    assert attempt.sent_at is not None
    since = attempt.sent_at - MAX_CLOCK_SKEW_S
    for delay_s in RETRY_DELAYS_S:
        await asyncio.sleep(delay_s)
        try:
            call_ids = await dialer.list_call_ids(attempt.carrier, claim.contact.address, options.from_, since)
        except OffhookError as error:
            log.warning("the carrier's calls could not be listed", campaign_id=claim.campaign_id, cause=str(error))
        else:
            return call_ids is not None and call_ids.issubset(claim.result.retried_call_ids)
    return False
