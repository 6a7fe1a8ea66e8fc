import asyncio
import os
import sys
import time

import pytest

from offhook.cli.address import Address
from offhook.cli.call import place_and_follow_call
from offhook.errors import OffhookError
from offhook.gateway.store import reservations
from tests.support.gateway import API_KEY, wait_until

DIAL_REQUEST = {"to": "+1 (202) 555-0142", "from": "+12025550100"}


@pytest.fixture
async def gateway(start_gateway, twilio):
    return await start_gateway(twilio_api_url=twilio.url)


def place_call(gateway, key=None, **fields):
    return gateway.request_api("POST", "/calls", DIAL_REQUEST | fields, {"Idempotency-Key": key} if key else {})


async def test_call_is_placed_answered_and_recorded(start_gateway, twilio, app, tmp_path):
    gateway = await start_gateway(twilio_api_url=twilio.url, agent_url=app.ws_url, greeting="Not this.")
    parameters = {"ticket": "42", "card": "4111111111111111"}
    status, placed = await place_call(gateway, greeting="Hello & <you>.", speed=1.5, parameters=parameters)
    [created_call] = twilio.created
    assert (status, placed["id"], placed["status"], placed["to"]) == (
        201,
        created_call["Sid"],
        "queued",
        "+12025550142",
    )
    assert (
        created_call["Events"] == ["initiated", "ringing", "answered", "completed"]
        and "MachineDetection" not in created_call
    )
    assert not await gateway.node.redis.keys("*token*"), "Twilio may queue the call for hours"
    async with twilio.answer_call(gateway) as call:
        setup = await app.receive_message("setup")
        await call.wait_for("playing")
    record = await twilio.report_status(gateway, "completed")
    assert (setup["direction"], setup["customParameters"]) == ("outbound-api", parameters)
    assert placed["parameters"] == record["parameters"] == {"ticket": "42", "card": "•" * 16}
    assert (record["status"], record["speed"], record["turns"][0]["text"]) == ("completed", 1.5, "Hello & <you>.")


async def test_named_agent_receives_unmasked_parameters(start_gateway, twilio, tmp_path):
    (path := tmp_path / "agents.toml").write_text('[agents.desk]\ngreeting = "Ending in {{ card[-4:] }}."\n')
    gateway = await start_gateway(twilio_api_url=twilio.url, agents=path)
    await place_call(gateway, agent="desk", parameters={"card": "4111111111111111"})
    async with twilio.answer_call(gateway) as call:
        await call.wait_for("playing")
    record = await twilio.report_status(gateway, "completed")
    assert (record["turns"][0]["text"], record["parameters"]) == ("Ending in 1111.", {"card": "•" * 16})


async def test_status_reports_tolerate_repeats_and_reordering(gateway, twilio):
    await place_call(gateway)
    reports = ["ringing", "initiated", "queued", "ringing", "no-answer", "ringing", "completed"]
    statuses = [(await twilio.report_status(gateway, status, SipResponseCode="487"))["status"] for status in reports]
    assert statuses == ["ringing"] * 4 + ["no-answer"] * 3
    record = await gateway.get_record(twilio.created[0]["Sid"])
    assert (record["end_reason"], record["error"]) == ("not_connected", "SipResponseCode 487")
    await gateway.request_api("DELETE", f"/calls/{record['id']}/record")
    assert "error" in await twilio.report_status(gateway, "busy"), "a late report does not bring an erased call back"


async def test_idempotency_key_dials_once_across_nodes(start_gateway, twilio, redis_url):
    nodes = [await start_gateway(twilio_api_url=twilio.url, redis_url=redis_url, dial_rate=1) for _ in range(2)]
    twilio.answering.clear()
    requests = asyncio.gather(*(place_call(node, "key") for node in nodes * 4))
    await wait_until(lambda: twilio.created)
    twilio.answering.set()
    assert {(status, call["id"]) for status, call in await requests} == {(201, twilio.created[0]["Sid"])}
    assert len(twilio.created) == 1
    assert (await place_call(nodes[0], "key", to="+12025550199"))[0] == 409
    status, refusal = await place_call(nodes[1], "another")
    assert status == 429 and "--dial-rate" in refusal["error"]["message"]


