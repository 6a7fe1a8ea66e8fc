"""Plays recorded turns through live gateways, and prints their accuracy, interruptions and latency.

    python -m benchmarks.turns DIRECTORY [--pipecat PYTHON] [--limit 12]

DIRECTORY holds turns.jsonl, and optionally digits.jsonl. Each line has `file` and `transcript`, and may have
`last_speech_ms` and `preceding` (the other side's previous turn). The parts are:

    default    Offhook with --stt, and a relay app
    whisper    The same with openai/whisper-base
    instant    Offhook's built-in agent, with a 400 ms chat model and instant recognition
    pipecat    Pipecat's default turn-taking, with the same chat model and recognition
"""

import argparse
import asyncio
import json
import shlex
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import uvloop
from aiohttp.test_utils import TestServer, unused_port
from rich.console import Console

from benchmarks.servers import run_server
from benchmarks.turns.dataset import read_turns, synthesize_numbers
from benchmarks.turns.instant import build_index
from benchmarks.turns.mock_services import MockServices
from benchmarks.turns.player import TurnPlayer
from benchmarks.turns.report import build_table, summarize_prompts, summarize_replies
from offhook.recognition.models import BASE_WHISPER

PARTS = ("default", "whisper", "instant", "pipecat")
PIPECAT_BOT = Path(__file__).parents[1] / "pipecat/turns_bot.py"


class Benchmark:
    def __init__(self, options, services: MockServices, services_url: str) -> None:
        self._options = options
        self._services = services
        self._services_url = services_url
        self._turns = read_turns(options.directory / "turns.jsonl", options.limit)

    async def run_part(self, part: str) -> list[str]:
        options = self._options
        api_url = f"{self._services_url}/v1"
        if part in ("default", "whisper"):
            return await self._measure_prompts(part, BASE_WHISPER if part == "whisper" else options.stt)
        self._services.index = await build_index(self._turns, options.stt, options.output_directory / "spans.json")
        if part == "instant":
            flags = ["--stt", api_url, "--llm-url", api_url, "--llm-model", "mock"]
            async with self._start_offhook(part, flags, options.instant_concurrency) as player:
                return summarize_replies(await self._play_turns(part, player.measure_offhook_reply, self._turns))
        async with self._start(part, [options.pipecat, PIPECAT_BOT, api_url], options.instant_concurrency) as player:
            await player.measure_pipecat_reply(self._turns[0])  # Its first call imports modules and loads models.
            return summarize_replies(await self._play_turns(part, player.measure_pipecat_reply, self._turns))

    async def _measure_prompts(self, part: str, stt: str | None) -> list[str]:
        groups = {
            "turns": self._turns,
            "digits": read_turns(self._options.directory / "digits.jsonl", self._options.limit),
            "numbers": (await synthesize_numbers())[: self._options.limit],
        }
        flags = ["--agent-url", f"{self._services_url.replace('http', 'ws', 1)}/relay"]
        flags += ["--stt", stt] if stt else []
        async with self._start_offhook(part, flags, self._options.concurrency) as player:
            results = {
                name: await self._play_turns(f"{part}-{name}", player.measure_prompt, turns)
                for name, turns in groups.items()
            }
        return summarize_prompts(**results)

    async def _play_turns(self, name: str, measure, turns):
        results = await asyncio.gather(*map(measure, turns))
        rows = [result._asdict() | {"turn": result.turn.name, "expected": result.turn.transcript} for result in results]
        (self._options.output_directory / f"{name}.json").write_text(json.dumps(rows, indent=1))
        return results

    @asynccontextmanager
    async def _start_offhook(self, part: str, flags: list[str], concurrency: int):
        # Redis outlives the killed gateway by a moment, and may still write to the directory.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_directory:
            command = [sys.executable, "-m", "offhook", "serve", "--model", "tone", "--greeting", "", *flags]
            command += ["--max-calls", "1000", "--idle-seconds", "600", "--data-dir", data_directory]
            async with self._start(part, [*command, *self._options.serve_flags, "--port"], concurrency) as player:
                yield player

    @asynccontextmanager
    async def _start(self, part: str, command: list, concurrency: int):
        """The port is appended to `command`."""
        port = unused_port()
        url = f"http://127.0.0.1:{port}"
        async with (
            run_server([*command, str(port)], f"{url}/ready", self._options.output_directory / f"{part}.log"),
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
        ):
            yield TurnPlayer(http, url, self._services, concurrency)


async def main(options) -> None:
    options.output_directory.mkdir(parents=True, exist_ok=True)
    console = Console(width=120)
    services = MockServices()
    columns = {}
    async with TestServer(services.app) as server:
        benchmark = Benchmark(options, services, f"http://127.0.0.1:{server.port}")
        for part in options.parts:
            columns[part] = await benchmark.run_part(part)
            console.print(f"{part}: {', '.join(filter(None, columns[part]))}", highlight=False)
    console.print(build_table(columns))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("directory", type=Path)
    add("--parts", nargs="+", choices=PARTS, help="by default all, and pipecat only with --pipecat")
    add("--pipecat", metavar="PYTHON", help="a Python with benchmarks/pipecat/requirements.txt")
    add("--stt", help="Offhook's --stt, which also computes the instant transcripts")
    add("--limit", type=int, help="play only this many turns, and as many digits")
    add("--concurrency", type=int, default=2, help="callers who speak at a time, with real recognition")
    add("--instant-concurrency", type=int, default=4, help="the same, with instant recognition")
    add("--serve-flags", type=shlex.split, default=[], help="further flags for `offhook serve`")
    add("--output-directory", type=Path, default=Path("build/turns"), help="for logs and each turn's result")
    options = parser.parse_args()
    options.parts = options.parts or [part for part in PARTS if part != "pipecat" or options.pipecat]
    if "pipecat" in options.parts and not options.pipecat:
        parser.error("the part pipecat needs --pipecat")
    if not (options.directory / "turns.jsonl").is_file():
        parser.error(f"{options.directory} has no turns.jsonl")
    return options


if __name__ == "__main__":
    uvloop.run(main(parse_options()))
