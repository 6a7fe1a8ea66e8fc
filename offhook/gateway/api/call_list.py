"""Streams the response to GET /v1/calls, which can be far larger than a node should hold in memory."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgspec
from aiohttp import web

from offhook.call.actions import AgentTurn
from offhook.gateway.api.bodies import ListBody
from offhook.gateway.api.call_query import format_cursor
from offhook.gateway.api.streaming import send_chunks
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.store.search import CallPage
from offhook.tables import encode_csv

CHUNK_BYTES = 256 * 1024
CSV_HEADERS = {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": 'attachment; filename="calls.csv"'}
CSV_COLUMNS = (
    *("id", "status", "direction", "from", "to", "agent", "carrier", "started_at", "answered_at", "ended_at"),
    *("duration_s", "end_reason", "error", "transferred_to", "answered_by", "summary", "outcome", "parameters"),
    "transcript",
)


class Call(CallRecord, kw_only=True, frozen=True):
    """A call. A caller's turn has only `role`, `text`, `at_ms` and `keypress`."""

    turns: list[AgentTurn]  # type: ignore[assignment]  # CallRecord keeps each turn as it was stored.


class CallList(ListBody):
    data: list[Call]
    has_more: bool
    next: str | None
    unreadable: list[str] | msgspec.UnsetType = msgspec.UNSET


async def send_call_page(request: web.Request, page: CallPage, response_format: str) -> web.StreamResponse:
    is_csv = response_format == "csv"
    async with aclosing(_encode_csv(page) if is_csv else _encode_json(page)) as chunks:
        return await send_chunks(request, chunks, CSV_HEADERS if is_csv else {"Content-Type": "application/json"})


async def _encode_csv(page: CallPage) -> AsyncGenerator[bytes, None]:
    buffer = bytearray(codecs.BOM_UTF8 + encode_csv([CSV_COLUMNS]))
    async with aclosing(page.iter_records()) as records:
        async for record in records:
            buffer += encode_csv([_build_row(record)])
            if len(buffer) >= CHUNK_BYTES:
                yield bytes(buffer)
                buffer.clear()
    yield bytes(buffer)


def _build_row(record: CallRecord) -> list[str]:
    fields = msgspec.to_builtins(msgspec.structs.replace(record, turns=[], tool_calls=[]))
    fields["transcript"] = "\n".join(map(_format_turn, record.turns))
    for name in ("outcome", "parameters"):
        fields[name] = fields[name] and msgspec.json.encode(fields[name]).decode()
    if record.answered_at and record.ended_at:
        fields["duration_s"] = f"{max(0, (record.ended_at - record.answered_at).total_seconds()):.1f}"
    return [fields.get(name) or "" for name in CSV_COLUMNS]


def _format_turn(turn: dict[str, Any]) -> str:
    """A turn is one line, so that its text cannot pass for another speaker's."""
    text = "[keypress]" if turn.get("keypress") and not turn["text"] else " ".join(turn["text"].split())
    return f"{turn.get('author', turn['role'])}: {text}{' [interrupted]' if turn.get('interrupted') else ''}"


async def _encode_json(page: CallPage) -> AsyncGenerator[bytes, None]:
    buffer = bytearray(b'{"object":"list","data":[')
    separator = b""
    async with aclosing(page.iter_records()) as records:
        async for record in records:
            buffer += separator + msgspec.json.encode(record)
            separator = b","
            if len(buffer) >= CHUNK_BYTES:
                yield bytes(buffer)
                buffer.clear()
    cursor = page.next_cursor
    members: dict[str, object] = {"has_more": bool(cursor), "next": cursor and format_cursor(cursor)}
    if page.unreadable_ids:
        members["unreadable"] = page.unreadable_ids
    yield bytes(buffer) + b"]," + msgspec.json.encode(members).removeprefix(b"{")
