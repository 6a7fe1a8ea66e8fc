"""Filters and paginates calls, newest first, and finds the calls of a failed node."""

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing
from itertools import batched
from typing import Any, NamedTuple, get_args

import structlog
from msgspec.json import encode
from msgspec.structs import replace
from redis.asyncio import Redis

from offhook.gateway.calls.end_reasons import CallStatus
from offhook.gateway.calls.state import DEFAULT_AGENT, LEASE_S, LIVE_STATUSES, CallRecord
from offhook.gateway.store.index.indexer import IS_RECONCILED_LUA
from offhook.gateway.store.index.layout import PENDING_KEY
from offhook.gateway.store.index.reader import Clause, Cursor, iter_indexed_calls
from offhook.gateway.store.index.terms import get_filter_fields, hash_field, hash_word, list_turn_texts
from offhook.gateway.store.index.words import Phrase, contains_phrases, iter_ngrams
from offhook.gateway.store.schema import (
    CALL_PREFIX,
    DUE_KEY,
    FORMAT,
    INDEX_KEY,
    UnknownFormatError,
    decode_state,
    get_call_key,
    read_hashes,
)

log = structlog.get_logger()

SCAN_BATCH = 1000  # A script blocks Redis, so each is limited to a few milliseconds.
MAX_PENDING = 5000  # More calls await indexing only during a backfill, and a query then scans the records.
READ_BATCH = 50
READ_BATCH_WITH_TURNS = 15
_FINAL_STATUSES = set(get_args(CallStatus)) - set(LIVE_STATUSES)

# Rejects most records without transferring them: each clause lists JSON members, of which a record must contain one.
# A record is accepted if its lease has expired, which changes its fields, or if it is in another format.
_PREFILTER_LUA = f"""
local clauses, accepts_live, now = cjson.decode(ARGV[1]), ARGV[2] == '1', tonumber(ARGV[3])
local function contains_any(record, members)
    for _, member in ipairs(members) do
        if string.find(record, member, 1, true) then return true end
    end
end
local function may_match(id)
    local key = '{CALL_PREFIX}' .. id
    local record, format = unpack(redis.call('hmget', key, 'call', 'format'))
    if format and format ~= '{FORMAT}' then return true end
    if not record then return false end
    if string.find(record, '"end_reason":null', 1, true) then
        local seen_at, lease = unpack(redis.call('hmget', key, 'seen_at', 'custody'))
        local lease_s = string.match(lease or '', '"lease_s": ?([%d.]+)') or {LEASE_S}
        if (tonumber(seen_at) or 0) + lease_s < now then return true end
        if not accepts_live then return false end
    end
    for _, members in ipairs(clauses) do
        if not contains_any(record, members) then return false end
    end
    return true
end
"""
_SCAN_SCRIPT = f"""{_PREFILTER_LUA}
local newest, oldest, count = unpack(ARGV, 4)
local rows = redis.call('zrevrangebyscore', KEYS[1], newest, oldest, 'withscores', 'limit', 0, count)
local hits = {{}}
for at = 1, #rows, 2 do
    if may_match(rows[at]) then table.insert(hits, {{rows[at + 1], rows[at]}}) end
end
return {{hits, #rows / 2 == tonumber(count) and {{rows[#rows], rows[#rows - 1]}}}}
"""
# Returns nil if the index and the pending calls do not cover every call.
_PENDING_SCRIPT = f"""{_PREFILTER_LUA}
if not ({IS_RECONCILED_LUA}) or redis.call('zcard', KEYS[2]) > tonumber(ARGV[4]) then return end
local hits = {{}}
for _, id in ipairs(redis.call('zrange', KEYS[2], 0, -1)) do
    local started_at = may_match(id) and redis.call('zscore', KEYS[1], id)
    if started_at then table.insert(hits, {{started_at, id}}) end
end
return hits
"""


class CallQuery(NamedTuple):
    limit: int
    filters: dict[str, Collection[str]]
    """The accepted values of some of the fields of `get_filter_fields`."""
    phrases: Sequence[Phrase] = ()
    since: float = -math.inf
    before: Cursor = Cursor(math.inf, "")
    with_turns: bool = True

    def matches_record(self, record: CallRecord) -> bool:
        fields = get_filter_fields(record)
        return all(fields[name] in values for name, values in self.filters.items()) and (
            not self.phrases or contains_phrases(list_turn_texts(record), self.phrases)
        )


