"""Whisper's dimensions, and those of the models with random weights."""

from dataclasses import dataclass

import numpy as np

from offhook.recognition.mel import WINDOW_LENGTH

HANN_WINDOW = np.hanning(WINDOW_LENGTH + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class Config:
    """The fields are named as in a checkpoint's config.json."""

    d_model: int
    num_mel_bins: int
    vocab_size: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_layers: int
    decoder_attention_heads: int
    decoder_ffn_dim: int
    max_source_positions: int = 1500
    max_target_positions: int = 448
    tie_word_embeddings: bool = True


RANDOM_MODELS = {
    "random-large-v3-turbo": Config(1280, 128, 51866, 32, 20, 5120, 4, 20, 5120),
    "random-base": Config(512, 80, 51865, 6, 8, 2048, 6, 8, 2048),
    "random-tiny": Config(16, 80, 51865, 1, 1, 32, 1, 1, 32),  # For tests: far smaller than whisper-tiny.
}
