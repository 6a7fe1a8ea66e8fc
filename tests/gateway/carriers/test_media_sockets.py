"""Flow control and reordering, over a real WebSocket."""

import asyncio
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Loopback

from offhook.call.actions import ClearAudio, SendAudio, SendMark
from offhook.gateway.carriers.asterisk.messages import AsteriskSocket
from offhook.gateway.carriers.telnyx.messages import TelnyxSocket
from offhook.gateway.carriers.webhook.transport import StreamTransport
from tests.support.gateway import wait_until


@pytest.fixture
def connect_socket(stack):
    async def connect_socket(socket):
        """Return the transport, the carrier's end of the socket, and the list of received frames."""
        transport = StreamTransport(socket, "")
        frames = []

        async def handle_upgrade(request):
            await socket.response.prepare(request)
            await transport.run(frames.append, lambda _: None)
            return socket.response

        app = web.Application()
        app.router.add_get("/", handle_upgrade)
        client = await stack.enter_async_context(Client(Loopback(app)))
        return transport, await stack.enter_async_context(client.ws_connect("/")), frames

    return connect_socket


async def test_asterisk_queue_is_never_overfilled(connect_socket):
    transport, carrier, _ = await connect_socket(AsteriskSocket(None))
    transport.send(SendAudio(bytes(60 * 8000)))
    for _ in range(20):
        await carrier.receive_bytes()
    transport.send(ClearAudio())
    extra_bytes = 0
    while isinstance(data := (await carrier.receive()).data, bytes):
        extra_bytes += len(data)
    assert "FLUSH_MEDIA" in data and extra_bytes < 8 * 8000


async def test_asterisk_gets_no_audio_between_xoff_and_xon(connect_socket):
    transport, carrier, _ = await connect_socket(AsteriskSocket(None))
    await carrier.send_json({"event": "MEDIA_XOFF"})
    await wait_until(lambda: transport.socket.is_paused)
    transport.send(SendAudio(b"\x01"))
    transport.send(SendMark("end"))
    first_message = asyncio.create_task(carrier.receive_bytes())
    assert not (await asyncio.wait([first_message], timeout=0.15))[0]
    await carrier.send_json({"event": "MEDIA_XON"})
    assert await first_message == b"\x01" + b"\xff" * 159
    assert await carrier.receive_json() == {"command": "MARK_MEDIA", "correlation_id": "end"}


async def test_telnyx_audio_is_reordered_and_a_lost_frame_is_skipped(connect_socket):
    _, carrier, frames = await connect_socket(TelnyxSocket())
    for chunk in (2, 4, 3, 5, 7, 8, 10, 9, 11):
        media = {"chunk": str(chunk), "payload": b64encode(bytes([chunk])).decode()}
        await carrier.send_json({"event": "media", "media": media})
    await wait_until(lambda: len(frames) == 9)
    assert [frame[0] for frame in frames] == [2, 3, 4, 5, 7, 8, 9, 10, 11]
