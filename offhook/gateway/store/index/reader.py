"""Finds the calls that have given terms, newest first."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.json import encode
from numpy.typing import NDArray
from redis.asyncio import Redis

from offhook.gateway.store.index.layout import (
    BLOCK_SIZE,
    BLOCKS_KEY,
    TERMS_PREFIX,
    TIMES_PREFIX,
    decode_postings,
    decode_times,
    encode_slot,
)

type Clause = Collection[bytes]
"""Terms of which a call must have at least one."""

FIRST_GROUP_BLOCKS = 4  # A common term fills a page from these, and a rare one continues with larger groups.
MAX_GROUP_BLOCKS = 64

# The arguments are a JSON list of blocks, and the clauses. A block that lacks any clause is omitted.
_READ_SCRIPT = f"""
local rows, clauses = {{}}, {{unpack(ARGV, 2)}}
for _, block in ipairs(cjson.decode(ARGV[1])) do
    local clause_postings = {{}}
    for _, clause in ipairs(clauses) do
        local postings = ''
        for at = 1, #clause, 4 do
            postings = postings .. (redis.call('hget', '{TERMS_PREFIX}' .. block, string.sub(clause, at, at + 3)) or '')
        end
        if postings == '' then break end
        table.insert(clause_postings, postings)
    end
    if #clause_postings == #clauses then
        table.insert(rows, {{block, redis.call('get', '{TIMES_PREFIX}' .. block), clause_postings}})
    end
end
return rows
"""


class Cursor(NamedTuple):
    """A call's position in the list. It stays valid if the call is deleted."""

    started_at: float
    call_id: str


async def iter_indexed_calls(
    redis: Redis, clauses: Sequence[Clause], since: float, until: float, batch_size: int
) -> AsyncIterator[list[Cursor]]:
    """Yield unsorted batches of the calls that match all `clauses` and started from `since` to `until`, inclusive.

    Every call of a batch started later than every call of the next.
    """
    blocks: Any = await redis.zrevrangebyscore(BLOCKS_KEY, "+inf", since, withscores=True)
    slots = np.empty(0, np.int64)
    times = np.empty(0)
    group_size = FIRST_GROUP_BLOCKS
    while blocks:
        group, blocks = blocks[:group_size], blocks[group_size:]
        group_size = min(4 * group_size, MAX_GROUP_BLOCKS)
        new_slots, new_times = await _match_blocks(redis, [int(block) for block, _ in group], clauses, since, until)
        slots, times = np.concatenate([slots, new_slots]), np.concatenate([times, new_times])
        unread_until = blocks[0][1] if blocks else -math.inf  # An unread block may have calls up to this time.
        while len(ready_times := times[times > unread_until]):
            rank = max(0, len(ready_times) - batch_size)
            is_in_batch = times >= np.partition(ready_times, rank)[rank]
            yield await _resolve_slots(redis, slots[is_in_batch].tolist(), times[is_in_batch].tolist())
            slots, times = slots[~is_in_batch], times[~is_in_batch]


async def _match_blocks(
    redis: Redis, blocks: Sequence[int], clauses: Sequence[Clause], since: float, until: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the slots and the start times of the matching calls in `blocks`."""
    rows: Any = await redis.eval(_READ_SCRIPT, 0, encode(blocks), *(b"".join(clause) for clause in clauses))
    times = decode_times([row[1] for row in rows])
    is_match = (times > 0) & (times >= since) & (times <= until)
    for clause_index in range(len(clauses)):
        has_term = np.zeros_like(is_match)
        has_term[decode_postings(range(len(rows)), [row[2][clause_index] for row in rows])] = True
        is_match &= has_term
    positions = np.flatnonzero(is_match)
    block_numbers = np.array([row[0] for row in rows], np.int64)
    return block_numbers[positions // BLOCK_SIZE] * BLOCK_SIZE + positions % BLOCK_SIZE, times[positions]


async def _resolve_slots(redis: Redis, slots: Sequence[int], times: Sequence[float]) -> list[Cursor]:
    """Omit a call that has been deleted since `slots` were read."""
    blocks: dict[int, dict[bytes, float]] = defaultdict(dict)
    for slot, started_at in zip(slots, times, strict=True):
        blocks[slot // BLOCK_SIZE][encode_slot(slot % BLOCK_SIZE)] = started_at
    async with redis.pipeline(transaction=False) as pipeline:
        for block, slot_times in blocks.items():
            pipeline.hmget(f"{TERMS_PREFIX}{block}", list(slot_times))
        id_groups = await pipeline.execute()
    return [
        Cursor(started_at, call_id.decode())
        for slot_times, call_ids in zip(blocks.values(), id_groups, strict=True)
        for started_at, call_id in zip(slot_times.values(), call_ids, strict=True)
        if call_id
    ]
