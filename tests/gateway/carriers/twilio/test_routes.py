import base64
import json
from xml.etree import ElementTree

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs
from twilio.request_validator import RequestValidator

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.gateway.carriers.twilio import messages
from offhook.gateway.carriers.webhook import media_socket
from offhook.gateway.carriers.webhook.messages import MalformedMessageError, split_action
from offhook.loadtest.carrier import SimulatedCall
from tests.support.gateway import API_KEY, AUTH_TOKEN, sign_request

PUBLIC_URL = "https://gw.example.com/a&b"
FORM = {"CallSid": "CA123", "From": "+12025550142", "CallerName": "", "To": "sip:<desk>@pbx.example.com"}


@pytest.fixture
async def proxied_gateway(start_gateway):
    """Twilio calls the public URL, and a proxy delivers the request over loopback."""
    return await start_gateway(public_url=PUBLIC_URL + "/")


async def post_form(gateway, path, form, headers):
    async with gateway.http.post(gateway.url + path, data=form, headers=headers) as response:
        return response.status, await response.text()


@pytest.mark.parametrize("secret", [AUTH_TOKEN, API_KEY])
async def test_signed_webhook_returns_stream(proxied_gateway, secret):
    path = "/twilio/voice?t=a%20b"
    status, text = await post_form(proxied_gateway, path, FORM, sign_request(PUBLIC_URL + path, FORM, secret))
    [connect] = ElementTree.fromstring(text)
    assert (status, connect.tag) == (200, "Connect") and connect.get("action").startswith(
        f"{PUBLIC_URL}/twilio/after-stream"
    )
    assert connect.find("Stream").get("url") == "wss://gw.example.com/a&b/twilio/media"
    assert (await proxied_gateway.get_record("CA123"))["to"] == FORM["To"]


async def test_simulated_caller_may_use_any_host_name(proxied_gateway):
    async with SimulatedCall(
        proxied_gateway.http, proxied_gateway.url.replace("127.0.0.1", "localhost"), API_KEY
    ) as call:
        await call.wait_for("playing")
    assert (await post_form(proxied_gateway, "/twilio/voice", FORM, {"Host": "[:x"}))[0] == 403


async def test_sha256_signature_is_accepted(proxied_gateway):
    signature = RequestValidator(AUTH_TOKEN).compute_signature(f"{PUBLIC_URL}/twilio/voice", FORM, "HMAC_SHA256")
    headers = {"X-Twilio-Signature": signature, "X-Twilio-Webhooks-Signature-Settings": "key=k,algorithm=HMAC_SHA256"}
    assert (await post_form(proxied_gateway, "/twilio/voice", FORM, headers))[0] == 200


@pytest.mark.parametrize("path", ["/twilio/voice", "/twilio/after-stream"])
async def test_invalid_signature_returns_403_without_record(proxied_gateway, path):
    for form, headers in [
        (FORM, {}),
        (FORM, sign_request(PUBLIC_URL + path, FORM, "another secret")),
        (FORM, sign_request(proxied_gateway.url + path, FORM)),
        (FORM | {"From": "+12025550199"}, sign_request(PUBLIC_URL + path, FORM)),
        (b"\xff\xfe{", {"X-Twilio-Signature": "é"}),
    ]:
        assert (await post_form(proxied_gateway, path, form, headers))[0] == 403
    assert (await proxied_gateway.get_json("/v1/calls"))[1]["data"] == []


@pytest.mark.parametrize("form", [{"From": "+12025550142"}, {"CallSid": "CA1:turn *\n"}])
async def test_invalid_call_sid_returns_400(proxied_gateway, form):
    status, text = await post_form(
        proxied_gateway, "/twilio/voice", form, sign_request(f"{PUBLIC_URL}/twilio/voice", form)
    )
    assert status == 400 and "CallSid" in text


@pytest.mark.parametrize("location", ["form", "query"])
async def test_too_many_fields_are_rejected_before_signature_check(proxied_gateway, location):
    fields = {f"f{index}": "" for index in range(1000)}
    path, form = ("", fields) if location == "form" else ("?" + "&".join(fields), FORM)
    assert await post_form(proxied_gateway, f"/twilio/voice{path}", form, {}) == (413, "A request may have 300 fields.")


