"""A reference to the engine, which finishes loading after the HTTP server has started."""

from collections.abc import Mapping
from typing import NamedTuple

from offhook.errors import OverloadedError
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.synthesis import Synthesizer, Voice


class LoadedEngine(NamedTuple):
    synthesizer: Synthesizer
    voices: VoiceLibrary


class EngineHandle:
    def __init__(self, default_voice: Voice, voice_map: Mapping[str, str]) -> None:
        self.default_voice = default_voice
        """The initial voice of a call or a speech request."""
        self.voice_map = voice_map
        """The voices that `--voice-map` substitutes, by case-folded name."""
        self.loaded: LoadedEngine | None = None
        """None until the models have warmed up."""
        self.is_draining = False

    @property
    def is_healthy(self) -> bool:
        return self.loaded is None or self.loaded.synthesizer.is_running

    @property
    def is_ready(self) -> bool:
        return self.loaded is not None and self.is_healthy and not self.is_draining

    def attach_engine(self, synthesizer: Synthesizer, voices: VoiceLibrary) -> None:
        self.default_voice = voices.resolve_default(self.default_voice)
        self.loaded = LoadedEngine(synthesizer, voices)

    def require_loaded(self) -> LoadedEngine:
        """Return the engine, or raise OverloadedError if it is still loading or has stopped."""
        if not (self.loaded and self.is_healthy):
            raise OverloadedError("The engine is not ready.")
        return self.loaded

    def require_ready(self) -> LoadedEngine:
        """Like `require_loaded`, but also raise OverloadedError while the node drains."""
        if self.is_draining:
            raise OverloadedError("This node is stopping.")
        return self.require_loaded()
