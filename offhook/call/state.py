"""The state that the parts of the call's state machine share."""

import math
from collections.abc import Callable

from offhook.call.actions import Action, CallerTurn, SaveTurn
from offhook.call.agent_watchdog import AgentWatchdog
from offhook.call.announcements import Announcements, get_announcements
from offhook.call.caller_turn import CallerTurnTracker
from offhook.call.config import CallConfig
from offhook.call.events import Say
from offhook.call.reply_queue import ReplyQueue
from offhook.call.speculation import Speculator
from offhook.call.turn_counter import TurnCounter
from offhook.synthesis import Voice
from offhook.text.lexicon import Lexicon

MAX_PICKUP_TURNS = 2

type Timer = tuple[float, Callable[[float], list[Action]]]
"""A deadline, and the callback that receives the current time once it has passed."""


class TurnTakingState:
    def __init__(self, now: float, config: CallConfig, voice: Voice, lexicon: Lexicon, turns: TurnCounter) -> None:
        self.config = config
        self.turns = turns
        self.queue = ReplyQueue(config, voice, lexicon, turns)
        self.speculator = Speculator(self.queue, turns)
        self.watchdog = AgentWatchdog(config.agent_timeout_s)
        self.caller: CallerTurnTracker | None = None
        """The caller's turn in progress."""
        self.is_on_hold = False
        self.idle_since = now
        self.has_prompted_idle_caller = False
        self.resumed_at = -math.inf
        """When the process last resumed after a suspension."""
        self.pickup_turn_count = 0
        self.expects_closing_token = False
        """Twilio's framework follows an interrupt with an empty last token."""

    @property
    def announcements(self) -> Announcements:
        return get_announcements(self.queue.voice.language)

    def is_pickup(self, caller: CallerTurnTracker) -> bool:
        """Whether `caller` is only answering the phone, over the greeting of an outbound call."""
        reply = self.queue.current
        is_greeting = self.config.is_outbound and reply is not None and reply.index == 0
        is_pickup = caller.started_at_pickup or caller.is_hello
        return is_greeting and is_pickup and self.pickup_turn_count < MAX_PICKUP_TURNS

    def is_ignored(self, caller: CallerTurnTracker) -> bool:
        """Whether the words of `caller` leave the current reply playing."""
        is_backchannel = self.config.ignores_backchannels and caller.is_backchannel
        return bool(self.queue.replies) and (is_backchannel or self.is_pickup(caller))

    def announce_text(self, text: str, now: float) -> list[Action]:
        return self.queue.add_announcement(Say(text), now)

    def record_caller_turn(self, started_at: float, text: str = "", *, keypress: bool = False) -> SaveTurn:
        index, at_ms = self.turns.allocate_turn(started_at)
        return SaveTurn(index, CallerTurn(text=text, at_ms=at_ms, keypress=keypress))

    def reset_idle_timer(self, now: float) -> None:
        self.idle_since = now
        self.has_prompted_idle_caller = False

    def restart_timeouts(self, now: float) -> None:
        """While the process was suspended, neither the engine, the agent nor the caller could be heard from."""
        self.resumed_at = self.idle_since = now
        self.watchdog.restart(now)
