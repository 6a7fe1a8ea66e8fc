"""A model's files in the official layout: its config, its tokenizer and its tensors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor

from offhook.engine.backends.qwen3.config import CONFIG_FILES, Config, read_config
from offhook.errors import OffhookError

TENSOR_FILES = ("model.safetensors", "speech_tokenizer/model.safetensors")
TOKENIZER_FILES = ("vocab.json", "merges.txt")
FILES = (*CONFIG_FILES, *TOKENIZER_FILES, *TENSOR_FILES)
_QWEN2_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

ReadTensor = Callable[[str, tuple[int, ...], torch.device], Tensor]


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    tokenizer: Tokenizer
    read_tensor: ReadTensor


@dataclass(frozen=True)
class Weights:
    """Reads tensors under `prefix` in fp32, so that they can be folded together before `cast` rounds them."""

    read_tensor: ReadTensor
    device: torch.device
    dtype: torch.dtype
    prefix: str = ""

    def __truediv__(self, name: str | int) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __call__(self, name: str, *shape: int) -> Tensor:
        return self.read_tensor(self.prefix + name, shape, self.device).float()

    def cast(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.dtype).contiguous()

    def load(self, name: str, *shape: int) -> Tensor:
        return self.cast(self(name, *shape))

    def load_linear(self, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
        return self.load("weight", outputs, inputs), self.load("bias", outputs)

    def zeros(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.zeros(shape, device=self.device, dtype=dtype or self.dtype)


def read_checkpoint(directory: Path) -> Checkpoint:
    return Checkpoint(read_config(directory), _read_tokenizer(directory), _create_tensor_reader(directory))


def _read_tokenizer(directory: Path) -> Tokenizer:
    """The control tokens are not registered, so text that resembles one is encoded as plain text."""
    tokenizer = Tokenizer(models.BPE.from_file(*(str(directory / name) for name in TOKENIZER_FILES)))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_QWEN2_SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


def _create_tensor_reader(directory: Path) -> ReadTensor:
    try:
        files = [safe_open(directory / name, "pt") for name in TENSOR_FILES]
    except SafetensorError as error:
        raise OffhookError(f"A weights file in {directory} is damaged: {error}") from error
    owners = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def read_tensor(name: str, shape: tuple[int, ...], device: torch.device) -> Tensor:
        if name not in owners:
            raise OffhookError(f"The model in {directory} lacks the tensor {name}.")
        tensor: Tensor = owners[name].get_tensor(name)
        if tensor.shape != shape:
            raise OffhookError(f"{name} in {directory} is {tuple(tensor.shape)}, and the config implies {shape}.")
        return tensor.to(device)

    return read_tensor
