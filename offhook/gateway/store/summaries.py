"""The queue of calls that need a summary. It is in Redis, so it survives the death of a call's node."""

import time
from typing import Any

from redis.asyncio import Redis

KEY = "offhook:summaries:1"  # The suffix is the format's version: call ids, scored by the time at which they are due.

# The ZREMRANGEBYSCORE removes nothing. Redis rejects a script for lack of memory only at its first write.
_CLAIM_SCRIPT = """
redis.call('zremrangebyscore', KEYS[1], -1, -1)
local due = redis.call('zrangebyscore', KEYS[1], 0, ARGV[1], 'limit', 0, ARGV[3])
for _, id in ipairs(due) do redis.call('zadd', KEYS[1], ARGV[2], id) end
return due
"""


class SummaryQueue:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def schedule_call(self, call_id: str, delay_s: float) -> None:
        """Make the call due in `delay_s`, unless it is already due sooner."""
        await self._redis.zadd(KEY, {call_id: time.time() + delay_s}, lt=True)

    async def claim_calls(self, max_count: int, timeout_s: float) -> list[str]:
        """Return due calls. Each becomes due again after `timeout_s`, unless it is removed."""
        now = time.time()
        call_ids: Any = await self._redis.eval(_CLAIM_SCRIPT, 1, KEY, now, now + timeout_s, max_count)
        return [call_id.decode() for call_id in call_ids]

    async def remove_call(self, call_id: str) -> None:
        await self._redis.zrem(KEY, call_id)

    async def has_call(self, call_id: str) -> bool:
        return await self._redis.zscore(KEY, call_id) is not None
