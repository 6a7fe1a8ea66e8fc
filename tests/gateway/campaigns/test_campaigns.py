import asyncio
import time
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace
from python_calamine import CalamineWorkbook

from offhook.cli.address import Address
from offhook.cli.campaign import run_campaign
from offhook.cli.campaign_options import CampaignFlags
from offhook.gateway.calls.session_config import CALL_ID_PREFIXES, SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState, CallSummary
from offhook.gateway.campaigns import tracker
from offhook.gateway.outbound.dialer import get_request_id
from offhook.gateway.store.campaigns.store import CampaignStore
from offhook.gateway.store.idempotency import IdempotencyStore
from offhook.gateway.store.schema import encode_summary
from tests.gateway.campaigns.harness import (
    FROM,
    count_dials,
    create_file,
    format_number,
    get_results,
    post_campaign,
    start_campaign,
    wait_for_campaign,
)
from tests.support.fake_carriers import CARRIER_VARIABLES, FakeRestApi
from tests.support.gateway import API_KEY, wait_until


async def test_command_leaves_voicemail_and_writes_text_cells(gateway, twilio, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    (file := tmp_path / "list.csv").write_text("phone;First Name;status\n(202) 555-0142;Zoë;007\n12;=1+1;\n")
    flags = CampaignFlags(from_=FROM, hours="any", voicemail="Hi {{ first_name }}.")
    output = tmp_path / "results.xlsx"
    command = asyncio.create_task(run_campaign(Address(url=gateway.url), file, flags, output, None))
    await wait_until(lambda: twilio.created or command.done())
    async with twilio.answer_call(gateway, AnsweredBy="machine_end_beep") as call:
        await call.wait_for("playing")
    record = await twilio.report_status(gateway, "completed")
    await command
    assert record["turns"][0]["text"] == "Hi Zoë."
    assert "Row 3 is skipped: phone must be one number" in capsys.readouterr().out
    assert [
        row[:6] for row in CalamineWorkbook.from_path(output).get_sheet_by_index(0, load_merged_cells=False).to_python()
    ] == [
        ["phone", "First Name", "input_status", "status", "attempts", "call_id"],
        ["(202) 555-0142", "Zoë", "007", "voicemail", "1", record["id"]],
        ["12", "=1+1", "", "invalid", "0", ""],
    ]


async def test_pacing_pause_opt_out_and_erasure(gateway, twilio, start_reporting):
    path = await start_campaign(gateway, create_file(8))
    await wait_for_campaign(gateway, path, lambda campaign: len(twilio.created) >= 4 and campaign["cause"])
    assert await gateway.ring_call(), "the fifth slot is kept for an inbound call"
    await gateway.request_api("PATCH", path, {"status": "paused"})
    start_reporting(gateway)
    campaign = await wait_for_campaign(gateway, path, lambda campaign: not campaign["counts"]["calling"])
    assert (len(twilio.created), campaign["counts"]["pending"]) == (4, 4) and campaign["expires_at"]

    await gateway.request_api("PUT", f"/do-not-call/{format_number(6)}")
    for index in (0, 7):
        assert await gateway.request_api("DELETE", f"/contacts/{format_number(index)}") == (200, {"erased": 1})
    assert not (await gateway.request_api("PATCH", path, {"status": "running"}))[1]["expires_at"]
    assert sum((await wait_for_campaign(gateway, path))["counts"].values()) == 8
    assert count_dials(twilio) == {format_number(index): 1 for index in range(6)}
    rows = await get_results(gateway, path)
    assert [row["status"] for row in rows] == ["erased", *["completed"] * 5, "do-not-call", "erased"]
    assert set(rows[0].values()) == {"", "0", "erased"}

    call_id = rows[1]["call_id"]
    await gateway.node.store.set_fields(call_id, encode_summary(CallSummary("=cmd()", None)))
    assert (await get_results(gateway, path))[1]["summary"] == "'=cmd()"
    await gateway.request_api("DELETE", f"/calls/{call_id}/record")
    assert (await get_results(gateway, path))[1]["summary"] == ""
    assert (await gateway.request_api("PATCH", path, {"status": "running"}))[0] == 409
    redis = gateway.node.redis
    assert all([await redis.ttl(key) > 0 for key in await redis.keys("offhook:campaign:*")])
    assert (await gateway.request_api("DELETE", path))[0] == 204
    assert not await redis.keys("offhook:campaign*")


async def test_only_open_zones_are_dialed_and_retries_wait(gateway, twilio, start_reporting):
    start_reporting(gateway, lambda to, attempt: "busy")
    hour = datetime.now(UTC).hour
    content = f"phone,time_zone\n{format_number(0)},Asia/Tokyo\n{format_number(1)},Etc/UTC\n"
    path = await start_campaign(gateway, content, hours=f"{hour:02}:00-{(hour + 3) % 24:02}:00")
    campaign = await wait_for_campaign(gateway, path, lambda campaign: campaign["next_call_at"] and twilio.created)
    campaign = await wait_for_campaign(gateway, path, lambda campaign: campaign["counts"]["pending"] == 2)
    assert count_dials(twilio) == {format_number(1): 1}
    assert round((datetime.fromisoformat(campaign["next_call_at"]).timestamp() - time.time()) / 600) == 6
    await gateway.request_api("PATCH", path, {"status": "canceled"})
    assert [(row["status"], row["attempts"]) for row in await get_results(gateway, path)] == [
        ("canceled", "0"),
        ("canceled", "1"),
    ]


async def test_refused_account_pauses_without_using_attempts(gateway, twilio, start_reporting):
    twilio.refusal = 401, 20003, "Authenticate"
    path = await start_campaign(gateway, create_file(30))
    campaign = await wait_for_campaign(gateway, path, lambda each: each["expires_at"])
    assert (campaign["status"], campaign["counts"]["pending"]) == ("paused", 30)
    assert "TWILIO_AUTH_TOKEN" in campaign["cause"]


async def test_dead_nodes_claims_are_recovered(gateway, twilio, start_reporting, monkeypatch):
    monkeypatch.setattr(tracker, "CLAIM_TIMEOUT_S", 1)
    monkeypatch.setattr(tracker, "UNCONFIRMED_TIMEOUT_S", 1)
    gateway.node.engine_handle.is_draining = True
    path = await start_campaign(gateway, create_file(2), retry_minutes=0)
    store = CampaignStore(gateway.node.redis, 60)
    unsent, unreported = [await store.claim_contact(path.split("/")[-1], [0]) for _ in range(2)]
    gateway.node.engine_handle.is_draining = False
    state = CallState(CallRecord(id="", direction="outbound-api", from_=FROM, to=""), SessionConfig(""))
    request_id = get_request_id(unreported.attempt.idempotency_key.encode())
    await IdempotencyStore(gateway.node.redis).claim_request(request_id, state)
    assert await store.replace_attempt(unreported, replace(unreported.attempt, sent_at=time.time()))
    start_reporting(gateway)
    await wait_for_campaign(gateway, path)
    assert [row["status"] for row in await get_results(gateway, path)] == ["completed", "unconfirmed"]
    assert count_dials(twilio) == {format_number(0): 1}, "the carrier may still be queuing the other call"
    assert not await store.replace_attempt(unsent, replace(unsent.attempt, sent_at=time.time())), "it is fenced"


async def test_sip_call_ringing_on_a_dead_worker_releases_its_slot(gateway, start_reporting):
    gateway.node.engine_handle.is_draining = True
    path = await start_campaign(gateway, create_file(2), concurrency=1)
    store = CampaignStore(gateway.node.redis, 60)
    claim = await store.claim_contact(path.split("/")[-1], [0])
    call_id = CALL_ID_PREFIXES["sip"] + "0" * 32
    started_at = datetime.now(UTC) - timedelta(minutes=2)
    record = CallRecord(id=call_id, status="ringing", direction="outbound-api", from_=FROM, to="")
    state = CallState(replace(record, started_at=started_at), SessionConfig(call_id))
    await gateway.node.store.update_call(call_id, lambda stored: state)
    request_id = get_request_id(claim.attempt.idempotency_key.encode())
    idempotency_store = IdempotencyStore(gateway.node.redis)
    await idempotency_store.claim_request(request_id, state)
    await idempotency_store.bind_call_id(request_id, call_id)
    assert await store.replace_attempt(claim, replace(claim.attempt, sent_at=started_at.timestamp(), carrier="sip"))
    gateway.node.engine_handle.is_draining = False
    start_reporting(gateway)
    await wait_for_campaign(gateway, path)
    assert [row["status"] for row in await get_results(gateway, path)] == ["unconfirmed", "completed"]
    assert (await gateway.get_record(call_id))["status"] == "canceled"


async def test_validation_idempotency_and_other_carriers(start_gateway, stack):
    api = await FakeRestApi().start(stack)
    gateway = await start_gateway(CARRIER_VARIABLES, telnyx_api_url=api.url, plivo_api_url=api.url)
    bad_fields = {"hours": "9-5", "attempts": "x", "agent": "x", "voicemail": "{{ x }}", "carrier": "x", "x": "1"}
    for name, value in bad_fields.items():
        status, body = await post_campaign(gateway, create_file(1), **{name: value})
        assert (status, body["error"]["param"]) == (400, name)
    assert (await post_campaign(gateway, "name\nAda\n"))[1]["error"]["param"] == "contacts"
    status, report = await post_campaign(gateway, create_file(1), dry_run=True)
    assert (status, report["counts"], report["variables"]) == (200, {"pending": 1}, ["first_name"])
    assert not await gateway.node.redis.keys("offhook:campaign*")

    for carrier in ("telnyx", "plivo", "plivo"):
        assert (await post_campaign(gateway, create_file(1), {"Idempotency-Key": carrier}, carrier=carrier))[0] == 201
    assert (await post_campaign(gateway, create_file(2), {"Idempotency-Key": "plivo"}, carrier="plivo"))[0] == 409
    await wait_until(lambda: {path[:3] for _, path, _ in api.requests} == {"/v1", "/v2"})
    assert len((await gateway.request_api("GET", "/campaigns"))[1]["data"]) == len(api.requests) == 2
