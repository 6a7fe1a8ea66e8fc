"""Keeps an account registered."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from baresip import BaresipError, Event, StackEvent
from baresip.errors import RegistrationError
from baresip.ua import UserAgent

from offhook.errors import OffhookError
from offhook.gateway.carriers.sip.account import PASSWORD_VARIABLE

log = structlog.get_logger()

EXPIRY_S = 300
RESPONSE_TIMEOUT_S = 5
RETRY_DELAY_S = 10
_REFUSAL_CODES = (401, 403, 404, 407)


@asynccontextmanager
async def hold_registration(user_agent: UserAgent) -> AsyncIterator[None]:
    """Raise OffhookError if the registrar refuses the account. If it is unreachable, retry in the background.

    baresip refreshes a registration, and retries a refresh that fails.
    """

    def log_failure(event: StackEvent) -> None:
        if event.event is Event.REGISTER_FAIL:
            log.warning("SIP registration failed", cause=event.text)

    retry_task = None
    try:
        await user_agent.register(timeout=RESPONSE_TIMEOUT_S)
    except RegistrationError as error:
        if error.status in _REFUSAL_CODES:
            advice = f"Check --sip-account, --sip-auth-user and {PASSWORD_VARIABLE}."
            raise OffhookError(f"The SIP registrar responded with {error.status}. {advice}") from error
        log.warning("SIP registration failed", cause=str(error))
        retry_task = asyncio.create_task(_retry_registration(user_agent))
    user_agent.on(log_failure)
    try:
        yield
    finally:
        user_agent.off(log_failure)
        if retry_task:
            retry_task.cancel()
        with suppress(BaresipError):
            await user_agent.unregister(timeout=RESPONSE_TIMEOUT_S)


async def _retry_registration(user_agent: UserAgent) -> None:
    while True:
        await asyncio.sleep(RETRY_DELAY_S)
        with suppress(RegistrationError):
            return await user_agent.register(timeout=RESPONSE_TIMEOUT_S)
