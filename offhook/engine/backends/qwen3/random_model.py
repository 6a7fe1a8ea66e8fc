"""Random weights, for timing and checking the engine without the real ones."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor

from offhook.engine.backend import Chunk
from offhook.engine.backends.qwen3.checkpoint import Checkpoint
from offhook.engine.backends.qwen3.config import (
    CodecConfig,
    Config,
    EncoderConfigs,
    Sampling,
    TransformerConfig,
    Vocabulary,
)
from offhook.engine.backends.qwen3.generation import Qwen3Generation
from offhook.synthesis import Pcm

CHARS_PER_TOKEN = 4
FRAMES_PER_CHAR = 59 / 63  # The real model's pace on English sentences.

_LANGUAGES = {
    "english": 2050, "german": 2053, "spanish": 2054, "chinese": 2055, "japanese": 2058,
    "french": 2061, "korean": 2064, "russian": 2069, "italian": 2070, "portuguese": 2071,
}  # fmt: skip
_SPEAKERS = {
    "aiden": 2861, "sohee": 2864, "ono_anna": 2873, "eric": 2875, "dylan": 2878,
    "uncle_fu": 3010, "ryan": 3061, "vivian": 3065, "serena": 3066,
}  # fmt: skip
_FULL_SIZE = Config(
    talker=TransformerConfig(2048, 6144, 28, 16, 8, 128, 1e-6, 1e6),
    predictor=TransformerConfig(1024, 3072, 5, 16, 8, 128, 1e-6, 1e6),
    codec_transformer=TransformerConfig(512, 1024, 8, 16, 16, 64, 1e-5, 1e4),
    codec=CodecConfig(2048, 512, 1024, 1536, 72, [2, 2], [8, 5, 4, 3], 24000),
    vocabulary=Vocabulary(
        *(151936, 2048, 3072, 151644, 151645, 77091, 151671, 151672, 151673),
        *(2148, 2149, 2150, 2154, 2155, 2156, 2157),
        codec_language_id=_LANGUAGES,
        spk_id=_SPEAKERS,
        spk_is_dialect={},
    ),
    sampling=Sampling(),
    takes_instructions=True,
)
_TINY = replace(
    _FULL_SIZE,
    talker=TransformerConfig(48, 80, 2, 2, 1, 16, 1e-6, 1e6),
    predictor=TransformerConfig(32, 64, 1, 2, 1, 16, 1e-6, 1e6),
    codec_transformer=TransformerConfig(16, 32, 1, 2, 2, 8, 1e-5, 1e4),
    codec=CodecConfig(2048, 16, 24, 32, 3, [2, 2], [8, 5, 4, 3], 24000),
    vocabulary=replace(_FULL_SIZE.vocabulary, text_hidden_size=8),
)
_TINY_MIMI = {
    "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
    "num_key_value_heads": 2, "head_dim": 8, "num_filters": 2, "upsample_groups": 16, "codebook_dim": 8,
    "vector_quantization_hidden_dimension": 8,
}  # fmt: skip


def _convert_to_base(config: Config, encoders: EncoderConfigs) -> Config:
    vocabulary = replace(config.vocabulary, spk_id={})
    return replace(config, vocabulary=vocabulary, takes_instructions=False, kind="base", encoders=encoders)


RANDOM_MODELS = {
    "random-1.7b": _FULL_SIZE,
    "random-tiny": _TINY,
    "random-1.7b-base": _convert_to_base(_FULL_SIZE, EncoderConfigs({"enc_dim": 2048}, {})),
    "random-tiny-base": _convert_to_base(
        _TINY, EncoderConfigs({"enc_dim": 48, "enc_channels": [8, 8, 8, 8, 24]}, _TINY_MIMI)
    ),
}


class PacedGeneration(Qwen3Generation):
    """Mimics real weights: the first frame is silent, and the length follows FRAMES_PER_CHAR."""

    _chars = 0

    def feed_text(self, text: str, *, last: bool) -> None:
        super().feed_text(text, last=last)
        self._chars += len(text)

    def receive(self, pcm: Pcm, stops: Sequence[bool]) -> Chunk:
        if self._received_count == 0:
            pcm[: self._config.codec.frame_samples] = 0
        stop_frame = max(2, round(self._chars * FRAMES_PER_CHAR)) if self._text_complete else math.inf
        return super().receive(pcm, [self._received_count + index >= stop_frame for index in range(len(stops))])


def create_random_checkpoint(name: str) -> Checkpoint:
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(CHARS_PER_TOKEN)
    return Checkpoint(RANDOM_MODELS[name], tokenizer, _generate_tensor)


def _generate_tensor(name: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return values that keep activations in range, and the audio audible but unclipped."""
    generator = torch.Generator("cuda" if device.type == "cuda" else "cpu").manual_seed(zlib.crc32(name.encode()))
    noise = torch.randn(shape, generator=generator, device=device)
    if name.endswith(("bias", "alpha", "beta")):
        return noise.mul_(0.02)
    if name.endswith(("scale", "gamma")):
        return noise.mul_(0.05).add_(0.3)
    if len(shape) == 1:
        return noise.mul_(0.1).add_(1)
    if "embedding" in name:
        return noise.mul_(0.3)
    is_transposed = name.endswith((".0.0.conv.weight", ".1.0.conv.weight", "block.1.conv.weight"))
    fan_in = 2 * shape[0] if is_transposed else math.prod(shape[1:])
    gain = 0.05 if shape[0] == 1 else 0.3 if name.endswith("conv2.conv.weight") else 1
    return noise.mul_(gain / math.sqrt(fan_in))
