"""The part of a load that one process generates, and the number of processes that a load needs."""

import math
import os
import sys
from collections import Counter
from typing import NamedTuple, Protocol

from offhook.loadtest.monitor import Monitor


class Shard(NamedTuple):
    """Every shard computes the same seeded schedule and runs its own items, so the load is independent of the count."""

    shard_index: int = 0
    shard_count: int = 1

    def includes_item(self, item_index: int) -> bool:
        return item_index % self.shard_count == self.shard_index


class ShardedLoad[Results](Protocol):
    """Each child process runs a pickled copy, in which a GatewayClient is replaced by the child's own."""

    monitor: Monitor
    counts: Counter[str]
    """The totals for the status line."""

    async def run_shard(self, shard: Shard) -> None: ...

    def export_results(self) -> Results:
        """Return the picklable measurements of this copy, after `run_shard` has returned or been cancelled."""

    def merge_results(self, results: Results) -> None: ...

    def format_status(self) -> str: ...


def select_process_count(load: float, load_per_process: float) -> int:
    """Return the processes for `load`, at most one per core. One core is left to the parent and a local server."""
    return max(1, min(math.ceil(load / load_per_process), count_cores() - 1))


def count_cores() -> int:
    """Return the number of cores that this process may use. macOS has no CPU affinity."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
