"""Ends the call: at once, or after its final replies have played."""

import math
from collections.abc import Iterator

from offhook.call.actions import Action
from offhook.call.config import InputType
from offhook.call.events import RESUMABLE_END_REASONS, Ended, EndReason, ReplyOptions, Say
from offhook.call.state import Timer, TurnTakingState

FINAL_REPLY_TIMEOUT_S = 30.0
TRANSFER_GRACE_S = 4.0  # Enough for "Let me put you through".
MAX_TURNS = 10_000

_DISCONNECT_REASONS = (EndReason.CALLER_HUNG_UP, *RESUMABLE_END_REASONS)


class HangupHandler:
    def __init__(self, state: TurnTakingState) -> None:
        self.pending_outcome: Ended | None = None
        self.has_ended = False
        self._state = state
        self._transfer_at = math.inf
        self._has_reached_time_limit = False

    def iter_timers(self, now: float) -> Iterator[Timer]:
        state = self._state
        if outcome := self.pending_outcome:
            yield self._transfer_at if state.queue.replies else now, lambda now: self.end_call(outcome, now)
        if state.turns.turn_count > MAX_TURNS and not self._has_reached_time_limit:
            yield now, self._handle_time_limit
        grace_s = FINAL_REPLY_TIMEOUT_S if self._has_reached_time_limit else 0
        yield state.turns.answered_at + state.config.time_limit_s + grace_s, self._handle_time_limit

    def begin_hangup(self, outcome: Ended, now: float, message: str = "") -> list[Action]:
        """End the call with `outcome` once the queued replies and `message` have played."""
        queue = self._state.queue
        self.pending_outcome = outcome
        for clip in queue.clips:
            clip.limit_loops()
        options = ReplyOptions(interruptible=InputType.NONE)
        return self._stop_listening(now) + queue.add_announcement(Say(message, options=options), now)

    def begin_transfer(self, to: str, now: float) -> list[Action]:
        self._transfer_at = now + TRANSFER_GRACE_S
        return self.begin_hangup(Ended(EndReason.TRANSFERRED, transfer_to=to), now)

    def fail_call(self, reason: EndReason, error: str, now: float) -> list[Action]:
        state = self._state
        actions = state.queue.cancel_all(now) if state.queue.clips else []  # Hold music would delay the message.
        message = state.announcements.failure if state.config.failure_message is None else state.config.failure_message
        return actions + self.begin_hangup(Ended(reason, error), now, message)

    def end_without_speech(self, error: str, now: float) -> list[Action]:
        """A hangup or transfer that is pending takes place without its final replies."""
        return self.end_call(self.pending_outcome or Ended(EndReason.ENGINE_FAILED, error), now)

    def end_call(self, outcome: Ended, now: float) -> list[Action]:
        self.has_ended = True
        # A disconnect during the final replies does not change the end reason, unless it leaves nobody to transfer.
        cancels_transfer = outcome.reason is EndReason.CALLER_HUNG_UP and self._transfer_at < math.inf
        if self.pending_outcome and outcome.reason in _DISCONNECT_REASONS and not cancels_transfer:
            outcome = self.pending_outcome
        return [*self._state.queue.cancel_all(now), *self._stop_listening(now), outcome]

    def _handle_time_limit(self, now: float) -> list[Action]:
        state = self._state
        outcome = self.pending_outcome or Ended(EndReason.TIME_LIMIT)
        if self._has_reached_time_limit:
            return self.end_call(outcome, now)
        self._has_reached_time_limit = True
        if self.pending_outcome:
            return []
        return state.queue.cancel_all(now) + self.begin_hangup(outcome, now, state.announcements.goodbye_at_time_limit)

    def _stop_listening(self, now: float) -> list[Action]:
        state = self._state
        caller = state.caller
        state.caller = None
        actions = state.speculator.cancel()
        if caller and caller.words_at <= now:
            actions.append(state.record_caller_turn(caller.started_at, caller.text))
        return actions
