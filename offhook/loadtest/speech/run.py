"""Generates speech requests at one rate."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from offhook.client import GatewayClient
from offhook.codecs.mulaw import FULL_SCALE, PhoneEncoder
from offhook.errors import OffhookError
from offhook.loadtest.intelligibility import SpeechSample
from offhook.loadtest.monitor import Monitor, ProgressCallback
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.processes.parent import run_sharded_load
from offhook.loadtest.processes.shard import Shard, select_process_count
from offhook.loadtest.speech.arrivals import iter_arrival_times
from offhook.loadtest.speech.client import RequestResult, SpeechClient
from offhook.recognition.reference import MAX_SECONDS

RPS_PER_PROCESS = 60

SchedulerParameters = dict[str, int | str]


class Request(NamedTuple):
    at_s: float
    text: str
    outcome: RequestResult


class SpeechLoadRun:
    """Implements ShardedLoad."""

    def __init__(self, rps: float, parameters: SchedulerParameters, options: SpeechOptions) -> None:
        self.rps = rps
        self.parameters = parameters
        self.options = options
        self.monitor = Monitor(options.warmup_s, options.seconds)
        self.requests: list[Request] = []
        """The completed requests that arrived after the warm-up."""
        self.counts = Counter[str]()
        self._request_count = sum(at_s >= 0 for at_s in iter_arrival_times(rps, options))

    async def generate_load(
        self,
        server: GatewayClient,
        client: SpeechClient,
        prompts: Sequence[str],
        on_progress: ProgressCallback,
        stop: Event,
    ) -> None:
        if not self._request_count:
            raise OffhookError(
                f"At {self.rps:g} a second, no request arrives in {self.options.seconds:g} s. Raise --seconds."
            )
        self._client = client
        self._prompts = prompts
        peak_rps = self.rps + self.options.burst
        process_count = select_process_count(peak_rps, RPS_PER_PROCESS)
        await run_sharded_load(self, process_count, server, on_progress, stop)
        if seconds := self.monitor.stopped_s:
            self.options = replace(self.options, seconds=seconds, warmup=self.options.warmup_s)

    def collect_samples(self) -> list[SpeechSample]:
        samples = []
        for _, text, (playback, _, error, _) in self.requests:
            if playback.recording and not error and playback.duration_s <= MAX_SECONDS:
                pcm = np.frombuffer(playback.recording, "<i2", len(playback.recording) // 2)[:: playback.channels]
                mulaw = PhoneEncoder.encode_whole((pcm / FULL_SCALE).astype(np.float32), playback.sample_rate)
                samples.append(SpeechSample([text], mulaw))
        return samples

    async def run_shard(self, shard: Shard) -> None:
        options = self.options
        warmup_texts = _cycle_shuffled(self._prompts, f"warm-up {options.seed}")
        texts = _cycle_shuffled(self._prompts, str(options.seed))
        sample_count = min(self._request_count, options.transcribe)
        recorded_indexes = set(random.Random(options.seed).sample(range(self._request_count), sample_count))
        measured_index = 0
        async with asyncio.TaskGroup() as tasks:
            for arrival_index, at_s in enumerate(iter_arrival_times(self.rps, options)):
                record_s = MAX_SECONDS if at_s >= 0 and measured_index in recorded_indexes else 0
                text = next(texts if at_s >= 0 else warmup_texts)
                measured_index += at_s >= 0
                if shard.includes_item(arrival_index):
                    await asyncio.sleep(at_s - self.monitor.now)
                    tasks.create_task(self._send_request(at_s, text, record_s))
            await asyncio.sleep(options.seconds - self.monitor.now)

    def export_results(self) -> list[Request]:
        return self.requests

    def merge_results(self, results: list[Request]) -> None:
        self.requests += results

    def format_status(self) -> str:
        counts = self.counts
        totals = f"{counts['done']:,} done, {counts['failed']:,} failed" if self.monitor.now >= 0 else "warming up"
        return f"{self.rps:g} a second: {totals}, {counts['in_flight']} in flight"

    async def _send_request(self, at_s: float, text: str, record_s: float) -> None:
        self.monitor.record_lag(at_s)
        self.counts["in_flight"] += 1
        outcome = await self._client.request_speech(text, record_s)
        self.counts["in_flight"] -= 1
        if at_s >= 0:
            self.requests.append(Request(at_s, text, outcome))
            self.counts.update(done=1, failed=int(outcome.error is not None))


def _cycle_shuffled(prompts: Sequence[str], seed: str) -> Iterator[str]:
    rng = random.Random(seed)
    while True:
        yield from rng.sample(prompts, len(prompts))
