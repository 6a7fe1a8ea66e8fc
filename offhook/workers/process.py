"""The supervisor's handle on one worker process."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Self

import structlog
from prometheus_client import Metric

from offhook.child_processes import build_child_environment, build_module_command
from offhook.engine.process.channel import encode_frame
from offhook.workers.config import WorkerConfig
from offhook.workers.rpc import ProcessUnreachableError, call_remote

log = structlog.get_logger()

PING_INTERVAL_S = 1.0
MAX_PING_INTERVALS = 6  # A count rather than a timeout, so that a suspended machine does not look like a frozen worker.
METRICS_TIMEOUT_S = 1
STOP_TIMEOUT_S = 20  # To hand the calls over, and to write or spool their records.


class WorkerProcess:
    def __init__(self, config: WorkerConfig, process: asyncio.subprocess.Process) -> None:
        self.pid = process.pid
        self.was_ready = False
        self.failure: str | None = None
        """The error that the worker reported before it exited."""
        self.metrics: list[Metric] = []
        """The result of the last successful `refresh_metrics`."""
        self._process = process
        self._call_worker = partial(call_remote, config.sockets.get_worker_path(config.worker_index))

    @classmethod
    async def spawn(cls, config: WorkerConfig) -> Self:
        process = await asyncio.create_subprocess_exec(
            *build_module_command("offhook.cli.serve_worker"),
            stdin=asyncio.subprocess.PIPE,
            env=build_child_environment(),
            pass_fds=[config.listener_fd, config.call_counts_fd],
        )
        assert process.stdin
        process.stdin.writelines(encode_frame(config))
        return cls(config, process)

    async def wait_for_exit(self) -> str:
        """Kill the worker if its event loop stops responding. Return the cause of its exit."""
        watchdog = asyncio.create_task(self._kill_if_frozen())
        try:
            status = await self._process.wait()
        finally:
            watchdog.cancel()
        return self.failure or f"Worker process {self.pid} exited with status {status}."

    async def refresh_metrics(self) -> None:
        with suppress(ProcessUnreachableError, TimeoutError):
            self.metrics = await asyncio.wait_for(self._call_worker("collect_metrics"), METRICS_TIMEOUT_S)

    async def drain_calls(self, timeout_s: float) -> None:
        if not self.was_ready:
            return await self.stop()
        with suppress(ProcessUnreachableError):
            await self._call_worker("drain_calls", timeout_s)
        return None

    async def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), STOP_TIMEOUT_S)
        except TimeoutError:
            self._kill()
            await self._process.wait()

    async def _kill_if_frozen(self) -> None:
        while await self._ping_worker():
            await asyncio.sleep(PING_INTERVAL_S)
        log.error("killing a frozen worker", pid=self.pid, silent_for_s=MAX_PING_INTERVALS * PING_INTERVAL_S)
        self._kill()

    async def _ping_worker(self) -> bool:
        """Return False if the worker is frozen. One that is starting or exiting is not, nor is one that is slow."""

        async def send_ping() -> None:
            with suppress(ProcessUnreachableError):
                await self._call_worker("ping")

        if not self.was_ready:
            return True
        ping = asyncio.create_task(send_ping())
        try:
            for _ in range(MAX_PING_INTERVALS):
                await asyncio.wait([ping], timeout=PING_INTERVAL_S)
            return ping.done()
        finally:
            ping.cancel()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
