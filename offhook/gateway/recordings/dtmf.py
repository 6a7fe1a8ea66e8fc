"""Detects DTMF tones in audio. A carrier's key event may be late, or absent if the tone is only sent in band."""

import numpy as np

from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, decode

MIN_TONE_SAMPLES = 2 * FRAME_BYTES  # ITU-T Q.24. A tone of this length covers one whole frame at any alignment.
MIN_FRAME_ENERGY = FRAME_BYTES * 10 ** (-50 / 10)
MIN_PAIR_SHARE = 0.8  # Of a frame's energy.
MIN_WEAKER_SHARE = 0.08

_FREQUENCIES_HZ = np.array([[697, 770, 852, 941], [1209, 1336, 1477, 1633]])
_DEVIATIONS = np.array([0.988, 1, 1.012])
_PHASES = 2 * np.pi * np.outer(np.arange(FRAME_BYTES), _FREQUENCIES_HZ[..., None] * _DEVIATIONS) / SAMPLE_RATE
_BASIS = (np.hstack([np.cos(_PHASES), np.sin(_PHASES)]) * np.sqrt(2 / FRAME_BYTES)).astype(np.float32)


def find_tone_frames(mulaw: bytes | bytearray) -> list[int]:
    """Return the offset of each 20 ms frame of `mulaw` whose energy is in one row and one column frequency."""
    frames = decode(mulaw[: len(mulaw) - len(mulaw) % FRAME_BYTES]).reshape(-1, FRAME_BYTES)
    energy = np.maximum(np.einsum("ij,ij->i", frames, frames), MIN_FRAME_ENERGY)
    # The axes are frame, cosine or sine, row or column, and frequency.
    projections = (frames @ _BASIS).reshape(-1, 2, 2, _PHASES.shape[1] // 2)
    shares = np.square(projections).sum(1).max(2) / energy[:, None]
    is_tone = (shares.sum(1) >= MIN_PAIR_SHARE) & (shares.min(1) >= MIN_WEAKER_SHARE)
    return [FRAME_BYTES * int(index) for index in np.flatnonzero(is_tone)]
