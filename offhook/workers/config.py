"""What the supervisor passes to a worker, and where a node's processes listen."""

from pathlib import Path
from typing import NamedTuple

from offhook.credentials import Secrets
from offhook.settings import Settings

SIP_WORKER_INDEX = 0
"""The worker that runs direct SIP. A dialog's UDP packets must all reach one SIP stack."""


class SocketPaths(NamedTuple):
    directory: Path
    """Only this user can enter it."""

    @property
    def supervisor(self) -> Path:
        return self.directory / "supervisor"

    @property
    def transcriber(self) -> Path:
        return self.directory / "transcriber"

    def get_worker_path(self, index: int) -> Path:
        return self.directory / f"worker-{index}"

    def get_connections_path(self, index: int) -> Path:
        return self.directory / f"connections-{index}"


class WorkerConfig(NamedTuple):
    settings: Settings
    secrets: Secrets
    node_id: str
    redis_url: str
    listener_fd: int
    sockets: SocketPaths
    call_counts_fd: int
    """An inherited file, which holds the buffer of `CallCounts`."""
    log_level: str
    worker_index: int = 0
    is_replacement: bool = False
