"""Stops an app that answers the end of each session by starting another from looping for ever."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from offhook.call.events import EndReason
from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.state import CallRecord

MAX_SESSIONS = 100
MAX_CONSECUTIVE_FAILURES = 3
STABLE_SESSION_S = 60  # A session that lasts this long resets the count of failures.


class SessionCounts(NamedTuple):
    """They travel in the query of each webhook URL that the gateway issues, which Twilio signs."""

    session_count: int = 0
    failure_count: int = 0

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Self:
        values = [query.get(f"offhook_{field}", "") for field in cls._fields]
        return cls(*(int(value[:9]) if value.isdecimal() else 0 for value in values))

    def to_query(self) -> dict[str, str]:
        return {f"offhook_{field}": str(value) for field, value in self._asdict().items() if value}

    def add_session(self, record: CallRecord | None) -> "SessionCounts":
        """Count the session that `record` ended with. An app may keep offering a call to a full gateway."""
        has_failed = False
        if record and record.end_reason and record.session_started_at and record.ended_at:
            is_short = (record.ended_at - record.session_started_at).total_seconds() < STABLE_SESSION_S
            is_failure = END_POLICIES[record.end_reason].is_announced or record.end_reason is EndReason.TIME_LIMIT
            has_failed = is_short and is_failure
        return SessionCounts(self.session_count + 1, self.failure_count + 1 if has_failed else 0)

    def find_exceeded_limit(self) -> str | None:
        """Describe the limit that one more session would exceed, if any."""
        if self.failure_count >= MAX_CONSECUTIVE_FAILURES:
            return f"it started another session after {self.failure_count} in a row had failed"
        if self.session_count >= MAX_SESSIONS:
            return f"it started over {MAX_SESSIONS} sessions in one call"
        return None
