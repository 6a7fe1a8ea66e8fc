"""Simulates Plivo."""

import secrets
from xml.etree.ElementTree import Element, SubElement

from offhook.loadtest.simulators.socket import Message, TranslatingSocket
from offhook.loadtest.twilio_simulator import TwilioSimulator
from offhook.signatures.plivo import NONCE_HEADER, SIGNATURE_HEADER, compute_signature

_FIELD_NAMES = {"CallSid": "CallUUID", "DialCallStatus": "DialStatus"}


class _PlivoSocket(TranslatingSocket):
    def translate_to_carrier(self, message: Message) -> Message | None:
        event = message["event"]
        envelope = {"event": event, "sequenceNumber": message.get("sequenceNumber"), "streamId": self.stream_id}
        match event:
            case "start":
                call_id = message[event]["callSid"].removeprefix("PL")
                media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000}
                return envelope | {event: {"callId": call_id, "streamId": self.stream_id, "mediaFormat": media_format}}
            case "media" | "dtmf":
                return envelope | {event: message[event]}
            case "mark":
                return envelope | {"event": "playedStream", "name": message[event]["name"]}
        return None

    def translate_from_gateway(self, message: Message | bytes) -> Message | None:
        match message:
            case {"event": "playAudio", "media": {"contentType": "audio/x-mulaw", "sampleRate": 8000, **media}}:
                return {"event": "media", "media": media}
            case {"event": "checkpoint", "streamId": self.stream_id, "name": name}:
                return {"event": "mark", "mark": {"name": name}}
            case {"event": "clearAudio", "streamId": self.stream_id}:
                return {"event": "clear"}
        return None


class PlivoSimulator(TwilioSimulator):
    name = "plivo"
    call_id_prefix = "PL"
    carrier_id_prefix = ""
    socket_class = _PlivoSocket
    reports_hangup = True

    def _translate_form(self, form: dict[str, str]) -> dict[str, str]:
        return {_FIELD_NAMES.get(name, name): value.removeprefix("+") for name, value in form.items()}

    def _parse_document(self, body: bytes) -> Element:
        document = super()._parse_document(body)
        for verb in document:
            if verb.tag == "Stream" and verb.get("bidirectional") == verb.get("keepCallAlive") == "true":
                verb.tag = "Connect"
                SubElement(verb, "Stream", url=verb.text or "")
            elif verb.tag == "DTMF":
                verb.tag = "Play"
                verb.set("digits", verb.text or "")
            elif verb.tag == "Speak":
                verb.tag = "Say"
        return document

    def _sign_request(self, url: str, form: dict[str, str]) -> dict[str, str]:
        nonce = str(secrets.randbits(64))
        return {SIGNATURE_HEADER: compute_signature(self._secret, url, form.items(), nonce), NONCE_HEADER: nonce}
