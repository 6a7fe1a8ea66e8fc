"""A fake of Twilio's REST API, which responds as its reference documents."""

import asyncio
import time
import uuid
from base64 import b64encode
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback

from tests.support.gateway import ACCOUNT_SID, AUTH_TOKEN


class FakeTwilio:
    def __init__(self):
        self.created = []
        self.unreported_calls = []
        """Calls that are listed in addition to `created`. Each has `To`, `From` and `CreatedAt`."""
        self.list_failure_count = 0
        self.updates = []
        self.statuses = []
        """What each fetch of a call reports. After these, it is completed."""
        self.refusal = None
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle_request(self, request):
        form = await request.post()
        if (
            request.headers.get("Authorization")
            != "Basic " + b64encode(f"{ACCOUNT_SID}:{AUTH_TOKEN}".encode()).decode()
        ):
            return web.json_response({"code": 20003, "message": "Authenticate", "status": 401}, status=401)
        sid = request.match_info.get("sid")
        if request.method == "GET" and not sid:
            return self.list_calls(request.query)
        if request.method == "GET":
            return web.json_response({"sid": sid, "status": self.statuses.pop(0) if self.statuses else "completed"})
        if sid:
            self.updates.append((sid, dict(form)))
        else:
            sid = f"CA{uuid.uuid4().hex}"
            events = form.getall("StatusCallbackEvent")
            self.created.append({**form, "Sid": sid, "Events": events, "CreatedAt": time.time()})
        await self.answering.wait()
        if self.refusal:
            status, code, message = self.refusal
            return web.json_response({"code": code, "message": message, "status": status}, status=status)
        return web.json_response({"sid": sid, "status": "queued", "queue_time": "0"}, status=201)

    def list_calls(self, query):
        """List each call as queued, and so without a start time."""
        if self.list_failure_count:
            self.list_failure_count -= 1
            return web.json_response({"code": 20500, "message": "Internal Server Error", "status": 500}, status=500)
        calls = [
            {"sid": call.get("Sid", "CA0"), "date_created": formatdate(call["CreatedAt"]), "start_time": None}
            for call in self.created + self.unreported_calls
            if all(call.get(name) == value for name, value in query.items() if name != "PageSize")
        ]
        page_size = int(query.get("PageSize", 50))
        next_page_uri = "/Calls.json?Page=1" if len(calls) > page_size else None
        return web.json_response({"calls": calls[:page_size], "next_page_uri": next_page_uri})

    def answer_call(self, gateway, **fields):
        """Return the most recently created call, as if its callee had answered."""
        call = gateway.create_call()
        created_call = self.created[-1]
        call.twilio.next_url = created_call["Url"]
        call.twilio.webhook_form |= {
            "CallSid": created_call["Sid"],
            "From": created_call["From"],
            "To": created_call["To"],
        }
        call.twilio.webhook_form |= {"Direction": "outbound-api", "CallStatus": "in-progress"} | fields
        return call

    async def report_status(self, gateway, status, **fields):
        created_call = self.created[-1]
        await gateway.post_webhook(
            created_call["StatusCallback"].partition("#")[0], CallSid=created_call["Sid"], CallStatus=status, **fields
        )
        return await gateway.get_record(created_call["Sid"])


@pytest.fixture
async def twilio():
    twilio = FakeTwilio()
    routes = web.Application()
    calls = f"/2010-04-01/Accounts/{ACCOUNT_SID}/Calls"
    routes.add_routes(
        [
            web.route("*", f"{calls}.json", twilio.handle_request),
            web.route("*", calls + "/{sid:.+}.json", twilio.handle_request),
        ]
    )
    async with Loopback(routes) as server:
        twilio.url = f"http://127.0.0.1:{server.port}"
        yield twilio
        twilio.answering.set()
