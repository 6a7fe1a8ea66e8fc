"""Builds the Plivo adapter from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.plivo.dialect import PlivoDialect
from offhook.gateway.carriers.plivo.rest import PlivoRestClient, create_api
from offhook.gateway.carriers.webhook.adapter import open_webhook_adapter
from offhook.gateway.carriers.webhook.records import OutboundFacts, ReplayGuard

SIGNATURE_TTL_S = 24 * 3600  # Plivo signs no time. After this, a replayed webhook is for a call that has ended.


@asynccontextmanager
async def open_adapter(context: CarrierContext) -> AsyncIterator[CarrierAdapter | None]:
    if not (auth_token := context.get_enabling_secret("PLIVO_AUTH_TOKEN")):
        yield None
        return
    settings = context.settings
    variables = context.secrets.carrier_variables
    facts = OutboundFacts(context.redis)
    replay_guard = ReplayGuard(context.redis, SIGNATURE_TTL_S)
    dialect = PlivoDialect(context.public_url, auth_token, context.secrets.api_key, replay_guard, facts)
    rest_client = None
    if "PLIVO_AUTH_ID" in variables and (settings.public_url or settings.plivo_api_url):
        rest_client = PlivoRestClient(create_api(context.http, variables, settings.plivo_api_url), dialect, facts)
    setup_hint = "To use Plivo's REST API, set PLIVO_AUTH_ID and --public-url."
    async with open_webhook_adapter(context, dialect, rest_client, setup_hint=setup_hint) as adapter:
        yield adapter
