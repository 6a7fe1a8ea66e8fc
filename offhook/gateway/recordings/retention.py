"""Deletes each recording when its call's record is erased or has expired."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import batched

from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.calls.state import CallRecord
from offhook.gateway.recordings.storage import RecordingStore, RecordingStoreError, encode_call_id, get_prefix
from offhook.gateway.store.incidents import IncidentKind, IncidentLog
from offhook.gateway.store.schema import get_call_key, get_tombstone_key

MAX_SWEEP_INTERVAL_S = 3600
SWEEP_BATCH_SIZE = 100


class RecordingRetention:
    def __init__(self, store: RecordingStore, redis: Redis, incidents: IncidentLog, retention_s: float) -> None:
        self._store = store
        self._redis = redis
        self._incidents = incidents
        self._retention_s = retention_s

    @asynccontextmanager
    async def erase_recording(self, call_id: str, record: CallRecord | None) -> AsyncIterator[None]:
        """Wrap the deletion of a call's record, which must not happen if RecordingStoreError is raised on entry.

        `record` is None if its format is unknown.
        """
        if record:
            prefixes = [get_prefix(record)]
        else:
            prefixes = [f"{date}/{encode_call_id(call_id)}" for date in await self._store.list_dates()]
        for prefix in prefixes:
            await self._store.delete_recording(prefix)
        yield
        for prefix in prefixes:  # A writer may have finished in between, before it could see the tombstone.
            await self._store.delete_recording(prefix)

    async def delete_if_erased(self, record: CallRecord) -> None:
        """Call this after a session's final write, because any node may have erased the call before that write."""
        erased_at = await self._redis.get(get_tombstone_key(record.id))
        if erased_at and float(erased_at) >= record.started_at.timestamp():
            await self._store.delete_recording(get_prefix(record))

    async def run(self) -> None:
        while True:
            try:
                with suppress(RedisError):  # The heartbeat reports outages.
                    await self.delete_expired()
            except RecordingStoreError as error:
                self._incidents.report_incident(IncidentKind.RECORDING_FAILED, str(error))
            await asyncio.sleep(min(self._retention_s / 2, MAX_SWEEP_INTERVAL_S))

    async def delete_expired(self) -> None:
        """Delete the recordings without a record. Recent dates are skipped, so data loss in Redis deletes no audio."""
        last_date = str((datetime.now(UTC) - timedelta(seconds=self._retention_s)).date())
        for date in await self._store.list_dates():
            if date <= last_date:
                for call_ids in batched(await self._store.list_directories(date), SWEEP_BATCH_SIZE):
                    await self._delete_orphans(date, call_ids)

    async def _delete_orphans(self, date: str, call_ids: tuple[str, ...]) -> None:
        async with self._redis.pipeline(transaction=False) as pipeline:
            for call_id in call_ids:
                pipeline.exists(get_call_key(call_id))
            results = await pipeline.execute()
        orphan_ids = [call_id for call_id, exists in zip(call_ids, results, strict=True) if not exists]
        await asyncio.gather(*(self._store.delete_recording(f"{date}/{call_id}") for call_id in orphan_ids))
