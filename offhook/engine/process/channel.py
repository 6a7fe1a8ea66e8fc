"""Sends length-prefixed pickles over a socket. Unpickling executes code, so no other user may reach that socket."""

import pickle
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase, RawIOBase
from queue import SimpleQueue
from typing import Any

BUFFER_BYTES = 64 << 10  # A first chunk and its header take one system call.
HEADER = struct.Struct("<I")

type _File = BufferedIOBase | RawIOBase


class Channel:
    """Reads on its own thread. An event loop would read one buffer per iteration, and first audio would queue.

    A message is written at once if the socket has room, since waking a thread can cost a switch interval. Otherwise a
    writer thread takes the rest, so that a peer that stops reading blocks nothing.
    """

    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer
        self._backlog = SimpleQueue[bytes | None]()
        self._backlog_count = 0  # Includes the item that the writer thread is sending.
        self._send_lock = threading.Lock()
        self._is_open = True

    def start(self, on_message: Callable[[Any], object]) -> None:
        """Call `on_message` on the reader thread with each message, and with None when the connection ends."""
        start_daemon_thread(self._read_messages, self._peer.makefile("rb", BUFFER_BYTES), on_message)
        start_daemon_thread(self._write_backlog)

    def send(self, message: object) -> None:
        """Send `message` without blocking. None ends the connection after the messages before it."""
        if message is None:
            self._backlog.put(None)
            return
        frame = b"".join(encode_frame(message))
        with self._send_lock:
            if not self._is_open:
                return
            if not self._backlog_count:
                with suppress(OSError):  # The writer thread waits for room, or ends a broken connection.
                    frame = frame[self._peer.send(frame, socket.MSG_DONTWAIT) :]
            if frame:
                self._backlog_count += 1
                self._backlog.put(frame)

    def close(self) -> None:
        """End the connection now, even if the writer thread is blocked."""
        with self._send_lock:
            self._is_open = False
        self._backlog.put(None)
        with suppress(OSError):  # It may have ended already.
            self._peer.shutdown(socket.SHUT_RDWR)

    def _read_messages(self, file: _File, on_message: Callable[[Any], object]) -> None:
        try:
            with file:
                while (message := read_frame(file)) is not None:
                    on_message(message)
        finally:
            self.close()
            on_message(None)

    def _write_backlog(self) -> None:
        with self._peer, suppress(ConnectionError):
            try:
                while (frame := self._backlog.get()) is not None:
                    self._peer.sendall(frame)
                    with self._send_lock:
                        self._backlog_count -= 1
            finally:
                self.close()


def start_daemon_thread[*Args](function: Callable[[*Args], None], *args: *Args) -> None:
    threading.Thread(target=function, args=args, name=function.__name__, daemon=True).start()


def encode_frame(message: object) -> tuple[bytes, bytes]:
    """Return the header and the payload."""
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(payload)), payload


def read_frame(file: _File) -> Any:
    """Return the next message, or None if the connection has ended, even within a frame."""
    with suppress(ConnectionError):
        if len(header := file.read(HEADER.size)) == HEADER.size:
            [size] = HEADER.unpack(header)
            if len(payload := file.read(size)) == size:
                return pickle.loads(payload)
    return None
