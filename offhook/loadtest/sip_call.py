"""A simulated direct SIP call. RTP has no marks or clears, so playback is inferred from the received audio."""

import asyncio
import socket
import uuid
from contextlib import AsyncExitStack, suppress
from time import monotonic
from typing import Self

from yarl import URL

from offhook.client import GatewayClient
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, SILENCE
from offhook.errors import OffhookError
from offhook.loadtest.call import FRAME_S, BaseCall, TimelineEvent
from offhook.loadtest.simulators.sip_phone import SipPhone
from offhook.loadtest.twilio_simulator import CallDeclinedError

MAX_PAUSE_S = 0.6
"""Digital silence that lasts longer is the end of playback. It exceeds the metrics' STALE_WINDOW_S."""


class SipCall(BaseCall):
    def __init__(self, server: GatewayClient, port: int) -> None:
        """`port` is the UDP port of the gateway's --sip-listen."""
        super().__init__()
        self._server = server
        self._port = port
        self._id = ""
        self._is_answered = self._is_talking_over = False
        self._sound_end_s = 0.0

    @property
    def id(self) -> str:
        """Empty until the call has ended, and if the gateway has no record of it."""
        return self._id

    async def __aenter__(self) -> Self:
        local_host, gateway_host = await asyncio.to_thread(_resolve_hosts, URL(self._server.url).host or "", self._port)
        address = f"{gateway_host}:{self._port}"
        async with AsyncExitStack() as stack:
            phone = SipPhone(local_host, self._handle_audio, user=uuid.uuid4().hex)
            self._phone = await stack.enter_async_context(phone)
            stack.push_async_callback(self._fetch_id)
            phone.create_dialog(address, "agent")
            try:
                status = await phone.send_invite()
            except TimeoutError:
                raise CallDeclinedError(
                    f"No SIP response came from {address}. Check --sip-port, and the gateway's --sip-listen."
                ) from None
            if status != 200:
                raise CallDeclinedError(f"The gateway declined the call from {local_host} with SIP status {status}.")
            self._started_at = monotonic()
            self._is_answered = True
            stack.push_async_callback(self._hang_up)
            stack.callback(asyncio.create_task(self._send_frames()).cancel)
            self._exit_stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    async def _hang_up(self) -> None:
        self._is_answered = False
        if not self._phone.received_bye:
            await self._phone.hang_up()

    async def _fetch_id(self) -> None:
        """SIP does not carry the gateway's id for the call, so its record is found by the caller's unique URI."""
        query = {"from": self._phone.uri, "limit": "1", "turns": "false"}
        with suppress(OffhookError, LookupError, TypeError):
            self._id = (await self._server.send_request("GET", "/v1/calls", params=query))["data"][0]["id"]

    async def _send_frames(self) -> None:
        """Run until the gateway hangs up, or requests a transfer."""
        phone = self._phone
        while not (phone.received_bye or any(message.line.startswith("REFER") for message in phone.messages)):
            phone.send_frame(await self._capture_frame())
            if self.is_playing and self.now > self._sound_end_s + MAX_PAUSE_S:
                if self._is_talking_over:  # No event has been recorded since `_sound_end_s`.
                    self.timeline.append(TimelineEvent(self._sound_end_s, "clear"))
                self._update_playback(b"")
        self._is_answered = False
        self._record_close()

    def _handle_audio(self, frame: bytes) -> None:
        if not self._is_answered:
            return
        self.received_bytes += len(frame)
        if not self.played_audio:
            self.played_audio += SILENCE * max(0, round(self.now * SAMPLE_RATE) - FRAME_BYTES)
        self.played_audio += frame
        if frame.strip(SILENCE):
            self._record_event("audio", len(frame) / SAMPLE_RATE)
            self._update_playback(frame)
            self._sound_end_s = self.now + FRAME_S
            self._is_talking_over = bool(self._send_buffer)


def _resolve_hosts(gateway_host: str, port: int) -> tuple[str, str]:
    """Return the local IPv4 address that routes to `gateway_host`, and that host's own. No packet is sent."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((gateway_host, port))
            return probe.getsockname()[0], probe.getpeername()[0]
    except OSError as error:
        raise OffhookError(f"SIP callers need an IPv4 route to {gateway_host}: {error.strerror}.") from error
