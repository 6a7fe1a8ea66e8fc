"""Caches the audio of segments that many calls share, such as a greeting."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence

import numpy as np

from offhook.engine.backend import Chunk, Collect, StepType
from offhook.synthesis import Pcm

REPLAY = StepType("replay", max_batch=1024)
MIN_CHUNK_S = 0.2


class AudioCache:
    """An LRU cache that holds at most `max_bytes` of samples."""

    def __init__(self, max_bytes: int) -> None:
        self._free_bytes = max_bytes
        self._entries = OrderedDict[Hashable, Pcm]()

    def get(self, key: Hashable) -> Pcm | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def put(self, key: Hashable, chunks: Sequence[Pcm]) -> None:
        if key not in self._entries:
            self._entries[key] = np.concatenate(chunks)
            self._free_bytes -= self._entries[key].nbytes
        while self._free_bytes < 0:
            self._free_bytes += self._entries.popitem(last=False)[1].nbytes


class CachedGeneration:
    """Replays cached audio. It is scheduled like any generation, so it can be paused, changed and cancelled."""

    def __init__(self, pcm: Pcm, sample_rate: int) -> None:
        self._remaining_pcm = pcm
        self._sample_rate = sample_rate
        self._chunk_s = 0.0

    def get_text_capacity(self, text: str) -> int:
        return 0

    def feed_text(self, text: str, *, last: bool) -> None:
        """Ignore `text`, which the cached audio already covers."""

    def get_next_step(self, chunk_s: float) -> StepType | None:
        self._chunk_s = max(chunk_s, MIN_CHUNK_S)
        return REPLAY if len(self._remaining_pcm) else None

    def pop_chunk(self) -> Chunk:
        pcm, self._remaining_pcm = np.split(self._remaining_pcm, [round(self._chunk_s * self._sample_rate)])
        return Chunk(pcm, last=not len(self._remaining_pcm))


def launch_replay(batch: Sequence[CachedGeneration]) -> Collect:
    chunks = [generation.pop_chunk() for generation in batch]
    return lambda: chunks
