"""Builds the Twilio adapter from the settings."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from offhook.gateway.calls.session_config import get_carrier_name
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.twilio.dialect import TwilioDialect
from offhook.gateway.carriers.twilio.flow import TwilioFlow
from offhook.gateway.carriers.twilio.rest import TwilioRestClient, open_twilio_client
from offhook.gateway.carriers.twilio.signatures import SignatureValidator
from offhook.gateway.carriers.twilio.twiml_proxy import TwimlProxy
from offhook.gateway.carriers.webhook.adapter import open_webhook_adapter


@asynccontextmanager
async def open_adapter(context: CarrierContext) -> AsyncIterator[CarrierAdapter]:
    """The adapter is always enabled, because the console and simulated callers use its routes."""
    settings = context.settings
    secrets = context.secrets
    dialect = TwilioDialect(context.public_url, SignatureValidator(context.public_url, secrets.twilio, secrets.api_key))
    async with AsyncExitStack() as stack:
        rest_client = None
        if secrets.account_sid and secrets.auth_token and (settings.public_url or settings.twilio_api_url):
            client = open_twilio_client(secrets.account_sid, secrets.auth_token, settings.twilio_api_url)
            rest_client = TwilioRestClient(await stack.enter_async_context(client), dialect)
        create_proxy = partial(TwimlProxy, http=context.http, signer=context.signer)
        has_app = bool(settings.twiml_url or settings.agent_url or settings.agents)
        adapter = open_webhook_adapter(
            context,
            dialect,
            rest_client,
            setup_hint="To use Twilio's REST API, set TWILIO_ACCOUNT_SID, TWILIO_AUTH_TOKEN and --public-url.",
            create_flow=partial(
                TwilioFlow, agents=context.agents, create_proxy=create_proxy, record_calls=settings.record
            ),
            is_still_connected=rest_client.is_still_connected if rest_client and has_app else None,
            set_recording_paused=partial(_set_recording_paused, rest_client) if settings.record else None,
        )
        yield await stack.enter_async_context(adapter)


async def _set_recording_paused(rest_client: TwilioRestClient | None, record: CallRecord, is_paused: bool) -> bool:
    if get_carrier_name(record.id) != "twilio":  # Another carrier's call is not recorded.
        return True
    return rest_client is not None and await rest_client.set_recording_paused(record.id, is_paused)
