"""Parakeet's FastConformer encoder and its decoder. No tensor is read on the host, so both can be captured."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.mel import MODEL_SAMPLE_RATE
from offhook.recognition.parakeet.config import DURATION_COUNT, FRAME_SAMPLES, SUBSAMPLING_FACTOR, Config
from offhook.recognition.parakeet.features import LogMel, build_length_mask
from offhook.recognition.reference import MAX_SECONDS
from offhook.recognition.weights import Layer, ReadTensor, load_layer_norm

type CreateLinear = Callable[[Tensor], Layer]
"""Takes a weight, [outputs, inputs], and returns the layer that multiplies by it."""

MAX_FRAMES = MAX_SECONDS * MODEL_SAMPLE_RATE // FRAME_SAMPLES
BATCH_NORM_EPSILON = 1e-5
MASKED_SCORE = -1e4


def create_float_linear(weight: Tensor) -> Layer:
    return lambda hidden: functional.linear(hidden, weight)


class Encoder:
    def __init__(self, config: Config, read: ReadTensor, create_linear: CreateLinear = create_float_linear) -> None:
        self._subsampling = _Subsampling(config, read)
        weight = read("encoder_projector.weight", (config.decoder_hidden_size, config.hidden_size))
        self._projector = create_float_linear(weight)
        self._projector_bias = read("encoder_projector.bias", (config.decoder_hidden_size,))
        self._log_mel = LogMel(config.num_mel_bins, weight.device)
        positions = _build_position_embeddings(config.hidden_size).to(weight)
        self._layers = [
            _ConformerLayer(config, read, create_linear, f"encoder.layers.{index}", positions)
            for index in range(config.num_hidden_layers)
        ]

    def __call__(self, audio: Tensor, hop_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return the frames of `audio`, [batch, frames, decoder width], and each row's count of valid frames."""
        features = self._log_mel(audio, hop_counts).to(self._projector_bias.dtype)
        hidden, frame_counts = self._subsampling(features, hop_counts)
        length = hidden.shape[1]
        mask = build_length_mask(frame_counts, length).to(hidden.dtype)
        indices = torch.arange(length, device=hidden.device)
        offsets = indices[None] - indices[:, None] + (length - 1)
        key_bias = (1 - mask[:, None, None]) * MASKED_SCORE
        for layer in self._layers:
            hidden = layer(hidden, mask[..., None], key_bias, offsets)
        return self._projector(hidden) + self._projector_bias, frame_counts