@pytest.mark.parametrize("fault", ["500", "timeout"])
async def test_unconfirmed_request_is_never_redialed(gateway, twilio, monkeypatch, fault):
    for module in ("carriers.twilio.rest", "outbound.dialer"):
        monkeypatch.setattr(f"offhook.gateway.{module}.DIAL_TIMEOUT_S", 0.3)
    twilio.refusal = 500, 20500, "Internal Server Error"
    if fault == "timeout":
        twilio.answering.clear()
    for _ in range(2):
        status, body = await place_call(gateway, "key", greeting="It rang after all.")
        assert status == 504 and "may have been placed" in body["error"]["message"]
    await twilio.report_status(gateway, "ringing")
    status, call = await place_call(gateway, "key", greeting="It rang after all.")
    assert (status, call["status"], len(twilio.created)) == (201, "ringing", 1)


async def test_refusal_releases_idempotency_key_and_rate_limit(start_gateway, twilio):
    gateway = await start_gateway(twilio_api_url=twilio.url, dial_rate=1)
    for fields, status, param, cause in [
        ({"to": "555-0142"}, 400, "to", "country code"),
        ({"to": "+1202555"}, 400, "to", "wrong length"),
        ({"to": "+442079460000"}, 403, "to", "--dial-allow"),
        ({"from": None}, 400, "from", "from"),
        ({"speed": 3}, 400, "speed", "2"),
        ({"greting": "Hi"}, 400, "greting", "unknown"),
    ]:
        actual_status, body = await place_call(gateway, "key", **fields)
        assert (actual_status, body["error"]["param"]) == (status, param) and cause in body["error"]["message"]
    twilio.refusal = 400, 21210, "The source phone number provided is not yet verified"
    status, body = await place_call(gateway, "key")
    assert (status, body["error"]["param"]) == (400, "from") and "not yet verified (error 21210)" in str(body)
    twilio.refusal = None
    assert (await place_call(gateway, "key"))[0] == 201 and len(twilio.created) == 2


async def test_zero_dial_rate_blocks_calls(start_gateway, twilio):
    status, body = await place_call(await start_gateway(twilio_api_url=twilio.url, dial_rate=0))
    assert (status, twilio.created) == (429, []) and "--dial-rate allows 0" in body["error"]["message"]


async def test_missing_account_error_names_settings(start_gateway):
    assert "TWILIO_ACCOUNT_SID" in (await place_call(await start_gateway()))[1]["error"]["message"]


@pytest.mark.parametrize(("answered_by", "words"), [("machine_end_beep", "Call us."), ("human", "Hello.")])
async def test_voicemail_plays_only_for_machines(gateway, twilio, callers_line, answered_by, words):
    await place_call(gateway, voicemail="Call us.", greeting="Hello.")
    assert twilio.created[0]["MachineDetection"] == "DetectMessageEnd"
    async with twilio.answer_call(gateway, AnsweredBy=answered_by) as call:
        await call.wait_for("playing")
        call.send_audio(callers_line)
        await call.wait_for("clear" if answered_by == "human" else "closed")
        record = await gateway.get_record(call.id)
    assert (record["answered_by"], record["turns"][0]["text"]) == (answered_by, words)
    assert answered_by == "human" or (record["turns"][0]["heard"], record["status"]) == (words, "completed")


async def test_canceled_call_stays_canceled_if_answered(gateway, twilio):
    _, placed = await place_call(gateway)
    assert (await gateway.request_api("POST", f"/calls/{placed['id']}/say", {"text": "Hi."}))[0] == 409
    _, record = await gateway.request_api("DELETE", f"/calls/{placed['id']}")
    assert record["status"] == "canceled" and twilio.updates == [(placed["id"], {"Status": "canceled"})]
    async with twilio.answer_call(gateway) as call:
        await call.wait_for("closed")
    assert not (call.get_event_times("audio") or call.say_text)


@pytest.mark.parametrize(("status", "may_have_dialed"), [(400, False), (401, False), (500, True)])
async def test_call_command_suggests_key_only_if_unconfirmed(gateway, twilio, monkeypatch, status, may_have_dialed):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    twilio.refusal = status, 20000, "It failed with HTTP 400."
    with pytest.raises(OffhookError) as raised:
        await place_and_follow_call(Address(url=gateway.url), DIAL_REQUEST, "once")
    assert ("--idempotency-key once" in str(raised.value)) == may_have_dialed


async def test_call_command_follows_call_to_end(gateway, twilio):
    command = ["call", DIAL_REQUEST["to"], "--from", DIAL_REQUEST["from"], "--greeting", "Hello.", "--url", gateway.url]
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "offhook",
        *command,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"OFFHOOK_API_KEY": API_KEY},
    )
    assert b"Calling +12025550142" in await process.stdout.readline()
    async with twilio.answer_call(gateway) as call:
        await call.wait_for("quiet")
        await asyncio.sleep(0.1)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0 and "agent:  Hello." in output and output.endswith("[completed]\n")


