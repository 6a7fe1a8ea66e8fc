"""Puts the same calls through Offhook and through Pipecat, each on one core. It needs Linux and two cores.

    python -m benchmarks.gateway --calls 10 100 200 --pipecat PYTHON --pipecat-calls 10

Every ten seconds of a call, the agent starts eight seconds of speech, and the caller barges in at five. Offhook has a
relay agent connected, and its Redis counts toward its CPU time.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import uvloop
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from benchmarks.servers import API_KEY, run_server
from offhook.codecs import mulaw
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, CallerUtterance, read_recordings
from offhook.loadtest.carrier import SimulatedCall

CYCLE_S = 10
BARGE_IN_AT_S = 5
CYCLES = 4
REPLY = (  # Eight seconds of tone.
    "I can move your booking to the following week at no extra charge, "
    "or I can refund it to the card that you paid with."
)


async def handle_relay(request):
    await (relay := web.WebSocketResponse()).prepare(request)
    async for frame in relay:
        if (kind := frame.json()["type"]) in ("dtmf", "prompt"):
            await relay.send_json({"type": "text", "token": REPLY if kind == "dtmf" else "", "last": True})
    return relay


def create_cycle(pcm, noise_db):
    """Return one cycle of the caller's audio, and the time of the speech onset in it."""
    onset_s = CallerUtterance.from_pcm(pcm).onset_s
    audio = np.random.default_rng(0).normal(0, 10 ** (noise_db / 20), CYCLE_S * 8000)
    speech = pcm[: (CYCLE_S - BARGE_IN_AT_S - 1) * 8000]
    audio[BARGE_IN_AT_S * 8000 :][: len(speech)] += speech
    return mulaw.encode(audio.astype(np.float32)), BARGE_IN_AT_S + onset_s


async def run_call(call, cycles, delay_s, samples):
    await asyncio.sleep(delay_s)
    async with call:
        for audio, onset_s in cycles:
            cycle_start_s = call.send_audio(audio)
            if cycle_start_s > 1:
                await call.send_dtmf("1")
            await asyncio.sleep(cycle_start_s + CYCLE_S - call.now)
            clears = [
                at
                for at in call.get_event_times("clear", after=cycle_start_s + BARGE_IN_AT_S)
                if at < cycle_start_s + CYCLE_S
            ]
            samples["barge-in"].append(clears[0] - cycle_start_s - onset_s if clears else np.inf)
            samples["gaps"].append(
                any(
                    at < cycle_start_s + BARGE_IN_AT_S
                    for at in call.get_event_times("quiet", after=cycle_start_s + 0.5)
                )
            )
        samples["first audio"].append(min(call.get_event_times("audio"), default=np.inf))


async def measure_server(name, command, core, calls, cycles):
    url = f"http://127.0.0.1:{(port := unused_port())}"
    async with (
        run_server(["taskset", "-c", str(core), *command, str(port)], f"{url}/ready") as process,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        server = psutil.Process(process.pid)

        def get_cpu_s():
            return sum(sum(process.cpu_times()[:2]) for process in [server, *server.children(recursive=True)])

        await run_call(SimulatedCall(http, url, API_KEY), cycles[:1], 0, defaultdict(list))
        idle_bytes = server.memory_info().rss
        samples = defaultdict(list)
        scripts = [[cycles[(3 * call + turn) % len(cycles)] for turn in range(CYCLES)] for call in range(calls)]
        delays = [(call * CYCLE_S / calls + call * 0.0073 % 0.02) for call in range(calls)]
        calls_task = asyncio.gather(
            *(
                run_call(SimulatedCall(http, url, API_KEY), *arguments, samples)
                for arguments in zip(scripts, delays, strict=True)
            )
        )
        await asyncio.sleep(CYCLE_S)
        started_at = time.monotonic()
        start_cpu_s = get_cpu_s()
        await asyncio.sleep((CYCLES - 1) * CYCLE_S)
        cpu_ms = 1000 * (get_cpu_s() - start_cpu_s) / (time.monotonic() - started_at) / calls
        memory_mb = (server.memory_info().rss - idle_bytes) / 1e6 / calls
        await calls_task
    barge_in, first_audio = (
        1000 * np.percentile(samples[key], [50, 95], method="nearest") for key in ("barge-in", "first audio")
    )
    print(
        f"{name:8} {calls:5} {cpu_ms:8.1f} {memory_mb:8.2f} {barge_in[0]:6.0f} {barge_in[1]:5.0f}"
        f" {first_audio[0]:9.1f} {first_audio[1]:6.1f} {sum(samples['gaps']):5} of {len(samples['gaps'])}",
        flush=True,
    )


async def main(options):
    cycles = [create_cycle(pcm, options.noise_db) for pcm in read_recordings(options.caller_audio)]
    core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    (agent := web.Application()).router.add_get("/", handle_relay)
    print(f"{'':8} calls   CPU ms  MB/call  barge-in ms   first audio ms  replies with a gap")
    for calls in options.pipecat_calls if options.pipecat else []:
        await measure_server(
            "Pipecat", [options.pipecat, Path(__file__).parent / "pipecat/bot.py"], core, calls, cycles
        )
    async with TestServer(agent) as relay:
        for calls in options.calls:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_dir:  # Redis exits last.
                flags = f"--model tone --stt {options.stt} --max-calls 1000 --greeting-cache-mb 0"
                command = [sys.executable, "-m", "offhook", "serve", *flags.split(), "--greeting", REPLY]
                command += ["--agent-url", f"ws://127.0.0.1:{relay.port}/"]
                await measure_server("Offhook", [*command, "--data-dir", data_dir, "--port"], core, calls, cycles)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, nargs="*", default=[10, 100, 200])
    parser.add_argument("--pipecat", metavar="PYTHON", help="a Python with benchmarks/pipecat/requirements.txt")
    parser.add_argument("--pipecat-calls", type=int, nargs="*", default=[5, 10])
    parser.add_argument("--stt", default="off", help="Offhook's --stt")
    parser.add_argument(
        "--caller-audio", type=Path, default=SCRIPT_DIRECTORY, help="a directory of callers' recordings"
    )
    parser.add_argument("--noise-db", type=float, default=-60, help="the line's noise")
    uvloop.run(main(parser.parse_args()))
