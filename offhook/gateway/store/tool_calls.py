"""Writes a call's tool requests and results, including a result that arrives after the call has left this node."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.json import decode
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.calls.state import LEASE_S, ToolCall
from offhook.gateway.store.calls import RETRY_DELAY_S, CallStore
from offhook.gateway.store.schema import encode_tool_call, get_call_key, get_tool_result_field

COMMIT_TIMEOUT_S = 1.0
POLL_INTERVAL_S = 0.1


class ToolCallJournal:
    def __init__(self, redis: Redis, store: CallStore, has_peers: Callable[[], bool]) -> None:
        self._redis = redis
        self._store = store
        self._has_peers = has_peers

    def save_request(self, call_id: str, tool_call: ToolCall) -> None:
        self._store.save_fields(call_id, encode_tool_call(tool_call))

    async def commit_request(self, call_id: str, tool_call: ToolCall) -> bool:
        """Save the request, and return False if another node could resume the call without seeing it."""
        if not self._store.save_fields(call_id, encode_tool_call(tool_call)):
            return False
        is_written = await self._store.flush(COMMIT_TIMEOUT_S)
        return self._store.is_owner(call_id) and (is_written or not self._has_peers())

    async def save_result(self, call_id: str, tool_call: ToolCall) -> None:
        fields = encode_tool_call(tool_call)
        self._store.save_fields(call_id, fields)
        # The write above is refused if another node has taken the call, and this node may not know that yet.
        deadline = time.monotonic() + LEASE_S
        while time.monotonic() < deadline:
            with suppress(RedisError):
                return await self._store.set_fields(call_id, fields)
            await asyncio.sleep(RETRY_DELAY_S)
        return None

    async def wait_for_result(self, call_id: str, tool_call_id: str, timeout_s: float) -> ToolCall | None:
        """Return the result that the call's former owner writes within `timeout_s`, or None."""
        deadline = time.monotonic() + timeout_s + COMMIT_TIMEOUT_S
        while True:
            with suppress(RedisError):
                if data := await self._redis.hget(get_call_key(call_id), get_tool_result_field(tool_call_id)):
                    return decode(data, type=ToolCall)
            if time.monotonic() >= deadline:
                return None
            await asyncio.sleep(POLL_INTERVAL_S)
