"""Places and ends calls through Plivo's REST API."""

from base64 import b64encode
from collections.abc import Mapping

import aiohttp

from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.webhook.request import CALL_ID_PARAMETER
from offhook.gateway.carriers.webhook.rest import JsonApi, TranslatingRestClient
from offhook.gateway.carriers.webhook.translation import CARRIER_ID

API_URL = "https://api.plivo.com"


def create_api(http: aiohttp.ClientSession, variables: Mapping[str, str], api_url: str | None) -> JsonApi:
    auth_id = variables["PLIVO_AUTH_ID"]
    base_url = (api_url or API_URL).rstrip("/").removesuffix("/v1") + f"/v1/Account/{auth_id}/"
    credentials = b64encode(f"{auth_id}:{variables['PLIVO_AUTH_TOKEN']}".encode()).decode()
    return JsonApi(http, "Plivo", base_url, f"Basic {credentials}")


class PlivoRestClient(TranslatingRestClient):
    async def create_call(self, request: DialRequest, request_id: str) -> str:
        query = self._create_dial_query(request_id)
        status_url = self._dialect.build_url("status", **query)
        body = {
            "from": request.from_,
            "to": request.to,
            "answer_url": self._dialect.build_url("voice", **query),
            "ring_url": status_url,
            "hangup_url": status_url,
            **({"machine_detection": "true"} if request.voicemail else {}),
        }
        request_uuid = (await self._api.send_request("POST", "Call/", body)).get("request_uuid")
        if isinstance(request_uuid, str) and CARRIER_ID.fullmatch(request_uuid):
            await self._facts.save_facts(query[CALL_ID_PARAMETER], {"request_uuid": request_uuid})
        return query[CALL_ID_PARAMETER]

    async def hang_up(self, record: CallRecord) -> None:
        if record.status in ("queued", "ringing"):
            request_uuid = await self._facts.get_fact(record.id, "request_uuid")
            if request_uuid and await self._api.update_call("DELETE", f"Request/{request_uuid}/"):
                return
        if carrier_id := await self._get_carrier_id(record):
            await self._api.update_call("DELETE", f"Call/{carrier_id}/")

    async def redirect_call(self, state: CallState) -> bool:
        carrier_id = await self._get_carrier_id(state.record)
        body = {"legs": "aleg", "aleg_url": self._build_recovery_url(state), "aleg_method": "POST"}
        return bool(carrier_id) and await self._api.update_call("POST", f"Call/{carrier_id}/", body)
