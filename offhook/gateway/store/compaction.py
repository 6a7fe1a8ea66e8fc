"""Rewrites Redis's append-only file, which otherwise keeps the contents of deleted and expired keys."""

import asyncio
from contextlib import suppress

import structlog
from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError, ResponseError

log = structlog.get_logger()

REQUEST_KEY = "offhook:compaction:requests"
"""A counter that a script which deletes personal data increments. It is in the file, so it survives a crash."""
SCHEDULE_KEY = "offhook:compaction:schedule"
POLL_INTERVAL_S = 15.0  # Also the minimum time between a node's rewrites, each of which writes the whole data set.
PROGRESS_INTERVAL_S = 0.1
MAX_SCHEDULE_INTERVAL_S = 3600

_COMPLETE_SCRIPT = "if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end"


async def request_compaction(redis: Redis) -> None:
    await redis.incr(REQUEST_KEY)


class Compactor:
    """Rewrites on request, and on a schedule for expired keys. Any node may do either."""

    def __init__(self, redis: Redis, retention_s: float) -> None:
        self._redis = redis
        self._schedule_interval_s = min(retention_s / 100, MAX_SCHEDULE_INTERVAL_S)
        self._is_permitted = True

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            with suppress(RedisError):  # Fails while Redis is out of memory, when requests must still be served.
                if await self._redis.set(SCHEDULE_KEY, "", nx=True, px=max(1, round(1000 * self._schedule_interval_s))):
                    await request_compaction(self._redis)
            with suppress(RedisError):  # The heartbeat logs outages.
                await self._serve_request()

    async def _serve_request(self) -> None:
        if self._is_permitted and (request := await self._redis.get(REQUEST_KEY)) and await self._rewrite_file():
            await self._redis.eval(_COMPLETE_SCRIPT, 1, REQUEST_KEY, request)  # A later request stays pending.

    async def _rewrite_file(self) -> bool:
        """Return whether the file now lacks everything that was deleted before this call."""
        try:
            if not (await self._redis.info("persistence")).get("aof_enabled"):
                return True
            await self._redis.bgrewriteaof()  # Fails if a rewrite is in progress, which may predate the deletion.
        except ResponseError as error:
            if isinstance(error, NoPermissionError) or "unknown command" in str(error).lower():
                self._is_permitted = False
                log.warning("Redis forbids BGREWRITEAOF, so its own schedule removes deleted calls from its files")
            return False
        while True:
            await asyncio.sleep(PROGRESS_INTERVAL_S)
            info = await self._redis.info("persistence")
            if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]):
                return bool(info["aof_last_bgrewrite_status"] == "ok")
