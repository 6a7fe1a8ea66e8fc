"""The messages of ConversationRelay."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.field_types import Digits, Instructions, Name, Speed

MAX_LOOPS = 1000
MAX_URL_CHARS = 8000
MAX_HANDOFF_CHARS = 100_000
LanguageTag = Annotated[str, Meta(max_length=35)]


class _Message(Struct, rename="camel", tag_field="type"):
    pass


class TextMessage(_Message, tag="text"):
    token: str
    last: bool | None = None
    lang: LanguageTag | None = None
    interruptible: bool | None = None
    preemptible: bool | None = None


class PlayMessage(_Message, tag="play"):
    source: Annotated[str, Meta(max_length=MAX_URL_CHARS)]
    loop: Annotated[int, Meta(ge=0, le=MAX_LOOPS)] = 1
    interruptible: bool | None = None
    preemptible: bool | None = None


class SendDigitsMessage(_Message, tag="sendDigits"):
    digits: Digits


class LanguageMessage(_Message, tag="language"):
    tts_language: LanguageTag | None = None
    transcription_language: LanguageTag | None = None

    def __post_init__(self) -> None:
        if not (self.tts_language or self.transcription_language):
            raise ValueError("Expected ttsLanguage or transcriptionLanguage")


class VoiceMessage(_Message, tag="voice"):
    """Offhook's extension to the protocol."""

    voice: Name | None = None
    instructions: Instructions | None = None
    speed: Speed | None = None


class EndMessage(_Message, tag="end"):
    handoff_data: Annotated[str, Meta(max_length=MAX_HANDOFF_CHARS)] | None = None


Message = TextMessage | PlayMessage | SendDigitsMessage | LanguageMessage | VoiceMessage | EndMessage
_decoder = msgspec.json.Decoder(Message)


def parse_message(text: str | bytes) -> Message:
    """Raise ValueError if `text` is not a valid message."""
    try:
        message: Message = _decoder.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)[:200]) from error
    return message


def build_setup_message(config: SessionConfig, app_parameters: dict[str, str]) -> dict[str, object]:
    info = config.call_info
    parameters = app_parameters | {f"SipHeader_{name}": value for name, value in info.sip_headers.items()}
    if config.dial_request:
        parameters |= config.dial_request.parameters
    if config.resume_reason:
        parameters["offhookResumed"] = config.resume_reason
    return {
        "type": "setup",
        "sessionId": config.session_id,
        "callSid": config.call_id,
        "accountSid": info.account_id or "",
        "parentCallSid": info.parent_call_id or "",
        "from": info.from_ or "",
        "to": info.to or "",
        "forwardedFrom": info.forwarded_from or "",
        "callerName": info.caller_name or "",
        "callType": "PSTN" if info.sip_call_id is None else "SIP",
        "direction": info.direction or "inbound",
        "callStatus": (info.status or "ringing").upper().replace("-", "_"),
        "customParameters": parameters,
    }
