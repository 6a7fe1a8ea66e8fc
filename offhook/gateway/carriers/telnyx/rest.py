"""Places and ends calls through Telnyx's TeXML REST API."""

from collections.abc import Mapping

import aiohttp

from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.telnyx.dialect import DETECTION_PARAMETER, TelnyxDialect
from offhook.gateway.carriers.webhook.records import OutboundFacts
from offhook.gateway.carriers.webhook.request import CALL_ID_PARAMETER
from offhook.gateway.carriers.webhook.rest import JsonApi, TranslatingRestClient

API_URL = "https://api.telnyx.com"
REST_VARIABLES = ("TELNYX_API_KEY", "TELNYX_ACCOUNT_SID", "TELNYX_APPLICATION_SID")
_MACHINE_DETECTION = {"MachineDetection": "DetectMessageEnd", "MachineDetectionTimeout": 59_000}


def create_api(http: aiohttp.ClientSession, variables: Mapping[str, str], api_url: str | None) -> JsonApi:
    base_url = (api_url or API_URL).rstrip("/").removesuffix("/v2") + "/v2/"
    return JsonApi(http, "Telnyx", base_url, f"Bearer {variables['TELNYX_API_KEY']}")


class TelnyxRestClient(TranslatingRestClient):
    def __init__(
        self, api: JsonApi, dialect: TelnyxDialect, facts: OutboundFacts, variables: Mapping[str, str]
    ) -> None:
        super().__init__(api, dialect, facts)
        self._calls_path = f"texml/Accounts/{variables['TELNYX_ACCOUNT_SID']}/Calls"
        self._application_sid = variables["TELNYX_APPLICATION_SID"]

    async def create_call(self, request: DialRequest, request_id: str) -> str:
        query = self._create_dial_query(request_id)
        body = {
            "ApplicationSid": self._application_sid,
            "To": request.to,
            "From": request.from_,
            "Url": self._dialect.build_url("voice", **query, **{DETECTION_PARAMETER: "1" if request.voicemail else ""}),
            "UrlMethod": "POST",
            "StatusCallback": self._dialect.build_url("status", **query),
            "StatusCallbackMethod": "POST",
            "StatusCallbackEvent": "initiated ringing answered completed",
            **(_MACHINE_DETECTION if request.voicemail else {}),
        }
        await self._api.send_request("POST", self._calls_path, body)
        return query[CALL_ID_PARAMETER]

    async def hang_up(self, record: CallRecord) -> None:
        """A call that Telnyx has not reported yet is ended when it is answered."""
        await self._update_call(record, Status="completed")

    async def redirect_call(self, state: CallState) -> bool:
        return await self._update_call(state.record, Url=self._build_recovery_url(state), Method="POST")

    async def _update_call(self, record: CallRecord, **fields: str) -> bool:
        carrier_id = await self._get_carrier_id(record)
        return bool(carrier_id) and await self._api.update_call("POST", f"{self._calls_path}/{carrier_id}", fields)
