"""The fields of `GET /v1/calls/{id}` that scenarios use."""

from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from offhook.client import GatewayClient
from offhook.errors import OffhookError

COLLECT_DIGITS = "collect_digits"
TRANSFER_CALL = "transfer_call"
END_CALL = "end_call"


class Turn(Struct, frozen=True, kw_only=True):
    role: str
    text: str = ""
    at_ms: int = 0
    author: str = "agent"
    heard: str = ""
    interrupted: bool = False
    keypress: bool = False
    first_audio_ms: int | None = None

    @property
    def is_reply(self) -> bool:
        return self.role == "agent"

    @property
    def is_pending(self) -> bool:
        """Whether this is a spoken reply that is queued or playing."""
        return self.is_reply and bool(self.text) and not (self.heard or self.interrupted or self.keypress)


class ToolCall(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    result: str | None = None
    is_error: bool = False
    at_ms: int = 0
    duration_ms: int | None = None

    @property
    def ended_at_ms(self) -> int:
        return self.at_ms + (self.duration_ms or 0)

    @property
    def is_waiting_for_keys(self) -> bool:
        return self.name == COLLECT_DIGITS and self.result is None


class CallRecord(Struct, frozen=True, kw_only=True):
    id: str = ""
    status: str = ""
    direction: str = "inbound"
    from_: str = field(default="", name="from")
    to: str = ""
    agent: str = "default"
    parameters: dict[str, str] = {}
    language: str | None = None
    end_reason: str | None = None
    error: str | None = None
    transferred_to: str | None = None
    turns: list[Turn] = []
    tool_calls: list[ToolCall] = []

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "busy") or self.end_reason == "connection_lost"

    def describe_end(self) -> str:
        return f"the call ended with {self.end_reason}" + (f": {self.error}" if self.error else "")

    def exclude_earlier(self, earlier: "CallRecord") -> "CallRecord":
        """Return this record without the turns that `earlier` has, and the tool calls that it has results for."""
        finished_ids = {tool_call.id for tool_call in earlier.tool_calls if tool_call.result is not None}
        tool_calls = [tool_call for tool_call in self.tool_calls if tool_call.id not in finished_ids]
        return msgspec.structs.replace(self, turns=self.turns[len(earlier.turns) :], tool_calls=tool_calls)


async def fetch_record(server: GatewayClient, call_id: str) -> CallRecord:
    try:
        return msgspec.convert(await server.send_request("GET", f"/v1/calls/{quote(call_id, safe='')}"), CallRecord)
    except msgspec.ValidationError as error:
        raise OffhookError(f"{server.url} returned an invalid record for the call {call_id}: {error}.") from error
