"""The connection to Redis."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ReadOnlyError, RedisError

from offhook.errors import OffhookError

REDIS_TIMEOUT_S = 2  # Twilio waits 15 s for a webhook, and the caller hears nothing meanwhile.
POOL_TIMEOUT_S = 6  # The pool is not FIFO, and many calls can lose their streams at once.
MAX_CONNECTIONS = 16  # Connecting blocks the event loop for milliseconds, and a burst of calls would open many.


@asynccontextmanager
async def connect_redis(url: str) -> AsyncIterator[Redis]:
    async with AsyncExitStack() as stack:
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=MAX_CONNECTIONS,
                timeout=POOL_TIMEOUT_S,
                socket_timeout=REDIS_TIMEOUT_S,
                socket_connect_timeout=REDIS_TIMEOUT_S,
                # A connection may predate a restart, or lead to a primary that has become a replica.
                retry=Retry(NoBackoff(), 1, (RedisConnectionError, ReadOnlyError)),
            )
            redis = await stack.enter_async_context(Redis.from_pool(pool))
            await redis.dbsize()
        except ValueError:  # The exception's message can contain the password.
            raise OffhookError("--redis-url is not a Redis URL. Percent-encode any symbols in a password.") from None
        except RedisError as error:
            raise OffhookError(f"Cannot use Redis: {error}") from error
        yield redis


async def reset_connections(redis: Redis) -> None:
    """Replace every connection. One to a former primary raises no error on a read or an undelivered publish."""
    await redis.connection_pool.update_active_connections_for_reconnect()
    await redis.connection_pool.disconnect(inuse_connections=False)
