"""What a translated carrier keeps in Redis: the signatures that it has answered, and facts about outbound calls."""

import asyncio
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from aiohttp import web
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.carriers.webhook.request import Webhook

KEY_PREFIX = "offhook:carrier:1:"  # The number is the format's version.
FACTS_TTL_S = 30 * 3600  # A call can be queued for a day, and last for hours.
REDIS_TIMEOUT_S = 1  # These operations precede the webhook's own timeout.


class ReplayGuard:
    """Rejects a request that has been answered. A proxy resends an unanswered one when its node fails."""

    def __init__(self, redis: Redis, ttl_s: int) -> None:
        self._redis = redis
        self._ttl_s = ttl_s

    async def reject_replay(self, webhook: Webhook, signature: bytes, url_id: str = "") -> None:
        """Raise an HTTP error if any node has answered `signature`. Without Redis, no call is admitted anyway.

        With `url_id`, only an earlier request with the same `url_id` counts.
        """
        key = f"{KEY_PREFIX}signature:{hashlib.sha256(signature).hexdigest()[:32]}"
        with suppress(RedisError, TimeoutError):
            async with asyncio.timeout(REDIS_TIMEOUT_S):
                if await (self._redis.sismember(key, url_id) if url_id else self._redis.exists(key)):
                    raise web.HTTPConflict(text="This request has already been answered.")
            webhook.on_response = partial(self._save_signature, key, url_id)

    async def _save_signature(self, key: str, url_id: str) -> None:
        with suppress(RedisError, TimeoutError):
            async with asyncio.timeout(REDIS_TIMEOUT_S), self._redis.pipeline() as pipeline:
                pipeline.sadd(key, url_id)
                pipeline.expire(key, self._ttl_s)
                await pipeline.execute()


class OutboundFacts:
    """What the carrier has reported about an outbound call, whose id the gateway chose before dialing it."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def save_facts(self, call_id: str, facts: Mapping[str, str]) -> None:
        """Never raises: the carrier repeats the facts in later webhooks."""
        key = f"{KEY_PREFIX}call:{call_id}"
        with suppress(RedisError, TimeoutError):
            async with asyncio.timeout(REDIS_TIMEOUT_S), self._redis.pipeline() as pipeline:
                for name, value in facts.items():
                    pipeline.hset(key, name, value)
                pipeline.expire(key, FACTS_TTL_S)
                await pipeline.execute()

    async def get_fact(self, call_id: str, name: str) -> str | None:
        value = await self._redis.hget(f"{KEY_PREFIX}call:{call_id}", name)
        return value.decode() if isinstance(value, bytes) else value
