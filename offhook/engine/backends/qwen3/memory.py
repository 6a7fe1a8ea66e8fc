"""Computes how many slots fit in GPU memory."""

import torch

from offhook.engine.backends.qwen3.config import MAX_POSITIONS, Config
from offhook.engine.backends.qwen3.prefix_cache import MAX_CACHE_BYTES
from offhook.errors import OffhookError

GIB = 2**30
MODEL_BYTES = 4.2 * GIB  # The 1.7B's weights and tables, and the padding slot.
STEP_BYTES = 0.75 * GIB  # The graphs, their activations and cuBLAS's workspaces.
RESERVE_BYTES = MODEL_BYTES + STEP_BYTES + 2 * MAX_CACHE_BYTES
SLOT_OVERHEAD_BYTES = 4 * 2**20  # The Codec's state, the sampling inputs, the codes and the Code Predictor's cache.


def compute_slot_count(config: Config, free_bytes: int) -> int:
    slot_bytes = compute_slot_bytes(config, torch.bfloat16)
    if (slots := int((free_bytes - RESERVE_BYTES) // slot_bytes)) < 1:
        needed = (RESERVE_BYTES + slot_bytes) / GIB
        raise OffhookError(f"The GPU has {free_bytes / GIB:.1f} GiB free, and Qwen3-TTS needs {needed:.1f}.")
    return slots


def compute_slot_bytes(config: Config, dtype: torch.dtype) -> int:
    talker = config.talker
    values = talker.num_hidden_layers * 2 * talker.num_key_value_heads * MAX_POSITIONS * talker.head_dim
    return (values + config.rows_per_slot * talker.hidden_size) * dtype.itemsize + SLOT_OVERHEAD_BYTES
