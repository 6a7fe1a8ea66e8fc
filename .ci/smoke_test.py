"""Exercises an installed Offhook through its commands and routes. Writes to the current directory."""

import asyncio
import importlib
import os
import pkgutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestServer

import offhook
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer, read_audio
from offhook.loadtest.carrier import SimulatedCall

OFFHOOK = Path(sys.prefix, "bin/offhook")
API_KEY = "smoke-test-api-key-0123456789"
ENVIRONMENT = os.environ | {"OFFHOOK_API_KEY": API_KEY, "CUDA_VISIBLE_DEVICES": ""}
TIMEOUT_S = 300
TEXT = "Hello, this is Ann. I am recording this sentence for our phone line."


def run_offhook(*arguments):
    subprocess.run([OFFHOOK, *arguments], env=ENVIRONMENT, timeout=TIMEOUT_S, check=True)


def measure_duration_s(path):
    return len(read_audio(Path(path), mulaw.SAMPLE_RATE)) / mulaw.SAMPLE_RATE


@asynccontextmanager
async def run_gateway(*flags):
    """Start `offhook serve`, and yield an HTTP session and the gateway's URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [OFFHOOK, "serve", "--port", str(port), "--data-dir", f"data-{port}", "--stt", "off", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        try:
            async with asyncio.timeout(TIMEOUT_S), aiohttp.ClientSession() as http:
                while not await is_ready(http, url):
                    assert process.poll() is None, f"offhook serve exited with status {process.returncode}"
                    await asyncio.sleep(0.2)
                yield http, url
        finally:
            process.terminate()


async def is_ready(http, url):
    with suppress(aiohttp.ClientConnectionError):
        async with http.get(f"{url}/ready") as response:
            return response.ok
    return False


async def check_imports():
    assert Path(offhook.__file__).is_relative_to(sys.prefix), f"offhook was imported from {offhook.__file__}"
    for module in pkgutil.walk_packages(offhook.__path__, "offhook."):
        if not module.name.endswith(".__main__"):  # Importing one runs its command.
            importlib.import_module(module.name)


async def check_demo():
    run_offhook("demo", "--stt", "openai/whisper-base", "-o", "call.wav")
    assert measure_duration_s("call.wav") > 5


async def check_voice_cloning():
    run_offhook("say", TEXT, "--model", "piper", "-o", "reference.mp3")
    async with run_gateway("--model", "random-tiny-base") as (http, url):
        run_offhook("voices", "add", "Ann", "reference.mp3", "--consent", "--transcript", TEXT, "--url", url)
        body = {"model": "tts-1", "voice": "Ann", "input": "Your table is ready.", "response_format": "wav"}
        headers = {"Authorization": f"Bearer {API_KEY}"}
        async with http.post(f"{url}/v1/audio/speech", json=body, headers=headers, raise_for_status=True) as response:
            Path("clone.wav").write_bytes(await response.read())
    assert measure_duration_s("clone.wav") > 0.5


async def check_audio_playback():
    frequency_hz = 1000
    with open_audio_writer(Path("clip.mp3"), 24000) as write:
        write(0.3 * np.sin(2 * np.pi * frequency_hz / 24000 * np.arange(2 * 24000), dtype=np.float32))

    async def handle_agent(request):
        websocket = web.WebSocketResponse()
        await websocket.prepare(request)
        async for message in websocket:
            if message.json()["type"] == "setup":
                await websocket.send_json({"type": "play", "source": f"http://{request.host}/files/clip.mp3"})
        return websocket

    app = web.Application()
    app.add_routes([web.get("/agent", handle_agent), web.static("/files", ".")])
    async with TestServer(app) as agent:
        flags = ("--agent-url", f"ws://127.0.0.1:{agent.port}/agent", "--play-allow", "127.0.0.1", "--greeting", "")
        async with run_gateway("--model", "tone", *flags) as (http, url), SimulatedCall(http, url, API_KEY) as call:
            await call.wait_for("playing")
            await call.wait_for_reply_end()
    received_s = sum(event.duration_s for event in call.timeline)
    assert 1.9 < received_s < 2.2, received_s
    pcm = mulaw.decode(call.played_audio)
    peak_hz = np.abs(np.fft.rfft(pcm)).argmax() * mulaw.SAMPLE_RATE / len(pcm)
    assert abs(peak_hz - frequency_hz) < 5, peak_hz


if __name__ == "__main__":
    for check in (check_imports, check_demo, check_voice_cloning, check_audio_playback):
        print(f"== {check.__name__}, on Python {sys.version.split()[0]}", flush=True)
        asyncio.run(check())
