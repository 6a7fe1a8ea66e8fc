"""The messages of Twilio's Media Streams."""

from typing import Annotated, assert_never

import msgspec
from aiohttp import WSMsgType
from msgspec import Meta, Struct

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.carriers.webhook.media_socket import MediaSocket, SocketAction, StreamStart
from offhook.gateway.carriers.webhook.messages import (
    ConnectedMessage,
    DtmfMessage,
    Mark,
    MarkMessage,
    Media,
    MediaMessage,
    StopMessage,
    StreamMessage,
    decode_message,
)

Sid = Annotated[str, Meta(pattern=r"\A[\w-]{1,64}\Z")]


class MediaFormat(Struct, rename="camel", frozen=True):
    encoding: str = "audio/x-mulaw"
    sample_rate: int = SAMPLE_RATE
    channels: int = 1


class StreamDetails(Struct, rename="camel"):
    stream_sid: Sid
    call_sid: Sid
    custom_parameters: dict[str, str] = {}
    media_format: MediaFormat = MediaFormat()


class StartMessage(StreamMessage, tag="start"):
    start: StreamDetails


Message = ConnectedMessage | StartMessage | MediaMessage | DtmfMessage | MarkMessage | StopMessage
_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def parse_message(text: str | bytes) -> Message:
    return decode_message(_decoder, text)


def serialize_action(action: SocketAction, stream_sid: str) -> bytes:
    """Encode only the documented fields, because Twilio rejects a message with any other."""

    def encode_message(event: str, **body: object) -> bytes:
        return msgspec.json.encode({"event": event, "streamSid": stream_sid, **body})

    match action:
        case SendAudio(mulaw):
            return encode_message("media", media=Media(mulaw))
        case SendMark(name):
            return encode_message("mark", mark=Mark(name))
        case ClearAudio():
            return encode_message("clear")
        case _:
            assert_never(action)


class TwilioSocket(MediaSocket):
    _stream_sid = ""

    def parse_frame(self, data: str | bytes) -> StreamMessage:
        return parse_message(data)

    def read_start(self, message: StreamMessage) -> StreamStart | None:
        if not isinstance(message, StartMessage):
            return None
        details = message.start
        self._stream_sid = details.stream_sid
        token = details.custom_parameters.get("token", "")
        return StreamStart(details.media_format == MediaFormat(), details.call_sid, token)

    async def send_action(self, action: SocketAction) -> None:
        await self.response.send_frame(serialize_action(action, self._stream_sid), WSMsgType.TEXT)
