"""POST /v1/audio/speech."""

import asyncio
import base64
import io
import json
import wave
from contextlib import AsyncExitStack

import aiohttp
import av
import numpy as np
import openai
import pytest

from offhook.codecs import mulaw
from offhook.codecs.files import read_audio
from offhook.engine.backend import Capacity
from offhook.engine.backends.qwen3.generation import Qwen3Generation
from offhook.engine.backends.tone import ToneBackend, ToneGeneration
from offhook.gateway.api.speech import utterance
from offhook.gateway.api.speech.options import MAX_TEXT_CHARS
from offhook.recognition.reference import count_word_errors
from tests.support.gateway import API_KEY, BEARER, wait_until

ONE_SECOND_TEXT = "x" * 15  # Of tone.
LONG_TEXT = "Thank you for calling us today. " * 625


def create_openai_client(gateway):
    return openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key=API_KEY, max_retries=0)


async def synthesize_speech(gateway, **fields):
    async with gateway.post_speech(**fields) as response:
        assert response.status == 200
        return await response.read()


async def test_openai_client_gets_intelligible_speech_in_every_format(start_gateway, listener, tmp_path):
    text = "Your table is ready. Please come to the front desk."
    async with create_openai_client(await start_gateway(model="piper")) as client:
        assert [model.id async for model in client.models.list()] == ["piper"]
        for name in ("mp3", "opus", "aac", "flac", "wav", "pcm"):
            request = {"model": "tts-1", "voice": "alloy", "input": text, "extra_body": {"temperature": 0}}
            audio = (await client.audio.speech.create(response_format=name, **request)).content
            if name == "pcm":
                heard = mulaw.PhoneEncoder.encode_whole(np.frombuffer(audio, "<i2") / np.float32(32768), 24000)
            else:
                (path := tmp_path / f"speech.{name}").write_bytes(audio)
                heard = mulaw.encode(read_audio(path, 8000))
            assert count_word_errors(text, listener.transcribe(heard)) <= 1, name
        with pytest.raises(openai.BadRequestError) as refusal:
            await client.audio.speech.create(model="tts-1", voice="nobody", input=text)
        assert refusal.value.param == "voice"


async def test_default_format_is_128_kbps_mp3(gateway):
    async with create_openai_client(gateway) as client:
        reply = await client.audio.speech.create(model="gpt-4o-mini-tts", voice={"id": "mine"}, input=ONE_SECOND_TEXT)
    with av.open(io.BytesIO(reply.content)) as container:
        bit_rate = container.streams[0].codec_context.bit_rate
        assert (reply.response.headers["Content-Type"], bit_rate) == ("audio/mpeg", 128000)


async def test_sample_rate_channels_and_speed(gateway):
    for rate in (8000, 16000, 24000, 44100, 48000):
        assert len(await synthesize_speech(gateway, input=ONE_SECOND_TEXT, sample_rate=rate)) == 2 * rate
    assert len(await synthesize_speech(gateway, input=ONE_SECOND_TEXT, response_format="mulaw", language=None)) == 8000
    assert len(await synthesize_speech(gateway, input=ONE_SECOND_TEXT * 4, speed=2)) == pytest.approx(96000, rel=0.03)
    with wave.open(
        io.BytesIO(await synthesize_speech(gateway, input=ONE_SECOND_TEXT, response_format="wav", channels=2))
    ) as file:
        left, right = np.frombuffer(file.readframes(99999), "<i2").reshape(-1, file.getnchannels()).T
    assert left.tobytes() == right.tobytes() == await synthesize_speech(gateway, input=ONE_SECOND_TEXT)


async def test_sse_stream_matches_raw_audio(gateway):
    lines = (await synthesize_speech(gateway, input=ONE_SECOND_TEXT, stream_format="sse")).split(b"\n\n")
    *deltas, done = [json.loads(line.removeprefix(b"data: ")) for line in lines if line]
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == await synthesize_speech(
        gateway, input=ONE_SECOND_TEXT
    )
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"} and done == {"type": "speech.audio.done"}


async def test_non_streaming_mode_selects_prompt_and_seed_is_deterministic(start_gateway, monkeypatch):
    gateway = await start_gateway(model="random-tiny")
    prompts = []
    build_input = Qwen3Generation.build_talker_input
    monkeypatch.setattr(
        Qwen3Generation, "build_talker_input", lambda *a: prompts.append(len(a[0].pending_positions)) or build_input(*a)
    )
    request = {"model": "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice", "input": "Hello, hello", "voice": "Ryan"}
    request |= {"language": "English", "stream": True, "seed": 7}
    streamed = await synthesize_speech(gateway, **request, non_streaming_mode=False)
    assert max(prompts) == 1
    whole = await synthesize_speech(gateway, **request)
    assert max(prompts) == 5, "three tokens, the end of the text, and the start of the audio"

    def is_same(audio):  # The chunks' sizes follow the clock, and can change a sample's last bit.
        return len(audio) == len(whole) and np.allclose(*(np.frombuffer(pcm, "<i2") for pcm in (audio, whole)), atol=2)

    assert is_same(await synthesize_speech(gateway, **request)) and not is_same(streamed)
    assert not is_same(await synthesize_speech(gateway, **request | {"seed": 8}))


