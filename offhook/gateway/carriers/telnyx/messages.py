"""The messages of Telnyx's media streaming."""

from typing import assert_never

import msgspec
from aiohttp import WSMsgType
from msgspec import Struct

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.carriers.webhook.media_socket import MediaSocket, SocketAction, StreamStart
from offhook.gateway.carriers.webhook.messages import (
    ConnectedMessage,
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

MAX_HELD_FRAMES = 3  # After this many later frames, a missing one counts as lost.


class _MediaFormat(Struct, frozen=True):
    encoding: str = "PCMU"
    sample_rate: int = SAMPLE_RATE
    channels: int = 1


class _StreamDetails(Struct):
    media_format: _MediaFormat = _MediaFormat()


class _StartMessage(StreamMessage, tag="start"):
    start: _StreamDetails


class _NumberedMedia(Media):
    chunk: int = 0  # A string on the wire.


class _NumberedMediaMessage(MediaMessage, tag="media"):
    media: _NumberedMedia


class _ErrorMessage(StreamMessage, tag="error"):
    payload: object = None


_decoder: msgspec.json.Decoder[StreamMessage] = msgspec.json.Decoder(
    ConnectedMessage | _StartMessage | _NumberedMediaMessage | DtmfMessage | MarkMessage | StopMessage | _ErrorMessage,
    strict=False,
)


class TelnyxSocket(MediaSocket):
    def __init__(self) -> None:
        super().__init__()
        self._next_chunk = 0
        self._held_frames: dict[int, StreamMessage] = {}

    def parse_frame(self, data: str | bytes) -> StreamMessage:
        if isinstance(message := decode_message(_decoder, data), _ErrorMessage):
            raise MalformedMessageError(f"Telnyx reports an error: {message.payload}"[:200])
        return message

    def read_start(self, message: StreamMessage) -> StreamStart | None:
        return StreamStart(message.start.media_format == _MediaFormat()) if isinstance(message, _StartMessage) else None

    async def receive_message(self) -> StreamMessage | None:
        """Return audio in the order of its chunk numbers, which Telnyx does not guarantee."""
        while self._next_chunk not in self._held_frames:
            message = await super().receive_message()
            if not isinstance(message, _NumberedMediaMessage) or message.media.chunk < self._next_chunk:
                return message
            self._held_frames[message.media.chunk] = message
            if not self._next_chunk or len(self._held_frames) > MAX_HELD_FRAMES:
                self._next_chunk = min(self._held_frames)
        self._next_chunk += 1
        return self._held_frames.pop(self._next_chunk - 1)

    async def send_action(self, action: SocketAction) -> None:
        message: StreamMessage | dict[str, str]
        match action:
            case SendAudio(mulaw):
                message = MediaMessage(Media(pad_to_frame(mulaw)))
            case SendMark(name):
                message = MarkMessage(Mark(name))
            case ClearAudio():
                message = {"event": "clear"}
            case _:
                assert_never(action)
        await self.response.send_frame(msgspec.json.encode(message), WSMsgType.TEXT)
