"""Fakes of a gateway's dependencies: a relay agent that never pauses, a transcription server and Twilio's API."""

import asyncio
from collections import Counter

from aiohttp import web

from benchmarks.faults.call import FaultyCall

SPEECH = "This sentence is one of many, and the next one follows it at once. " * 20  # About 90 s of audio.


class FakeServices:
    def __init__(self) -> None:
        self.app = web.Application()
        self.app.add_routes(
            [
                web.get("/agent", self._handle_agent_socket),
                web.post("/v1/audio/transcriptions", self._handle_transcription),
                web.route("*", "/2010-04-01/Accounts/{account}/Calls/{id}.json", self._handle_twilio_call),
            ]
        )
        self.agents: dict[str, tuple[web.WebSocketResponse, web.Request]] = {}
        self.speech = SPEECH
        self.is_transcriber_stalled = False
        self.calls: dict[str, FaultyCall] = {}
        self.redirect_counts = Counter[str]()

    async def send_reply(self, call_id: str, text: str) -> None:
        """Send `text`, which preempts the current reply."""
        await self.send_message(call_id, type="text", token=text, last=True, preemptible=True)

    async def send_message(self, call_id: str, **message: object) -> None:
        await self.agents[call_id][0].send_json(message)

    async def hang_up(self, call_id: str) -> None:
        await self.send_reply(call_id, "O")  # The shortest possible final reply.
        await self.send_message(call_id, type="end")

    def abort_agent(self, call_id: str) -> None:
        """Disconnect without a close frame, as a crashed process does."""
        self.agents[call_id][1].transport.abort()

    async def _handle_agent_socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        call_id = (await socket.receive_json())["callSid"]
        self.agents[call_id] = socket, request
        try:
            await self.send_reply(call_id, self.speech)
            async for frame in socket:
                if frame.json()["type"] in ("dtmf", "prompt"):
                    await self.send_reply(call_id, self.speech)
        except ConnectionError:
            pass  # The call has ended.
        finally:
            if self.agents.get(call_id) == (socket, request):
                del self.agents[call_id]
        return socket

    async def _handle_twilio_call(self, request: web.Request) -> web.Response:
        call_id = request.match_info["id"]
        if url := (await request.post()).get("Url"):
            self.redirect_counts[call_id] += 1
            await self.calls[call_id].redirect(str(url))
        return web.json_response(
            {
                "sid": call_id,
                "status": "in-progress" if call_id in self.calls and self.calls[call_id].is_live else "completed",
            }
        )

    async def _handle_transcription(self, request: web.Request) -> web.Response:
        await request.read()
        if self.is_transcriber_stalled:
            await asyncio.Future()  # Until the gateway times out and closes the connection.
        return web.json_response({"text": "Wait a moment."})
