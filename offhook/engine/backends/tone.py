"""A backend with negligible cost, for measuring the rest of the system."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offhook.engine.backend import Capacity, Chunk, Collect, StepType
from offhook.synthesis import Voice
from offhook.voices import ModelCapabilities

SAMPLE_RATE = 24000
CHARS_PER_S = 15
LANGUAGES = (
    "Auto", "Chinese", "English", "French", "German", "Italian", "Japanese", "Korean",
    "Portuguese", "Russian", "Spanish",
)  # fmt: skip
GENERATE = StepType("tone", max_batch=1024)
# A whole number of periods, so that chunks join without a click.
_MIN_CHUNK = (0.3 * np.sin(2 * np.pi * 400 * np.arange(1920) / SAMPLE_RATE)).astype(np.float32)


class ToneGeneration:
    def __init__(self) -> None:
        self._remaining_samples = 0
        self._chunk_s = 0.0

    def get_text_capacity(self, text: str) -> int:
        return len(text)

    def feed_text(self, text: str, *, last: bool) -> None:
        self._remaining_samples = len(text) * SAMPLE_RATE // CHARS_PER_S

    def get_next_step(self, chunk_s: float) -> StepType | None:
        self._chunk_s = chunk_s
        return GENERATE if self._remaining_samples else None

    def generate_chunk(self) -> Chunk:
        repeat_count = max(1, int(self._chunk_s * SAMPLE_RATE) // len(_MIN_CHUNK))
        pcm = np.tile(_MIN_CHUNK, repeat_count)[: self._remaining_samples]
        self._remaining_samples -= len(pcm)
        return Chunk(pcm, last=not self._remaining_samples)


class ToneVoiceResolver:
    def resolve_voice(self, voice: Voice) -> Voice:
        return replace(voice, name=voice.name or "tone", language=voice.language or "English")


class ToneBackend:
    """Accepts any voice and language, so that it can substitute for any model."""

    sample_rate = SAMPLE_RATE
    supports_streaming_text = False
    pipeline_depth = 0
    gpu_memory_bytes = 0
    capabilities = ModelCapabilities(voices=["tone"], languages=LANGUAGES)
    voice_resolver = ToneVoiceResolver()

    def warm_up(self) -> Capacity:
        return Capacity(stream_count=GENERATE.max_batch, turnaround_s=0.01)

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> ToneGeneration:
        return ToneGeneration()

    def begin_dummy_generation(self, slot: int) -> ToneGeneration:
        return ToneGeneration()

    def launch_step(self, step_type: StepType, batch: Sequence[ToneGeneration]) -> Collect:
        return lambda: [generation.generate_chunk() for generation in batch]
