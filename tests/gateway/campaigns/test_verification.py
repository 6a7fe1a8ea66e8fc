"""Attempts that were marked as sent, and that the carrier never reported."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from offhook.gateway.campaigns import dispatcher, tracker, verification
from offhook.gateway.store.campaigns.store import CampaignStore
from tests.gateway.campaigns.harness import (
    FROM,
    count_dials,
    create_file,
    format_number,
    get_results,
    start_campaign,
    wait_for_campaign,
)
from tests.support.gateway import wait_until


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(verification, "RETRY_DELAYS_S", (0, 0))


async def abandon_attempts(gateway, content, carriers):
    """Start a campaign whose first attempts are those of a node that died long ago, just after marking them as sent."""
    gateway.node.engine_handle.is_draining = True
    path = await start_campaign(gateway, content, attempts=1)
    store = CampaignStore(gateway.node.redis, 60)
    claims = [await store.claim_contact(path.split("/")[-1], [0]) for _ in carriers]
    sent_at = time.time() - tracker.UNCONFIRMED_TIMEOUT_S
    for claim, carrier in zip(claims, carriers, strict=True):
        assert await store.replace_attempt(claim, replace(claim.attempt, sent_at=sent_at, carrier=carrier))
    gateway.node.engine_handle.is_draining = False
    return path


async def get_final_results(gateway, path):
    await wait_for_campaign(gateway, path)
    return [(row["status"], int(row["attempts"])) for row in await get_results(gateway, path)]


async def test_contact_is_requeued_only_if_the_carrier_lists_no_call(gateway, twilio, start_reporting):
    now = time.time()
    twilio.unreported_calls = [
        {"To": format_number(1), "From": FROM, "CreatedAt": now - 86_400},
        {"To": format_number(1), "From": "+12025550199", "CreatedAt": now},
        {"To": format_number(2), "From": FROM, "CreatedAt": now},
        {"To": format_number(3), "From": FROM, "CreatedAt": now - 600},  # The carrier's clock is behind.
        *[{"To": format_number(4), "From": FROM, "CreatedAt": now - 86_400}] * 1001,  # More than one page.
    ]
    start_reporting(gateway)
    path = await abandon_attempts(gateway, create_file(6), ["twilio"] * 5 + ["telnyx"])
    assert await get_final_results(gateway, path) == [("completed", 1)] * 2 + [("unconfirmed", 1)] * 4
    assert count_dials(twilio) == {format_number(0): 1, format_number(1): 1}


@pytest.mark.parametrize(("failure_count", "status", "dial_count"), [(1, "completed", 1), (2, "unconfirmed", 0)])
async def test_failed_query_is_retried(gateway, twilio, start_reporting, failure_count, status, dial_count):
    twilio.list_failure_count = failure_count
    start_reporting(gateway)
    path = await abandon_attempts(gateway, create_file(1), ["twilio"])
    assert await get_final_results(gateway, path) == [(status, 1)]
    assert len(twilio.created) == dial_count


async def test_earlier_attempts_do_not_count_as_the_unreported_call(gateway, twilio, start_reporting):
    path = await start_campaign(gateway, create_file(1), retry_minutes=0)
    await wait_until(lambda: twilio.created)
    await twilio.report_status(gateway, "busy")
    await wait_until(lambda: len(twilio.created) == 2)
    gateway.node.engine_handle.is_draining = True
    await twilio.report_status(gateway, "busy")
    await wait_for_campaign(gateway, path, lambda campaign: campaign["counts"]["pending"])
    store = CampaignStore(gateway.node.redis, 60)
    claim = await store.claim_contact(path.split("/")[-1], [0])
    sent_at = time.time() - tracker.UNCONFIRMED_TIMEOUT_S
    assert await store.replace_attempt(claim, replace(claim.attempt, sent_at=sent_at, carrier="twilio"))
    gateway.node.engine_handle.is_draining = False
    start_reporting(gateway, lambda to, attempt: "busy" if attempt < 3 else "completed")
    assert await get_final_results(gateway, path) == [("completed", 3)]
    assert len(twilio.created) == 3


async def test_node_that_stalls_after_marking_an_attempt_does_not_dial(gateway, twilio, start_reporting, monkeypatch):
    replace_attempt = CampaignStore.replace_attempt
    has_resumed = asyncio.Event()

    async def stall_after_replacing(*arguments, **keywords):
        monkeypatch.setattr(CampaignStore, "replace_attempt", replace_attempt)
        claim = await replace_attempt(*arguments, **keywords)
        await wait_until(lambda: twilio.created)
        has_resumed.set()
        return claim

    monkeypatch.setattr(CampaignStore, "replace_attempt", stall_after_replacing)
    monkeypatch.setattr(dispatcher, "SEND_TIMEOUT_S", 0.5)
    monkeypatch.setattr(tracker, "UNCONFIRMED_TIMEOUT_S", 1)
    start_reporting(gateway)
    path = await start_campaign(gateway, create_file(1))
    await wait_until(has_resumed.is_set)
    assert await get_final_results(gateway, path) == [("completed", 1)]
    assert len(twilio.created) == 1
