"""Builds a Qwen3-TTS backend for this machine."""

import logging

import torch

from offhook.cuda_graphs import CudaGraphs, capture_eager
from offhook.engine.backends.qwen3.backend import CloningBackend, Qwen3Backend
from offhook.engine.backends.qwen3.checkpoint import FILES, Checkpoint, Weights, read_checkpoint
from offhook.engine.backends.qwen3.compare import check_optimized_path, explain_failure
from offhook.engine.backends.qwen3.generation import Qwen3Generation
from offhook.engine.backends.qwen3.memory import GIB, compute_slot_bytes, compute_slot_count
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.random_model import RANDOM_MODELS, PacedGeneration, create_random_checkpoint
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.engine.backends.qwen3.timing import compile_kernels
from offhook.hub import fetch_model
from offhook.kernels.sets import OPTIMIZED, REFERENCE

log = logging.getLogger(__name__)

MAX_GPU_SLOTS = 512
MAX_REFERENCE_SLOTS = 16  # Reference attention copies a whole cache for each row of its batch.
ENGINE_PRIORITY = -1  # Above the recognizer's CUDA stream, whose large kernels would otherwise delay every launch.
CLONING_THREADS = 2  # With a GPU, cloning is torch's only CPU work, and the other cores serve calls.


def load_qwen3(name: str, *, kernels: bool = True, graphs: bool = True, gpu: bool = True) -> Qwen3Backend:
    """On CUDA, use bf16 and check the optimized path. On a CPU, use fp32 and the reference path."""
    is_random = name in RANDOM_MODELS
    checkpoint = create_random_checkpoint(name) if is_random else read_checkpoint(fetch_model(name, FILES))
    if gpu and torch.cuda.is_available():
        torch.set_num_threads(min(torch.get_num_threads(), CLONING_THREADS))
        free_bytes, _ = torch.cuda.mem_get_info()
        slots = min(
            compute_slot_count(checkpoint.config, free_bytes), MAX_GPU_SLOTS if kernels else MAX_REFERENCE_SLOTS
        )
        model = Model(checkpoint, torch.device("cuda"), torch.bfloat16, slots)
        runner = ModelRunner(
            model, OPTIMIZED if kernels else REFERENCE, CudaGraphs(ENGINE_PRIORITY) if graphs else capture_eager
        )
        if kernels:
            with explain_failure():
                compile_kernels(model)
        if kernels or graphs:
            log.info(
                "The optimized path agrees with the reference path: %s", check_optimized_path(runner, thorough=True)
            )
    else:
        if checkpoint.config.is_test_size:
            torch.set_num_threads(1)  # At this size, thread synchronization costs more than it saves.
        slots = min(MAX_REFERENCE_SLOTS, max(1, GIB // compute_slot_bytes(checkpoint.config, torch.float32)))
        runner = ModelRunner(Model(checkpoint, torch.device("cpu"), torch.float32, slots), REFERENCE, capture_eager)
    return create_backend(checkpoint, runner, PacedGeneration if is_random else Qwen3Generation)


def create_backend(
    checkpoint: Checkpoint, runner: ModelRunner, generation_type: type[Qwen3Generation] = Qwen3Generation
) -> Qwen3Backend:
    if not checkpoint.config.encoders:
        return Qwen3Backend(runner, checkpoint.tokenizer, generation_type)
    from offhook.engine.backends.qwen3.cloning import Encoders

    encoders = Encoders(Weights(checkpoint.read_tensor, torch.device("cpu"), torch.float32), checkpoint.config.encoders)
    return CloningBackend(runner, checkpoint.tokenizer, encoders, generation_type)
