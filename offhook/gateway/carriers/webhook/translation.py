"""The parts that carriers other than Twilio share. Their call ids have a prefix, and travel in each action URL."""

import re
from xml.etree.ElementTree import Element

from aiohttp import web
from multidict import MultiDict

from offhook.gateway.calls.session_config import CALL_ID_PREFIXES
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.dialect import Dialect
from offhook.gateway.carriers.webhook.records import OutboundFacts
from offhook.gateway.carriers.webhook.request import CALL_ID_PARAMETER, REQUEST_ID_PARAMETER, Webhook

CARRIER_ID = re.compile(r"\w[\w:.=-]{0,127}", re.ASCII)


class TranslatingDialect(Dialect):
    def create_call_id(self, carrier_id: str) -> str:
        """Return the id of the inbound call that the carrier knows as `carrier_id`, or raise an HTTP error."""
        if not CARRIER_ID.fullmatch(carrier_id):
            raise web.HTTPBadRequest(text="The request has no valid call id.")
        return CALL_ID_PREFIXES[self.name] + carrier_id

    def create_webhook(self, request: web.Request, form: MultiDict[str]) -> Webhook:
        """`form` must already have Twilio's names. Raise an HTTP error unless the call is this carrier's."""
        call_id = request.query.get(CALL_ID_PARAMETER) or self.create_call_id(form.get("CallSid", ""))
        if call_id != self.create_call_id(call_id.removeprefix(CALL_ID_PREFIXES[self.name])):
            raise web.HTTPBadRequest(text=f"The '{CALL_ID_PARAMETER}' parameter is not the id of a {self.name} call.")
        return Webhook(call_id, form, request, {CALL_ID_PARAMETER: call_id})


async def save_outbound_facts(facts: OutboundFacts, webhook: Webhook) -> None:
    if REQUEST_ID_PARAMETER in webhook.request.query:
        values = {name: webhook.form.get(name, "") for name in ("CallSid", "AnsweredBy")}
        await facts.save_facts(
            webhook.call_id, {name: value for name, value in values.items() if CARRIER_ID.fullmatch(value)}
        )


def build_stream_redirect(connect: Element) -> Element:
    """Return the verb that follows a stream, for a carrier whose streams have no action URL."""
    return markup.build_verb("Redirect", connect.get("action"), method="POST")


def translate_value(form: MultiDict[str], name: str, values: dict[str, str]) -> None:
    if name in form:
        form[name] = values.get(form[name], form[name])
