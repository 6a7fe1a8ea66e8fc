"""Runs the engine's core on a thread of this process, with queues as the transport."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from offhook.engine.backend import Backend, Capacity
from offhook.engine.client import STUCK_TIMEOUT_S, EngineClient, run_client
from offhook.engine.core import EngineCore
from offhook.engine.mailbox import Mailbox
from offhook.engine.protocol import Message


def run_engine_thread(backend: Backend[Any], capacity: Capacity) -> AbstractAsyncContextManager[EngineClient]:
    return run_core_thread(EngineCore(backend, capacity))


@asynccontextmanager
async def run_core_thread(core: EngineCore) -> AsyncIterator[EngineClient]:
    messages = Mailbox[Message]()
    connection = core.connect(messages.put)
    # A daemon, so that a process whose engine is stuck can still exit.
    thread = threading.Thread(target=core.run, name="engine", daemon=True)
    thread.start()
    try:
        async with run_client(connection, messages.get) as client:
            yield client
    finally:
        core.stop()
        await asyncio.to_thread(thread.join, STUCK_TIMEOUT_S)
