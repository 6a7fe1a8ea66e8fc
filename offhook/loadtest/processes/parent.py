"""Runs a load in this process or in several child processes, and merges the children's measurements."""

import asyncio
import socket
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from offhook.child_processes import build_child_environment, build_module_command
from offhook.client import GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.monitor import ProgressCallback
from offhook.loadtest.processes.messages import ShardJob, ShardResults, pickle_load, read_message, write_message
from offhook.loadtest.processes.shard import Shard, ShardedLoad

EXIT_TIMEOUT_S = 2


@dataclass
class _Child:
    process: asyncio.subprocess.Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    counts: Counter[str] = field(default_factory=Counter)

    async def receive_message(self) -> Counter[str] | ShardResults:
        """Raise OffhookError if the child failed."""
        message: Counter[str] | ShardResults | OffhookError | None = await read_message(self.reader)
        if message is None:
            raise OffhookError(f"A load generator process exited with status {await self.process.wait()}.")
        if isinstance(message, OffhookError):
            raise message
        return message

    def stop_load(self) -> None:
        if not self.writer.is_closing():
            self.writer.write_eof()


async def run_sharded_load(
    load: ShardedLoad[Any], process_count: int, server: GatewayClient, on_progress: ProgressCallback, stop: Event
) -> None:
    """Run `load` until it ends or `stop` is set. It then holds the measurements of every shard.

    With several processes, this one only samples metrics and merges results, so that neither delays a shard.
    """
    monitor = load.monitor
    monitor.process_count = process_count
    if process_count == 1:
        await monitor.run_load(
            monitor.measure_lag(load.run_shard, Shard()), server, on_progress, load.format_status, stop
        )
        return
    async with AsyncExitStack() as stack:
        pickled_load = pickle_load(load)
        children = [await stack.enter_async_context(_spawn_child()) for _ in range(process_count)]
        for index, child in enumerate(children):
            write_message(child.writer, ShardJob(server.url, server.api_key, pickled_load, Shard(index, process_count)))
        for child in children:
            await child.receive_message()  # The clock starts once every child is ready.

        def format_status() -> str:
            load.counts = sum((child.counts for child in children), Counter())
            return f"{load.format_status()} ({process_count} processes)"

        receivers = [asyncio.create_task(_receive_results(child)) for child in children]
        stack.push_async_callback(_cancel_tasks, receivers)
        await monitor.run_load(_start_children(children, receivers, load), server, on_progress, format_status, stop)
        for child in children:
            child.stop_load()
        load.counts = Counter()
        for results, counts, lags_s in await asyncio.gather(*receivers):
            load.merge_results(results)
            load.counts += counts
            monitor.lags_s += lags_s


async def _start_children(
    children: Sequence[_Child], receivers: Sequence[asyncio.Task[ShardResults]], load: ShardedLoad[Any]
) -> None:
    """Start every shard, and wait until all end or one fails. Cancellation leaves `receivers` running."""
    for child in children:
        write_message(child.writer, load.monitor.origin)
    finished, _ = await asyncio.wait(receivers, return_when=asyncio.FIRST_EXCEPTION)
    for receiver in finished:
        receiver.result()


async def _receive_results(child: _Child) -> ShardResults:
    while not isinstance(message := await child.receive_message(), ShardResults):
        child.counts = message
    child.counts = message.counts
    return message


async def _cancel_tasks(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def _spawn_child() -> AsyncIterator[_Child]:
    parent_socket, child_socket = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=parent_socket)
    with closing(writer), child_socket:
        process = await asyncio.create_subprocess_exec(
            *build_module_command("offhook.loadtest.processes"),
            stdin=child_socket.fileno(),
            env=build_child_environment(),
            start_new_session=True,  # Ctrl-C must reach only the parent, which then collects the results.
        )
        child_socket.close()
        try:
            yield _Child(process, reader, writer)
        finally:
            writer.close()  # A running child hangs up its calls.
            try:
                await asyncio.wait_for(process.wait(), EXIT_TIMEOUT_S)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
