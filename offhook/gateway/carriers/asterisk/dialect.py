"""Authenticates Asterisk's requests, and translates TwiML into the form fields that the dialplan reads."""

import hmac
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlencode
from xml.etree.ElementTree import Element

import structlog
from aiohttp import hdrs, web

from offhook.gateway.calls.session_config import CallInfo
from offhook.gateway.carriers.asterisk.messages import AsteriskSocket, StartMessage
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.media_socket import StreamStart
from offhook.gateway.carriers.webhook.request import Webhook, read_form
from offhook.gateway.carriers.webhook.translation import TranslatingDialect, translate_value

log = structlog.get_logger()

MAX_ADDRESS_CHARS = 256
_DIAL_STATUSES = {
    "ANSWER": "completed",
    "BUSY": "busy",
    "NOANSWER": "no-answer",
    "CANCEL": "canceled",
    "CONGESTION": "failed",
    "CHANUNAVAIL": "failed",
}


class AsteriskDialect(TranslatingDialect):
    name = "asterisk"

    def __init__(self, public_url: str, passwords: Sequence[str]) -> None:
        super().__init__(public_url)
        self._passwords = [password.encode() for password in passwords]

    async def read_webhook(self, request: web.Request) -> Webhook:
        self._require_password(request)
        form = await read_form(request)
        translate_value(form, "DialCallStatus", _DIAL_STATUSES)
        return self.create_webhook(request, form)

    def create_socket(self, request: web.Request) -> AsteriskSocket:
        """The query has the caller's channel as `id`, and either `token`, or `from` and `to` for a new call."""
        self._require_password(request)
        query = request.query
        call_id = self.create_call_id(query["id"]) if "id" in query else None
        token = query.get("token", "")
        call_info = CallInfo(
            from_=query.get("from", "")[:MAX_ADDRESS_CHARS],
            to=query.get("to", "")[:MAX_ADDRESS_CHARS],
            direction="inbound",
            status="ringing",
        )

        def identify_call(start: StartMessage) -> StreamStart:
            stream_call_id = call_id or self.create_call_id(start.channel_id)
            return StreamStart(start.format == "ulaw", stream_call_id, token, None if token else call_info)

        return AsteriskSocket(identify_call)

    def render_document(self, document: Element, webhook: Webhook) -> web.Response:
        step = {"action": "continue"}  # An empty document connects the callee of a warm transfer.
        for verb in document:
            step |= _translate_verb(verb)
            if "next" in step:
                break
        return web.Response(text=urlencode(step, quote_via=quote), content_type="application/x-www-form-urlencoded")

    def _require_password(self, request: web.Request) -> None:
        """Accept HTTP Basic credentials with any user name."""
        scheme, _, encoded = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        with suppress(ValueError):
            password = b64decode(encoded, validate=True).partition(b":")[2]
            if scheme.lower() == "basic" and any(hmac.compare_digest(password, known) for known in self._passwords):
                return
        log.warning("bad password", carrier=self.name)
        raise web.HTTPUnauthorized(
            text="The password is missing or is not OFFHOOK_ASTERISK_PASSWORD.",
            headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="offhook"'},
        )


def _translate_verb(verb: Element) -> dict[str, str]:
    action_url = verb.get("action", "")
    match verb.tag:
        case "Connect":
            return {"action": "stream", "token": markup.get_stream_token(verb), "next": action_url}
        case "Dial":
            to = (verb[0].text or "").partition("?")[0]  # Dial() cannot send a URI's headers.
            return {"action": "dial", "to": to, "screen": verb[0].get("url", ""), "next": action_url}
        case "Gather":
            return {"action": "gather", "audio": verb.findtext("Play", ""), "next": action_url}
        case "Redirect":
            return {"action": "redirect", "next": verb.text or ""}
        case "Play":
            return {"digits": verb.get("digits", "")}
        case "Say":
            return {"apologize": "1"}
    return {"action": "hangup"}