async def test_upgrade_must_be_signed_as_wss(proxied_gateway):
    url = f"{proxied_gateway.url}/twilio/media"
    public = "wss://gw.example.com/a&b/twilio/media"
    for spelling in (public, public + "/"):
        await (await proxied_gateway.http.ws_connect(url, headers=sign_request(spelling))).close()
    for headers in ({}, sign_request(public.replace("wss", "https"))):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await proxied_gateway.http.ws_connect(url, headers=headers)


async def is_refused(socket):
    message = await socket.receive()
    return (message.type, message.data) == (aiohttp.WSMsgType.CLOSE, 1008)


async def test_token_admits_one_stream_of_its_call(gateway):
    token = await gateway.ring_call("CA1")
    repeated = await gateway.ring_call("CA1")
    other = await gateway.ring_call("CA2")
    assert await is_refused(await gateway.open_stream("made up"))
    assert await is_refused(await gateway.open_stream(other, "CA1"))
    socket = await gateway.open_stream(token)
    assert (await socket.receive_json())["event"] == "media"
    for used_token in (token, repeated):
        assert await is_refused(await gateway.open_stream(used_token))
    await socket.close()
    await gateway.wait_until_idle()
    assert await is_refused(await gateway.open_stream(await gateway.ring_call("CA1"))), "a replayed webhook"
    assert (await gateway.get_record("CA1"))["turns"][0]["interrupted"]


async def test_unsupported_media_format_is_refused(gateway):
    wideband = {"encoding": "audio/x-l16", "sampleRate": 16000, "channels": 1}
    assert await is_refused(await gateway.open_stream(await gateway.ring_call(), mediaFormat=wideband))


async def test_socket_without_start_message_is_closed(gateway, monkeypatch):
    monkeypatch.setattr(media_socket, "START_TIMEOUT_S", 0.1)
    assert await is_refused(await gateway.open_socket())


async def test_malformed_message_is_logged_and_skipped(gateway):
    malformed = [
        "not json",
        "[]",
        '{"event": "dance"}',
        '{"event": "media", "media": {"payload": "!!"}}',
        '{"event": "dtmf", "dtmf": {"digit": "4111"}}',
        '{"event": "stop", "x": ' + "[" * 100_000,
    ]
    async with gateway.create_call() as call:
        await call.wait_for("playing")
        with capture_logs() as logs:
            for text in malformed:
                await call.socket.send_str(text)
            await call.socket.send_bytes(b"\xff\x00")
            await call.send_dtmf("1")
            await call.wait_for("audio", after=await call.wait_for("clear"))
    assert [line["event"] for line in logs if line["log_level"] != "info"] == ["malformed message"] * 7
    assert "4111" not in str(logs)


async def test_oversized_message_closes_only_its_stream(gateway):
    async with gateway.create_call() as other, gateway.create_call() as call:
        await call.socket.send_str("x" * (media_socket.MAX_MESSAGE_BYTES + 1))
        await call.wait_for("dropped")
        await other.wait_for("audio", after=other.now)


def test_outgoing_messages_have_only_twilio_fields():
    actions = [SendAudio(b"\xff\xff"), SendMark("t1"), ClearAudio()]
    assert [json.loads(messages.serialize_action(action, "MZ01")) for action in actions] == [
        {"event": "media", "streamSid": "MZ01", "media": {"payload": "//8="}},
        {"event": "mark", "streamSid": "MZ01", "mark": {"name": "t1"}},
        {"event": "clear", "streamSid": "MZ01"},
    ]


@given(st.binary(max_size=50), st.integers(0, 300))
def test_split_audio_round_trips(chunk, repeats):
    decoded = [json.loads(messages.serialize_action(part, "MZ01")) for part in split_action(SendAudio(chunk * repeats))]
    assert b"".join(base64.b64decode(message["media"]["payload"]) for message in decoded) == chunk * repeats


WORDS = st.sampled_from(["event", "media", "payload", "start", "callSid", "dtmf", "digit", "mark", "name", "1"])
JSON = st.recursive(st.none() | st.integers() | st.text() | WORDS, lambda inner: st.dictionaries(WORDS, inner))


@given(st.binary() | JSON.map(json.dumps) | st.builds(lambda e, v: json.dumps({"event": e, e: v}), WORDS, JSON))
def test_parser_raises_only_malformed_message_error(text):
    try:
        assert isinstance(messages.parse_message(text), messages.Message)
    except MalformedMessageError as error:
        assert 0 < len(str(error)) <= 120
