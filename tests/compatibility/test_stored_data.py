"""Data that earlier releases wrote is read without loss, and is written back in the same format."""

import asyncio
import base64
import json
from datetime import UTC, datetime

import msgspec
import pytest

from offhook.gateway.store.calls import CallStore
from offhook.loadtest.calls.results import Results as CallResults
from offhook.loadtest.speech.results import Results as SpeechResults
from tests.compatibility.loader import FIXTURE_DIRECTORY, load_fixture, restore_call
from tests.support.gateway import wait_until

CALL_FIXTURES = ["call_live", "call_transferring", "call_finished"]


# What later releases added to a call, with the values that a stored call of the first release gets.
ADDED_FIELDS = {"agent": "default", "parameters": {}, "summary": None, "outcome": None, "tool_calls": []}
ADDED_FIELDS |= {"carrier": "twilio"}


@pytest.fixture
async def gateway(start_gateway, redis_url, twilio):
    return await start_gateway(redis_url=redis_url, twilio_api_url=twilio.url)


def add_new_fields(record, config_json):
    return record | ADDED_FIELDS | {"parameters": (json.loads(config_json)["order"] or {}).get("parameters", {})}


def parse_call_hash(fields):
    return {name: json.loads(value) for name, value in fields.items() if name not in ("seen_at", "recording_url")}


async def read_hash(redis, key):
    return {name.decode(): value.decode() for name, value in (await redis.hgetall(key)).items()}


@pytest.mark.parametrize("name", CALL_FIXTURES)
async def test_stored_call_is_returned_by_the_api(gateway, redis, name):
    fixture = await restore_call(redis, name)
    expected = add_new_fields(fixture["response"], fixture["hash"]["plan"])
    assert await gateway.get_json(f"/v1/calls/{expected['id']}") == (200, expected)
    listing = {"object": "list", "data": [expected], "has_more": False, "next": None}
    assert await gateway.get_json("/v1/calls") == (200, listing)


@pytest.mark.parametrize("name", CALL_FIXTURES)
async def test_stored_call_is_rewritten_unchanged(redis, name):
    fixture = await restore_call(redis, name)
    expected = parse_call_hash(fixture["hash"])
    expected["call"] |= ADDED_FIELDS | {"recording_url": fixture["hash"].get("recording_url")}
    async with CallStore(redis, 60).run_writer() as store:
        state = await store.get_state(fixture["response"]["id"])
        await redis.flushall()
        store.save_state(state)
    if expected["custody"]["node"]:  # A session writes its turns separately.
        expected = {field: value for field, value in expected.items() if not field.startswith("turn:")}
    assert parse_call_hash(await read_hash(redis, fixture["key"])) == expected
    keys = {key for key in await redis.keys() if not key.startswith(b"offhook:index:")}
    assert keys == {fixture["key"].encode(), b"offhook:calls", b"offhook:due"}


async def test_new_turns_have_the_stored_fields(gateway, callers_line):
    expected = load_fixture("call_finished")["response"]["turns"]
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        await call.wait_for("playing", after=await call.wait_for("clear", after=call.send_audio(callers_line)))
    turns = (await gateway.get_record(call.id))["turns"]
    assert [turn.keys() - {"author"} for turn in turns] == [turn.keys() for turn in expected[:3]]
    assert turns[2]["delay_ms"].keys() == expected[2]["delay_ms"].keys()


