"""Commands sent to a node that does not own the call."""

import asyncio

import pytest

from offhook.call.announcements import ENGLISH
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.errors import OverloadedError
from offhook.gateway.carriers.webhook.markup import APOLOGY
from tests.support.gateway import wait_until

TRANSFER_NUMBER = "+12025550199"


@pytest.fixture
async def nodes(start_gateway, redis_url, app):
    settings = {"redis_url": redis_url, "agent_url": app.ws_url, "dial_allow": ("+1", "pbx.example.com")}
    return [await start_gateway(**settings) for _ in range(2)]


def get_verbs(call):
    return [verb.tag for verb in call.twilio.executed_verbs]


async def test_say_interrupt_and_hang_up_commands(nodes, app):
    owner, other = nodes
    async with owner.create_call() as call:
        path = f"/calls/{call.id}"
        await app.send("text", token="A long reply that goes on and on, until somebody stops it.", last=True)
        await call.wait_for("playing")
        assert (await other.request_api("POST", f"{path}/interrupt"))[1]["turns"][0]["interrupted"]
        await asyncio.gather(call.wait_for("clear"), app.receive_message("interrupt"))
        status, record = await other.request_api("POST", f"{path}/say", {"text": "It is **$5** <now>."})
        assert (status, record["turns"][1]["text"]) == (200, "It is **$5** <now>.")
        await call.wait_for("audio", after=call.get_event_times("clear")[0])
        for method, route, body, expected in [
            ("POST", "/say", {"text": " "}, (400, "text")),
            ("POST", "/digits", {"digits": "12<"}, (400, "digits")),
            ("PATCH", "", {"speed": 2.5}, (400, "speed")),
            ("POST", "/transfer", {"to": "+442079460000"}, (403, "to")),
            ("DELETE", "/record", None, (409, None)),
        ]:
            status, error = await other.request_api(method, path + route, body)
            assert (status, error["error"]["param"]) == expected
        _, error = await other.request_api("POST", f"{path}/digits", {"digits": "12x"})
        assert error["error"]["message"] == "digits: Expected one or more of 0 to 9, *, # and w."
        assert (await other.request_api("DELETE", path))[1]["end_reason"] == "operator_hung_up"
        await call.wait_for("closed")
    assert get_verbs(call) == ["Connect", "Hangup"]
    assert [(await other.request_api("POST", f"{call_path}/interrupt"))[0] for call_path in (path, "/calls/CA0")] == [
        409,
        404,
    ]


async def test_speed_change_applies_at_next_sentence_without_gap(nodes, app):
    owner, other = nodes
    sentence = "This sentence takes three seconds to be said. "
    async with owner.create_call() as call:
        await app.send("text", token=sentence * 2, last=True)
        await call.wait_for("playing")
        assert (await other.request_api("PATCH", f"/calls/{call.id}", {"speed": 2}))[1]["speed"] == 2
        await call.wait_for("quiet")
    seconds = sum(event.duration_s for event in call.timeline)
    assert seconds == pytest.approx(1.5 * len(sentence) / 15, abs=0.25) and not call.get_event_times("clear")
    assert len(call.played_audio) / SAMPLE_RATE > seconds


async def test_dtmf_replaces_stream_and_keeps_agent_socket(nodes, app):
    owner, other = nodes
    async with owner.create_call(via=[other, owner]) as call:
        await app.send("text", token="One moment.", last=True)
        await app.send("sendDigits", digits="1w2#")
        await app.send("text", token="Done.", last=True)
        await call.wait_for("audio", after=await call.wait_for("dropped"))
        assert call.get_event_times("quiet")[0] <= call.get_event_times("dropped")[0] + 0.05, (
            "they waited for the words before them"
        )
        await call.send_dtmf("5")
        await app.receive_message("dtmf")
        record = (await other.request_api("POST", f"/calls/{call.id}/digits", {"digits": "9"}))[1]
        await wait_until(lambda: get_verbs(call).count("Play") == 2)
        await app.send("text", token="Back.", last=True)
        await call.wait_for("audio", after=call.now)
    assert [verb.get("digits") for verb in call.twilio.executed_verbs if verb.tag == "Play"] == ["1w2#", "9"]
    assert [message["type"] for message in app.messages].count("setup") == 1
    assert (record["recoveries"], record["turns"][1]["keypress"]) == (0, True) and "1w2" not in str(record)


