"""--twiml-url: the gateway in front of an app that was written for ConversationRelay."""

import asyncio
import math

import aiohttp
import pytest
from aiohttp import web
from structlog.testing import capture_logs
from yarl import URL

from offhook.call.config import CallConfig, InputType
from offhook.engine.backend import ONE_STREAM
from offhook.errors import InvalidVoiceError
from offhook.gateway.agents.relay import connection
from offhook.gateway.agents.relay.attributes import log_ignored_once, parse_call_config
from offhook.gateway.carriers.twilio import rest, session_limits
from offhook.gateway.carriers.webhook.markup import APOLOGY
from tests.support.gateway import sign_request, wait_until


def build_connect(app, attributes="", children="", connect='action="../done?a=1&amp;b=2"'):
    noun = f'<ConversationRelay url="{app.ws_url}" {attributes}>{children}</ConversationRelay>'
    return f"<Connect {connect}>{noun}</Connect>"


@pytest.fixture
async def gateway(start_gateway, app):
    return await start_gateway(twiml_url=f"{app.url}/ivr/voice")


async def test_relay_becomes_stream_and_action_receives_handoff(gateway, app):
    attributes = 'welcomeGreeting="Hi &amp; welcome." events="speaker-events tokens-played" brandNew="x"'
    noun = build_connect(app, attributes, '<Parameter name="a" value="&lt;b"/>')
    app.pages = {"/ivr/voice": f"<Response>{noun}</Response>", "/done": "<Response><Say>Next.</Say></Response>"}
    async with gateway.create_call() as call:
        setup = await app.receive_message("setup")
        await call.send_dtmf("1")
        infos = [await app.receive_message("info") for _ in range(3)]
        await app.send("end", handoffData='{"to": "sales"}')
        await call.wait_for("closed")
    assert setup["customParameters"] == {"a": "<b"} and call.say_text == "Next."
    assert [(info["name"], info["value"]) for info in infos] == [
        ("agentSpeaking", "on"),
        ("agentSpeaking", "off"),
        ("tokensPlayed", "Hi & welcome."),
    ]
    assert "dtmf" not in {message["type"] for message in app.messages}, "it is off unless the TwiML asks"
    expected = {"CallSid": call.id, "SessionId": setup["sessionId"], "SessionStatus": "ended", "a": "1", "b": "2"}
    assert (
        app.requests[-1][2].items() >= (expected | {"HandoffData": '{"to": "sales"}', "SessionDuration": "1"}).items()
    )


async def test_other_verbs_are_preserved_and_proxied(gateway, app):
    app.pages["/ivr/voice"] = """<?xml version="1.0"?><Response><Play>hold.mp3</Play>
        <Gather action="menu" method="GET"><Say>1 &lt; 2</Say></Gather><Gather/>
        <Dial><Number url="/whisper" statusCallback="status">+12025550199</Number></Dial>
        <Redirect>https://app.example.com/again</Redirect></Response>"""
    app.pages["/ivr/menu"] = f"<Response>{build_connect(app, connect='')}</Response>"
    first = await gateway.post_webhook(f"{gateway.url}/twilio/voice?tenant=7")
    assert app.requests[0][2]["tenant"] == "7" and first.findtext("Gather/Say") == "1 < 2"
    assert first.findtext("Play") == f"{app.url}/ivr/hold.mp3"
    assert first.find("Dial/Number").attrib == {"url": f"{app.url}/whisper", "statusCallback": f"{app.url}/ivr/status"}
    menu, same_page = (gather.get("action") for gather in first.findall("Gather"))
    assert all(url.startswith(f"{gateway.url}/twilio/app/") for url in (menu, same_page, first.findtext("Redirect")))

    second = await gateway.post_webhook(menu, Digits="1")
    assert app.requests[-1][:2] == ("GET", "/ivr/menu") and app.requests[-1][2]["Digits"] == "1"
    assert second.find("Connect/Stream") is not None and "after-stream?" in second.find("Connect").get("action")
    await gateway.post_webhook(same_page)
    assert app.requests[-1][:2] == ("POST", "/ivr/voice")
    with pytest.raises(aiohttp.ClientResponseError, match="403"):
        await gateway.post_webhook(same_page.rpartition(".")[0] + "." + menu.rpartition(".")[2])


