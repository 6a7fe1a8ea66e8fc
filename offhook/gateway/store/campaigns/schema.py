"""The format of a campaign in Redis. A campaign has one key for each of KEY_SUFFIXES, and they expire together.

    meta      hash: `format`, `config`, `status`, `concurrency`, `cause`, `streak:NAME` and a `count:STATUS` for each
              final status
    contacts  hash: index -> Contact
    results   hash: index -> ContactResult, absent until the first attempt ends
    queue     sorted set: the pending indexes. See `get_queue_score`.
    attempts  hash: index -> Attempt, from its claim until its result
    checks    sorted set: the same indexes, scored by the time at which a node should next examine the attempt

A contact is always in exactly one of three states: in `queue`, in `attempts`, or final. Each transition is one script.
"""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from offhook.gateway.field_types import Name, Text
from offhook.gateway.store.campaigns.contacts import Contact, ContactResult, ContactStatus

FORMAT = 1
CAMPAIGN_PREFIX = "offhook:campaign:"
KEY_SUFFIXES = ("meta", "contacts", "results", "queue", "attempts", "checks")
INDEX_KEY = "offhook:campaigns"
"""A sorted set of every campaign's id, by creation time."""
ACTIVE_KEY = "offhook:campaigns:active"
"""A set of the campaigns that are running, or still have attempts."""
GROUP_SCORE_RANGE = 10**10
MIN_RETRY_SCORE = 10**9
DEFERRED_SCORE = MIN_RETRY_SCORE // 2

CampaignStatus = Literal["loading", "running", "paused", "completed", "canceled"]
Concurrency = Annotated[int, Meta(ge=1, le=100_000)]


class CampaignOptions(Struct, kw_only=True, frozen=True):
    from_: Name = field(name="from")
    name: Name = ""
    agent: Name = "default"
    carrier: Name | None = None
    hours: Name = "09:00-20:00"
    attempts: Annotated[int, Meta(ge=1, le=10)] = 3
    retry_minutes: Annotated[float, Meta(ge=0, le=7 * 24 * 60)] = 60
    concurrency: Concurrency | None = None
    first_message: Text | None = None
    voicemail: Text | None = None


class CampaignConfig(Struct, kw_only=True, frozen=True):
    """Everything that is fixed when a campaign is created."""

    options: CampaignOptions
    created_at: datetime
    request_digest: str = ""
    row_count: int
    columns: list[str]
    variables: dict[str, int]
    """The column index of each variable."""
    outcome_fields: list[str]
    zone_groups: list[tuple[str, ...]]
    """Each distinct set of time zones that a contact may be in."""


class CampaignState(NamedTuple):
    id: str
    config: CampaignConfig
    status: CampaignStatus
    concurrency: int | None
    cause: str | None
    counts: dict[ContactStatus, int]
    ttl_s: float | None
    due_times: dict[int, float]
    """For each zone group with pending contacts, the time at which its first is due."""


class Attempt(Struct, frozen=True):
    """One claim of a contact. Its encoding is the fencing token: a transition applies only if it is still stored."""

    idempotency_key: str
    claimed_at: float
    sent_at: float | None = None
    """Set immediately before the request to the carrier. Without it, the contact was certainly not dialed."""
    carrier: str = ""
    """Set with `sent_at`."""
    error: str = ""


class Claim(NamedTuple):
    campaign_id: str
    contact_index: int
    attempt: Attempt
    contact: Contact
    result: ContactResult


def get_campaign_keys(campaign_id: str) -> list[str]:
    return [f"{CAMPAIGN_PREFIX}{campaign_id}:{suffix}" for suffix in KEY_SUFFIXES]


def get_queue_score(contact: Contact, position: float) -> float:
    """Each zone group has its own range of scores, so that a claim reads only the groups that may be called.

    `position` is an index for a contact that is due now, or the time at which a retry is due.
    """
    return contact.zone_group * GROUP_SCORE_RANGE + position
