"""Synthesizes the `say` steps of scenarios with Piper, so that the caller's speech is independent of the gateway."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from offhook.cli.rendering import render_audio
from offhook.codecs import NO_SAMPLES, mulaw
from offhook.engine.backend import ONE_STREAM
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.errors import OffhookError
from offhook.loadtest.calls.utterances import CallerUtterance, is_audible, shorten_pauses
from offhook.loadtest.scenarios.scenario import MAX_DURATION_S, Scenario
from offhook.synthesis import Voice
from offhook.text.lexicon import read_lexicon
from offhook.text.normalizer import normalize_text


async def add_speech(scenarios: Sequence[Scenario]) -> list[Scenario | OffhookError]:
    """Return each of `scenarios` with its `utterances`, or the error that prevents that.

    A voice is loaded only if it has text to speak.
    """
    utterances_by_voice: dict[str, dict[str, CallerUtterance]] = {}
    errors_by_voice: dict[str, OffhookError] = {}
    for voice_name in {scenario.voice for scenario in scenarios if scenario.spoken_texts}:
        texts = {text for scenario in scenarios if scenario.voice == voice_name for text in scenario.spoken_texts}
        try:
            utterances_by_voice[voice_name] = await _synthesize_texts(texts, voice_name)
        except OffhookError as error:
            errors_by_voice[voice_name] = error

    def complete_scenario(scenario: Scenario) -> Scenario | OffhookError:
        utterances = utterances_by_voice.get(scenario.voice, {})
        for text, line in scenario.spoken_texts.items():
            if error := errors_by_voice.get(scenario.voice):
                return OffhookError(f"{scenario.path}, line {scenario.voice_line or line}: the voice failed. {error}")
            if text not in utterances:
                return OffhookError(f"{scenario.path}, line {line}: {scenario.voice} produces no speech for {text!r}.")
        return replace(scenario, utterances=utterances)

    return list(map(complete_scenario, scenarios))


async def _synthesize_texts(texts: Iterable[str], voice_name: str) -> dict[str, CallerUtterance]:
    """Omit each text whose audio is silent."""
    backend = await asyncio.to_thread(load_backend, "piper", voice_name)
    utterances = {}
    async with run_engine_thread(backend, ONE_STREAM) as engine:
        voice = engine.resolve_voice(Voice(temperature=0))  # Greedy speech is the same on every run.
        for text in texts:
            segments = normalize_text(text, voice.language, read_lexicon(None))
            chunks = render_audio(engine, segments, voice, mulaw.SAMPLE_RATE)
            pcm = np.concatenate([NO_SAMPLES, *[chunk async for chunk in chunks]])
            if is_audible(pcm):
                # Piper's pause at a comma can be long enough to split the text into two turns.
                utterances[text] = CallerUtterance.from_pcm(shorten_pauses(pcm), max_seconds=MAX_DURATION_S)
    return utterances
