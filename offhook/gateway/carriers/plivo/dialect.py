"""Authenticates and translates Plivo's webhooks."""

import hmac
from xml.etree.ElementTree import Element

import structlog
from aiohttp import web
from multidict import MultiDict

from offhook.gateway.carriers.plivo.markup import translate_document
from offhook.gateway.carriers.plivo.messages import PlivoSocket
from offhook.gateway.carriers.screening import ACCEPT_KEY
from offhook.gateway.carriers.webhook.records import OutboundFacts, ReplayGuard
from offhook.gateway.carriers.webhook.request import Webhook, parse_form, read_form
from offhook.gateway.carriers.webhook.translation import TranslatingDialect, save_outbound_facts, translate_value
from offhook.signatures.plivo import NONCE_HEADER, SIGNATURE_HEADER, compute_signature

log = structlog.get_logger()

_FIELD_NAMES = {"CallUUID": "CallSid", "DialStatus": "DialCallStatus", "HangupCauseName": "ErrorMessage"}
_STATUSES = {"timeout": "no-answer", "cancel": "canceled"}


class PlivoDialect(TranslatingDialect):
    name = "plivo"
    media_route = "media/{call}/{token}"

    def __init__(
        self, public_url: str, auth_token: str, api_key: str, replay_guard: ReplayGuard, facts: OutboundFacts
    ) -> None:
        super().__init__(public_url)
        self._auth_token = auth_token
        self._api_key = api_key
        self._replay_guard = replay_guard
        self._facts = facts

    async def read_webhook(self, request: web.Request) -> Webhook:
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed("GET", ["POST"], text="Set the Plivo application's answer method to POST.")
        form = await read_form(request)
        signature = self._require_signature(request, form)
        webhook = self.create_webhook(request, _translate_form(form))
        await self._replay_guard.reject_replay(webhook, signature)
        await save_outbound_facts(self._facts, webhook)
        return webhook

    def create_socket(self, request: web.Request) -> PlivoSocket:
        return PlivoSocket()

    def render_document(self, document: Element, webhook: Webhook) -> web.Response:
        return super().render_document(translate_document(document, webhook), webhook)

    def _require_signature(self, request: web.Request, form: MultiDict[str]) -> bytes:
        """Return the valid signature. A simulated caller signs with the API key, and may address a node directly."""
        parse_form(request.rel_url.raw_query_string)  # Enforces MAX_FIELDS, since each check parses the query again.
        signatures = request.headers.get(SIGNATURE_HEADER, "").encode(errors="replace").split(b",")
        nonce = request.headers.get(NONCE_HEADER, "")
        for secret, origin in (
            (self._auth_token, self.public_url),
            (self._api_key, self.public_url),
            (self._api_key, f"http://{request.host}"),
        ):
            expected = compute_signature(secret, origin + request.raw_path, form.items(), nonce).encode()
            if any(hmac.compare_digest(expected, signature.strip()) for signature in signatures):
                return expected
        log.warning("bad signature", checked_against=self.public_url + request.path)
        raise web.HTTPForbidden(text="The signature is missing or wrong. Check PLIVO_AUTH_TOKEN and --public-url.")


def _translate_form(fields: MultiDict[str]) -> MultiDict[str]:
    form = MultiDict((_FIELD_NAMES.get(name, name), value) for name, value in fields.items())
    translate_value(form, "CallStatus", _STATUSES)
    translate_value(form, "DialCallStatus", _STATUSES)
    translate_value(form, "Direction", {"outbound": "outbound-api"})
    for name in ("From", "To"):
        if form.get(name, "").isdecimal():
            form[name] = f"+{form[name]}"
    if form.get("Machine") == "true":
        form["AnsweredBy"] = "machine_start"
    if dial_action := form.get("DialAction"):  # A screened callee is connected only after pressing the key.
        form["Digits"] = ACCEPT_KEY if dial_action == "connected" else ""
    return form
