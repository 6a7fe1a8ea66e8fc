"""Checks the GPU and Triton's build tools. It allocates no GPU memory, because a gateway may be running."""

import asyncio
import os
import shutil
import sysconfig
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.settings import Settings

CONTEXT_GIB = 0.75  # The CUDA context, and one slot.
WHISPER_GIB = 3.8  # The default's weights, caches and graphs.
MIN_BF16_CAPABILITY = 8
CPU_MODELS = ("piper", "tone", "random-tiny", "random-tiny-base")


async def check_gpu(settings: Settings) -> AsyncIterator[Finding]:
    if (settings.model or "").lower() in CPU_MODELS:
        yield report_ok(f"{settings.model} needs none.")
    else:
        for finding in await asyncio.to_thread(list, _inspect_gpu(settings)):
            yield finding


def _inspect_gpu(settings: Settings) -> Iterator[Finding]:
    import torch

    from offhook.engine.backends.qwen3.memory import GIB, RESERVE_BYTES

    if not torch.cuda.is_available():
        if not shutil.which("nvidia-smi"):
            cause = "There is no NVIDIA driver here (a container has one only if it is given a GPU)."
        elif not torch.version.cuda:
            cause = "There is an NVIDIA driver, but this torch is a CPU build. Install a CUDA one."
        else:
            cause = f"torch sees no GPU. Check CUDA_VISIBLE_DEVICES, and that the driver has CUDA {torch.version.cuda}."
        if settings.model:
            yield report_failure(f"{cause} On a CPU, Qwen3-TTS is too slow for calls: use --model piper.")
        else:
            yield report_note(f"{cause} Piper will speak, on the CPU.")
        return

    gpu = torch.cuda.get_device_properties(0)
    name = f"{gpu.name}, with {gpu.total_memory / GIB:.1f} GiB"
    transcribes_locally = settings.transcribes and "://" not in (settings.stt or "")
    required_gib = RESERVE_BYTES / GIB + CONTEXT_GIB + (WHISPER_GIB if transcribes_locally else 0)
    if gpu.major < MIN_BF16_CAPABILITY:
        yield report_failure(f"{name}, has no bf16. Use an Ampere GPU or a later one, or --model piper.")
    elif gpu.total_memory < required_gib * GIB:
        yield report_failure(
            f"{name}, is too small: the models need {required_gib:.1f}. Use a larger GPU, or --model piper."
        )
    else:
        yield report_ok(f"{name}. `offhook verify` tests the engine on it.")
    if settings.kernels and not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        yield report_failure("Triton needs a C compiler. Install gcc, or use --no-kernels.")
    if settings.kernels and not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield report_failure("Triton needs Python's headers. Install python3-dev, or use --no-kernels.")
