"""Breaks a silence: announces that the agent's reply is late, or prompts an idle caller."""

import math
from collections.abc import Iterator

from offhook.call.actions import Action
from offhook.call.events import Ended, EndReason
from offhook.call.hangup import HangupHandler
from offhook.call.state import Timer, TurnTakingState

MIN_NOISE_S = 2.0  # The transcript of a shorter sound may be empty only because its first word is unfinished.


class SilenceHandler:
    def __init__(self, state: TurnTakingState, hangup: HangupHandler) -> None:
        self._state = state
        self._hangup = hangup

    def iter_timers(self) -> Iterator[Timer]:
        state = self._state
        if self._hangup.pending_outcome or (state.caller and state.caller.words_at < math.inf):
            return
        yield state.watchdog.timeout_at, self._handle_agent_timeout
        if not (state.queue.replies or state.is_on_hold):
            yield self._get_silence_timer()

    def _get_silence_timer(self) -> Timer:
        state = self._state
        if state.watchdog.is_waiting:
            deadline, callback = state.watchdog.notice_at, self._announce_late_reply
        else:
            deadline, callback = state.idle_since + state.config.idle_s, self._prompt_idle_caller
        if not (caller := state.caller):
            return deadline, callback
        # A sound is in progress, and only a transcript shows that it is noise.
        if caller.transcribed_at >= max(deadline, caller.started_at + MIN_NOISE_S):
            return deadline, callback
        return math.inf if caller.delays_silence_timer else deadline, self._request_partial_transcripts

    def _request_partial_transcripts(self, now: float) -> list[Action]:
        assert self._state.caller
        self._state.caller.delays_silence_timer = True
        return []

    def _announce_late_reply(self, now: float) -> list[Action]:
        state = self._state
        state.watchdog.record_notice(now)
        text = state.announcements.please_wait if state.watchdog.is_waiting else state.announcements.please_repeat
        return state.announce_text(text, now)

    def _prompt_idle_caller(self, now: float) -> list[Action]:
        state = self._state
        if state.has_prompted_idle_caller:
            goodbye = state.announcements.goodbye_to_silence
            return self._hangup.begin_hangup(Ended(EndReason.CALLER_SILENT), now, goodbye)
        state.has_prompted_idle_caller = True
        return state.announce_text(state.announcements.still_there, now)

    def _handle_agent_timeout(self, now: float) -> list[Action]:
        error = f"The agent gave no answer within {self._state.config.agent_timeout_s:g} s (agent_timeout_seconds)."
        return self._hangup.fail_call(EndReason.AGENT_FAILED, error, now)
