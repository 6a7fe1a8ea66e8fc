"""The server under load, and the gateway process that the load and calls parts share."""

import asyncio
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from typing import NamedTuple

import psutil
from aiohttp.test_utils import unused_port

from benchmarks.engine.processes import sleep_until
from benchmarks.servers import API_KEY, is_ready, run_server
from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError


class Target(NamedTuple):
    url: str
    key: str
    pid: int | None = None
    """Set for a gateway that the benchmark started."""

    def connect(self):
        return GatewayClient(self.url, ApiKey(self.key))

    async def measure_cpu(self, start_at, end_at):
        """Return the CPU use between two monotonic times, in percent of a core."""
        if self.pid is None:
            return {"process": None, "event_loop": None}
        await sleep_until(start_at)
        started_at = time.monotonic()
        before = self._read_cpu_times()
        await sleep_until(end_at)
        elapsed_s = time.monotonic() - started_at
        return {name: 100 * (cpu_s - before[name]) / elapsed_s for name, cpu_s in self._read_cpu_times().items()}

    def _read_cpu_times(self):
        process = psutil.Process(self.pid)
        [main_thread] = (thread for thread in process.threads() if thread.id == self.pid)
        times = [each.cpu_times() for each in (process, *process.children())]  # The engine and Redis are children.
        total_s = sum(each.user + each.system for each in times)
        return {"process": total_s, "event_loop": main_thread.user_time + main_thread.system_time}


class Gateway:
    def __init__(self, flags, log_path):
        self._flags = flags
        self._log_path = log_path
        self._stack = AsyncExitStack()
        self._target = None
        self._stt = None
        self._failed_stts = set()
        self.start_s = None

    async def ensure_running(self, stt):
        """Return a ready gateway with `--stt stt`, reusing the current one. A failed start is not retried."""
        if self._target and self._stt == stt and await is_ready(f"{self._target.url}/ready"):
            return self._target
        await self.stop()
        if stt in self._failed_stts:
            raise OffhookError(f"The server did not start earlier; see {self._log_path}.")
        port = unused_port()
        url = f"http://127.0.0.1:{port}"
        data_directory = self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        command = [sys.executable, "-X", "faulthandler", "-m", "offhook", "serve", *self._flags, "--stt", stt]
        command += ["--data-dir", data_directory, "--port", str(port)]
        try:
            server = await self._stack.enter_async_context(run_server(command, f"{url}/ready", self._log_path))
        except OffhookError:
            self._failed_stts.add(stt)
            raise
        self._target = Target(url, API_KEY, server.pid)
        self._stt = stt
        self.start_s = server.start_s
        print(f"The server was ready in {self.start_s:.1f} s, with --stt {stt}.", flush=True)
        return self._target

    async def stop(self):
        self._target = None
        await self._stack.aclose()


async def wait_until_idle(target):
    """Wait for an earlier row's calls and queued requests to end."""
    async with target.connect() as server:
        while any(map((await server.fetch_metrics()).get, ("offhook_calls", "offhook_queue_depth"))):
            await asyncio.sleep(0.1)
