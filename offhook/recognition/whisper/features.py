"""Whisper's log-mel features in torch, with static shapes."""

import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.mel import HOP_LENGTH, WINDOW_LENGTH, build_mel_matrices
from offhook.recognition.whisper.config import HANN_WINDOW


class LogMel:
    def __init__(self, band_count: int, device: torch.device) -> None:
        dft, filters = build_mel_matrices(HANN_WINDOW, WINDOW_LENGTH, band_count)
        self._dft = torch.tensor(dft, device=device)
        self._filters = torch.tensor(filters, device=device)

    def __call__(self, audio: Tensor) -> Tensor:
        """Convert [batch, samples] to [batch, frames, bands]."""
        padded = functional.pad(audio, (WINDOW_LENGTH // 2, WINDOW_LENGTH // 2), mode="reflect")
        frames = padded.unfold(1, WINDOW_LENGTH, HOP_LENGTH)[:, :-1]
        levels = ((frames.contiguous() @ self._dft).square_() @ self._filters).clamp_(min=1e-10).log10_()
        return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4
