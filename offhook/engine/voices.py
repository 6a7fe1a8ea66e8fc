"""A client's view of the engine's built-in and saved voices."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from offhook.engine import protocol
from offhook.synthesis import Voice
from offhook.voices import ReferenceAudio, VoiceUnavailableError, get_saved_voice, normalize_voice_name


class EngineVoiceRegistry:
    """Implements VoiceRegistry. It resolves voices locally, so that a busy or stuck core cannot block the caller."""

    def __init__(
        self,
        info: protocol.EngineInfo,
        send_command: Callable[[protocol.Command], None],
        execute_command: Callable[[Callable[[int], protocol.VoiceCommand]], Awaitable[None]],
    ) -> None:
        """`execute_command` builds a command from a new `request_id`, sends it, and waits for its result."""
        self.capabilities = info.capabilities
        self._resolver = info.voice_resolver
        self._loads_voices_on_demand = info.loads_voices_on_demand
        self._send_command = send_command
        self._execute_command = execute_command
        # Both are keyed by normalized name.
        self._registered_names: dict[str, str] = {}
        self._unavailable_reasons: dict[str, str] = {}

    def resolve_voice(self, voice: Voice) -> Voice:
        if reason := self._unavailable_reasons.get(normalize_voice_name(voice.name or "")):
            raise VoiceUnavailableError("voice", f"The saved voice {voice.name!r} cannot be spoken. {reason}")
        if self.capabilities.can_clone:
            voice = replace(voice, name=get_saved_voice(self._registered_names, voice.name))
        return self._resolver.resolve_voice(voice)

    async def load_voice(self, voice: Voice) -> Voice:
        voice = self.resolve_voice(voice)
        if self._loads_voices_on_demand and (name := voice.name) and not self.capabilities.has_voice(name):
            await self._execute_command(lambda request_id: protocol.LoadVoice(request_id, name))
        return voice

    async def validate_transcript(self, transcript: str) -> None:
        if self.capabilities.can_clone:
            await self._execute_command(lambda request_id: protocol.ValidateTranscript(request_id, transcript))

    async def register_voice(self, name: str, recording: ReferenceAudio) -> None:
        assert self.capabilities.can_clone, "only a cloning model registers voices"
        await self._execute_command(lambda request_id: protocol.RegisterVoice(request_id, name, recording))
        self._registered_names[normalize_voice_name(name)] = name
        self._unavailable_reasons.pop(normalize_voice_name(name), None)

    def mark_unavailable(self, name: str, reason: str) -> None:
        self.unregister_voice(name)
        self._unavailable_reasons[normalize_voice_name(name)] = reason

    def unregister_voice(self, name: str) -> None:
        self._unavailable_reasons.pop(normalize_voice_name(name), None)
        self._registered_names.pop(normalize_voice_name(name), None)
        if self.capabilities.can_clone:
            self._send_command(protocol.UnregisterVoice(name))
