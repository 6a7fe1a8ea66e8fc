"""The servers behind a gateway under test: a chat model with a fixed latency, instant recognition and a relay app."""

import asyncio
import json
import wave
from collections import Counter, defaultdict
from time import monotonic

import numpy as np
from aiohttp import web

from benchmarks.turns.instant import TranscriptIndex
from offhook.codecs import mulaw

MODEL_LATENCY_S = 0.4
REPLY = "I can help with that."


class MockServices:
    def __init__(self) -> None:
        self.index = TranscriptIndex({})
        self.completion_counts = Counter()
        """Chat requests by their `model`."""
        self.prompts = defaultdict(list)
        """Each relay prompt's monotonic time and text, by call id."""
        self.app = web.Application()
        self.app.router.add_post("/v1/chat/completions", self._handle_completion)
        self.app.router.add_post("/v1/audio/transcriptions", self._handle_transcription)
        self.app.router.add_get("/relay", self._handle_relay)

    async def _handle_completion(self, request):
        self.completion_counts[(await request.json()).get("model")] += 1
        await asyncio.sleep(MODEL_LATENCY_S)
        choices = [{"index": 0, "delta": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}]
        chunk = {"id": "mock", "object": "chat.completion.chunk", "created": 0, "model": "mock", "choices": choices}
        return web.Response(text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    async def _handle_transcription(self, request):
        with wave.open((await request.post())["file"].file, "rb") as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return web.json_response({"text": self.index.find_text(mulaw.encode(samples.astype(np.float32) / 32768))})

    async def _handle_relay(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            match frame.json():
                case {"type": "setup", "callSid": call_id}:
                    pass
                case {"type": "prompt", "voicePrompt": text}:
                    self.prompts[call_id].append((monotonic(), text))
                    await socket.send_json({"type": "text", "token": "", "last": True})
        return socket
