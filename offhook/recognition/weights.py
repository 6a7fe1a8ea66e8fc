"""Sources of a torch model's weights: a checkpoint, or a seeded random generator."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from offhook.errors import OffhookError

type ReadTensor = Callable[[str, tuple[int, ...]], Tensor]
"""Takes a checkpoint tensor's name and expected shape, and returns it on the model's device and in its dtype."""
type Layer = Callable[[Tensor], Tensor]


def create_checkpoint_reader(path: Path, device: torch.device, dtype: torch.dtype) -> ReadTensor:
    def read_tensor(name: str, shape: tuple[int, ...]) -> Tensor:
        try:
            # Opened for each tensor, so that the pages of the memory map are released as loading proceeds.
            with safe_open(path, "pt") as file:
                tensor: Tensor = file.get_tensor(name)
        except SafetensorError as error:
            raise OffhookError(f"Cannot read {name} from {path}: {error}") from error
        if tensor.shape != shape:
            raise OffhookError(f"{name} in {path} must have shape {shape}; found {tuple(tensor.shape)}.")
        return tensor.to(device, dtype, copy=True)

    return read_tensor


def create_random_reader(device: torch.device, dtype: torch.dtype) -> ReadTensor:
    """Seed each tensor by its name, with values that keep every activation within float16's range."""

    def create_tensor(name: str, shape: tuple[int, ...]) -> Tensor:
        generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
        noise = torch.randn(shape, generator=generator, device=device)
        if "bias" in name or name.endswith("mean"):
            noise.mul_(0.02)
        elif len(shape) == 1:
            noise.mul_(0.1).add_(1)
        elif "embed_positions" not in name:
            noise.div_(math.sqrt(math.prod(shape[1:])))
        return noise.to(dtype)

    return create_tensor


def load_layer_norm(read: ReadTensor, name: str, width: int) -> Layer:
    weight = read(f"{name}.weight", (width,))
    bias = read(f"{name}.bias", (width,))
    return lambda hidden: functional.layer_norm(hidden, (width,), weight, bias)
