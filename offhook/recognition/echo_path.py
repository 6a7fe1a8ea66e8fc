"""A linear model of the echo path: a delay and a short FIR filter, estimated by least squares."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offhook.codecs import mulaw
from offhook.recognition.audio_buffer import AudioBuffer
from offhook.synthesis import Pcm

MAX_DELAY_SAMPLES = 6080  # 760 ms, for the acoustic path and the network's round trip together.
TAP_COUNT = 40
PRECURSOR_TAP_COUNT = 12  # An impulse response is longer after its peak than before it.
MAX_LAG_SAMPLES = MAX_DELAY_SAMPLES + TAP_COUNT
BLOCK_SAMPLES = 256
MIN_POWER = 1e-7  # -70 dBFS, about one step of mu-law.
RIDGE = 1e-4  # Bounds the filter's gain at frequencies that the far end lacks.
MIN_RESIDUAL_ECHO_RATIO = 0.03
MAX_RESIDUAL_ECHO_RATIO = 0.25
NOISE_MEAN_TO_MIN_RATIO = 1.25  # Stationary noise's mean power, over that of its quietest block.
OVERFIT_RATIO = 0.08  # The fraction of any signal's power that TAP_COUNT taps can remove by chance.
POWER_MARGIN = 4  # 6 dB: how far one block's power may deviate from the typical value.


@dataclass(frozen=True)
class EchoPath:
    delay: int
    """To the first tap, in samples."""
    taps: Pcm
    residual_echo_ratio: float
    """The fraction of the echo's power that may remain after subtraction."""
    noise_power: float

    def predict_echo(self, far_end: AudioBuffer, start: int, end: int) -> Pcm:
        """Return the echo between the near-end offsets `start` and `end`."""
        return np.convolve(_read_filter_input(far_end, self.delay, start, end), self.taps, "valid")

    def explains_residual(self, residual: Pcm, echo: Pcm) -> bool:
        """Return whether the line's noise and the residual of `echo` account for the power of `residual`."""
        limit = POWER_MARGIN * self.noise_power + self.residual_echo_ratio * _compute_power(echo)
        return _compute_power(residual) <= limit

    def overestimates_echo(self, near_end: Pcm, far_end: AudioBuffer, end: int) -> bool:
        """Return whether the predicted echo exceeds any block of `near_end`, which stops at offset `end`."""
        expected = _compute_block_powers(self.predict_echo(far_end, end - len(near_end), end))
        return bool(np.any(expected > POWER_MARGIN * (_compute_block_powers(near_end) + self.noise_power)))


def estimate_echo_path(near_end: Pcm, far_end: AudioBuffer, end: int) -> EchoPath | None:
    """Return the path that maps `far_end` to `near_end`, which stops at offset `end`, or None if none fits."""
    start = end - len(near_end)
    peak_delay = _estimate_delay(near_end, mulaw.decode(far_end.read(start - MAX_DELAY_SAMPLES, end)))
    delay = max(0, peak_delay - PRECURSOR_TAP_COUNT)
    filter_input = _read_filter_input(far_end, delay, start, end)
    regressors = np.ascontiguousarray(sliding_window_view(filter_input, TAP_COUNT)[:, ::-1])
    covariance = (regressors.T @ regressors).astype(float)
    covariance += np.eye(TAP_COUNT) * (RIDGE * covariance[0, 0] + MIN_POWER)
    taps = np.linalg.solve(covariance, regressors.T @ near_end).astype(np.float32)

    input_powers = _compute_block_powers(near_end)
    residual_powers = _compute_block_powers(near_end - regressors @ taps)
    noise_power = float(residual_powers.min())
    cancelled_power = input_powers.mean() - residual_powers.mean()
    uncancelled_power = residual_powers.mean() - NOISE_MEAN_TO_MIN_RATIO * noise_power
    if cancelled_power < OVERFIT_RATIO * residual_powers.mean():
        return None
    if uncancelled_power > MAX_RESIDUAL_ECHO_RATIO * (cancelled_power + uncancelled_power):
        return None
    ratio = POWER_MARGIN * np.median(residual_powers / input_powers)  # The median ignores the onset of double-talk.
    return EchoPath(delay, taps, float(np.clip(ratio, MIN_RESIDUAL_ECHO_RATIO, MAX_RESIDUAL_ECHO_RATIO)), noise_power)


def _estimate_delay(near_end: Pcm, far_end: Pcm) -> int:
    """Return the peak lag of the normalized cross-correlation. `far_end` starts MAX_DELAY_SAMPLES earlier."""
    size = 1 << (len(far_end) - 1).bit_length()
    spectrum = np.fft.rfft(far_end, size) * np.fft.rfft(near_end, size).conj()
    correlation = np.fft.irfft(spectrum)[: MAX_DELAY_SAMPLES + 1]
    cumulative_energy = np.concatenate([[0], np.cumsum(np.square(far_end), dtype=float)])
    energy = cumulative_energy[len(near_end) :] - cumulative_energy[: -len(near_end)]
    return MAX_DELAY_SAMPLES - int(np.argmax(np.square(correlation) / (energy + MIN_POWER * len(near_end))))


def _read_filter_input(far_end: AudioBuffer, delay: int, start: int, end: int) -> Pcm:
    return mulaw.decode(far_end.read(start - delay - TAP_COUNT + 1, end - delay))


def _compute_power(pcm: Pcm) -> float:
    return float(pcm @ pcm) / len(pcm)


def _compute_block_powers(pcm: Pcm) -> Pcm:
    powers: Pcm = np.square(pcm).reshape(-1, BLOCK_SAMPLES).mean(axis=1) + MIN_POWER
    return powers
