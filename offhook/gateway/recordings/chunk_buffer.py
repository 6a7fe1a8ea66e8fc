"""One session's audio in memory, as fixed-size chunks that track how much of their content has been stored."""

from collections.abc import Iterator
from dataclasses import dataclass

from offhook.codecs.mulaw import SILENCE
from offhook.gateway.recordings.audio import CHANNEL_COUNT, Span, convert_to_samples, silence_spans

CHUNK_SAMPLES = convert_to_samples(10)


@dataclass
class Chunk:
    span: Span
    mulaw: bytearray
    stored_end: int
    """The offset up to which the stored object equals this chunk."""


class ChunkBuffer:
    """Sparse, so that a period without audio uses no memory."""

    def __init__(self, start: int) -> None:
        self._start = start
        self._chunks: dict[int, Chunk] = {}
        self.evicted_end = start
        self._muted_spans: list[Span] = []

    @property
    def byte_count(self) -> int:
        return len(self._chunks) * CHUNK_SAMPLES * CHANNEL_COUNT

    def write_audio(self, channel: int, start: int, mulaw: bytes | bytearray) -> None:
        """Overwrite `channel` from offset `start`. The part that belongs to evicted chunks is ignored."""
        for chunk, span in self._iter_chunks(Span(start, start + len(mulaw))):
            first, last = (CHANNEL_COUNT * (offset - chunk.span.start) for offset in span)
            chunk.mulaw[first + channel : last : CHANNEL_COUNT] = mulaw[span.start - start : span.end - start]
            chunk.stored_end = min(chunk.stored_end, span.start)

    def mute_span(self, span: Span) -> None:
        """Silence both channels in `span`, including audio that is written to it later."""
        if self._muted_spans and (last := self._muted_spans[-1]).start <= span.start <= last.end:
            self._muted_spans[-1] = Span(last.start, max(last.end, span.end))
        else:
            self._muted_spans.append(span)
        for chunk in self._chunks.values():
            if (overlap := chunk.span.intersect(span)).length:
                chunk.stored_end = min(chunk.stored_end, overlap.start)

    def get_dirty_chunks(self, until: int) -> list[Chunk]:
        """Return, in order, the chunks that have unstored audio before offset `until`."""
        chunks = (chunk for _, chunk in sorted(self._chunks.items()))
        return [chunk for chunk in chunks if chunk.stored_end < min(chunk.span.end, until)]

    def render_chunk(self, chunk: Chunk, until: int) -> bytearray:
        """Return the audio of `chunk` before offset `until`, with the muted spans silenced."""
        mulaw = chunk.mulaw[: CHANNEL_COUNT * (until - chunk.span.start)]
        silence_spans(mulaw, chunk.span.start, self._muted_spans)
        return mulaw

    def evict_chunks(self, until: int) -> None:
        """Free the chunks that end by offset `until`."""
        evicted = [self._chunks.pop(index) for index, chunk in list(self._chunks.items()) if chunk.span.end <= until]
        self.evicted_end = max([self.evicted_end, *(chunk.span.end for chunk in evicted)])
        self._muted_spans = [span for span in self._muted_spans if span.end > self.evicted_end]

    def _iter_chunks(self, span: Span) -> Iterator[tuple[Chunk, Span]]:
        """Yield each chunk that overlaps `span` with the overlap, and allocate the chunks that do not exist."""
        offset = max(span.start, self.evicted_end)
        while offset < span.end:
            index = (offset - self._start) // CHUNK_SAMPLES
            if not (chunk := self._chunks.get(index)):
                start = self._start + index * CHUNK_SAMPLES
                mulaw = bytearray(SILENCE) * (CHANNEL_COUNT * CHUNK_SAMPLES)
                chunk = self._chunks[index] = Chunk(Span(start, start + CHUNK_SAMPLES), mulaw, start)
            yield chunk, Span(offset, min(span.end, chunk.span.end))
            offset = chunk.span.end
