"""WS /v1/audio/speech/ws: streaming text in and audio out, one utterance at a time."""

import asyncio
from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import convert_fields, parse_object, reject_unknown_names
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.speech.options import MAX_JSON_BYTES, MAX_TEXT_CHARS, SpeechOptions
from offhook.gateway.api.speech.utterance import SEND_TIMEOUT_S, Utterance, UtteranceManager
from offhook.gateway.engine_handle import EngineHandle
from offhook.synthesis import Voice

MAX_UTTERANCES = 64
VOICE_FIELDS = ("voice", "language", "instructions", "speed")


class _TextMessage(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""
    last: bool = False


@dataclass
class _QueuedUtterance:
    number: int
    utterance: Utterance
    char_count: int = 0


async def serve_socket(
    engine: EngineHandle, utterances: UtteranceManager, request: web.Request
) -> web.WebSocketResponse:
    engine.require_ready()
    socket = web.WebSocketResponse(compress=False, heartbeat=2 * SEND_TIMEOUT_S, timeout=2, max_msg_size=MAX_JSON_BYTES)
    if not socket.can_prepare(request):
        raise ApiError(400, "upgrade_required", "This route is a WebSocket. A proxy must pass its Upgrade header on.")
    await socket.prepare(request)
    try:
        await _SpeechConnection(engine, utterances, socket).run()
    except* ConnectionError:
        if request.transport:
            request.transport.abort()
    return socket


class _SpeechConnection:
    """Each utterance gets one final message, in order: done, cancelled or error."""

    def __init__(self, engine: EngineHandle, utterances: UtteranceManager, socket: web.WebSocketResponse) -> None:
        self._engine = engine
        self._utterances = utterances
        self._socket = socket
        self._options = SpeechOptions()
        self._numbers = count(1)
        self._queue: deque[_QueuedUtterance] = deque()  # The first is streaming, and the others are paused.
        self._open_entry: _QueuedUtterance | None = None  # The utterance that receives further text.
        self._tasks = asyncio.TaskGroup()
        self._stream_task: asyncio.Task[None] | None = None

    async def run(self) -> None:
        async with self._tasks:
            try:
                async for frame in self._socket:
                    if frame.type is not WSMsgType.ERROR:
                        await self._handle_message(frame.data)
                    await asyncio.sleep(0)  # Yield to the event loop, which reading buffered messages does not do.
            finally:
                self._drop_all()

    async def _handle_message(self, json: str | bytes) -> None:
        try:
            fields = parse_object(json)
            match fields.pop("type", None):
                case "text":
                    self._write_text(convert_fields(fields, _TextMessage))
                case "options":
                    await self._set_options(convert_fields(fields, SpeechOptions))
                case "voice":
                    await self._change_voice(fields)
                case "flush":
                    self._flush_text()
                case "cancel":
                    await self._cancel_all()
                case _:
                    raise InvalidFieldError("type", "type must be one of text, options, voice, flush, cancel.")
        except ConnectionError:
            raise
        except Exception as cause:
            error = ApiError.from_exception(cause)
            is_fatal = error.status != 400  # Continuing would synthesize a text with a part missing.
            if is_fatal:
                await self._cancel_all()
            await self._send_json("error", **error.body)
            if is_fatal:
                await self._socket.close(code=WSCloseCode.POLICY_VIOLATION, drain=False)

    async def _set_options(self, options: SpeechOptions) -> Voice:
        options.build_encoding()  # Validates sample_rate.
        voices = self._engine.require_ready().voices
        voice = await voices.load_voice(options.build_voice(self._engine))
        self._options = options
        return voice

    async def _change_voice(self, fields: dict[str, Any]) -> None:
        reject_unknown_names("field", fields, VOICE_FIELDS)
        voice = await self._set_options(convert_fields(msgspec.to_builtins(self._options) | fields, SpeechOptions))
        if self._open_entry:
            self._open_entry.utterance.change_voice(voice)

    def _write_text(self, message: _TextMessage) -> None:
        if sum(entry.char_count for entry in self._queue) + len(message.text) > MAX_TEXT_CHARS:
            raise ApiError(413, "too_much_text", f"At most {MAX_TEXT_CHARS:,} characters may be pending.", "text")
        entry = self._open_entry or self._enqueue_utterance()
        entry.char_count += len(message.text)
        self._open_entry = None if message.last else entry
        entry.utterance.text.write(message.text, last=message.last)

    def _enqueue_utterance(self) -> _QueuedUtterance:
        if len(self._queue) >= MAX_UTTERANCES:
            raise ApiError(413, "too_much_text", f"At most {MAX_UTTERANCES} utterances may be pending.", "text")
        utterance = self._utterances.create_utterance(self._options)
        if self._queue:
            utterance.stream.pause()
        else:
            self._stream_task = self._tasks.create_task(self._stream_queue())
        self._queue.append(_QueuedUtterance(next(self._numbers), utterance))
        return self._queue[-1]

    def _flush_text(self) -> None:
        if self._open_entry:
            self._open_entry.utterance.text.flush()

    async def _stream_queue(self) -> None:
        while True:
            entry = self._queue[0]
            message_type, details = await self._stream_utterance(entry)
            self._queue.popleft().utterance.close()
            is_last = not self._queue  # If so, an utterance that arrives during the send below starts its own task.
            await self._send_json(message_type, utterance=entry.number, **details)
            if is_last:
                return
            self._queue[0].utterance.stream.resume(buffered_s=0)

    async def _stream_utterance(self, entry: _QueuedUtterance) -> tuple[str, dict[str, Any]]:
        encoding = entry.utterance.encoding
        audio = {"format": encoding.format, "sample_rate": encoding.sample_rate, "channels": encoding.channels}
        await self._send_json("started", utterance=entry.number, **audio)
        try:
            await entry.utterance.stream_audio(partial(self._send_frame, WSMsgType.BINARY))
        except ConnectionError:
            raise
        except Exception as error:
            return "error", ApiError.from_exception(error).body
        return "done", {}

    async def _cancel_all(self) -> None:
        for number in self._drop_all():
            await self._send_json("cancelled", utterance=number)

    def _drop_all(self) -> list[int]:
        if self._stream_task:
            self._stream_task.cancel()
        dropped = self._queue
        self._queue = deque()
        self._open_entry = None
        for entry in dropped:
            entry.utterance.close()
        return [entry.number for entry in dropped]

    async def _send_json(self, message_type: str, **fields: object) -> None:
        await self._send_frame(WSMsgType.TEXT, msgspec.json.encode({"type": message_type, **fields}))

    async def _send_frame(self, message_type: WSMsgType, data: bytes) -> None:
        # All sends on a socket wait on one drain future, so cancelling one would cancel the later ones.
        await asyncio.shield(self._socket.send_frame(data, message_type))
