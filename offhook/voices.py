"""The voice types that the engine and the gateway share."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from offhook.errors import InvalidVoiceError
from offhook.synthesis import Pcm, Voice

REFERENCE_RATE = 24000
MIN_REFERENCE_S = 3
MAX_REFERENCE_S = 30


class VoiceUnavailableError(InvalidVoiceError):
    """This node cannot use the saved voice, and no other voice may be substituted for it."""


class ReferenceAudio(NamedTuple):
    """Speech at REFERENCE_RATE. With a `transcript` it is cloned in context, and otherwise by embedding."""

    pcm: Pcm
    transcript: str = ""


@dataclass(frozen=True)
class ModelCapabilities:
    """What a model supports, excluding saved voices."""

    voices: Sequence[str]
    languages: Sequence[str]
    can_clone: bool = False
    follows_instructions: bool = False
    language_follows_voice: bool = False

    def has_voice(self, name: str) -> bool:
        return normalize_voice_name(name) in map(normalize_voice_name, self.voices)

    def replace_speaker(self, voice: Voice, name: str | None) -> Voice:
        """Return `voice` with the speaker `name`. The language is kept, unless each speaker has its own."""
        keeps_language = name == voice.name or not self.language_follows_voice
        return replace(voice, name=name, language=voice.language if keeps_language else None)


class VoiceRegistry(Protocol):
    """An engine's voices. Use it from the event loop. No method blocks."""

    @property
    def capabilities(self) -> ModelCapabilities: ...

    def resolve_voice(self, voice: Voice) -> Voice:
        """Fill in the defaults, or raise InvalidVoiceError."""

    async def load_voice(self, voice: Voice) -> Voice:
        """Resolve `voice`, and wait until it is in memory."""

    async def validate_transcript(self, transcript: str) -> None:
        """Raise InvalidVoiceError if this is a cloning model and `transcript` is too long for it."""

    async def register_voice(self, name: str, recording: ReferenceAudio) -> None:
        """Clone a saved voice. Until this returns, an earlier voice with the same `name` stays in use."""

    def mark_unavailable(self, name: str, reason: str) -> None:
        """Make requests for the saved voice `name` fail with `reason`."""

    def unregister_voice(self, name: str) -> None: ...


def get_saved_voice[T](saved_voices: Mapping[str, T], name: str | None) -> T:
    """Look `name` up in a Base model's `saved_voices`, which are keyed by normalized name."""
    if name is None:
        cause = "A Base model has no voice of its own. Name a saved one, or make one the default with --voice."
        raise InvalidVoiceError("voice", cause)
    if (saved_voice := saved_voices.get(normalize_voice_name(name))) is None:
        raise InvalidVoiceError("voice", f"Unknown voice {name!r}. A Base model speaks only saved voices.")
    return saved_voice


def normalize_voice_name(name: str) -> str:
    """Return the key that all spellings of a saved voice's `name` share."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.strip()).casefold())
