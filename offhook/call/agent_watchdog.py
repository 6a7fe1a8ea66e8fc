"""Times the wait for the agent's reply."""

import math

FIRST_NOTICE_S = 10.0
NOTICE_INTERVAL_S = 20.0
MAX_WAIT_NOTICES = 3  # With the interval that follows them, long enough for a chat server to load its model.


class AgentWatchdog:
    def __init__(self, timeout_s: float) -> None:
        self.notice_at = math.inf
        """When to tell the caller that the reply is late."""
        self.timeout_at = math.inf
        self._timeout_s = timeout_s
        self._notice_count = 0

    @property
    def is_waiting(self) -> bool:
        return self.notice_at < math.inf

    def start(self, now: float, excluded_s: float = 0) -> None:
        """An earlier prompt's timeout continues, less the `excluded_s` seconds in which the caller was speaking."""
        self.timeout_at = min(self.timeout_at + excluded_s, now + self._timeout_s)
        self.notice_at = now + FIRST_NOTICE_S
        self._notice_count = 0

    def restart(self, now: float) -> None:
        """Restart the timers that are running."""
        if self.timeout_at < math.inf:
            self.timeout_at = now + self._timeout_s
        self.notice_at = max(self.notice_at, now + FIRST_NOTICE_S)

    def stop(self) -> None:
        self.notice_at = self.timeout_at = math.inf

    def record_notice(self, now: float) -> None:
        """Schedule the next notice, or stop waiting after MAX_WAIT_NOTICES."""
        self._notice_count += 1
        self.notice_at = now + NOTICE_INTERVAL_S if self._notice_count <= MAX_WAIT_NOTICES else math.inf
