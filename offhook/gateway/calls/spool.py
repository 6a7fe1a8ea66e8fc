"""Keeps on disk the records that Redis has yet to accept, so that they outlive the process.

Each file holds one ended call or one deferred update. Any node with the same directory writes it to Redis and deletes
it. Writing one twice is harmless, because of the call's epoch.
"""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec
import structlog
from redis.exceptions import RedisError, ResponseError

from offhook.errors import OffhookError
from offhook.gateway.calls.updates import CallUpdate
from offhook.gateway.store.calls import CallStore
from offhook.gateway.tasks import run_in_background

log = structlog.get_logger()

FORMAT = 1
SYNC_INTERVAL_S = 1.0
RESERVE_BYTES = 4 * 2**20  # About 1,000 calls.


class _Entry(msgspec.Struct, omit_defaults=True):
    format: int
    call: dict[str, str] | None = None
    """The fields of the call's hash."""
    update: CallUpdate | None = None


class Spool:
    def __init__(self, directory: Path, store: CallStore, get_store_failure: Callable[[], str | None]) -> None:
        self._directory = directory
        self._store = store
        self._get_store_failure = get_store_failure
        self._own_names: set[str] = set()  # The store also has these in memory, and writes them itself.
        self._unreadable_names: set[str] = set()

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Enter before the store's writer. On exit, raise OffhookError if a record is neither in Redis nor on disk."""
        try:
            with self._reserve_space():
                await self._replay_files()  # Before the outbox can report these calls as abandoned.
                async with run_in_background(self._sync_periodically):
                    yield
        finally:
            self._save_on_exit()

    @contextmanager
    def _reserve_space(self) -> Iterator[None]:
        """Hold disk space until the exit, so that the last records fit even if the disk fills."""
        with ExitStack() as stack:
            try:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                reserve = stack.enter_context(tempfile.TemporaryFile(dir=self._directory, buffering=0))
                reserve.write(bytes(min(RESERVE_BYTES, shutil.disk_usage(self._directory).free // 2)))
            except OSError as error:
                log.warning("cannot spool records if Redis fails; set a writable --data-dir", cause=str(error))
            yield

    async def _sync_periodically(self) -> None:
        while True:
            await asyncio.sleep(SYNC_INTERVAL_S)
            if self._own_names or self._get_store_failure():
                with suppress(OSError):  # The records stay in memory, and the exit reports a lasting failure.
                    await asyncio.to_thread(self._sync_files, self._collect_entries(include_live_calls=False))
            await self._replay_files()

    def _save_on_exit(self) -> None:
        entries = self._collect_entries(include_live_calls=True)
        try:
            self._sync_files(entries)
        except OSError as error:
            lost_count = len(entries.keys() - self._own_names)
            cause = f"Redis refuses them, and {self._directory} cannot be written: {error.strerror}"
            raise OffhookError(f"{lost_count} call records are lost. {cause}.") from error
        if entries:
            log.warning("records spooled until Redis accepts them", count=len(entries), path=str(self._directory))

    def _collect_entries(self, *, include_live_calls: bool) -> dict[str, _Entry]:
        """Return the entries by file name. In sorted order, calls precede the updates that may apply to them."""
        entries = {}
        for state, fields in self._store.get_unsaved_calls():
            if include_live_calls or not state.lease.node_id:
                digest = hashlib.sha256(state.record.id.encode()).hexdigest()[:32]
                call = {name.decode(): value.decode() for name, value in fields.items()}
                entries[f"call-{digest}-{state.epoch}.json"] = _Entry(FORMAT, call=call)
        for update in self._store.deferred_updates:
            assert isinstance(update, CallUpdate)
            entries[f"update-{update.id}.json"] = _Entry(FORMAT, update=update)
        return entries

    def _sync_files(self, entries: Mapping[str, _Entry]) -> None:
        """Make this node's files match `entries`."""
        for name in self._own_names - entries.keys():
            (self._directory / name).unlink(missing_ok=True)
            self._own_names.discard(name)
        for name in entries.keys() - self._own_names:
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write_atomically(self._directory / name, msgspec.json.encode(entries[name]))
            self._own_names.add(name)

    async def _replay_files(self) -> None:
        """Write other processes' files to Redis."""
        paths = await asyncio.to_thread(lambda: sorted(self._directory.glob("*.json")))
        for path in paths:
            if path.name not in self._own_names and path.name not in self._unreadable_names:
                try:
                    await self._replay_file(path)
                except FileNotFoundError:
                    pass  # Another node has replayed it.
                except ResponseError:
                    pass  # A later file may be of a deleted call, which needs no write.
                except RedisError:
                    return
                except (OSError, msgspec.DecodeError, OffhookError) as error:
                    self._unreadable_names.add(path.name)
                    log.error("cannot replay a spooled record; the file is kept", path=str(path), cause=str(error))

    async def _replay_file(self, path: Path) -> None:
        entry = msgspec.json.decode(await asyncio.to_thread(path.read_bytes), type=_Entry)
        if entry.format != FORMAT:
            raise OffhookError(f"It is in format {entry.format}; this release reads format {FORMAT}.")
        if entry.call:
            await self._store.write_spooled_call({name.encode(): value.encode() for name, value in entry.call.items()})
        if entry.update:
            await self._store.apply_deferred_update(entry.update)
        await asyncio.to_thread(path.unlink)


def _write_atomically(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".tmp", delete_on_close=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        Path(file.name).replace(path)
