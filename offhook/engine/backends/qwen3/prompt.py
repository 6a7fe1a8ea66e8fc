"""Builds the official prompts, and resolves voices."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, Config
from offhook.engine.backends.qwen3.step_inputs import Position
from offhook.errors import InvalidVoiceError
from offhook.synthesis import Pcm, Voice, resolve_name
from offhook.voices import ModelCapabilities

DEFAULT_SPEAKER = "ryan"
DESIGNED_SPEAKER = "voice_design"
MAX_INSTRUCTION_TOKENS = 128
MAX_TRANSCRIPT_TOKENS = 256
NO_FRAMES = np.zeros((0, CODES_PER_FRAME), np.int64)


@dataclass(frozen=True, eq=False)
class Clone:
    """A cloned voice. With a transcript, the Talker continues from the reference frames."""

    embedding: Pcm
    transcript: list[int]
    frames: NDArray[np.int64]


class Prompts:
    def __init__(self, config: Config, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._ids = config.vocabulary
        self.capabilities = ModelCapabilities(
            voices=[DESIGNED_SPEAKER] if config.kind == "voice_design" else sorted(self._ids.spk_id),
            languages=["Auto", *(name.title() for name in self._ids.codec_language_id if "dialect" not in name)],
            can_clone=config.encoders is not None,
            follows_instructions=config.takes_instructions,
        )

    def resolve_voice(self, voice: Voice) -> Voice:
        language = resolve_name("language", voice.language, self.capabilities.languages, "English")
        if voice.instructions and len(self.encode(voice.instructions)) > MAX_INSTRUCTION_TOKENS:
            raise InvalidVoiceError(
                "instructions", f"The instructions are longer than {MAX_INSTRUCTION_TOKENS} tokens."
            )
        if self.capabilities.can_clone:
            return replace(voice, language=language)
        speakers = self.capabilities.voices
        name = resolve_name(
            "voice", voice.name, speakers, DEFAULT_SPEAKER if DEFAULT_SPEAKER in speakers else speakers[0]
        )
        return replace(voice, name=name, language=language)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def encode_transcript(self, transcript: str) -> list[int]:
        if len(tokens := self.encode(transcript)) > MAX_TRANSCRIPT_TOKENS:
            raise InvalidVoiceError("transcript", f"The transcript is longer than {MAX_TRANSCRIPT_TOKENS} tokens.")
        return tokens

    def build_prefix(self, voice: Voice) -> tuple[Position, ...]:
        """Return the positions before the text. They depend only on `voice`, so their KV cache is reusable."""
        assert voice.name and voice.language, "the voice must be resolved"
        ids = self._ids
        text = []
        if voice.instructions and self.capabilities.follows_instructions:
            instructions = self.encode(f"user\n{voice.instructions}")
            text += [ids.im_start_token_id, *instructions, ids.im_end_token_id, *self.encode("\n")]
        text += [ids.im_start_token_id, ids.assistant_token_id, *self.encode("\n")]

        language = voice.language.lower()
        if language in ("chinese", "auto") and (dialect := ids.spk_is_dialect.get(voice.name)):
            language = str(dialect)
        if language == "auto":
            tags = [ids.codec_nothink_id, ids.codec_think_bos_id, ids.codec_think_eos_id]
        else:
            tags = [ids.codec_think_id, ids.codec_think_bos_id, ids.codec_language_id[language], ids.codec_think_eos_id]
        if self.capabilities.can_clone:
            tags.append(ids.embedding_id)
        elif ids.spk_id:  # VoiceDesign has none.
            tags.append(ids.spk_id[voice.name])
        return (
            *((token, ids.no_codec_id) for token in text),
            *((ids.tts_pad_token_id, tag) for tag in tags),
            (ids.tts_bos_token_id, ids.codec_pad_id),
        )
