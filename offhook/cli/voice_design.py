"""Designs a voice. VoiceDesign samples a new speaker in each generation, so one generation is saved for cloning."""

import asyncio
import sys

import numpy as np

from offhook.cli.rendering import render_audio
from offhook.engine.backend import ONE_STREAM
from offhook.engine.backends.qwen3.backend import Qwen3Backend
from offhook.engine.backends.qwen3.load import load_qwen3
from offhook.engine.thread import run_engine_thread
from offhook.errors import OffhookError
from offhook.gateway.saved_voices.recording import encode_wav
from offhook.gateway.saved_voices.voice import SavedVoice, create_saved_voice
from offhook.synthesis import Pcm, TextSegment, Voice
from offhook.text.lexicon import read_lexicon
from offhook.text.normalizer import normalize_text
from offhook.voices import REFERENCE_RATE


def design_voice(model: str, name: str, text: str, voice: Voice) -> SavedVoice:
    if not voice.instructions.strip():
        raise OffhookError("The description is empty.")
    if any("\ud800" <= character <= "\udfff" for character in voice.instructions + text):
        raise OffhookError("The description or the text is not valid UTF-8.")
    backend = load_qwen3(model, gpu=False)  # A gateway on this machine holds nearly all of the GPU's memory.
    if backend.runner.model.config.kind != "voice_design":
        raise OffhookError(f"{model} is not a VoiceDesign model.")
    voice = backend.voice_resolver.resolve_voice(voice)
    words = "".join(segment.text for segment in normalize_text(text, voice.language, read_lexicon(None))).strip()
    if not words or backend.begin_generation(0, voice, stream_text=False).get_text_capacity(words) < len(words):
        raise OffhookError("--text must be a sentence or two, short enough for one generation.")
    wav = encode_wav(asyncio.run(_synthesize_reference(backend, words, voice)))
    # The speaker is synthetic, so no consent is needed.
    return create_saved_voice(name, wav, consent=True, transcript=words, description=voice.instructions)


async def _synthesize_reference(backend: Qwen3Backend, words: str, voice: Voice) -> Pcm:
    async with run_engine_thread(backend, ONE_STREAM) as engine:
        pcm = np.concatenate([pcm async for pcm in render_audio(engine, [TextSegment(words)], voice, REFERENCE_RATE)])
    if engine.counters.runaways:
        print("The model did not stop by itself, so the voice may be poor. Try another --seed.", file=sys.stderr)
    return pcm
