"""Plays each turn on a call of its own, and records what the caller and the agent observe."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import aiohttp

from benchmarks.servers import API_KEY
from benchmarks.turns.dataset import Turn
from benchmarks.turns.mock_services import MockServices
from offhook.loadtest.carrier import SimulatedCall

RESPONSE_TIMEOUT_S = 6
POLL_INTERVAL_S = 0.05
WAITING_CALLS_PER_SPEAKER = 3  # These listen to the preceding turn, which costs the gateway almost nothing.


class Result(NamedTuple):
    turn: Turn
    text: str
    is_cut_short: bool
    """Whether the gateway ended the turn more than once, or before its last sound."""
    latency_s: float | None
    """From the last sound to the response, or None if none followed."""
    recorded_delay_s: float | None = None
    """The sum of the last reply's `delay_ms` in Offhook's call record."""


class TurnPlayer:
    def __init__(self, http: aiohttp.ClientSession, url: str, services: MockServices, concurrency: int) -> None:
        """`concurrency` is the number of callers who speak at a time."""
        self._http = http
        self._url = url
        self._services = services
        self._speakers = asyncio.Semaphore(concurrency)
        self._calls = asyncio.Semaphore(concurrency * WAITING_CALLS_PER_SPEAKER)

    async def measure_prompt(self, turn: Turn) -> Result:
        """Time Offhook's last `prompt` to the relay app."""
        async with self._calls, self._create_call() as call:
            started_at = monotonic() - call.now
            prompts = self._services.prompts[call.id]
            await self._play_preceding(call, turn)
            async with self._speakers:
                latency_s = await self._play_turn(call, turn, lambda: [at - started_at for at, _ in prompts])
        is_cut_short = len(prompts) > 1 or (bool(prompts) and latency_s is None)
        return Result(turn, " ".join(text for _, text in prompts), is_cut_short, latency_s)

    async def measure_offhook_reply(self, turn: Turn) -> Result:
        async with self._calls, self._create_call() as call:
            await self._play_preceding(call, turn)
            async with self._speakers:
                latency_s = await self._play_turn(call, turn, lambda: call.get_event_times("audible"))
            await asyncio.sleep(1)  # The record is written in the background.
            record = await self._send_request("GET", call, "")
        texts = [entry["text"] for entry in record["turns"] if entry["role"] == "caller"]
        is_cut_short = len(texts) > 1 or (bool(texts) and latency_s is None)
        delays_ms = [sum(entry["delay_ms"].values()) for entry in record["turns"] if entry.get("delay_ms")]
        return Result(turn, " ".join(texts), is_cut_short, latency_s, delays_ms[-1] / 1000 if delays_ms else None)

    async def measure_pipecat_reply(self, turn: Turn) -> Result:
        """Its turn detector reads only the caller's audio, so the preceding turn is not played."""
        async with self._speakers, self._create_call() as call:
            await call.wait_for("audible")  # A beep, once its pipeline runs.
            await call.wait_for("quiet")
            latency_s = await self._play_turn(call, turn, lambda: call.get_event_times("audible"))
        count = self._services.completion_counts[call.id]
        return Result(turn, "", count > 1 or (count == 1 and latency_s is None), latency_s)

    def _create_call(self) -> SimulatedCall:
        return SimulatedCall(self._http, self._url, API_KEY)

    async def _play_preceding(self, call: SimulatedCall, turn: Turn) -> None:
        await asyncio.sleep(0.5)  # The session starts after the stream does.
        if turn.preceding:
            await self._send_request("POST", call, "/say", json={"text": turn.preceding})
            await call.wait_for("playing")
            await call.wait_for_reply_end()

    async def _play_turn(self, call: SimulatedCall, turn: Turn, get_times: Callable[[], list[float]]) -> float | None:
        """Return the time from the turn's last sound to the first later one of `get_times()`."""
        speech_end_s = call.send_audio(turn.audio) + turn.speech_end_s
        await asyncio.sleep(speech_end_s - call.now)
        while call.now < speech_end_s + RESPONSE_TIMEOUT_S:
            if times := [at_s for at_s in get_times() if at_s > speech_end_s]:
                return times[0] - speech_end_s
            await asyncio.sleep(POLL_INTERVAL_S)
        return None

    async def _send_request(self, method: str, call: SimulatedCall, path: str, **options):
        url = f"{self._url}/v1/calls/{call.id}{path}"
        headers = {"Authorization": f"Bearer {API_KEY}"}
        async with self._http.request(method, url, headers=headers, raise_for_status=True, **options) as response:
            return await response.json() if method == "GET" else None
