"""Telephone audio that the engine encodes must equal the audio that a client encodes from PCM."""

import asyncio
import pickle
import subprocess
import sys
from dataclasses import replace

import pytest

from offhook.codecs import NO_SAMPLES
from offhook.codecs.mulaw import PhoneEncoder
from offhook.codecs.phone import PhoneConverter
from offhook.engine.backends.tone import SAMPLE_RATE
from offhook.engine.thread import run_core_thread
from offhook.synthesis import AudioChunk, TextSegment, Voice
from tests.codecs.helpers import assert_equal_to_rounding
from tests.engine.helpers import ONE_SECOND_TEXT, UNPACED, create_tone_core
from tests.support.signals import generate_noise

SENTENCE = TextSegment("This sentence is long enough to be a segment. ")


async def synthesize_phone_audio(engine, segments, speed, *, encodes_mulaw):
    """Return the mu-law, and whether the engine encoded each chunk."""
    stream = engine.open_stream(Voice(speed=speed), replace(UNPACED, encodes_mulaw=encodes_mulaw))
    stream.write(segments, last=True)
    chunks = [pickle.loads(pickle.dumps(chunk)) async for chunk in stream]
    converter = PhoneConverter(SAMPLE_RATE)
    return b"".join([*map(converter.push, chunks), converter.flush()]), {chunk.mulaw is not None for chunk in chunks}


@pytest.mark.parametrize(
    ("segments", "speed", "expected_encoded"),
    [
        ([replace(SENTENCE, pause_s=0.1234), SENTENCE], 1, {True}),
        ([TextSegment(ONE_SECOND_TEXT + ". ")] * 30, 1, {True}),  # More than the engine leaves unacknowledged.
        ([SENTENCE], 1.5, {False}),
        (
            [replace(SENTENCE, change={"speed": 1.5}), replace(SENTENCE, change={"speed": 1}), SENTENCE],
            1,
            {True, False},
        ),
    ],
)
async def test_engine_encoding_matches_client_encoding(segments, speed, expected_encoded):
    async with run_core_thread(create_tone_core(8)) as engine, asyncio.timeout(20):
        expected, _ = await synthesize_phone_audio(engine, segments, speed, encodes_mulaw=False)
        streams = [synthesize_phone_audio(engine, segments, speed, encodes_mulaw=True) for _ in range(3)]
        for mulaw, encoded in await asyncio.gather(*streams):
            assert encoded == expected_encoded
            assert_equal_to_rounding(mulaw, expected)


def test_retried_stream_follows_the_audio_that_was_still_buffered():
    pcm = generate_noise(1000)
    converter = PhoneConverter(SAMPLE_RATE)
    chunks = [AudioChunk(pcm), AudioChunk(NO_SAMPLES, mulaw=bytes(160))]
    assert b"".join(map(converter.push, chunks)) == PhoneEncoder.encode_whole(pcm, SAMPLE_RATE) + bytes(160)
    assert converter.flush() == b""


def test_engine_process_imports_neither_torch_nor_gateway_codecs_for_cpu_backends():
    modules = "offhook.engine.process.child, offhook.engine.models, offhook.engine.backends.piper.backend"
    script = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "av", "audioop"} & {*imported}
