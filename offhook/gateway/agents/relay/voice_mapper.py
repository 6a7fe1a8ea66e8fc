"""Maps each voice name and language that an app requests to a voice of the loaded model."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import structlog

from offhook.errors import InvalidVoiceError
from offhook.language_codes import get_language_name
from offhook.synthesis import Voice
from offhook.tables import read_pairs
from offhook.voices import VoiceRegistry, VoiceUnavailableError

log = structlog.get_logger()

MAX_WARM_VOICES = 8  # The number of idle voices that Piper caches.


def read_voice_map(path: Path) -> dict[str, str]:
    return {name.casefold(): voice for name, voice in read_pairs(path, "name", "voice").items()}


def check_mapped_voices(names: Iterable[str], resolve_voice: Callable[[str], object]) -> None:
    try:
        for name in set(names):
            resolve_voice(name)
    except InvalidVoiceError as error:
        raise InvalidVoiceError("voice", f"--voice-map names a voice that cannot be spoken. {error}") from error


class VoiceMapper:
    def __init__(self, voices: VoiceRegistry, voice_map: dict[str, str]) -> None:
        self._voices = voices
        self._voice_map = voice_map
        self._warn_once = lru_cache(1000)(
            lambda field, name: log.warning(f"unknown {field}; using the default", name=name)
        )
        if not voices.capabilities.can_clone:  # A Base model's voices may be saved later.
            check_mapped_voices(voice_map.values(), lambda name: voices.resolve_voice(Voice(name)))

    async def warm_up(self) -> None:
        """Load the first MAX_WARM_VOICES mapped voices, so that no call starts by waiting for one."""

        async def load_voice(name: str) -> None:
            try:
                await self._voices.load_voice(Voice(name))
            except InvalidVoiceError as error:  # A call that needs it will retry.
                log.warning("a mapped voice did not load", cause=str(error))

        if not self._voices.capabilities.can_clone:
            await asyncio.gather(*map(load_voice, [*dict.fromkeys(self._voice_map.values())][:MAX_WARM_VOICES]))

    def map_voice(self, default: Voice, name: str | None, tag: str | None) -> Voice:
        """Apply `name` and the language `tag` to `default`, ignoring either if the model lacks it.

        The default never replaces a saved voice that this node cannot use, which fails at synthesis instead.
        """
        voice = default
        if name:
            name = self._voice_map.get(name.casefold()) or name
            candidate = self._voices.capabilities.replace_speaker(voice, name)
            voice = self._resolve_or_fall_back(voice, "voice", name, candidate)
        if tag:
            voice = self._resolve_or_fall_back(voice, "language", tag, replace(voice, language=get_language_name(tag)))
        return voice

    def supports_language(self, voice: Voice, tag: str) -> bool:
        try:
            self._voices.resolve_voice(replace(voice, language=get_language_name(tag)))
        except InvalidVoiceError as error:
            return error.field != "language"
        return True

    def _resolve_or_fall_back(self, fallback: Voice, field: str, requested: str, candidate: Voice) -> Voice:
        try:
            return self._voices.resolve_voice(candidate)
        except InvalidVoiceError as error:
            if isinstance(error, VoiceUnavailableError) or error.field != field or fallback == candidate:
                return candidate
            self._warn_once(field, requested[:100])
            return fallback
