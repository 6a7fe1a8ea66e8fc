"""The real scheduler on a virtual clock, with backends whose steps take modelled time."""

import heapq
import math
from functools import cache
from itertools import count

import numpy as np

from offhook.engine.backend import Capacity, Chunk, StepStage, StepType
from offhook.engine.scheduling.policy import ScheduledBatch
from offhook.engine.scheduling.request import SynthesisRequest
from offhook.engine.scheduling.scheduler import Scheduler
from offhook.synthesis import REAL_TIME, AudioChunk, TextSegment, Voice

SAMPLE_RATE = 1000
FRAME_S = 0.08
CHARS_PER_S = 15
SENTENCE = "This sentence takes about five seconds to say, at fifteen characters a second. "
TALK = StepType("talker", 256)
PREDICT = StepType("predictor", 256, StepStage.SECOND)
DECODE = StepType("codec", 64, StepStage.AUDIO)
SYNTHESIZE = StepType("sentence", 1)


class FrameGeneration:
    def __init__(self):
        self.frame_count = self.sampled_count = self.predicted_count = self.decoded_count = 0

    def get_text_capacity(self, text):
        return min(len(text), 300)

    def feed_text(self, text, last):
        self.frame_count = math.ceil(len(text) / CHARS_PER_S / FRAME_S)

    def get_next_step(self, chunk_s):
        undecoded_count = self.predicted_count - self.decoded_count
        if self.sampled_count > self.predicted_count:
            return PREDICT
        if self.predicted_count < self.frame_count and undecoded_count < (4 if chunk_s > 0.32 else 1):
            return TALK
        return DECODE if undecoded_count else None

    def decode_frames(self):
        pcm = generate_audio(FRAME_S * (self.predicted_count - self.decoded_count)) * (self.decoded_count > 0)
        self.decoded_count = self.predicted_count
        return Chunk(pcm, last=self.predicted_count == self.frame_count)


class FrameBackend:
    """Models Qwen3 on a GPU: three batched stages, and a silent first frame."""

    sample_rate = SAMPLE_RATE
    supports_streaming_text = True
    pipeline_depth = 1
    gpu_memory_bytes = 0
    capacity = Capacity(stream_count=200, turnaround_s=0.012)

    def __init__(self, harness):
        self.harness = harness
        self.device_free_at = 0.0
        # The host's time for a launch, which `capacity` does not include.
        self.host_s_per_step = self.host_s_per_row = 0

    def begin_generation(self, slot, voice, stream_text):
        return FrameGeneration()

    def launch_step(self, step_type, batch):
        for generation in batch:
            generation.sampled_count += step_type is TALK
            generation.predicted_count += step_type is PREDICT
        chunks = [generation.decode_frames() for generation in batch if step_type is DECODE]
        self.harness.now += self.host_s_per_step + self.host_s_per_row * len(batch)
        done_at = self.device_free_at = max(self.device_free_at, self.harness.now) + 0.002 + 0.00002 * len(batch)

        def collect():
            self.harness.now = max(self.harness.now, done_at)
            return chunks

        return collect


class SentenceGeneration:
    def get_text_capacity(self, text):
        return len(text)

    def feed_text(self, text, last):
        self.text = text

    def get_next_step(self, chunk_s):
        return SYNTHESIZE


class SentenceBackend:
    """Models Piper: each step synthesizes a whole sentence for one request."""

    sample_rate = SAMPLE_RATE
    supports_streaming_text = False
    pipeline_depth = 0
    gpu_memory_bytes = 0
    capacity = Capacity(stream_count=12, turnaround_s=0.3)

    def __init__(self, harness):
        self.harness = harness

    def begin_dummy_generation(self, slot):
        return SentenceGeneration()

    def begin_generation(self, slot, voice, stream_text):
        return SentenceGeneration()

    def launch_step(self, step_type, batch):
        [generation] = batch
        if "fail" in generation.text:
            raise RuntimeError("step failed")
        duration_s = len(generation.text) / CHARS_PER_S
        self.harness.now += 0.05 * duration_s
        return lambda: [Chunk(generate_audio(duration_s), last=True)]


@cache
def generate_audio(duration_s):
    return np.resize(np.float32([0.5, -0.5]), round(duration_s * SAMPLE_RATE))


class Listener:
    """Plays a request's audio in real time, and tracks its buffer independently of the scheduler."""

    def __init__(self, harness, options):
        self.harness = harness
        self.requested_at = harness.now
        self.request = SynthesisRequest(harness.backend, Voice(), options, self.handle_event)
        self.is_reading = not options.paced
        self.unread_samples = 0
        self.first_audio_s = self.underrun_at = self.outcome = None
        self.audio_s = 0.0
        self.leads = []
        """The buffered seconds before and after each chunk but the first."""

    def handle_event(self, event):
        if not isinstance(event, AudioChunk):
            self.outcome = event or "done"
        elif len(event.pcm):
            now = self.harness.now
            duration_s = len(event.pcm) / SAMPLE_RATE
            if self.underrun_at is None:
                self.first_audio_s = now - self.requested_at
                self.underrun_at = now
            else:
                self.leads.append((self.underrun_at - now, self.underrun_at - now + duration_s))
            self.underrun_at = max(self.underrun_at, now) + duration_s
            self.audio_s += duration_s
            self.unread_samples += len(event.pcm)
            if self.is_reading:
                self.harness.call_at(now, self.read_audio)

    def read_audio(self):
        self.harness.scheduler.record_read(self.request, self.unread_samples / SAMPLE_RATE)
        self.unread_samples = 0
        self.is_reading = True


class SchedulerHarness:
    def __init__(self, backend_type):
        self.now = 0.0
        self.steps = []
        self.listeners = []
        self.backend = backend_type(self)
        self.scheduler = Scheduler(self.backend, self.backend.capacity, lambda: self.now)
        self._timers = []
        self._timer_ids = count()

    def submit_request(self, sentences=1, options=REAL_TIME, text=SENTENCE, last=True, delivery_lag_s=0):
        self.listeners.append(listener := Listener(self, options))
        listener.request.delivery_lag_s = delivery_lag_s
        self.scheduler.add_request(listener.request)
        self.scheduler.write_text(listener.request, [TextSegment(text)] * sentences, last)
        return listener

    def call_at(self, time, callback):
        heapq.heappush(self._timers, (time, next(self._timer_ids), callback))

    def run(self, until=math.inf):
        while self.now < until:
            while self._timers and self._timers[0][0] <= self.now:
                heapq.heappop(self._timers)[2]()
            decision = self.scheduler.step()
            if isinstance(decision, ScheduledBatch):
                self.steps.append(decision)
                continue
            next_timer_at = self._timers[0][0] if self._timers else math.inf
            wake_at = min(self.now + decision.timeout_s + 1e-6, next_timer_at, until)
            if wake_at == math.inf:
                return
            self.now = max(self.now, wake_at)