class CallPage:
    """One page of results. Its records are read as they are consumed, so memory use does not grow with `limit`."""

    def __init__(self, redis: Redis, query: CallQuery) -> None:
        self._redis = redis
        self._query = query
        self.next_cursor: Cursor | None = None
        """The position of the last record, if another page follows. Set once `iter_records` is exhausted."""
        self.unreadable_ids: list[str] = []
        """The calls in the page's time range that this release cannot decode, as during an upgrade."""

    async def iter_records(self) -> AsyncGenerator[CallRecord, None]:
        record_count = 0
        cursor = None
        async with aclosing(self._iter_matches()) as matches:
            async for record in matches:
                if record_count == self._query.limit:
                    self.next_cursor = cursor
                    break
                record_count += 1
                cursor = Cursor(record.started_at.timestamp(), record.id)
                yield record
        if self.unreadable_ids:
            log.warning("calls in an unknown format were not listed", count=len(self.unreadable_ids))

    async def _iter_matches(self) -> AsyncGenerator[CallRecord, None]:
        query = self._query
        needs_turns = query.with_turns or bool(query.phrases)
        async for cursors in _iter_candidates(self._redis, query):
            call_ids = [cursor.call_id for cursor in cursors if cursor < query.before]
            for batch in batched(call_ids, READ_BATCH_WITH_TURNS if needs_turns else READ_BATCH):
                for call_id, fields in zip(batch, await read_hashes(self._redis, batch, needs_turns), strict=True):
                    try:
                        state = decode_state(fields)
                    except UnknownFormatError:
                        self.unreadable_ids.append(call_id)
                        continue
                    if state and query.matches_record(record := state.public_record):
                        yield record if query.with_turns else replace(record, turns=[], tool_calls=[])


async def find_leased_calls(redis: Redis, node_id: str, alive_at: float) -> list[str]:
    """Return the ids of the calls whose lease names `node_id`, which renewed its leases until the time `alive_at`."""
    call_ids: Any = await redis.zrangebyscore(DUE_KEY, alive_at, time.time() + 2 * LEASE_S)
    async with redis.pipeline(transaction=False) as pipeline:
        for call_id in call_ids:
            pipeline.hget(get_call_key(call_id.decode()), "custody")
        leases = await pipeline.execute()
    return [
        call_id.decode() for call_id, lease in zip(call_ids, leases, strict=True) if node_id.encode() in (lease or b"")
    ]


async def _iter_candidates(redis: Redis, query: CallQuery) -> AsyncIterator[list[Cursor]]:
    """Yield, in order, a superset of the calls that match."""
    pending_rows: Any = None
    if is_selective := _is_selective(query):
        pending_rows = await redis.eval(
            _PENDING_SCRIPT, 2, INDEX_KEY, PENDING_KEY, *_encode_prefilter(query), MAX_PENDING
        )
    if pending_rows is None:
        batches = _scan_records(redis, query, SCAN_BATCH if is_selective else min(query.limit, SCAN_BATCH) + READ_BATCH)
    else:
        batches = _search_index(
            redis, query, {cursor for cursor in map(_parse_row, pending_rows) if cursor.started_at >= query.since}
        )
    async for cursors in batches:
        yield cursors


def _is_selective(query: CallQuery) -> bool:
    """Return whether the query can reject a finished call. Otherwise, the newest records are its result."""
    return bool(query.phrases) or any(
        name != "status" or not _FINAL_STATUSES.issubset(values) for name, values in query.filters.items()
    )


async def _search_index(redis: Redis, query: CallQuery, pending: set[Cursor]) -> AsyncIterator[list[Cursor]]:
    """`pending` must be read first, so that a call which is indexed meanwhile is in at least one source."""
    clauses: list[Clause] = [{hash_field(name, value) for value in values} for name, values in query.filters.items()]
    clauses += ([hash_word(ngram)] for ngram in {ngram for phrase in query.phrases for ngram in iter_ngrams(phrase)})
    batch_size = min(query.limit + 1, SCAN_BATCH)
    pending_ids = {cursor.call_id for cursor in pending}
    async for batch in iter_indexed_calls(redis, clauses, query.since, query.before.started_at, batch_size):
        if indexed := [cursor for cursor in batch if cursor.call_id not in pending_ids]:
            oldest = min(indexed)
            newer = {cursor for cursor in pending if cursor > oldest}
            pending -= newer
            yield sorted([*indexed, *newer], reverse=True)
    yield sorted(pending, reverse=True)


async def _scan_records(redis: Redis, query: CallQuery, count: int) -> AsyncIterator[list[Cursor]]:
    before = query.before
    while True:
        bounds = before.started_at, query.since, count
        scanned: Any = await redis.eval(_SCAN_SCRIPT, 1, INDEX_KEY, *_encode_prefilter(query), *bounds)
        hits, last = scanned
        yield [cursor for cursor in map(_parse_row, hits) if cursor < before]
        if not last:
            return
        count *= 1 if _parse_row(last) < before else 2  # More than `count` calls have the same start time.
        before = min(before, _parse_row(last))


def _encode_prefilter(query: CallQuery) -> tuple[bytes, int, float]:
    clauses = [
        [encode({name: value})[1:-1].decode() for value in values]
        for name, values in query.filters.items()
        if not (name == "agent" and DEFAULT_AGENT in values)  # The first release stored no agent.
    ]
    accepts_live = not set(LIVE_STATUSES).isdisjoint(query.filters.get("status", LIVE_STATUSES))
    return encode(clauses), int(accepts_live), time.time()


def _parse_row(row: list[bytes]) -> Cursor:
    return Cursor(float(row[0]), row[1].decode())
