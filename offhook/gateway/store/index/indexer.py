"""Keeps the index equal to the records. Every node runs this, and claims divide the work among them."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.calls.state import LEASE_S
from offhook.gateway.store.index.layout import ENTRIES_KEY, REMOVE_ENTRY_LUA
from offhook.gateway.store.index.terms import collect_terms, encode_facets
from offhook.gateway.store.schema import (
    CALL_PREFIX,
    INDEX_KEY,
    HashFields,
    UnknownFormatError,
    decode_state,
    read_hashes,
)

POLL_INTERVAL_S = 0.25
BATCH_SIZE = 20  # Limits the time for which a script blocks Redis.
BATCH_INTERVAL_S = 0.002  # Leaves the GIL to the engine during a backfill.
CLAIM_TIMEOUT_S = 30
UNREADABLE_RETRY_S = 600
RECONCILE_INTERVAL_S = 1.0
RECONCILE_DUTY_CYCLE = 0.1
SCAN_BATCH = 250
FIELDS_PER_COMMAND = 500  # Lua's `unpack` fails above 8,000 values.

# The ZREMRANGEBYSCORE removes nothing. Redis rejects a script for lack of memory only at its first write.
_CLAIM_SCRIPT = f"""{REMOVE_ENTRY_LUA}
local now, claim_score, count, default_ttl_ms = unpack(ARGV)
local claimed_ids, has_backlog = {{}}, 0
redis.call('zremrangebyscore', PENDING, -1, -1)
for _, key in ipairs({{EXPIRY, PENDING}}) do
    local ids = redis.call('zrangebyscore', key, 0, now, 'limit', 0, count)
    if #ids == tonumber(count) then has_backlog = 1 end
    for _, id in ipairs(ids) do
        local ttl_ms = redis.call('pttl', '{CALL_PREFIX}' .. id)
        if ttl_ms == -2 then
            remove_entry(id)
            redis.call('zrem', KEYS[1], id)
        elseif key == EXPIRY then
            redis.call('zadd', EXPIRY, now + (ttl_ms < 0 and default_ttl_ms or ttl_ms) / 1000, id)
        else
            redis.call('zadd', PENDING, claim_score, id)
            table.insert(claimed_ids, id)
        end
    end
end
return {{claimed_ids, has_backlog}}
"""
# A write to the call since the claim changes its score, and it then stays pending.
# The HSETNX changes nothing, but is rejected if Redis is out of memory.
_WRITE_SCRIPT = f"""{REMOVE_ENTRY_LUA}
local now, claim_score, default_ttl_ms = unpack(ARGV, 1, 3)
local additions = {{}}
local function add_posting(key, field, code)
    additions[key] = additions[key] or {{}}
    additions[key][field] = (additions[key][field] or '') .. code
end
local function fill_slot(slot, id, started_at, terms, facets, ttl_ms)
    local location = locate_slot(slot)
    for at = 1, #terms, 4 do add_posting(location.terms, string.sub(terms, at, at + 3), location.code) end
    for facet in string.gmatch(facets, '[^\\n]+') do add_posting(location.facets, facet, location.code) end
    redis.call('hset', location.terms, location.code, id)
    redis.call('hsetnx', location.facets, string.match(facets, '[^\\n]+'), '')  -- So that it can have a TTL.
    redis.call('setrange', location.times, location.time_offset, struct.pack('<d', started_at))
    redis.call('zadd', BLOCKS, 'gt', started_at, location.block)
    redis.call('hset', ENTRIES, id, slot .. ' ' .. terms)
    redis.call('zadd', EXPIRY, now + ttl_ms / 1000, id)
    redis.call('zrem', PENDING, id)
    extend_ttls({{location.terms, location.facets, location.times, BLOCKS, SLOT_COUNT}}, ttl_ms)
    extend_entry_ttls(ttl_ms)
end
local calls = {{}}
for at = 4, #ARGV, 5 do
    local id = ARGV[at]
    local score = redis.call('zscore', PENDING, id)
    if score then
        redis.call('hsetnx', ENTRIES, id, '')
        local slot = vacate_slot(id)
        if tonumber(score) == tonumber(claim_score) then table.insert(calls, {{at = at, slot = slot}}) end
    end
end
for _, call in ipairs(calls) do
    local id, retry_at, started_at, terms, facets = unpack(ARGV, call.at, call.at + 4)
    local ttl_ms = redis.call('pttl', '{CALL_PREFIX}' .. id)
    if retry_at ~= '' or ttl_ms == -2 then
        redis.call('zadd', PENDING, retry_at ~= '' and retry_at or 0, id)
    else
        local slot = call.slot or redis.call('incr', SLOT_COUNT) - 1
        fill_slot(slot, id, started_at, terms, facets, ttl_ms < 0 and default_ttl_ms or ttl_ms + 1)
    end
