"""Maintains a constant number of concurrent calls, by replacing each one that ends."""

import asyncio
import random
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import aiohttp

from offhook.client import GatewayClient
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.errors import OffhookError
from offhook.http_client import sanitize_line
from offhook.loadtest.call import BaseCall
from offhook.loadtest.calls.caller import CallerFactory
from offhook.loadtest.calls.metrics import CallMetrics
from offhook.loadtest.carrier import SimulatedCall
from offhook.loadtest.intelligibility import SpeechSample
from offhook.loadtest.monitor import Monitor, ProgressCallback
from offhook.loadtest.network import LOOPBACK, Network
from offhook.loadtest.options import CallOptions
from offhook.loadtest.processes.parent import run_sharded_load
from offhook.loadtest.processes.shard import Shard, select_process_count
from offhook.loadtest.sip_call import SipCall
from offhook.recognition.reference import MAX_SECONDS

CALLS_PER_PROCESS = 100  # About a third of a core.
REDIAL_DELAY_S = 0.1
REDIAL_DELAY_AFTER_FAILURE_S = 1.0
WARM_UP_TIMEOUT_S = 2.0
MIN_CALL_S = 1.0
MIN_SAMPLE_S = 2.0
MIN_WORDS_PER_S = 1.5


class Attempt(NamedTuple):
    connected_s: float
    duration_s: float
    setup_s: float
    """From dialing to the start of the stream."""
    metrics: CallMetrics
    received_bytes: int
    failure: str | None


class Greeting(NamedTuple):
    call_ended_s: float
    call_id: str
    audio: bytes


