"""Authenticates Twilio's requests. Its fields and TwiML need no translation."""

import msgspec
from aiohttp import web

from offhook.gateway.carriers.twilio.messages import Sid, TwilioSocket
from offhook.gateway.carriers.twilio.session_limits import SessionCounts
from offhook.gateway.carriers.twilio.signatures import RETRY_FRAGMENT, SignatureValidator
from offhook.gateway.carriers.webhook.dialect import Dialect
from offhook.gateway.carriers.webhook.request import Webhook


class _RequiredFields(msgspec.Struct, rename="pascal"):
    call_sid: Sid


class TwilioDialect(Dialect):
    name = "twilio"
    retry_fragment = RETRY_FRAGMENT

    def __init__(self, public_url: str, validator: SignatureValidator) -> None:
        super().__init__(public_url)
        self._validator = validator

    async def read_webhook(self, request: web.Request) -> Webhook:
        form = await self._validator.validate_webhook(request)
        try:
            call_id = msgspec.convert(dict(form), _RequiredFields).call_sid
        except msgspec.ValidationError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        return Webhook(call_id, form, request, SessionCounts.from_query(request.query).to_query())

    def create_socket(self, request: web.Request) -> TwilioSocket:
        return TwilioSocket(self._validator.validate_websocket(request))
