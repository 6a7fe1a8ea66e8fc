"""Parakeet's log-mel features, normalized per band over each row's own length."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.mel import HOP_LENGTH, WINDOW_LENGTH, build_mel_matrices

FFT_LENGTH = 512
FRAME_LENGTH = 3 * HOP_LENGTH  # Frames are built from whole hops, because `unfold` does not export to ONNX.
PREEMPHASIS = 0.97
LOG_GUARD = 2**-24
EPSILON = 1e-5


class LogMel:
    def __init__(self, band_count: int, device: torch.device) -> None:
        window = np.pad(np.hanning(WINDOW_LENGTH), (FRAME_LENGTH - WINDOW_LENGTH) // 2)
        dft, filters = build_mel_matrices(window, FFT_LENGTH, band_count)
        self._dft = torch.tensor(dft, device=device)
        self._filters = torch.tensor(filters, device=device)

    def __call__(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """Convert [batch, hops * HOP_LENGTH] to [batch, hops, bands]. `lengths` counts each row's valid hops."""
        batch_size = audio.shape[0]
        hops = (audio - PREEMPHASIS * functional.pad(audio[:, :-1], (1, 0))).reshape(batch_size, -1, HOP_LENGTH)
        mask = build_length_mask(lengths, hops.shape[1])[..., None]
        padded = functional.pad((hops * mask).flatten(1), (FRAME_LENGTH // 2, FRAME_LENGTH // 2 - HOP_LENGTH))
        hops = padded.reshape(batch_size, -1, HOP_LENGTH)
        spectra = torch.cat([hops[:, :-2], hops[:, 1:-1], hops[:, 2:]], 2) @ self._dft
        levels = ((spectra * spectra) @ self._filters + LOG_GUARD).log()
        counts = lengths[:, None, None].float()
        centered = (levels - (levels * mask).sum(1, keepdim=True) / counts) * mask
        return centered / (((centered * centered).sum(1, keepdim=True) / (counts - 1)).sqrt() + EPSILON)


def build_length_mask(lengths: Tensor, max_length: int) -> Tensor:
    """Return [batch, max_length], which is true before each row's length."""
    return torch.arange(max_length, device=lengths.device)[None] < lengths[:, None]
