"""A minimal carrier. `POST /fake/calls` runs a call whose caller hangs up on hearing audio."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from offhook.call.actions import SendAudio
from offhook.call.events import EndReason
from offhook.gateway.calls.next_step import decide_next_step
from offhook.gateway.calls.session_config import CallInfo, SessionConfig
from offhook.gateway.carriers.base import CarrierAdapter, MediaTransport


class FakeTransport(MediaTransport):
    def __init__(self):
        self._received_audio = asyncio.Event()

    def send(self, action):
        if isinstance(action, SendAudio):
            self._received_audio.set()

    async def run(self, on_audio, on_event):
        await self._received_audio.wait()
        return EndReason.CALLER_HUNG_UP


class FakeAdapter(CarrierAdapter):
    def __init__(self, admission, session_manager):
        self._admission = admission
        self._session_manager = session_manager

    def create_routes(self):
        return [web.post("/fake/calls", self._handle_call)]

    def can_dial(self, to):
        return True

    async def dial(self, request, request_id):
        return "FK2"

    async def hang_up(self, record):
        return record.id.startswith("FK")

    async def _handle_call(self, _):
        config = await self._admission.register_call(SessionConfig("FK1", CallInfo(from_="+12025550142")))
        state = await self._session_manager.run_session(config, FakeTransport())
        return web.Response(text=type(decide_next_step(state, datetime.now(UTC))).__name__)


@asynccontextmanager
async def open_adapter(context):
    yield FakeAdapter(context.admission, context.session_manager)
