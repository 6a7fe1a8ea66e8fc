"""Serves faster-qwen3-tts as an OpenAI-compatible speech server. It speaks one request at a time.

python benchmarks/engine/faster_server.py MODEL PORT
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from aiohttp import web
from faster_qwen3_tts import FasterQwen3TTS

CHUNK_FRAMES = 2  # The first frame is silent, so this is its soonest audible chunk.


def speak(fields):
    options = {"non_streaming_mode": fields.get("non_streaming_mode"), "chunk_size": CHUNK_FRAMES}
    for pcm, _, _ in model.generate_custom_voice_streaming(fields["input"], "Ryan", "English", **options):
        yield (np.clip(pcm, -1, 1) * 32767).astype("<i2").tobytes()


async def post_speech(request):
    chunks = speak(await request.json())
    response = web.StreamResponse(headers={"Content-Type": "audio/pcm"})
    async with turn:
        await response.prepare(request)
        while (chunk := await asyncio.wrap_future(card.submit(next, chunks, None))) is not None:
            await response.write(chunk)
    return response


async def health(_):
    return web.Response()


if __name__ == "__main__":
    model = FasterQwen3TTS.from_pretrained(sys.argv[1])
    card = ThreadPoolExecutor(1)
    turn = asyncio.Lock()
    card.submit(list, speak({"input": "This captures its graphs."})).result()
    app = web.Application()
    app.add_routes([web.post("/v1/audio/speech", post_speech), web.get("/health", health)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]))
