"""Starts and stops the child process, and connects clients to it."""

import asyncio
import logging
import socket
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from offhook.child_processes import build_child_environment, build_module_command
from offhook.engine.client import EngineClient, run_client
from offhook.engine.core import EngineCore
from offhook.engine.mailbox import Mailbox
from offhook.engine.process.channel import Channel
from offhook.engine.process.child import ChildConfig, StartupResult
from offhook.engine.protocol import Message
from offhook.errors import OffhookError

log = logging.getLogger(__name__)

EXIT_TIMEOUT_S = 2


class EngineProcess(NamedTuple):
    pid: int
    socket_path: Path


@asynccontextmanager
async def run_engine_process(load_core: Callable[[], EngineCore]) -> AsyncIterator[EngineClient]:
    async with spawn_engine(load_core) as process, connect_engine(process.socket_path) as client:
        yield client


@asynccontextmanager
async def connect_engine(socket_path: Path) -> AsyncIterator[EngineClient]:
    """Connect from any process of this user. When the connection ends, the core cancels its requests."""
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(str(socket_path))
    messages = Mailbox[Message]()
    with closing(channel := Channel(peer)):
        channel.start(messages.put)
        async with run_client(channel, messages.get) as client:
            yield client


@asynccontextmanager
async def spawn_engine(load_core: Callable[[], EngineCore]) -> AsyncIterator[EngineProcess]:
    """Call `load_core`, which must be picklable, in a child process. Yield once the child accepts clients."""
    async with AsyncExitStack() as stack:
        # Only this user can enter the directory.
        socket_path = Path(stack.enter_context(TemporaryDirectory(prefix="offhook-")), "engine")
        parent_socket, child_socket = socket.socketpair()
        messages = Mailbox[logging.LogRecord | StartupResult | None]()
        channel = stack.enter_context(closing(Channel(parent_socket)))
        channel.start(messages.put)
        with child_socket:
            command = build_module_command("offhook.engine.process")
            child = subprocess.Popen(command, stdin=child_socket.fileno(), env=build_child_environment())
        stack.push_async_callback(_stop_child, child, channel)
        log_level = logging.getLogger("offhook").getEffectiveLevel()
        channel.send(ChildConfig(load_core, socket_path, log_level))
        if not (result := await _forward_logs(messages)):
            raise OffhookError(
                f"The engine process exited with status {await asyncio.to_thread(child.wait)} on startup."
            )
        if result.error_message is not None:
            raise OffhookError(result.error_message)
        stack.callback(asyncio.create_task(_monitor_child(child, messages)).cancel)
        yield EngineProcess(child.pid, socket_path)


async def _forward_logs(messages: Mailbox[Any]) -> StartupResult | None:
    """Handle the child's log records here, until it reports its startup or exits."""
    while isinstance(message := await messages.get(), logging.LogRecord):
        logging.getLogger(message.name).handle(message)
    result: StartupResult | None = message
    return result


async def _monitor_child(child: subprocess.Popen[bytes], messages: Mailbox[Any]) -> None:
    await _forward_logs(messages)
    log.error("The engine process exited with status %d", await asyncio.to_thread(child.wait))


async def _stop_child(child: subprocess.Popen[bytes], channel: Channel) -> None:
    channel.close()
    try:
        await asyncio.to_thread(child.wait, EXIT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()
        await asyncio.to_thread(child.wait)
