"""The child process. Its standard input is a socket to the parent, which carries its configuration and its logs."""

import gc
import logging
import os
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from typing import NamedTuple

from offhook.engine.core import EngineCore
from offhook.engine.process.channel import Channel, encode_frame, read_frame, start_daemon_thread
from offhook.errors import OffhookError


class ChildConfig(NamedTuple):
    load_core: Callable[[], EngineCore]
    socket_path: Path
    log_level: int


class StartupResult(NamedTuple):
    error_message: str | None


class _ParentHandler(QueueHandler):
    """Sends log records, and the startup result, to the parent. It blocks, so that a crash loses none."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)
        self.socket = socket.socket(fileno=os.dup(sys.stdin.fileno()))
        self._send_lock = threading.Lock()

    def enqueue(self, record: logging.LogRecord | StartupResult) -> None:
        with self._send_lock, suppress(ConnectionError):
            self.socket.sendall(b"".join(encode_frame(record)))


def run_child() -> None:
    # Ctrl-C and service managers signal the whole process group, but calls need the engine while they drain.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: None)
    sys.setswitchinterval(0.0002)  # By default, a socket thread could wait 5 ms for the GIL.
    parent = _ParentHandler()
    with parent.socket.makefile("rb") as file:
        config: ChildConfig = read_frame(file)
    start_daemon_thread(_exit_with_parent, parent.socket, config.socket_path.parent)
    logging.basicConfig(handlers=[parent], format="%(message)s", force=True)
    logging.getLogger("offhook").setLevel(config.log_level)
    try:
        core = config.load_core()
        listener = socket.create_server(str(config.socket_path), family=socket.AF_UNIX)
    except (OffhookError, OSError) as error:
        parent.enqueue(StartupResult(str(error)))
    else:
        gc.freeze()  # Otherwise a full collection would traverse the model's objects, and stall every request.
        start_daemon_thread(_accept_clients, listener, core)
        parent.enqueue(StartupResult(None))
        core.run()
    os._exit(1)  # A normal exit would wait for a broken device, and for voice downloads.


def _accept_clients(listener: socket.socket, core: EngineCore) -> None:
    while True:
        _serve_client(Channel(listener.accept()[0]), core)


def _serve_client(channel: Channel, core: EngineCore) -> None:
    connection = core.connect(channel.send)
    channel.start(lambda command: connection.close() if command is None else connection.send(command))


def _exit_with_parent(parent: socket.socket, socket_directory: Path) -> None:
    """The parent's socket closes when it stops the engine or dies. The main thread may be loading, or stuck."""
    with suppress(ConnectionError):
        parent.recv(1)
    shutil.rmtree(socket_directory, ignore_errors=True)
    os._exit(0)
