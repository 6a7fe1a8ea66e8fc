"""Runs a server process for the duration of a benchmark."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import aiohttp

from offhook.errors import OffhookError

API_KEY = "benchmark-api-key-0123456789"
START_TIMEOUT_S = 300


class ServerProcess(NamedTuple):
    pid: int
    start_s: float


@asynccontextmanager
async def run_server(command, ready_url, log_path=None):
    """Run `command` until the block exits, then kill its process group. Its output is appended to `log_path`."""
    environment = os.environ | {"OFFHOOK_API_KEY": API_KEY, "OPENBLAS_NUM_THREADS": "1"}
    started = time.monotonic()
    with (
        log_path.open("a+b") if log_path else tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True) as server,
    ):
        try:
            while not await is_ready(ready_url):
                if server.poll() is not None or time.monotonic() - started > START_TIMEOUT_S:
                    log.seek(0)
                    raise OffhookError(f"The server did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                await asyncio.sleep(0.1)
            yield ServerProcess(server.pid, time.monotonic() - started)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


async def is_ready(url):
    with suppress(aiohttp.ClientError, TimeoutError):
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(total=5)) as response:
            return response.ok
    return False
