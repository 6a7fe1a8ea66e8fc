"""A campaign as the API returns it."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import asdict, replace

from offhook.gateway.campaigns.hours import CallingHours
from offhook.gateway.store.campaigns.contacts import ContactStatus
from offhook.gateway.store.campaigns.schema import CampaignOptions, CampaignState, CampaignStatus


class Campaign(CampaignOptions, kw_only=True, frozen=True):
    id: str
    status: CampaignStatus
    cause: str | None
    """Why the campaign is waiting, or paused itself."""
    total: int
    counts: dict[ContactStatus, int]
    created_at: datetime
    next_call_at: datetime | None
    """Set while every pending contact waits for its hours or its retry."""
    expires_at: datetime | None


def describe_campaign(state: CampaignState) -> Campaign:
    now = datetime.now(UTC)
    next_call_at = _find_next_call_time(state, now) if state.status == "running" else None
    return Campaign(
        **asdict(replace(state.config.options, concurrency=state.concurrency)),
        id=state.id,
        status=state.status,
        cause=state.cause,
        total=state.config.row_count,
        counts=state.counts,
        created_at=state.config.created_at,
        next_call_at=next_call_at,
        expires_at=now + timedelta(seconds=state.ttl_s) if state.ttl_s else None,
    )


def _find_next_call_time(state: CampaignState, now: datetime) -> datetime | None:
    hours = CallingHours.parse(state.config.options.hours)
    openings = []
    for zone_group, due_time in state.due_times.items():
        due_at = max(now, datetime.fromtimestamp(due_time, UTC))
        if (opening := hours.find_next_opening(state.config.zone_groups[zone_group], due_at)) == now:
            return None
        if opening:
            openings.append(opening)
    return min(openings, default=None)