@pytest.mark.parametrize(("to", "noun"), [(TRANSFER_NUMBER, "Number"), ("sip:desk@pbx.example.com?X-A=1&X-B=2", "Sip")])
async def test_unanswered_transfer_resumes_call(nodes, app, to, noun):
    owner, other = nodes
    async with owner.create_call() as call:
        await app.receive_message("setup")
        call.twilio.dial_status = "no-answer"
        assert (await other.request_api("POST", f"/calls/{call.id}/transfer", {"to": to}))[0] == 200
        assert (await app.receive_message("setup"))["customParameters"] == {"offhookResumed": "transfer-no-answer"}
        await call.wait_for("playing")
        call.twilio.dial_status = "completed"
        await other.request_api("POST", f"/calls/{call.id}/transfer", {"to": to})
        await call.wait_for("closed")
    record = await other.get_record(call.id)
    assert (
        get_verbs(call) == ["Connect", "Dial", "Connect", "Dial", "Hangup"]
        and call.twilio.executed_verbs[1].findtext(noun) == to
    )
    assert (record["status"], record["end_reason"], record["transferred_to"]) == ("completed", "transferred", to)
    assert record["turns"][0]["heard"] == ENGLISH.nobody_answered


@pytest.mark.parametrize(("dial_status", "last_words"), [("completed", ""), ("busy", APOLOGY)])
async def test_fallback_on_agent_failure_or_overload(start_gateway, app, dial_status, last_words):
    gateway = await start_gateway(agent_url=app.ws_url, fallback_to=TRANSFER_NUMBER, max_calls=1, failure_message="Oh.")
    async with gateway.create_call() as call:
        call.twilio.dial_status = dial_status
        await app.receive_message("setup")
        assert (await gateway.post_webhook(f"{gateway.url}/twilio/voice")).findtext("Dial/Number") == TRANSFER_NUMBER
        await app.socket.close()
        await call.wait_for("closed")
    assert (call.twilio.executed_verbs[1].findtext("Number"), call.say_text) == (TRANSFER_NUMBER, last_words)


async def test_recording_url_is_stored(start_gateway):
    gateway = await start_gateway(record=True)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        callback = call.twilio.executed_verbs[0].find("Recording").get("recordingStatusCallback")
        await gateway.post_webhook(callback, CallSid=call.id, RecordingUrl="https://api.example.com/RE1")
    await gateway.wait_until_idle()
    assert (await gateway.get_record(call.id))["recording_url"] == "https://api.example.com/RE1"


async def test_sip_headers_reach_agent_and_digits_are_not_stored(start_gateway, app, redis_url, redis):
    call = (await start_gateway(agent_url=app.ws_url, redis_url=redis_url)).create_call()
    call.twilio.webhook_form |= {"SipCallId": "a@b", "SipHeader_X-Ticket": "<42>", "Digits": "4111111111111111"}
    async with call:
        setup = await app.receive_message("setup")
    assert (setup["callType"], setup["customParameters"]) == ("SIP", {"SipHeader_X-Ticket": "<42>"})
    assert "4111111111111111" not in str(await redis.hgetall(f"offhook:call:{call.id}"))


async def test_voice_load_result_is_same_on_every_node(nodes, monkeypatch):
    async def load_voice(voice):
        await asyncio.sleep(0.3)
        if voice.name == "crowded":
            raise OverloadedError("There is no room.")
        return voice

    monkeypatch.setattr("offhook.gateway.calls.controller.COMMAND_TIMEOUT_S", 0.1)
    monkeypatch.setattr(nodes[0].node.engine.voices, "load_voice", load_voice)
    async with nodes[0].create_call() as call:
        await wait_until(lambda: nodes[0].node.session_manager.sessions)
        await nodes[0].node.store.flush(10)
        for node in nodes:
            assert (await node.request_api("PATCH", f"/calls/{call.id}", {"voice": "slow"}))[0] == 200
            status, answer = await node.request_api("PATCH", f"/calls/{call.id}", {"voice": "crowded"})
            assert (status, answer["error"]["message"]) == (503, "There is no room.")
