"""Builds the Asterisk adapter from the settings."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from offhook.gateway.carriers.asterisk.dialect import AsteriskDialect
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.webhook.adapter import open_webhook_adapter


@asynccontextmanager
async def open_adapter(context: CarrierContext) -> AsyncIterator[CarrierAdapter | None]:
    if not (password := context.get_enabling_secret("OFFHOOK_ASTERISK_PASSWORD")):
        yield None
        return
    dialect = AsteriskDialect(context.public_url, [password, context.secrets.api_key])
    async with open_webhook_adapter(context, dialect, None) as adapter:
        yield adapter
