"""Chooses the default number of workers."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from offhook.cuda import has_cuda

RESERVED_CORES = 2  # For the engine, the recognizer and Redis.
MAX_DEFAULT_WORKERS = 16  # More calls than one GPU can synthesize.
CPU_MODELS = ("piper", "tone")


def choose_worker_count(model: str | None) -> int:
    """On a CPU, synthesis and recognition need the cores long before one event loop is full."""
    if (model or "").lower() in CPU_MODELS or not has_cuda():
        return 1
    core_count = int(min(len(os.sched_getaffinity(0)), read_cpu_quota()))
    return max(1, min(core_count - RESERVED_CORES, MAX_DEFAULT_WORKERS))


def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the lowest quota, in cores, of this process's control groups and their ancestors."""
    quotas = [math.inf]
    for directory in _iter_cgroup_directories(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # Versions 2 and 1.
            with suppress(OSError):
                quota, period = " ".join((directory / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    quotas.append(int(quota) / int(period))
    return min(quotas)


def _iter_cgroup_directories(root: Path) -> Iterator[Path]:
    """A container may mount its own group as the root, and then only that directory exists."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                yield from (mount / ancestor for ancestor in (group, *group.parents))
