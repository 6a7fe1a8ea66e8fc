"""The query and key norms, RoPE, the cache write and causal attention."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from offhook.kernels import tile_configs
from offhook.kernels.launch import launch_kernel, wait_for_inputs


class Attention(NamedTuple):
    """One layer's attention state and parameters."""

    cache: Tensor
    """[slots, keys and values, kv heads, capacity, head size]. Position p is stored at p % capacity."""
    rope: Tensor
    """[positions, cosine and signed sine, head size], in fp32."""
    norm_gains: Tensor | None
    """[query and key, head size], in fp32."""
    window: int
    """The number of positions that a query attends to, its own included."""
    eps: float


def build_rope_table(position_count: int, head_size: int, theta: float) -> Tensor:
    frequencies = 1.0 / theta ** (torch.arange(0, head_size, 2).float() / head_size)
    angles = torch.arange(position_count).float()[:, None] * frequencies
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)], 1)


def run_reference(qkv: Tensor, layer: Attention, slots: Tensor, starts: Tensor) -> Tensor:
    """Cache the new positions and attend from them.

    Sequence i is in slots[i], and its new positions count from starts[i]. `qkv` is [batch * new positions, the three
    projections], and the result is [batch * new positions, heads * head size].
    """
    _, _, kv_head_count, capacity, head_size = layer.cache.shape
    new_count = len(qkv) // len(slots)
    positions = starts[:, None] + torch.arange(new_count, device=qkv.device)
    heads = qkv.float().view(len(slots), new_count, -1, head_size)
    q, k, v = heads.split([heads.shape[2] - 2 * kv_head_count, kv_head_count, kv_head_count], 2)
    if layer.norm_gains is not None:
        q = F.rms_norm(q, [head_size], layer.norm_gains[0], layer.eps)
        k = F.rms_norm(k, [head_size], layer.norm_gains[1], layer.eps)
    cos, sin = layer.rope[positions][:, :, None].unbind(3)
    q, k = (head * cos + head.roll(head_size // 2, -1) * sin for head in (q, k))
    layer.cache[slots[:, None], :, :, positions % capacity] = torch.stack([k, v], 2).to(qkv.dtype)

    newest = positions[:, -1:]
    cached = newest - (newest - torch.arange(capacity, device=qkv.device)) % capacity
    age = positions[:, :, None] - cached[:, None]
    written = cached >= 0
    visible = written[:, None] & (age >= 0) & (age < layer.window)
    # The attention mask alone would let through a NaN that the slot's previous sequence left.
    keys, values = layer.cache[slots].where(written[:, None, None, :, None], 0).float().unbind(1)
    out = F.scaled_dot_product_attention(q.transpose(1, 2), keys, values, visible[:, None], enable_gqa=True)
    return out.transpose(1, 2).reshape(len(qkv), -1).to(qkv.dtype)


def run_optimized(qkv: Tensor, layer: Attention, slots: Tensor, starts: Tensor) -> Tensor:
    """The kernel reads `layer`, `slots` and `starts` early, so a fence must follow any kernel that writes them."""
    _, _, kv_head_count, capacity, head_size = layer.cache.shape
    row_count = len(qkv)
    head_count = qkv.shape[1] // head_size - 2 * kv_head_count
    new_count = row_count // len(slots)
    tile = tile_configs.select_attention_tile(row_count, capacity)
    heads_per_program = min(tile.head_count, head_count // kv_head_count)
    out = qkv.new_empty(row_count, head_count * head_size)
    # New positions that attend to each other must all be cached first, which takes a launch of its own.
    for stores, attends in [(True, True)] if new_count == 1 else [(True, False), (False, True)]:
        launch_kernel(
            _attention_kernel,
            (head_count // heads_per_program, row_count),
            *(qkv, out, layer.cache, layer.rope, layer.norm_gains, slots, starts, new_count, layer.eps),
            *(head_count, kv_head_count, head_size, capacity, layer.window),
            BLOCK_HEADS=heads_per_program,
            BLOCK_POSITIONS=tile.position_count,
            STORES=stores,
            ATTENDS=attends,
            num_warps=tile.num_warps,
        )
    return out


@triton.jit
def _load_rotation(
    rope: tl.tensor, norm_gains: tl.tensor, dims: tl.tensor, GAINS_ROW: tl.constexpr, HEAD_SIZE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the factors of each element of a head and of its RoPE partner, with the norm's gains folded in."""
    cos, sin = tl.load(rope + dims), tl.load(rope + HEAD_SIZE + dims)
    if norm_gains is not None:
        cos *= tl.load(norm_gains + GAINS_ROW * HEAD_SIZE + dims)
        sin *= tl.load(norm_gains + GAINS_ROW * HEAD_SIZE + _get_partner_dims(dims, HEAD_SIZE))
    return cos, sin


@triton.jit
def _get_partner_dims(dims: tl.tensor, HEAD_SIZE: tl.constexpr) -> tl.tensor:
    return (dims + HEAD_SIZE // 2) % HEAD_SIZE


@triton.jit
def _rotate_head(
    head: tl.tensor, partner: tl.tensor, cos: tl.tensor, sin: tl.tensor, eps: float, NORMALIZES: tl.constexpr
) -> tl.tensor:
    head = head.to(tl.float32)
    rotated = head * cos + partner.to(tl.float32) * sin
    if NORMALIZES:
        rotated *= tl.rsqrt(tl.sum(head * head, 2, keep_dims=True) / head.shape[2] + eps)
    return rotated


@triton.jit
def _load_cached(
    cache: tl.tensor, positions: tl.tensor, end: tl.tensor, dims: tl.tensor, CAPACITY: tl.constexpr
) -> tl.tensor:
    return tl.load(cache + positions % CAPACITY * dims.shape[2] + dims, mask=positions < end, other=0.0)


@triton.jit(do_not_specialize=["new_count"], do_not_specialize_on_alignment=["slots", "starts"])
def _attention_kernel(
    qkv: tl.tensor,
    out: tl.tensor,
    cache: tl.tensor,
    rope: tl.tensor,
    norm_gains: tl.tensor,
    slots: tl.tensor,
    starts: tl.tensor,
    new_count: int,
    eps: float,
    HEAD_COUNT: tl.constexpr,
    KV_HEAD_COUNT: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    CAPACITY: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_POSITIONS: tl.constexpr,
    STORES: tl.constexpr,
    ATTENDS: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """A program takes one row, and query heads that share a KV head. Tensors are [heads, positions, head size]."""
    first_head = tl.program_id(0) * BLOCK_HEADS
    row = tl.program_id(1)
    kv_head = first_head // (HEAD_COUNT // KV_HEAD_COUNT)
    position = tl.load(starts + row // new_count).to(tl.int32) + row % new_count
    keys = cache + (tl.load(slots + row // new_count) * 2 * KV_HEAD_COUNT + kv_head) * (CAPACITY * HEAD_SIZE)
    values = keys + KV_HEAD_COUNT * CAPACITY * HEAD_SIZE
    heads = first_head + tl.arange(0, BLOCK_HEADS)[:, None, None]
    dims = tl.arange(0, HEAD_SIZE)[None, None, :]
    partner_dims = _get_partner_dims(dims, HEAD_SIZE)
    q_cos, q_sin = _load_rotation(rope + position * 2 * HEAD_SIZE, norm_gains, dims, 0, HEAD_SIZE)
    k_cos, k_sin = _load_rotation(rope + position * 2 * HEAD_SIZE, norm_gains, dims, 1, HEAD_SIZE)
    tile_start = tl.maximum(position - WINDOW + 1, 0)
    offsets = tl.arange(0, BLOCK_POSITIONS)[None, :, None]

    if not STORES:  # The previous launch writes the cache.
        wait_for_inputs(PDL)
    if ATTENDS:
        key_tile = _load_cached(keys, tile_start + offsets, position, dims, CAPACITY)
        value_tile = _load_cached(values, tile_start + offsets, position, dims, CAPACITY)
    if STORES:
        wait_for_inputs(PDL)

    qkv += row * (HEAD_COUNT + 2 * KV_HEAD_COUNT) * HEAD_SIZE
    q_pointer = qkv + heads * HEAD_SIZE
    k_pointer = qkv + (HEAD_COUNT + kv_head) * HEAD_SIZE
    q, q_partner = tl.load(q_pointer + dims), tl.load(q_pointer + partner_dims)
    k, k_partner = tl.load(k_pointer + dims), tl.load(k_pointer + partner_dims)
    v = tl.load(k_pointer + KV_HEAD_COUNT * HEAD_SIZE + dims)
    k = _rotate_head(k, k_partner, k_cos, k_sin, eps, norm_gains is not None).to(v.dtype)
    if ATTENDS:
        q = _rotate_head(q, q_partner, q_cos, q_sin, eps, norm_gains is not None) * HEAD_SIZE**-0.5
        # An online softmax. It starts from the new position, so it never reads what this launch writes.
        max_score = tl.sum(q * k.to(tl.float32), 2, keep_dims=True)
        weight_sum = tl.full((BLOCK_HEADS, 1, 1), 1.0, tl.float32)
        accumulator = weight_sum * v.to(tl.float32)
        while tile_start < position:
            scores = tl.sum(key_tile.to(tl.float32) * q, 2, keep_dims=True)
            scores = tl.where(tile_start + offsets < position, scores, -float("inf"))
            tile_start += BLOCK_POSITIONS
            key_tile = _load_cached(keys, tile_start + offsets, position, dims, CAPACITY)
            new_max = tl.maximum(max_score, tl.max(scores, 1, keep_dims=True))
            weights, decay = tl.exp(scores - new_max), tl.exp(max_score - new_max)
            weight_sum = weight_sum * decay + tl.sum(weights, 1, keep_dims=True)
            accumulator = accumulator * decay + tl.sum(value_tile.to(tl.float32) * weights, 1, keep_dims=True)
            value_tile = _load_cached(values, tile_start + offsets, position, dims, CAPACITY)
            max_score = new_max
        tl.store(out + (row * HEAD_COUNT + heads) * HEAD_SIZE + dims, accumulator / weight_sum)
    if STORES and first_head % (HEAD_COUNT // KV_HEAD_COUNT) == 0:
        tl.store(keys + position % CAPACITY * HEAD_SIZE + dims, k)
        tl.store(values + position % CAPACITY * HEAD_SIZE + dims, v)
