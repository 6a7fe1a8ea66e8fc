"""A transformer's linear layer, with the RMSNorm before it and the SwiGLU gate or the residual after it.

The norm's gains are folded into the weight. What remains of the norm is one scale a row, which the kernels apply after
the product.
"""

from typing import NamedTuple

import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from offhook.kernels import tile_configs
from offhook.kernels.dot import accumulate_dot
from offhook.kernels.launch import launch_kernel, prefetch_rows, release_early, wait_for_inputs


class Linear(NamedTuple):
    weight: Tensor
    """[outputs, inputs]"""
    norm_eps: float | None = None
    """If set, each input row is RMS-normalized first. Such a layer takes no residual."""
    is_gated: bool = False
    """If set, the weight's rows alternate between the gate and the up projection, and SwiGLU combines each pair."""


def run_reference(x: Tensor, layer: Linear, residual: Tensor | None = None) -> Tensor:
    """Apply `layer` to `x` [rows, inputs]. With `residual`, add the result to it in place and return it."""
    if layer.norm_eps is not None:
        x = F.rms_norm(x, x.shape[1:], eps=layer.norm_eps)
    if residual is not None:
        return residual.addmm_(x, layer.weight.T)
    y = F.linear(x, layer.weight)
    return F.silu(y[:, 0::2]) * y[:, 1::2] if layer.is_gated else y


