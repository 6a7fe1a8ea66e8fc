"""Call control over a JSON REST API, for carriers other than Twilio."""

import uuid
from typing import Any

import aiohttp
import msgspec

from offhook.errors import OffhookError
from offhook.gateway.calls.session_config import CALL_ID_PREFIXES
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S, DialRefusedError, DialUnconfirmedError
from offhook.gateway.carriers.webhook.dialect import RestClient
from offhook.gateway.carriers.webhook.records import OutboundFacts
from offhook.gateway.carriers.webhook.request import CALL_ID_PARAMETER, REQUEST_ID_PARAMETER
from offhook.gateway.carriers.webhook.translation import TranslatingDialect
from offhook.http_client import describe_error, read_limited_body, sanitize_line

MAX_RESPONSE_BYTES = 64 * 1024


class ApiRefusedError(DialRefusedError):
    def __init__(self, message: str, http_status: int) -> None:
        super().__init__(message, status=http_status if http_status in (400, 429) else 502)
        self.http_status = http_status


class JsonApi:
    """A carrier's REST API. A request is never retried, because that could dial twice."""

    def __init__(self, http: aiohttp.ClientSession, carrier: str, base_url: str, authorization: str) -> None:
        self._http = http
        self._carrier = carrier
        self._base_url = base_url
        self._headers = {"Authorization": authorization}

    async def send_request(self, method: str, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the response's JSON object. Raise the errors of `CarrierAdapter.dial`."""
        timeout = aiohttp.ClientTimeout(DIAL_TIMEOUT_S)
        try:
            async with self._http.request(
                method, self._base_url + path, json=body, headers=self._headers, timeout=timeout, allow_redirects=False
            ) as response:
                content = await read_limited_body(response, MAX_RESPONSE_BYTES)
            if 200 <= response.status < 300:
                return msgspec.json.decode(content or b"{}", type=dict[str, Any])
        except aiohttp.ClientConnectorError as error:
            raise DialRefusedError(f"{self._carrier} could not be reached: {error}") from error
        except (aiohttp.ClientError, TimeoutError, OffhookError, msgspec.DecodeError) as error:
            cause = describe_error(error)
            raise DialUnconfirmedError(f"{self._carrier}'s response was lost or unreadable: {cause}.") from error
        cause = f"HTTP {response.status}: {sanitize_line(content.decode(errors='replace'))}"
        if not 400 <= response.status < 500:
            raise DialUnconfirmedError(f"{self._carrier} responded with {cause}.")
        advice = f" Check the {self._carrier.upper()}_ variables." if response.status == 401 else ""
        raise ApiRefusedError(f"{self._carrier} refused with {cause}.{advice}", response.status)

    async def update_call(self, method: str, path: str, body: dict[str, Any] | None = None) -> bool:
        """Return False if the call has ended."""
        try:
            await self.send_request(method, path, body)
        except ApiRefusedError as error:
            if error.http_status not in (404, 422):
                raise
            return False
        return True


class TranslatingRestClient(RestClient):
    def __init__(self, api: JsonApi, dialect: TranslatingDialect, facts: OutboundFacts) -> None:
        self._api = api
        self._dialect = dialect
        self._facts = facts
        self._id_prefix = CALL_ID_PREFIXES[dialect.name]

    def owns_call(self, call_id: str) -> bool:
        return call_id.startswith(self._id_prefix)

    def _create_dial_query(self, request_id: str) -> dict[str, str]:
        """Choose an outbound call's id, which the response to a dial request lacks. Return its URLs' query."""
        return {CALL_ID_PARAMETER: self._id_prefix + uuid.uuid4().hex, REQUEST_ID_PARAMETER: request_id}

    def _build_recovery_url(self, state: CallState) -> str:
        return self._dialect.build_takeover_url(state, **{CALL_ID_PARAMETER: state.record.id})

    async def _get_carrier_id(self, record: CallRecord) -> str | None:
        """Return None for an outbound call that the carrier has not reported yet."""
        if record.direction == "inbound":
            return record.id.removeprefix(self._id_prefix)
        return await self._facts.get_fact(record.id, "CallSid")
