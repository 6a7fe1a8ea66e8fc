"""HTTP helpers for checks. They replace aiohttp's error messages, which quote URLs that may contain secrets."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from yarl import URL

from offhook.errors import OffhookError
from offhook.http_client import read_limited_body

TIMEOUT_S = 5
MAX_BODY_BYTES = 8 << 20  # An LLM router lists hundreds of models.


def get_origin(url: str | URL) -> str:
    return str(URL(url).origin())


@asynccontextmanager
async def open_probe_session(url: str | URL, fix: str) -> AsyncIterator[aiohttp.ClientSession]:
    """Raise OffhookError, with the cause and `fix`, if a request in the block gets no response."""
    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_S)) as http:
            yield http
    except aiohttp.ClientConnectorCertificateError as error:
        cause = f"has a certificate that is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
        raise OffhookError(f"{get_origin(url)} {cause}. Serve a public CA's, for this name, with its chain.") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise OffhookError(f"{get_origin(url)} {_describe_failure(error)}. {fix}") from error


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    """Return an empty body if the response exceeds MAX_BODY_BYTES."""
    with suppress(OffhookError):
        return await read_limited_body(response, MAX_BODY_BYTES)
    return b""


def _describe_failure(error: Exception) -> str:
    match error:
        case TimeoutError():
            return f"did not answer in {TIMEOUT_S} s"
        case aiohttp.ClientSSLError():
            return "does not speak TLS"
        case aiohttp.ClientConnectorDNSError():
            return "has a name that does not resolve"
        case aiohttp.ClientConnectorError(errno=int(number)):
            return f"cannot be reached ({os.strerror(number)})"
        case aiohttp.ClientConnectorError():
            return "cannot be reached"
        case aiohttp.WSServerHandshakeError():
            return f"answered a WebSocket upgrade with HTTP {error.status}"
    return f"returned no valid response ({type(error).__name__})"