def run_optimized(x: Tensor, layer: Linear, residual: Tensor | None = None) -> Tensor:
    row_count = len(x)
    output_count, input_count = layer.weight.shape
    tile = tile_configs.select_linear_tile(row_count, output_count, input_count)
    if tile is None:
        return run_reference(x, layer, residual)
    out = x.new_empty(row_count, output_count // (1 + layer.is_gated)) if residual is None else residual
    sizes = (x.stride(0), row_count, output_count, input_count)
    arguments = (x, layer.weight, out, *sizes, layer.norm_eps, int(tile.releases_early))
    options = {
        "IS_GATED": layer.is_gated,
        "HAS_RESIDUAL": residual is not None,
        "BLOCK_M": tile.block_m,
        "BLOCK_N": tile.block_n,
        "num_warps": tile.num_warps,
    }
    grid = (triton.cdiv(row_count, tile.block_m), triton.cdiv(output_count, tile.block_n))
    if tile.block_m < tile_configs.MIN_DOT_ROWS:
        launch_kernel(_gemv_kernel, grid, *arguments, BLOCK_K=triton.next_power_of_2(input_count), **options)
    else:
        launch_kernel(
            _gemm_kernel,
            grid,
            *arguments,
            tile.get_prefetch_bytes(output_count, input_count * x.itemsize),
            BLOCK_K=tile.block_k,
            SPLIT_K=tile.split_k,
            THREAD_COUNT=32 * tile.num_warps,
            num_stages=tile.num_stages,
            **options,
        )
    return out


@triton.jit
def _locate_output(
    out: tl.tensor, row_count: int, output_count: int, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the pointers and the mask of this program's output tile."""
    rows = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    return out + rows * output_count + columns, (rows < row_count) & (columns < output_count)


@triton.jit
def _store_output(y: tl.tensor, out: tl.tensor, row_count: int, output_count: int, IS_GATED: tl.constexpr) -> None:
    if IS_GATED:
        gate, up = tl.split(tl.reshape(y, (y.shape[0], y.shape[1] // 2, 2)))
        y = gate * tl.sigmoid(gate) * up
        output_count //= 2
    pointers, mask = _locate_output(out, row_count, output_count, y.shape[0], y.shape[1])
    tl.store(pointers, y, mask=mask)


@triton.jit(do_not_specialize=["releases_early", "row_count"])
def _gemv_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    x_stride: int,
    row_count: int,
    output_count: tl.constexpr,
    input_count: tl.constexpr,
    norm_eps: float | None,
    releases_early: int,
    IS_GATED: tl.constexpr,
    HAS_RESIDUAL: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """For a few rows. The weights are in registers by the time that the inputs are ready."""
    release_early(releases_early, PDL)
    rows = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None, None]
    columns = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :, None]
    k = tl.arange(0, BLOCK_K)[None, None, :]
    weight_mask = (columns < output_count) & (k < input_count)
    weights = tl.load(weight + columns * input_count + k, mask=weight_mask, other=0.0, eviction_policy="evict_first")
    wait_for_inputs(PDL)
    inputs = tl.load(x + rows * x_stride + k, mask=(rows < row_count) & (k < input_count), other=0.0).to(tl.float32)
    if HAS_RESIDUAL:
        pointers, mask = _locate_output(out, row_count, output_count, BLOCK_M, BLOCK_N)
        residual = tl.load(pointers, mask=mask)
    y = tl.sum(inputs * weights.to(tl.float32), 2)
    if norm_eps is not None:
        y *= tl.rsqrt(tl.sum(inputs * inputs, 2) / input_count + norm_eps)
    if HAS_RESIDUAL:
        y += residual.to(tl.float32)
    _store_output(y, out, row_count, output_count, IS_GATED)


@triton.jit(do_not_specialize=["releases_early", "row_count", "prefetch_bytes"])
def _gemm_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    x_stride: int,
    row_count: int,
    output_count: int,
    input_count: int,
    norm_eps: float | None,
    releases_early: int,
    prefetch_bytes: int,
    IS_GATED: tl.constexpr,
    HAS_RESIDUAL: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    SPLIT_K: tl.constexpr,
    THREAD_COUNT: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """For more rows, on tensor cores. The weights are on their way to L2 by the time that the inputs are ready.

    A small tile has too few outputs to occupy every warp, so SPLIT_K warps each sum a share of the inputs.
    """
    # From 64 rows, Hopper multiplies asynchronously. If the input tile is also read into registers, Triton gives it one
    # buffer too few, and the next copy races the product. So the sums of squares are the Gram matrix's diagonal.
    USES_GRAM: tl.constexpr = BLOCK_M >= 64
    release_early(releases_early, PDL)
    first_column = tl.program_id(1) * BLOCK_N
    prefetch_count = tl.where(tl.program_id(0) == 0, tl.minimum(BLOCK_N, output_count - first_column), 0)
    prefetch_rows(weight + first_column * input_count, input_count, prefetch_count, prefetch_bytes, THREAD_COUNT, PDL)
    rows = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (first_column + tl.arange(0, BLOCK_N))[None, :]
    if SPLIT_K > 1:
        k = tl.arange(0, SPLIT_K)[:, None] * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
        input_k, weight_k = k[:, None, :], k[:, :, None]
        y = tl.zeros((SPLIT_K, BLOCK_M, BLOCK_N), tl.float32)
        squares = tl.zeros((SPLIT_K, BLOCK_M, BLOCK_K), tl.float32)
    else:
        input_k, weight_k = tl.arange(0, BLOCK_K)[None, :], tl.arange(0, BLOCK_K)[:, None]
        y = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        squares = tl.zeros((BLOCK_M, BLOCK_M if USES_GRAM else BLOCK_K), tl.float32)
    x += rows * x_stride + input_k
    weight += columns * input_count + weight_k
    wait_for_inputs(PDL)
    if HAS_RESIDUAL:
        pointers, mask = _locate_output(out, row_count, output_count, BLOCK_M, BLOCK_N)
        residual = tl.load(pointers, mask=mask)
    for offset in range(0, input_count, SPLIT_K * BLOCK_K):
        inputs = tl.load(x + offset, mask=(rows < row_count) & (input_k < input_count - offset), other=0.0)
        weights = tl.load(weight + offset, mask=(columns < output_count) & (weight_k < input_count - offset), other=0.0)
        y = accumulate_dot(y, inputs, weights)
        if norm_eps is not None:
            if USES_GRAM:
                squares = accumulate_dot(squares, inputs, tl.trans(inputs))
            else:
                squares += inputs.to(tl.float32) * inputs.to(tl.float32)
    if USES_GRAM:
        squares = tl.where(tl.arange(0, BLOCK_M)[:, None] == tl.arange(0, BLOCK_M)[None, :], squares, 0.0)
    square_sums = tl.sum(squares, -1)
    if SPLIT_K > 1:
        y, square_sums = tl.sum(y, 0), tl.sum(square_sums, 0)
    if norm_eps is not None:
        y *= tl.rsqrt(square_sums / input_count + norm_eps)[:, None]
    if HAS_RESIDUAL:
        y += residual.to(tl.float32)
    _store_output(y, out, row_count, output_count, IS_GATED)
