"""The server side of a carrier's media WebSocket. A subclass supplies the message format."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import structlog
from aiohttp import WSCloseCode, WSMsgType, web

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.gateway.calls.session_config import CallInfo
from offhook.gateway.carriers.webhook.messages import MalformedMessageError, StreamMessage

log = structlog.get_logger()

MAX_MESSAGE_BYTES = 128 * 1024
MAX_LOGGED_ERRORS = 10
HEARTBEAT_S = 20  # A silent peer is pinged after this interval, and disconnected after 1.5 times this interval.
CHECKS_PER_HEARTBEAT = 8
START_TIMEOUT_S = 10
_DATA_TYPES = (WSMsgType.TEXT, WSMsgType.BINARY)

type SocketAction = SendAudio | SendMark | ClearAudio


class StreamStart(NamedTuple):
    is_mulaw: bool
    """Whether the audio is mono mu-law at 8 kHz."""
    call_id: str = ""
    token: str = ""
    """It and `call_id` are empty if the socket's URL had them."""
    call_info: CallInfo | None = None
    """Set if an authenticated socket starts a call that no webhook has announced."""


class MediaSocket(ABC):
    max_lead_s = math.inf
    """The most unplayed audio to send to a carrier whose playback queue is limited."""

    def __init__(self, protocols: Sequence[str] = ()) -> None:
        self.response = web.WebSocketResponse(
            compress=False, autoping=False, timeout=2, max_msg_size=MAX_MESSAGE_BYTES, protocols=protocols
        )
        self.closed = asyncio.Event()
        self.is_paused = False
        """Whether the carrier has asked for no more audio."""
        self._error_count = 0
        self._silent_check_count = 0

    @abstractmethod
    def parse_frame(self, data: str | bytes) -> StreamMessage:
        """Raise MalformedMessageError for a frame that must be skipped."""

    @abstractmethod
    def read_start(self, message: StreamMessage) -> StreamStart | None:
        """Return None unless `message` starts the stream."""

    @abstractmethod
    async def send_action(self, action: SocketAction) -> None:
        """Raise ConnectionError if the socket has closed."""

    async def wait_for_start(self) -> StreamStart | None:
        """Return None if the stream does not start within START_TIMEOUT_S."""
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                while message := await self.receive_message():
                    if start := self.read_start(message):
                        return start
        except TimeoutError:
            log.warning("stream never started")
        return None

    async def receive_message(self) -> StreamMessage | None:
        """Return the next valid message, or None once the socket has closed."""
        while True:
            frame = await self.response.receive()
            self._silent_check_count = 0
            if frame.type in _DATA_TYPES:
                try:
                    return self.parse_frame(frame.data)
                except MalformedMessageError as error:
                    self._error_count += 1
                    if self._error_count <= MAX_LOGGED_ERRORS:
                        log.warning("malformed message", cause=str(error))
            elif frame.type is WSMsgType.PING:
                with suppress(ConnectionError):  # The next `receive` reports a closed socket.
                    await self.response.pong(frame.data)
            elif frame.type is not WSMsgType.PONG:
                break
        if frame.type is WSMsgType.ERROR:
            log.warning("stream broke", cause=str(frame.data))
        return self.translate_close(frame.data) if frame.type is WSMsgType.CLOSE else None

    async def wait_for_heartbeat_timeout(self) -> None:
        """Ping a silent peer, and return if it stays silent. Another task must be calling `receive_message`.

        aiohttp's own heartbeat schedules a callback for every frame, and a call sends 50 frames a second.
        """
        check_interval_s = HEARTBEAT_S / CHECKS_PER_HEARTBEAT
        while self._silent_check_count < 1.5 * CHECKS_PER_HEARTBEAT:
            await asyncio.sleep(check_interval_s)
            self._silent_check_count += 1
            if self._silent_check_count == CHECKS_PER_HEARTBEAT:
                with suppress(ConnectionError, TimeoutError):
                    await asyncio.wait_for(self.response.ping(), check_interval_s)
        log.warning("stream broke", cause="The carrier did not answer a ping.")

    def translate_close(self, code: int) -> StreamMessage | None:
        """Return the message, if any, that the carrier's close frame stands for."""
        return None

    async def close(self, code: int = WSCloseCode.OK) -> None:
        try:
            await self.response.close(code=code, drain=False)
        finally:
            self.closed.set()
