"""Runs the model's steps, eagerly or as graphs, without synchronizing with the device."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offhook.cuda_graphs import Capture, Replay
from offhook.engine.backends.qwen3.model import Model
from offhook.kernels.sets import Kernels

StepFunction = Callable[[Kernels, Tensor], list[Tensor]]


class ModelRunner:
    """Pads each batch to a power of two, and keeps one capture for every step and shape."""

    def __init__(self, model: Model, kernels: Kernels, capture: Capture) -> None:
        self.model = model
        self.kernels = kernels
        self.capture = capture
        self._on_gpu = model.device.type == "cuda"
        self._captured: dict[tuple[StepFunction, int, int], tuple[Tensor, Replay]] = {}

    def run(self, step: StepFunction, columns: Sequence[Sequence[int]]) -> list[Tensor]:
        rows = len(columns[0])
        batch = 1 << (len(columns) - 1).bit_length()
        table = np.zeros((rows, batch), np.int64)
        table[0] = self.model.padding_slot
        if (step, rows, batch) not in self._captured:
            # Capturing runs the step, so the table holds only padding, which changes no active slot.
            inputs = torch.tensor(table, device=self.model.device)
            self._captured[step, rows, batch] = inputs, self.capture(partial(step, self.kernels, inputs))
        inputs, replay = self._captured[step, rows, batch]
        table.T[: len(columns)] = columns
        self.upload(table, inputs)
        return replay()

    def upload(self, array: NDArray[np.generic], target: Tensor) -> None:
        # Torch does not reuse pinned memory until the copy from it has completed.
        source = torch.from_numpy(array)
        target.copy_(source.pin_memory() if self._on_gpu else source, non_blocking=True)

    def download(self, tensors: Sequence[Tensor]) -> Callable[[], list[Tensor]]:
        """Start copying `tensors` to the host. The returned function waits for that and all earlier steps."""
        copies = [tensor.to("cpu", non_blocking=True, copy=True) for tensor in tensors]
        done = torch.cuda.current_stream().record_event() if self._on_gpu else None

        def wait() -> list[Tensor]:
            if done is not None:
                done.synchronize()
            return copies

        return wait
