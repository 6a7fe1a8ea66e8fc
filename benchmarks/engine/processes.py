"""Child processes: load generators, and the parts that use the GPU directly."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Event

from offhook.errors import OffhookError


async def run_module(module, *arguments):
    """Run `python -m module` on this process's terminal. Cancellation kills it and its children."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-m", module, *map(str, arguments), stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        if status := await process.wait():
            raise OffhookError(f"{module} exited with status {status}.")
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def generate_load(target, run, *arguments, measured_from_s=0):
    """Call `run.generate_load(*arguments, ...)`, and return the server's CPU use from `measured_from_s` to the end."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))  # Each request in flight is a socket.
    started = asyncio.Event()

    async def measure_cpu():
        await started.wait()
        return await target.measure_cpu(run.monitor.origin + measured_from_s, run.monitor.origin + run.options.seconds)

    cpu_task = asyncio.create_task(measure_cpu())
    try:
        await run.generate_load(*arguments, lambda *_: started.set(), Event())
        return await cpu_task
    finally:
        cpu_task.cancel()


async def sleep_until(monotonic_time):
    await asyncio.sleep(monotonic_time - time.monotonic())
