"""Discards the tokens that an agent still sends for a reply that was cancelled."""

import math

from offhook.call.events import Say
from offhook.call.spoken_reply import TOKEN_TIMEOUT_S

MIN_REPLY_GAP_S = 0.25
MAX_REPLY_GAP_S = 1.0


class LateTokenFilter:
    """Tokens carry no reply id. An agent may stream a cancelled reply to its last token, or abandon it silently."""

    def __init__(self) -> None:
        self._discard_until = -math.inf
        self._expects_new_reply = False
        self._started_with_space = False
        self._previous_token_at: float | None = None
        self._max_token_gap_s = 0.0

    def discard_open_reply(self, now: float) -> None:
        self._discard_until = now + TOKEN_TIMEOUT_S
        self._expects_new_reply = False

    def expect_new_reply(self) -> None:
        """The agent has received a key, so any later token may belong to its answer."""
        self._expects_new_reply = True

    def reset(self) -> None:
        self._discard_until = -math.inf
        self._previous_token_at = None
        self._max_token_gap_s = 0

    def accept_token(self, token: Say, now: float) -> bool:
        """Return False if `token` continues the cancelled reply."""
        if self._previous_token_at is None:
            self._started_with_space = token.text[:1].isspace()
            self._previous_token_at = now
        gap_s = now - self._previous_token_at
        is_late = now < self._discard_until and not self._starts_new_reply(token.text, gap_s)
        self._discard_until = now + TOKEN_TIMEOUT_S if is_late else -math.inf
        self._previous_token_at = now
        self._max_token_gap_s = max(self._max_token_gap_s, gap_s)
        if token.last:
            self.reset()
        return not is_late

    def _starts_new_reply(self, text: str, gap_s: float) -> bool:
        """Prefer True when in doubt: speaking a stale token is less harmful than dropping an answer."""
        if not self._expects_new_reply or (text[:1].isspace() and not self._started_with_space):
            return False
        reply_gap_s = min(max(2 * self._max_token_gap_s, MIN_REPLY_GAP_S), MAX_REPLY_GAP_S)
        return gap_s > reply_gap_s or text.lstrip("¿¡\"'*")[:1].isupper()
