"""Leaves a message on an answering machine."""

from dataclasses import replace

from offhook.call.actions import ToAgent
from offhook.call.config import CallConfig, InputType
from offhook.call.events import EndCall, Say
from offhook.gateway.agents.base import EventCallback
from offhook.language_codes import get_language_tag
from offhook.synthesis import Voice


class VoicemailAgent:
    def __init__(self, call_config: CallConfig, voice: Voice, message: str) -> None:
        self.call_config = replace(call_config, interruptible=InputType.NONE)
        self.voice = voice
        self.caller_language = get_language_tag(voice.language)
        self._message = message

    async def run(self, emit: EventCallback) -> None:
        emit(Say(self._message))
        emit(EndCall())

    def handle_action(self, action: ToAgent) -> None:
        """Ignore input from the answering machine."""
