"""`offhook say`."""

import sys
from contextlib import aclosing
from pathlib import Path

from offhook.cli.address import Address
from offhook.cli.rendering import render_audio
from offhook.cli.voice_client import VoiceClient
from offhook.codecs.files import open_audio_writer, select_container
from offhook.engine.backend import ONE_STREAM
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.language_codes import LANGUAGES
from offhook.settings import SpeechSettings
from offhook.synthesis import TextSegment, Voice
from offhook.text.lexicon import read_lexicon
from offhook.text.normalizer import normalize_text
from offhook.text.sentences import split_sentences

FILE_RATE = 24000


def _create_segments(text: str, settings: SpeechSettings, language: str | None, *, raw: bool) -> list[TextSegment]:
    if raw:
        return split_sentences(text)
    return normalize_text(text, language, read_lexicon(settings.lexicon))


def get_spoken_text(text: str, settings: SpeechSettings, language: str | None, *, raw: bool) -> str:
    if language and language.strip().title() not in LANGUAGES:
        print(f"There are no rules for reading {language!r}, so numbers are left to the model.", file=sys.stderr)
    return "".join(segment.text for segment in _create_segments(text, settings, language, raw=raw)).strip()


async def synthesize_to_file(
    text: str,
    output: Path,
    settings: SpeechSettings,
    voice: Voice,
    address: Address,
    max_seconds: float | None,
    *,
    raw: bool,
) -> None:
    select_container(output)
    backend = load_backend(settings.model, voice.name, kernels=settings.kernels, graphs=settings.graphs)
    max_samples = None if max_seconds is None else round(max_seconds * FILE_RATE)
    sample_count = 0
    async with run_engine_thread(backend, ONE_STREAM) as engine:
        if backend.capabilities.can_clone and voice.name is not None:
            await engine.voices.register_voice(voice.name, await VoiceClient(address).load_reference(voice.name))
        voice = engine.resolve_voice(voice)
        segments = _create_segments(text, settings, voice.language, raw=raw)
        with open_audio_writer(output, FILE_RATE) as write:
            async with aclosing(render_audio(engine, segments, voice, FILE_RATE, trim_silence=not raw)) as chunks:
                async for pcm in chunks:
                    write(pcm if max_samples is None else pcm[: max_samples - sample_count])
                    sample_count += len(pcm)
                    if max_samples is not None and sample_count >= max_samples:
                        break
