"""Checks the Twilio account and its numbers' voice webhooks, with read-only requests."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from http import HTTPStatus
from typing import Any

import aiohttp
from twilio.base.exceptions import TwilioException, TwilioRestException

from offhook.cli.doctor import network
from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.credentials import get_secret
from offhook.errors import OffhookError
from offhook.gateway.carriers.twilio.rest import open_twilio_client
from offhook.settings import Settings

MAX_NUMBERS = 2000
MAX_LISTED = 5
LISTING_TIMEOUT_S = 30
CREDENTIALS_HINT = "Both are under Account Info in Twilio's console."


async def check_twilio(settings: Settings) -> AsyncIterator[Finding]:
    sid = get_secret("TWILIO_ACCOUNT_SID")
    token = get_secret("TWILIO_AUTH_TOKEN")
    if not sid:
        missing = "TWILIO_ACCOUNT_SID" if token else "TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN"
        yield report_note(f"No account is set. To use one and check its numbers, set {missing} from Twilio's console.")
        return
    if not re.fullmatch(r"AC\w+", sid):
        raise OffhookError(f"TWILIO_ACCOUNT_SID must start with AC. Is it an API key, or the token? {CREDENTIALS_HINT}")
    if not token:
        raise OffhookError(f"TWILIO_ACCOUNT_SID is set, and TWILIO_AUTH_TOKEN is not. {CREDENTIALS_HINT}")

    api = network.get_origin(settings.twilio_api_url) if settings.twilio_api_url else "Twilio's API"
    try:
        async with open_twilio_client(sid, token, settings.twilio_api_url) as client:
            yield _check_account(await asyncio.wait_for(client.api.account.fetch_async(), network.TIMEOUT_S))
            listing = client.incoming_phone_numbers.list_async(limit=MAX_NUMBERS, page_size=1000)
            numbers = await asyncio.wait_for(listing, LISTING_TIMEOUT_S)
    except TwilioRestException as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise OffhookError(
                f"Twilio refuses TWILIO_ACCOUNT_SID with this TWILIO_AUTH_TOKEN. {CREDENTIALS_HINT}"
            ) from error
        raise OffhookError(f"{api} answers HTTP {error.status}: {str(error.msg)[:200]}") from error
    except (TwilioException, aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = f"{api} returned no valid response ({type(error).__name__})."
        raise OffhookError(f"{cause} Check the network, and any --twilio-api-url.") from error
    for finding in _check_numbers(numbers, settings.public_url):
        yield finding


def _check_account(account: Any) -> Finding:
    if account.status != "active":
        return report_failure(f"The account is {account.status}. Twilio's console says why.")
    if account.type == "Trial":
        return report_note(
            "It is a trial account, whose calls open with a notice and need a verified phone. Upgrade it."
        )
    return report_ok("The account is active.")


def _check_numbers(numbers: Sequence[Any], public_url: str | None) -> Iterator[Finding]:
    if len(numbers) == MAX_NUMBERS:
        yield report_note(f"Only the first {MAX_NUMBERS:,} numbers were read.")
    if not (numbers := [number for number in numbers if (number.capabilities or {}).get("voice", True)]):
        yield report_note("It has no voice number. Buy one in Twilio's console.")
        return
    if not public_url:
        yield report_note(f"Set --public-url, and then point {_format_numbers(numbers)} at it.")
        return
    webhook = f"{public_url.rstrip('/')}/twilio/voice"
    matching = [number for number in numbers if re.split("[?#]", number.voice_url or "")[0] == webhook]
    overridden = [number for number in matching if number.voice_application_sid or number.trunk_sid]
    working = [number for number in matching if number not in overridden]
    # Another path on the same host may be another app, so only these paths count as typos.
    host = re.escape(public_url.partition("://")[2].rstrip("/"))
    near_miss = re.compile(rf"https?://{host}(/|/twilio.*)?", re.IGNORECASE)
    mistyped = [number for number in numbers if number not in matching and near_miss.fullmatch(number.voice_url or "")]

    if working:
        yield report_ok(f"Calls to {_format_numbers(working)} come here.")
    if overridden:
        yield report_failure(
            f"A TwiML app or a trunk overrides the webhook of {_format_numbers(overridden)}. Remove it from the number."
        )
    if mistyped:
        yield report_failure(f"The voice webhook of {_format_numbers(mistyped)} is slightly wrong. Set it to {webhook}")
    if not (matching or mistyped):
        yield report_note(
            f"No number points here. Set the voice webhook of one ({_format_numbers(numbers)}) to POST {webhook}"
        )


def _format_numbers(numbers: Sequence[Any]) -> str:
    more = f" and {len(numbers) - MAX_LISTED} more" if len(numbers) > MAX_LISTED else ""
    return ", ".join(number.phone_number for number in numbers[:MAX_LISTED]) + more
