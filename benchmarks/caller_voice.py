"""Synthesizes simulated callers' speech at the telephone sample rate, for benchmarks and tests."""

from collections.abc import Iterable

import numpy as np

from offhook.cli.rendering import render_audio
from offhook.codecs import mulaw
from offhook.engine.backend import ONE_STREAM
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.synthesis import Pcm, Synthesizer, Voice
from offhook.text.sentences import split_sentences

CALLER_VOICE = "en_US-john-medium"


async def synthesize_phone_audio(synthesizer: Synthesizer, text: str, voice: Voice) -> Pcm:
    chunks = render_audio(synthesizer, split_sentences(text), voice, mulaw.SAMPLE_RATE)
    return np.concatenate([pcm async for pcm in chunks])


async def synthesize_caller_speech(texts: Iterable[str], voice: Voice) -> list[Pcm]:
    """Return the audio of each of `texts` in CALLER_VOICE, which differs from the agent's default voice."""
    async with run_engine_thread(load_backend("piper", CALLER_VOICE), ONE_STREAM) as engine:
        return [await synthesize_phone_audio(engine, text, voice) for text in texts]
