"""The scenarios that every carrier must pass. A scenario's calls run concurrently on one node."""

import asyncio

import pytest

from offhook.client import ApiKey
from offhook.codecs import mulaw
from offhook.engine.backends.tone import CHARS_PER_S
from offhook.loadtest.calls.report import run_call_test
from offhook.loadtest.options import CallOptions
from tests.gateway.carriers.callers import SipCaller, WebhookCaller
from tests.support.fake_carriers import CARRIER_VARIABLES, WEBHOOK_CARRIERS
from tests.support.gateway import API_KEY, drop_connection, wait_until
from tests.support.sip_phone import find_free_port

DESK = "+12025550150"
LONG_TEXT = "This second sentence goes on and on for a good many seconds, and then for a few more. " * 3


@pytest.fixture
def run_scenario(start_gateway, monkeypatch):
    monkeypatch.setattr("offhook.call.hangup.TRANSFER_GRACE_S", 0)

    async def run_scenario(scenario, greeting="Hi.", *, includes_sip=True):
        sip_address = f"127.0.0.1:{find_free_port()}" if includes_sip else None
        gateway = await start_gateway(CARRIER_VARIABLES, greeting=greeting, sip_listen=sip_address, dial_allow=("+1",))
        callers = [WebhookCaller(gateway, carrier) for carrier in WEBHOOK_CARRIERS]
        callers += [SipCaller(gateway, sip_address)] if includes_sip else []

        async def run_call(caller):
            try:
                async with caller.exit_stack:
                    await caller.start_call()
                    await wait_until(lambda: caller.voiced_audio)
                    await scenario(caller)
            except Exception as error:
                error.add_note(f"carrier: {caller.carrier}")
                raise

        async with asyncio.TaskGroup() as tasks:
            for caller in callers:
                tasks.create_task(run_call(caller))

    return run_scenario


async def test_greeting_is_played_and_hang_up_is_recorded(run_scenario):
    async def scenario(caller):
        await caller.wait_for_record(lambda record: record["turns"] and record["turns"][0]["heard"] == "Hi.")
        await caller.hang_up()
        record = await caller.wait_for_record()
        assert (record["from"], record["to"], record["direction"]) == (caller.from_, caller.to, "inbound")
        assert (record["status"], record["end_reason"]) == ("completed", "caller_hung_up")
        assert record["carrier"] == caller.carrier

    await run_scenario(scenario)


async def test_barge_in_stops_audio_and_records_what_was_heard(run_scenario, callers_line):
    async def scenario(caller):
        await wait_until(lambda: len(caller.voiced_audio) > 1.5 * mulaw.SAMPLE_RATE)
        caller.send_audio(callers_line)
        record = await caller.wait_for_record(lambda record: record["turns"][0]["interrupted"])
        byte_count = len(caller.voiced_audio)
        await asyncio.sleep(0.2)
        assert len(caller.voiced_audio) == byte_count
        heard = record["turns"][0]["heard"]
        assert LONG_TEXT.startswith(heard)
        # `heard` ends at a word boundary, and the longest word has 8 characters.
        assert len(heard) == pytest.approx(byte_count / mulaw.SAMPLE_RATE * CHARS_PER_S, abs=10)

    await run_scenario(scenario, LONG_TEXT)


async def test_dtmf_in_both_directions(run_scenario):
    async def scenario(caller):
        assert await caller.receive_digits("1#") == "1#"
        await caller.send_dtmf("5")
        record = await caller.wait_for_record(lambda record: any(turn.get("keypress") for turn in record["turns"]))
        assert record["recoveries"] == 0

    await run_scenario(scenario)


async def test_unanswered_transfer_resumes_and_answered_transfer_ends(run_scenario):
    async def scenario(caller):
        assert await caller.answer_transfer(DESK, "busy") == DESK
        await caller.wait_for_resume("transfer-busy")
        assert await caller.answer_transfer(DESK, "completed") == DESK
        await wait_until(lambda: caller.has_ended)
        record = await caller.wait_for_record()
        assert (record["status"], record["end_reason"], record["transferred_to"]) == ("completed", "transferred", DESK)

    await run_scenario(scenario)


