"""A child process of a load test. It generates one shard, and exits when that ends or its parent does."""

import asyncio
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

import uvloop

from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.monitor import SAMPLE_INTERVAL_S
from offhook.loadtest.processes.messages import ShardResults, read_message, unpickle_load, write_message
from offhook.loadtest.processes.shard import Shard, ShardedLoad


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The parent handles it, and needs this shard's results.
    uvloop.run(_serve_parent(socket.socket(fileno=os.dup(sys.stdin.fileno()))))


async def _serve_parent(parent_socket: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=parent_socket)
    if not (job := await read_message(reader)):
        return
    async with GatewayClient(job.server_url, ApiKey(job.api_key)) as server:
        load = unpickle_load(job.pickled_load, server)
        gc.freeze()
        write_message(writer, load.counts)
        if (origin := await read_message(reader)) is None:
            return
        load.monitor.origin = origin
        try:
            await _run_until_eof(load, job.shard, reader, writer)
        except OffhookError as error:
            write_message(writer, OffhookError(str(error)))
        else:
            write_message(writer, ShardResults(load.export_results(), load.counts, load.monitor.lags_s))
    writer.close()
    with suppress(ConnectionError):
        await writer.wait_closed()


async def _run_until_eof(
    load: ShardedLoad[Any], shard: Shard, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    load_task = asyncio.create_task(load.monitor.measure_lag(load.run_shard, shard))
    eof_task = asyncio.create_task(read_message(reader))
    eof_task.add_done_callback(lambda _: load_task.cancel())
    while not load_task.done():
        write_message(writer, load.counts)
        await asyncio.wait([load_task], timeout=SAMPLE_INTERVAL_S)
    eof_task.cancel()
    if not load_task.cancelled():
        load_task.result()
