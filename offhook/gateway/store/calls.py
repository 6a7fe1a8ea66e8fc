"""Reads and writes calls. A live call's changes are written behind, so Redis is never on the audio path."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol, Self

import msgspec
import structlog
from msgspec.structs import replace
from redis.asyncio import Redis
from redis.exceptions import RedisError
from redis.exceptions import TimeoutError as RedisTimeoutError

from offhook.call.actions import SaveTurn
from offhook.gateway.calls.state import LEASE_S, CallRecord, CallState
from offhook.gateway.store import schema
from offhook.gateway.store.compaction import request_compaction
from offhook.gateway.store.index.indexer import Indexer
from offhook.gateway.store.schema import HashFields, get_call_key
from offhook.gateway.store.server import describe_redis_error
from offhook.gateway.store.transcript_masker import TranscriptMasker
from offhook.gateway.tasks import run_in_background, wait_for_event

log = structlog.get_logger()

RETRY_DELAY_S = 0.25
BATCH_DELAY_S = 0.1  # Turns change many times a second on a busy node, and one write can batch them all.
LEASE_RENEWAL_INTERVAL_S = LEASE_S / 3
FLUSH_TIMEOUT_S = 2
MAX_DEFERRED = 100_000

StateUpdate = Callable[[CallState | None], CallState | None]
"""Returns the new state, or None for no change. It is called again if another node writes first."""


class DeferredUpdate(Protocol):
    """A `StateUpdate` that can wait for Redis. It is data, so that it can be spooled."""

    @property
    def call_id(self) -> str: ...

    def __call__(self, state: CallState | None) -> CallState | None: ...


@dataclass
class _OwnedCall:
    state: CallState
    masker: TranscriptMasker
    fields: HashFields = field(default_factory=dict)
    dirty_fields: set[bytes] = field(default_factory=set)
    is_fenced: bool = False


class CallStore:
    """Coroutine methods may raise RedisError. The other methods cannot fail."""

    def __init__(self, redis: Redis, retention_s: float) -> None:
        self._redis = redis
        self._retention_s = retention_s
        self.on_lease_lost: Callable[[str], None] = lambda call_id: None
        """Called with the id of a call that another node has taken over."""
        self._owned_calls: dict[str, _OwnedCall] = {}  # Each stays until its last change is written.
        self._unsaved_ids: set[str] = set()
        self._deferred_updates: deque[DeferredUpdate] = deque()
        self._remask_count = 0  # Turns whose digits were masked after they may have reached Redis.
        self._changed = asyncio.Event()
        self._urgent = asyncio.Event()
        self._next_write_done = asyncio.Event()

    @asynccontextmanager
    async def run_writer(self) -> AsyncIterator[Self]:
        indexer = Indexer(self._redis, self._retention_s)
        async with run_in_background(
            self._write_behind, self._renew_leases, indexer.run_updates, indexer.run_reconciliation
        ):
            try:
                yield self
            finally:
                await self.flush(FLUSH_TIMEOUT_S)

    @property
    def unsaved_count(self) -> int:
        return len(self._unsaved_ids) + len(self._deferred_updates)

    @property
    def deferred_updates(self) -> list[DeferredUpdate]:
        return list(self._deferred_updates)

    def get_unsaved_calls(self) -> list[tuple[CallState, HashFields]]:
        """Return the state and all stored fields of each call with changes that have not reached Redis."""
        return [(owned.state, dict(owned.fields)) for owned in map(self._owned_calls.__getitem__, self._unsaved_ids)]

    def get_local_state(self, call_id: str) -> CallState | None:
        """Return the state of a call that this node owns or has yet to write, without its turns."""
        return owned.state if (owned := self._owned_calls.get(call_id)) else None

    def is_owner(self, call_id: str) -> bool:
        """Return whether this node has the call's lease, as far as its latest write shows."""
        owned = self._owned_calls.get(call_id)
        return bool(owned and owned.state.lease.node_id and not owned.is_fenced)

    def is_unsaved(self, call_id: str) -> bool:
        return call_id in self._unsaved_ids

    async def get_state(self, call_id: str) -> CallState | None:
        """Read this node's own calls from memory, where they are current and available while Redis is down."""
        if (owned := self._owned_calls.get(call_id)) and not owned.is_fenced:
            return schema.decode_state(schema.add_write_metadata(owned.fields))
        return schema.decode_state(await self._redis.hgetall(get_call_key(call_id)))

    async def get_record(self, call_id: str) -> CallRecord | None:
        state = await self.get_state(call_id)
        return state.public_record if state else None

    async def verify_ownership(self, call_id: str, timeout_s: float) -> None:
        """If this node has a copy of the call, write it, which stops reads from it if another node has taken over."""
        if call_id in self._owned_calls:
            self._mark_dirty(call_id, {})
            await self.flush(timeout_s)

    async def update_call(
        self, call_id: str, update: StateUpdate, dependency: asyncio.Future[Any] | None = None
    ) -> CallState | None:
        """Apply `update` from outside the call's session, and return the resulting state.

        A change increments the epoch, which takes the call from any node that owns it. `dependency` runs while the
        state is read, and is done before `update` is called.
        """
        if call_id in self._unsaved_ids and not await self.flush(FLUSH_TIMEOUT_S):
            raise RedisTimeoutError("The call's pending changes have not reached Redis.")
        return await self._update_atomically(call_id, update, dependency)

    async def revert_update(self, previous: CallState, updated: CallState) -> None:
        """Restore `previous` and its epoch, so that its owner can write again, unless the call has changed since."""

        def restore_previous(state: CallState | None) -> CallState | None:
            return previous if state and (state.epoch, state.lease) == (updated.epoch, updated.lease) else None

        await self._update_atomically(previous.record.id, restore_previous, increments_epoch=False)

    def update_call_later(self, update: DeferredUpdate) -> None:
        """Apply `update` once Redis responds, unless a node owns the call by then."""
        if len(self._deferred_updates) >= MAX_DEFERRED:
            log.error("call update lost: too many are waiting for Redis", call_id=update.call_id, limit=MAX_DEFERRED)
            return
        self._deferred_updates.append(update)
        self._changed.set()

    async def apply_deferred_update(self, update: DeferredUpdate) -> None:
        with suppress(schema.UnknownFormatError):
            await self._update_atomically(
                update.call_id, lambda state: None if state and state.lease.node_id else update(state)
            )

    async def write_spooled_call(self, fields: HashFields) -> None:
        """Write `fields` from `get_unsaved_calls` as their node would have, unless the record has since expired."""
        state = schema.decode_state(schema.add_write_metadata(fields))
        if state and not (
            (ended_at := state.record.ended_at) and ended_at.timestamp() + self._retention_s < time.time()
        ):
            await self._redis.eval(*schema.build_write_command(state, fields, self._retention_s))

    async def set_recording_url(self, call_id: str, url: str) -> None:
        await self.set_fields(call_id, {b"recording_url": url.encode()})

    async def set_fields(self, call_id: str, fields: HashFields) -> None:
        """Write fields that any node may write at any time, unless the call was deleted."""
        await self._redis.eval(*schema.build_set_fields_command(call_id, fields))

    async def delete_call(self, call_id: str) -> None:
        """Delete the call, or raise RedisError and change nothing."""
        await self._redis.eval(*schema.build_delete_command(call_id, self._retention_s))
        self._owned_calls.pop(call_id, None)
        self._unsaved_ids.discard(call_id)

    def save_state(self, state: CallState, *, urgent: bool = False) -> None:
        call_id = state.record.id
        if not (owned := self._owned_calls.get(call_id)):
            owned = self._owned_calls[call_id] = _OwnedCall(state, TranscriptMasker(state.record.turns))
            for index, turn in enumerate(state.record.turns):
                owned.fields |= schema.encode_turn(index, turn)
            for tool_call in state.record.tool_calls:
                owned.fields |= schema.encode_tool_call(tool_call)
        owned.is_fenced &= state.epoch == owned.state.epoch
        owned.state = state
        # The final write includes every field, in case Redis restarted during the call and lost its last second.
        self._mark_dirty(call_id, ({} if state.lease.node_id else owned.fields) | schema.encode_state(state))
        if urgent:
            self._urgent.set()

    def save_turn(self, call_id: str, action: SaveTurn) -> None:
        """Save the turn with card numbers masked. A number that it completes is masked in earlier turns too."""
        update = self._owned_calls[call_id].masker.add_turn(action.index, msgspec.to_builtins(action.turn))
        self._remask_count += update.masks_saved_digits
        for index, turn in update.turns.items():
            self._mark_dirty(call_id, schema.encode_turn(index, turn))

    def save_fields(self, call_id: str, fields: HashFields) -> bool:
        """Return False, and save nothing, if the call has left this node."""
        if is_local := call_id in self._owned_calls:
            self._mark_dirty(call_id, fields)
        return is_local

    async def flush(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s`, and return whether every pending change has reached Redis."""
        if not self.unsaved_count:
            return True
        self._changed.set()
        self._urgent.set()
        return await wait_for_event(self._next_write_done, timeout_s)

    async def _update_atomically(
        self,
        call_id: str,
        update: StateUpdate,
        dependency: asyncio.Future[Any] | None = None,
        *,
        increments_epoch: bool = True,
    ) -> CallState | None:
        while True:
            fields: Any = await self._redis.hgetall(get_call_key(call_id))
            if dependency:
                await dependency
            if not (new_state := update(old_state := schema.decode_state(fields))):
                return old_state
            if increments_epoch:
                new_state = replace(new_state, epoch=old_state.epoch + 1 if old_state else 0)
            new_fields = schema.encode_state(new_state)
            if old_state and old_state.lease.node_id:
                new_fields |= schema.encode_fence(old_state.epoch)
            command = schema.build_write_command(new_state, new_fields, self._retention_s, fields.get(b"seen_at", b""))
            if await self._redis.eval(*command) == schema.WRITTEN:
                return new_state

    def _mark_dirty(self, call_id: str, fields: HashFields) -> None:
        owned = self._owned_calls[call_id]
        owned.fields |= fields
        owned.dirty_fields |= fields.keys()
        self._unsaved_ids.add(call_id)
        self._changed.set()

    async def _write_behind(self) -> None:
        while await self._changed.wait():
            await wait_for_event(self._urgent, BATCH_DELAY_S)
            self._changed.clear()
            self._urgent.clear()
            write_done = self._next_write_done
            self._next_write_done = asyncio.Event()
            for failure_count in count():
                try:
                    remask_count = self._remask_count
                    await self._write_unsaved()
                    await self._apply_deferred_updates()
                    if remask_count:
                        await request_compaction(self._redis)
                        self._remask_count -= remask_count
                    break
                except RedisError as error:
                    if not failure_count:
                        log.warning("records will be written later", cause=describe_redis_error(error))
                    await asyncio.sleep(RETRY_DELAY_S)
                    for call_id, owned in self._owned_calls.items():
                        self._mark_dirty(call_id, owned.fields)
            write_done.set()

    async def _write_unsaved(self) -> None:
        batch = {call_id: self._owned_calls[call_id] for call_id in self._unsaved_ids}
        async with self._redis.pipeline(transaction=False) as pipeline:
            for owned in batch.values():
                fields = {name: owned.fields[name] for name in owned.dirty_fields}
                owned.dirty_fields = set()
                pipeline.eval(*schema.build_write_command(owned.state, fields, self._retention_s))
            results = await pipeline.execute()
        for (call_id, owned), result in zip(batch.items(), results, strict=True):
            if result == schema.REFUSED:
                owned.is_fenced = True
                self.on_lease_lost(call_id)
            elif result == schema.INCOMPLETE and call_id in self._owned_calls:
                self._mark_dirty(call_id, owned.fields)
            if not owned.dirty_fields:
                self._unsaved_ids.discard(call_id)
                if not owned.state.lease.node_id:
                    self._owned_calls.pop(call_id, None)

    async def _apply_deferred_updates(self) -> None:
        while self._deferred_updates:
            await self.apply_deferred_update(self._deferred_updates[0])
            self._deferred_updates.popleft()

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(LEASE_RENEWAL_INTERVAL_S)
            for call_id in self._owned_calls:
                self._mark_dirty(call_id, {})
