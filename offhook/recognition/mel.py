"""The mel filter bank, which Whisper and Parakeet define in the same way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

MODEL_SAMPLE_RATE = 16000
HOP_LENGTH = 160  # A frame every 10 ms.
WINDOW_LENGTH = 400
# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
BREAK_HZ = 1000
BREAK_MEL = 15
LOG_HZ_PER_MEL = np.log(6.4) / 27


def build_mel_filters(band_count: int, fft_length: int) -> NDArray[np.float32]:
    """Return triangular filters of unit area, as [frequency bins, bands]."""
    mels = np.linspace(0, BREAK_MEL + np.log(MODEL_SAMPLE_RATE / 2 / BREAK_HZ) / LOG_HZ_PER_MEL, band_count + 2)
    edges_hz = BREAK_HZ * np.where(mels < BREAK_MEL, mels / BREAK_MEL, np.exp(LOG_HZ_PER_MEL * (mels - BREAK_MEL)))
    bins_hz = np.fft.rfftfreq(fft_length, 1 / MODEL_SAMPLE_RATE)
    filters = [np.interp(bins_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in sliding_window_view(edges_hz, 3)]
    return np.stack(filters, axis=1).astype(np.float32)


def build_mel_matrices(
    window: NDArray[np.floating], fft_length: int, band_count: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return `dft` and `filters`, such that `square(frames @ dft) @ filters` is the mel spectrogram of `frames`.

    Matrix products need no cuFFT plan, so a CUDA graph can capture them, and they export to ONNX.
    """
    spectra = np.fft.rfft(np.diag(window.astype(np.float64)), fft_length)
    filters = build_mel_filters(band_count, fft_length)
    # Stacked twice, so that one product adds the squared real and imaginary parts and applies the filters.
    return np.hstack([spectra.real, spectra.imag]).astype(np.float32), np.vstack([filters, filters])
