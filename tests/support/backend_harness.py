"""Runs requests through the real scheduler on the test's thread."""

import math
from functools import cache

import numpy as np
import torch

from offhook.codecs import NO_SAMPLES
from offhook.cuda_graphs import capture_eager
from offhook.engine.backend import Capacity
from offhook.engine.backends.qwen3.checkpoint import read_checkpoint
from offhook.engine.backends.qwen3.load import create_backend
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.engine.scheduling.policy import Wait
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.engine.scheduling.scheduler import Scheduler
from offhook.kernels.sets import REFERENCE
from offhook.synthesis import AudioChunk, StreamOptions, TextSegment

FRAME_SAMPLES = 1920
read_cached_checkpoint = cache(read_checkpoint)  # The real vocabulary is slow to read.


def create_cpu_backend(directory, slots=10, capture=capture_eager):
    torch.set_num_threads(1)  # As the engine does for a test-size model. Under load, more are twenty times slower.
    checkpoint = read_cached_checkpoint(directory)
    model = Model(checkpoint, torch.device("cpu"), torch.float32, slots)
    return create_backend(checkpoint, ModelRunner(model, REFERENCE, capture))


class RequestProbe:
    """One request, which is cancelled when it has produced `frames` frames."""

    def __init__(self, harness, voice, frames, stream_text):
        self.events = []
        self.frames = frames
        options = StreamOptions(paced=False, trim_silence=False, stream_text=stream_text)
        self.stream = SynthesisRequest(
            harness.backend, harness.backend.voice_resolver.resolve_voice(voice), options, self.events.append
        )
        self.slot = self.codes = None

    @property
    def ended(self):
        return bool(self.events) and not isinstance(self.events[-1], AudioChunk)

    @property
    def wave(self):
        wave = np.concatenate([NO_SAMPLES, *(event.pcm for event in self.events if isinstance(event, AudioChunk))])
        return wave[: self.frames * FRAME_SAMPLES]


class BackendHarness:
    def __init__(self, backend):
        self.backend = backend
        self.scheduler = Scheduler(backend, Capacity(backend.runner.model.slots, 0), clock=lambda: 0.0)
        self.steps = []
        self._live = []

    def start(self, text, voice, *, frames=10_000, stream_text=False, last=True):
        probe = RequestProbe(self, voice, frames, stream_text)
        self.scheduler.add_request(probe.stream)
        self.scheduler.write_text(probe.stream, [TextSegment(text, ends_sentence=last)], last)
        probe.slot = probe.stream.generation.slot
        self._live.append(probe)
        return probe

    def run(self, steps=math.inf):
        while steps > 0 and (step := self.scheduler.step()) != Wait(math.inf):
            self.steps.append(step)
            steps -= 1
            for probe in [
                probe for probe in self._live if probe.ended or len(probe.wave) == probe.frames * FRAME_SAMPLES
            ]:
                probe.codes = self.backend.runner.model.codes[probe.slot, : len(probe.wave) // FRAME_SAMPLES].clone()
                self.scheduler.cancel_request(probe.stream)
                self._live.remove(probe)

    def speak(self, text, voice, **options):
        probe = self.start(text, voice, **options)
        self.run()
        return probe
