"""Sends a response that can be far larger than a node should hold in memory."""

from collections.abc import AsyncIterator, Mapping

import structlog
from aiohttp import web
from redis.exceptions import RedisError

from offhook.errors import OffhookError

log = structlog.get_logger()


async def send_chunks(
    request: web.Request, chunks: AsyncIterator[bytes], headers: Mapping[str, str]
) -> web.StreamResponse:
    """An error before the first chunk is raised. A later one aborts the connection, so no partial body looks whole."""
    response = web.StreamResponse(headers=headers)
    first_chunk = await anext(chunks)
    await response.prepare(request)
    if request.method == "HEAD":  # aiohttp would send a stream's body even so.
        return response
    await response.write(first_chunk)
    try:
        async for chunk in chunks:
            await response.write(chunk)
    except (RedisError, OffhookError) as error:
        log.warning("response aborted", cause=str(error))
        if request.transport:
            request.transport.abort()
    return response
