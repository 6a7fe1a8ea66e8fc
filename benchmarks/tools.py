"""Measures what tool dispatch adds to a turn, and whether calls with tools have audio gaps. It needs two Linux cores.

    python -m benchmarks.tools --calls 10 200

In each turn the caller presses #, a scripted model calls a signed HTTP tool that takes 200 ms, and the agent speaks for
about four seconds. Dispatch is the time from the model's request to its arrival at the tool, plus the time from the
tool's response to the next request's arrival at the model. It includes the Redis write and both loopback requests.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import uvloop
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from benchmarks.servers import API_KEY, run_server
from offhook.engine.backends.tone import CHARS_PER_S
from offhook.loadtest.carrier import SimulatedCall

TURN_S = 6
TOOL_S = 0.2
REPLY = "I have found your booking, and your table is ready for you now."
MIN_REPLY_S = len(REPLY) / CHARS_PER_S - 0.3
RESULT = json.dumps([{"name": "Ada", "time": "2030-01-31 19:30", "party_size": size} for size in range(8)])
AGENTS = """
[agents.default]
greeting = ""
llm-url = "{url}/v1"

[[agents.default.tools]]
name = "find_booking"
url = "{url}/find"
parameters = {{ properties = {{ reference = {{ type = "string" }} }}, required = ["reference"] }}
"""


class ScriptedServers:
    """The chat server, the tool and the transcriber. A turn is identified by the reference that its request has."""

    def __init__(self):
        self.dispatch_s = []
        self._timestamps = []

    def create_app(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self.complete_chat)
        app.router.add_post("/v1/audio/transcriptions", self.transcribe_audio)
        app.router.add_post("/find", self.find_booking)
        return app

    async def complete_chat(self, request):
        messages = (await request.json())["messages"]
        delta = {"content": REPLY}
        if messages[-1]["role"] == "tool":
            arguments = json.loads(messages[-2]["tool_calls"][0]["function"]["arguments"])
            requested_at, received_at, responded_at = self._timestamps[int(arguments["reference"])]
            self.dispatch_s.append(received_at - requested_at + time.perf_counter() - responded_at)
        elif messages[-1]["content"].endswith("I pressed #."):
            function = {"name": "find_booking", "arguments": json.dumps({"reference": str(len(self._timestamps))})}
            delta = {"tool_calls": [{"index": 0, "id": "call", "function": function}]}
            self._timestamps.append([time.perf_counter()])
        return web.Response(text=f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\ndata: [DONE]\n\n")

    async def find_booking(self, request):
        timestamps = self._timestamps[int((await request.json())["arguments"]["reference"])]
        timestamps.append(time.perf_counter())
        await asyncio.sleep(TOOL_S)
        timestamps.append(time.perf_counter())
        return web.Response(text=RESULT)

    async def transcribe_audio(self, _):
        return web.json_response({"text": ""})


async def count_gaps(call, delay_s, turn_count):
    """Return the number of replies that were missing, or that fell silent before their end."""
    await asyncio.sleep(delay_s)
    gap_count = 0
    async with call:
        for _ in range(turn_count):
            pressed_at = call.now
            await call.send_dtmf("#")
            await asyncio.sleep(TURN_S)
            starts = call.get_event_times("playing", after=pressed_at)
            stops = call.get_event_times("quiet", after=pressed_at)
            gap_count += not (starts and stops and stops[0] - starts[0] > MIN_REPLY_S)
    return gap_count


async def measure_calls(call_count, turn_count, gateway_core):
    servers = ScriptedServers()
    port = unused_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        async with TestServer(servers.create_app()) as server:
            server_url = f"http://127.0.0.1:{server.port}"
            (agents_path := Path(directory, "agents.toml")).write_text(AGENTS.format(url=server_url))
            command = ["taskset", "-c", str(gateway_core), sys.executable, "-m", "offhook", "serve", "--model", "tone"]
            command += ["--stt", f"{server_url}/v1", "--agents", agents_path, "--max-calls", "1000"]
            command += ["--greeting-cache-mb", "0", "--data-dir", directory, "--port", str(port)]
            async with (
                run_server(command, f"{url}/ready"),
                aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
            ):
                gap_counts = await asyncio.gather(
                    *(
                        count_gaps(SimulatedCall(http, url, API_KEY), index * TURN_S / call_count, turn_count)
                        for index in range(call_count)
                    )
                )
    gaps = f"{sum(gap_counts)} of {call_count * turn_count}"
    median_ms, p95_ms = 1000 * np.percentile(servers.dispatch_s, [50, 95], method="nearest")
    print(f"{call_count:5} {len(servers.dispatch_s):10} {median_ms:16.1f} {p95_ms:6.1f} {gaps:>19}")


async def main(options):
    gateway_core, *other_cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cores)
    print("calls tool calls dispatch ms, p50    p95  replies with a gap")
    for call_count in options.calls:
        await measure_calls(call_count, options.turns, gateway_core)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, nargs="+", default=[10, 200], help="concurrent calls, for each run")
    parser.add_argument("--turns", type=int, default=6, help="turns in each call")
    uvloop.run(main(parser.parse_args()))
