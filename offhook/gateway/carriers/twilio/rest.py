"""Places and ends calls through Twilio's REST API."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from twilio.base.exceptions import TwilioException, TwilioRestException
from twilio.http.async_http_client import AsyncTwilioHttpClient
from twilio.rest import Client

from offhook.errors import OffhookError
from offhook.gateway.calls.session_config import DialRequest, get_carrier_name
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S, DialRefusedError, DialUnconfirmedError
from offhook.gateway.carriers.twilio.signatures import RETRY_FRAGMENT
from offhook.gateway.carriers.webhook.dialect import Dialect, RestClient
from offhook.gateway.carriers.webhook.request import REQUEST_ID_PARAMETER

STATUS_EVENTS = ["initiated", "ringing", "answered", "completed"]
MAX_PAGE_SIZE = 1000
STATUS_TIMEOUT_S = 2
STATUS_LAG_S = 1.0  # A call's status may still be in-progress just after a hang-up.
# After the default of 30 s, Twilio reports a longer voicemail greeting as "unknown", and the agent would talk to it.
_MACHINE_DETECTION = {"machine_detection": "DetectMessageEnd", "machine_detection_timeout": 59}
# The proxy may send the request to the frozen node, which accepts the connection and never responds.
_REDIRECT_RETRY_FRAGMENT = "#ct=1000&rt=2000&rc=5&rp=ct,rt,5xx"
_CALL_ENDED_CODES = (20404, 21220)
_FIELD_BY_ERROR_CODE = {13223: "to", 13224: "to", 21211: "to", 21214: "to", 21215: "to", 21217: "to", 21219: "to"}
_FIELD_BY_ERROR_CODE |= {21210: "from", 21212: "from"}


@asynccontextmanager
async def open_twilio_client(account_sid: str, auth_token: str, api_url: str | None) -> AsyncIterator[Any]:
    """Yield an SDK client with no retries, which could dial twice, and no timeout, which the SDK would ignore."""
    logger = logging.Logger("twilio", logging.WARNING)  # The default logger would log each request's URL and headers.
    async with AsyncTwilioHttpClient(logger=logger) as http:
        # Without this, the SDK reads a region from the environment and inserts it into `api_url`'s host too.
        client = Client(account_sid, auth_token, http_client=http, environment={"none": ""} if api_url else None)
        if api_url:
            client.api.base_url = api_url.rstrip("/")
        yield client


class TwilioRestClient(RestClient):
    def __init__(self, client: Any, dialect: Dialect) -> None:
        self._calls = client.calls  # The first access imports many modules, so it happens before any call.
        self._dialect = dialect

    def owns_call(self, call_id: str) -> bool:
        return get_carrier_name(call_id) == "twilio"

    async def create_call(self, request: DialRequest, request_id: str) -> str:
        query = {REQUEST_ID_PARAMETER: request_id}
        call = await _send_once(
            self._calls.create_async(
                to=request.to,
                from_=request.from_,
                url=self._dialect.build_url("voice", **query) + RETRY_FRAGMENT,
                status_callback=self._dialect.build_url("status", **query) + RETRY_FRAGMENT,
                status_callback_event=STATUS_EVENTS,
                **(_MACHINE_DETECTION if request.voicemail else {}),
            )
        )
        if not (isinstance(call.sid, str) and re.fullmatch(r"[\w-]{1,64}", call.sid)):
            raise DialUnconfirmedError("Twilio's response has no valid call SID.")
        return call.sid

    async def list_call_ids(self, to: str, from_: str, since: float) -> set[str] | None:
        if not (to.startswith("+") and from_.startswith("+")):  # Twilio reformats a SIP address, so it may not match.
            return None
        # A queued call has no start time, so neither the StartTime filter nor the list's order can be relied on.
        page = await _send_once(self._calls.page_async(to=to, from_=from_, page_size=MAX_PAGE_SIZE))
        if page.next_page_url:
            return None
        return {call.sid for call in page if not call.date_created or call.date_created.timestamp() >= since}

    async def hang_up(self, record: CallRecord) -> None:
        is_unanswered = record.status in ("queued", "ringing") and record.direction != "inbound"
        await self._update_call(record.id, status="canceled" if is_unanswered else "completed")

    async def redirect_call(self, state: CallState) -> bool:
        """Replace the call's TwiML with the response to its stream's action URL. Return False if it has ended."""
        url = self._dialect.build_takeover_url(state) + _REDIRECT_RETRY_FRAGMENT
        return await self._update_call(state.record.id, url=url, method="POST")

    async def set_recording_paused(self, call_id: str, is_paused: bool) -> bool:
        """Return False if Twilio did not confirm the change."""
        recording = self._calls(call_id).recordings("Twilio.CURRENT")
        try:
            await _send_once(recording.update_async(status="paused" if is_paused else "in-progress"))
        except OffhookError:
            return False
        return True

    async def _update_call(self, call_id: str, **fields: str) -> bool:
        """Return False if the call has ended."""
        try:
            await _send_once(self._calls(call_id).update_async(**fields))
        except DialRefusedError as error:
            if getattr(error.__cause__, "code", None) not in _CALL_ENDED_CODES:
                raise
            return False
        return True

    async def is_still_connected(self, call_id: str) -> bool:
        """Return whether a call whose stream has just stopped goes on. Return False if that cannot be determined."""
        for delay_s in (0, STATUS_LAG_S):
            await asyncio.sleep(delay_s)
            try:
                async with asyncio.timeout(STATUS_TIMEOUT_S):
                    if (await _send_once(self._calls(call_id).fetch_async())).status != "in-progress":
                        return False
            except (OffhookError, TimeoutError):
                return False
        return True


async def _send_once(request: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(DIAL_TIMEOUT_S):
            return await request
    except TwilioRestException as error:
        cause = f"{str(error.msg).removeprefix('Unable to create record: ')[:300].rstrip('.')} (error {error.code})"
        if not 400 <= error.status < 500:
            raise DialUnconfirmedError(f"Twilio responded with HTTP {error.status}: {cause}.") from error
        advice = " Check TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN." if error.status == 401 else ""
        status = error.status if error.status in (400, 429) else 502
        raise DialRefusedError(
            f"Twilio refused: {cause}.{advice}", _FIELD_BY_ERROR_CODE.get(error.code), status
        ) from error
    except aiohttp.ClientConnectorError as error:
        raise DialRefusedError(f"Twilio could not be reached: {error}") from error
    except TimeoutError as error:
        raise DialUnconfirmedError(f"Twilio did not respond within {DIAL_TIMEOUT_S} s.") from error
    except (aiohttp.ClientError, TwilioException, ValueError, AttributeError) as error:
        raise DialUnconfirmedError(f"Twilio's response was lost or unreadable: {type(error).__name__}.") from error
