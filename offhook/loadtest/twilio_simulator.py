"""Simulates Twilio's signaling for one call: posts signed webhooks, and executes the returned TwiML."""

import asyncio
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import aiohttp
from twilio.request_validator import SIGNATURE_HEADER, RequestValidator
from yarl import URL

from offhook.errors import OffhookError
from offhook.http_client import read_limited_body, sanitize_line
from offhook.loadtest.network import Network

WEBHOOK_TIMEOUT_S = 15  # Twilio's limit.
MAX_DOCUMENTS = 100
MAX_ERROR_BYTES = 2000
MAX_TWIML_BYTES = 2**20
ACCOUNT_SID = "AC" + "0" * 32


class CallDeclinedError(OffhookError):
    pass


class MediaStream(NamedTuple):
    socket: aiohttp.ClientWebSocketResponse
    parameters: dict[str, str]


class TwilioSimulator:
    name = "twilio"
    call_id_prefix = ""
    """What the gateway prepends to the carrier's id of a call."""
    carrier_id_prefix = "CA"
    socket_class: Callable[[aiohttp.ClientWebSocketResponse], Any] | None = None
    """Wraps each WebSocket, to translate another carrier's messages."""
    reports_hangup = False
    """Whether a hang-up is reported by a status webhook, and not on the stream."""

    def __init__(self, http: aiohttp.ClientSession, gateway_url: str, secret: str, network: Network) -> None:
        self.webhook_form = {
            "CallSid": self.carrier_id_prefix + uuid.uuid4().hex,
            "From": "+12025550142",
            "To": "+12025550100",
        }
        """The parameters of every webhook."""
        self.webhook_form |= {"AccountSid": ACCOUNT_SID, "Direction": "inbound", "CallStatus": "ringing"}
        self.dial_status = "completed"
        """The DialCallStatus that is reported after a <Dial>."""
        self.executed_verbs: list[Element] = []
        """<Play> and <Say> complete immediately."""
        self.next_url: str | None = f"{gateway_url}/{self.name}/voice"
        self._pending_verbs: deque[Element] = deque()
        self._http = http
        self._gateway_url = gateway_url
        self._network = network
        self._secret = secret
        self._validator = RequestValidator(secret)

    async def open_next_stream(self) -> MediaStream | None:
        """Execute TwiML until a stream connects. Return None if the call ends first."""
        for _ in range(MAX_DOCUMENTS):
            if url := self.next_url:
                self._pending_verbs = deque(await self._post_webhook(url))
                self.next_url = None
            while self._pending_verbs and not self.next_url:
                self.executed_verbs.append(verb := self._pending_verbs.popleft())
                if verb.tag in ("Hangup", "Reject"):
                    return None
                self.next_url = verb.text if verb.tag == "Redirect" else verb.get("action")
                if (stream := verb.find("Stream")) is not None and verb.tag == "Connect":
                    self.webhook_form["CallStatus"] = "in-progress"
                    with suppress(aiohttp.WSServerHandshakeError):  # Twilio continues as if the stream had closed.
                        return await self._connect_stream(stream)
                if verb.tag == "Gather":  # The caller enters nothing.
                    self.next_url = None
            if not self.next_url:
                return None
        raise CallDeclinedError(f"{MAX_DOCUMENTS} consecutive TwiML documents did not connect a stream.")

    async def post_status(self, status: str, url: str = "") -> None:
        url = self._route_to_gateway(url or f"/{self.name}/status")
        form = self._translate_form(self.webhook_form | {"CallStatus": status})
        async with self._http.post(URL(url, encoded=True), data=form, headers=self._sign_request(url, form)):
            pass

    async def _connect_stream(self, stream: Element) -> MediaStream:
        url = "ws" + self._route_to_gateway(stream.get("url", "")).removeprefix("http")
        async with self._simulate_round_trip():
            socket = await self._http.ws_connect(url, headers=self._sign_request(url, {}))
        socket = self.socket_class(socket) if self.socket_class else socket
        return MediaStream(socket, {parameter.get("name", ""): parameter.get("value", "") for parameter in stream})

    async def _post_webhook(self, twiml_url: str) -> Element:
        url = self._route_to_gateway(twiml_url.partition("#")[0])
        follows_dial = self.executed_verbs and self.executed_verbs[-1].tag == "Dial"
        form = self._translate_form(self.webhook_form | ({"DialCallStatus": self.dial_status} if follows_dial else {}))
        headers = self._sign_request(url, form)
        async with (
            self._simulate_round_trip(),
            self._http.post(URL(url, encoded=True), data=form, headers=headers, allow_redirects=False) as response,
        ):
            if response.status != 200:
                body = await response.content.read(MAX_ERROR_BYTES)
                raise CallDeclinedError(
                    f"{url} answered {response.status}: {sanitize_line(body.decode(errors='replace'))}"
                )
            try:
                return self._parse_document(await read_limited_body(response, MAX_TWIML_BYTES))
            except (ElementTree.ParseError, OffhookError) as error:
                raise CallDeclinedError(f"{url} did not answer with TwiML: {error}.") from None

    @asynccontextmanager
    async def _simulate_round_trip(self) -> AsyncIterator[None]:
        async with asyncio.timeout(WEBHOOK_TIMEOUT_S):
            await self._network.simulate_delay()
            yield
            await self._network.simulate_delay()

    def _route_to_gateway(self, url: str) -> str:
        """Replace the public URL in `url` with the gateway's. A simulated call never requests another host."""
        if (start := url.rfind(f"/{self.name}/")) < 0:
            raise CallDeclinedError(f"The TwiML has a URL outside the gateway: {sanitize_line(url)!r}.")
        return self._gateway_url + url[start:]

    def _translate_form(self, form: dict[str, str]) -> dict[str, str]:
        return form

    def _parse_document(self, body: bytes) -> Element:
        return ElementTree.fromstring(body)

    def _sign_request(self, url: str, form: dict[str, str]) -> dict[str, str]:
        return {SIGNATURE_HEADER: self._validator.compute_signature(url, form)}
