"""Presents another carrier's media socket to a simulated call as Twilio's."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import aiohttp
import msgspec
from aiohttp import WSMsgType

from offhook.errors import OffhookError

Message = dict[str, Any]


class _Frame(NamedTuple):
    type: WSMsgType
    data: bytes


class TranslatingSocket(ABC):
    returns_cleared_marks = False

    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self.websocket = websocket
        self.stream_id = ""
        self._pending_marks: set[str] = set()

    @property
    def close_code(self) -> int | None:
        return self.websocket.close_code

    @abstractmethod
    def translate_to_carrier(self, message: Message) -> Message | bytes | None:
        """Return what the carrier would send in place of Twilio's `message`, if anything."""

    @abstractmethod
    def translate_from_gateway(self, message: Message | bytes) -> Message | None:
        """Return Twilio's equivalent of the gateway's `message`, or None if the carrier would reject it."""

    async def send_frame(self, data: bytes, _: WSMsgType) -> None:
        message = msgspec.json.decode(data)
        self.stream_id = message.get("streamSid", "")
        if message["event"] == "mark":
            if (name := message["mark"]["name"]) not in self._pending_marks:
                return
            self._pending_marks.remove(name)
        if isinstance(translated := self.translate_to_carrier(message), bytes):
            await self.websocket.send_bytes(translated)
        elif translated:
            await self.websocket.send_frame(msgspec.json.encode(translated), WSMsgType.TEXT)

    async def close(self) -> None:
        await self.websocket.close()

    async def __aiter__(self) -> AsyncIterator[_Frame]:
        async for frame in self.websocket:
            if frame.type is WSMsgType.ERROR:
                continue
            received = frame.data if frame.type is WSMsgType.BINARY else msgspec.json.decode(frame.data)
            if not (message := self.translate_from_gateway(received)):
                raise OffhookError(f"The carrier would reject this message: {received!r:.200}")
            if message["event"] == "mark":
                self._pending_marks.add(message["mark"]["name"])
            elif message["event"] == "clear" and not self.returns_cleared_marks:
                self._pending_marks.clear()
            yield _Frame(WSMsgType.TEXT, msgspec.json.encode(message | {"streamSid": self.stream_id}))
