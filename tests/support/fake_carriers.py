"""Credentials for the carriers other than Twilio, and a fake of their REST APIs."""

from base64 import b64encode

from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback
from nacl.signing import SigningKey

WEBHOOK_CARRIERS = ("twilio", "telnyx", "plivo", "asterisk")
TELNYX_KEY = SigningKey(bytes(range(32)))
CARRIER_VARIABLES = {
    "TELNYX_PUBLIC_KEY": b64encode(bytes(TELNYX_KEY.verify_key)).decode(),
    "TELNYX_API_KEY": "KEY0123",
    "TELNYX_ACCOUNT_SID": "account",
    "TELNYX_APPLICATION_SID": "42",
    "PLIVO_AUTH_ID": "MA0123",
    "PLIVO_AUTH_TOKEN": "plivo-test-token",
    "OFFHOOK_ASTERISK_PASSWORD": "asterisk-test-password",
}
_AUTHORIZATIONS = {"v2": "Bearer KEY0123", "v1": "Basic " + b64encode(b"MA0123:plivo-test-token").decode()}


class FakeRestApi:
    def __init__(self):
        self.requests = []
        """The method, path and JSON body of each request."""
        self.status = 200
        self.body = {"request_uuid": "request-1"}

    async def start(self, stack):
        app = web.Application()
        app.router.add_route("*", "/{version}/{path:.*}", self._handle_request)
        self.url = f"http://127.0.0.1:{(await stack.enter_async_context(Loopback(app))).port}"
        return self

    async def _handle_request(self, request):
        if request.headers["Authorization"] != _AUTHORIZATIONS[request.match_info["version"]]:
            return web.json_response({"error": "unauthorized"}, status=401)
        self.requests.append((request.method, request.path, await request.json() if request.can_read_body else None))
        return web.json_response(self.body, status=self.status)
