"""Builds the Telnyx adapter from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.webhook.adapter import open_webhook_adapter
from offhook.gateway.carriers.webhook.records import OutboundFacts, ReplayGuard


@asynccontextmanager
async def open_adapter(context: CarrierContext) -> AsyncIterator[CarrierAdapter | None]:
    if not (public_key := context.get_enabling_secret("TELNYX_PUBLIC_KEY")):
        yield None
        return
    # These import cryptography.
    from offhook.gateway.carriers.telnyx.dialect import TelnyxDialect
    from offhook.gateway.carriers.telnyx.rest import REST_VARIABLES, TelnyxRestClient, create_api
    from offhook.gateway.carriers.telnyx.signatures import MAX_CLOCK_SKEW_S, SignatureValidator

    settings = context.settings
    variables = context.secrets.carrier_variables
    facts = OutboundFacts(context.redis)
    validator = SignatureValidator(public_key, context.secrets.api_key)
    replay_guard = ReplayGuard(context.redis, 2 * MAX_CLOCK_SKEW_S)
    dialect = TelnyxDialect(context.public_url, validator, context.signer, replay_guard, facts)
    rest_client = None
    if all(name in variables for name in REST_VARIABLES) and (settings.public_url or settings.telnyx_api_url):
        api = create_api(context.http, variables, settings.telnyx_api_url)
        rest_client = TelnyxRestClient(api, dialect, facts, variables)
    setup_hint = f"To use Telnyx's REST API, set {', '.join(REST_VARIABLES)} and --public-url."
    async with open_webhook_adapter(context, dialect, rest_client, setup_hint=setup_hint) as adapter:
        yield adapter
