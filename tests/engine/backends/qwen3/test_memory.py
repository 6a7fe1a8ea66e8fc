import pytest
import torch

from offhook.cli.doctor.gpu import WHISPER_GIB
from offhook.engine.backends.qwen3 import memory, prefix_cache
from offhook.engine.backends.qwen3.checkpoint import Checkpoint
from offhook.engine.backends.qwen3.memory import GIB
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.random_model import RANDOM_MODELS
from offhook.errors import OffhookError

WHISPER_BYTES = WHISPER_GIB * GIB
DRIVER_BYTES = 0.75 * GIB  # The driver's reservation, and a CUDA context.


def get_storage_sizes(value):
    if isinstance(value, torch.Tensor):
        return {value.untyped_storage(): value.untyped_storage().nbytes()}
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    return {key: size for part in parts for key, size in get_storage_sizes(part).items()}


@pytest.mark.parametrize("name", ["random-1.7b", "random-1.7b-base"])
def test_largest_models_fit_a_12_gb_gpu_with_whisper(name):
    config = RANDOM_MODELS[name]
    slots = memory.compute_slot_count(config, int(12 * GIB - DRIVER_BYTES - WHISPER_BYTES))
    checkpoint = Checkpoint(config, None, lambda _, shape, device: torch.empty(shape, device=device))
    model = Model(checkpoint, torch.device("meta"), torch.bfloat16, slots)
    allowed = memory.MODEL_BYTES + slots * memory.compute_slot_bytes(config, torch.bfloat16)
    assert slots >= 16
    assert 0.95 * allowed < sum(get_storage_sizes(model).values()) <= allowed


def test_insufficient_memory_error_states_both_sizes():
    with pytest.raises(OffhookError, match=r"has 5\.0 GiB free.* needs 5\.6"):
        memory.compute_slot_count(RANDOM_MODELS["random-1.7b"], 5 * GIB)


def test_prefix_cache_evicts_over_its_byte_limit(monkeypatch):
    monkeypatch.setattr(prefix_cache, "MAX_CACHE_BYTES", 1000)
    kept = prefix_cache.PrefixCache()
    state = [torch.ones(100)]
    for key in "abc":
        kept.save(key, state)
    assert [kept.restore(key, state) for key in "abc"] == [False, True, True]
