"""Applies the commands of the agent and of an operator."""

from typing import assert_never

from offhook.call import events
from offhook.call.actions import Action
from offhook.call.events import Ended, EndReason, Say
from offhook.call.hangup import HangupHandler
from offhook.call.playback import PlaybackHandler
from offhook.call.state import TurnTakingState


class CommandHandler:
    def __init__(self, state: TurnTakingState, playback: PlaybackHandler, hangup: HangupHandler) -> None:
        self._state = state
        self._playback = playback
        self._hangup = hangup

    def handle_command(self, command: events.FromAgent | events.FromOperator, now: float) -> list[Action]:
        state = self._state
        match command:
            case Say():
                return self._handle_token(command, now) + self._enforce_limits(now)
            case events.PlayClip() | events.SendDigits():
                state.watchdog.stop()
                return state.queue.add_sound(command, now) + self._enforce_limits(now)
            case events.ReplyPending():
                state.watchdog.start(now)
                state.expects_closing_token = False
                state.queue.late_tokens.reset()
                return []
            case events.ChangeVoice():
                return [command, *state.queue.change_voice(command)]
            case events.Announce(text):
                state.watchdog.restart(now)
                return state.queue.add_announcement(Say(text), now, author="operator")
            case events.InterruptReply():
                state.idle_since = now
                return self._playback.interrupt_reply(now) if state.queue.replies else []
            case events.Transfer(to):
                return self._hangup.begin_transfer(to, now)
            case events.EndCall(handoff_data):
                return self._hangup.begin_hangup(Ended(EndReason.AGENT_HUNG_UP, handoff_data=handoff_data), now)
            case events.AgentFailed(error):
                return self._hangup.fail_call(EndReason.AGENT_FAILED, error, now)
            case _:
                assert_never(command)

    def _handle_token(self, token: Say, now: float) -> list[Action]:
        state = self._state
        is_accepted = state.queue.late_tokens.accept_token(token, now)
        is_empty_reply = token.last and not (state.expects_closing_token or state.queue.open_reply)
        if token.last:
            state.expects_closing_token = False
        if not is_accepted:
            return []
        if token.text.strip() or is_empty_reply:
            if state.watchdog.is_waiting:
                state.idle_since = now
            state.watchdog.stop()
        return state.queue.add_token(token, now)

    def _enforce_limits(self, now: float) -> list[Action]:
        queue = self._state.queue
        if not (limit := queue.find_exceeded_limit()):
            return []
        return queue.cancel_all(now) + self._hangup.fail_call(EndReason.AGENT_FAILED, f"The agent had {limit}.", now)
