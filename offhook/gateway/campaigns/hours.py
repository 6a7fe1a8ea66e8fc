"""The local hours within which a contact may be called. A contact may be in any of several time zones."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from offhook.errors import InvalidFieldError

DAY_MINUTES = 24 * 60
CLOSING_MARGIN = timedelta(minutes=1)  # A carrier may queue a call, and the phone must not ring after closing.
SEARCH_DAYS = 3
_RANGE = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?\s*[-–]\s*([0-9]{1,2})(?::([0-5][0-9]))?")


class CallingHours(NamedTuple):
    start_minute: int
    duration_minutes: int
    """The period may span midnight."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip().lower() == "any":
            return cls(0, DAY_MINUTES)
        if match := _RANGE.fullmatch(text.strip()):
            start = 60 * int(match[1]) + int(match[2] or 0)
            end = 60 * int(match[3]) + int(match[4] or 0)
            duration = end - start if end >= start else end - start + DAY_MINUTES
            # "9-5" and "9:00-5:00" probably mean 17:00, and would otherwise allow calls at night.
            is_ambiguous = end < start and len(match[3]) == 1
            if start < DAY_MINUTES and end <= DAY_MINUTES and duration > 1 and not is_ambiguous:
                return cls(start, duration)
        raise InvalidFieldError("hours", "hours must be a range on the 24-hour clock, such as 09:00-20:00, or any.")

    @property
    def is_unlimited(self) -> bool:
        return self.duration_minutes == DAY_MINUTES

    def is_open(self, zones: Sequence[str], at: datetime) -> bool:
        local_times = (each.astimezone(ZoneInfo(zone)) for zone in zones for each in (at, at + CLOSING_MARGIN))
        return all(
            (60 * local.hour + local.minute - self.start_minute) % DAY_MINUTES < self.duration_minutes
            for local in local_times
        )

    def find_next_opening(self, zones: Sequence[str], after: datetime) -> datetime | None:
        """Return the first time from `after` at which all `zones` are open, or None if their hours do not overlap."""
        if self.is_open(zones, after):
            return after
        start = time(*divmod(self.start_minute, 60))
        openings = {
            datetime.combine(after.date() + timedelta(days), start, ZoneInfo(zone)).astimezone(UTC)
            for zone in zones
            for days in range(-1, SEARCH_DAYS)
        }
        return next((at for at in sorted(openings) if at > after and self.is_open(zones, at)), None)
