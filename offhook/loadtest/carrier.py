"""A simulated Media Streams call: real-time audio in both directions, with marks and clears."""

import asyncio
import base64
import uuid
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Self

import aiohttp
import msgspec

from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, SILENCE
from offhook.errors import OffhookError
from offhook.loadtest.call import BaseCall, pop_frame
from offhook.loadtest.network import LOOPBACK, DelayLine, Network
from offhook.loadtest.options import CarrierName
from offhook.loadtest.simulators.registry import get_simulator_class
from offhook.loadtest.twilio_simulator import CallDeclinedError, MediaStream


class SimulatedCall(BaseCall):
    def __init__(
        self,
        http: aiohttp.ClientSession,
        gateway_url: str,
        secret: str,
        network: Network = LOOPBACK,
        carrier: CarrierName = "twilio",
    ) -> None:
        super().__init__()
        self.twilio = get_simulator_class(carrier)(http, gateway_url, secret, network)
        self.before_connect: Callable[[], Awaitable[None]] | None = None
        """Awaited before the first webhook."""
        self._uplink = DelayLine(network, self._write_message)
        self._downlink = DelayLine(network, self._handle_message)
        self._sequence_number = 0
        self._playout_buffer = bytearray()
        self._marks: deque[tuple[int, str]] = deque()  # Each is returned when `_played_bytes` reaches its offset.
        self._played_bytes = 0
        self._has_ended = False
        self._stream_closed = asyncio.Event()

    async def __aenter__(self) -> Self:
        if self.before_connect:
            await self.before_connect()
        if not (stream := await self.twilio.open_next_stream()):
            raise CallDeclinedError(f"The gateway declined the call: {self.say_text}")
        self._started_at = monotonic()
        await self._start_stream(stream)
        jobs = (self._exchange_frames(), self._follow_streams(), self._uplink.run(), self._downlink.run())
        self._tasks = [asyncio.create_task(job) for job in jobs]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._has_ended = True
        try:
            # Once its reader is cancelled, aiohttp closes without waiting, and the reset can overtake the stop.
            await self._write_message(self._encode_event("stop", callSid=self.id))
            await self.socket.close()
            if self.twilio.reports_hangup:
                await self.twilio.post_status("completed")
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        for task in self._tasks:
            if not task.cancelled():
                task.result()

    @property
    def id(self) -> str:
        return self.twilio.call_id_prefix + self.twilio.webhook_form["CallSid"]

    @property
    def say_text(self) -> str:
        """The text of every <Say> verb so far, such as the gateway's apology."""
        return " ".join(verb.text or "" for verb in self.twilio.executed_verbs if verb.tag == "Say")

    def describe_drop(self) -> str | None:
        if self.closed_s is not None and (self.say_text or self.socket.close_code != aiohttp.WSCloseCode.OK):
            return f"The gateway dropped the call. {self.say_text}".strip()
        return None

    async def send_dtmf(self, digit: str) -> None:
        await self._send_event("dtmf", track="inbound_track", digit=digit)

    async def _start_stream(self, stream: MediaStream) -> None:
        self._stream_sid = f"MZ{uuid.uuid4().hex}"
        details = {"streamSid": self._stream_sid, "callSid": self.id, "tracks": ["inbound"]}
        media_format = {"encoding": "audio/x-mulaw", "sampleRate": SAMPLE_RATE, "channels": 1}
        start = self._encode_event("start", **details, customParameters=stream.parameters, mediaFormat=media_format)
        self.socket = stream.socket
        await self._write_message(msgspec.json.encode({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        await self._uplink.send(start)

    async def _exchange_frames(self) -> None:
        while not self._has_ended:
            payload = await self._capture_frame()
            played_frame = pop_frame(self._playout_buffer)
            self.played_audio += played_frame.ljust(FRAME_BYTES, SILENCE)
            self._played_bytes += len(played_frame)
            self._update_playback(played_frame)
            chunk = len(self.sent_audio) // FRAME_BYTES
            timestamp = (len(self.sent_audio) - FRAME_BYTES) * 1000 // SAMPLE_RATE
            await self._send_event(
                "media", track="inbound", chunk=str(chunk), timestamp=str(timestamp), payload=payload
            )
            await self._return_marks(until=self._played_bytes)

    async def _follow_streams(self) -> None:
        while True:
            await self._read_stream()
            if self._has_ended:
                return None
            self._playout_buffer.clear()
            self._marks.clear()
            self._record_event("dropped")
            stream = None
            with suppress(aiohttp.ClientConnectionError):  # The gateway may have stopped.
                stream = await self.twilio.open_next_stream()
            if not stream:
                self._has_ended = True
                return self._record_close()
            await self._start_stream(stream)

    async def _read_stream(self) -> None:
        self._stream_closed.clear()
        async for frame in self.socket:
            if frame.type is not aiohttp.WSMsgType.ERROR:
                self.received_bytes += len(frame.data)
                try:
                    await self._downlink.send(msgspec.json.decode(frame.data) or {})
                except ValueError as error:
                    raise OffhookError(f"Twilio would reject a message: {error}") from error
        await self._downlink.send(None)
        await self._stream_closed.wait()

    async def _handle_message(self, message: Any) -> None:
        match message:
            case None:
                self._stream_closed.set()
            case {"event": "media", "streamSid": self._stream_sid, "media": {"payload": payload}}:
                self._playout_buffer += (audio := base64.b64decode(payload, validate=True))
                self._record_event("audio", len(audio) / SAMPLE_RATE)
            case {"event": "mark", "streamSid": self._stream_sid, "mark": {"name": name}}:
                self._marks.append((self._played_bytes + len(self._playout_buffer), name))
            case {"event": "clear", "streamSid": self._stream_sid}:
                self._record_event("clear")
                self._is_audible = False
                self._played_bytes += len(self._playout_buffer)
                self._playout_buffer.clear()
                await self._return_marks(until=self._played_bytes)  # Twilio returns cleared marks like played ones.
            case _:
                raise OffhookError(f"Twilio would reject this message: {message}")

    async def _return_marks(self, until: int) -> None:
        while self._marks and self._marks[0][0] <= until:
            await self._send_event("mark", name=self._marks.popleft()[1])

    async def _send_event(self, event: str, **body: Any) -> None:
        await self._uplink.send(self._encode_event(event, **body))

    def _encode_event(self, event: str, **body: Any) -> bytes:
        self._sequence_number += 1
        envelope = {
            "event": event,
            "sequenceNumber": str(self._sequence_number),
            "streamSid": self._stream_sid,
            event: body,
        }
        return msgspec.json.encode(envelope)

    async def _write_message(self, message: bytes) -> None:
        with suppress(ConnectionError):  # `_follow_streams` reports a closed socket.
            await self.socket.send_frame(message, aiohttp.WSMsgType.TEXT)
