"""The messages of chan_websocket in its JSON format. Audio is in binary frames."""

from collections.abc import Callable
from typing import Annotated, assert_never

import msgspec
from aiohttp import WSCloseCode, WSMsgType
from msgspec import Meta

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.gateway.carriers.webhook.media_socket import MediaSocket, SocketAction, StreamStart
from offhook.gateway.carriers.webhook.messages import (
    Digit,
    Dtmf,
    DtmfMessage,
    MalformedMessageError,
    Mark,
    MarkMessage,
    Media,
    MediaMessage,
    StopMessage,
    StreamMessage,
    decode_message,
    pad_to_frame,
)
from offhook.gateway.carriers.webhook.translation import CARRIER_ID


class StartMessage(StreamMessage, tag="MEDIA_START"):
    channel_id: Annotated[str, Meta(pattern=rf"(?a)\A{CARRIER_ID.pattern}\Z")]
    format: str = "ulaw"


class _DtmfEnd(StreamMessage, tag="DTMF_END"):
    digit: Digit


class _MarkProcessed(StreamMessage, tag="MEDIA_MARK_PROCESSED"):
    correlation_id: str


class _Xoff(StreamMessage, tag="MEDIA_XOFF"):
    pass


class _Xon(StreamMessage, tag="MEDIA_XON"):
    pass


class _Error(StreamMessage, tag="ERROR"):
    error_text: str = ""


_decoder: msgspec.json.Decoder[StreamMessage] = msgspec.json.Decoder(
    StartMessage | _DtmfEnd | _MarkProcessed | _Xoff | _Xon | _Error
)


class AsteriskSocket(MediaSocket):
    max_lead_s = 10  # Asterisk silently drops audio beyond 20 s, which a burst would pass before MEDIA_XOFF arrived.

    def __init__(self, identify_call: Callable[[StartMessage], StreamStart]) -> None:
        super().__init__(["media"])
        self._identify_call = identify_call

    def parse_frame(self, data: str | bytes) -> StreamMessage:
        if isinstance(data, bytes):
            return MediaMessage(Media(data))
        if data.startswith("MEDIA_START"):
            raise MalformedMessageError("Asterisk sends plain-text control messages. Add f(json) to the dial string.")
        match message := decode_message(_decoder, data):
            case _DtmfEnd(digit):
                return DtmfMessage(Dtmf(digit))
            case _MarkProcessed(name):
                return MarkMessage(Mark(name))
            case _Error(error_text):
                raise MalformedMessageError(f"Asterisk reports an error: {error_text}"[:200])
            case _Xoff() | _Xon():
                self.is_paused = isinstance(message, _Xoff)
        return message

    def read_start(self, message: StreamMessage) -> StreamStart | None:
        return self._identify_call(message) if isinstance(message, StartMessage) else None

    def translate_close(self, code: int) -> StreamMessage | None:
        """A hang-up only closes the socket. A proxy that shuts down uses another code."""
        return StopMessage() if code == WSCloseCode.OK else None

    async def send_action(self, action: SocketAction) -> None:
        match action:
            case SendAudio(mulaw):  # Asterisk discards a partial frame.
                await self.response.send_frame(pad_to_frame(mulaw), WSMsgType.BINARY)
            case SendMark(name):
                await self._send_command("MARK_MEDIA", correlation_id=name)
            case ClearAudio():
                self.is_paused = False  # The queue is now empty.
                await self._send_command("FLUSH_MEDIA")
            case _:
                assert_never(action)

    async def _send_command(self, command: str, **fields: str) -> None:
        await self.response.send_frame(msgspec.json.encode({"command": command, **fields}), WSMsgType.TEXT)
