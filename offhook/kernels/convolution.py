"""A causal convolution, channels last, with the residual and the Snake activation after it.

The kernel is an implicit GEMM. It reads each tap from the chunk or the history, so the input is never unfolded.
"""

from typing import NamedTuple

import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from offhook.kernels import snake, tile_configs
from offhook.kernels.dot import accumulate_dot
from offhook.kernels.history import Streams, count_copy_programs, locate_history_end, save_history, unfold_taps
from offhook.kernels.launch import launch_kernel, prefetch_rows, wait_for_inputs
from offhook.kernels.snake import apply_snake


class Convolution(NamedTuple):
    weight: Tensor
    """[outputs, taps * channels], oldest tap first."""
    bias: Tensor
    history: Tensor | None = None
    """None for a single tap. Its length sets the dilation."""
    snake: Tensor | None = None
    returns_residual: bool = False
    """Whether to also return the output before the Snake, for a later layer to add."""


class ConvolutionOutput(NamedTuple):
    activated: Tensor
    residual: Tensor | None


def run_reference(x: Tensor, layer: Convolution, streams: Streams, residual: Tensor | None = None) -> ConvolutionOutput:
    """From `x` [batch, time, channels], return [batch, time, outputs]. `residual` is added before the Snake."""
    taps = unfold_taps(x, layer.history, layer.weight.shape[1] // x.shape[2], streams)
    y = F.linear(taps, layer.weight, layer.bias)
    if residual is not None:
        y += residual
    return ConvolutionOutput(snake.run_reference(y, layer.snake), y if layer.returns_residual else None)


def run_optimized(x: Tensor, layer: Convolution, streams: Streams, residual: Tensor | None = None) -> ConvolutionOutput:
    stream_count, step_count, channel_count = x.shape
    output_count, input_count = layer.weight.shape
    row_count = stream_count * step_count
    tap_count = input_count // channel_count
    dilation = 0 if layer.history is None else layer.history.shape[2] // (tap_count - 1)
    tile = tile_configs.select_convolution_tile(row_count, output_count, channel_count, tap_count)
    tile_count = triton.cdiv(row_count, tile.block_m) * triton.cdiv(output_count, tile.block_n)
    main_columns = 1 << (tile.block_n.bit_length() - 1)
    prefetch_bytes = tile.get_prefetch_bytes(output_count, input_count * x.itemsize)
    out = x.new_empty(stream_count, step_count, output_count)
    residual_out = out.new_empty(out.shape) if layer.returns_residual else None
    launch_kernel(
        _convolution_kernel,
        (tile_count + count_copy_programs(layer.history, stream_count),),
        *(x, layer.weight, layer.bias, layer.history, layer.snake, residual, out, residual_out, *streams),
        *(row_count, step_count, channel_count, output_count, tap_count, dilation, prefetch_bytes),
        BLOCK_M=tile.block_m,
        BLOCK_N=main_columns,
        EXTRA_N=tile.block_n - main_columns,
        BLOCK_K=tile.block_k,
        THREAD_COUNT=32 * tile.num_warps,
        num_warps=tile.num_warps,
        num_stages=tile.num_stages,
    )
    return ConvolutionOutput(out, residual_out)


@triton.jit
def _load_bias(bias: tl.tensor, columns: tl.tensor, output_count: int, BLOCK_M: tl.constexpr) -> tl.tensor:
    return tl.load(bias + columns, mask=columns < output_count).to(tl.float32).broadcast_to(BLOCK_M, columns.shape[1])


@triton.jit
def _store_output(
    y: tl.tensor,
    snake: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    residual_out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    row_count: int,
    output_count: int,
) -> None:
    offsets = rows * output_count + columns
    mask = (rows < row_count) & (columns < output_count)
    if residual is not None:
        y += tl.load(residual + offsets, mask=mask).to(tl.float32)
    if residual_out is not None:
        tl.store(residual_out + offsets, y, mask=mask)
    tl.store(out + offsets, apply_snake(y, snake, columns, output_count), mask=mask)


@triton.jit(
    do_not_specialize=["row_count", "step_count", "tap_count", "dilation", "prefetch_bytes"],
    do_not_specialize_on_alignment=["slots", "chunk_indices"],
)
def _convolution_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    history: tl.tensor,
    snake: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    residual_out: tl.tensor,
    slots: tl.tensor,
    chunk_indices: tl.tensor,
    row_count: int,
    step_count: int,
    channel_count: int,
    output_count: int,
    tap_count: int,
    dilation: int,
    prefetch_bytes: int,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    EXTRA_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    THREAD_COUNT: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """A row is one time step of one stream. Programs past the last tile save the history.

    Triton's tiles are powers of two and the Codec's widths are multiples of 96, hence a tile's EXTRA_N more columns.
    """
    column_tile_count = tl.cdiv(output_count, BLOCK_N + EXTRA_N)
    history_length = (tap_count - 1) * dilation
    if history is not None:
        copy_index = tl.program_id(0) - tl.cdiv(row_count, BLOCK_M) * column_tile_count
        if copy_index >= 0:
            wait_for_inputs(PDL)
            save_history(x, history, slots, chunk_indices, copy_index, step_count, history_length, channel_count)
            return
    first_row = tl.program_id(0) // column_tile_count * BLOCK_M
    first_column = tl.program_id(0) % column_tile_count * (BLOCK_N + EXTRA_N)
    input_count = tap_count * channel_count
    prefetch_count = tl.where(first_row == 0, tl.minimum(BLOCK_N + EXTRA_N, output_count - first_column), 0)
    prefetch_rows(weight + first_column * input_count, input_count, prefetch_count, prefetch_bytes, THREAD_COUNT, PDL)
    if snake is not None:
        prefetch_rows(snake, 0, tl.where(tl.program_id(0) == 0, 1, 0), output_count // 2 * 16, THREAD_COUNT, PDL)

    rows = (first_row + tl.arange(0, BLOCK_M))[:, None]
    input_rows = tl.minimum(rows, row_count - 1)
    x += input_rows * channel_count
    if history is not None:
        steps = input_rows % step_count
        chunk_index = tl.load(chunk_indices + input_rows // step_count)
        slot = tl.load(slots + input_rows // step_count)
        history = locate_history_end(history, slot, chunk_index, history_length, channel_count) + steps * channel_count
        max_delay = tl.where(chunk_index > 0, history_length, steps)
    columns = (first_column + tl.arange(0, BLOCK_N))[None, :]
    y = _load_bias(bias, columns, output_count, BLOCK_M)
    if EXTRA_N > 0:
        extra_columns = (first_column + BLOCK_N + tl.arange(0, EXTRA_N))[None, :]
        extra_y = _load_bias(bias, extra_columns, output_count, BLOCK_M)
    wait_for_inputs(PDL)

    tap, block = 0, 0
    blocks_per_tap = tl.cdiv(channel_count, BLOCK_K)
    for _ in range(tap_count * blocks_per_tap):
        channels = block * BLOCK_K + tl.arange(0, BLOCK_K)
        delay = history_length - tap * dilation
        offsets = channels[None, :] - delay * channel_count
        pointers, input_mask = x + offsets, channels[None, :] < channel_count
        if history is not None:
            pointers = tl.where(steps >= delay, pointers, history + offsets)
            input_mask &= delay <= max_delay
        inputs = tl.load(pointers, mask=input_mask, other=0.0)
        weights, weight_mask = weight + tap * channel_count + channels[:, None], channels[:, None] < channel_count
        tile = tl.load(weights + columns * input_count, mask=weight_mask & (columns < output_count), other=0.0)
        y = accumulate_dot(y, inputs, tile)
        if EXTRA_N > 0:
            extra_mask = weight_mask & (extra_columns < output_count)
            extra_tile = tl.load(weights + extra_columns * input_count, mask=extra_mask, other=0.0)
            extra_y = accumulate_dot(extra_y, inputs, extra_tile)
        is_last_block = block + 1 == blocks_per_tap
        tap, block = tl.where(is_last_block, tap + 1, tap), tl.where(is_last_block, 0, block + 1)
    _store_output(y, snake, residual, out, residual_out, rows, columns, row_count, output_count)
    if EXTRA_N > 0:
        _store_output(extra_y, snake, residual, out, residual_out, rows, extra_columns, row_count, output_count)
