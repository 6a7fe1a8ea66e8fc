"""The messages that a media socket yields. They have the JSON shapes of Twilio's, which other carriers share."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from offhook.call.actions import SendAudio, ToCarrier
from offhook.codecs.mulaw import FRAME_BYTES, SILENCE

MAX_PAYLOAD_BYTES = 4000  # Half a second of audio. Not even a clear can overtake a message that has been sent.
Digit = Annotated[str, Meta(pattern=r"\A[0-9A-D*#]\Z")]


class MalformedMessageError(Exception):
    pass


class Media(Struct):
    payload: bytes  # Base64 on the wire.


class Dtmf(Struct):
    digit: Digit


class Mark(Struct):
    name: str


class StreamMessage(Struct, tag_field="event"):
    pass


class ConnectedMessage(StreamMessage, tag="connected"):
    pass


class MediaMessage(StreamMessage, tag="media"):
    media: Media


class DtmfMessage(StreamMessage, tag="dtmf"):
    dtmf: Dtmf


class MarkMessage(StreamMessage, tag="mark"):
    mark: Mark


class StopMessage(StreamMessage, tag="stop"):
    pass


def decode_message[T](decoder: "msgspec.json.Decoder[T]", text: str | bytes) -> T:
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedMessageError(str(error)[:120]) from error


def split_action(action: ToCarrier) -> list[ToCarrier]:
    """Split `action` into actions that each fit in one message."""
    if not isinstance(action, SendAudio):
        return [action]
    return [
        SendAudio(action.mulaw[offset : offset + MAX_PAYLOAD_BYTES])
        for offset in range(0, len(action.mulaw), MAX_PAYLOAD_BYTES)
    ]


def pad_to_frame(mulaw: bytes) -> bytes:
    return mulaw + SILENCE * (-len(mulaw) % FRAME_BYTES)
