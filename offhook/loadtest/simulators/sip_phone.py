"""A minimal SIP user agent for one outbound call: IPv4 and UDP, G.711 mu-law, and no retransmission."""

import asyncio
import re
import struct
import uuid
from collections.abc import Callable
from email.message import Message
from email.parser import HeaderParser
from typing import Any, Self

from offhook.errors import OffhookError

RESPONSE_TIMEOUT_S = 20
RTP_HEADER = struct.Struct("!BBHII")
AUDIO_PAYLOAD_TYPE = 0
DTMF_PAYLOAD_TYPE = 101
SDP_HEADER = "Content-Type: application/sdp"

type SocketAddress = tuple[str, int]


class SipMessage(Message):
    line: str
    """The request line or the status line."""


class _DatagramHandler(asyncio.DatagramProtocol):
    def __init__(self, on_packet: Callable[[bytes, SocketAddress], None]) -> None:
        self._on_packet = on_packet

    def datagram_received(self, data: bytes, address: Any) -> None:
        self._on_packet(data, address)


class SipPhone:
    """An async context manager, which listens at the local address `host`."""

    def __init__(self, host: str, on_audio: Callable[[bytes], None], user: str = "phone") -> None:
        self.host = self._media_host = host
        self.messages: list[SipMessage] = []
        """The received messages that `receive_message` has not returned."""
        self.sent_bye = self.received_bye = False
        self._on_audio = on_audio
        self._user = user
        self._tag = uuid.uuid4().hex
        self._sequence_number = self._timestamp = self._request_count = 0
        self._media_address: SocketAddress | None = None
        self._message_received = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._sip = await self._listen(self._on_sip, self.host)
        self._rtp = await self._listen(self._on_rtp, self._media_host)
        self._address = f"{self.host}:{self._sip.get_extra_info('sockname')[1]}"
        self.uri = f"sip:{self._user}@{self._address}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sip.close()
        self._rtp.close()

    def create_dialog(self, address: str, user: str) -> None:
        """Address the following requests to `user` at `address`, which is IP:PORT."""
        host, port = address.rsplit(":", 1)
        self._peer = (host, int(port))
        self._target = f"sip:{user}@{address}"
        self._dialog = {
            "From": f"<sip:{self._user}@{self._address}>;tag={self._tag}",
            "To": f"<{self._target}>",
            "Call-ID": uuid.uuid4().hex,
        }

    async def send_invite(self, *headers: str, **media: str) -> int:
        """Return the final status code. `media` is passed to `_build_sdp`."""
        self._send_request("INVITE", *headers, SDP_HEADER, body=self._build_sdp(**media))
        self.invite_response = response = await self.receive_message(r"SIP/2.0 [2-6]\d\d\b.*", "INVITE")
        self._dialog["To"] = response.get("To", "")
        if (status := int(response.line.split()[1])) == 200:
            self._set_media_address(response)
        self._send_request("ACK")
        return status

    async def hang_up(self) -> None:
        """Send BYE. It gets 481 if the peer's own BYE has already ended the dialog."""
        self.sent_bye = True
        self._send_request("BYE")
        await self.receive_message("SIP/2.0 (200|481).*", "BYE")

    def send_frame(self, mulaw: bytes) -> None:
        self._send_rtp(AUDIO_PAYLOAD_TYPE, mulaw)
        self._timestamp += len(mulaw)

    async def receive_message(self, line_pattern: str, method: str = "") -> SipMessage:
        """Remove and return the first matching message of a `method` transaction, or raise TimeoutError."""
        async with asyncio.timeout(RESPONSE_TIMEOUT_S):
            while True:
                for message in self.messages:
                    if re.fullmatch(line_pattern, message.line) and message.get("CSeq", "").endswith(method):
                        self.messages.remove(message)
                        return message
                self._message_received.clear()
                await self._message_received.wait()

    async def _listen(self, on_packet: Callable[[bytes, SocketAddress], None], host: str) -> asyncio.DatagramTransport:
        loop = asyncio.get_running_loop()
        return (await loop.create_datagram_endpoint(lambda: _DatagramHandler(on_packet), (host, 0)))[0]

    def _build_sdp(self, direction: str = "sendrecv", media_host: str = "") -> str:
        port = self._rtp.get_extra_info("sockname")[1]
        return (
            f"v=0\r\no=- 1 {self._request_count} IN IP4 {self._media_host}\r\ns=-\r\n"
            f"c=IN IP4 {media_host or self._media_host}\r\nt=0 0\r\n"
            f"m=audio {port} RTP/AVP {AUDIO_PAYLOAD_TYPE} {DTMF_PAYLOAD_TYPE}\r\n"
            f"a=rtpmap:{AUDIO_PAYLOAD_TYPE} PCMU/8000\r\n"
            f"a=rtpmap:{DTMF_PAYLOAD_TYPE} telephone-event/8000\r\na={direction}\r\n"
        )

    def _set_media_address(self, message: SipMessage) -> None:
        """The SDP's host is ignored, because a simulated call never sends to another host."""
        if not (match := re.search(r"m=audio (\d+)", str(message.get_payload()))):
            raise OffhookError("The SIP response has no audio stream in its SDP.")
        self._media_address = (self._peer[0], int(match[1]))

    def _send_request(self, method: str, *headers: str, body: str = "") -> None:
        self._request_count += method not in ("ACK", "CANCEL")
        via = f"Via: SIP/2.0/UDP {self._address};rport;branch=z9hG4bK{self._tag}{self._request_count}"
        dialog = [f"{name}: {value}" for name, value in self._dialog.items()]
        required = (via, *dialog, f"CSeq: {self._request_count} {method}", "Max-Forwards: 70")
        self._send_message(f"{method} {self._target} SIP/2.0", *required, *headers, body=body)

    def _send_response(self, request: SipMessage, status: str, *headers: str, body: str = "") -> None:
        copied = [f"{name}: {request[name]}" for name in ("Via", "From", "Call-ID", "CSeq")]
        self._send_message(f"SIP/2.0 {status}", *copied, f"To: {self._dialog['From']}", *headers, body=body)

    def _send_message(self, *lines: str, body: str) -> None:
        lines = (*lines, f"Contact: <{self.uri}>", f"Content-Length: {len(body)}", "", body)
        self._sip.sendto("\r\n".join(lines).encode(), self._peer)

    def _send_rtp(self, payload_type: int, payload: bytes) -> None:
        self._sequence_number += 1
        header = RTP_HEADER.pack(0x80, payload_type, self._sequence_number % 2**16, self._timestamp, 1)
        self._rtp.sendto(header + payload, self._media_address)

    def _on_sip(self, packet: bytes, source: SocketAddress) -> None:
        line, _, rest = packet.decode(errors="replace").partition("\r\n")
        message = HeaderParser(SipMessage).parsestr(rest)
        message.line = line
        self._peer = source
        self.messages.append(message)
        self._message_received.set()
        if line.startswith("BYE"):
            self.received_bye = True
            self._send_response(message, "200 OK")

    def _on_rtp(self, packet: bytes, _: SocketAddress) -> None:
        if packet[1] & 0x7F == AUDIO_PAYLOAD_TYPE:
            self._on_audio(packet[RTP_HEADER.size :])
