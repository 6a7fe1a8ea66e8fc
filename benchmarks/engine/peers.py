"""Other speech servers under the rival's request, on the same GPU."""

import os
import shlex
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

from aiohttp.test_utils import unused_port

from benchmarks.engine.load import measure_rows
from benchmarks.engine.results import ResultFile
from benchmarks.engine.target import Target
from benchmarks.servers import run_server
from offhook.client import parse_base_url

FASTER_RPS = 0.5  # It serves one request at a time.


async def measure_peers(options):
    """Return the result file of each peer that is available."""
    files = []
    python = options.faster_python or (find_spec("faster_qwen3_tts") and sys.executable)
    if python and options.model.startswith("random-"):
        print("\nfaster-qwen3-tts was not measured, because it needs the real weights.")
    elif python:
        port = unused_port()
        command = [python, Path(__file__).with_name("faster_server.py"), options.model, str(port)]
        url = f"http://127.0.0.1:{port}"
        files.append(await _measure_peer("faster-qwen3-tts", url, command, [FASTER_RPS], options))
    if options.peer_url:
        command = shlex.split(options.peer_command)
        files.append(await _measure_peer("peer", options.peer_url, command, options.peer_rps, options))
    return files


async def _measure_peer(name, url, command, rates, options):
    print(f"\n== {name}", flush=True)
    results = ResultFile(options.output_directory / f"{name}.json", url=url)
    async with results.record_failure(name):
        target = Target(parse_base_url(url), os.environ.get("PEER_API_KEY", ""))
        log_path = options.output_directory / f"{name}.log"
        async with run_server(command, f"{target.url}/health", log_path) if command else nullcontext() as server:
            if server:
                results.update(start_s=server.start_s)
                print(f"The server was ready in {server.start_s:.1f} s.", flush=True)
            await measure_rows(target, [("rival", rps) for rps in rates], options, results)
    return results
