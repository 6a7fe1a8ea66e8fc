"""A media socket's pings, over a real WebSocket."""

import asyncio

import pytest
from aiohttp import WSMsgType, web
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Loopback

from offhook.call.events import EndReason
from offhook.gateway.carriers.twilio.messages import TwilioSocket
from offhook.gateway.carriers.webhook.transport import StreamTransport


@pytest.fixture
async def connection(stack, monkeypatch):
    """The carrier's end of the socket, which answers no ping by itself, and a future of the transport's result."""
    monkeypatch.setattr("offhook.gateway.carriers.webhook.media_socket.HEARTBEAT_S", 0.2)
    end_reason = asyncio.get_running_loop().create_future()

    async def handle_upgrade(request):
        socket = TwilioSocket()
        await socket.response.prepare(request)
        end_reason.set_result(await StreamTransport(socket, "").run(print, print))
        return socket.response

    app = web.Application()
    app.router.add_get("/", handle_upgrade)
    client = await stack.enter_async_context(Client(Loopback(app)))
    return await stack.enter_async_context(client.ws_connect("/", autoping=False)), end_reason


async def test_silent_carrier_stays_connected_only_while_it_answers_pings(connection):
    carrier, end_reason = connection
    for _ in range(3):
        assert (await carrier.receive()).type is WSMsgType.PING
        await carrier.pong()
    assert (await carrier.receive()).type is WSMsgType.PING and not end_reason.done()
    assert await asyncio.wait_for(end_reason, 10) is EndReason.CONNECTION_LOST


async def test_carriers_ping_is_answered_with_its_payload(connection):
    carrier, _ = connection
    await carrier.ping(b"payload")
    message = await carrier.receive()
    assert (message.type, message.data) == (WSMsgType.PONG, b"payload")
