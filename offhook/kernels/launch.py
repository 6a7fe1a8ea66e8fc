"""Launches kernels with programmatic dependent launch (PDL), which starts one while its predecessor is still running.

A frame is hundreds of kernels of a few microseconds each. With PDL, a kernel's launch and its reads of weights overlap
earlier kernels. Every kernel calls `wait_for_inputs`, after which all earlier kernels are complete. Before that, it
writes nothing, and reads only what was written before the latest *fence*: the start of the step, or one of these
kernels that does not call `release_early`.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

COMPILE_THREADS = 8

_compiles_only = ContextVar("compiles_only", default=False)


@cache
def supports_pdl() -> bool:
    return torch.cuda.is_available() and torch.cuda.get_device_capability() >= (9, 0)


def launch_kernel(kernel: Any, grid: tuple[int, ...], *arguments: object, **options: object) -> None:
    """Launch `kernel`, which must have a `PDL` parameter."""
    uses_pdl = supports_pdl()
    kernel.run(*arguments, grid=grid, warmup=_compiles_only.get(), PDL=uses_pdl, launch_pdl=uses_pdl, **options)


@contextmanager
def compile_in_parallel() -> Iterator[None]:
    """Compile the kernels that the block launches, without running them. Their outputs are uninitialized."""
    token = _compiles_only.set(True)
    try:
        with ThreadPoolExecutor(COMPILE_THREADS) as executor, triton.AsyncCompileMode(executor):
            yield
    finally:
        _compiles_only.reset(token)


@triton.jit
def wait_for_inputs(PDL: tl.constexpr) -> None:
    if PDL:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def release_early(is_enabled: int, PDL: tl.constexpr) -> None:
    """Let the next kernel start before this one's inputs are ready."""
    if PDL:  # noqa: SIM102  The outer condition is resolved at compile time.
        if is_enabled > 0:
            gdc_launch_dependents()


@triton.jit
def prefetch_rows(
    first_row: tl.tensor,
    row_stride: int,
    row_count: int,
    row_bytes: int,
    THREAD_COUNT: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """Start reading `row_bytes` of each 16-byte aligned row into L2. `row_count` is at most THREAD_COUNT."""
    if PDL:
        row = tl.arange(0, THREAD_COUNT)  # One element a thread: Triton would repeat a shorter tensor across threads.
        tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.gt.s32 p, $2, 0; @p cp.async.bulk.prefetch.L2.global [$1], $2; mov.u32 $0, 0; }",
            "=r,l,r",
            [(first_row + row * row_stride).to(tl.int64), tl.where(row < row_count, row_bytes, 0)],
            dtype=tl.int32,
            is_pure=False,
            pack=1,
        )
