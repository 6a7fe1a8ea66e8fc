"""Transfers between the host and a recognizer's device, on a CUDA stream that synthesis never queues behind."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offhook.synthesis import Pcm


class DeviceStream:
    """Create it after the weights have been loaded and the graphs captured."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None
        if self._stream is not None:
            torch.cuda.synchronize()  # The weights were written on another stream.

    def activate(self) -> AbstractContextManager[None]:
        return torch.cuda.stream(self._stream)

    def upload(self, destination: Tensor, source: NDArray[Any]) -> None:
        """Copy without blocking. torch's allocator caches pinned buffers, and reuses one only after its copy."""
        staging = torch.empty(source.shape, dtype=destination.dtype, pin_memory=self._stream is not None)
        staging.numpy()[:] = source  # numpy copies on this thread, where torch would wake its thread pool.
        destination.copy_(staging, non_blocking=True)

    def upload_audio(self, destination: Tensor, signals: Sequence[Pcm]) -> None:
        """Write `signals` to the first rows of `destination`, padded with zeros to the longest of them."""
        audio = np.zeros((len(signals), max(map(len, signals))), np.float32)
        for row, signal in zip(audio, signals, strict=True):
            row[: len(signal)] = signal
        self.upload(destination[: len(signals), : audio.shape[1]], audio)

    def download(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        copies = [tensor.to("cpu", non_blocking=True, copy=True) for tensor in tensors]
        if self._stream is not None:
            # The wait releases the GIL, and a blocking event sleeps instead of spinning on a core.
            self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
        return copies
