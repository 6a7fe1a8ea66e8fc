"""Detects a usable CUDA device."""

import ctypes


def has_cuda() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without a driver, this avoids the seconds that importing torch takes.
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
