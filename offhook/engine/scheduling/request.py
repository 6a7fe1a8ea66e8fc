"""One reply inside the engine: its text, its current generation, and its listener's playback clock."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offhook.codecs import NO_SAMPLES
from offhook.codecs.trim import VOICED_RMS, SilenceTrimmer
from offhook.engine.backend import Backend, Chunk, Generation
from offhook.engine.scheduling.audio_cache import AudioCache, CachedGeneration
from offhook.engine.scheduling.segmenter import TextSegmenter
from offhook.errors import OffhookError
from offhook.synthesis import AudioChunk, Pcm, StreamOptions, TextSegment, Voice, VoiceChange

JITTER_MARGIN_S = 0.2  # The audio that a listener should always have buffered, because networks jitter.
MARGIN_LAG_S = 0.15  # The margin grows this far behind the lead, so that raising it never makes a request urgent.
MAX_UNREAD_S = 10.0
MAX_SILENCE_S = 10.0
MIN_PAUSE_S = 0.12  # Longer than the silence within a word.

type RequestEvent = AudioChunk | Exception | None
"""A request emits its chunks, and then the error that ended it, or None."""
type EventSink = Callable[[RequestEvent], None]


class SynthesisRequest:
    def __init__(self, backend: Backend[Any], voice: Voice, options: StreamOptions, sink: EventSink) -> None:
        self.sink = sink
        self.paced = options.paced
        self.yields_to_calls = options.yields_to_calls
        self.is_paused = False
        self.segment_count = 0
        self.segment_speed = voice.speed
        self.generation: Generation | None = None
        self.requested_at = 0.0
        self.underrun_at: float | None = None
        """When the listener's buffer empties. None until playback starts."""
        self.margin_s = 0.0
        """How long before `underrun_at` the next chunk is due. It grows to JITTER_MARGIN_S."""
        self.delivery_lag_s = 0.0
        """How long its client was taking to receive outputs, when the client last wrote text."""
        self._backend = backend
        self._voice = voice
        self._stream_text = options.stream_text
        self._segmenter = TextSegmenter(supports_streaming_text=backend.supports_streaming_text)
        self._trimmer = SilenceTrimmer(backend.sample_rate) if options.trim_silence else None
        self._prebuffer = NO_SAMPLES
        self._accepts_text = True
        self._unread_s = 0.0  # Audio that an unpaced reader has not consumed.
        self._silence_s = 0.0  # Inserted since the last segment.
        self._has_emitted_audio = False
        self._cache: AudioCache | None = None
        self._voice_revision = 0
        self._pending_cache_entry: tuple[Hashable, list[Pcm]] | None = None

    @property
    def is_finished(self) -> bool:
        return self.generation is None and self._segmenter.is_exhausted

    @property
    def needs_slot(self) -> bool:
        """Whether to start the next segment. A started segment runs to its end, even if its audio is not read."""
        return not (self._segmenter.is_blank or self.is_paused or self._unread_s > MAX_UNREAD_S)

    def enable_cache(self, cache: AudioCache, voice_revision: int) -> None:
        """Replay the segments that `cache` has, and add the others to it."""
        self._cache = cache
        self._voice_revision = voice_revision

    def write_text(self, segments: Sequence[TextSegment], *, last: bool, now: float) -> None:
        self._segmenter.write(segments, last=last)
        self._record_text_arrival(now)

    def flush_text(self, now: float) -> None:
        self._segmenter.flush()
        self._record_text_arrival(now)

    def change_voice(self, change: VoiceChange) -> None:
        self._voice = replace(self._voice, **change)
        self._segmenter.override_changes(change)

    def record_read(self, duration_s: float, now: float) -> None:
        if self.underrun_at is not None:  # A listener cannot have played audio that it has only now read.
            self.underrun_at = max(self.underrun_at, now + self._unread_s)
        self._unread_s -= duration_s

    def restart_clock(self, buffered_s: float, now: float) -> None:
        self.requested_at = now
        self.underrun_at = now + buffered_s if buffered_s > 0 else None
        self.margin_s = JITTER_MARGIN_S if buffered_s >= JITTER_MARGIN_S else 0.0

    def begin_segment(self, slot: int) -> bool:
        """Start a generation in `slot`. Return False if there is too little text to start one."""
        self._segmenter.start_segment()
        self.segment_speed = self._voice.speed
        voice = replace(self._voice, seed=self._voice.seed + self.segment_count)
        self.generation = self._create_generation(slot, voice)
        if self.feed_generation(is_first=True):
            self.segment_count += 1
            self._silence_s = 0
        else:
            self.generation = None
        return self.generation is not None

    def feed_generation(self, *, is_first: bool = False) -> bool:
        """Pass the generation as much text as it accepts. Return whether there was any."""
        if not (self.generation and self._accepts_text):
            return False
        if not (span := self._segmenter.pop_span(self.generation.get_text_capacity)):
            return False
        if is_first and span.ends_segment and self._cache:
            key = replace(self._voice, seed=0, speed=1), self._voice_revision, span.text
            if (pcm := self._cache.get(key)) is None:
                self._pending_cache_entry = key, []
            else:
                self.generation = CachedGeneration(pcm, self._backend.sample_rate)
        self.generation.feed_text(span.text, last=span.ends_segment)
        self._accepts_text = not span.ends_segment
        return True

    def apply_directives(self, now: float) -> None:
        """Between segments, apply the voice changes and emit the silence that the text specifies."""
        pause_s, change = self._segmenter.pop_directives()
        if change:
            self._voice = replace(self._voice, **change)
        if (silence_s := min(pause_s, MAX_SILENCE_S - self._silence_s)) > 0:
            self._silence_s += silence_s
            silence = np.zeros(round(silence_s * self._backend.sample_rate), np.float32)
            self._emit_audio(silence, self._segmenter.consumed_chars, now)

    def deliver_chunk(self, chunk: Chunk, now: float, prebuffer_s: float = 0) -> bool:
        """Emit `chunk`, and return whether the listener had an underrun.

        Playback does not start until there is `prebuffer_s` of audio, or the segment has ended.
        """
        if not math.isfinite(chunk.pcm.sum()):
            raise OffhookError("The model produced NaN instead of audio.")
        self._cache_chunk(chunk)
        pcm = self._trimmer.push(chunk.pcm) if self._trimmer else chunk.pcm
        if len(self._prebuffer):
            pcm = np.concatenate([self._prebuffer, pcm])
            self._prebuffer = NO_SAMPLES
        if self.underrun_at is None and not chunk.last and len(pcm) < prebuffer_s * self._backend.sample_rate:
            self._prebuffer = pcm
            return False
        spoken_chars = self._segmenter.consumed_chars if chunk.last else None
        if chunk.last:
            self.generation = None
            self._accepts_text = True
        is_underrun = self._emit_audio(pcm, spoken_chars, now)
        # A segment may have many sentences, and only a pause shows where one ends.
        speed = self._voice.speed
        if self.segment_speed != speed and self._backend.supports_streaming_text and self._ends_in_pause(pcm):
            self.segment_speed = speed
        return is_underrun

    def _create_generation(self, slot: int, voice: Voice) -> Generation:
        generation: Generation = self._backend.begin_generation(slot, voice, stream_text=self._stream_text)
        return generation

    def _cache_chunk(self, chunk: Chunk) -> None:
        if self._pending_cache_entry and self._cache:
            key, chunks = self._pending_cache_entry
            chunks.append(chunk.pcm)
            if chunk.last:
                self._pending_cache_entry = None
                if not chunk.runaway and any(map(len, chunks)):
                    self._cache.put(key, chunks)

    def _ends_in_pause(self, pcm: Pcm) -> bool:
        sample_count = round(MIN_PAUSE_S * self._backend.sample_rate)
        return len(pcm) >= sample_count and bool(pcm[-sample_count:].std() < VOICED_RMS)

    def _emit_audio(self, pcm: Pcm, spoken_chars: int | None, now: float) -> bool:
        if not len(pcm):
            if spoken_chars is not None:
                self.sink(AudioChunk(pcm, spoken_chars, speed=self.segment_speed))
            return False
        duration_s = len(pcm) / self._backend.sample_rate / self.segment_speed
        wait_s = None if self._has_emitted_audio else now - self.requested_at
        slack_s = None if self.underrun_at is None or self.is_paused else self.underrun_at - now
        self.sink(AudioChunk(pcm, spoken_chars, wait_s, slack_s, self.segment_speed))
        self._has_emitted_audio = True
        if not self.paced:
            self._unread_s += duration_s
        self.underrun_at = max(self.underrun_at or now, now) + duration_s
        if self.margin_s < JITTER_MARGIN_S:
            self.margin_s = min(max(self.margin_s, self.underrun_at - now - MARGIN_LAG_S), JITTER_MARGIN_S)
        return slack_s is not None and slack_s < 0

    def _record_text_arrival(self, now: float) -> None:
        was_starved = self._accepts_text and self.underrun_at is not None and self.underrun_at < now
        if was_starved or not (self.segment_count or self._has_emitted_audio):
            self.restart_clock(0, now)  # The writer caused this gap, so it is not an underrun.
