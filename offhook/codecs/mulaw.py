"""G.711 mu-law encoding and decoding."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from offhook.codecs.resample import Resampler
from offhook.synthesis import Pcm, StreamFilter

SAMPLE_RATE = 8000
FRAME_BYTES = 160  # 20 ms
SILENCE = b"\xff"
FULL_SCALE = 32768

_BIAS = 33  # G.711 adds it to a 14-bit magnitude, so that every segment starts at a power of two.


def _build_encode_table() -> NDArray[np.uint8]:
    """Return the code of each 16-bit sample, indexed by its bits as an unsigned integer."""
    samples = np.arange(2**16).astype(np.int16)
    magnitudes = np.minimum(np.abs(samples >> 2) + _BIAS, 8191)
    segments = np.frexp(magnitudes)[1] - 6
    bits = (samples < 0) << 7 | segments << 4 | (magnitudes >> (segments + 1)) & 15
    table: NDArray[np.uint8] = (~bits).astype(np.uint8)
    return table


def _build_decode_table() -> Pcm:
    bits = 255 - np.arange(256)
    magnitudes = ((2 * (bits & 15) + _BIAS) << (bits >> 4 & 7)) - _BIAS
    return (4 * np.where(bits & 128, -magnitudes, magnitudes) / FULL_SCALE).astype(np.float32)


ENCODE_TABLE = _build_encode_table()
_DECODE_TABLE = _build_decode_table()


def to_int16(pcm: Pcm) -> NDArray[np.int16]:
    samples: NDArray[np.int16] = np.rint(pcm * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    return samples


def encode(pcm: Pcm) -> bytes:
    return ENCODE_TABLE.take(to_int16(pcm).view(np.uint16)).tobytes()


def decode(mulaw: bytes | bytearray) -> Pcm:
    pcm: Pcm = _DECODE_TABLE.take(np.frombuffer(mulaw, np.uint8))
    return pcm


class PhoneEncoder(StreamFilter[Pcm, bytes]):
    """Converts PCM at `sample_rate` to complete 20 ms mu-law frames."""

    def __init__(self, sample_rate: int) -> None:
        self._resampler = Resampler(sample_rate, SAMPLE_RATE)
        self._partial_frame = b""

    def push(self, pcm: Pcm) -> bytes:
        return self._pop_frames(encode(self._resampler.push(pcm)))

    def flush(self) -> bytes:
        mulaw = self._partial_frame + encode(self._resampler.flush())
        return mulaw + SILENCE * (-len(mulaw) % FRAME_BYTES)

    @classmethod
    def encode_whole(cls, pcm: Pcm, sample_rate: int) -> bytes:
        encoder = cls(sample_rate)
        return encoder.push(pcm) + encoder.flush()

    @staticmethod
    def push_batch(encoders: Sequence["PhoneEncoder"], chunks: Sequence[Pcm]) -> list[bytes]:
        """Push each chunk to its encoder, with the array operations of one push. See `Resampler.push_batch`."""
        pcm, output_ranges = Resampler.push_batch([encoder._resampler for encoder in encoders], chunks)
        mulaw = encode(pcm)
        return [encoder._pop_frames(mulaw[each]) for encoder, each in zip(encoders, output_ranges, strict=True)]

    def _pop_frames(self, new_mulaw: bytes) -> bytes:
        mulaw = self._partial_frame + new_mulaw
        complete_length = len(mulaw) - len(mulaw) % FRAME_BYTES
        self._partial_frame = mulaw[complete_length:]
        return mulaw[:complete_length]
