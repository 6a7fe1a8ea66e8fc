"""A call's media sockets as one `MediaTransport`. Sending DTMF needs a new socket, which is hidden from the session."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from offhook.call.actions import ClearAudio, SendAudio, SendDtmf, ToCarrier
from offhook.call.events import DtmfReceived, EndReason, FromCarrier, HoldChanged, MarkReturned
from offhook.call.reply import DIGIT_DURATION_S
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.gateway.calls.next_step import MAX_ATTEMPTS
from offhook.gateway.carriers.base import MediaTransport
from offhook.gateway.carriers.webhook import messages
from offhook.gateway.carriers.webhook.media_socket import START_TIMEOUT_S, MediaSocket
from offhook.gateway.commands import StreamReconnect

MAX_UNSENT_MESSAGES = 1000
THROTTLE_INTERVAL_S = 0.1


class StreamTransport(MediaTransport):
    def __init__(
        self, socket: MediaSocket, stream_id: str, is_still_connected: Callable[[], Awaitable[bool]] | None = None
    ) -> None:
        """Twilio sends the same `stop` for a hang-up and for a redirect, which `is_still_connected` distinguishes."""
        self.socket = socket
        self.is_stopped = False
        self._is_still_connected = is_still_connected
        self._stream_id = stream_id
        self._unsent: deque[ToCarrier] = deque()
        self._has_unsent = asyncio.Event()
        self._socket_attached: asyncio.Event | None = None  # Not None while digits play between two sockets.
        self._digits = ""
        self._attempt_count = 0
        self._playback_ends_at = 0.0  # When the carrier will have played the audio that was sent.
        self._is_throttled = False

    def send(self, action: ToCarrier) -> None:
        if isinstance(action, ClearAudio):
            self._unsent.clear()
        self._unsent += messages.split_action(action)
        self._has_unsent.set()

    def get_reconnect(self, stream_id: str) -> StreamReconnect | None:
        is_current = stream_id in ("", self._stream_id)
        if not self._socket_attached:
            return None if is_current else StreamReconnect(is_complete=True)
        self._attempt_count += 1
        # Any other stream was offered after the digits were played, and reached the wrong node.
        return StreamReconnect(self._digits if is_current else "") if self._attempt_count <= 2 * MAX_ATTEMPTS else None

    def attach_socket(self, socket: MediaSocket, stream_id: str) -> bool:
        """Continue on `socket` and return True, or return False if no new socket is expected."""
        if not (attached := self._socket_attached):
            return False
        self.socket = socket
        self._stream_id = stream_id
        self._socket_attached = None
        attached.set()
        return True

    async def run(self, on_audio: Callable[[bytes], None], on_event: Callable[[FromCarrier], None]) -> EndReason:
        while isinstance(result := await self._run_socket(on_audio, on_event), SendDtmf):
            attached = asyncio.Event()
            self._socket_attached = attached
            self._digits = result.digits
            self._attempt_count = 0
            try:
                async with asyncio.timeout(DIGIT_DURATION_S * len(result.digits) + START_TIMEOUT_S):
                    await self.socket.close()
                    await attached.wait()
            except TimeoutError:
                return EndReason.CONNECTION_LOST
            finally:
                self._socket_attached = None
        if result is EndReason.CALLER_HUNG_UP and self._is_still_connected:
            self.is_stopped = True
            on_event(HoldChanged(True))  # Nothing more is heard.
            if await self._is_still_connected():
                return EndReason.REDIRECTED
        return result

    @property
    def _is_stalled(self) -> bool:
        """Whether the carrier has stopped reading the socket."""
        return len(self._unsent) >= MAX_UNSENT_MESSAGES and not self._is_throttled

    async def _run_socket(
        self, on_audio: Callable[[bytes], None], on_event: Callable[[FromCarrier], None]
    ) -> EndReason | SendDtmf:
        reader = asyncio.create_task(self._receive_messages(on_audio, on_event))
        writer = asyncio.create_task(self._send_messages())
        tasks: list[asyncio.Task[object]] = [
            reader,
            writer,
            asyncio.create_task(self.socket.wait_for_heartbeat_timeout()),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if reader.done():
                return reader.result()
            return writer.result() if writer.done() else EndReason.CONNECTION_LOST
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _receive_messages(
        self, on_audio: Callable[[bytes], None], on_event: Callable[[FromCarrier], None]
    ) -> EndReason:
        while not self._is_stalled and (message := await self.socket.receive_message()):
            if isinstance(message, messages.MediaMessage):
                on_audio(message.media.payload)
            elif isinstance(message, messages.MarkMessage):
                on_event(MarkReturned(message.mark.name))
            elif isinstance(message, messages.DtmfMessage):
                on_event(DtmfReceived(message.dtmf.digit))
            elif isinstance(message, messages.StopMessage):
                return EndReason.CALLER_HUNG_UP
        return EndReason.CONNECTION_LOST

    async def _send_messages(self) -> SendDtmf:
        """Send queued actions until the first `SendDtmf`, which the socket cannot carry, and return it."""
        while True:
            while self._unsent and self._admit_action(self._unsent[0]):
                if isinstance(action := self._unsent.popleft(), SendDtmf):
                    return action
                with suppress(ConnectionError):  # The receiving task reports a closed socket.
                    await self.socket.send_action(action)
            self._is_throttled = bool(self._unsent)
            self._has_unsent.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(THROTTLE_INTERVAL_S if self._is_throttled else None):
                    await self._has_unsent.wait()

    def _admit_action(self, action: ToCarrier) -> bool:
        """Return whether the carrier's playback queue has room for `action`, and account for it if so."""
        if isinstance(action, SendAudio):
            now = monotonic()
            if self.socket.is_paused or self._playback_ends_at - now > self.socket.max_lead_s:
                return False
            self._playback_ends_at = max(now, self._playback_ends_at) + len(action.mulaw) / SAMPLE_RATE
        elif isinstance(action, ClearAudio):
            self._playback_ends_at = 0
        return True
