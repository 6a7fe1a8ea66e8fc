"""A worker's main task. It runs until its standard input closes, which happens however the supervisor exits."""

import asyncio
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from offhook.engine.process.channel import start_daemon_thread
from offhook.errors import OffhookError
from offhook.node import run_node
from offhook.workers.config import SIP_WORKER_INDEX, WorkerConfig
from offhook.workers.process import STOP_TIMEOUT_S
from offhook.workers.resources import SharedResources
from offhook.workers.rpc import ProcessUnreachableError, serve_handlers


async def run_worker(config: WorkerConfig) -> None:
    task = asyncio.current_task()
    assert task
    supervisor_pid = os.getppid()
    start_daemon_thread(_stop_with_supervisor, partial(task.get_loop().call_soon_threadsafe, task.cancel))
    resources = SharedResources(config)
    try:
        await _serve_calls(config, resources)
    except OffhookError as error:
        with suppress(ProcessUnreachableError):
            await resources.call_supervisor("report_failure", config.worker_index, str(error))
    except asyncio.CancelledError:
        pass
    if os.getppid() != supervisor_pid:
        shutil.rmtree(config.sockets.directory, ignore_errors=True)


async def _serve_calls(config: WorkerConfig, resources: SharedResources) -> None:
    settings = config.settings
    if config.worker_index != SIP_WORKER_INDEX:
        settings = replace(settings, sip_listen=None, sip_account=None)
    async with (
        serve_handlers(config.sockets.get_worker_path(config.worker_index), resources.handlers),
        run_node(settings, config.secrets, resources) as node,
    ):
        resources.handlers.update(drain_calls=node.drain_calls, ping=partial(asyncio.sleep, 0))
        await resources.call_supervisor("report_ready", config.worker_index, node.max_calls)
        await asyncio.Future()


def _stop_with_supervisor(cancel_main_task: Callable[[], object]) -> None:
    """Run on a thread, so that a worker whose event loop is stuck still exits."""
    os.read(sys.stdin.fileno(), 1)
    with suppress(RuntimeError):  # The loop has already closed.
        cancel_main_task()
    time.sleep(STOP_TIMEOUT_S)
    signal.raise_signal(signal.SIGKILL)