async def test_second_session_keeps_turns(gateway, app):
    app.pages["/ivr/voice"] = app.pages["/done"] = (
        f"""<Response>{build_connect(app, 'welcomeGreeting="Hi."')}</Response>"""
    )
    document = await gateway.post_webhook(f"{gateway.url}/twilio/voice")
    for status, call_status in (("failed", "in-progress"), ("completed", "completed")):
        stream = await gateway.open_stream(document.find("Connect/Stream/Parameter").get("value"))
        await app.receive_message("setup")
        await (app.socket.close() if status == "failed" else stream.send_json({"event": "stop"}))
        async for frame in stream:
            if frame.json()["event"] == "mark":
                await stream.send_str(frame.data)
        document = await gateway.post_webhook(document.find("Connect").get("action"), CallStatus=call_status)
        assert app.requests[-1][2]["SessionStatus"] == status
    assert "closed" in app.requests[1][2]["ErrorMessage"]
    record = await gateway.get_record("CA1")
    assert [turn["text"][:3] for turn in record["turns"]] == ["Hi.", "Sor", "Hi."]
    assert (record["end_reason"], record["error"]) == ("caller_hung_up", None)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (None, "404"),
        ("<html/>", "not TwiML"),
        ("<Response>", "not XML"),
        ("<Response>" + "<a>" * 5000 + "</a>" * 5000 + "</Response>", "elements"),
        ("x" * 99999, "64 KiB"),
    ],
    ids=["missing", "html", "broken", "deep", "huge"],
)
async def test_app_failure_returns_502_and_records_error(gateway, app, page, cause):
    app.pages["/ivr/voice"] = page
    with pytest.raises(aiohttp.ClientResponseError, match="502"):
        await gateway.post_webhook(f"{gateway.url}/twilio/voice")
    record = await gateway.get_record("CA1")
    assert record["end_reason"] == "agent_failed" and cause in record["error"]


async def test_mapped_piper_voice_is_preloaded(start_gateway, tmp_path, monkeypatch):
    def load_voice(name, **_):
        if "nobody" in name:
            raise InvalidVoiceError("voice", "There is no such voice.")

    monkeypatch.setattr("offhook.engine.backends.piper.backend._load_speaker", load_voice)
    monkeypatch.setattr("offhook.engine.backends.piper.backend.PiperBackend.warm_up", lambda _: ONE_STREAM)
    (table := tmp_path / "voices.csv").write_text("name,voice\nA,en_US-nobody-low\nB,en_US-john-medium\n")
    gateway = await start_gateway(model="piper", voice_map=table)
    assert gateway.node.engine.voices.capabilities.voices == ["en_US-ljspeech-medium", "en_US-john-medium"]


async def test_provider_voices_are_mapped_or_logged_once(start_gateway, app, tmp_path):
    (table := tmp_path / "voices.csv").write_text("Name;Voice\nJoanna-Neural;Serena\n")
    gateway = await start_gateway(twiml_url=f"{app.url}/voice", model="random-tiny", voice_map=table)
    cases = [
        ('voice="joanna-neural" language="fr-FR"', "", ("serena", "French")),
        ('voice="Unheard" ttsLanguage="sv-SE"', "", ("ryan", "English")),
        ('voice="Unheard" language="ja-JP"', '<Language code="ja-JP" voice="Ono_Anna"/>', ("ono_anna", "Japanese")),
    ]
    with capture_logs() as logs:
        for attributes, children, expected in cases:
            app.pages["/voice"] = f"<Response>{build_connect(app, attributes, children)}</Response>"
            async with gateway.create_call() as call:
                await wait_until(lambda: call.id in gateway.node.session_manager.sessions)
                record = await gateway.get_record(call.id)
            assert (record["voice"], record["language"]) == expected
    assert [line["name"] for line in logs if "name" in line] == ["Unheard", "sv-SE"]


