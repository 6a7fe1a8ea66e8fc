"""A checkpoint's sizes, token ids and sampling settings, read from the official config files."""

import json
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offhook.errors import OffhookError
from offhook.voices import MAX_REFERENCE_S

if TYPE_CHECKING:  # Each worker imports this module to resolve voices, and needs no torch.
    from torch import Tensor

CONFIG_FILES = ("config.json", "generation_config.json", "speech_tokenizer/config.json")
KINDS = ("custom_voice", "base", "voice_design")
CODES_PER_FRAME = 16
REFERENCE_SILENCE_S = 0.5
"""Appended to an in-context reference. Otherwise each generation would start by completing its last phoneme."""
MAX_REFERENCE_FRAMES = math.ceil((MAX_REFERENCE_S + REFERENCE_SILENCE_S) * 12.5)
MAX_POSITIONS = 1024
"""The capacity of the Talker's cache for one generation: the longest prompt plus its frame limit."""


@dataclass(frozen=True)
class TransformerConfig:
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    rms_norm_eps: float
    rope_theta: float


@dataclass(frozen=True)
class CodecConfig:
    codebook_size: int
    codebook_dim: int
    latent_dim: int
    decoder_dim: int
    sliding_window: int
    upsampling_ratios: list[int]
    upsample_rates: list[int]
    output_sample_rate: int

    @property
    def frame_samples(self) -> int:
        return math.prod(self.upsampling_ratios + self.upsample_rates)


@dataclass(frozen=True)
class Vocabulary:
    text_vocab_size: int
    text_hidden_size: int
    vocab_size: int
    im_start_token_id: int
    im_end_token_id: int
    assistant_token_id: int
    tts_pad_token_id: int
    tts_bos_token_id: int
    tts_eos_token_id: int
    codec_pad_id: int
    codec_bos_id: int
    codec_eos_token_id: int
    codec_think_id: int
    codec_nothink_id: int
    codec_think_bos_id: int
    codec_think_eos_id: int
    codec_language_id: dict[str, int]
    spk_id: dict[str, int]
    spk_is_dialect: dict[str, str | bool]

    @property
    def no_codec_id(self) -> int:
        """An added codec id with a zero embedding, for text-only positions."""
        return self.vocab_size

    # The ids below have one embedding per slot.

    @property
    def frame_id(self) -> int:
        """The sum of the embeddings of the latest frame."""
        return self.vocab_size + 1

    @property
    def embedding_id(self) -> int:
        """A clone's speaker embedding. The following ids are the frames of its reference audio."""
        return self.vocab_size + 2


@dataclass(frozen=True)
class EncoderConfigs:
    """The transformers configs of a Base model's two encoders."""

    speaker: dict[str, Any]
    codec: dict[str, Any]


@dataclass(frozen=True)
class Sampling:
    """The defaults are the released models'."""

    temperature: float = 0.9
    top_k: int = 50
    repetition_penalty: float = 1.05
    subtalker_temperature: float = 0.9
    subtalker_top_k: int = 50


@dataclass(frozen=True)
class Config:
    talker: TransformerConfig
    predictor: TransformerConfig
    codec_transformer: TransformerConfig
    codec: CodecConfig
    vocabulary: Vocabulary
    sampling: Sampling
    takes_instructions: bool
    kind: str = "custom_voice"
    encoders: EncoderConfigs | None = None

    @property
    def rows_per_slot(self) -> int:
        return 2 + MAX_REFERENCE_FRAMES if self.encoders else 1

    def get_slot_row[Slot: (int, Tensor)](self, slot: Slot, codec_id: int) -> Slot:
        """Return the row of the Talker's codec table that holds `slot`'s embedding of `codec_id`."""
        return slot * self.rows_per_slot + codec_id

    @property
    def is_test_size(self) -> bool:
        """Whether the model is narrower than any released one, and so only useful in tests."""
        return self.talker.hidden_size < 1024

    @property
    def frame_s(self) -> float:
        return self.codec.frame_samples / self.codec.output_sample_rate


def read_config(directory: Path) -> Config:
    try:
        model, generation, codec = (json.loads((directory / name).read_bytes()) for name in CONFIG_FILES)
        if (kind := model["tts_model_type"]) not in KINDS:
            raise OffhookError(f"{directory} holds a {kind} model, and Offhook runs these: {', '.join(KINDS)}.")
        is_base = kind == "base"
        talker = model["talker_config"]
        decoder = codec["decoder_config"]
        return Config(
            talker=_build_dataclass(TransformerConfig, talker),
            predictor=_build_dataclass(TransformerConfig, talker["code_predictor_config"]),
            codec_transformer=_build_dataclass(TransformerConfig, decoder),
            codec=_build_dataclass(CodecConfig, codec | decoder),
            vocabulary=_build_dataclass(Vocabulary, model | talker),
            sampling=_read_sampling(generation),
            takes_instructions=model["tts_model_size"] != "0b6" and not is_base,
            kind=kind,
            encoders=EncoderConfigs(model["speaker_encoder_config"], codec["encoder_config"]) if is_base else None,
        )
    except KeyError as error:
        raise OffhookError(f"{directory} is not a Qwen3-TTS model: its config lacks {error}.") from error
    except ValueError as error:
        raise OffhookError(f"A config file in {directory} is not valid JSON: {error}.") from error


def _read_sampling(generation: dict[str, Any]) -> Sampling:
    settings = vars(Sampling()) | generation
    for switch, prefix in (("do_sample", ""), ("subtalker_dosample", "subtalker_")):
        if settings.get(f"{prefix}top_p", 1) != 1:
            raise OffhookError(f"generation_config.json sets {prefix}top_p, and Offhook samples by top_k alone.")
        if not settings.get(switch, True):
            settings[f"{prefix}temperature"] = 0.0
    return _build_dataclass(Sampling, settings)


def _build_dataclass[T](kind: type[T], source: dict[str, Any]) -> T:
    return kind(**{field.name: source[field.name] for field in fields(kind)})  # type: ignore[arg-type]
