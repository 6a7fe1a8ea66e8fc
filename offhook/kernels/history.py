"""The inputs that a causal convolution keeps from each stream's earlier chunks.

A history is [slots, 2, (taps - 1) * dilation, channels]. Chunk n reads copy n % 2 and writes the other, so no read
races a write. The history of chunk 0 is zeros, whatever the slot holds.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

COPY_BLOCK = tl.constexpr(2048)


class Streams(NamedTuple):
    """The streams of a batch. Kernels read both tensors early, so a fence must follow any kernel that writes them."""

    slots: Tensor
    chunk_indices: Tensor


def unfold_taps(x: Tensor, history: Tensor | None, tap_count: int, streams: Streams) -> Tensor:
    """From `x` [batch, time, channels], return [batch, time, taps * channels], oldest tap first. Update `history`."""
    if history is None:
        return x
    slots, chunk_indices = streams
    step_count = x.shape[1]
    dilation = history.shape[2] // (tap_count - 1)
    x = torch.cat([history[slots, chunk_indices % 2].where(chunk_indices[:, None, None] > 0, 0), x], 1)
    history[slots, 1 - chunk_indices % 2] = x[:, step_count:]
    return torch.cat([x.narrow(1, tap * dilation, step_count) for tap in range(tap_count)], 2)


def count_copy_programs(history: Tensor | None, stream_count: int) -> int:
    """Return the number of programs that must call `save_history`."""
    return 0 if history is None else stream_count * int(triton.cdiv(history[0, 0].numel(), COPY_BLOCK.value))


@triton.jit
def locate_history_end(
    history: tl.tensor, slot: tl.tensor, chunk_index: tl.tensor, history_length: int, channel_count: int
) -> tl.tensor:
    """Return the pointer just past the copy that this chunk reads, so that step -1 is one row before it."""
    return history + (slot * 2 + chunk_index % 2 + 1) * history_length * channel_count


@triton.jit
def save_history(
    x: tl.tensor,
    history: tl.tensor,
    slots: tl.tensor,
    chunk_indices: tl.tensor,
    program_index: tl.tensor,
    step_count: int,
    history_length: int,
    channel_count: int,
) -> None:
    """Write one block of the next chunk's history, which is the end of the current history followed by `x`."""
    history_size = history_length * channel_count
    programs_per_stream = tl.cdiv(history_size, COPY_BLOCK)
    stream = program_index // programs_per_stream
    slot, chunk_index = tl.load(slots + stream), tl.load(chunk_indices + stream)
    chunk_size = step_count * channel_count
    # Offsets count back from the end of the chunk.
    offsets = program_index % programs_per_stream * COPY_BLOCK + tl.arange(0, COPY_BLOCK) - history_size
    in_chunk = offsets >= -chunk_size
    new = tl.load(x + (stream + 1) * chunk_size + offsets, mask=in_chunk & (offsets < 0))
    old_end = locate_history_end(history, slot, chunk_index, history_length, channel_count)
    in_history = offsets < tl.where(chunk_index > 0, -chunk_size, -history_size)
    old = tl.load(old_end + chunk_size + offsets, mask=in_history, other=0.0)
    new_end = locate_history_end(history, slot, chunk_index + 1, history_length, channel_count)
    tl.store(new_end + offsets, tl.where(in_chunk, new, old), mask=offsets < 0)
