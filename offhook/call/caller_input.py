"""Converts the caller's speech and keys into turns, and prompts the agent with them."""

from collections.abc import Iterator

from offhook.call import events
from offhook.call.actions import Action, Prompt, SpeakingChanged
from offhook.call.caller_turn import CallerTurnTracker
from offhook.call.config import InputType
from offhook.call.hangup import HangupHandler
from offhook.call.playback import PlaybackHandler
from offhook.call.speculation import SPECULATION_LEAD_S
from offhook.call.state import Timer, TurnTakingState
from offhook.language_codes import CODES

PICKUP_MS = 1000  # Speech that starts this early in an outbound greeting cannot be a reaction to it.
MAX_TRANSCRIPTION_FAILURES = 2


class CallerInputHandler:
    def __init__(self, state: TurnTakingState, playback: PlaybackHandler, hangup: HangupHandler) -> None:
        self._state = state
        self._playback = playback
        self._hangup = hangup
        self._transcription_failure_count = 0

    def iter_timers(self, caller: CallerTurnTracker) -> Iterator[Timer]:
        state = self._state
        ends_at = caller.get_end_time(is_ignored=state.is_ignored(caller))
        yield ends_at, self.end_turn
        will_prompt = caller.is_settled and caller.text and not (caller.transcript.error or state.queue.replies)
        if caller.allows_speculation and will_prompt and not state.speculator.is_active:
            yield ends_at - SPECULATION_LEAD_S, lambda _: state.speculator.start(caller.text)

    def handle_recognition(self, event: events.FromRecognition, now: float) -> list[Action]:
        state = self._state
        if not (caller := state.caller):
            if isinstance(event, events.SpeechStarted) and not state.is_on_hold:
                return self._start_turn(event, now)
            return []
        match event:
            case events.SpeechStarted():
                caller.handle_speech_started(event, now)
                return state.speculator.cancel()
            case events.SpeechStopped():
                caller.handle_speech_stopped(event, now)
            case events.TranscriptReceived(text, language):
                has_changed = text != caller.text
                caller.handle_transcript(event, now)
                if has_changed and state.config.partial_prompts and self._should_prompt(caller, now):
                    return [Prompt(text, last=False, language=language)]
        return []

    def handle_key(self, key: events.DtmfReceived, now: float) -> list[Action]:
        state = self._state
        config = state.config
        reply = state.queue.current
        state.reset_idle_timer(now)
        state.watchdog.restart(now)  # The agent may be waiting for the rest of a number.
        actions: list[Action] = []
        if reply and reply.is_exhausted:
            actions = self._playback.complete_reply(now)
        elif reply and config.reports_keys and InputType.DTMF in reply.interruptible:
            actions = self._playback.interrupt_reply(now)
        actions.append(state.record_caller_turn(now, keypress=True))
        if config.reports_keys and (not state.queue.replies or InputType.DTMF in config.reported_during_speech):
            state.queue.late_tokens.expect_new_reply()
            actions.append(key)
        return actions

    def end_turn(self, now: float) -> list[Action]:
        state = self._state
        caller = state.caller
        assert caller
        state.caller = None
        caller.stop_speech(now)  # A hold or MAX_TURN_S ends a turn without a pause.
        actions: list[Action] = [SpeakingChanged("caller", False)]
        if (error := caller.transcript.error) and (caller.has_interrupted or not state.queue.replies):
            return actions + self._handle_transcription_failure(error, now)
        if self._should_prompt(caller, now):
            return actions + self._prompt_agent(caller, now)
        if state.is_pickup(caller) and caller.words_at <= now:
            state.pickup_turn_count += 1
            if (greeting := state.queue.replies[0]).paused_at is not None:
                greeting.playout.restart()
            actions.append(state.record_caller_turn(caller.started_at, caller.text))
        return actions

    def _start_turn(self, event: events.SpeechStarted, now: float) -> list[Action]:
        state = self._state
        reply = state.queue.current
        language = CODES.get(state.queue.voice.language or "")
        state.caller = CallerTurnTracker(state.config, now - event.ago_s, state.queue.latest_agent_text, language)
        state.caller.started_over_reply = bool(reply and reply.is_audible)
        state.caller.started_at_pickup = not reply or reply.get_played_ms(now) < PICKUP_MS
        return [SpeakingChanged("caller", True)]

    def _should_prompt(self, caller: CallerTurnTracker, now: float) -> bool:
        state = self._state
        has_words = caller.words_at <= now
        if caller.has_interrupted or not state.queue.replies:
            return has_words or not state.config.transcribes  # Without transcripts, any sound is an answer.
        is_reported = InputType.SPEECH in state.config.reported_during_speech or not caller.started_over_reply
        return has_words and is_reported and not state.is_ignored(caller)

    def _prompt_agent(self, caller: CallerTurnTracker, now: float) -> list[Action]:
        state = self._state
        self._transcription_failure_count = 0
        state.reset_idle_timer(now)
        state.queue.record_prompt(caller.stopped_at, caller.transcription_s, now)
        turn = state.record_caller_turn(caller.started_at, caller.text)
        if state.speculator.has_reply:
            state.watchdog.stop()
        else:
            state.watchdog.start(now, excluded_s=now - caller.started_at)
        state.speculator.confirm(now)
        return [Prompt(caller.text, language=caller.transcript.language), turn]

    def _handle_transcription_failure(self, error: str, now: float) -> list[Action]:
        self._transcription_failure_count += 1
        if self._transcription_failure_count > MAX_TRANSCRIPTION_FAILURES:
            return self._hangup.fail_call(events.EndReason.HEARING_FAILED, error, now)
        return self._state.announce_text(self._state.announcements.please_repeat, now)
