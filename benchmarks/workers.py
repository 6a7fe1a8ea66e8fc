"""Measures what a second worker adds to first audio, and the engine process's CPU time for each call-second.

    python -m benchmarks.workers --calls 50 100 200
    python -m benchmarks.workers --calls 250 500 1000 --workers 8     # on 16 cores

First audio is the time from a caller's key to the relay agent's reply, on two idle gateways that take turns.
The CPU time is that of the calls in benchmarks/gateway.py, with barge-in and transcription. Both models are
simulated, so it includes everything in that process but their compute and launches. It falls with the load,
because more calls share each step.
"""

import argparse
import asyncio
import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import uvloop
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from benchmarks.gateway import CYCLE_S, REPLY, create_cycle, handle_relay, run_call
from benchmarks.servers import API_KEY, START_TIMEOUT_S, run_server
from offhook.cli.loop import run_event_loop
from offhook.credentials import Secrets
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, read_recordings
from offhook.loadtest.carrier import SimulatedCall
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.local import LocalTranscriber
from offhook.settings import Settings
from offhook.workers.supervisor import run_workers
from offhook.workers.transcriber import ModelLoaders

CYCLE_COUNT = 3
CALLS_PER_GENERATOR = 125
KEY_INTERVAL_S = 0.053  # Not a multiple of a frame, so that keys fall at every phase of the caller's audio.
RECOGNITION_S = 0.02


class SimulatedRecognizer:
    max_batch_size = 32

    def recognize(self, requests):
        time.sleep(RECOGNITION_S)
        return [Hypothesis("Wait a moment, I have a question.", 0) for _ in requests]

    warm_up = recognize


def load_simulated_transcriber(_settings):
    return LocalTranscriber(SimulatedRecognizer())


def load_simulated_core(_settings):
    from benchmarks import scheduler  # It imports torch, which only the engine's process needs.

    return scheduler.load_simulated_core()


async def connect_to_new_gateway(stack, http, agent_url, worker_count):
    data_dir = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))  # Redis exits last.
    url = f"http://127.0.0.1:{(port := unused_port())}"
    flags = f"--model tone --stt off --workers {worker_count} --port {port} --agent-url {agent_url}"
    command = [sys.executable, "-m", "offhook", "serve", *flags.split(), "--data-dir", data_dir]
    await stack.enter_async_context(run_server(command, f"{url}/ready"))
    return await stack.enter_async_context(SimulatedCall(http, url, API_KEY))


async def measure_reply_delay(call):
    await asyncio.sleep(KEY_INTERVAL_S)
    pressed_at = call.now
    await call.send_dtmf("1")
    return await call.wait_for("audio", after=await call.wait_for("clear", after=pressed_at)) - pressed_at


async def compare_first_audio(http, agent_url, sample_count):
    async with AsyncExitStack() as stack:
        calls = [await connect_to_new_gateway(stack, http, agent_url, worker_count) for worker_count in (1, 2)]
        for call in calls:  # Each measured key then interrupts a reply.
            await call.send_dtmf("1")
            await call.wait_for("playing")
        delays_s = [[await measure_reply_delay(call) for call in calls] for _ in range(sample_count)]
    print(f"First audio, ms ({sample_count} replies)   1 worker  2 workers   added")
    for percentile in (10, 50, 95):
        one, two = 1000 * np.percentile(delays_s, percentile, axis=0)
        print(f"  p{percentile} {one:35.2f} {two:10.2f} {two - one:7.2f}", flush=True)


def run_generator(url, indexes, call_count, barrier):
    """Place the calls `indexes` of `call_count`, in a child process. Return whether each reply had a gap."""
    cycles = [create_cycle(pcm, noise_db=-60) for pcm in read_recordings(SCRIPT_DIRECTORY)]
    samples = defaultdict(list)

    async def place_calls():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http, asyncio.TaskGroup() as tasks:
            for index in indexes:
                script = [cycles[(3 * index + turn) % len(cycles)] for turn in range(CYCLE_COUNT)]
                call = SimulatedCall(http, url, API_KEY)
                tasks.create_task(run_call(call, script, index * CYCLE_S / call_count, samples))

    barrier.wait()
    uvloop.run(place_calls())
    return samples["gaps"]


async def measure_engine_cpu(supervisor, call_count):
    groups = [[supervisor.engine_process.pid], [worker.pid for worker in supervisor.workers.values()]]

    def read_cpu_s():
        return np.array([sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids) for pids in groups])

    generator_count = math.ceil(call_count / CALLS_PER_GENERATOR)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(generator_count, context) as pool:
        barrier = manager.Barrier(generator_count + 1, timeout=START_TIMEOUT_S)
        shards = [range(first, call_count, generator_count) for first in range(generator_count)]
        futures = [pool.submit(run_generator, supervisor.url, shard, call_count, barrier) for shard in shards]
        await asyncio.to_thread(barrier.wait)
        await asyncio.sleep(CYCLE_S)  # Every call has started.
        started_at = time.monotonic()
        start_cpu_s = read_cpu_s()
        await asyncio.sleep((CYCLE_COUNT - 1) * CYCLE_S)
        engine_ms, workers_ms = 1000 * (read_cpu_s() - start_cpu_s) / (time.monotonic() - started_at) / call_count
        gaps = np.concatenate(await asyncio.gather(*map(asyncio.wrap_future, futures)))
    print(f"{call_count:7} {engine_ms:16.2f} {workers_ms:9.2f} {f'{gaps.sum()} of {len(gaps)}':>20}", flush=True)


async def main(options):
    from benchmarks import workers  # The engine's process cannot import the loaders from `__main__`.

    (agent := web.Application()).router.add_get("/", handle_relay)
    async with AsyncExitStack() as stack:
        agent_url = f"ws://127.0.0.1:{(await stack.enter_async_context(TestServer(agent))).port}/"
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        if options.replies:
            await compare_first_audio(http, agent_url, options.replies)
        if not options.calls:
            return
        settings = Settings(
            workers=options.workers,
            port=0,
            data_dir=Path(stack.enter_context(tempfile.TemporaryDirectory())),
            agent_url=agent_url,
            greeting=REPLY,
            greeting_cache_mb=0,
            max_calls=2 * max(options.calls),
        )
        loaders = ModelLoaders(workers.load_simulated_transcriber, workers.load_simulated_core)
        supervisor = await stack.enter_async_context(run_workers(settings, Secrets(API_KEY), loaders))
        print("CPU ms for each call-second\n  calls   engine process   workers   replies with a gap")
        for call_count in options.calls:
            await measure_engine_cpu(supervisor, call_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replies", type=int, default=200, help="first audio samples from each gateway")
    parser.add_argument("--calls", type=int, nargs="*", default=[50, 100, 200], help="loads for the CPU time")
    parser.add_argument("--workers", type=int, default=2, help="workers for the CPU time")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `offhook serve` does for its child processes.
    run_event_loop(main(parser.parse_args()), "WARNING")
