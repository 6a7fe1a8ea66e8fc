"""Opens the listening socket, and serves an aiohttp application on it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from offhook.errors import OffhookError

BACKLOG = 4096
MAX_UNSENT_BYTES = 64 * 1024
TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)  # Conda's Python for Linux lacks the constant.
# uvloop accepts one connection per listening descriptor per iteration. On a busy loop, the others would wait for
# seconds in the kernel's backlog, where admission cannot refuse them.
ACCEPTS_PER_ITERATION = 16
KEEPALIVE_TIMEOUT_S = 620  # Longer than that of common proxies, so that they never reuse a connection that is closing.


def open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise OffhookError(f"Cannot listen on {host}:{port}: {error.strerror}") from error
    # Otherwise the kernel would buffer minutes of audio for a client that is not reading. Connections inherit this.
    listener.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
    return listener


def format_url(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@asynccontextmanager
async def open_runner(app: web.Application) -> AsyncIterator[web.AppRunner]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, keepalive_timeout=KEEPALIVE_TIMEOUT_S)
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()


@asynccontextmanager
async def serve_app(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    async with open_runner(app) as runner:
        for _ in range(ACCEPTS_PER_ITERATION):
            await web.SockSite(runner, listener.dup(), backlog=BACKLOG).start()
        yield
