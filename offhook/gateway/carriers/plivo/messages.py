"""The messages of Plivo's audio streaming. It has no message for a hang-up, and drops checkpoints on a clear."""

from typing import assert_never

import msgspec
from aiohttp import WSMsgType
from msgspec import Struct

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.carriers.webhook.media_socket import MediaSocket, SocketAction, StreamStart
from offhook.gateway.carriers.webhook.messages import (
    DtmfMessage,
    Mark,
    MarkMessage,
    MediaMessage,
    StreamMessage,
    decode_message,
)

CONTENT_TYPE = "audio/x-mulaw"


class _MediaFormat(Struct, rename="camel", frozen=True):
    encoding: str = CONTENT_TYPE
    sample_rate: int = SAMPLE_RATE


class _StreamDetails(Struct, rename="camel"):
    stream_id: str
    media_format: _MediaFormat = _MediaFormat()


class _StartMessage(StreamMessage, tag="start"):
    start: _StreamDetails


class _PlayedMessage(StreamMessage, tag="playedStream"):
    name: str


class _ClearedMessage(StreamMessage, tag="clearedAudio"):
    pass


_decoder: msgspec.json.Decoder[StreamMessage] = msgspec.json.Decoder(
    _StartMessage | MediaMessage | DtmfMessage | _PlayedMessage | _ClearedMessage, strict=False
)


class PlivoSocket(MediaSocket):
    max_lead_s = 10  # Plivo does not document the size of its playback queue.
    _stream_id = ""

    def parse_frame(self, data: str | bytes) -> StreamMessage:
        message = decode_message(_decoder, data)
        return MarkMessage(Mark(message.name)) if isinstance(message, _PlayedMessage) else message

    def read_start(self, message: StreamMessage) -> StreamStart | None:
        if not isinstance(message, _StartMessage):
            return None
        self._stream_id = message.start.stream_id
        return StreamStart(message.start.media_format == _MediaFormat())

    async def send_action(self, action: SocketAction) -> None:
        message: dict[str, object]
        match action:
            case SendAudio(mulaw):
                media = {"contentType": CONTENT_TYPE, "sampleRate": SAMPLE_RATE, "payload": mulaw}
                message = {"event": "playAudio", "media": media}
            case SendMark(name):
                message = {"event": "checkpoint", "streamId": self._stream_id, "name": name}
            case ClearAudio():
                message = {"event": "clearAudio", "streamId": self._stream_id}
            case _:
                assert_never(action)
        await self.response.send_frame(msgspec.json.encode(message), WSMsgType.TEXT)
