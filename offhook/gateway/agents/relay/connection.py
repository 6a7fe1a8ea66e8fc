"""Opens the signed WebSocket to a relay app."""

import asyncio
from http import HTTPStatus

import aiohttp
from yarl import URL

from offhook.gateway.agents.base import AgentError
from offhook.gateway.signing import Signer, parse_exact_url
from offhook.http_client import describe_error

CONNECT_TIMEOUT_S = 5
RETRY_DELAYS_S = (0.25, 0.75)
HEARTBEAT_S = 20  # A silent app is pinged after this interval, and has half of it to answer.
MAX_MESSAGE_BYTES = 1024 * 1024
CONNECT_ERROR_PREFIX = "The agent could not be reached: "
_REJECTED_SIGNATURE_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


async def connect_to_app(http: aiohttp.ClientSession, signer: Signer, url: str) -> aiohttp.ClientWebSocketResponse:
    """Retry transient failures, and then raise AgentError with a message that starts with CONNECT_ERROR_PREFIX."""
    if not url.startswith(("ws://", "wss://")):
        raise AgentError(f"{CONNECT_ERROR_PREFIX}<ConversationRelay> needs a url that starts with wss://.")
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            for delay_s in RETRY_DELAYS_S:
                try:
                    return await open_signed_socket(http, signer, parse_exact_url(url))
                except aiohttp.ClientError as error:
                    if isinstance(error, aiohttp.WSServerHandshakeError) and error.status < 500:
                        raise
                await asyncio.sleep(delay_s)
            return await open_signed_socket(http, signer, parse_exact_url(url))
    except aiohttp.WSServerHandshakeError as error:  # Its message contains the URL, which may contain a token.
        raise AgentError(f"{CONNECT_ERROR_PREFIX}it refused the connection with HTTP {error.status}.") from error
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise AgentError(f"{CONNECT_ERROR_PREFIX}{describe_error(error)}.") from error


async def open_signed_socket(http: aiohttp.ClientSession, signer: Signer, url: URL) -> aiohttp.ClientWebSocketResponse:
    """Try each form of signature that apps are known to validate. They differ only if `url` has a query or escapes."""
    decoded_url = URL.build(scheme=url.scheme, authority=url.raw_authority, path=url.path, encoded=True)
    candidates = [
        signer.sign_websocket(url),
        signer.sign_request(url, {}),
        signer.sign_request(decoded_url, dict(url.query)),  # Twilio's framework validates the decoded path.
    ]
    *first_headers, last_headers = [headers for i, headers in enumerate(candidates) if headers not in candidates[:i]]

    async def open_socket(headers: dict[str, str]) -> aiohttp.ClientWebSocketResponse:
        timeout = aiohttp.ClientWSTimeout(ws_close=1)
        return await http.ws_connect(
            url, headers=headers, heartbeat=HEARTBEAT_S, max_msg_size=MAX_MESSAGE_BYTES, timeout=timeout
        )

    for headers in first_headers:
        try:
            return await open_socket(headers)
        except aiohttp.WSServerHandshakeError as error:
            if error.status not in _REJECTED_SIGNATURE_STATUSES:
                raise
    return await open_socket(last_headers)
