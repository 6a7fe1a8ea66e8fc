"""Top-k sampling with a temperature, and the embedding of the sampled code.

Randomness is an input, so a stream's codes cannot depend on the rest of its batch. Each row's sampling inputs are a
draw and a temperature. A draw in [0, 1) selects from the cumulative distribution, and a temperature of 0 selects the
most likely code. A draw of -1 - c forces the code c, which lets two paths be fed the same codes.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from offhook.kernels.launch import launch_kernel, wait_for_inputs


def run_reference(logits: Tensor, sampling_inputs: Tensor, top_k: int, table: Tensor) -> tuple[Tensor, Tensor]:
    """From `logits` [batch, codes] and `sampling_inputs` [batch, 2], return one code a row and its row of `table`."""
    logits = logits.float()
    draw, temperature = sampling_inputs.unbind(1)
    top = logits.topk(top_k).values
    weights = ((logits - top[:, :1]) / temperature.clamp(min=1e-6)[:, None]).exp() * (logits >= top[:, -1:])
    cumulative = weights.cumsum(1)
    reached = (weights > 0) & (cumulative >= draw[:, None] * cumulative[:, -1:])
    code = torch.where(temperature > 0, reached.int().argmax(1), logits.argmax(1))
    code = torch.where(draw < 0, (-1 - draw).long(), code)
    return code, table[code]


def run_optimized(logits: Tensor, sampling_inputs: Tensor, top_k: int, table: Tensor) -> tuple[Tensor, Tensor]:
    row_count, code_count = logits.shape
    width = table.shape[1]
    codes, embeddings = logits.new_empty(row_count, dtype=torch.int64), table.new_empty(row_count, width)
    launch_kernel(
        _sample_kernel,
        (row_count,),
        *(logits, sampling_inputs, table, codes, embeddings, sampling_inputs.stride(0), top_k, code_count, width),
        BLOCK_CODES=triton.next_power_of_2(code_count),
        BLOCK_WIDTH=triton.next_power_of_2(width),
        num_warps=8,
    )
    return codes, embeddings


@triton.jit
def _mask_top_k(x: tl.tensor, K: tl.constexpr, BIT_COUNT: tl.constexpr) -> tl.tensor:
    """Find the K-th largest value exactly, one bit at a time, among integers that sort as `x` does."""
    bits = x.to(tl.int32, bitcast=True)
    keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    threshold = (tl.sum((keys >= 0).to(tl.int32), 0) < K).to(tl.int32) << 31
    for shift in range(BIT_COUNT - 1):
        candidate = threshold | (0x40000000 >> shift)
        threshold = tl.where(tl.sum((keys >= candidate).to(tl.int32), 0) >= K, candidate, threshold)
    return keys >= threshold


@triton.jit(do_not_specialize=["sampling_stride"], do_not_specialize_on_alignment=["sampling_inputs"])
def _sample_kernel(
    logits: tl.tensor,
    sampling_inputs: tl.tensor,
    table: tl.tensor,
    codes: tl.tensor,
    embeddings: tl.tensor,
    sampling_stride: int,
    TOP_K: tl.constexpr,
    CODE_COUNT: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_CODES: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    candidates = tl.arange(0, BLOCK_CODES)
    wait_for_inputs(PDL)
    draw = tl.load(sampling_inputs + row * sampling_stride)
    temperature = tl.load(sampling_inputs + row * sampling_stride + 1)
    x = tl.load(logits + row * CODE_COUNT + candidates, mask=candidates < CODE_COUNT).to(tl.float32)
    x = tl.where(candidates < CODE_COUNT, x, -float("inf"))
    max_logit = tl.max(x, 0)
    in_top_k = _mask_top_k(x, TOP_K, logits.dtype.element_ty.primitive_bitwidth)
    weights = tl.where(in_top_k, tl.exp((x - max_logit) / tl.maximum(temperature, 1e-6)), 0.0)
    cumulative = tl.where(weights > 0, tl.cumsum(weights, 0), -1.0)
    reached = tl.where(temperature > 0, cumulative >= draw * tl.max(cumulative, 0), x == max_logit)
    code = tl.min(tl.where(reached, candidates, CODE_COUNT - 1), 0)  # Even NaN logits give a valid index.
    code = tl.where(draw < 0, (-1 - draw).to(tl.int32), code).to(tl.int64)
    tl.store(codes + row, code)
    columns = tl.arange(0, BLOCK_WIDTH)
    embedding = tl.load(table + code * WIDTH + columns, mask=columns < WIDTH)
    tl.store(embeddings + row * WIDTH + columns, embedding, mask=columns < WIDTH)
