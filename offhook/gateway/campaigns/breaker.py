"""A circuit breaker that pauses a campaign, so that a broken account or agent does not use up its contacts."""

import structlog

from offhook.gateway.store.campaigns.store import CampaignStore, Streak

log = structlog.get_logger()

MAX_CONSECUTIVE_FAILURES = 10


class CircuitBreaker:
    def __init__(self, store: CampaignStore, streak: Streak) -> None:
        self._store = store
        self._streak: Streak = streak

    async def record_success(self, campaign_id: str) -> None:
        await self._store.count_streak(campaign_id, self._streak, is_failure=False)

    async def record_failure(self, campaign_id: str, cause: str) -> None:
        if await self._store.count_streak(campaign_id, self._streak, is_failure=True) >= MAX_CONSECUTIVE_FAILURES:
            summary = f"{MAX_CONSECUTIVE_FAILURES} consecutive {self._streak} failed."
            await self.pause_campaign(campaign_id, f"{summary} The last error was: {cause}")

    async def pause_campaign(self, campaign_id: str, cause: str) -> None:
        log.error("campaign paused", campaign_id=campaign_id)  # A carrier's message may quote a contact's number.
        await self._store.update_campaign(campaign_id, "paused", cause=cause)