def test_attributes_map_to_call_config():
    attributes = {"interruptible": "DTMF", "reportInputDuringAgentSpeech": "speech", "interruptSensitivity": "low"}
    attributes |= dict.fromkeys(("dtmfDetection", "preemptible", "ignoreBackchannel", "partialPrompts"), "true")
    assert parse_call_config(attributes | {"speechTimeout": "9000"}, CallConfig()) == CallConfig(
        interruptible=InputType.DTMF,
        reported_during_speech=InputType.SPEECH,
        stop_after_s=math.inf,
        preemptible=True,
        ignores_backchannels=True,
        partial_prompts=True,
        end_of_turn_s=5,
    )
    assert parse_call_config({"interruptible": "often", "speechTimeout": "auto"}, CallConfig()) == CallConfig(
        reports_keys=False
    )


async def test_failed_action_is_recorded_and_overload_is_reported_to_app(start_gateway, app):
    gateway = await start_gateway(twiml_url=f"{app.url}/ivr/voice", max_calls=1, fallback_to="+12025550150")
    app.pages["/ivr/voice"] = f"<Response>{build_connect(app)}</Response>"
    async with gateway.create_call() as first:
        first.twilio.dial_status = "busy"
        await app.receive_message("setup")
        async with gateway.create_call() as second:
            await second.wait_for("closed")
        assert "gateway_full" in app.requests[-1][2]["ErrorMessage"]
        await app.send("end", handoffData="data")
        await first.wait_for("closed")
    record = await gateway.get_record(first.id)
    assert (first.say_text, record["status"], record["handoff_data"]) == (APOLOGY, "failed", "data")
    assert "404" in record["error"]


async def test_app_failure_apologizes_on_outbound_call(gateway):
    document = await gateway.post_webhook(f"{gateway.url}/twilio/voice", Direction="outbound-api")
    assert document.findtext("Say") == APOLOGY


@pytest.mark.parametrize("action_page", ["<Redirect>ivr/voice</Redirect>", None], ids=["redirect", "connect"])
async def test_unreachable_socket_reports_64102_and_reconnects_are_limited(
    start_gateway, app, monkeypatch, action_page
):
    async def handle_socket(_):
        raise web.HTTPBadGateway

    monkeypatch.setattr(connection, "RETRY_DELAYS_S", ())
    gateway = await start_gateway(twiml_url=f"{app.url}/ivr/voice", failure_message="")
    app.pages = {"/ivr/voice": f"<Response>{build_connect(app)}</Response>", "/ws": handle_socket}
    app.pages["/done"] = f"<Response>{action_page or build_connect(app)}</Response>"
    async with gateway.create_call() as call:
        await call.wait_for("closed")
    assert [fields["ErrorCode"] for _, path, fields in app.requests if path == "/done"] == ["64102"] * 3
    assert call.say_text == APOLOGY and "3 in a row had failed" in (await gateway.get_record(call.id))["error"]


async def test_sessions_in_one_call_are_limited(gateway, app, monkeypatch):
    monkeypatch.setattr(session_limits, "MAX_SESSIONS", 4)
    app.pages["/ivr/voice"] = app.pages["/done"] = f"<Response>{build_connect(app)}</Response>"
    async with gateway.create_call() as call:
        for _ in range(4):
            await app.receive_message("setup")
            await app.send("end")
        await call.wait_for("closed")
    assert "over 4 sessions" in (await gateway.get_record(call.id))["error"]


