"""Times each format and transport of a running gateway's speech API, on a short text and a long one.

    OFFHOOK_API_KEY=... python benchmarks/speech.py http://127.0.0.1:8080

Both texts begin with the same sentence. With Piper, the baseline is Piper's own library in this process.
"""

import argparse
import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from itertools import cycle, islice
from typing import get_args

import aiohttp
import uvloop

from offhook.client import ApiKey, GatewayClient
from offhook.codecs.formats import FormatName
from offhook.credentials import find_api_key
from offhook.loadtest.speech.mix import CALL_CENTRE
from offhook.settings import DATA_DIR

SHORT = "I can move your booking to the following week at no extra charge."
LONG = " ".join([SHORT, *islice(cycle(CALL_CENTRE), 400)])[:20_000]
HEADER_BYTES = 200  # More than any container writes before its first audio.
TRIAL_COUNT = 7
type Synthesize = Callable[[str], AsyncIterator[bytes]]


async def stream_over_http(server: GatewayClient, fields: dict[str, object], text: str) -> AsyncIterator[bytes]:
    url, body = f"{server.url}/v1/audio/speech", {"input": text, "temperature": 0} | fields
    async with server.http.post(url, json=body, headers=server.headers, raise_for_status=True) as response:
        async for data in response.content.iter_any():
            yield data


async def stream_over_websocket(socket: aiohttp.ClientWebSocketResponse, text: str) -> AsyncIterator[bytes]:
    await socket.send_json({"type": "text", "text": text, "last": True})
    await socket.receive_json()
    is_done = False
    try:
        while not (is_done := (frame := await socket.receive()).type is not aiohttp.WSMsgType.BINARY):
            yield frame.data
    finally:
        if not is_done:
            await socket.send_json({"type": "cancel"})
            while (await socket.receive()).type is aiohttp.WSMsgType.BINARY:
                pass


def load_piper_baseline() -> Synthesize:
    from piper_tts import PiperVoice, SynthesisConfig

    from offhook.engine.backends.piper.backend import DEFAULT_VOICE, fetch_voice_file

    voice = PiperVoice.load(fetch_voice_file(DEFAULT_VOICE))

    async def synthesize(text: str) -> AsyncIterator[bytes]:
        for sentence in voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0)):
            yield sentence.audio_int16_bytes

    return synthesize


async def measure_first_audio_ms(synthesize: Synthesize, text: str) -> float:
    timings = []
    for _ in range(TRIAL_COUNT):
        await asyncio.sleep(0.4)  # Let the previous trial's last step finish.
        started = time.perf_counter()
        size = 0
        async with aclosing(synthesize(text)) as audio:
            while size <= HEADER_BYTES:
                size += len(await anext(audio))
            timings.append(time.perf_counter() - started)
    return 1000 * statistics.median(timings)


async def measure_long_text(server: GatewayClient, synthesize: Synthesize) -> tuple[float, float]:
    """Return the seconds to synthesize the long text, and the gateway's peak memory growth in MiB."""

    async def get_memory_mib() -> float:
        return (await server.fetch_metrics())["process_resident_memory_bytes"] / 2**20

    async def read_long_text() -> float:
        started = time.perf_counter()
        async for _ in synthesize(LONG):
            pass
        return time.perf_counter() - started

    sizes = [await get_memory_mib()]
    read_task = asyncio.create_task(read_long_text())
    while not read_task.done():
        await asyncio.wait([read_task], timeout=0.1)
        sizes.append(await get_memory_mib())
    return read_task.result(), max(sizes) - sizes[0]


async def main(url: str, full_variants: list[str]) -> None:
    async with (
        GatewayClient(url, ApiKey(find_api_key(None), find_api_key(DATA_DIR))) as server,
        server.http.ws_connect(f"{server.url}/v1/audio/speech/ws", headers=server.headers) as socket,
    ):
        await socket.send_json({"type": "options", "temperature": 0})
        variants: dict[str, Synthesize] = {
            name: partial(stream_over_http, server, {"response_format": name}) for name in get_args(FormatName)
        }
        variants["pcm at 44.1 kHz"] = partial(
            stream_over_http, server, {"response_format": "pcm", "sample_rate": 44100}
        )
        variants["pcm at speed 1.5"] = partial(stream_over_http, server, {"response_format": "pcm", "speed": 1.5})
        variants["WebSocket"] = partial(stream_over_websocket, socket)
        if server.model == "piper":
            variants["Piper's library"] = load_piper_baseline()
        print(f"{server.model}: median first audio for {len(SHORT)} and {len(LONG):,} characters")
        for name, synthesize in variants.items():
            short_ms, long_ms = [await measure_first_audio_ms(synthesize, text) for text in (SHORT, LONG)]
            row = f"{name:18} {short_ms:7.1f} ms {long_ms:7.1f} ms"
            if name in full_variants or "all" in full_variants:
                row += "   all of it in {:.1f} s, and {:+.1f} MiB".format(*await measure_long_text(server, synthesize))
            print(row, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--whole", nargs="*", default=[], metavar="WAY", help="also read the long text to its end")
    options = parser.parse_args()
    uvloop.run(main(options.url, options.whole))
