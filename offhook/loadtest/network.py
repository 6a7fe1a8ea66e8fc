"""Simulates network delay and jitter."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NamedTuple


class Network(NamedTuple):
    delay_s: float = 0
    jitter_s: float = 0
    rng: random.Random = random.Random(0)

    def sample_delay(self) -> float:
        """Return a one-way delay in seconds."""
        return self.delay_s + self.rng.uniform(0, self.jitter_s)

    async def simulate_delay(self) -> None:
        await asyncio.sleep(self.sample_delay())


LOOPBACK = Network()


class DelayLine[T]:
    """One direction of a connection. As in TCP, a late message blocks those behind it."""

    def __init__(self, network: Network, deliver: Callable[[T], Awaitable[None]]) -> None:
        self._network = network
        self._deliver = deliver
        self._in_flight = asyncio.Queue[tuple[float, T]]()
        self.send = self._enqueue_message if network.delay_s or network.jitter_s else deliver

    async def run(self) -> None:
        while True:
            due_at, message = await self._in_flight.get()
            await asyncio.sleep(due_at - monotonic())
            await self._deliver(message)

    async def _enqueue_message(self, message: T) -> None:
        self._in_flight.put_nowait((monotonic() + self._network.sample_delay(), message))
