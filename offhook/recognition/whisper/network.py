"""Whisper's encoder and decoder in torch. Shapes are static, and no tensor is read on the host."""

import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.weights import Layer, ReadTensor, load_layer_norm
from offhook.recognition.whisper.config import Config

KERNEL_SIZE = 3


class Encoder:
    def __init__(self, config: Config, read: ReadTensor) -> None:
        width = config.d_model
        self._convolutions = [
            _load_convolution(read, "model.encoder.conv1", config.num_mel_bins, width, stride=1),
            _load_convolution(read, "model.encoder.conv2", width, width, stride=2),
        ]
        self._positions = read("model.encoder.embed_positions.weight", (config.max_source_positions, width))
        self._layers = [
            _EncoderLayer(config, read, f"model.encoder.layers.{index}") for index in range(config.encoder_layers)
        ]
        self._norm = load_layer_norm(read, "model.encoder.layer_norm", width)

    def __call__(self, features: Tensor) -> Tensor:
        """Convert [batch, frames, bands] to [batch, frames / 2, d_model]."""
        hidden = features.to(self._positions.dtype)
        for convolution in self._convolutions:
            hidden = functional.gelu(convolution(hidden))
        hidden = hidden + self._positions
        for layer in self._layers:
            hidden = layer(hidden)
        return self._norm(hidden)


class Decoder:
    """Owns the key-value caches of one batch of up to `max_batch_size` rows and `max_length` tokens."""

    def __init__(self, config: Config, read: ReadTensor, max_batch_size: int, max_length: int) -> None:
        width = config.d_model
        self._embedding = read("model.decoder.embed_tokens.weight", (config.vocab_size, width))
        is_tied = config.tie_word_embeddings
        self.output_weight = self._embedding if is_tied else read("proj_out.weight", (config.vocab_size, width))
        self._positions = read("model.decoder.embed_positions.weight", (config.max_target_positions, width))
        self._layers = [
            _DecoderLayer(config, read, f"model.decoder.layers.{index}", max_batch_size, max_length)
            for index in range(config.decoder_layers)
        ]
        self._norm = load_layer_norm(read, "model.decoder.layer_norm", width)
        self._causal_mask = self._embedding.new_full((max_length, max_length), -torch.inf).triu(1)

    def reset_caches(self, encoded: Tensor) -> None:
        """Start a batch that attends to `encoded`, the encoder's output."""
        for layer in self._layers:
            layer.reset_caches(encoded)

    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Write `tokens` to the caches at `positions`, both [batch, length], and return their hidden states."""
        hidden = functional.embedding(tokens, self._embedding) + functional.embedding(positions, self._positions)
        mask = functional.embedding(positions, self._causal_mask)[:, None]
        for layer in self._layers:
            hidden = layer(hidden, positions, mask)
        return self._norm(hidden)


class _EncoderLayer:
    def __init__(self, config: Config, read: ReadTensor, name: str) -> None:
        self._attention = _Attention(read, f"{name}.self_attn", config.d_model, config.encoder_attention_heads)
        self._feed_forward = _load_feed_forward(read, name, config.d_model, config.encoder_ffn_dim)

    def __call__(self, hidden: Tensor) -> Tensor:
        normalized = self._attention.norm(hidden)
        hidden = hidden + self._attention(normalized, self._attention.project_keys_and_values(normalized))
        return hidden + self._feed_forward(hidden)


class _DecoderLayer:
    def __init__(self, config: Config, read: ReadTensor, name: str, max_batch_size: int, max_length: int) -> None:
        width = config.d_model
        self._self_attention = _Attention(read, f"{name}.self_attn", width, config.decoder_attention_heads)
        self._cross_attention = _Attention(read, f"{name}.encoder_attn", width, config.decoder_attention_heads)
        self._feed_forward = _load_feed_forward(read, name, width, config.decoder_ffn_dim)
        self._self_cache = self._self_attention.allocate_cache(max_batch_size, max_length)
        self._cross_cache = self._cross_attention.allocate_cache(max_batch_size, config.max_source_positions)

    def reset_caches(self, encoded: Tensor) -> None:
        self._self_cache[: len(encoded)].zero_()  # The mask would not hide a NaN from an earlier batch.
        self._cross_cache[: len(encoded)].copy_(self._cross_attention.project_keys_and_values(encoded))

    def __call__(self, hidden: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        normalized = self._self_attention.norm(hidden)
        cache = self._self_cache[: len(hidden)]
        keys_and_values = self._self_attention.project_keys_and_values(normalized)
        cache.scatter_(1, positions[..., None].expand_as(keys_and_values), keys_and_values)
        hidden = hidden + self._self_attention(normalized, cache, mask)
        hidden = hidden + self._cross_attention(self._cross_attention.norm(hidden), self._cross_cache[: len(hidden)])
        return hidden + self._feed_forward(hidden)


class _Attention:
    """Keys and values are concatenated, as [batch, length, 2 * width]."""

    def __init__(self, read: ReadTensor, name: str, width: int, head_count: int) -> None:
        self.norm = load_layer_norm(read, f"{name}_layer_norm", width)
        self._head_count = head_count
        self._query = _load_linear(read, f"{name}.q_proj", width, width)
        self._output = _load_linear(read, f"{name}.out_proj", width, width)
        self._key_value_weight = torch.cat([read(f"{name}.{part}_proj.weight", (width, width)) for part in "kv"])
        self._key_value_bias = functional.pad(read(f"{name}.v_proj.bias", (width,)), (width, 0))  # Keys have none.

    def allocate_cache(self, batch_size: int, length: int) -> Tensor:
        return self._key_value_bias.new_zeros(batch_size, length, len(self._key_value_bias))

    def project_keys_and_values(self, source: Tensor) -> Tensor:
        return functional.linear(source, self._key_value_weight, self._key_value_bias)

    def __call__(self, hidden: Tensor, keys_and_values: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = (
            tensor.unflatten(-1, (self._head_count, -1)).transpose(1, 2)
            for tensor in (self._query(hidden), *keys_and_values.chunk(2, -1))
        )
        return self._output(functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2))


def _load_linear(read: ReadTensor, name: str, input_width: int, output_width: int) -> Layer:
    weight = read(f"{name}.weight", (output_width, input_width))
    bias = read(f"{name}.bias", (output_width,))
    return lambda hidden: functional.linear(hidden, weight, bias)


def _load_feed_forward(read: ReadTensor, name: str, width: int, inner_width: int) -> Layer:
    norm = load_layer_norm(read, f"{name}.final_layer_norm", width)
    expand = _load_linear(read, f"{name}.fc1", width, inner_width)
    contract = _load_linear(read, f"{name}.fc2", inner_width, width)
    return lambda hidden: contract(functional.gelu(expand(norm(hidden))))


def _load_convolution(read: ReadTensor, name: str, input_width: int, output_width: int, stride: int) -> Layer:
    """It is a matrix product on [batch, time, channels], so that cuDNN builds no plan for each batch size."""
    weight = read(f"{name}.weight", (output_width, input_width, KERNEL_SIZE)).flatten(1)
    bias = read(f"{name}.bias", (output_width,))

    def convolve(hidden: Tensor) -> Tensor:
        windows = functional.pad(hidden, (0, 0, 1, 1)).unfold(1, KERNEL_SIZE, stride)
        return functional.linear(windows.flatten(2), weight, bias)

    return convolve
