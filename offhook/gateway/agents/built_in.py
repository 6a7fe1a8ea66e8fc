"""The base class of the demo agent and the LLM agent."""

import asyncio
from dataclasses import replace

from offhook.call.actions import ToAgent
from offhook.call.config import CallConfig
from offhook.call.events import ChangeVoice
from offhook.language_codes import get_language_tag
from offhook.synthesis import Voice


class BuiltInAgent:
    def __init__(self, call_config: CallConfig, voice: Voice, idle_s: float) -> None:
        self.call_config = replace(call_config, idle_s=idle_s)
        self.voice = voice
        self.caller_language = get_language_tag(voice.language)
        self._actions = asyncio.Queue[ToAgent]()

    def handle_action(self, action: ToAgent) -> None:
        if isinstance(action, ChangeVoice):
            self.caller_language = get_language_tag(action.voice.language)
        else:
            self._actions.put_nowait(action)
