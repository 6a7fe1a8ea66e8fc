"""Reserves a call slot for each outbound call from its dial request until its session starts, across the cluster.

LOADS_KEY maps each node's id to "TIME CALL_COUNT MAX_CALLS". RESERVATIONS_KEY maps a dial request's id to
"TIME NODE_ID", where the node is empty unless the call must stay on it. Nothing has to release a reservation: it
lapses when its request is released, when its call ends or is deleted, or after its timeout.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.store.idempotency import ENTRY_PREFIX
from offhook.gateway.store.schema import CALL_PREFIX

LOADS_KEY = "offhook:loads"
RESERVATIONS_KEY = "offhook:reservations"
LOAD_TIMEOUT_S = 4
UNCONFIRMED_TIMEOUT_S = 120  # For a request whose carrier has not returned a call id.
RESERVATION_TIMEOUT_S = 15 * 60  # For a call whose final status never arrives.

PUBLISH_SCRIPT = f"""
local loads, reservations = unpack(KEYS)
local node, call_count, max_calls = unpack(ARGV)
local now = redis.call('time')[1]
redis.call('hset', loads, node, now .. ' ' .. call_count .. ' ' .. max_calls)
redis.call('expire', loads, {2 * LOAD_TIMEOUT_S})
"""
# Computes the cluster's capacity, and its unreserved slots in total and on this node. ARGV[4] is a call's id, whose
# own reservation is excluded.
_COUNT_SCRIPT = f"""{PUBLISH_SCRIPT}
local capacity, free, free_here, reserved_count, own_reservation = 0, 0, max_calls - call_count, 0, nil
local rows = redis.call('hgetall', loads)
for index = 1, #rows, 2 do
    local at, count, limit = string.match(rows[index + 1], '(%d+) (%d+) (%d+)')
    if now - at > {LOAD_TIMEOUT_S} then
        redis.call('hdel', loads, rows[index])
    elseif limit ~= '0' then
        capacity = capacity + limit
        free = free + limit - count
    end
end
rows = redis.call('hgetall', reservations)
for index = 1, #rows, 2 do
    local at, pinned_node = string.match(rows[index + 1], '(%d+) (.*)')
    local digest, call_id = unpack(redis.call('hmget', '{ENTRY_PREFIX}' .. rows[index], 'digest', 'call'))
    local is_live = digest and now - at < {UNCONFIRMED_TIMEOUT_S}
    if call_id then
        local record = redis.call('hget', '{CALL_PREFIX}' .. call_id, 'call') or ''
        is_live = now - at < {RESERVATION_TIMEOUT_S} and string.find(record, '"end_reason":null', 1, true)
    end
    if not is_live then
        redis.call('hdel', reservations, rows[index])
    elseif call_id == ARGV[4] then
        own_reservation = rows[index]
    else
        reserved_count = reserved_count + 1
        if pinned_node == node then free_here = free_here - 1 end
    end
end
free = free - reserved_count
"""
_RESERVE_SCRIPT = f"""{_COUNT_SCRIPT}
local request_id, pinned_node, inbound_fraction = unpack(ARGV, 5)
local inbound_slots = math.max(0, math.min(capacity - 1, math.ceil(capacity * inbound_fraction - 1e-9)))
if free <= inbound_slots or (pinned_node ~= '' and free_here <= 0) then return 0 end
redis.call('hset', reservations, request_id, now .. ' ' .. pinned_node)
return redis.call('expire', reservations, {RESERVATION_TIMEOUT_S})
"""
_CHECK_SCRIPT = f"{_COUNT_SCRIPT} return (own_reservation or reserved_count == 0 or free > 0) and 1 or 0"
_CLAIM_SCRIPT = f"""{_COUNT_SCRIPT}
if reserved_count > 0 and (free_here < 0 or (free < 0 and not own_reservation)) then return 0 end
if own_reservation then redis.call('hdel', reservations, own_reservation) end
return 1
"""


class NodeLoad(NamedTuple):
    call_count: int
    max_calls: int
    """0 while the node is not admitting calls."""


class SlotReservations:
    get_load: Callable[[], NodeLoad]
    """Set before first use. Every operation publishes it, so that this node's own count is never stale."""

    def __init__(self, redis: Redis, node_id: str, inbound_fraction: float) -> None:
        """Outbound calls leave `inbound_fraction` of the cluster's slots free, rounded up, but never all of them."""
        self._redis = redis
        self._node_id = node_id
        self._inbound_fraction = inbound_fraction

    async def reserve_slot(self, request_id: str, *, on_this_node: bool) -> bool:
        """Reserve a slot for a claimed dial request. Return False if none is free for an outbound call."""
        pinned_node = self._node_id if on_this_node else ""
        return await self._run_script(_RESERVE_SCRIPT, "", request_id, pinned_node, self._inbound_fraction)

    async def has_slot_for(self, call_id: str) -> bool:
        """Return False if every free slot is reserved for another call. Return True if Redis fails."""
        with suppress(RedisError):
            return await self._run_script(_CHECK_SCRIPT, call_id)
        return True

    async def claim_slot(self, call_id: str) -> bool:
        """Like `has_slot_for`, for a call that `get_load` already counts. Success consumes its reservation."""
        with suppress(RedisError):
            return await self._run_script(_CLAIM_SCRIPT, call_id)
        return True

    async def _run_script(self, script: str, *arguments: str | float) -> bool:
        keys = LOADS_KEY, RESERVATIONS_KEY
        return bool(await self._redis.eval(script, len(keys), *keys, self._node_id, *self.get_load(), *arguments))
