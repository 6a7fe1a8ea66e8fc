import asyncio

import pytest
from aiohttp.test_utils import unused_port

from offhook.cli.address import Address
from offhook.cli.call import place_and_follow_call
from offhook.errors import OffhookError
from tests.support.gateway import API_KEY, wait_until

DIAL_REQUEST = {"to": "+12025550142", "from": "+12025550100"}


@pytest.fixture(autouse=True)
def set_api_key(monkeypatch):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)


async def test_interrupt_during_the_dial_request_cancels_the_call(start_gateway, twilio):
    gateway = await start_gateway(twilio_api_url=twilio.url)
    twilio.answering.clear()
    command = asyncio.create_task(place_and_follow_call(Address(url=gateway.url), DIAL_REQUEST, None))
    await wait_until(lambda: twilio.created)
    command.cancel()
    twilio.answering.set()
    with pytest.raises(asyncio.CancelledError):
        await command
    assert (await gateway.get_record(twilio.created[0]["Sid"]))["status"] == "canceled"


@pytest.mark.parametrize(("setting", "scheme"), [("agent_url", "ws"), ("twiml_url", "http")])
async def test_nobody_is_rung_until_the_agent_is_up(start_gateway, twilio, setting, scheme):
    port = unused_port()
    gateway = await start_gateway(twilio_api_url=twilio.url, **{setting: f"{scheme}://127.0.0.1:{port}/app?key=secret"})
    with pytest.raises(OffhookError, match=f"not dialed, because the agent default .* at {scheme}://127") as raised:
        await place_and_follow_call(Address(url=gateway.url), DIAL_REQUEST, "key")
    assert not twilio.created and "secret" not in str(raised.value) and "--idempotency-key" not in str(raised.value)
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", port):
        assert (await gateway.request_api("POST", "/calls", DIAL_REQUEST, {"Idempotency-Key": "key"}))[0] == 201
