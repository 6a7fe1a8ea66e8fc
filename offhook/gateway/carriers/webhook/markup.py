"""Builds the TwiML that the gateway itself issues."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from offhook.gateway.calls.end_reasons import TRANSFER_TIMEOUT_S
from offhook.gateway.outbound.sip_uri import is_sip_uri

APOLOGY = "Sorry, we cannot take your call right now. Please try again later."
_INVALID_XML_CHARS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def serialize_document(root: Element) -> str:
    return '<?xml version="1.0" encoding="UTF-8"?>' + _INVALID_XML_CHARS.sub(" ", tostring(root, "unicode"))


def build_verb(tag: str, text: str | None = None, /, **attributes: str) -> Element:
    verb = Element(tag, attributes)
    verb.text = text
    return verb


def build_response(tag: str, text: str | None = None) -> Element:
    root = Element("Response")
    root.append(build_verb(tag, text))
    return root


def build_hangup(*, apologize: bool) -> Element:
    root = build_response("Say", APOLOGY) if apologize else Element("Response")
    SubElement(root, "Hangup")
    return root


def add_stream(connect: Element, url: str, token: str) -> None:
    # The token is a parameter: Twilio drops a stream URL's query, and the URL's signature is the same for every call.
    SubElement(SubElement(connect, "Stream", url=url), "Parameter", name="token", value=token)


def get_stream_token(connect: Element) -> str:
    return connect[0][0].attrib["value"]


def build_dial(to: str, action: str, from_: str, own_number: str, screening_url: str | None = None) -> Element:
    """Set `callerId` for a SIP caller: Twilio defaults to the caller's address, and rejects a SIP one for a phone.

    The document at `screening_url` runs for the callee before the two parties are connected.
    """
    root = build_response("Dial")
    root[0].attrib = {"action": action, "timeout": str(TRANSFER_TIMEOUT_S)}
    attributes = {"url": screening_url, "method": "POST"} if screening_url else {}
    SubElement(root[0], "Sip" if is_sip_uri(to) else "Number", attributes).text = to
    if not (is_sip_uri(to) or from_.startswith("+")) and (
        caller_id := re.match(r"(?:sips?:)?(\+\d+)(@|$)", own_number)
    ):
        root[0].set("callerId", caller_id[1])
    return root
