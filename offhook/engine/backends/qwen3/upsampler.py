"""The Codec's convolutions, which turn each frame's latent vector into samples. Tensors are [batch, time, channels].

A Snake that the checkpoint puts before a convolution is applied here by the convolution before it.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import CodecConfig
from offhook.kernels.convolution import Convolution
from offhook.kernels.depthwise import Depthwise
from offhook.kernels.history import Streams
from offhook.kernels.sets import Kernels

TAP_COUNT = 7
DILATIONS = (1, 3, 9)


class ConvolutionLoader:
    """Loads convolutions, and allocates each one's history for `slot_count` slots."""

    def __init__(self, slot_count: int) -> None:
        self._slot_count = slot_count
        self.histories: list[Tensor] = []

    def load(self, weights: Weights, inputs: int, outputs: int, tap_count: int, dilation: int = 1) -> Convolution:
        weight = weights("conv.weight", outputs, inputs, tap_count).transpose(1, 2).flatten(1)
        history = self.allocate_history(weights, (tap_count - 1) * dilation, inputs) if tap_count > 1 else None
        return Convolution(weights.cast(weight), weights.load("conv.bias", outputs), history)

    def load_transposed(self, weights: Weights, inputs: int, outputs: int, stride: int, tap_count: int) -> Convolution:
        """Return an ordinary convolution whose stride * outputs channels are `stride` consecutive time steps."""
        weight = weights("conv.weight", inputs, outputs, tap_count * stride).unflatten(2, (tap_count, stride))
        weight = weight.flip(2).permute(3, 1, 2, 0).reshape(stride * outputs, tap_count * inputs)
        history = self.allocate_history(weights, tap_count - 1, inputs) if tap_count > 1 else None
        return Convolution(weights.cast(weight), weights.load("conv.bias", outputs).repeat(stride), history)

    def allocate_history(self, weights: Weights, length: int, channel_count: int) -> Tensor:
        self.histories.append(weights.zeros(self._slot_count, 2, length, channel_count))
        return self.histories[-1]


@dataclass(frozen=True)
class _ConvNextBlock:
    transposed: Convolution
    depthwise: Depthwise
    expand: Convolution
    contract: Convolution

    def __call__(self, kernels: Kernels, x: Tensor, streams: Streams) -> Tensor:
        x = kernels.convolution(x, self.transposed, streams, None).activated.view(len(x), -1, x.shape[2])
        hidden = kernels.convolution(kernels.depthwise(x, self.depthwise, streams), self.expand, streams, None)
        return kernels.convolution(F.gelu(hidden.activated), self.contract, streams, x).activated


@dataclass(frozen=True)
class _DecoderBlock:
    transposed: Convolution
    residual_units: list[tuple[Convolution, Convolution]]

    def __call__(self, kernels: Kernels, x: Tensor, streams: Streams) -> Tensor:
        shape = (len(x), -1, x.shape[2] // 2)
        x, residual = kernels.convolution(x, self.transposed, streams, None)
        for dilated, pointwise in self.residual_units:
            assert residual is not None
            hidden = kernels.convolution(x.view(shape), dilated, streams, None).activated
            x, residual = kernels.convolution(hidden, pointwise, streams, residual.view(shape))
        return x


class Upsampler:
    def __init__(self, weights: Weights, config: CodecConfig, loader: ConvolutionLoader) -> None:
        self._conv_next_blocks = [
            _load_conv_next_block(weights / "upsample" / index, config.latent_dim, stride, loader)
            for index, stride in enumerate(config.upsampling_ratios)
        ]
        decoder = weights / "decoder"
        width = config.decoder_dim
        block_count = len(config.upsample_rates)
        # The Snake at the input of each block, and then the one at the input of the last convolution.
        snake_weights = [
            *(decoder / (index + 1) / "block.0" for index in range(block_count)),
            decoder / (block_count + 1),
        ]
        snakes = [_load_snake(snake, width >> index) for index, snake in enumerate(snake_weights)]
        self._first = loader.load(decoder / 0, config.latent_dim, width, TAP_COUNT)._replace(snake=snakes[0])
        self._decoder_blocks = [
            _load_decoder_block(decoder / index / "block", width >> index, stride, snakes[index], loader)
            for index, stride in enumerate(config.upsample_rates, 1)
        ]
        self._last = loader.load(decoder / (block_count + 2), width >> block_count, 1, TAP_COUNT)

    def __call__(self, kernels: Kernels, x: Tensor, streams: Streams) -> Tensor:
        for conv_next_block in self._conv_next_blocks:
            x = conv_next_block(kernels, x, streams)
        x = kernels.convolution(x, self._first, streams, None).activated
        for decoder_block in self._decoder_blocks:
            x = decoder_block(kernels, x, streams)
        return kernels.convolution(x, self._last, streams, None).activated


def _load_conv_next_block(weights: Weights, width: int, stride: int, loader: ConvolutionLoader) -> _ConvNextBlock:
    """The LayerNorm's gains and bias are folded into `expand`, and the layer scale into `contract`."""
    block = weights / 1
    depthwise_weight = block("dwconv.conv.weight", width, 1, TAP_COUNT)[:, 0].T.contiguous()
    history = loader.allocate_history(weights, TAP_COUNT - 1, width)
    expand = block("pwconv1.weight", 4 * width, width)
    expand_bias = block("pwconv1.bias", 4 * width) + expand @ block("norm.bias", width)
    gamma = block("gamma", width)
    contract = block("pwconv2.weight", width, 4 * width) * gamma[:, None]
    return _ConvNextBlock(
        loader.load_transposed(weights / 0, width, width, stride, tap_count=1),
        Depthwise(depthwise_weight, block("dwconv.conv.bias", width), history),
        Convolution(weights.cast(expand * block("norm.weight", width)), weights.cast(expand_bias)),
        Convolution(weights.cast(contract), weights.cast(block("pwconv2.bias", width) * gamma)),
    )


def _load_decoder_block(
    weights: Weights, width: int, stride: int, output_snake: Tensor, loader: ConvolutionLoader
) -> _DecoderBlock:
    units = [weights / (2 + index) for index in range(len(DILATIONS))]
    first_snake, *next_snakes = [*(_load_snake(unit / "act1", width) for unit in units), output_snake]
    transposed = loader.load_transposed(weights / 1, 2 * width, width, stride, tap_count=2)
    residual_units = []
    for unit, dilation, next_snake in zip(units, DILATIONS, next_snakes, strict=True):
        dilated = loader.load(unit / "conv1", width, width, TAP_COUNT, dilation)
        pointwise = loader.load(unit / "conv2", width, width, tap_count=1)
        residual_units.append(
            (
                dilated._replace(snake=_load_snake(unit / "act2", width)),
                pointwise._replace(snake=next_snake, returns_residual=unit is not units[-1]),
            )
        )
    return _DecoderBlock(
        transposed._replace(snake=first_snake.repeat(1, stride), returns_residual=True), residual_units
    )


def _load_snake(weights: Weights, channel_count: int) -> Tensor:
    frequency = weights("alpha", channel_count).exp() / math.pi
    gain = 1 / (weights("beta", channel_count).exp() + 1e-9)
    return torch.stack([frequency, gain])
