"""Presents a call's stored chunks as one 16-bit WAV file, of which any byte range can be streamed."""

import asyncio
import audioop
import time
from collections.abc import AsyncIterator, Sequence
from itertools import batched, pairwise

from offhook.codecs.mulaw import SILENCE
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.recordings.audio import (
    CHANNEL_COUNT,
    PCM_16,
    WAV_HEADER_BYTES,
    Span,
    build_wav_header,
    convert_to_samples,
)
from offhook.gateway.recordings.chunk_buffer import CHUNK_SAMPLES
from offhook.gateway.recordings.storage import RecordingStore, StoredChunk, get_prefix

BLOCK_BYTES = CHANNEL_COUNT * PCM_16.sample_bytes
MAX_CONCURRENT_READS = 16
FINAL_WRITE_TIMEOUT_S = 3
FINAL_WRITE_POLL_S = 0.05
END_TOLERANCE_S = 0.1


class RecordingReader:
    def __init__(self, store: RecordingStore, chunks: Sequence[StoredChunk]) -> None:
        self._store = store
        self._parts: list[tuple[Span, StoredChunk | None]] = []
        """Consecutive spans, each with its chunk, or with None for silence."""
        self.sample_count = 0
        session_starts = sorted({chunk.session_start for chunk in chunks})
        next_starts = dict(pairwise(session_starts))
        for chunk in chunks:
            # A stalled node records until it learns of the takeover, but the caller was with the later session.
            span = chunk.span.intersect(Span(self.sample_count, next_starts.get(chunk.session_start, chunk.span.end)))
            if span.length:
                gap_starts = range(self.sample_count, span.start, CHUNK_SAMPLES)
                self._parts += [(Span(start, min(start + CHUNK_SAMPLES, span.start)), None) for start in gap_starts]
                self._parts.append((span, chunk))
                self.sample_count = span.end

    @property
    def byte_count(self) -> int:
        return WAV_HEADER_BYTES + BLOCK_BYTES * self.sample_count

    async def iter_bytes(self, start: int, stop: int) -> AsyncIterator[bytes]:
        """Yield the file's bytes from index `start` to `stop`. Only the chunks in that range are read."""
        if start < WAV_HEADER_BYTES:
            yield build_wav_header(PCM_16, self.sample_count)[start:stop]
        start, stop = start - WAV_HEADER_BYTES, stop - WAV_HEADER_BYTES
        parts = [
            part for part in self._parts if BLOCK_BYTES * part[0].end > start and BLOCK_BYTES * part[0].start < stop
        ]
        for batch in batched(parts, MAX_CONCURRENT_READS):
            contents = await asyncio.gather(*(self._read_pcm(*part) for part in batch))
            for (span, _), pcm in zip(batch, contents, strict=True):
                index = BLOCK_BYTES * span.start
                yield pcm[max(0, start - index) : stop - index]

    async def _read_pcm(self, span: Span, chunk: StoredChunk | None) -> bytes:
        mulaw = bytearray()
        if chunk:
            first, last = (CHANNEL_COUNT * (offset - chunk.span.start) for offset in span)
            mulaw = (await self._store.read_chunk(chunk.path))[first:last]
        return bytes(audioop.ulaw2lin(mulaw.ljust(CHANNEL_COUNT * span.length, SILENCE), PCM_16.sample_bytes))


async def open_reader(store: RecordingStore, record: CallRecord) -> RecordingReader:
    """If the call has just ended, wait for its final chunk, which any node may still be writing."""
    while True:
        reader = RecordingReader(store, await store.list_chunks(get_prefix(record)))
        if not (record.answered_at and record.ended_at):
            return reader
        duration_s = (record.ended_at - record.answered_at).total_seconds()
        is_complete = reader.sample_count >= convert_to_samples(duration_s - END_TOLERANCE_S)
        if is_complete or abs(time.time() - record.ended_at.timestamp()) > FINAL_WRITE_TIMEOUT_S:
            return reader
        await asyncio.sleep(FINAL_WRITE_POLL_S)
