"""A reply that is generated and synthesized before the caller's turn is confirmed to have ended."""

import math

from offhook.call.actions import Action, CancelSpeculation, CancelSynthesis, SaveTurn, SpeculativePrompt
from offhook.call.events import AudioSynthesized, Say
from offhook.call.reply_queue import ReplyQueue
from offhook.call.spoken_reply import SpokenReply
from offhook.call.turn_counter import TurnCounter, TurnPosition

# A pause that probably does not end the turn costs no request until this long before it would end.
SPECULATION_LEAD_S = 1.0


class Speculator:
    """Keeps the reply out of the queue, so that neither the carrier nor the record sees it until it is confirmed."""

    def __init__(self, queue: ReplyQueue, turns: TurnCounter) -> None:
        self.is_active = False
        self._queue = queue
        self._turns = turns
        self._speculation_id = 0
        self._confirmed_id: int | None = None
        self._reply: SpokenReply | None = None

    @property
    def next_timer_at(self) -> float:
        return self._reply.next_timer_at if self._reply else math.inf

    @property
    def has_reply(self) -> bool:
        return self._reply is not None

    def start(self, text: str) -> list[Action]:
        self.is_active = True
        self._speculation_id += 1
        return [SpeculativePrompt(self._speculation_id, text)]

    def cancel(self) -> list[Action]:
        if not self.is_active:
            return []
        actions: list[Action] = [CancelSynthesis()] if self._reply else []
        self.is_active = False
        self._reply = None
        return [*actions, CancelSpeculation()]

    def confirm(self, now: float) -> None:
        """Move any reply to the queue, where its remaining tokens follow it."""
        self._confirmed_id = self._speculation_id if self.is_active else None
        if self._reply:
            self._queue.add_speculative_reply(self._reply, now)
        self.is_active = False
        self._reply = None

    def is_unconfirmed(self, token: Say) -> bool:
        return token.speculation_id not in (None, self._confirmed_id)

    def add_token(self, token: Say, now: float) -> list[Action]:
        """Drop `token` if its speculation was cancelled."""
        if not self.is_active or token.speculation_id != self._speculation_id:
            return []
        actions: list[Action] = []
        if not self._reply and token.text.strip():
            position = TurnPosition(self._turns.turn_count + 1, at_ms=0)  # The caller's turn precedes it.
            self._reply = self._queue.create_spoken_reply(position, token.options.voice)
            actions = self._reply.start(now, not_before=math.inf)
        if self._reply and self._reply.is_open:
            self._reply.write_token(token, now)
        return actions

    def append_audio(self, audio: AudioSynthesized) -> None:
        if self._reply:
            self._reply.append_audio(audio)

    def advance_to(self, now: float) -> list[Action]:
        actions = self._reply.advance_to(now) if self._reply else []
        return [action for action in actions if not isinstance(action, SaveTurn)]
