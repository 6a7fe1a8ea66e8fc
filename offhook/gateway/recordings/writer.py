"""Stores each session's audio in the background, and bounds the memory that a failing or slow store can cost."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic
from typing import Self

from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.recordings.audio import convert_to_samples, silence_spans
from offhook.gateway.recordings.backends import open_backend
from offhook.gateway.recordings.recorder import Recorder
from offhook.gateway.recordings.retention import RecordingRetention
from offhook.gateway.recordings.storage import RecordingStore, RecordingStoreError, get_chunk_path, get_prefix
from offhook.gateway.store.incidents import IncidentKind, IncidentLog
from offhook.gateway.store.schema import UnknownFormatError
from offhook.gateway.tasks import run_in_background, wait_for_event

WRITE_INTERVAL_S = 2.0  # An incomplete chunk is replaced at this interval, which bounds the loss in a crash.
MAX_CONCURRENT_WRITES = 32
MAX_BACKLOG_BYTES = 128 << 20
SLOW_WRITE_S = 10.0
SHUTDOWN_TIMEOUT_S = 5.0
LATE_AUDIO_SAMPLES = convert_to_samples(5)  # A stored chunk stays in memory this long, for frames that were delayed.


class RecordingWriter:
    def __init__(self, url: str, redis: Redis, incidents: IncidentLog, retention_s: float) -> None:
        self.store = RecordingStore(open_backend(url))
        self.retention = RecordingRetention(self.store, redis, incidents, retention_s)
        self._incidents = incidents
        self._tasks: dict[Recorder, asyncio.Task[None]] = {}  # Oldest first.
        self._write_started_at: dict[Recorder, float] = {}
        self._write_slots = asyncio.Semaphore(MAX_CONCURRENT_WRITES)

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Self]:
        async with run_in_background(self._watch_backlog, self.retention.run):
            try:
                yield self
            finally:
                if self._tasks:
                    await asyncio.wait(self._tasks.values(), timeout=SHUTDOWN_TIMEOUT_S)
                for task in self._tasks.values():
                    task.cancel()
                if self._tasks:
                    cause = f"A node stopped with {len(self._tasks)} recordings that were not completely stored."
                    self._incidents.report_incident(IncidentKind.RECORDING_LOST, cause)

    @contextmanager
    def record_session(self, record: CallRecord, answered_at: float) -> Iterator[Recorder]:
        """`answered_at` is on the monotonic clock. Neither entry nor exit waits for the store."""
        recorder = Recorder(lambda: monotonic() - answered_at, record.turns)
        stopped = asyncio.Event()
        self._tasks[recorder] = asyncio.create_task(self._write_session(record, recorder, stopped))
        self._tasks[recorder].add_done_callback(lambda _: self._tasks.pop(recorder))
        try:
            yield recorder
        finally:
            recorder.stop()
            stopped.set()

    async def _write_session(self, record: CallRecord, recorder: Recorder, stopped: asyncio.Event) -> None:
        while not await wait_for_event(stopped, WRITE_INTERVAL_S):
            await self._try_write(record, recorder, is_final=False)
        while not await self._try_write(record, recorder, is_final=True):
            await asyncio.sleep(WRITE_INTERVAL_S)

    async def _try_write(self, record: CallRecord, recorder: Recorder, *, is_final: bool) -> bool:
        self._write_started_at[recorder] = monotonic()
        try:
            async with self._write_slots:
                await self._write_chunks(get_prefix(record), recorder)
                await self._silence_card_spans(get_prefix(record), recorder)
            if is_final:
                await self.retention.delete_if_erased(record)
        except (RecordingStoreError, UnknownFormatError) as error:
            self._incidents.report_incident(IncidentKind.RECORDING_FAILED, str(error))
            return False
        except RedisError:
            return False
        finally:
            del self._write_started_at[recorder]
        return True

    async def _write_chunks(self, prefix: str, recorder: Recorder) -> None:
        until = recorder.commit_audio()
        buffer = recorder.buffer
        # Listed again after each write, during which `_limit_backlog` may evict chunks along with their muted spans.
        while chunk := next(iter(buffer.get_dirty_chunks(until)), None):
            path = get_chunk_path(prefix, recorder.start, chunk.span.start)
            previous_end = chunk.stored_end
            chunk.stored_end = min(until, chunk.span.end)  # Set first, so that a change during the write lowers it.
            try:
                await self.store.write_chunk(path, buffer.render_chunk(chunk, until))
            except RecordingStoreError:
                chunk.stored_end = min(chunk.stored_end, previous_end)
                if chunk.span.end <= buffer.evicted_end:  # It was evicted during the write, and counted as stored.
                    self._report_loss(min(until, chunk.span.end) - previous_end)
                raise
        buffer.evict_chunks(until - LATE_AUDIO_SAMPLES)

    async def _silence_card_spans(self, prefix: str, recorder: Recorder) -> None:
        """Rewrite the chunks that were stored before their audio was known to be a card number."""
        if not (spans := recorder.card_spans[:]):
            return
        for chunk in await self.store.list_chunks(prefix):
            if any(chunk.span.intersect(span).length for span in spans):
                mulaw = await self.store.read_chunk(chunk.path)
                silence_spans(mulaw, chunk.span.start, spans)
                await self.store.write_chunk(chunk.path, mulaw)
        del recorder.card_spans[: len(spans)]

    async def _watch_backlog(self) -> None:
        while True:
            await asyncio.sleep(WRITE_INTERVAL_S)
            if (delay_s := monotonic() - min(self._write_started_at.values(), default=monotonic())) > SLOW_WRITE_S:
                self._incidents.report_incident(IncidentKind.RECORDING_SLOW, f"A write has taken {delay_s:.0f} s.")
            self._limit_backlog()

    def _limit_backlog(self) -> None:
        """Discard the oldest sessions' unstored audio until the rest fits in MAX_BACKLOG_BYTES."""
        excess_bytes = sum(recorder.buffer.byte_count for recorder in self._tasks) - MAX_BACKLOG_BYTES
        lost_samples = 0
        for recorder in self._tasks:
            if excess_bytes <= 0:
                break
            excess_bytes -= recorder.buffer.byte_count
            lost_samples += recorder.discard_backlog()
            excess_bytes += recorder.buffer.byte_count
        if lost_samples:
            self._report_loss(lost_samples)

    def _report_loss(self, sample_count: int) -> None:
        lost_s = sample_count / SAMPLE_RATE
        cause = f"The backlog exceeded {MAX_BACKLOG_BYTES >> 20} MiB, and {lost_s:.0f} s of audio was discarded."
        self._incidents.report_incident(IncidentKind.RECORDING_LOST, cause)
