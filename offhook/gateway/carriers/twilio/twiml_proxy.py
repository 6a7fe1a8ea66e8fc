"""Proxies Twilio's webhooks to the user's app."""

import asyncio
import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from codecs import BOM_UTF8
from collections.abc import Mapping
from http.cookies import SimpleCookie
from typing import NamedTuple
from urllib.parse import urljoin
from xml.etree.ElementTree import Element

import aiohttp
import msgspec
from multidict import MultiDict
from yarl import URL

from offhook.call.events import EndReason
from offhook.errors import OffhookError
from offhook.gateway.agents.relay.connection import CONNECT_ERROR_PREFIX
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.carriers.twilio import twiml
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.signing import Signer, parse_exact_url
from offhook.http_client import describe_error, read_limited_body

MAX_TWIML_BYTES = 64 * 1024  # Twilio's limit.
TIMEOUT_S = 12  # Twilio waits 15 s for the gateway.
MAX_REDIRECTS = 5
CONNECT_ERROR_CODE = "64102"
SOCKET_ERROR_CODE = "64105"
GENERIC_ERROR_CODE = "64101"
_DELIBERATE_END_REASONS = (
    EndReason.AGENT_HUNG_UP,
    EndReason.OPERATOR_HUNG_UP,
    EndReason.TRANSFERRED,
    EndReason.REDIRECTED,
)


class UpstreamRequest(NamedTuple):
    """A request to the app that a later webhook will trigger. It is encoded as an array, so field order is fixed."""

    url: str
    method: str = "POST"
    session_id: str = ""
    """Set for the action of a <Connect> whose <ConversationRelay> was replaced with a stream."""


class UpstreamResponse(NamedTuple):
    document: Element
    url: str
    cookies: SimpleCookie


class TwimlProxy:
    def __init__(self, voice_url: str, http: aiohttp.ClientSession, signer: Signer) -> None:
        self._app_url = parse_exact_url(voice_url)
        self.voice_url = self._app_url.with_user(None) if voice_url else self._app_url
        """The URL without credentials, which relative URLs would otherwise inherit."""
        self._http = http
        self._signer = signer

    def encode_ticket(self, request: UpstreamRequest) -> str:
        """Encode `request` with a MAC. Without one, any client could make the gateway sign a request to any address.

        The ticket has no characters that a proxy might re-escape, which would invalidate Twilio's signature.
        """
        body = urlsafe_b64encode(msgspec.json.encode(request)).decode().rstrip("=")
        return f"{body}.{self._signer.compute_hmac(body)}"

    def decode_ticket(self, ticket: str) -> UpstreamRequest | None:
        body, _, mac = ticket.partition(".")
        if not (ticket.isascii() and hmac.compare_digest(self._signer.compute_hmac(body), mac)):
            return None
        return msgspec.json.decode(urlsafe_b64decode(body + "=="), type=UpstreamRequest)

    def adjust_scheme(self, url: str) -> str:
        """Drop TLS from a URL to the app's own plaintext port. Apps always name TLS, because Twilio requires it."""
        parsed = URL(url)
        is_plaintext = self._app_url.scheme == "http" and (parsed.host, parsed.port) == (
            self._app_url.host,
            self._app_url.port,
        )
        return re.sub("^(http|ws)s:", r"\1:", url) if is_plaintext else url

    async def fetch_twiml(
        self, request: UpstreamRequest, form: MultiDict[str], headers: Mapping[str, str]
    ) -> UpstreamResponse:
        """Return the app's TwiML, or raise OffhookError. Redirects are followed here, so that each is signed."""
        url = request.url
        method = request.method
        cookies = SimpleCookie()
        try:
            async with asyncio.timeout(TIMEOUT_S):
                for _ in range(MAX_REDIRECTS):
                    async with await self._send_request(url, method, form, headers) as response:
                        if response.url.host == self._app_url.host:
                            cookies.update(response.cookies)
                        if response.status == 200 or (response.ok and "Location" not in response.headers):
                            return UpstreamResponse(await _read_twiml(response, url), url, cookies)
                        if not response.ok:
                            raise OffhookError(f"it responded with HTTP {response.status}")
                        url = urljoin(url, response.headers["Location"])
                        method = method if response.status in (307, 308) else "GET"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise OffhookError(describe_error(error)) from error
        raise OffhookError("it redirects too many times")

    async def _send_request(
        self, text: str, method: str, form: MultiDict[str], headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        url = parse_exact_url(self.adjust_scheme(text))
        body = form
        if method == "GET":
            url = url.extend_query([field for field in form.items() if field[0] not in url.query])
            body = MultiDict()
        forwarded_names = ["I-Twilio-Idempotency-Token", *(["Cookie"] if url.host == self._app_url.host else [])]
        request_headers = {
            name: headers[name] for name in forwarded_names if name in headers
        } | self._signer.sign_request(url, body)
        if self._app_url.user and url.origin() == self._app_url.origin() and not url.user:
            url = url.with_user(self._app_url.user).with_password(self._app_url.password)
        return await self._http.request(method, url, data=body or None, headers=request_headers, allow_redirects=False)


async def _read_twiml(response: aiohttp.ClientResponse, url: str) -> Element:
    """As Twilio does, play an audio response, say a plain-text one, and hang up on an empty one."""
    if response.content_type.startswith("audio/"):
        return markup.build_response("Play", url)
    document = (await read_limited_body(response, MAX_TWIML_BYTES)).removeprefix(BOM_UTF8)
    if not document.strip():
        return markup.build_hangup(apologize=False)
    if response.content_type == "text/plain" and not document.lstrip().startswith(b"<"):
        return markup.build_response("Say", document.decode(errors="replace"))
    return twiml.parse_document(document)


def build_session_fields(session_id: str, record: CallRecord | None, call_status: str | None) -> dict[str, str]:
    """Return the fields that ConversationRelay adds to the request for its action URL."""
    fields = {"SessionId": session_id, "SessionDuration": "0"}
    if not record or record.session_id != session_id or not (record.session_started_at and record.ended_at):
        record = None
    else:
        fields["SessionDuration"] = str(round((record.ended_at - record.session_started_at).total_seconds()))
    reason = record and record.end_reason
    if record and reason in _DELIBERATE_END_REASONS:
        handoff = {} if record.handoff_data is None else {"HandoffData": record.handoff_data}
        return fields | {"SessionStatus": "ended"} | handoff
    if reason is EndReason.CALLER_HUNG_UP or call_status == "completed":
        return fields | {"SessionStatus": "completed"}
    message = (record and record.error) or f"The session ended: {reason or 'its stream never connected'}."
    code = GENERIC_ERROR_CODE
    if reason is EndReason.AGENT_FAILED:
        code = CONNECT_ERROR_CODE if message.startswith(CONNECT_ERROR_PREFIX) else SOCKET_ERROR_CODE
    return fields | {"SessionStatus": "failed", "ErrorCode": code, "ErrorMessage": message}
