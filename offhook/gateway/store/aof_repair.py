"""Repairs the append-only file of a stopped Redis, after a crash or a power failure."""

import os
import re
import subprocess
from pathlib import Path

import structlog

from offhook.errors import OffhookError

log = structlog.get_logger()

_END_OF_TRANSACTION = b"\r\nEXEC\r\n"


def remove_temporary_files(directory: Path) -> None:
    """Remove the output of interrupted rewrites, which may contain calls that have since been deleted."""
    for path in directory.glob("temp-*"):
        path.unlink()


def repair_tail(directory: Path, server_executable: str) -> bool:
    """Truncate an incomplete last write, and return whether there was one.

    Raise OffhookError if complete writes follow the damage, because truncation would discard them.
    """
    # Redis 7 appends to the incremental file with the highest number. Redis 6 has a single file.
    paths = [*directory.glob("appendonlydir/*.incr.aof")] or [*directory.glob("appendonly.aof")]
    if not paths:
        return False
    path = max(paths, key=lambda path: (len(path.name), path.name))
    checker = server_executable.removesuffix("server") + "check-aof"
    report = subprocess.run([checker, path], capture_output=True, check=False).stdout
    if not (match := re.search(rb"ok_up_to=(\d+)", report)):
        return False
    valid_size = int(match[1])
    with path.open("rb") as file:
        file.seek(valid_size)
        tail = file.read()
    if _END_OF_TRANSACTION in tail:
        raise OffhookError(
            f"{path} is damaged at byte {valid_size}, and has records after that. Restore {directory} from a backup, "
            f"or discard those records with: {checker} --fix {path}"
        )
    if tail:
        os.truncate(path, valid_size)
        log.warning("removed an incomplete write from the private Redis's file", path=str(path), bytes=len(tail))
    return bool(tail)
