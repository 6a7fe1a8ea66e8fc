"""POST /v1/audio/speech."""

import asyncio
from contextlib import closing
from typing import Literal

import msgspec
import structlog
from aiohttp import web

from offhook.codecs.formats import Encoding, FormatName
from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import convert_fields, parse_object
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.speech.options import MAX_JSON_BYTES, MAX_TEXT_CHARS, SpeechOptions
from offhook.gateway.api.speech.utterance import SEND_TIMEOUT_S, UtteranceManager
from offhook.gateway.engine_handle import EngineHandle

log = structlog.get_logger()

CONTENT_TYPES: dict[FormatName, str] = {
    "pcm": "audio/pcm",
    "mulaw": "audio/pcmu",
    "wav": "audio/wav",
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "flac": "audio/flac",
    "aac": "audio/aac",
}
TEXT_LIMIT_MESSAGE = f"input may have at most {MAX_TEXT_CHARS:,} characters."


class SpeechRequest(SpeechOptions, kw_only=True):
    input: str
    response_format: FormatName = "mp3"
    stream: bool = True  # Accepted for compatibility: responses always stream.
    stream_format: Literal["audio", "sse"] = "audio"


async def post_speech(engine: EngineHandle, utterances: UtteranceManager, request: web.Request) -> web.StreamResponse:
    body = await _read_request(request)
    voices = engine.require_ready().voices
    await voices.load_voice(body.build_voice(engine))
    as_events = body.stream_format == "sse"
    with closing(utterances.create_utterance(body)) as utterance:
        response = web.StreamResponse(headers=_build_headers(utterance.encoding, as_events=as_events))

        async def send_audio(audio: bytes) -> None:
            await response.prepare(request)  # Deferred until now, so that an error can still set the status.
            await response.write(_encode_event("speech.audio.delta", audio=audio) if as_events else audio)

        utterance.text.write(body.input, last=True)
        try:
            await utterance.stream_audio(send_audio)
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await response.write_eof(_encode_event("speech.audio.done") if as_events else b"")
        except Exception as error:
            if not isinstance(error, ConnectionError | TimeoutError):
                if not response.prepared:
                    raise
                log.error("speech failed", cause=str(error))
            if request.transport:
                request.transport.abort()  # A normal close would make truncated audio look complete.
    return response


async def _read_request(request: web.Request) -> SpeechRequest:
    try:
        data = await request.clone(client_max_size=MAX_JSON_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(413, "request_too_large", f"The request is too large. {TEXT_LIMIT_MESSAGE}", "input") from None
    body = convert_fields(parse_object(data), SpeechRequest)
    if len(body.input) > MAX_TEXT_CHARS:
        raise InvalidFieldError("input", TEXT_LIMIT_MESSAGE)
    if not body.input.strip():
        raise InvalidFieldError("input", "input is empty.")
    return body


def _build_headers(encoding: Encoding, *, as_events: bool) -> dict[str, str]:
    return {
        "Content-Type": "text/event-stream" if as_events else CONTENT_TYPES[encoding.format],
        "X-Sample-Rate": str(encoding.sample_rate),
        "X-Channels": str(encoding.channels),
        "X-Accel-Buffering": "no",  # Otherwise nginx would buffer the first audio.
    }


def _encode_event(event_type: str, **fields: bytes) -> bytes:
    return b"data: " + msgspec.json.encode({"type": event_type, **fields}) + b"\n\n"