async def test_invalid_field_error_names_field(start_gateway):
    gateway = await start_gateway(model="random-tiny")
    invalid_fields = [
        *(("input", value) for value in (None, "", " \n", 5, "x" * (MAX_TEXT_CHARS + 1))),
        *(("voice", value) for value in ("nobody", "", {"name": "x"}, ["ryan"])),
        *(("sample_rate", value) for value in (0, 12345, "8000")),
        *(("speed", value) for value in (0, 4.5, "fast")),
        *{"language": "Klingon", "instructions": "word " * 200, "response_format": "ogg", "channels": 3}.items(),
        *{"seed": -1, "temperature": 11, "stream_format": "x", "sample_rat": 8000, "model": 1}.items(),
    ]
    for name, value in invalid_fields:
        async with gateway.post_speech(**{"input": "Hi", name: value}) as response:
            error = (await response.json())["error"]
        assert (response.status, error["param"]) == (400, name) and name in error["message"]
    async with gateway.post_speech(input="Hi", response_format="opus", sample_rate=44100) as response:
        assert (await response.json())["error"]["param"] == "sample_rate"
    assert gateway.engine_core.scheduler.request_count == 0


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"input": "\\ud800"}', 400),
        (b'{"input":' + b"[" * 99999, 400),
        (b" " * 999999, 413),
    ],
    ids=["empty", "list", "surrogate", "deep", "huge"],
)
async def test_invalid_body_is_rejected(gateway, body, status):
    async with gateway.http.post(f"{gateway.url}/v1/audio/speech", data=body, headers=BEARER) as response:
        assert (response.status, (await response.json())["error"]["type"]) == (status, "invalid_request_error")


async def test_text_is_normalized_and_empty_speech_is_silence(gateway):
    assert len(await synthesize_speech(gateway, input="**$5**")) == len(
        await synthesize_speech(gateway, input="five dollars")
    )
    assert await synthesize_speech(gateway, input="👍") == bytes(9600)
    pcm = np.frombuffer(await synthesize_speech(gateway, input='<break time="1s"/>Yes<break time="500ms"/>no'), "<i2")
    assert not pcm[:24000].any() and 36000 <= np.sum(np.convolve(pcm != 0, [1, 1, 1], "same") == 0) + 9 < 36020


async def test_long_text_is_fully_synthesized(gateway):
    async with gateway.post_speech(input=LONG_TEXT) as response:
        size = sum([len(chunk) async for chunk in response.content.iter_any()])
    assert size == len(LONG_TEXT) * 48000 // 15


@pytest.mark.parametrize("response_format", ["pcm", "flac"])
async def test_stalled_readers_release_slots_and_disconnects_release_streams(
    start_gateway, monkeypatch, response_format
):
    monkeypatch.setattr(ToneBackend, "warm_up", lambda _: Capacity(3, 0.01))
    gateway = await start_gateway()
    scheduler = gateway.engine_core.scheduler
    async with AsyncExitStack() as stack:
        for _ in range(4):
            request = gateway.post_speech(input=LONG_TEXT, response_format=response_format, sample_rate=48000)
            assert (await stack.enter_async_context(request)).status == 200
            await wait_until_stalled(gateway)
        assert (scheduler.request_count, len(scheduler.slots.held)) == (4, 0)
        assert await synthesize_speech(gateway, input=ONE_SECOND_TEXT)
    await gateway.wait_until_idle()
    assert gateway.node.engine.counters.cancellations == 4


async def wait_until_stalled(gateway):
    before = None
    while before != (chunks := (await gateway.get_metrics())['chunk_slack_seconds_count{source="api"}']):
        before = chunks
        await asyncio.sleep(0.15)


async def test_stalled_reader_times_out(gateway, monkeypatch):
    monkeypatch.setattr(utterance, "SEND_TIMEOUT_S", 0.1)
    async with gateway.post_speech(input=LONG_TEXT) as response:
        await gateway.wait_until_idle()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


async def test_calls_reserve_capacity_and_api_returns_503(start_gateway, monkeypatch):
    monkeypatch.setattr(ToneBackend, "warm_up", lambda _: Capacity(2, 0.01))
    gateway = await start_gateway(greeting="")
    async with gateway.create_call():
        await wait_until(lambda: gateway.node.session_manager.sessions)
        async with gateway.post_speech(input=ONE_SECOND_TEXT) as response:
            error = (await response.json())["error"]
        assert (response.status, response.headers["Retry-After"], error["code"]) == (503, "1", "overloaded")
    await gateway.wait_until_idle()
    assert await synthesize_speech(gateway, input=ONE_SECOND_TEXT)


async def test_failure_aborts_response(gateway, monkeypatch):
    three_chunks = [ToneGeneration.generate_chunk] * 3

    class FailingGeneration(ToneGeneration):
        def generate_chunk(self):
            return three_chunks.pop()(self)

    monkeypatch.setattr(gateway.engine_core.backend, "begin_generation", lambda *_, **__: FailingGeneration())
    async with gateway.post_speech(input=LONG_TEXT) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    async with gateway.post_speech(input=ONE_SECOND_TEXT) as response:
        assert (response.status, (await response.json())["error"]["type"]) == (500, "server_error")


@pytest.mark.parametrize("keyless", [False, True])
async def test_keyless_speech_opens_only_speech_route(start_gateway, keyless):
    gateway = await start_gateway(keyless_speech=keyless)
    async with gateway.post_speech(headers={}, input=ONE_SECOND_TEXT) as response:
        assert response.status == (200 if keyless else 401)
    assert {(await gateway.get_json(path, {}))[0] for path in ("/v1/calls", "/v1/tuning", "/v1/audio/speech")} == {401}


async def test_language_tag_is_accepted_and_format_error_lists_choices(gateway):
    assert (await gateway.request_api("POST", "/reading", {"input": "4", "language": "fr-FR"}))[1]["text"] == "quatre"
    _, body = await gateway.request_api("POST", "/audio/speech", {"input": "Hi.", "response_format": "ogg"})
    assert all(name in body["error"]["message"] for name in ("'ogg'", "opus", "mulaw"))
