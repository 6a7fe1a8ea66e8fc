"""Passes messages from other threads to the event loop."""

import asyncio
from contextlib import suppress


class Mailbox[T]:
    """Create and read it on the event loop. Any thread may call `put`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue = asyncio.Queue[T]()

    def put(self, message: T) -> None:
        with suppress(RuntimeError):  # The thread can outlive the loop.
            self._loop.call_soon_threadsafe(self._queue.put_nowait, message)

    async def get(self) -> T:
        return await self._queue.get()
