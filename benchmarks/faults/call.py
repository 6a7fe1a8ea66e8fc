"""A simulated call whose connection can fail."""

import asyncio

from offhook.client import GatewayClient
from offhook.loadtest.carrier import SimulatedCall


class FaultyCall(SimulatedCall):
    def __init__(self, server: GatewayClient) -> None:
        super().__init__(server.http, server.url, server.api_key)

    @property
    def transport(self) -> asyncio.Transport:
        return self.socket._conn.transport

    @property
    def is_live(self) -> bool:
        return not self._has_ended

    async def hang_up(self) -> None:
        await self.__aexit__()

    async def redirect(self, url: str) -> None:
        """Stop the stream without waiting for its node, and request `url`, as Twilio does for a REST update."""
        self.twilio.next_url = url
        await self._write_message(self._encode_event("stop", callSid=self.id))
        self.transport.close()

    def drop(self) -> None:
        """Disconnect without a `stop` message, a close frame or a webhook."""
        self.twilio.next_url = None
        self.transport.abort()

    def freeze(self) -> None:
        """Stop reading and writing but keep the connection open, as in a network partition."""
        for task in self._tasks:
            task.cancel()