async def test_rest_redirect_is_distinguished_from_hang_up(start_gateway, app, twilio, monkeypatch):
    monkeypatch.setattr(rest, "STATUS_LAG_S", 0.01)
    gateway = await start_gateway(twiml_url=f"{app.url}/ivr/voice", twilio_api_url=twilio.url)
    app.pages["/ivr/voice"] = f"<Response>{build_connect(app)}</Response>"
    for in_progress_count, expected in enumerate(["caller_hung_up", "caller_hung_up", "redirected"]):
        twilio.statuses = ["in-progress"] * in_progress_count
        async with gateway.create_call() as call:
            await app.receive_message("setup")
        await gateway.wait_until_idle()
        record = await gateway.get_record(call.id)
        assert (record["status"], record["end_reason"]) == ("completed", expected)


async def test_call_redirected_back_to_the_gateway_gets_a_new_session(start_gateway, app, twilio, monkeypatch):
    monkeypatch.setattr(rest, "STATUS_LAG_S", 0.3)
    gateway = await start_gateway(twiml_url=f"{app.url}/ivr/voice", twilio_api_url=twilio.url)
    app.pages["/ivr/voice"] = f"<Response>{build_connect(app)}</Response>"
    twilio.statuses = ["in-progress"] * 2
    first_stream = await gateway.open_stream(await gateway.ring_call())
    first_setup = await app.receive_message("setup")
    await first_stream.send_json({"event": "stop"})
    closing = asyncio.create_task(first_stream.close())
    second_stream = await gateway.open_stream(await gateway.ring_call())
    assert (await app.receive_message("setup"))["sessionId"] != first_setup["sessionId"]
    await asyncio.gather(closing, second_stream.close())


async def test_unsupported_attributes_are_logged_once(gateway, app):
    log_ignored_once.cache_clear()
    attributes = 'conversationConfiguration="c" interruptible="often" hints="Acme" speechTimeout="auto"'
    children = '<Language code="fr-FR" speechModel="m"/><Failover/>'
    app.pages["/ivr/voice"] = f"<Response>{build_connect(app, attributes, children)}</Response>"
    with capture_logs() as logs:
        for _ in range(2):
            async with gateway.create_call():
                await app.receive_message("setup")
    expected = ["<Failover>", "conversationConfiguration", "interruptible", "<Language speechModel>"]
    assert [line["attribute"] for line in logs if "attribute" in line] == expected


def test_hints_are_split_and_merged():
    config = parse_call_config({"hints": " Acme Plus, SQL,,"}, CallConfig(), [{"code": "fr-FR", "hints": "SQL,Zoé"}])
    assert config.hints == ("Acme Plus", "SQL", "Zoé")


async def test_get_redirects_cookies_and_basic_auth_are_proxied(start_gateway, app):
    gateway = await start_gateway(twiml_url=app.url.replace("//", "//user:s3cret@") + "/old")
    requests = []

    async def handle_redirect(request):
        requests.append((request.method, request.headers.get("Cookie"), request.headers["Authorization"]))
        return web.Response(status=307, headers={"Location": "/new?sig=a%2Fb", "Set-Cookie": "step=2; Path=/old"})

    app.pages = {
        "/old": handle_redirect,
        "/new": '<Response><Say><amazon:effect name="x">Hi</amazon:effect></Say><Play>a</Play></Response>',
    }
    url = f"{gateway.url}/twilio/voice?CallSid=CA1&From=%2B1"
    async with gateway.http.get(URL(url, encoded=True), headers=sign_request(url) | {"Cookie": "step=1"}) as response:
        text = await response.text()
    assert requests == [("GET", "step=1", "Basic dXNlcjpzM2NyZXQ=")] and response.cookies["step"].value == "2"
    assert app.requests == [("GET", "/new", {"sig": "a/b", "CallSid": "CA1", "From": "+1"})]
    assert '<amazon:effect name="x">Hi</amazon:effect>' in text and f"<Play>{app.url}/a</Play>" in text
