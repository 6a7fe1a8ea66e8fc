"""Measures the engine process's CPU time for each second of audio, with Qwen3-TTS's steps on a simulated GPU.

python -m benchmarks.scheduler [STREAM_COUNT ...]
"""

import asyncio
import os
import random
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil

from offhook.codecs import mulaw
from offhook.engine.backend import Capacity, Collect, StepType
from offhook.engine.backends.qwen3.generation import DECODE, PREDICT, PREFILL, PREFILL_WIDTHS
from offhook.engine.backends.qwen3.prompt import Prompts
from offhook.engine.backends.qwen3.random_model import PacedGeneration, create_random_checkpoint
from offhook.engine.client import EngineClient
from offhook.engine.core import EngineCore
from offhook.engine.process.parent import connect_engine, spawn_engine
from offhook.synthesis import StreamOptions, TextSegment, Voice

TEXT = "Thank you for calling, your order left our warehouse this morning. "
TALK_SHARE = 0.5  # The fraction of a call in which the agent speaks, so 500 streams are 1,000 calls.
RAMP_S = 5
MEASURE_S = 10
# The simulated device. A frame takes 3 ms at batch 1, and 12 ms at batch 256.
STEP_S = 0.001
TRANSFORMER_ROW_S = 8e-6
CODEC_FRAME_S = 6e-6
_CHUNK_FRAMES = {step_type: frame_count for frame_count, step_type in DECODE.items()}


class SimulatedGpuBackend:
    """Runs the real generations and builds their step inputs, but sleeps instead of calling torch."""

    sample_rate = 24000
    supports_streaming_text = True
    pipeline_depth = 1
    gpu_memory_bytes = 0

    def __init__(self) -> None:
        checkpoint = create_random_checkpoint("random-1.7b")
        self._config = checkpoint.config
        self.voice_resolver = Prompts(checkpoint.config, checkpoint.tokenizer)
        self.capabilities = self.voice_resolver.capabilities
        self._frame_pcm = np.random.default_rng(0).normal(0, 0.1, self._config.codec.frame_samples).astype(np.float32)
        self._device_free_at = 0.0

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> PacedGeneration:
        generation = PacedGeneration(
            self._config,
            self.voice_resolver,
            slot,
            voice,
            None,
            stream_text=stream_text,
            restore_cached_state=PacedGeneration.skip_prefix,
        )
        generation.build_sampling_inputs()
        return generation

    def launch_step(self, step_type: StepType, batch: Sequence[Any]) -> Collect:
        frame_count = _CHUNK_FRAMES.get(step_type, 0)
        if frame_count:
            columns = [generation.build_codec_input(frame_count) for generation in batch]
        elif step_type is PREDICT:
            columns = [generation.build_predictor_input() for generation in batch]
        else:
            width = PREFILL_WIDTHS[0] if step_type is PREFILL else 1
            columns = [generation.build_talker_input(width) for generation in batch]
        np.array(columns)
        duration_s = STEP_S + len(batch) * (frame_count * CODEC_FRAME_S or TRANSFORMER_ROW_S)
        done_at = self._device_free_at = max(self._device_free_at, time.monotonic()) + duration_s

        def collect() -> list[Any]:
            time.sleep(max(0, done_at - time.monotonic()))
            if not frame_count:
                return []
            pcm = np.tile(self._frame_pcm, frame_count)
            return [generation.receive(pcm.copy(), [False] * frame_count) for generation in batch]

        return collect


def load_simulated_core() -> EngineCore:
    return EngineCore(SimulatedGpuBackend(), Capacity(stream_count=2048, turnaround_s=0.012))


async def measure_cpu(engine: EngineClient, process: psutil.Process, stream_count: int) -> None:
    """Keep `stream_count` paced replies playing, and print the engine's cost."""
    audio_s = 0.0

    async def play_replies() -> None:
        nonlocal audio_s
        await asyncio.sleep(random.uniform(0, RAMP_S))
        while True:
            stream = engine.open_stream(Voice(), StreamOptions(encodes_mulaw=True))
            stream.write([TextSegment(TEXT)], last=True)
            ends_at = time.monotonic()
            try:
                async for chunk in stream:
                    audio_s += (duration_s := len(chunk.mulaw or b"") / mulaw.SAMPLE_RATE)
                    ends_at += duration_s
            finally:
                stream.close()
            await asyncio.sleep(ends_at - time.monotonic())

    def read_totals() -> np.ndarray:
        return np.array([sum(process.cpu_times()[:2]), audio_s, engine.counters.underruns])

    tasks = [asyncio.create_task(play_replies()) for _ in range(stream_count)]
    await asyncio.sleep(RAMP_S)
    totals_before = read_totals()
    await asyncio.sleep(MEASURE_S)
    cpu_s, measured_audio_s, underrun_count = read_totals() - totals_before
    for task in tasks:
        task.cancel()
    cpu_ms = 1000 * cpu_s / measured_audio_s
    print(
        f"{stream_count} streams: {cpu_ms:.2f} ms of CPU per audio second, "
        f"{TALK_SHARE * cpu_ms:.2f} per call-second, "
        f"{measured_audio_s / MEASURE_S:.0f} audio seconds a second, {underrun_count:.0f} underruns"
    )


async def main(stream_counts: Sequence[int]) -> None:
    from benchmarks.scheduler import load_simulated_core  # The child cannot import it from `__main__`.

    random.seed(0)
    async with spawn_engine(load_simulated_core) as process, connect_engine(process.socket_path) as engine:
        for stream_count in stream_counts:
            await measure_cpu(engine, psutil.Process(process.pid), stream_count)


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `offhook serve` does for the engine's process.
    asyncio.run(main([int(argument) for argument in sys.argv[1:]] or [500, 1000]))