async def place_calls(nodes):
    """Send one dial request to each of `nodes` concurrently, and return the sorted statuses."""
    return sorted(status for status, _ in await asyncio.gather(*map(place_call, nodes)))


async def test_ringing_calls_keep_their_slots_and_leave_one_for_inbound(start_gateway, twilio, stack):
    gateway = await start_gateway(twilio_api_url=twilio.url, max_calls=5)
    assert await place_calls([gateway] * 8) == [201] * 4 + [503] * 4 and len(twilio.created) == 4

    # Both ring while one slot is free, and so the second must be refused when its stream connects.
    tokens = [await gateway.ring_call(call_id) for call_id in ("CA1", "CA2")]
    first = await stack.enter_async_context(await gateway.open_stream(tokens[0], "CA1"))
    assert (await first.receive_json())["event"] == "media"
    async with await gateway.open_stream(tokens[1], "CA2") as second:
        assert [message async for message in second] == []
    assert await gateway.ring_call("CA3") is None
    assert (await gateway.get_record("CA3"))["end_reason"] == "gateway_full"

    while twilio.created:
        call = await stack.enter_async_context(twilio.answer_call(gateway))
        await call.wait_for("audio")
        twilio.created.pop()
    assert len(gateway.node.session_manager.sessions) == 5


async def test_slots_are_counted_across_nodes(start_gateway, twilio, redis, redis_url):
    nodes = [await start_gateway(twilio_api_url=twilio.url, redis_url=redis_url, max_calls=3) for _ in range(2)]
    async with nodes[1].create_call() as call:
        await call.wait_for("audio")
        assert await place_calls(nodes * 4) == [201] * 4 + [503] * 4


async def test_slot_is_released_however_the_call_ends(start_gateway, twilio, redis, redis_url):
    gateway = await start_gateway(twilio_api_url=twilio.url, redis_url=redis_url, max_calls=1)

    async def take_only_slot():
        assert await place_calls([gateway] * 2) == [201, 503]

    twilio.refusal = 400, 21210, "Refused."
    assert (await place_call(gateway))[0] == 400
    twilio.refusal = None
    await take_only_slot()
    await twilio.report_status(gateway, "no-answer")
    await take_only_slot()
    await gateway.request_api("DELETE", f"/calls/{twilio.created[-1]['Sid']}")
    await take_only_slot()
    async with twilio.answer_call(gateway) as call:
        await call.wait_for("audio")
        assert (await place_call(gateway, "key"))[1]["error"]["code"] == "overloaded"
    await gateway.wait_until_idle()
    assert (await place_call(gateway, "key"))[0] == 201

    [request_id] = await redis.hkeys(reservations.RESERVATIONS_KEY)  # Its final status never arrives.
    expired_at = int(time.time()) - reservations.RESERVATION_TIMEOUT_S
    await redis.hset(reservations.RESERVATIONS_KEY, request_id, f"{expired_at} ")
    await take_only_slot()


async def test_node_local_calls_reserve_only_their_own_nodes_slots(start_gateway, twilio, redis_url, monkeypatch):
    monkeypatch.setattr("offhook.gateway.carriers.base.CarrierAdapter.is_node_local", True)
    local, peer = [await start_gateway(twilio_api_url=twilio.url, redis_url=redis_url, max_calls=2) for _ in range(2)]
    async with await peer.open_stream(await peer.ring_call("CA1"), "CA1") as socket:
        await socket.receive_json()
    await peer.wait_until_idle()
    assert await place_calls([local] * 3) == [201, 201, 503]
    async with await local.open_stream(await local.ring_call("CA2"), "CA2") as socket:
        assert [message async for message in socket] == []


async def test_calls_and_transfers_have_separate_rate_limits(start_gateway, twilio, stack):
    gateway = await start_gateway(twilio_api_url=twilio.url, dial_rate=1)
    assert await place_calls([gateway] * 2) == [201, 429]
    statuses = []
    for _ in range(2):
        call = await stack.enter_async_context(gateway.create_call())
        await call.wait_for("audio")
        statuses.append((await gateway.request_api("POST", f"/calls/{call.id}/transfer", {"to": "+12025550199"}))[0])
    assert statuses == [200, 429]
