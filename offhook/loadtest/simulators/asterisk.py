"""Simulates Asterisk running the dialplan in docs/carriers.md."""

from base64 import b64decode, b64encode
from urllib.parse import parse_qsl, urlencode
from xml.etree.ElementTree import Element, SubElement

from offhook.codecs.mulaw import FRAME_BYTES
from offhook.loadtest.simulators.socket import Message, TranslatingSocket
from offhook.loadtest.twilio_simulator import TwilioSimulator

MAX_MESSAGE_BYTES = 65_500
_DIAL_STATUSES = {"completed": "ANSWER", "busy": "BUSY", "no-answer": "NOANSWER", "failed": "CHANUNAVAIL"}


class _AsteriskSocket(TranslatingSocket):
    def translate_to_carrier(self, message: Message) -> Message | bytes | None:
        match message:
            case {"event": "start"}:
                return {"event": "MEDIA_START", "channel_id": self.stream_id, "format": "ulaw"}
            case {"media": {"payload": payload}}:
                return b64decode(payload)
            case {"dtmf": {"digit": digit}}:
                return {"event": "DTMF_END", "digit": digit}
            case {"mark": {"name": name}}:
                return {"event": "MEDIA_MARK_PROCESSED", "correlation_id": name}
        return None

    def translate_from_gateway(self, message: Message | bytes) -> Message | None:
        match message:
            case bytes() if len(message) % FRAME_BYTES == 0 and len(message) <= MAX_MESSAGE_BYTES:
                return {"event": "media", "media": {"payload": message}}
            case {"command": "MARK_MEDIA", "correlation_id": name}:
                return {"event": "mark", "mark": {"name": name}}
            case {"command": "FLUSH_MEDIA"}:
                return {"event": "clear"}
        return None


class AsteriskSimulator(TwilioSimulator):
    name = "asterisk"
    call_id_prefix = "AS"
    carrier_id_prefix = "1."
    socket_class = _AsteriskSocket

    def _translate_form(self, form: dict[str, str]) -> dict[str, str]:
        return form | ({"DialCallStatus": _DIAL_STATUSES[form["DialCallStatus"]]} if "DialCallStatus" in form else {})

    def _parse_document(self, body: bytes) -> Element:
        step = dict(parse_qsl(body.decode(errors="replace")))
        document = Element("Response")
        if "digits" in step:
            SubElement(document, "Play", digits=step["digits"])
        if "apologize" in step:
            SubElement(document, "Say").text = "The dialplan plays its apology."
        match step:
            case {"action": "stream", "token": token, "next": url}:
                query = urlencode({"id": self.webhook_form["CallSid"], "token": token})
                connect = SubElement(document, "Connect", action=url)
                SubElement(connect, "Stream", url=f"{self._gateway_url}/asterisk/media?{query}")
            case {"action": "dial", "to": to, "next": url}:
                SubElement(SubElement(document, "Dial", action=url), "Number", url=step.get("screen", "")).text = to
            case {"action": "gather", "next": url}:
                SubElement(SubElement(document, "Gather", action=url), "Play").text = step.get("audio")
            case {"action": "hangup"}:
                SubElement(document, "Hangup")
            case {"action": "redirect", "next": url}:
                SubElement(document, "Redirect").text = url
        return document

    def _sign_request(self, url: str, form: dict[str, str]) -> dict[str, str]:
        return {"Authorization": "Basic " + b64encode(f"offhook:{self._secret}".encode()).decode()}
