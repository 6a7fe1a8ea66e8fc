"""Builds the SIP adapter from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.sip.account import PASSWORD_VARIABLE, parse_account
from offhook.gateway.carriers.sip.addresses import check_sip_settings


@asynccontextmanager
async def open_adapter(context: CarrierContext) -> AsyncIterator[CarrierAdapter | None]:
    settings = context.settings
    if not settings.sip_listen:
        yield None
        return
    check_sip_settings(settings.sip_listen, settings.sip_peers, settings.sip_public_address)
    password = context.secrets.carrier_variables.get(PASSWORD_VARIABLE, "")
    account = parse_account(settings.sip_account, settings.sip_auth_user, password, registers=settings.sip_register)
    from offhook.gateway.carriers.sip.adapter import SipAdapter  # It imports baresip, an optional dependency.

    async with SipAdapter(
        context.admission,
        context.session_manager,
        context.lifecycle,
        context.store,
        context.prompt_synthesizer,
        listen=settings.sip_listen,
        peers=settings.sip_peers,
        account=account,
        public_host=settings.sip_public_address,
        fallback_to=context.fallback_to,
    ) as adapter:
        yield adapter
