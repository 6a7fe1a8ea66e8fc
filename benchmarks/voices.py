"""Measures time to first audio for a built-in voice and both kinds of clone, each on an idle engine.

python benchmarks/voices.py [CUSTOM_VOICE_MODEL BASE_MODEL]
"""

import asyncio
import statistics
import sys
import time
from contextlib import AsyncExitStack, closing

import numpy as np

from offhook.engine.client import EngineClient
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.synthesis import TextSegment, Voice
from offhook.voices import REFERENCE_RATE, ReferenceAudio

ROUND_COUNT = 100
RECORDING_S = 10
TEXT = "Thank you for calling, how can I help you today?"
TRANSCRIPT = "This is about as much as someone says in ten seconds. " * 3


async def measure_first_audio_ms(engine: EngineClient, name: str | None) -> float:
    started = time.perf_counter()
    with closing(engine.open_stream(Voice(name))) as stream:
        stream.write([TextSegment(TEXT)], last=True)
        await anext(aiter(stream))
        elapsed_ms = 1000 * (time.perf_counter() - started)
    while engine.transport.core.scheduler.request_count:
        await asyncio.sleep(0.001)
    return elapsed_ms


async def main(custom_model: str = "random-1.7b", base_model: str = "random-1.7b-base") -> None:
    async with AsyncExitStack() as stack:
        backends = map(load_backend, (custom_model, base_model))
        custom, base = [await stack.enter_async_context(run_engine_thread(each, each.warm_up())) for each in backends]
        pcm = np.random.default_rng(0).normal(0, 0.1, RECORDING_S * REFERENCE_RATE).astype(np.float32)
        for name, transcript in (("embedding", ""), ("in-context", TRANSCRIPT)):
            started = time.perf_counter()
            await base.voices.register_voice(name, ReferenceAudio(pcm, transcript))
            print(f"{name}: registered from {RECORDING_S} s in {time.perf_counter() - started:.2f} s")
        voices = {"built-in": (custom, None), "embedding": (base, "embedding"), "in-context": (base, "in-context")}
        # The voices are interleaved, so that background load affects them equally.
        rounds = [[await measure_first_audio_ms(*voice) for voice in voices.values()] for _ in range(1 + ROUND_COUNT)]
    for kind, (first, *later) in zip(voices, zip(*rounds, strict=True), strict=True):
        print(f"{kind:10}  first use {first:7.1f} ms, then a median of {statistics.median(later):7.1f} ms")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
