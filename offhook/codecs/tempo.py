"""Pitch-preserving time stretching."""

import math
from contextlib import suppress

import av
import av.filter
import numpy as np

from offhook.codecs import NO_SAMPLES
from offhook.codecs.resample import Resampler
from offhook.synthesis import Pcm, StreamFilter


class TimeStretcher(StreamFilter[Pcm, Pcm]):
    def __init__(self, sample_rate: int, speed: float) -> None:
        self._sample_rate = sample_rate
        self.speed = speed
        self._graph = av.filter.Graph()
        self._graph.threads = 1
        # One pass of FFmpeg's atempo filter has good quality only from half to double speed.
        passes = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2
        self._graph.link_nodes(
            self._graph.add_abuffer(sample_rate=sample_rate, format="flt", layout="mono"),
            *(self._graph.add("atempo", str(factor)) for factor in passes),
            self._graph.add("abuffersink"),
        ).configure()

    def push(self, pcm: Pcm) -> Pcm:
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(pcm.reshape(1, -1), "flt", "mono")
            frame.sample_rate = self._sample_rate
            self._graph.push(frame)
        return self._pull_samples()

    def flush(self) -> Pcm:
        self._graph.push(None)
        return self._pull_samples()

    def _pull_samples(self) -> Pcm:
        chunks = [NO_SAMPLES]
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                chunks.append(self._graph.pull().to_ndarray()[0])
        return np.concatenate(chunks)


class SpeedConverter(StreamFilter[Pcm, Pcm]):
    """Resamples, and time-stretches by `speed`, which may change between pushes. Unneeded stages are skipped."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self.speed = 1.0
        self._from_rate = from_rate
        self._tempo: TimeStretcher | None = None
        self._resampler = Resampler(from_rate, to_rate) if from_rate != to_rate else None

    def push(self, pcm: Pcm) -> Pcm:
        tail = self._flush_tempo() if self._tempo and self._tempo.speed != self.speed else NO_SAMPLES
        if self.speed != 1:
            self._tempo = self._tempo or TimeStretcher(self._from_rate, self.speed)
            pcm = self._tempo.push(pcm)
        if len(tail):
            pcm = np.concatenate([tail, pcm])
        return self._resampler.push(pcm) if self._resampler else pcm

    def flush(self) -> Pcm:
        tail = self._flush_tempo()
        return np.concatenate([self._resampler.push(tail), self._resampler.flush()]) if self._resampler else tail

    def _flush_tempo(self) -> Pcm:
        tempo = self._tempo
        self._tempo = None
        return tempo.flush() if tempo else NO_SAMPLES
