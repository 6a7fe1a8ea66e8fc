"""One request to a tool, from its start to its result."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from offhook.call.events import FromAgent
from offhook.gateway.agents.tools.base import JsonObject, ToolRequest
from offhook.gateway.calls.state import ToolCall

MAX_ARGUMENTS_CHARS = 16_000


class Invocation:
    def __init__(self, tool_call: ToolCall, extra_content: object = None) -> None:
        self.tool_call = tool_call
        """The entry of the call's record. It is replaced when the result arrives."""
        self.extra_content = extra_content
        self.has_valid_json = True
        self.is_done = asyncio.Event()
        if tool_call.result is not None:
            self.is_done.set()

    @classmethod
    def from_request(cls, request: ToolRequest, sequence_number: int, at_ms: int) -> Self:
        arguments = _parse_arguments(request.arguments_json)
        # Mistral requires an id of nine letters and digits. The random part differs between a call's nodes.
        tool_call_id = f"{sequence_number % 10_000:04}{secrets.token_hex(3)[:5]}"
        tool_call = ToolCall(id=tool_call_id, name=request.name[:64], arguments=arguments or {}, at_ms=at_ms)
        invocation = cls(tool_call, request.extra_content)
        invocation.has_valid_json = arguments is not None
        return invocation

    @property
    def name(self) -> str:
        return self.tool_call.name

    @property
    def request_key(self) -> bytes:
        """Equal for two requests with the same name and arguments."""
        return msgspec.json.encode([self.name, self.tool_call.arguments], order="sorted")

    def complete(self, result: str, duration_ms: int | None = None, *, is_error: bool = False) -> None:
        changes = {"result": result, "duration_ms": duration_ms, "is_error": is_error}
        self.tool_call = msgspec.structs.replace(self.tool_call, **changes)
        self.is_done.set()


async def wait_for_results(invocations: Sequence[Invocation]) -> list[FromAgent]:
    """Wait for requests that an earlier session started, which cause no events."""
    for invocation in invocations:
        await invocation.is_done.wait()
    return []


def _parse_arguments(text: str) -> JsonObject | None:
    if len(text) > MAX_ARGUMENTS_CHARS:
        return None
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any] | None) or {}
    except (msgspec.DecodeError, RecursionError):
        return None
