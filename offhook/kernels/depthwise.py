"""The first half of a ConvNeXt block: a causal depthwise convolution, and then LayerNorm."""

from typing import NamedTuple

import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from offhook.kernels.history import Streams, count_copy_programs, locate_history_end, save_history, unfold_taps
from offhook.kernels.launch import launch_kernel, wait_for_inputs

NORM_EPS = 1e-6


class Depthwise(NamedTuple):
    weight: Tensor
    """[taps, channels], oldest tap first, in fp32."""
    bias: Tensor
    history: Tensor


def run_reference(x: Tensor, layer: Depthwise, streams: Streams) -> Tensor:
    """`x` and the result are [batch, time, channels]. The norm's gains and bias belong to the next layer."""
    taps = unfold_taps(x, layer.history, len(layer.weight), streams)
    y = (taps.unflatten(2, layer.weight.shape) * layer.weight).sum(2) + layer.bias
    return F.layer_norm(y, x.shape[2:], eps=NORM_EPS).to(x.dtype)


def run_optimized(x: Tensor, layer: Depthwise, streams: Streams) -> Tensor:
    stream_count, step_count, channel_count = x.shape
    row_count = stream_count * step_count
    out = x.new_empty(x.shape)
    launch_kernel(
        _depthwise_kernel,
        (row_count + count_copy_programs(layer.history, stream_count),),
        *(x, *layer, out, *streams, row_count, step_count, NORM_EPS, len(layer.weight), channel_count),
        BLOCK_CHANNELS=triton.next_power_of_2(channel_count),
    )
    return out


@triton.jit(do_not_specialize=["row_count", "step_count"], do_not_specialize_on_alignment=["slots", "chunk_indices"])
def _depthwise_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    history: tl.tensor,
    out: tl.tensor,
    slots: tl.tensor,
    chunk_indices: tl.tensor,
    row_count: int,
    step_count: int,
    eps: float,
    TAP_COUNT: tl.constexpr,
    CHANNEL_COUNT: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """A program takes one time step of one stream. Programs past the last row save the history."""
    row = tl.program_id(0)
    wait_for_inputs(PDL)
    if row >= row_count:
        save_history(x, history, slots, chunk_indices, row - row_count, step_count, TAP_COUNT - 1, CHANNEL_COUNT)
        return
    step = row % step_count
    slot, chunk_index = tl.load(slots + row // step_count), tl.load(chunk_indices + row // step_count)
    history = locate_history_end(history, slot, chunk_index, TAP_COUNT - 1, CHANNEL_COUNT) + step * CHANNEL_COUNT
    max_delay = tl.where(chunk_index > 0, TAP_COUNT - 1, step)
    channels = tl.arange(0, BLOCK_CHANNELS)
    mask = channels < CHANNEL_COUNT
    y = tl.load(bias + channels, mask=mask, other=0.0)
    for tap in tl.static_range(TAP_COUNT):
        delay = TAP_COUNT - 1 - tap
        source = tl.where(step >= delay, x + row * CHANNEL_COUNT, history) - delay * CHANNEL_COUNT
        inputs = tl.load(source + channels, mask=channels < tl.where(delay <= max_delay, CHANNEL_COUNT, 0), other=0.0)
        y += inputs.to(tl.float32) * tl.load(weight + tap * CHANNEL_COUNT + channels, mask=mask, other=0.0)
    y = tl.where(mask, y - tl.sum(y, 0) / CHANNEL_COUNT, 0.0)
    tl.store(out + row * CHANNEL_COUNT + channels, y * tl.rsqrt(tl.sum(y * y, 0) / CHANNEL_COUNT + eps), mask=mask)
