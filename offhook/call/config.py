"""One call's turn-taking parameters. The settings supply the defaults, and an app's TwiML can override them."""

import math
from dataclasses import dataclass
from enum import Flag, auto


class InputType(Flag):
    NONE = 0
    SPEECH = auto()
    DTMF = auto()
    ANY = SPEECH | DTMF


@dataclass(frozen=True, kw_only=True)
class CallConfig:
    transcribes: bool = True
    """If False, half a second of speech counts as words."""
    interruptible: InputType = InputType.ANY
    reported_during_speech: InputType = InputType.NONE
    """The input that is reported to the agent although it did not interrupt."""
    reports_keys: bool = True
    preemptible: bool = False
    """If True, the next reply cancels the current one instead of waiting for it."""
    stop_after_s: float = 0
    """The duration of speech that pauses a reply. Words cancel the reply regardless of this value."""
    ignores_backchannels: bool = False
    partial_prompts: bool = False
    hints: tuple[str, ...] = ()
    """Words and phrases that the recognizer should expect."""
    end_of_turn_s: float | None = None
    """The silence that ends the caller's turn. If None, it is chosen from the transcript and the agent's question."""
    reply_pause_s: float = 0.4
    """The minimum time from the caller's last sound to a reply's first audio."""
    speculates: bool = False
    """Whether the agent receives SpeculativePrompt actions, which it may ignore."""
    is_outbound: bool = False
    idle_s: float = math.inf
    agent_timeout_s: float = math.inf
    """How long a prompt may go unanswered before the call fails."""
    time_limit_s: float = 3600
    failure_message: str | None = None
    """Replaces `Announcements.failure`."""
