"""Serves a worker's connections, and passes one to another worker if its request's path names that worker.

It sends the file descriptor and the request's head, so the death of the first worker cannot affect the call.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from offhook.gateway.sessions.call_counts import CallCounts
from offhook.gateway.sessions.worker_ids import parse_worker_index
from offhook.workers.acceptor import Acceptor
from offhook.workers.config import WorkerConfig

MAX_HEAD_BYTES = 32 << 10


def create_routing_middleware(config: WorkerConfig) -> Middleware:
    @web.middleware
    async def route_to_worker(request: web.Request, handler: Handler) -> web.StreamResponse:
        index = parse_worker_index(request.match_info.get("worker_id", ""), config.node_id)
        if index is None or index == config.worker_index:
            return await handler(request)
        is_sent = _send_connection(request, config.sockets.get_connections_path(index))
        return web.Response() if is_sent else await handler(request)  # The empty response is never written.

    return route_to_worker


@asynccontextmanager
async def serve_connections(
    server: web.Server, listener: socket.socket, socket_path: Path, call_counts: CallCounts
) -> AsyncIterator[None]:
    """Serve connections from the shared `listener`, and those that other workers send to `socket_path`."""
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()

    async def attach_connection(connection: socket.socket, head: bytes) -> None:
        with suppress(OSError):
            _, protocol = await loop.connect_accepted_socket(server, connection)
            if head:
                protocol.data_received(head)

    def start_connection(connection: socket.socket, head: bytes = b"") -> None:
        tasks.add(task := asyncio.create_task(attach_connection(connection, head)))
        task.add_done_callback(tasks.discard)

    def read_datagram() -> None:
        head, descriptors, *_ = socket.recv_fds(receiver, MAX_HEAD_BYTES, 1)
        for descriptor in descriptors:  # There is none if this process is at its limit of open files.
            start_connection(socket.socket(fileno=descriptor), head)

    socket_path.unlink(missing_ok=True)  # It belonged to the worker that this one replaces.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(socket_path))
        loop.add_reader(receiver, read_datagram)
        try:
            with closing(Acceptor(listener, call_counts, start_connection)):
                yield
        finally:
            loop.remove_reader(receiver)


def _send_connection(request: web.Request, socket_path: Path) -> bool:
    """Return False if the worker cannot take it. A WebSocket client sends nothing until its upgrade is answered."""
    lines = [f"GET {request.raw_path} HTTP/1.1".encode(errors="surrogateescape"), *map(b": ".join, request.raw_headers)]
    head = b"\r\n".join([*lines, b"", b""])
    if not request.transport or request.method != "GET" or request.body_exists or len(head) > MAX_HEAD_BYTES:
        return False
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.connect(str(socket_path))
            socket.send_fds(sender, [head], [request.transport.get_extra_info("socket").fileno()])
    except OSError:
        return False
    request.transport.abort()  # This closes only this process's descriptor.
    return True