async def test_stored_live_call_is_recovered(gateway, redis, app):
    fixture = await restore_call(redis, "call_live")
    call_id = fixture["response"]["id"]
    config = json.loads(fixture["hash"]["plan"])
    config["relay"]["attributes"]["url"] = app.ws_url
    # With its stored answer time, the call would exceed --max-call-seconds.
    changes = {"answered_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    record = json.loads(fixture["hash"]["call"]) | changes
    await redis.hset(fixture["key"], mapping={"plan": json.dumps(config), "call": json.dumps(record)})
    document = await gateway.post_webhook(f"{gateway.url}/twilio/after-stream", CallSid=call_id)
    async with await gateway.open_stream(document.find("Connect/Stream/Parameter").get("value"), call_id):
        assert await app.receive_message("setup") == {
            "type": "setup",
            "sessionId": config["session_id"],
            "callSid": call_id,
            "accountSid": "AC" + "1" * 32,
            "parentCallSid": "CA" + "2" * 32,
            "from": "+12025550100",
            "to": "+12025550142",
            "forwardedFrom": "+12025550111",
            "callerName": "Zoë",
            "callType": "SIP",
            "direction": "outbound-api",
            "callStatus": "IN_PROGRESS",
            "customParameters": {
                "tier": "gold",
                "SipHeader_X-Ticket": "42",
                "ticket": "42",
                "offhookResumed": "recovered",
            },
        }
        assert await gateway.get_record(call_id) == add_new_fields(
            fixture["response"], fixture["hash"]["plan"]
        ) | changes | {"recoveries": 2}


async def test_stored_transfer_is_dialed(gateway, redis):
    await restore_call(redis, "call_transferring")
    document = await gateway.post_webhook(f"{gateway.url}/twilio/after-stream")
    assert document.findtext("Dial/Number") == "+12025550199"


async def test_stored_token_admits_a_stream(gateway, redis):
    fixture = load_fixture("stream_token")
    await gateway.ring_call()
    await redis.set(fixture["key"], fixture["value"])
    async with await gateway.open_stream(fixture["token"]) as socket:
        assert (await socket.receive_json())["event"] == "media"
        await gateway.get_record("CA1")
        assert json.loads(await redis.hget("offhook:call:CA1", "plan")) == json.loads(fixture["value"])


async def test_stored_dial_request_is_not_dialed_again(gateway, redis, twilio):
    fixture = load_fixture("dial_request")
    await redis.hset(fixture["key"], mapping=fixture["pending"])
    order_id = fixture["key"].removeprefix("offhook:order:")
    call_id = fixture["confirmed"]["call"]
    await gateway.post_webhook(f"{gateway.url}/twilio/status?offhook_order={order_id}", CallSid=call_id)
    assert await read_hash(redis, fixture["key"]) == fixture["confirmed"]
    response = await gateway.request_api(
        "POST", "/calls", fixture["request"], {"Idempotency-Key": fixture["idempotency_key"]}
    )
    assert response == (
        201,
        json.loads(fixture["pending"]["file"])["record"]
        | ADDED_FIELDS
        | {"id": call_id, "parameters": fixture["request"]["parameters"]},
    )
    assert not twilio.created


async def test_dial_request_is_written_in_the_stored_format(gateway, redis, twilio):
    fixture = load_fixture("dial_request")
    twilio.answering.clear()
    headers = {"Idempotency-Key": fixture["idempotency_key"]}
    request = asyncio.create_task(gateway.request_api("POST", "/calls", fixture["request"], headers))
    await wait_until(lambda: twilio.created)
    fields = await read_hash(redis, fixture["key"])
    twilio.answering.set()
    await request
    actual = json.loads(fields["file"])
    expected = json.loads(fixture["pending"]["file"])
    expected["record"] |= ADDED_FIELDS | {"parameters": fixture["request"]["parameters"]}
    expected["record"] |= {name: actual["record"][name] for name in ("seed", "started_at")}
    expected["plan"]["session_id"] = actual["plan"]["session_id"]
    assert (fields.keys(), actual) == (fixture["pending"].keys(), expected)
    assert await redis.zcard("offhook:dialled") == 1


async def test_stored_voice_is_listed_exported_and_imported(start_gateway, redis, redis_url):
    fixture = load_fixture("voice")
    audio = (FIXTURE_DIRECTORY / "voice.wav").read_bytes()
    await redis.hset("offhook:voices", mapping=fixture["hash"])
    await redis.hset("offhook:voices:recordings", "zoë", audio)
    gateway = await start_gateway(redis_url=redis_url)
    export = fixture["export"] | {"audio": base64.b64encode(audio).decode()}
    assert await gateway.get_json("/v1/voices/Zoë") == (200, export)

    _, listing = await gateway.get_json("/v1/voices")
    assert "Base model" in listing["data"][1]["obstacle"]
    listing["data"][1]["obstacle"] = fixture["response"]["data"][1]["obstacle"]  # Its wording may change.
    assert listing == fixture["response"]

    await redis.delete("offhook:voices", "offhook:voices:recordings")
    assert (await gateway.request_api("PUT", "/voices/Zoë", export))[0] == 201
    assert await read_hash(redis, "offhook:voices") == fixture["hash"]
    assert await redis.hgetall("offhook:voices:recordings") == {"zoë".encode(): audio}
    assert await redis.exists("offhook:voices:revision")


@pytest.mark.parametrize(
    ("name", "results_type", "header_fields"),
    [
        ("loadtest_calls", CallResults, set()),
        ("loadtest_speech", SpeechResults, {"highest_rps_that_holds", "runs"}),
    ],
)
def test_load_test_report_round_trips(name, results_type, header_fields):
    report = load_fixture(name)
    header_fields = header_fields | {"format", "passed", "url", "model", "options"}
    results = {field: value for field, value in report.items() if field not in header_fields}
    for expected in [results, *report.get("runs", [])]:
        assert json.loads(msgspec.json.encode(msgspec.convert(expected, results_type))) == expected
