"""The options of a speech request."""

import secrets
from typing import Annotated

from msgspec import Meta, Struct

from offhook.codecs import mulaw
from offhook.codecs.formats import Encoding, FormatName
from offhook.errors import InvalidFieldError
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.field_types import Instructions, Name
from offhook.gateway.saved_voices.names import OPENAI_VOICES
from offhook.language_codes import get_language_name
from offhook.synthesis import MAX_SPEED, MIN_SPEED, StreamOptions, Voice

MAX_TEXT_CHARS = 50_000
MAX_JSON_BYTES = 640 * 1024  # An escaped emoji takes twelve bytes.
DEFAULT_RATE = 24000
SAMPLE_RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
OPUS_RATES = (8000, 16000, 24000, 48000)


class VoiceId(Struct):
    id: Name


class SpeechOptions(Struct, kw_only=True, forbid_unknown_fields=True):
    model: Name = ""  # Ignored: the node has one model.
    voice: Name | VoiceId | None = None
    language: Name | None = None
    instructions: Instructions | None = None
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=10)] | None = None
    speed: Annotated[float, Meta(ge=MIN_SPEED, le=MAX_SPEED)] = 1
    response_format: FormatName = "pcm"
    sample_rate: int | None = None
    channels: Annotated[int, Meta(ge=1, le=2)] = 1
    non_streaming_mode: bool = True  # Qwen3-TTS's name for its whole-text prompt layout.

    def build_voice(self, engine: EngineHandle) -> Voice:
        """Apply these options to the default voice. OpenAI's voice names select it too, unless they are mapped."""
        default = engine.default_voice
        name = self.voice.id if isinstance(self.voice, VoiceId) else self.voice
        if name is not None and (openai_name := name.strip().lower()) in OPENAI_VOICES:
            name = engine.voice_map.get(openai_name)
        if name is not None:
            default = engine.require_loaded().voices.capabilities.replace_speaker(default, name)
        return Voice(
            default.name,
            get_language_name(self.language) or default.language,
            default.instructions if self.instructions is None else self.instructions,
            secrets.randbits(31) if self.seed is None else self.seed,
            self.temperature,
            self.speed,
        )

    def build_stream_options(self) -> StreamOptions:
        return StreamOptions(paced=False, stream_text=not self.non_streaming_mode, yields_to_calls=True)

    def build_encoding(self) -> Encoding:
        default = mulaw.SAMPLE_RATE if self.response_format == "mulaw" else DEFAULT_RATE
        rate = default if self.sample_rate is None else self.sample_rate
        if rate not in (rates := OPUS_RATES if self.response_format == "opus" else SAMPLE_RATES):
            choices = ", ".join(map(str, rates))
            raise InvalidFieldError("sample_rate", f"For {self.response_format}, sample_rate must be one of {choices}.")
        return Encoding(self.response_format, rate, self.channels)
