"""Records dial requests, so that each is dialed once, and counts them toward the cluster's rate limits."""

import hashlib
import time
from typing import Any, Literal, NamedTuple

import msgspec
from redis.asyncio import Redis

from offhook.gateway.calls.state import CallState
from offhook.gateway.store.schema import decode_pending_call, encode_pending_call

ENTRY_TTL_S = 48 * 3600  # Twilio may queue a call for a day.
ENTRY_PREFIX = "offhook:order:"
RATE_KEYS = {"calls": "offhook:dialled", "transfers": "offhook:transferred"}
RATE_WINDOW_S = 60

_CLAIM_SCRIPT = """
if redis.call('exists', KEYS[1]) == 1 then return 0 end
redis.call('hset', KEYS[1], 'digest', ARGV[1], 'file', ARGV[2], 'at', ARGV[3])
return redis.call('expire', KEYS[1], ARGV[4])
"""
_RATE_LIMIT_SCRIPT = """
local name, limit, window = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local now = redis.call('time')
now = now[1] + now[2] / 1e6
redis.call('zremrangebyscore', KEYS[1], 0, now - window)
if redis.call('zcard', KEYS[1]) >= limit then
    local oldest = redis.call('zrange', KEYS[1], 0, 0, 'withscores')[2] or now
    return math.ceil(oldest - now + window)
end
redis.call('zadd', KEYS[1], now, name)
redis.call('expire', KEYS[1], window)
return 0
"""


type RateKind = Literal["calls", "transfers"]


class IdempotencyEntry(NamedTuple):
    digest: str
    claimed_at: float
    state: CallState | None
    """The call's initial state, until its id is known.

    It is then removed, so that deleting the call deletes all its data.
    """
    call_id: str | None


def compute_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


class IdempotencyStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def claim_request(self, request_id: str, state: CallState) -> bool:
        """Return True to exactly one caller, which must then dial."""
        fields = compute_digest(state.config.dial_request), encode_pending_call(state), time.time()
        return bool(await self._redis.eval(_CLAIM_SCRIPT, 1, _get_entry_key(request_id), *fields, ENTRY_TTL_S))

    async def get_entry(self, request_id: str) -> IdempotencyEntry | None:
        fields: Any = await self._redis.hmget(_get_entry_key(request_id), ["digest", "at", "file", "call"])
        digest, claimed_at, encoded_state, call_id = fields
        if not digest:
            return None
        state = decode_pending_call(encoded_state) if encoded_state else None
        return IdempotencyEntry(digest.decode(), float(claimed_at), state, call_id and call_id.decode())

    async def bind_call_id(self, request_id: str, call_id: str) -> None:
        async with self._redis.pipeline() as pipeline:
            pipeline.hset(_get_entry_key(request_id), "call", call_id)
            pipeline.hdel(_get_entry_key(request_id), "file")
            await pipeline.execute()

    async def release_request(self, request_id: str) -> None:
        """Delete a request that was definitely not dialed, which frees its key, its slot and its share of the rate."""
        async with self._redis.pipeline() as pipeline:
            pipeline.delete(_get_entry_key(request_id))
            for rate_key in RATE_KEYS.values():
                pipeline.zrem(rate_key, request_id)
            await pipeline.execute()

    async def count_request(self, kind: RateKind, request_id: str, limit: int) -> int:
        """Count the request and return 0. If `kind` has reached `limit`, return the seconds until a retry instead."""
        retry_after_s: Any = await self._redis.eval(
            _RATE_LIMIT_SCRIPT, 1, RATE_KEYS[kind], request_id, limit, RATE_WINDOW_S
        )
        return int(retry_after_s)


def _get_entry_key(request_id: str) -> str:
    return ENTRY_PREFIX + request_id
