"""Requests are authenticated as each maker's SDK does it."""

import time
from base64 import b64encode
from urllib.parse import urlencode
from xml.etree import ElementTree

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plivo.utils import signature_v3
from yarl import URL

from offhook.loadtest.network import LOOPBACK
from offhook.loadtest.simulators.telnyx import TelnyxSimulator
from offhook.signatures import plivo
from offhook.signatures.telnyx import derive_simulator_key
from tests.support.fake_carriers import CARRIER_VARIABLES, TELNYX_KEY

PUBLIC_URL = "https://gw.example.com"
FIELDS = st.dictionaries(st.text("abC_", min_size=1, max_size=3), st.text("a +&=é%", max_size=4), max_size=3)


@pytest.fixture
async def gateway(start_gateway):
    return await start_gateway(CARRIER_VARIABLES, public_url=PUBLIC_URL)


async def post_form(gateway, url, form, headers):
    local_url = URL(url.replace(PUBLIC_URL, gateway.url), encoded=True)
    async with gateway.http.post(local_url, data=form, headers=headers) as response:
        return response.status, await response.text()


def verify_with_telnyx_sdk(body, headers, public_key):
    from telnyx.lib.webhook_verification import verify_webhook_signature  # Too slow to import in every worker.

    verify_webhook_signature(body, headers, public_key)


def sign_as_telnyx(form, age_s=0):
    timestamp = str(int(time.time()) - age_s)
    signature = TELNYX_KEY.sign(f"{timestamp}|{urlencode(form)}".encode()).signature
    return {"telnyx-timestamp": timestamp, "telnyx-signature-ed25519": b64encode(signature).decode()}


def sign_as_plivo(url, form, nonce="42", auth_token=CARRIER_VARIABLES["PLIVO_AUTH_TOKEN"]):
    signed_text = signature_v3.construct_post_url(url, form).decode()
    signature = signature_v3.get_signature_v3(auth_token.encode(), signed_text, nonce).decode()
    return {plivo.SIGNATURE_HEADER: f"other,{signature}", plivo.NONCE_HEADER: nonce}


@settings(max_examples=40)
@given(FIELDS, FIELDS)
def test_plivo_signature_equals_the_sdk(query, form):
    url = f"{PUBLIC_URL}/a%20b/plivo/voice" + (f"?{urlencode(query)}" if query else "")
    signature = plivo.compute_signature("token", url, form.items(), "42")
    assert signature_v3.validate_v3_signature("POST", url, "42", "token", signature, form)


def test_telnyx_sdk_accepts_the_simulator_signature():
    form = {"CallSid": "v3:é"}
    headers = TelnyxSimulator(None, "", "key", LOOPBACK)._sign_request("", form)
    public_key = b64encode(derive_simulator_key("key").public_key().public_bytes_raw()).decode()
    verify_with_telnyx_sdk(urlencode(form), headers, public_key)


async def test_telnyx_rejects_unsigned_stale_and_replayed_requests(gateway):
    url = f"{PUBLIC_URL}/telnyx/voice"
    form = {"CallSid": "v3:a-b_c", "From": "+12025550142"}
    headers = sign_as_telnyx(form)
    verify_with_telnyx_sdk(urlencode(form), headers, CARRIER_VARIABLES["TELNYX_PUBLIC_KEY"])
    for bad_headers in ({}, sign_as_telnyx({}), sign_as_telnyx(form, 310), headers | {"telnyx-timestamp": "x"}):
        assert (await post_form(gateway, url, form, bad_headers))[0] == 403
    assert (await post_form(gateway, url, {"CallSid": "a/b"}, sign_as_telnyx({"CallSid": "a/b"})))[0] == 400

    status, text = await post_form(gateway, url, form, headers)
    connect, redirect = ElementTree.fromstring(text)
    assert (status, connect[0].get("bidirectionalMode"), connect[0].get("enableReconnect")) == (200, "rtp", "false")
    assert (await post_form(gateway, url, form, headers))[0] == 409
    for altered_url in (f"{url}?call=CA1", redirect.text.replace("v3", "v4"), f"{PUBLIC_URL}/telnyx/after-stream"):
        assert (await post_form(gateway, altered_url, form, headers))[0] == 403
    assert (await gateway.get_record("TXv3:a-b_c"))["status"] == "ringing"


async def test_plivo_rejects_unsigned_and_replayed_requests_and_used_tokens(gateway):
    url = f"{PUBLIC_URL}/plivo/voice"
    form = {"CallUUID": "abc", "From": "12025550142", "CallStatus": "ringing"}
    for bad_headers in ({}, sign_as_plivo(url, form, auth_token="other"), sign_as_plivo(f"{url}?call=CA1", form)):
        assert (await post_form(gateway, url, form, bad_headers))[0] == 403
    _, text = await post_form(gateway, url, form, sign_as_plivo(url, form))
    assert (await post_form(gateway, url, form, sign_as_plivo(url, form)))[0] == 409

    stream_url = ElementTree.fromstring(text).findtext("Stream").replace("wss://gw.example.com", gateway.url)
    await (await gateway.http.ws_connect(stream_url)).close()
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await gateway.http.ws_connect(stream_url)

    form["CallStatus"] = "completed"  # Without a hangup URL, Plivo posts this to the answer URL.
    await post_form(gateway, url, form, sign_as_plivo(url, form))
    assert (await gateway.get_record("PLabc"))["end_reason"] == "caller_hung_up"


async def test_asterisk_needs_the_password(gateway):
    for authorization in ("", "Basic !", "Basic " + b64encode(b"offhook:").decode(), "Bearer asterisk-test-password"):
        headers = {"Authorization": authorization}
        assert (await post_form(gateway, f"{PUBLIC_URL}/asterisk/status", {"CallSid": "1.1"}, headers))[0] == 401
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await gateway.http.ws_connect(f"{gateway.url}/asterisk/media", headers=headers)
    headers = {"Authorization": "Basic " + b64encode(b"pbx:asterisk-test-password").decode()}
    for path in ("voice", "status?call=CA1", "status?call=AS*"):
        assert (await post_form(gateway, f"{PUBLIC_URL}/asterisk/{path}", {}, headers))[0] == 400
    async with gateway.http.ws_connect(f"{gateway.url}/asterisk/media", headers=headers, protocols=["media"]) as socket:
        await socket.send_json({"event": "MEDIA_START", "channel_id": "pbx-1.2", "format": "ulaw"})
        assert (socket.protocol, (await socket.receive()).type) == ("media", aiohttp.WSMsgType.BINARY)
    assert (await gateway.get_record("ASpbx-1.2"))["direction"] == "inbound"
