"""Compiles the kernels that the full-size model launches, with no GPU, and prints each one's resources as JSON.

TRITON_INTERPRET=0 python compile_ahead.py CAPABILITY [BATCH_SIZE ...]
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from offhook.cuda_graphs import capture_eager
from offhook.engine.backends.qwen3 import timing
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.random_model import create_random_checkpoint
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.kernels import launch
from offhook.kernels.sets import OPTIMIZED


class StubDriver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return 0

    def get_current_stream(self, device=None):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def get_resources(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    ptx = kernel.asm["ptx"]
    return {
        "name": kernel.name,
        "stack_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "uses_tensor_cores": "mma" in ptx,
        "waits_for_inputs": "griddepcontrol.wait" in ptx,
        "pipeline_depths": re.findall(r"local_alloc : \(\) -> !ttg.memdesc<(\d+)x", kernel.asm["ttgir"]),
    }


def build_shallow_model():
    """A transformer's layers are all alike, so one of each is enough. Its tensors hold no data."""
    checkpoint = create_random_checkpoint("random-1.7b")
    stacks = ("talker", "predictor", "codec_transformer")
    shallow = {name: replace(getattr(checkpoint.config, name), num_hidden_layers=1) for name in stacks}
    checkpoint = replace(checkpoint, config=replace(checkpoint.config, **shallow))
    return Model(checkpoint, torch.device("meta"), torch.bfloat16, 512)


def compile_kernels(capability, batch_sizes):
    triton.runtime.driver.set_active(StubDriver(capability))
    model, compiled = build_shallow_model(), []
    runner = ModelRunner(model, OPTIMIZED, capture_eager)
    run_kernel = triton.JITFunction.run
    with (
        patch.object(launch, "supports_pdl", lambda: capability >= 90),
        patch.object(triton.JITFunction, "run", lambda *args, **kwargs: compiled.append(run_kernel(*args, **kwargs))),
        launch.compile_in_parallel(),
    ):
        for batch_size in batch_sizes or timing.list_batch_sizes(model):
            for step_case in (
                timing.list_frame_cases(model, batch_size) if batch_sizes else timing.iter_step_cases(model, batch_size)
            ):
                runner.run(step_case.step, step_case.columns)
    return {future.result() for future in compiled}


if __name__ == "__main__":
    capability, *batch_sizes = map(int, sys.argv[1:])
    print(json.dumps([get_resources(kernel) for kernel in compile_kernels(capability, batch_sizes)]))
