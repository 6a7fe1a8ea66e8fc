"""Calls coroutine functions in a node's other processes, over Unix sockets.

Each call has its own connection, so closing that cancels the call, and a replaced process needs no reconnection.
Messages are pickles, so the sockets must be in a directory that only this user can enter.
"""

import asyncio
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from offhook.engine.process.channel import HEADER, encode_frame
from offhook.errors import OffhookError

BACKLOG = 4096

type Handlers = Mapping[str, Callable[..., Awaitable[Any]]]


class ProcessUnreachableError(OffhookError):
    """The process has exited, or does not serve the request yet."""


class _Failure(NamedTuple):
    """An exception's parts. Unpickling an exception calls its constructor, whose parameters may differ from `args`."""

    error_type: type[Exception]
    arguments: tuple[object, ...]
    attributes: dict[str, object]

    def rebuild_error(self) -> Exception:
        error = self.error_type.__new__(self.error_type, *self.arguments)
        vars(error).update(self.attributes)
        return error


async def call_remote(socket_path: Path, name: str, *arguments: object) -> Any:
    """Return the result of the handler `name`, or raise its exception."""
    try:
        reader, writer = await asyncio.open_unix_connection(socket_path)
        with closing(writer):
            writer.writelines(encode_frame((name, arguments)))
            result = await _read_message(reader)
    except (OSError, EOFError) as error:
        raise ProcessUnreachableError(f"This node's {socket_path.name} process did not respond to {name}.") from error
    if isinstance(result, _Failure):
        raise result.rebuild_error()
    return result


@asynccontextmanager
async def serve_handlers(socket_path: Path, handlers: Handlers) -> AsyncIterator[None]:
    async def respond(name: str, arguments: tuple[object, ...], writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                result = await handlers[name](*arguments)
            except Exception as error:
                result = _Failure(type(error), error.args, vars(error))
            writer.writelines(encode_frame(result))

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            name, arguments = await _read_message(reader)
            if name not in handlers:  # This process is still starting, so the caller gets ProcessUnreachableError.
                return
            task = asyncio.create_task(respond(name, arguments, writer))
            try:
                await reader.read()  # Returns when either side closes.
            finally:
                task.cancel()

    with closing(await asyncio.start_unix_server(handle_connection, socket_path, backlog=BACKLOG)):
        yield


async def _read_message(reader: asyncio.StreamReader) -> Any:
    [size] = HEADER.unpack(await reader.readexactly(HEADER.size))
    return pickle.loads(await reader.readexactly(size))
