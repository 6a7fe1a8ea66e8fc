"""Parses and rewrites the TwiML of the user's app."""

from collections.abc import Callable
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from offhook.errors import OffhookError
from offhook.gateway.agents.relay.attributes import log_ignored_once
from offhook.gateway.calls.session_config import RelayConfig
from offhook.gateway.carriers.webhook.markup import serialize_document

MAX_ELEMENTS = 500  # This also limits nesting depth, through which serialization recurses.
_VERBS_WITH_DEFAULT_ACTION = ("Gather", "Record", "Pay")

UrlRewriter = Callable[[Element, str, str], str]
"""Maps a verb, its URL in the app and its HTTP method to the gateway URL that proxies the request."""


def parse_document(document: bytes) -> Element:
    """Parse without namespace processing, because Amazon's voices accept <amazon:effect> with no declaration."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = _reject_declarations
    try:
        parser.Parse(document.strip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise OffhookError(f"its response is not XML: {error}") from error
    root = builder.close()
    if root.tag != "Response":
        raise OffhookError("its response is not TwiML")
    if sum(1 for _ in root.iter()) > MAX_ELEMENTS:
        raise OffhookError(f"its TwiML has over {MAX_ELEMENTS} elements")
    return root


def _reject_declarations(name: str, system_id: str | None, public_id: str | None, has_declarations: bool) -> None:
    """Entities and default attributes can expand a few lines into megabytes."""
    if has_declarations:
        raise OffhookError("its TwiML has a DOCTYPE with declarations")


def add_recording(root: Element, callback: str) -> None:
    if len(root) and root[0].tag not in ("Reject", "Hangup"):
        root.insert(0, start := Element("Start"))
        events = {"recordingStatusCallback": callback, "recordingStatusCallbackEvent": "in-progress completed"}
        SubElement(start, "Recording", events, channels="dual")


def extract_relay(root: Element) -> tuple[RelayConfig | None, str]:
    """Truncate `root` after its first <Connect> with a <ConversationRelay>, and empty that element.

    Return the relay's config, and the TwiML that would have followed it.
    """
    if (connect := root.find("Connect[ConversationRelay]")) is None:
        return None, ""
    relay = connect.findall("ConversationRelay")[0]
    remainder = Element("Response")
    end = list(root).index(connect) + 1
    remainder[:] = root[end:]
    root[end:] = []
    connect[:] = []
    for tag in {child.tag for child in relay} - {"Parameter", "Language"}:
        log_ignored_once(f"<{tag[:100]}>")
    parameters = {child.get("name", ""): child.get("value", "") for child in relay.findall("Parameter")}
    config = RelayConfig(relay.attrib, parameters, [child.attrib for child in relay.findall("Language")])
    return config, serialize_document(remainder) if len(remainder) and "action" not in connect.attrib else ""


def rewrite_urls(root: Element, document_url: str, rewrite_url: UrlRewriter) -> None:
    """Route every URL that fetches more TwiML through the gateway, and make the other URLs absolute."""
    for element in root.iter():
        method = _normalize_method(element.get("method"))
        text = (element.text or "").strip()
        for name, value in element.items():
            if name.lower().endswith(("url", "callback")) and value:
                element.set(name, urljoin(document_url, value))
        if refer_url := element.get("referUrl"):
            element.set("referUrl", rewrite_url(element, refer_url, _normalize_method(element.get("referMethod"))))
            element.set("referMethod", "POST")
        if element.tag == "Play" and text:
            element.text = urljoin(document_url, text)
        elif element.tag == "Redirect":
            element.text = rewrite_url(element, urljoin(document_url, text), method)
            element.set("method", "POST")
        elif "action" in element.attrib or element.tag in _VERBS_WITH_DEFAULT_ACTION:
            action = urljoin(document_url, element.get("action", ""))
            element.set("action", rewrite_url(element, action, method))
            element.set("method", "POST")


def _normalize_method(method: str | None) -> str:
    """Twilio supports only GET and POST."""
    return "GET" if (method or "").upper() == "GET" else "POST"
