"""Helpers for requests to external HTTP servers."""

import asyncio
from contextlib import suppress

import aiohttp

from offhook.errors import OffhookError

RETRY_DELAY_S = 0.25  # A caller is waiting, so the server's Retry-After would be too long.
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


async def retry_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Middleware that retries an idempotent POST. aiohttp retries no POST, even if its idle connection had closed."""
    with suppress(aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
        if (response := await send(request)).status not in _TRANSIENT_STATUSES:
            return response
        response.release()
        await asyncio.sleep(RETRY_DELAY_S)
    return await send(request)


async def read_limited_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Raise OffhookError if the decompressed body exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise OffhookError(f"its response is over {max_bytes >> 10:,} KiB")
    return bytes(body)


def describe_error(error: Exception) -> str:
    """Describe `error` without its URL, which may contain a secret and which most of aiohttp's messages quote."""
    if isinstance(error, TimeoutError):
        return "the request timed out"
    return str(error) if isinstance(error, OffhookError | aiohttp.ClientConnectorError) else type(error).__name__


def sanitize_line(text: str, max_chars: int = 300) -> str:
    """Reduce untrusted `text` to one printable line of at most `max_chars` characters, for a terminal or a log."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:max_chars]
