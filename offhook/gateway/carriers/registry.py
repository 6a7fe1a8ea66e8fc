"""The list of carriers."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module

from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext

# Each package has a `factory` module. Its `open_adapter(context)` is an async context manager that yields a
# CarrierAdapter, or None if the carrier is disabled. An outbound call uses the first adapter that can dial it.
CARRIER_PACKAGES = [
    "offhook.gateway.carriers.sip",
    "offhook.gateway.carriers.twilio",
    "offhook.gateway.carriers.telnyx",
    "offhook.gateway.carriers.plivo",
    "offhook.gateway.carriers.asterisk",
]


@asynccontextmanager
async def open_adapters(context: CarrierContext) -> AsyncIterator[list[CarrierAdapter]]:
    async with AsyncExitStack() as stack:
        factories = [import_module(f"{package}.factory") for package in CARRIER_PACKAGES]
        adapters = [await stack.enter_async_context(factory.open_adapter(context)) for factory in factories]
        yield [adapter for adapter in adapters if adapter]
