"""A client for OpenAI's streamed chat completions.

It does not use the `openai` package, which takes over 2 ms longer to the first token (docs/performance.md).
"""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple, Self

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError
from yarl import URL

from offhook.errors import OffhookError
from offhook.gateway.agents.llm.chunks import Chunk, parse_chunk
from offhook.gateway.agents.llm.messages import Message
from offhook.http_client import describe_error, read_limited_body

MAX_STREAM_BYTES = 4 * 2**20  # About 15,000 tokens, including reasoning.
MAX_ERROR_BYTES = 64 * 2**10
EOF_TIMEOUT_S = 0.1
TIMEOUT = aiohttp.ClientTimeout(connect=5)  # The consumer limits the wait for tokens.
_RESERVED_FIELDS = {"messages", "stream", "tools"}
_TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")  # OpenAI rejects these in a request without tools.
_PERMANENT_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
# Each server words an overflow differently, so any rejection of the request's body is treated as a possible one.
_REJECTED_BODY_STATUSES = (400, 413, 422)
_OVERFLOW_MESSAGE = re.compile(r"context[ _](length|size|window)|too (long|many tokens)|model.len", re.IGNORECASE)
_TOOLS_MESSAGE = re.compile("tool|function.call", re.IGNORECASE)


class ChatError(OffhookError):
    """A failed request. `server_message` is separate because it may quote the API key or the conversation."""

    def __init__(self, message: str, status: int | None = None, server_message: str = "") -> None:
        super().__init__(message)
        self.server_message = server_message
        self.status = status
        self.is_permanent = status in _PERMANENT_STATUSES
        self.is_overflow = bool(_OVERFLOW_MESSAGE.search(server_message))
        self.may_be_overflow = status in _REJECTED_BODY_STATUSES or self.is_overflow
        mentions_tools = bool(status and _TOOLS_MESSAGE.search(server_message))
        self.may_refuse_tools = (status in _REJECTED_BODY_STATUSES or mentions_tools) and not self.is_overflow


class ChatClient(NamedTuple):
    url: URL
    model: str | None
    api_key: str
    extra_fields: Mapping[str, object]

    @classmethod
    def from_base_url(cls, base_url: str, model: str | None, api_key: str, extra_json: str | None = None) -> Self:
        url = URL(base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        url = url.with_path(f"{path}/chat/completions", keep_query=True)
        return cls(url, model, api_key, _parse_extra_fields(extra_json or "{}"))

    async def stream_completion(
        self, http: aiohttp.ClientSession, messages: Sequence[Message], request_fields: Mapping[str, object]
    ) -> AsyncGenerator[Chunk, None]:
        """Send one request and yield its chunks as they arrive, or raise ChatError."""
        fields = {"messages": messages, "stream": True} | ({"model": self.model} if self.model else {})
        extra_fields = {
            name: value
            for name, value in self.extra_fields.items()
            if "tools" in request_fields or name not in _TOOL_FIELDS
        }
        body = msgspec.json.encode({**fields, **extra_fields, **request_fields})
        headers = {"Content-Type": "application/json"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        is_complete = False
        try:
            async with http.post(self.url, data=body, headers=headers, timeout=TIMEOUT) as response:
                if not response.ok:
                    raise ChatError(f"HTTP {response.status}", response.status, await _read_error_body(response))
                async for data in _read_events(response):
                    chunk = parse_chunk(data)
                    if chunk.error:
                        raise ChatError("it sent an error instead of a completion", server_message=chunk.error)
                    is_complete |= bool(chunk.finish_reason)
                    yield chunk
        except ChatError:
            raise
        except (OffhookError, aiohttp.ClientError, HttpProcessingError, TimeoutError, ValueError) as error:
            if not is_complete:
                raise ChatError(describe_error(error)) from error


def _parse_extra_fields(text: str) -> dict[str, object]:
    try:
        fields = msgspec.json.decode(text, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise OffhookError(f'--llm-extra must be a JSON object, such as {{"temperature": 0.2}}: {error}') from error
    if reserved := sorted(_RESERVED_FIELDS & fields.keys()):
        raise OffhookError(f"--llm-extra cannot set {' or '.join(reserved)}.")
    return fields


async def _read_error_body(response: aiohttp.ClientResponse) -> str:
    with suppress(OffhookError, aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(1):
            return (await read_limited_body(response, MAX_ERROR_BYTES)).decode(errors="replace")
    return ""


async def _read_events(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yield the data of each server-sent event, or the whole body if the server ignored `stream`."""
    whole_body = bytearray()
    async for line in response.content:
        if response.content.total_bytes > MAX_STREAM_BYTES:
            raise ChatError(f"its response is over {MAX_STREAM_BYTES >> 20} MiB")
        field, _, data = line.partition(b":")
        if field == b"error":  # llama.cpp
            yield b'{"error": %b}' % data
        elif field != b"data":
            whole_body += line
        elif data.strip() == b"[DONE]":
            with suppress(TimeoutError):  # The connection is reused only if the body is read to its end.
                await asyncio.wait_for(response.content.wait_eof(), EOF_TIMEOUT_S)
            return
        else:
            yield data
        await asyncio.sleep(0)  # Yield to the event loop, which reading buffered lines does not do.
    yield bytes(whole_body)
