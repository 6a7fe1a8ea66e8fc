from collections import defaultdict

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback
from twilio.request_validator import RequestValidator

from tests.support.gateway import AUTH_TOKEN, wait_until


class FakeApp:
    """A fake user's app. It validates signatures, records requests, and responds as the test configures it."""

    def __init__(self):
        self.pages = {}
        self.requests = []
        self.messages = []
        self.socket = None
        self.sockets = {}
        self._read_counts = defaultdict(int)

    async def handle_request(self, request):
        if callable(page := self.pages.get(request.path)):
            return await page(request)
        form = await request.post()
        is_socket = "Upgrade" in request.headers
        url = f"{'ws' if is_socket else 'http'}://{request.host}{request.raw_path}"
        if not RequestValidator(AUTH_TOKEN).validate(url, form, request.headers.get("X-Twilio-Signature", "")):
            raise web.HTTPForbidden
        if not is_socket:
            self.requests.append((request.method, request.path, {**request.query, **form}))
            return web.Response(text=page, content_type="text/xml", status=404 if page is None else 200)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket = socket
        async for frame in socket:
            self.messages.append(message := frame.json())
            if message["type"] == "setup":
                self.sockets[message["callSid"]] = socket
        return socket

    async def receive_message(self, message_type):
        def get_unread():
            return [message for message in self.messages if message["type"] == message_type][
                self._read_counts[message_type] :
            ]

        await wait_until(get_unread)
        message = get_unread()[0]
        self._read_counts[message_type] += 1
        return message

    async def send(self, message_type, **fields):
        await wait_until(lambda: self.socket)
        await self.socket.send_json({"type": message_type, **fields})


@pytest.fixture
async def app():
    app = FakeApp()
    routes = web.Application()
    routes.router.add_route("*", "/{path:.*}", app.handle_request)
    async with Loopback(routes) as server:
        app.url = f"http://127.0.0.1:{server.port}"
        app.ws_url = f"ws://127.0.0.1:{server.port}/ws"
        yield app
