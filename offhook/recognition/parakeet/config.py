"""Parakeet's dimensions, and those of the models with random weights."""

from dataclasses import dataclass

from offhook.recognition.mel import HOP_LENGTH

SUBSAMPLING_FACTOR = 8
FRAME_SAMPLES = SUBSAMPLING_FACTOR * HOP_LENGTH  # The encoder outputs a frame every 80 ms.
DURATION_COUNT = 5  # A decoding step advances by 0 to 4 frames.


@dataclass(frozen=True)
class Config:
    """The fields are named as in a checkpoint's config.json and its `encoder_config`."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    subsampling_conv_channels: int
    decoder_hidden_size: int
    vocab_size: int
    """Includes the blank token, which is the last."""
    num_decoder_layers: int = 2
    num_mel_bins: int = 128
    conv_kernel_size: int = 9


RANDOM_MODELS = {
    "random-parakeet": Config(1024, 4096, 24, 8, 256, 640, 8193),
    "random-parakeet-tiny": Config(32, 64, 2, 2, 4, 16, 257),  # For tests.
}
