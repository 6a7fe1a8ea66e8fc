"""Starts, pauses and ends the current reply. Barge-in stops first, and decides second.

No threshold distinguishes a laugh from a word. So a reply is paused at the caller's first sound, and the sound is
classified afterwards:

    from      condition                      to           actions
    playing   speech starts                  paused       clear, pause the engine, keep the unplayed audio
    paused    the turn ends without words    playing      replay from shortly before the clear
    paused    it started on the last word    played       treat any words as the answer
    either    words, or a key                interrupted  cancel, and tell the agent what was heard
    playing   the last mark returns          played       start the next reply
"""

from collections.abc import Iterator

from offhook.call.actions import Action, Interrupt
from offhook.call.caller_turn import CallerTurnTracker
from offhook.call.config import InputType
from offhook.call.events import SynthesisFailed
from offhook.call.hangup import HangupHandler
from offhook.call.reply import Reply
from offhook.call.state import Timer, TurnTakingState

MAX_FALSE_ALARMS = 2  # After this many, the line is noisy, and only words stop the reply.
MAX_PAUSE_S = 5.0
MAX_SYNTHESIS_FAILURES = 2
ENGINE_TIMEOUT_S = 15.0


class PlaybackHandler:
    def __init__(self, state: TurnTakingState, hangup: HangupHandler) -> None:
        self._state = state
        self._hangup = hangup
        self._synthesis_failure_count = 0

    def iter_timers(self, reply: Reply, now: float) -> Iterator[Timer]:
        state = self._state
        caller = state.caller
        if reply.started_at is None:
            yield now, state.queue.start_current
        if caller and reply.is_exhausted:
            yield caller.words_at, self.complete_reply
        if state.is_on_hold:
            if reply.paused_at is None:
                yield now, reply.pause
        elif caller and InputType.SPEECH in reply.interruptible:
            yield from self._iter_barge_in_timers(reply, caller)
        elif reply.paused_at is not None:
            yield now, reply.resume

    def iter_completion_timers(self, reply: Reply, now: float) -> Iterator[Timer]:
        if reply.is_finished(now):
            yield now, self.complete_reply
        yield max(reply.stalled_since, self._state.resumed_at) + ENGINE_TIMEOUT_S, self._handle_engine_timeout

    def interrupt_reply(self, now: float) -> list[Action]:
        state = self._state
        reply = state.queue.replies[0]
        state.expects_closing_token = reply.is_from_agent
        actions = state.queue.cancel_all(now)
        return [*actions, Interrupt(reply.turn.heard, reply.get_played_ms(now), reply.is_from_agent)]

    def complete_reply(self, now: float) -> list[Action]:
        state = self._state
        state.idle_since = now
        if state.queue.replies[0].is_from_agent:
            self._synthesis_failure_count = 0
        return state.queue.complete_current(now)

    def handle_synthesis_failure(self, failure: SynthesisFailed, now: float) -> list[Action]:
        state = self._state
        if state.caller and state.speculator.has_reply:
            state.caller.allows_speculation = False  # The prompt gets a new reply.
            return state.speculator.cancel()
        reply = state.queue.current
        if not reply or reply.index != failure.reply_index:
            return []
        self._synthesis_failure_count += 1
        is_exhausted = reply.turn.author == "gateway" or self._synthesis_failure_count > MAX_SYNTHESIS_FAILURES
        if is_exhausted or self._hangup.pending_outcome:
            return self._hangup.end_without_speech(failure.error, now)
        return self.interrupt_reply(now) + state.announce_text(state.announcements.please_repeat, now)

    def _iter_barge_in_timers(self, reply: Reply, caller: CallerTurnTracker) -> Iterator[Timer]:
        state = self._state
        if reply.paused_at is not None and reply.is_paused_on_last_word:
            yield caller.words_at if state.config.transcribes else reply.paused_at, self.complete_reply
        if state.is_pickup(caller):  # A longer turn is a recorded message, or a callee who wants to be heard.
            yield max(caller.words_at, caller.started_at + MAX_PAUSE_S), self._handle_barge_in
        elif not state.is_ignored(caller):
            yield caller.words_at, self._handle_barge_in
        if reply.paused_at is not None:
            yield reply.paused_at + MAX_PAUSE_S, self._resume_over_noise
        elif not caller.is_background and reply.turn.false_alarms < MAX_FALSE_ALARMS:
            yield caller.predict_voiced_at(state.config.stop_after_s), reply.pause

    def _handle_barge_in(self, now: float) -> list[Action]:
        """Send one Interrupt per turn, because an agent that replies to each would otherwise loop forever."""
        caller = self._state.caller
        assert caller
        if caller.has_interrupted:
            return self._state.queue.cancel_all(now)
        caller.has_interrupted = True
        return self.interrupt_reply(now)

    def _resume_over_noise(self, now: float) -> list[Action]:
        assert self._state.caller
        self._state.caller.is_background = True
        return self._state.queue.replies[0].resume(now)

    def _handle_engine_timeout(self, now: float) -> list[Action]:
        return self._hangup.end_without_speech(f"The engine produced no audio for {ENGINE_TIMEOUT_S:g} s.", now)
