"""The interface that an agent implements."""

from collections.abc import Callable
from typing import Protocol

from offhook.call.actions import ToAgent
from offhook.call.config import CallConfig
from offhook.call.events import FromAgent
from offhook.errors import OffhookError
from offhook.synthesis import Voice

EventCallback = Callable[[FromAgent], None]


class AgentError(OffhookError):
    """An agent's failure. The message is stored in the call's record."""


class Agent(Protocol):
    call_config: CallConfig
    voice: Voice
    """The call's initial voice."""
    caller_language: str
    """A BCP 47 tag such as en-US."""

    async def run(self, emit: EventCallback) -> None:
        """Run until cancelled at the end of the call, passing events to `emit`."""

    def handle_action(self, action: ToAgent) -> None:
        """Receive `action` without blocking."""
