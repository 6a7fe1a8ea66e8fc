"""Stands in for an agent that could not be created, so that the call ends as it does after any agent's failure."""

from offhook.call.config import CallConfig
from offhook.gateway.agents.base import AgentError, EventCallback
from offhook.gateway.agents.built_in import BuiltInAgent
from offhook.synthesis import Voice


class FailedAgent(BuiltInAgent):
    def __init__(self, call_config: CallConfig, voice: Voice, error: AgentError) -> None:
        super().__init__(call_config, voice, call_config.idle_s)
        self._error = error

    async def run(self, emit: EventCallback) -> None:
        raise self._error
