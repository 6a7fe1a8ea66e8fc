"""One call's turn-taking, without I/O: events and the time in, actions out.

An event only updates the state. Then every timer that is due runs, in the order of `_iter_timers`.

A call ends only when nothing else can be done. While a reply is late the caller is asked to wait, and after a lost
reply or transcript, to repeat.
"""

import math
from collections.abc import Iterator

from offhook.call import events
from offhook.call.actions import Action
from offhook.call.announcements import Announcements
from offhook.call.caller_input import CallerInputHandler
from offhook.call.commands import CommandHandler
from offhook.call.config import CallConfig, InputType
from offhook.call.events import Ended, Event, TranscriptMode
from offhook.call.hangup import HangupHandler
from offhook.call.phrases import get_phrase_table, split_tokens
from offhook.call.playback import PlaybackHandler
from offhook.call.silence import SilenceHandler
from offhook.call.state import Timer, TurnTakingState
from offhook.call.turn_counter import TurnCounter
from offhook.synthesis import Voice
from offhook.text.lexicon import Lexicon

# A timer that is SUSPENSION_S late shows that the process was not running. A heartbeat ensures that one is due.
SUSPENSION_S = 1.0
HEARTBEAT_S = 2.0


class CallStateMachine:
    def __init__(
        self, now: float, config: CallConfig, voice: Voice, lexicon: Lexicon, first_turn: int = 0, elapsed_s: float = 0
    ) -> None:
        """`first_turn` and `elapsed_s` restore the turn index and duration of a resumed call."""
        self._state = state = TurnTakingState(now, config, voice, lexicon, TurnCounter(now - elapsed_s, first_turn))
        self._hangup = HangupHandler(state)
        self._playback = PlaybackHandler(state, self._hangup)
        self._silence = SilenceHandler(state, self._hangup)
        self._caller_input = CallerInputHandler(state, self._playback, self._hangup)
        self._commands = CommandHandler(state, self._playback, self._hangup)
        self.next_timer_at = self._find_next_timer(now)
        """When to send TimerExpired. None once the call has ended."""

    @property
    def pending_outcome(self) -> Ended | None:
        """How the call will end once the queued replies have played."""
        return self._hangup.pending_outcome

    @property
    def is_quiet(self) -> bool:
        """Whether nobody is speaking, and no reply is awaited."""
        state = self._state
        return not (state.queue.replies or state.caller or state.watchdog.is_waiting)

    @property
    def announcements(self) -> Announcements:
        return self._state.announcements

    @property
    def transcript_mode(self) -> TranscriptMode:
        state = self._state
        if not (caller := state.caller):
            return TranscriptMode.NONE
        reply = state.queue.current
        may_interrupt = reply and InputType.SPEECH in reply.interruptible
        may_delay_timer = not caller.text and (caller.delays_silence_timer or state.watchdog.timeout_at < math.inf)
        needs_partials = state.config.partial_prompts or may_interrupt or may_delay_timer
        return TranscriptMode.PARTIAL if needs_partials else TranscriptMode.FINAL

    @property
    def hints(self) -> tuple[str, ...]:
        """The phrases that the recognizer should expect. It cannot tell a lone "bye" from "five" without context."""
        state = self._state
        is_farewell = get_phrase_table("en").closings.matches_end(split_tokens(state.queue.latest_agent_text))
        return (*state.config.hints, "Bye") if is_farewell else state.config.hints

    def find_exceeded_limit(self, text: str) -> str | None:
        """Describe the limit that one more reply of `text` would exceed."""
        return self._state.queue.find_exceeded_limit(1, len(text))

    def handle_event(self, event: Event, now: float) -> list[Action]:
        if self.next_timer_at is None:
            return []
        state = self._state
        if now > self.next_timer_at + SUSPENSION_S:
            state.restart_timeouts(now)
        actions = self._apply_event(event, now)
        while not self._hangup.has_ended:
            if callback := next((callback for deadline, callback in self._iter_timers(now) if deadline <= now), None):
                actions += callback(now)
            elif due := state.queue.advance_to(now) or state.speculator.advance_to(now):
                actions += due
            else:
                break
        self.next_timer_at = self._find_next_timer(now)
        return actions

    def _apply_event(self, event: Event, now: float) -> list[Action]:
        state = self._state
        match event:
            case events.AudioSynthesized():
                state.queue.append_audio(event)
                state.speculator.append_audio(event)
            case events.SynthesisFailed():
                return self._playback.handle_synthesis_failure(event, now)
            case events.MarkReturned(name):
                if reply := state.queue.current:
                    reply.confirm_mark(name, now)
            case events.TimerExpired():
                pass
            case Ended():
                return self._hangup.end_call(event, now)
            case events.HoldChanged(is_on_hold):
                state.is_on_hold = is_on_hold
                state.idle_since = now
                return self._caller_input.end_turn(now) if is_on_hold and state.caller else []
            case _ if self.pending_outcome:
                pass  # Nothing interrupts or extends the final replies.
            case events.SpeechStarted() | events.SpeechStopped() | events.TranscriptReceived():
                return self._caller_input.handle_recognition(event, now)
            case events.DtmfReceived():
                return state.speculator.cancel() + self._caller_input.handle_key(event, now)
            case events.Say() if state.speculator.is_unconfirmed(event):
                return state.speculator.add_token(event, now)
            case _:
                return state.speculator.cancel() + self._commands.handle_command(event, now)
        return []

    def _find_next_timer(self, now: float) -> float | None:
        if self._hangup.has_ended:
            return None
        state = self._state
        deadlines = (deadline for deadline, _ in self._iter_timers(-math.inf))
        return min(now + HEARTBEAT_S, state.queue.next_timer_at, state.speculator.next_timer_at, *deadlines)

    def _iter_timers(self, now: float) -> Iterator[Timer]:
        """Yield the running timers, highest priority first."""
        reply = self._state.queue.current
        if reply:
            yield from self._playback.iter_timers(reply, now)
        if caller := self._state.caller:
            yield from self._caller_input.iter_timers(caller)
        if reply:
            yield from self._playback.iter_completion_timers(reply, now)
        yield from self._silence.iter_timers()
        yield from self._hangup.iter_timers(now)