async def test_simultaneous_hang_ups_end_the_call_once(run_scenario):
    async def scenario(caller):
        gateway = caller.gateway
        (status, _), _ = await asyncio.gather(
            gateway.request_api("DELETE", f"/calls/{caller.call_id}"), caller.hang_up()
        )
        record = await caller.wait_for_record()
        assert (status, record["status"], record["recoveries"]) == (200, "completed", 0)
        assert record["end_reason"] in ("caller_hung_up", "operator_hung_up")
        await wait_until(lambda: caller.call_id not in gateway.node.session_manager.sessions)

    await run_scenario(scenario, LONG_TEXT)


async def test_warm_transfer_connects_only_after_the_key(run_scenario):
    """Direct SIP calls the callee itself, which sip/test_adapter.py covers."""

    async def scenario(caller):
        simulator = caller.call.twilio
        post_webhook = simulator._post_webhook
        keys = [None, "1"]

        async def screen_callee(url):
            """Answer as the callee before the <Dial> ends."""
            if (dial := simulator.executed_verbs[-1]).tag == "Dial":
                screening_url = dial.get("confirmSound") or dial[0].get("url")
                prompt = await post_webhook(screening_url)
                async with caller.gateway.http.get(prompt.findtext(".//Play"), raise_for_status=True) as response:
                    assert (await response.read()).startswith(b"RIFF")
                if key := keys.pop(0):
                    fields = {"DialAction": "connected"} if caller.carrier == "plivo" else {"Digits": key}
                    simulator.webhook_form |= fields
                    result = await post_webhook(dial.get("callbackUrl") or prompt[0].get("action"))
                    assert len(result) == 0
            return await post_webhook(url)

        simulator._post_webhook = screen_callee
        await caller.send_command("transfer", to=DESK, summary="A refund.")
        await caller.wait_for_resume("transfer-declined")
        await caller.send_command("transfer", to=DESK, summary="It is urgent.")
        await wait_until(lambda: caller.has_ended)
        assert (await caller.wait_for_record())["end_reason"] == "transferred"

    await run_scenario(scenario, includes_sip=False)


async def test_malformed_messages_are_skipped_and_broken_stream_recovers(run_scenario):
    async def scenario(caller):
        call = caller.call
        websocket = getattr(call.socket, "websocket", call.socket)
        for text in ("", "[", '{"event": "media"}', '{"event": "DTMF_END", "digit": "x"}', '{"event": "error"}'):
            await websocket.send_str(text)
        await caller.send_command("say", text="Still here.")
        await call.wait_for("audio", after=call.now)
        assert not call.get_event_times("dropped")
        drop_connection(websocket)
        record = await caller.wait_for_record(lambda record: record["recoveries"])
        assert record["status"] == "in-progress"

    await run_scenario(scenario, includes_sip=False)


async def test_load_test_completes_calls(start_gateway, callers_line):
    gateway = await start_gateway(CARRIER_VARIABLES)

    async def run_load_test(carrier):
        options = CallOptions(calls=1, seconds=1, ramp=0, carrier=carrier)
        audio = [mulaw.decode(callers_line)]
        report = await run_call_test(gateway.url, ApiKey(API_KEY), audio, options, lambda *_: None, asyncio.Event())
        assert (report.results["calls"], report.results["failures"]) == (1, 0), carrier

    await asyncio.gather(*map(run_load_test, WEBHOOK_CARRIERS[1:]))
    _, page = await gateway.get_json("/v1/calls")
    assert {record["carrier"] for record in page["data"]} == set(WEBHOOK_CARRIERS[1:])


async def test_carriers_are_off_without_credentials(gateway):
    for path in ("telnyx/voice", "plivo/voice", "asterisk/after-stream"):
        async with gateway.http.post(f"{gateway.url}/{path}") as response:
            assert response.status == 404
