"""Captures a step with static shapes as a CUDA graph, or leaves it eager."""

from collections.abc import Callable

import torch
from torch import Tensor

Replay = Callable[[], list[Tensor]]
Capture = Callable[[Replay], Replay]
"""Records a step whose input and output tensors have fixed addresses."""


def capture_eager(step: Replay) -> Replay:
    return step


class CudaGraphs:
    """The graphs share one memory pool, so a step's outputs last only until the next step runs."""

    def __init__(self, priority: int = 0) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(priority=priority)
        # All graphs are retained, because destroying one frees the cuBLAS workspace that they share.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def __call__(self, step: Replay) -> Replay:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            step()  # Compiles the kernels and sets up cuBLAS, neither of which can happen in a capture.
        self._graphs.append(graph := torch.cuda.CUDAGraph())
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = step()

        def replay() -> list[Tensor]:
            graph.replay()
            return outputs

        return replay
