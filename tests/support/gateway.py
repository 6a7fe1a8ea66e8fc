import asyncio
from itertools import cycle
from socket import SHUT_RDWR
from xml.etree import ElementTree

from twilio.request_validator import RequestValidator
from yarl import URL

from offhook.loadtest.carrier import SimulatedCall

API_KEY = "test-api-key-0123456789"
VIEWER_KEY = "test-viewer-key-0123456789"
AUTH_TOKEN = "offhook-test-token"
ACCOUNT_SID = "AC" + "1" * 32
BEARER = {"Authorization": f"Bearer {API_KEY}"}


def sign_request(url, form=None, secret=AUTH_TOKEN):
    return {"X-Twilio-Signature": RequestValidator(secret).compute_signature(url, form or {})}


def drop_connection(websocket):
    """Shut down the TCP connection without a WebSocket close frame."""
    websocket.get_extra_info("socket").shutdown(SHUT_RDWR)


async def wait_until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


class GatewayHarness:
    def __init__(self, node, http):
        self.node = node
        self.http = http
        self.url = node.url

    @property
    def engine_core(self):
        return self.node.engine.transport.core

    def crash_engine(self):
        self.engine_core.call_soon(lambda: 1 / 0)

    def create_call(self, via=()):
        """`via` simulates a round-robin load balancer over those nodes."""
        call = SimulatedCall(self.http, self.url, API_KEY if via else AUTH_TOKEN)
        nodes = cycle(via)
        if via:
            route = call.twilio._route_to_gateway
            call.twilio._route_to_gateway = lambda url: next(nodes).url + route(url).removeprefix(self.url)
        return call

    async def request_api(self, method, path, body=None, headers=None):
        async with self.http.request(
            method, f"{self.url}/v1{path}", json=body, headers=BEARER | (headers or {})
        ) as response:
            return response.status, await response.json(content_type=None)

    async def get_json(self, path, headers=BEARER):
        async with self.http.get(self.url + path, headers=headers) as response:
            return response.status, await response.json()

    def post_speech(self, headers=BEARER, **fields):
        return self.http.post(f"{self.url}/v1/audio/speech", json={"response_format": "pcm"} | fields, headers=headers)

    async def get_metrics(self):
        async with self.http.get(f"{self.url}/metrics") as response:
            lines = [line.rsplit(" ", 1) for line in (await response.text()).splitlines() if line[0] != "#"]
        return {name.removeprefix("offhook_"): float(value) for name, value in lines}

    async def get_record(self, call_id):
        await self.node.store.flush(timeout_s=20)
        return (await self.get_json(f"/v1/calls/{call_id}"))[1]

    async def wait_until_idle(self):
        await wait_until(
            lambda: not self.node.session_manager.sessions and not self.engine_core.scheduler.request_count
        )
        await wait_until(lambda: self.node.engine.counters == self.engine_core.scheduler.counters)

    async def post_webhook(self, url, **form):
        """Post a signed webhook, and return the TwiML."""
        form = {"CallSid": "CA1", "From": "+12025550142", "To": "+12025550100"} | form
        url = url.partition("#")[0]
        async with self.http.post(
            URL(url, encoded=True), data=form, headers=sign_request(url, form), raise_for_status=True
        ) as response:
            return None if response.status == 204 else ElementTree.fromstring(await response.text())

    async def ring_call(self, call_id="CA1"):
        """Post the voice webhook. Return the stream token, or None if the call was rejected."""
        parameter = (await self.post_webhook(f"{self.url}/twilio/voice", CallSid=call_id)).find(
            "Connect/Stream/Parameter"
        )
        return None if parameter is None else parameter.get("value")

    async def open_socket(self):
        url = self.url.replace("http", "ws") + "/twilio/media"
        return await self.http.ws_connect(url, headers=sign_request(url))

    async def open_stream(self, token, call_id="CA1", **extra):
        socket = await self.open_socket()
        start = {"streamSid": "MZ1", "callSid": call_id, "customParameters": {"token": token}} | extra
        await socket.send_json({"event": "start", "sequenceNumber": "1", "streamSid": "MZ1", "start": start})
        return socket
