"""Outbound calls, hang-ups, takeovers and `doctor` over the REST APIs of Telnyx and Plivo."""

import pytest

from offhook.cli.doctor import run_check
from offhook.cli.doctor.carriers import check_asterisk, check_plivo, check_sip, check_telnyx
from offhook.gateway.carriers import registry
from offhook.loadtest.carrier import SimulatedCall
from offhook.settings import Settings
from tests.support.fake_carriers import CARRIER_VARIABLES, FakeRestApi
from tests.support.gateway import API_KEY

ORDER = {"to": "+12025550142", "from": "+12025550100"}
TELNYX_CALLS = "/v2/texml/Accounts/account/Calls"
PLIVO_ACCOUNT = "/v1/Account/MA0123"


@pytest.fixture
async def api(stack):
    return await FakeRestApi().start(stack)


@pytest.fixture
def adapters(monkeypatch):
    """The gateway's adapters by name, once it has started."""
    adapters = {}
    enter = registry.AsyncExitStack.enter_async_context

    class RecordingStack(registry.AsyncExitStack):
        async def enter_async_context(self, manager):
            if adapter := await enter(self, manager):
                adapters[adapter.name] = adapter
            return adapter

    monkeypatch.setattr(registry, "AsyncExitStack", RecordingStack)
    return adapters


@pytest.fixture
async def gateway(start_gateway, api, adapters):
    return await start_gateway(CARRIER_VARIABLES, telnyx_api_url=api.url, plivo_api_url=api.url)


async def place_call(gateway, carrier, **fields):
    status, record = await gateway.request_api("POST", "/calls", ORDER | {"carrier": carrier} | fields)
    assert (status, record.get("carrier")) == (201, carrier), record
    call = SimulatedCall(gateway.http, gateway.url, API_KEY, carrier=carrier)
    return record["id"], call


async def test_telnyx_leaves_voicemail_and_redirects_and_ends_calls(gateway, api, adapters):
    call_id, call = await place_call(gateway, "telnyx", voicemail="Please call back.")
    [(_, path, body)] = api.requests
    assert (path, body["ApplicationSid"], body["MachineDetection"]) == (TELNYX_CALLS, "42", "DetectMessageEnd")
    call.twilio.webhook_form["AnsweredBy"] = "machine_end_beep"
    await call.twilio.post_status("answered", body["StatusCallback"])
    del call.twilio.webhook_form["AnsweredBy"]
    call.twilio.next_url = body["Url"]
    async with call:
        await call.wait_for("playing")
        assert (await gateway.get_record(call_id))["turns"][0]["text"] == "Please call back."
        state = await gateway.node.store.get_state(call_id)
        assert await adapters["telnyx"].redirect_call(state)
        assert api.requests[-1][1] == f"{TELNYX_CALLS}/{call.twilio.webhook_form['CallSid']}"
        [verb] = await call.twilio._post_webhook(api.requests[-1][2]["Url"])
        assert verb.tag == "Hangup"  # The message has already been left.
        api.status = 404
        assert not await adapters["telnyx"].redirect_call(state)
        await adapters["telnyx"].hang_up(state.record)
        assert api.requests[-1][2] == {"Status": "completed"}


async def test_plivo_leaves_voicemail_and_cancels_and_ends_calls(gateway, api, adapters):
    call_id, call = await place_call(gateway, "plivo", voicemail="Please call back.")
    [(_, path, body)] = api.requests
    assert (path, body["to"], body["machine_detection"]) == (f"{PLIVO_ACCOUNT}/Call/", ORDER["to"], "true")
    call.twilio.webhook_form["Machine"] = "true"
    call.twilio.next_url = body["answer_url"]
    async with call:
        await call.wait_for("playing")
        assert call.twilio.executed_verbs[0].attrib == {"length": "45", "beep": "true"}
        assert (await gateway.get_record(call_id))["turns"][0]["text"] == "Please call back."
        state = await gateway.node.store.get_state(call_id)
        assert await adapters["plivo"].redirect_call(state) and await adapters["plivo"].hang_up(state.record)
        call_path = f"{PLIVO_ACCOUNT}/Call/{call.twilio.webhook_form['CallSid']}/"
        assert [request[:2] for request in api.requests[1:]] == [("POST", call_path), ("DELETE", call_path)]

    call_id, _ = await place_call(gateway, "plivo")
    assert (await gateway.request_api("DELETE", f"/calls/{call_id}"))[1]["status"] == "canceled"
    assert api.requests[-1][:2] == ("DELETE", f"{PLIVO_ACCOUNT}/Request/request-1/")

    call_id, call = await place_call(gateway, "plivo")
    await call.twilio.post_status("timeout", api.requests[-1][2]["hangup_url"])
    assert (await gateway.get_record(call_id))["status"] == "no-answer"


async def test_dial_errors_name_their_cause(gateway, api):
    for api.status, expected_status in ((400, 400), (401, 502), (503, 504)):
        status, body = await gateway.request_api("POST", "/calls", ORDER)
        assert status == expected_status and body["error"]["message"].startswith("Telnyx")
    assert len(api.requests) == 3
    status, body = await gateway.request_api("POST", "/calls", ORDER | {"carrier": "asterisk"})
    assert (status, body["error"]["param"]) == (400, "carrier") and "telnyx, plivo" in body["error"]["message"]


async def test_doctor_checks_each_carrier(api, monkeypatch):
    settings = Settings(public_url="https://gw.example.com", telnyx_api_url=api.url, plivo_api_url=api.url)

    async def get_verdicts():
        checks = (check_telnyx, check_plivo, check_asterisk)
        return [[finding.verdict for finding in await run_check(check, settings)] for check in checks]

    assert await get_verdicts() == [["note"]] * 3
    for name, value in CARRIER_VARIABLES.items():
        monkeypatch.setenv(name, value)
    api.body = {"data": {"voice_method": "post", "voice_url": "https://gw.example.com/telnyx/voice"}, "objects": []}
    assert await get_verdicts() == [["ok", "ok"], ["ok", "note"], ["ok"]]
    for name in ("TELNYX_PUBLIC_KEY", "PLIVO_AUTH_TOKEN", "OFFHOOK_ASTERISK_PASSWORD"):
        monkeypatch.setenv(name, "wrong")
    assert await get_verdicts() == [["FAIL"], ["FAIL"], ["FAIL", "ok"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a call from another host gets 403"),
        ({"sip_peers": ("0.0.0.0/0",)}, "set --sip-public-address"),
        ({"sip_peers": ("0.0.0.0/0",), "sip_public_address": "192.0.2.1"}, "are accepted from 0.0.0.0/0"),
        ({"sip_account": "sip:line@127.0.0.1"}, "needs OFFHOOK_SIP_PASSWORD"),
    ],
)
async def test_doctor_checks_sip_settings(options, expected):
    findings = await run_check(check_sip, Settings(sip_listen="0.0.0.0:5060", **options))
    assert expected in findings[-1].text