end
for key, codes in pairs(additions) do
    local fields = {{}}
    for field in pairs(codes) do table.insert(fields, field) end
    for first = 1, #fields, {FIELDS_PER_COMMAND} do
        local last, arguments = math.min(first + {FIELDS_PER_COMMAND} - 1, #fields), {{}}
        for index, postings in ipairs(redis.call('hmget', key, unpack(fields, first, last))) do
            local field = fields[first + index - 1]
            arguments[2 * index - 1], arguments[2 * index] = field, (postings or '') .. codes[field]
        end
        redis.call('hset', key, unpack(arguments))
    end
end
"""
_ADD_MISSING_SCRIPT = f"""{REMOVE_ENTRY_LUA}
local cursor, rows = unpack(redis.call('zscan', KEYS[1], ARGV[1], 'count', ARGV[2]))
local ttl_ms = redis.call('pttl', KEYS[1])
for at = 1, #rows, 2 do
    if redis.call('hexists', ENTRIES, rows[at]) == 0 then
        mark_pending(rows[at], math.min(rows[at + 1], ARGV[4]), ttl_ms < 0 and ARGV[3] or ttl_ms + 1)
    end
end
return cursor
"""
_REMOVE_ORPHANS_SCRIPT = f"""{REMOVE_ENTRY_LUA}
local cursor, rows = unpack(redis.call('hscan', ENTRIES, ARGV[1], 'count', ARGV[2]))
for at = 1, #rows, 2 do
    if not redis.call('zscore', KEYS[1], rows[at]) then remove_entry(rows[at]) end
end
return cursor
"""
IS_RECONCILED_LUA = f"redis.call('zcard', '{INDEX_KEY}') == redis.call('hlen', '{ENTRIES_KEY}')"
"""A Lua expression that is false after a release without this index has added or deleted a call."""


class Indexer:
    def __init__(self, redis: Redis, retention_s: float) -> None:
        self._redis = redis
        self._default_ttl_ms = round(1000 * (LEASE_S + retention_s))  # For a record that has no TTL.

    async def run_updates(self) -> None:
        while True:
            has_backlog = False
            with suppress(RedisError):  # The heartbeat logs outages.
                has_backlog = await self.index_batch()
            await asyncio.sleep(BATCH_INTERVAL_S if has_backlog else POLL_INTERVAL_S)

    async def run_reconciliation(self) -> None:
        """The first pass is unconditional, because equal numbers of added and deleted calls leave the counts equal."""
        has_reconciled = False
        while True:
            await asyncio.sleep(RECONCILE_INTERVAL_S)
            with suppress(RedisError):
                if not has_reconciled or not await self._redis.eval(f"return {IS_RECONCILED_LUA}", 0):
                    started_at = time.monotonic()
                    await self.reconcile_entries()
                    has_reconciled = True
                    await asyncio.sleep((time.monotonic() - started_at) / RECONCILE_DUTY_CYCLE)

    async def index_batch(self) -> bool:
        """Remove expired calls and index changed ones. Return whether more may be due."""
        now = time.time()
        claim_score = now + CLAIM_TIMEOUT_S
        claim: Any = await self._redis.eval(
            _CLAIM_SCRIPT, 1, INDEX_KEY, now, claim_score, BATCH_SIZE, self._default_ttl_ms
        )
        if call_ids := [call_id.decode() for call_id in claim[0]]:
            arguments: list[Any] = [now, claim_score, self._default_ttl_ms]
            for call_id, fields in zip(call_ids, await read_hashes(self._redis, call_ids), strict=True):
                arguments += call_id, *_encode_entry(fields)
            await self._redis.eval(_WRITE_SCRIPT, 0, *arguments)
        return bool(claim[1])

    async def reconcile_entries(self) -> None:
        """Queue the calls that an earlier release stored, and remove those that it deleted."""
        for script in (_ADD_MISSING_SCRIPT, _REMOVE_ORPHANS_SCRIPT):
            cursor: Any = None
            while cursor != b"0":
                arguments = cursor or 0, SCAN_BATCH, self._default_ttl_ms, time.time()
                cursor = await self._redis.eval(script, 1, INDEX_KEY, *arguments)


def _encode_entry(fields: HashFields) -> tuple[float | str, float, bytes, bytes]:
    """Return the time at which to retry, or else "" and the call's start time, terms and facets."""
    try:
        state = decode_state(fields)
    except UnknownFormatError:
        state = None
    if not (state and (record := state.public_record).end_reason):
        return time.time() + (min(state.lease.duration_s, LEASE_S) if state else UNREADABLE_RETRY_S), 0, b"", b""
    return "", record.started_at.timestamp(), b"".join(collect_terms(record)), encode_facets(record)