class Decoder:
    """The prediction network, an LSTM over the tokens so far, and the joint network."""

    def __init__(self, config: Config, read: ReadTensor, create_linear: CreateLinear = create_float_linear) -> None:
        self.width = width = config.decoder_hidden_size
        self.vocabulary_size = config.vocab_size
        self.embedding = read("decoder.embedding.weight", (config.vocab_size, width))
        self._cells = []
        for index in range(config.num_decoder_layers):
            weights = [read(f"decoder.lstm.weight_{part}_l{index}", (4 * width, width)) for part in ("ih", "hh")]
            biases = [read(f"decoder.lstm.bias_{part}_l{index}", (4 * width,)) for part in ("ih", "hh")]
            self._cells.append((create_linear(torch.cat(weights, 1)), biases[0] + biases[1]))
        self._projector = create_linear(read("decoder.decoder_projector.weight", (width, width)))
        self._projector_bias = read("decoder.decoder_projector.bias", (width,))
        self._head = create_linear(read("joint.head.weight", (config.vocab_size + DURATION_COUNT, width)))
        self._head_bias = read("joint.head.bias", (config.vocab_size + DURATION_COUNT,))

    def __call__(self, frame: Tensor, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the token and duration logits that follow `token`, and the LSTM's state after `token`.

        `state` is [batch, 2 * layers, width]: each layer's output and then its cell, before `token`.
        """
        hidden = functional.embedding(token, self.embedding)
        new_state = []
        for index, (linear, bias) in enumerate(self._cells):
            gates = linear(torch.cat([hidden, state[:, 2 * index]], 1)) + bias
            input_gate, forget_gate, candidate, output_gate = gates.split(self.width, 1)
            cell = forget_gate.sigmoid() * state[:, 2 * index + 1] + input_gate.sigmoid() * candidate.tanh()
            hidden = output_gate.sigmoid() * cell.tanh()
            new_state += [hidden, cell]
        joint = (frame + self._projector(hidden) + self._projector_bias).relu()
        return (self._head(joint) + self._head_bias).float(), torch.stack(new_state, 1)


class _Subsampling:
    """Three convolutions of stride 2. The second and third are depthwise separable."""

    def __init__(self, config: Config, read: ReadTensor) -> None:
        channels = config.subsampling_conv_channels

        def read_layer(name: str, *shape: int) -> tuple[Tensor, Tensor]:
            name = f"encoder.subsampling.{name}"
            return read(f"{name}.weight", shape), read(f"{name}.bias", shape[:1])

        self._strided = [read_layer(f"layers.{index}", channels, 1, 3, 3) for index in (0, 2, 5)]
        self._pointwise = [None, *(read_layer(f"layers.{index}", channels, channels, 1, 1) for index in (3, 6))]
        self._linear = read_layer("linear", config.hidden_size, channels * config.num_mel_bins // SUBSAMPLING_FACTOR)

    def __call__(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        hidden = features[:, None]
        for (weight, bias), pointwise in zip(self._strided, self._pointwise, strict=True):
            hidden = functional.conv2d(hidden, weight, bias, stride=2, padding=1, groups=len(bias) if pointwise else 1)
            if pointwise:
                hidden = functional.conv2d(hidden, *pointwise)
            lengths = (lengths + 1) // 2
            hidden = hidden.relu() * build_length_mask(lengths, hidden.shape[2])[:, None, :, None]
        return functional.linear(hidden.transpose(1, 2).flatten(2), *self._linear), lengths


class _ConformerLayer:
    def __init__(
        self, config: Config, read: ReadTensor, create_linear: CreateLinear, name: str, positions: Tensor
    ) -> None:
        self._feed_forwards = [_load_feed_forward(config, read, create_linear, name, number) for number in (1, 2)]
        self._attention = _RelativeAttention(config, read, create_linear, name, positions)
        self._convolution = _Convolution(config, read, create_linear, name)
        self._norm = load_layer_norm(read, f"{name}.norm_out", config.hidden_size)

    def __call__(self, hidden: Tensor, mask: Tensor, key_bias: Tensor, offsets: Tensor) -> Tensor:
        hidden = hidden + self._feed_forwards[0](hidden)
        hidden = hidden + self._attention(hidden, key_bias, offsets)
        hidden = hidden + self._convolution(hidden, mask)
        return self._norm(hidden + self._feed_forwards[1](hidden))


class _RelativeAttention:
    """Transformer-XL's attention. The position embeddings are projected once, at load time."""

    def __init__(
        self, config: Config, read: ReadTensor, create_linear: CreateLinear, layer_name: str, positions: Tensor
    ) -> None:
        name = f"{layer_name}.self_attn"
        width = config.hidden_size
        self._head_count = config.num_attention_heads
        self._head_width = width // self._head_count
        scale = self._head_width**-0.5
        query, key, value, output, position = (
            read(f"{name}.{part}_proj.weight", (width, width)) for part in ("q", "k", "v", "o", "relative_k")
        )
        self._norm = load_layer_norm(read, f"{layer_name}.norm_self_att", width)
        self._input = create_linear(torch.cat([query * scale, key, value]))
        self._output = create_linear(output)
        self._content_bias, self._position_bias = (
            read(f"{name}.bias_{part}", (self._head_count, self._head_width))[:, None] * scale for part in "uv"
        )
        projected = functional.linear(positions, position).unflatten(1, (self._head_count, -1))
        self._positions = projected.permute(1, 2, 0).contiguous()

    def __call__(self, hidden: Tensor, key_bias: Tensor, offsets: Tensor) -> Tensor:
        """`offsets[i, j]` indexes the distance from query i to key j, among the 2 * length - 1 that occur."""
        batch_size, length, _ = hidden.shape
        projected = self._input(self._norm(hidden)).reshape(batch_size, length, 3, self._head_count, self._head_width)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind(0)
        positions = self._positions[:, :, MAX_FRAMES - length : MAX_FRAMES - 1 + length]
        position_scores = (query + self._position_bias) @ positions
        scores = position_scores.gather(3, offsets.expand(batch_size, self._head_count, length, length))
        scores = scores + (query + self._content_bias) @ key.transpose(2, 3) + key_bias
        return self._output((scores.softmax(3) @ value).transpose(1, 2).flatten(2))


class _Convolution:
    """The batch norm is folded into the depthwise convolution."""

    def __init__(self, config: Config, read: ReadTensor, create_linear: CreateLinear, layer_name: str) -> None:
        name = f"{layer_name}.conv"
        width = config.hidden_size
        self._width = width
        self._padding = config.conv_kernel_size // 2
        self._norm = load_layer_norm(read, f"{layer_name}.norm_conv", width)
        self._input = create_linear(read(f"{name}.pointwise_conv1.weight", (2 * width, width, 1))[..., 0])
        self._output = create_linear(read(f"{name}.pointwise_conv2.weight", (width, width, 1))[..., 0])
        kernel = read(f"{name}.depthwise_conv.weight", (width, 1, config.conv_kernel_size))
        gain, bias, mean, variance = (
            read(f"{name}.norm.{part}", (width,)).float() for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain * (variance + BATCH_NORM_EPSILON).rsqrt()
        self._kernel = (kernel * gain[:, None, None]).to(kernel)
        self._bias = (bias - mean * gain).to(kernel)

    def __call__(self, hidden: Tensor, mask: Tensor) -> Tensor:
        gated = (functional.glu(self._input(self._norm(hidden)), 2) * mask).transpose(1, 2)
        filtered = functional.conv1d(gated, self._kernel, self._bias, padding=self._padding, groups=self._width)
        return self._output(functional.silu(filtered.transpose(1, 2)))


def _load_feed_forward(config: Config, read: ReadTensor, create_linear: CreateLinear, name: str, number: int) -> Layer:
    """A conformer adds half of each feed-forward output. That factor is folded into the weights."""
    width = config.hidden_size
    inner_width = config.intermediate_size
    norm = load_layer_norm(read, f"{name}.norm_feed_forward{number}", width)
    expand = create_linear(read(f"{name}.feed_forward{number}.linear1.weight", (inner_width, width)))
    contract = create_linear(read(f"{name}.feed_forward{number}.linear2.weight", (width, inner_width)) / 2)
    return lambda hidden: contract(functional.silu(expand(norm(hidden))))


def _build_position_embeddings(width: int) -> Tensor:
    """Return interleaved sines and cosines for the distances from MAX_FRAMES - 1 down to 1 - MAX_FRAMES."""
    frequencies = 10000 ** (-torch.arange(0, width, 2) / width)
    angles = torch.arange(MAX_FRAMES - 1, -MAX_FRAMES, -1)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
