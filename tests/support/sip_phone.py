"""The remote end of a SIP call: a minimal phone that exposes every packet, and SIPp."""

import asyncio
import base64
import re
import socket
import struct
from contextlib import ExitStack, asynccontextmanager

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from offhook.codecs.mulaw import FRAME_BYTES, SILENCE
from offhook.loadtest.call import pop_frame
from offhook.loadtest.simulators.sip_phone import DTMF_PAYLOAD_TYPE, SDP_HEADER, SipPhone

LOOPBACK = "127.0.0.1"
KEYS = "0123456789*#"


def find_free_port():
    """Free for UDP and TCP, as is the port two above it, which SIPp takes for video."""
    while True:
        with ExitStack() as stack:
            tcp, udp, video = (
                stack.enter_context(socket.socket(type=kind))
                for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
            )
            tcp.bind((LOOPBACK, 0))
            port = tcp.getsockname()[1]
            try:
                udp.bind((LOOPBACK, port))
                video.bind((LOOPBACK, port + 2))
            except OSError:
                continue
            return port


@asynccontextmanager
async def run_process(*command):
    """Yield a task that returns the exit status and the output."""
    child = await asyncio.create_subprocess_exec(
        *map(str, command), stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )

    async def wait_for_exit():
        output, _ = await child.communicate()
        return child.returncode, output.decode(errors="replace")

    finished = asyncio.create_task(wait_for_exit())
    try:
        yield finished
    finally:
        if child.returncode is None:
            child.kill()
        await finished


def run_sipp(*options, port=None):
    ports = ("-p", port or find_free_port(), "-mp", find_free_port(), "-cp", find_free_port())
    addresses = ("-i", LOOPBACK, "-mi", LOOPBACK, "-ci", LOOPBACK)
    return run_process("sipp", "-nostdin", "-timeout", "40s", "-timeout_error", *ports, *addresses, *options)


class Phone(SipPhone):
    """Also answers calls and transfers, sends and receives DTMF, and paces its own audio."""

    def __init__(self, host=LOOPBACK):
        self.heard = bytearray()
        super().__init__(host, self.heard.extend)
        self.keys = ""
        self.pending_audio = bytearray()
        self.is_mute = self.accepts_reinvites = False
        self._media_host = LOOPBACK
        self._last_key_at = None

    async def __aenter__(self):
        await super().__aenter__()
        self._audio_task = asyncio.create_task(self._send_audio())
        return self

    async def __aexit__(self, *_):
        self._audio_task.cancel()
        await super().__aexit__()

    @property
    def sound(self):
        """The received audio, without silence."""
        return bytes(self.heard).translate(None, b"\xff\x7f")

    async def start_call(self, address, *headers, user="agent", claimed_address=None, **media):
        """Send an INVITE, and return the final status code."""
        self._address = claimed_address or self._address
        self.create_dialog(address, user)
        return await self.send_invite(*headers, **media)

    async def send_options(self, address=None):
        """Send OPTIONS to `address`, or else in the current dialog, and return the status code."""
        if address:
            self.create_dialog(address, "agent")
        self._send_request("OPTIONS")
        return int((await self.receive_message(r"SIP/2.0 [2-6].*", "OPTIONS")).line.split()[1])

    async def move_media(self, host):
        """Send and receive RTP at `host` from now on, without telling the peer."""
        previous = self._rtp
        self._rtp = await self._listen(self._on_rtp, host)
        previous.close()

    async def answer_invite(self, status="200 OK", *headers):
        """Respond to the next INVITE with `status`, and return it."""
        invite = await self.receive_message("INVITE .*")
        self._target = invite["Contact"].partition(">")[0].lstrip("<")
        self._dialog = {"From": f"{invite['To']};tag={self._tag}", "To": invite["From"], "Call-ID": invite["Call-ID"]}
        self.respond_to_invite(invite, status, *headers)
        return invite

    def respond_to_invite(self, invite, status, *headers):
        if status in ("183 Session Progress", "200 OK"):
            self._set_media_address(invite)
            self._send_response(invite, status, SDP_HEADER, body=self._build_sdp())
        else:
            self._send_response(invite, status, *headers)

    def cancel(self):
        self._send_request("CANCEL")

    async def answer_refer(self, status):
        """Accept the next REFER, report `status` for it unless that is None, and return its target."""
        refer = await self.receive_message("REFER .*")
        self._send_response(refer, "202 Accepted")
        if status:
            self.report_transfer(status)
        return refer["Refer-To"].strip("<>")

    def report_transfer(self, status):
        headers = ("Event: refer", "Subscription-State: terminated;reason=noresource", "Content-Type: message/sipfrag")
        self._send_request("NOTIFY", *headers, body=f"SIP/2.0 {status}\r\n")

    def send_dtmf(self, key):
        for flags, samples in [(0, 160), (0, 320), *[(0x80, 640)] * 3]:
            self._send_rtp(DTMF_PAYLOAD_TYPE, struct.pack("!BBH", KEYS.index(key), flags | 10, samples))
        self._timestamp += 640

    def _on_sip(self, packet, source):
        super()._on_sip(packet, source)
        if packet.startswith(b"INVITE") and self.accepts_reinvites:
            self.respond_to_invite(self.messages[-1], "200 OK")

    def _on_rtp(self, packet, source):
        super()._on_rtp(packet, source)
        if packet[1] & 0x7F == DTMF_PAYLOAD_TYPE and packet[4:8] != self._last_key_at:
            self.keys = self.keys + KEYS[packet[12]]
            self._last_key_at = packet[4:8]

    async def _send_audio(self):
        loop = asyncio.get_running_loop()
        due = loop.time()
        while True:
            if self._media_address and not self.is_mute:
                self.send_frame(pop_frame(self.pending_audio).ljust(FRAME_BYTES, SILENCE))
            else:
                self._timestamp += FRAME_BYTES
            await asyncio.sleep((due := due + 0.02) - loop.time())


class SrtpPhone(Phone):
    """Offers SRTP with SDES keys, and decrypts what it receives as RFC 3711 specifies. It sends no audio."""

    def _build_sdp(self, **media):
        self.is_mute = True
        key = base64.b64encode(bytes(range(30))).decode()
        sdp = super()._build_sdp(**media).replace("RTP/AVP", "RTP/SAVP")
        return f"{sdp}a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{key}\r\n"

    def _set_media_address(self, message):
        super()._set_media_address(message)
        master = base64.b64decode(re.search(r"inline:([\w+/=]+)", message.get_payload())[1])
        master_salt = int.from_bytes(master[16:])
        self._key = _apply_aes_ctr(master[:16], master_salt, bytes(16))
        self._salt = int.from_bytes(_apply_aes_ctr(master[:16], master_salt ^ 2 << 48, bytes(14)))

    def _on_rtp(self, packet, source):
        if self._media_address:
            sequence, _, ssrc = struct.unpack("!HII", packet[2:12])
            payload = _apply_aes_ctr(self._key, self._salt ^ ssrc << 48 ^ sequence, packet[12:-10])
            super()._on_rtp(packet[:12] + payload, source)


def _apply_aes_ctr(key, nonce, data):
    return Cipher(algorithms.AES(key), modes.CTR((nonce << 16).to_bytes(16))).encryptor().update(data)
