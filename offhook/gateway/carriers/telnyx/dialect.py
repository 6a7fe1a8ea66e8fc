"""Translates Telnyx's webhooks, and TwiML into TeXML."""

import asyncio
import hmac
from contextlib import suppress
from xml.etree.ElementTree import Element

from aiohttp import web
from redis.exceptions import RedisError
from yarl import URL

from offhook.gateway.carriers.telnyx.messages import TelnyxSocket
from offhook.gateway.carriers.telnyx.signatures import SignatureValidator
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.records import OutboundFacts, ReplayGuard
from offhook.gateway.carriers.webhook.request import Webhook, parse_form, read_body
from offhook.gateway.carriers.webhook.translation import (
    TranslatingDialect,
    build_stream_redirect,
    save_outbound_facts,
    translate_value,
)
from offhook.gateway.signing import Signer

DETECTION_PARAMETER = "detect"
DETECTION_TIMEOUT_S = 1
POLL_INTERVAL_S = 0.05
_MAC_PARAMETER = "mac"
_CONFIGURED_ROUTES = ("voice", "status")  # The user enters these URLs in the TeXML application, with no query.
_STATUSES = {"initiated": "queued", "answered": "in-progress"}
# Otherwise Telnyx expects MP3, and redials a closed socket with its used token.
_STREAM_ATTRIBUTES = {
    "bidirectionalMode": "rtp",
    "bidirectionalCodec": "PCMU",
    "codec": "PCMU",
    "enableReconnect": "false",
}


class TelnyxDialect(TranslatingDialect):
    name = "telnyx"
    media_route = "media/{call}/{token}"

    def __init__(
        self,
        public_url: str,
        validator: SignatureValidator,
        signer: Signer,
        replay_guard: ReplayGuard,
        facts: OutboundFacts,
    ) -> None:
        super().__init__(public_url)
        self._validator = validator
        self._signer = signer
        self._replay_guard = replay_guard
        self._facts = facts

    async def read_webhook(self, request: web.Request) -> Webhook:
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed("GET", ["POST"], text="Set the TeXML application's voice method to POST.")
        body = await read_body(request)
        signature = self._validator.require_signature(request, body)
        is_configured_url = request.rel_url.name in _CONFIGURED_ROUTES and not request.query
        mac = "" if is_configured_url else self._compute_mac(request.rel_url)
        if not hmac.compare_digest(mac.encode(), request.query.get(_MAC_PARAMETER, "").encode(errors="replace")):
            raise web.HTTPForbidden(text="This URL was not issued by this gateway. A webhook URL must have no query.")
        form = parse_form(body.decode(errors="replace"))
        translate_value(form, "CallStatus", _STATUSES)
        webhook = self.create_webhook(request, form)
        # Two requests in one second can have the same body, and so the same signature.
        await self._replay_guard.reject_replay(webhook, signature, mac)
        await save_outbound_facts(self._facts, webhook)
        if DETECTION_PARAMETER in request.query and "AnsweredBy" not in form:
            form["AnsweredBy"] = await self._wait_for_detection(webhook.call_id)
        return webhook

    def create_socket(self, request: web.Request) -> TelnyxSocket:
        return TelnyxSocket()

    def render_document(self, document: Element, webhook: Webhook) -> web.Response:
        if (connect := document.find("Connect")) is not None:
            document.append(build_stream_redirect(connect))
            connect.attrib.clear()
            connect[:] = [markup.build_verb("Stream", url=connect[0].attrib["url"], **_STREAM_ATTRIBUTES)]
        return super().render_document(document, webhook)

    def sign_url(self, url: str) -> str:
        """Add a MAC, because Telnyx's signature does not cover the URL. An audio URL needs none."""
        parsed = URL(url, encoded=True)
        return url if parsed.suffix == ".wav" else str(parsed.update_query({_MAC_PARAMETER: self._compute_mac(parsed)}))

    def _compute_mac(self, url: URL) -> str:
        query = sorted((name, value) for name, value in url.query.items() if name != _MAC_PARAMETER)
        return self._signer.compute_hmac(f"telnyx {(url.name, query)!a}")

    async def _wait_for_detection(self, call_id: str) -> str:
        """Telnyx posts `AnsweredBy` to the status callback, which may reach another node slightly later."""
        with suppress(RedisError, TimeoutError):
            async with asyncio.timeout(DETECTION_TIMEOUT_S):
                while not (answered_by := await self._facts.get_fact(call_id, "AnsweredBy")):
                    await asyncio.sleep(POLL_INTERVAL_S)
                return answered_by
        return "unknown"
