"""The numbers that are never dialed. Entries do not expire."""

from typing import Any

from redis.asyncio import Redis

KEY = "offhook:do-not-call:1"  # The suffix is the format's version: a set of `get_address_key` values.


class DoNotCallList:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def add_address(self, address_key: str) -> None:
        await self._redis.sadd(KEY, address_key)

    async def remove_address(self, address_key: str) -> None:
        await self._redis.srem(KEY, address_key)

    async def has_address(self, address_key: str) -> bool:
        return bool(await self._redis.sismember(KEY, address_key))

    async def has_addresses(self, address_keys: list[str]) -> list[bool]:
        flags: Any = await self._redis.smismember(KEY, address_keys)
        return list(map(bool, flags))

    async def list_addresses(self) -> list[str]:
        members: Any = {member async for member in self._redis.sscan_iter(KEY, count=1000)}
        return sorted(member.decode() for member in members)
