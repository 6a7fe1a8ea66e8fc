"""The flags of `offhook campaign` that are fields of POST /v1/campaigns. The gateway supplies their defaults."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CampaignFlags:
    from_: Annotated[str | None, Parameter(name="--from")] = None
    """One of your account's numbers. Local numbers in the file are read as in its country."""
    agent: str | None = None
    """A named agent."""
    carrier: str | None = None
    """Which carrier dials, if several are set up."""
    hours: str | None = None
    """When to call, in the callee's local time, or any. By default, 09:00-20:00."""
    attempts: int | None = None
    """The most calls to a busy or unanswered number. By default, 3."""
    retry_minutes: float | None = None
    """The wait between attempts. By default, 60."""
    concurrency: int | None = None
    """The most calls at once. By default, the cluster's free capacity."""
    first_message: str | None = None
    """Replaces the agent's greeting. {{ name }} inserts a column."""
    voicemail: str | None = None
    """What to leave on an answering machine. {{ name }} inserts a column."""
    dry_run: Annotated[bool, Parameter(negative="")] = False
    """Only check the file, and dial nothing."""
