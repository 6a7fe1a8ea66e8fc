"""Simulates Telnyx. It signs with a key that it derives from the gateway's API key."""

import time
from base64 import b64decode, b64encode
from urllib.parse import urlencode

from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE
from offhook.loadtest.simulators.socket import Message, TranslatingSocket
from offhook.loadtest.twilio_simulator import TwilioSimulator
from offhook.signatures.telnyx import SIGNATURE_HEADER, TIMESTAMP_HEADER, build_signed_payload, derive_simulator_key


class _TelnyxSocket(TranslatingSocket):
    returns_cleared_marks = True

    def translate_to_carrier(self, message: Message) -> Message:
        event = message["event"]
        if event == "connected":
            return {"event": event, "version": "1.0.0"}
        body = message[event]
        if event == "start":
            media_format = {"encoding": "PCMU", "sample_rate": SAMPLE_RATE, "channels": 1}
            body = {"call_control_id": body["callSid"].removeprefix("TX"), "media_format": media_format}
        return {"event": event, "sequence_number": message["sequenceNumber"], "stream_id": self.stream_id, event: body}

    def translate_from_gateway(self, message: Message | bytes) -> Message | None:
        match message:
            case {"event": "media", "media": {"payload": payload}} if len(b64decode(payload)) < FRAME_BYTES:
                return None
            case {"event": "media" | "mark" | "clear"} if isinstance(message, dict):
                return message
        return None


class TelnyxSimulator(TwilioSimulator):
    name = "telnyx"
    call_id_prefix = "TX"
    carrier_id_prefix = "v3:"
    socket_class = _TelnyxSocket

    def _sign_request(self, url: str, form: dict[str, str]) -> dict[str, str]:
        timestamp = str(int(time.time()))
        signature = derive_simulator_key(self._secret).sign(build_signed_payload(timestamp, urlencode(form).encode()))
        return {SIGNATURE_HEADER: b64encode(signature).decode(), TIMESTAMP_HEADER: timestamp}
