"""Accepts connections from the listener that all workers share, and lets those with the fewest calls go first.

With SO_REUSEPORT instead, a dying worker would reset the requests that recover its calls, and a frozen one would keep
its share of new connections waiting.
"""

import asyncio
import socket
from collections.abc import Callable

from offhook.gateway.http_server import ACCEPTS_PER_ITERATION
from offhook.gateway.sessions.call_counts import CallCounts

DEFER_S = 0.002  # How long a busier worker leaves a connection for the others, which may be frozen or restarting.
MAX_IMBALANCE = 1.1


class Acceptor:
    def __init__(
        self, listener: socket.socket, call_counts: CallCounts, on_connection: Callable[[socket.socket], None]
    ) -> None:
        self._listener = listener
        self._call_counts = call_counts
        self._on_connection = on_connection
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        listener.setblocking(False)
        self._resume_accepting()

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        if self._timer:
            self._timer.cancel()

    def _handle_readable(self) -> None:
        if self._call_counts.own_count > MAX_IMBALANCE * self._call_counts.lowest_count:
            self._defer_accepting()
        else:
            self._accept_connections()

    def _defer_accepting(self) -> None:
        self._loop.remove_reader(self._listener)
        self._timer = self._loop.call_later(DEFER_S, self._resume_accepting)

    def _resume_accepting(self) -> None:
        self._loop.add_reader(self._listener, self._handle_readable)
        self._accept_connections()

    def _accept_connections(self) -> None:
        try:
            for _ in range(ACCEPTS_PER_ITERATION):
                self._on_connection(self._listener.accept()[0])
        except BlockingIOError:
            pass
        except OSError:  # Such as the limit of open files, which another worker may not have reached.
            self._defer_accepting()
