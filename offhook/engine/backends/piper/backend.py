"""The Piper backend. Each step produces about one second of audio for one request."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offhook.codecs import NO_SAMPLES
from offhook.codecs.resample import Resampler
from offhook.engine.backend import HEADROOM, Capacity, Chunk, Collect, StepType
from offhook.engine.backends.piper.catalog import DEFAULT_VOICE, fetch_voice_file, parse_voice_name
from offhook.engine.backends.piper.vits import DECODER_CONTEXT_FRAMES, Latent, Vits
from offhook.engine.backends.piper.voice_cache import VoiceCache
from offhook.errors import InvalidVoiceError, OffhookError
from offhook.synthesis import Pcm, Voice
from offhook.voices import ModelCapabilities

SAMPLE_RATE = 22050  # The rate of most voices. The others are resampled.
MAX_SENTENCE_CHARS = 200
SENTENCE_PAUSE_S = 0.15
TARGET_RMS = 10 ** (-25 / 20)  # Any louder, and the peaks of some sentences would clip.
MAX_GAIN = 4  # A voice that cannot read Latin letters is almost silent when its level is measured.
# Each chunk decodes its neighbours' edges again, so chunks are larger here than the scheduler requests.
CHUNK_GROWTH = 5
MIN_CHUNK_S = 0.35
MAX_CHUNK_S = 2.0
MIN_STREAMS_FOR_CHUNKS = 3  # A slower voice could not stay ahead of its listener, so it decodes whole sentences.
SYNTHESIZE = StepType("piper", max_batch=1)
_LEVEL_TEXT = "One moment, please."
_WARM_UP_TEXT = "This sentence is about as long as a long one on the phone, and it shows how fast this machine is."


class Speaker(NamedTuple):
    vits: Vits
    gain: float


class PiperGeneration:
    def __init__(self, speaker: Future[Speaker], voice: Voice, *, in_chunks: bool) -> None:
        self._speaker = speaker
        self._voice = voice
        self._in_chunks = in_chunks
        self._resampler: Resampler | None = None
        self._text = ""
        self._chunk_s = 0.0
        self._sentences: deque[list[int]] | None = None
        self._latent: Latent | None = None
        self._frame_index = 0

    def get_text_capacity(self, text: str) -> int:
        return min(len(text), MAX_SENTENCE_CHARS)

    def feed_text(self, text: str, *, last: bool) -> None:
        self._text = re.sub(r"\[(?=\[)|\x00", " ", text)  # Piper reads [[...]] as phonemes, and stops at a NUL.

    def get_next_step(self, chunk_s: float) -> StepType | None:
        self._chunk_s = min(max(CHUNK_GROWTH * chunk_s, MIN_CHUNK_S), MAX_CHUNK_S)
        return SYNTHESIZE if self._text and self._speaker.done() else None

    def generate_chunk(self) -> Chunk:
        vits, gain = self._speaker.result()
        if self._sentences is None:
            self._sentences = deque(vits.phonemize(self._text))
            self._resampler = Resampler(vits.sample_rate, SAMPLE_RATE) if vits.sample_rate != SAMPLE_RATE else None
        if self._latent is None and self._sentences:
            self._latent = vits.encode(self._sentences.popleft(), greedy=self._voice.temperature == 0)
        pcm = NO_SAMPLES
        if self._latent is not None:
            start = self._frame_index
            frame_count = self._latent.frame_count
            end = start + round(self._chunk_s / vits.frame_s)
            if end + 2 * DECODER_CONTEXT_FRAMES >= frame_count or not self._in_chunks:
                end = frame_count
            pcm = gain * vits.decode(self._latent, start, end)
            self._frame_index = end
            if end == frame_count:
                self._latent = None
                self._frame_index = 0
        if is_last := self._latent is None and not self._sentences:
            pcm = np.pad(pcm, (0, round(SENTENCE_PAUSE_S * vits.sample_rate)))  # This also flushes the resampler.
        return Chunk(self._resampler.push(pcm) if self._resampler else pcm, last=is_last)


class PiperVoiceResolver(NamedTuple):
    default_name: str

    def resolve_voice(self, voice: Voice) -> Voice:
        entry = parse_voice_name(self.default_name if voice.name is None else voice.name)
        return replace(voice, name=entry.name, language=entry.resolve_language(voice.language))


class PiperBackend:
    """Keeps its default voice in memory, and loads others on demand. It ignores instructions and seeds."""

    sample_rate = SAMPLE_RATE
    supports_streaming_text = False
    pipeline_depth = 0
    gpu_memory_bytes = 0

    def __init__(self, voice_name: str | None) -> None:
        self.on_loaded: Callable[[], None] = lambda: None
        self._default_name = parse_voice_name(voice_name or DEFAULT_VOICE).name
        self._default = _create_done_future(_load_speaker(self._default_name, split_in_subprocess=False))
        self.voice_resolver = PiperVoiceResolver(self._default_name)
        self._voice_cache = VoiceCache(_load_speaker)
        self._in_chunks = False

    @property
    def capabilities(self) -> ModelCapabilities:
        """Lists only the voices that are in memory."""
        names = [self._default_name, *self._voice_cache.names]
        languages = ["Auto", *sorted({parse_voice_name(name).language for name in names})]
        return ModelCapabilities(names, languages, language_follows_voice=True)

    def load_voice(self, name: str) -> Future[Speaker]:
        name = parse_voice_name(name).name
        return self._default if name == self._default_name else self._voice_cache.get(name)

    def warm_up(self) -> Capacity:
        runs = [_synthesize_timed(self._default, _WARM_UP_TEXT, in_chunks=True) for _ in range(2)]
        pcm, step_durations_s = min(runs, key=lambda run: sum(run[1]))
        stream_count = max(1, int(HEADROOM * len(pcm) / self.sample_rate / sum(step_durations_s)))
        self._in_chunks = stream_count >= MIN_STREAMS_FOR_CHUNKS
        return Capacity(stream_count, turnaround_s=max(step_durations_s) if self._in_chunks else sum(step_durations_s))

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> PiperGeneration:
        if not (speaker := self.load_voice(voice.name or self._default_name)).done():
            speaker.add_done_callback(lambda _: self.on_loaded())
        return PiperGeneration(speaker, voice, in_chunks=self._in_chunks)

    def begin_dummy_generation(self, slot: int) -> PiperGeneration:
        return self.begin_generation(slot, Voice(), stream_text=False)

    def launch_step(self, step_type: StepType, batch: Sequence[PiperGeneration]) -> Collect:
        return lambda: [generation.generate_chunk() for generation in batch]


def _load_speaker(name: str, *, split_in_subprocess: bool = True) -> Speaker:
    try:
        vits = Vits(fetch_voice_file(name), split_in_subprocess=split_in_subprocess)
    except OffhookError as error:
        raise InvalidVoiceError("voice", f"Piper could not load the voice {name}. Check its name. {error}") from error
    # Voices differ in level, and a sentence's own peak is not known when its first chunk is sent.
    pcm, _ = _synthesize_timed(_create_done_future(Speaker(vits, gain=1)), _LEVEL_TEXT, in_chunks=False)
    return Speaker(vits, TARGET_RMS / max(float(pcm.std()), TARGET_RMS / MAX_GAIN))


def _create_done_future(speaker: Speaker) -> Future[Speaker]:
    future = Future[Speaker]()
    future.set_result(speaker)
    return future


def _synthesize_timed(speaker: Future[Speaker], text: str, *, in_chunks: bool) -> tuple[Pcm, list[float]]:
    """Return the audio, and the duration of each step."""
    generation = PiperGeneration(speaker, Voice(temperature=0), in_chunks=in_chunks)
    generation.feed_text(text, last=True)
    chunks: list[Chunk] = []
    times = [time.perf_counter()]
    while not (chunks and chunks[-1].last):
        generation.get_next_step(MAX_CHUNK_S if chunks else 0)
        chunks.append(generation.generate_chunk())
        times.append(time.perf_counter())
    return np.concatenate([chunk.pcm for chunk in chunks]), np.diff(times).tolist()
