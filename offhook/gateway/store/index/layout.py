"""The index's format in Redis, and the Lua functions that scripts share to maintain it.

Each finished call has a *slot*, and BLOCK_SIZE consecutive slots are a *block*. A *posting list* is the concatenated
slots of one block's calls that have some property, so a query reads one short string per block and term.

| Key                | Type       | Holds                                                                       |
|--------------------|------------|-----------------------------------------------------------------------------|
| `entries`          | hash       | For every call, its slot and its terms, or "" if it has no slot             |
| `pending`          | sorted set | Calls that are live or have changed, by the time at which to index them     |
| `expiry`           | sorted set | Calls that have a slot, by the time at which their record expires           |
| `blocks`           | sorted set | The blocks that are in use, by the latest start time that each has held     |
| `slot_count`       | string     | The number of slots ever assigned                                           |
| `terms:BLOCK`      | hash       | The posting list of each 4-byte term, and the call id of each 2-byte slot   |
| `facets:BLOCK`     | hash       | The posting list of each facet, for the overview. A slot may repeat in one. |
| `times:BLOCK`      | string     | Each slot's start time as a little-endian double, or 0 if it is vacant      |

A live call is never indexed, because a later turn can reveal that its digits are part of a card number.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

KEY_PREFIX = "offhook:index:1:"  # The number is the format's version. Another version is rebuilt from the records.
ENTRIES_KEY = f"{KEY_PREFIX}entries"
PENDING_KEY = f"{KEY_PREFIX}pending"
BLOCKS_KEY = f"{KEY_PREFIX}blocks"
TERMS_PREFIX = f"{KEY_PREFIX}terms:"
FACETS_PREFIX = f"{KEY_PREFIX}facets:"
TIMES_PREFIX = f"{KEY_PREFIX}times:"
BLOCK_SIZE = 1024
TIME_TYPE = np.dtype("<f8")

# A call that has a slot is due immediately, so that its terms are removed as soon as another session starts.
MARK_PENDING_LUA = f"""
local ENTRIES, PENDING, EXPIRY = '{ENTRIES_KEY}', '{PENDING_KEY}', '{KEY_PREFIX}expiry'
local function extend_ttls(keys, ttl_ms)
    for _, key in ipairs(keys) do
        if redis.call('pttl', key) < tonumber(ttl_ms) then redis.call('pexpire', key, ttl_ms) end
    end
end
local function extend_entry_ttls(ttl_ms)  -- The queues must outlive every entry, or it would never be removed.
    extend_ttls({{ENTRIES}}, ttl_ms)
    extend_ttls({{PENDING, EXPIRY}}, redis.call('pttl', ENTRIES))
end
local function mark_pending(id, due_at, ttl_ms)
    local has_slot = redis.call('hsetnx', ENTRIES, id, '') == 0 and redis.call('hstrlen', ENTRIES, id) > 0
    redis.call('zadd', PENDING, has_slot and 0 or due_at, id)
    extend_entry_ttls(ttl_ms)
end
"""

# The two bytes of a slot have disjoint ranges, so a substring search in a posting list cannot be misaligned.
REMOVE_ENTRY_LUA = f"""{MARK_PENDING_LUA}
local BLOCKS, SLOT_COUNT = '{BLOCKS_KEY}', '{KEY_PREFIX}slot_count'
local function locate_slot(slot)
    local block, offset = math.floor(slot / {BLOCK_SIZE}), slot % {BLOCK_SIZE}
    return {{
        block = block, time_offset = 8 * offset, code = string.char(128 + math.floor(offset / 32), 192 + offset % 32),
        terms = '{TERMS_PREFIX}' .. block, facets = '{FACETS_PREFIX}' .. block, times = '{TIMES_PREFIX}' .. block,
    }}
end
local function remove_postings(key, field, postings, code)
    local at = postings and string.find(postings, code, 1, true)
    if not at then return end
    while at do
        postings = string.sub(postings, 1, at - 1) .. string.sub(postings, at + 2)
        at = string.find(postings, code, at, true)
    end
    if postings == '' then redis.call('hdel', key, field) else redis.call('hset', key, field, postings) end
end
local function vacate_slot(id)
    local slot, terms = string.match(redis.call('hget', ENTRIES, id) or '', '^(%d+) (.*)$')
    if not slot then return end
    local location = locate_slot(tonumber(slot))
    local is_owner = redis.call('hget', location.terms, location.code) == id  -- False if the block has expired.
    if is_owner then
        for at = 1, #terms, 4 do
            local term = string.sub(terms, at, at + 3)
            remove_postings(location.terms, term, redis.call('hget', location.terms, term), location.code)
        end
        local facets = redis.call('hgetall', location.facets)
        for at = 1, #facets, 2 do remove_postings(location.facets, facets[at], facets[at + 1], location.code) end
        redis.call('hdel', location.terms, location.code)
        redis.call('setrange', location.times, location.time_offset, string.rep('\\0', 8))
    end
    if redis.call('exists', location.terms) == 0 then
        redis.call('del', location.times)
        redis.call('zrem', BLOCKS, location.block)
    end
    redis.call('hset', ENTRIES, id, '')
    redis.call('zrem', EXPIRY, id)
    return is_owner and tonumber(slot)
end
local function remove_entry(id)
    vacate_slot(id)
    redis.call('hdel', ENTRIES, id)
    redis.call('zrem', PENDING, id)
    redis.call('zrem', EXPIRY, id)
end
"""


def encode_slot(offset: int) -> bytes:
    """Return the two bytes that stand for the slot at `offset` in its block."""
    return bytes((128 + offset // 32, 192 + offset % 32))


def decode_postings(block_indexes: Sequence[int], posting_lists: Sequence[bytes]) -> NDArray[np.int64]:
    """Return the positions, in the result of `decode_times`, of all slots in `posting_lists`."""
    codes = np.frombuffer(b"".join(posting_lists), np.uint8) & 31
    lengths = np.array([len(postings) // 2 for postings in posting_lists], np.int64)
    block_starts = np.repeat(np.array(block_indexes, np.int64) * BLOCK_SIZE, lengths)
    return block_starts + codes[::2].astype(np.int64) * 32 + codes[1::2]


def decode_times(blocks: Sequence[bytes | None]) -> NDArray[np.float64]:
    """Return the start times of all slots of `blocks`, in order."""
    block_bytes = BLOCK_SIZE * TIME_TYPE.itemsize
    return np.frombuffer(b"".join((times or b"").ljust(block_bytes, b"\0") for times in blocks), TIME_TYPE)
