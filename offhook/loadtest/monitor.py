"""Samples the server's metrics and the load generator's own event loop lag during a test."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Coroutine
from itertools import count
from threading import Event
from time import monotonic

from offhook.client import GatewayClient

SAMPLE_INTERVAL_S = 0.5
LAG_PROBE_INTERVAL_S = 0.02
STOP_POLL_INTERVAL_S = 0.1

type ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction of a run, and a status line."""


class Monitor:
    """Its clock is zero at the end of the warm-up."""

    def __init__(self, warmup_s: float, duration_s: float) -> None:
        self.samples: list[tuple[float, dict[str, float]]] = []
        self.lags_s: list[float] = []
        """How late this process woke. Anything that it sent or received at that time was equally late."""
        self.stopped_s: float | None = None
        """The measured duration, if the test was stopped early."""
        self.process_count = 1
        """The number of processes that generate the load."""
        self._warmup_s = warmup_s
        self._duration_s = duration_s
        self.origin = monotonic() + warmup_s
        """The clock's zero on the monotonic clock, which all processes of a machine share."""

    @property
    def now(self) -> float:
        return monotonic() - self.origin

    async def sleep_until(self, at_s: float) -> None:
        await asyncio.sleep(at_s - self.now)
        self.record_lag(at_s)

    def record_lag(self, scheduled_s: float) -> None:
        if scheduled_s >= 0:
            self.lags_s.append(max(0, self.now - scheduled_s))

    def get_series(self, name: str, scale: float = 1) -> list[tuple[float, float]]:
        return [(at_s, values[name] * scale) for at_s, values in self.samples if name in values]

    def get_increase(self, name: str) -> float:
        points = self.get_series(name)
        return points[-1][1] - points[0][1] if points else 0

    async def run_load(
        self,
        load: Coroutine[None, None, None],
        server: GatewayClient,
        on_progress: ProgressCallback,
        format_status: Callable[[], str],
        stop: Event,
    ) -> None:
        """Run `load` to completion, or cancel it once `stop` is set."""
        gc.freeze()  # A full collection would stall this process, and look like a slow server.
        self.origin = monotonic() + self._warmup_s
        await self._sample_metrics(server)
        jobs = self._report_progress(server, on_progress, format_status), load
        tasks = [asyncio.create_task(job) for job in jobs]
        load_task = tasks[-1]
        try:
            while not (load_task.done() or stop.is_set()):
                await asyncio.wait([load_task], timeout=STOP_POLL_INTERVAL_S)
            if load_task.done():
                load_task.result()
                await self._sample_metrics(server)
            else:
                self.stopped_s = min(self._duration_s, max(STOP_POLL_INTERVAL_S, round(self.now, 1)))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            gc.unfreeze()

    async def measure_lag[*Args](self, run_load: Callable[[*Args], Awaitable[None]], *args: *Args) -> None:
        """Await `run_load(*args)`, and sample this event loop's lag until it returns."""
        probe_task = asyncio.create_task(self._probe_lag())
        try:
            await run_load(*args)
        finally:
            probe_task.cancel()

    async def _probe_lag(self) -> None:
        """Wake on a fixed schedule, so that a stall yields late samples in proportion to its duration."""
        for at_s in count(self.now, LAG_PROBE_INTERVAL_S):
            await self.sleep_until(at_s)

    async def _report_progress(
        self, server: GatewayClient, on_progress: ProgressCallback, format_status: Callable[[], str]
    ) -> None:
        while True:
            on_progress(min(1, (self.now + self._warmup_s) / (self._warmup_s + self._duration_s)), format_status())
            await asyncio.sleep(SAMPLE_INTERVAL_S)
            await self._sample_metrics(server)

    async def _sample_metrics(self, server: GatewayClient) -> None:
        if server.is_offhook and self.now >= 0:
            values = await server.fetch_metrics()
            self.samples.append((self.now, values))
