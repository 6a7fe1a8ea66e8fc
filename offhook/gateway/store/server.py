"""Checks that a Redis server can store calls, and describes its errors."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import structlog
from redis.asyncio import Redis
from redis.exceptions import (
    AuthenticationError,
    BusyLoadingError,
    ClusterError,
    MovedError,
    NoPermissionError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisError,
    ResponseError,
)

from offhook.errors import OffhookError
from offhook.gateway.store.schema import CALL_PREFIX, DUE_KEY, INDEX_KEY

log = structlog.get_logger()

MIN_VERSION = (6, 2)
MONITOR_INTERVAL_S = 60
_SHARDED = (
    "Redis shards its keys, as Redis Cluster does, and Offhook's scripts span hash slots. "
    "Point --redis-url at a single primary with clustering off."
)
# Like the script that writes a call, this spans the call's key and both indexes.
_PROBE_SCRIPT = """
redis.call('hset', KEYS[1], 'probe', 1)
redis.call('del', KEYS[1])
return redis.call('zcard', KEYS[2]) + redis.call('zcard', KEYS[3])
"""


async def verify_server(redis: Redis) -> None:
    """Raise OffhookError if the server's configuration would fail or lose calls.

    A temporary failure, such as a full disk, is not an error: the node must start so that records can be deleted.
    """
    try:
        if problems := list(find_configuration_problems(await redis.info())):  # Managed servers forbid CONFIG.
            raise OffhookError(" ".join(problems))
    except ResponseError as error:
        log.warning("cannot check that Redis's maxmemory-policy is noeviction", cause=str(error))
    except RedisError as error:
        raise OffhookError(f"Cannot use Redis: {error}") from error
    try:
        await probe_write(redis)
    except ResponseError as error:
        if not _describe_temporary_refusal(error):
            raise OffhookError(describe_redis_error(error)) from error
    except RedisError as error:
        raise OffhookError(f"Cannot use Redis: {error}") from error


async def monitor_configuration(redis: Redis) -> None:
    """Log a change that `verify_server` would refuse. Calls continue, because refusing them would lose more."""
    while True:
        await asyncio.sleep(MONITOR_INTERVAL_S)
        with suppress(RedisError):  # The heartbeat logs outages.
            for problem in find_configuration_problems(await redis.info()):
                log.error("Redis is misconfigured", cause=problem)


async def probe_write(redis: Redis) -> None:
    """Write a key and delete it, or raise RedisError."""
    await redis.eval(_PROBE_SCRIPT, 3, f"{CALL_PREFIX}:probe", INDEX_KEY, DUE_KEY)


def find_configuration_problems(info: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence with the cause and the fix for each problem in the response to INFO."""
    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < MIN_VERSION:
        yield f"Redis {version} is too old. Use {MIN_VERSION[0]}.{MIN_VERSION[1]} or later."
    if info.get("cluster_enabled"):
        yield _SHARDED
    if info.get("role") == "slave":
        yield "Redis is a replica. Point --redis-url at the primary."
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        yield f"At a memory limit, {policy} deletes call records. Set Redis's maxmemory-policy to noeviction."


def describe_redis_error(error: RedisError) -> str:
    """Return a sentence that states the cause. It has no address or key, so an unauthenticated route may return it."""
    if cause := _describe_temporary_refusal(error):
        return cause
    if isinstance(error, ClusterError | MovedError) or "slot" in str(error).lower():
        return _SHARDED
    if isinstance(error, AuthenticationError):
        return "Redis rejects the password in --redis-url."
    if isinstance(error, NoPermissionError) or "can't run this command" in str(error) or "ACL" in str(error):
        return "The Redis user in --redis-url lacks a permission. Allow it EVAL and writes to the keys offhook:*."
    if isinstance(error, ResponseError):
        return f"Redis rejects a command: {str(error).partition(',')[0][:80].rstrip('.')}."
    return "Redis is not answering."


def _describe_temporary_refusal(error: RedisError) -> str | None:
    """Match the text too, because Redis 6 reports every error inside a script as a generic ERR."""
    text = str(error)
    if isinstance(error, OutOfMemoryError) or "OOM " in text:
        return "Redis is out of memory. Delete records, lower --keep-days, or raise its maxmemory."
    if "MISCONF" in text:
        return "Redis refuses writes because it cannot write to its disk, which may be full."
    if isinstance(error, ReadOnlyError) or "READONLY" in text:
        return "Redis is a read-only replica, as during a failover."
    if "NOREPLICAS" in text:
        return "Redis refuses writes because it has fewer replicas than min-replicas-to-write."
    if isinstance(error, BusyLoadingError):
        return "Redis is loading its data."
    if text.startswith("BUSY"):
        return "Redis is blocked by a long script."
    return None
