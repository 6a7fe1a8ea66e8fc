"""Checks that an agent's server is up before an outbound call, so that nobody is rung only to hear an apology."""

import asyncio
from time import monotonic

from yarl import URL

from offhook.errors import OffhookError
from offhook.gateway.agents.named.definition import AgentDefinition

CONNECT_TIMEOUT_S = 5
SUCCESS_TTL_S = 2


class AgentUnreachableError(OffhookError):
    pass


class ReachabilityChecker:
    """It opens a TCP connection and sends nothing, because an app may treat any request as the start of a call."""

    def __init__(self) -> None:
        self._reached_at_by_origin: dict[URL, float] = {}

    async def check_agent(self, agent: AgentDefinition) -> None:
        """Raise AgentUnreachableError if the agent's app or chat server accepts no connection."""
        if not (url := agent.llm.client.url if agent.llm else agent.agent_url or agent.twiml_url):
            return
        origin = URL(url).origin()
        if monotonic() < self._reached_at_by_origin.get(origin, -SUCCESS_TTL_S) + SUCCESS_TTL_S:
            return
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, writer = await asyncio.open_connection(origin.raw_host, origin.port)
        except OSError as error:
            cause = f"the agent {agent.name} accepts no connection at {origin} ({type(error).__name__})"
            raise AgentUnreachableError(f"The call was not dialed, because {cause}.") from error
        writer.close()
        self._reached_at_by_origin[origin] = monotonic()
