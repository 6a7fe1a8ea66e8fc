"""The simulated Twilio, against a server that is not a gateway."""

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from offhook.loadtest.network import LOOPBACK
from offhook.loadtest.twilio_simulator import MAX_TWIML_BYTES, CallDeclinedError, TwilioSimulator


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, b"<Response>" + b" " * MAX_TWIML_BYTES + b"</Response>", "over 1,024 KiB"),
        (500, b"\xff\x1b[2J" + b"a" * MAX_TWIML_BYTES, r"answered 500: .\[2Ja{296}$"),
        (307, b"", "answered 307"),
        (200, b"Hello", "did not answer with TwiML"),
        (200, b"<Response><Redirect>/menu/</Redirect></Response>", "outside the gateway: '/menu/'"),
        (200, b"<Response><Connect><Stream/></Connect></Response>", "outside the gateway"),
    ],
    ids=["long", "long error", "redirect", "prose", "another route", "no URL"],
)
async def test_invalid_webhook_response_declines_call(status, body, cause):
    async def handle_webhook(_):
        return web.Response(status=status, body=body, headers={"Location": "/elsewhere"})

    async with RawTestServer(handle_webhook) as server, aiohttp.ClientSession() as http:
        with pytest.raises(CallDeclinedError, match=cause):
            await TwilioSimulator(http, str(server.make_url("")), "secret", LOOPBACK).open_next_stream()