class CallLoadRun:
    """Implements ShardedLoad, so its attributes must be picklable, except for `server`."""

    def __init__(self, server: GatewayClient, callers: CallerFactory, options: CallOptions) -> None:
        self.server = server
        self.options = options
        self.monitor = Monitor(0, options.seconds)
        self.attempts: list[Attempt] = []
        self.counts = Counter[str]()
        self._callers = callers
        self._greetings = deque[Greeting](maxlen=options.transcribe)  # The latest are under full load.

    async def warm_up(self) -> None:
        """Place one unmeasured call. Raise OffhookError if no call could succeed."""
        call = self._create_call(LOOPBACK)
        try:
            async with call:
                with suppress(TimeoutError):
                    await call.wait_for("playing", timeout_s=WARM_UP_TIMEOUT_S)
        except (aiohttp.ClientError, OffhookError, TimeoutError) as error:
            advice = " Set OFFHOOK_API_KEY to the gateway's key." if "answered 403" in str(error) else ""
            cause = await self._fetch_failure(call) or error
            raise OffhookError(f"Cannot call {self.server.url}. {cause}{advice}") from error
        await asyncio.sleep(REDIAL_DELAY_S)

    async def generate_load(self, on_progress: ProgressCallback, stop: Event) -> None:
        process_count = select_process_count(self.options.calls, CALLS_PER_PROCESS)
        await run_sharded_load(self, process_count, self.server, on_progress, stop)
        if seconds := self.monitor.stopped_s:
            ramp_s = self.options.ramp_s
            self.options = replace(self.options, seconds=seconds, ramp=ramp_s if ramp_s < seconds else 0)

    async def collect_samples(self) -> list[SpeechSample]:
        """Pair each recorded greeting with its text from the call's record. A barge-in leaves only a prefix of it."""
        samples = []
        for _, call_id, audio in self._greetings:
            with suppress(OffhookError, IndexError):
                words = (await self._fetch_record(call_id))["turns"][0]["text"].split()
                min_count = min(len(words), int(MIN_WORDS_PER_S * len(audio) / SAMPLE_RATE))
                prefixes = [" ".join(words[:count]) for count in range(min_count, len(words) + 1)]
                samples.append(SpeechSample(prefixes, audio))
        return samples

    async def run_shard(self, shard: Shard) -> None:
        async with asyncio.TaskGroup() as tasks:
            for index in filter(shard.includes_item, range(self.options.calls)):
                tasks.create_task(self._place_calls(index))

    def export_results(self) -> tuple[list[Attempt], list[Greeting]]:
        return self.attempts, list(self._greetings)

    def merge_results(self, results: tuple[list[Attempt], list[Greeting]]) -> None:
        attempts, greetings = results
        self.attempts += attempts
        self._greetings = deque(sorted([*self._greetings, *greetings]), self._greetings.maxlen)

    def format_status(self) -> str:
        return f"{self.counts['live']} calls live, {self.counts['ended']:,} ended, {self.counts['failed']:,} failed"

    async def _place_calls(self, worker_index: int) -> None:
        options = self.options
        rng = random.Random(f"{options.seed} {worker_index}")
        start_s = options.ramp_s * (worker_index + rng.random()) / options.calls if worker_index else 0
        await self.monitor.sleep_until(start_s)
        while True:
            duration_s = self._callers.sample_duration_s(rng)
            failure = await self._place_call(min(duration_s, options.seconds - self.monitor.now), rng.random())
            delay_s = REDIAL_DELAY_AFTER_FAILURE_S if failure else REDIAL_DELAY_S
            if self.monitor.now + delay_s + MIN_CALL_S > options.seconds:
                return
            await asyncio.sleep(delay_s)

    async def _place_call(self, max_duration_s: float, seed: float) -> str | None:
        """Append an attempt, even if this task is cancelled, and return the cause of its failure."""
        network = Network(self.options.delay_ms / 1000, self.options.jitter_ms / 1000, random.Random(-seed))
        call = self._create_call(network)
        caller = self._callers.create_caller(call, self.server, random.Random(seed))
        dialed_s = connected_s = self.monitor.now
        duration_s = 0.0
        failure = None
        try:
            try:
                async with call:
                    connected_s = self.monitor.now - call.now
                    self.counts["live"] += 1
                    try:
                        await caller.run_conversation(max_duration_s)
                    finally:
                        self.counts["live"] -= 1
                        duration_s = call.now
                failure = call.describe_drop()
            except (aiohttp.ClientError, OffhookError, TimeoutError) as error:
                failure = str(error) or "The gateway's response timed out."
            # An agent's failure is indistinguishable from its hang-up, except in the record.
            if failure or call.get_event_times("closed"):
                failure = await self._fetch_failure(call) or failure
        finally:
            metrics = caller.compute_metrics(duration_s)
            if metrics.greeting_s is not None:
                self._save_greeting(call, metrics.greeting_s, caller.turns[0].start_s if caller.turns else duration_s)
            setup_s = connected_s - dialed_s
            self.attempts.append(Attempt(connected_s, duration_s, setup_s, metrics, call.received_bytes, failure))
            self.counts.update(ended=1, failed=int(failure is not None))
        return failure

    async def _fetch_failure(self, call: BaseCall) -> str | None:
        """Return the cause of failure in the call's record, or None if it has none or cannot be read."""
        with suppress(OffhookError, LookupError, TypeError):
            record = await self._fetch_record(call.id)
            if record["error"]:
                return f"{sanitize_line(record['error'])} ({record['end_reason']})"
            if record["end_reason"] == "gateway_full":
                return "The gateway was at its --max-calls. (gateway_full)"
            if record["status"] in ("failed", "busy"):
                return f"The gateway ended the call. ({record['end_reason']})"
        return None

    async def _fetch_record(self, call_id: str) -> Any:
        return await self.server.send_request("GET", f"/v1/calls/{call_id}")

    def _save_greeting(self, call: BaseCall, start_s: float, first_turn_s: float) -> None:
        end_s = min(start_s + MAX_SECONDS, first_turn_s, *call.get_event_times("quiet")[-1:])
        if end_s - start_s >= MIN_SAMPLE_S:
            start = max(0, round((start_s - 0.1) * SAMPLE_RATE))
            audio = bytes(call.played_audio[start : round(end_s * SAMPLE_RATE)])
            self._greetings.append(Greeting(self.monitor.now, call.id, audio))

    def _create_call(self, network: Network) -> BaseCall:
        if self.options.carrier == "sip":
            return SipCall(self.server, self.options.sip_port)
        return SimulatedCall(self.server.http, self.server.url, self.server.api_key, network, self.options.carrier)
