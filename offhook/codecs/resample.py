"""Streaming sample-rate conversion with a windowed-sinc filter."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from offhook.synthesis import Pcm, StreamFilter

LOOKAHEAD_S = 0.00295  # Half of the filter length, which is the filter's total latency.
STOPBAND_DB = 74
MIN_BLOCK_OUTPUTS = 32
SAMPLE_BYTES = 4

type Precision = Literal["float32", "float64"]


class Resampler(StreamFilter[Pcm, Pcm]):
    """A polyphase resampler whose output has the alignment and duration of its input.

    The filter phases repeat every block, so consecutive blocks are one matrix product, even across streams.
    """

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate = from_rate
        self._to_rate = to_rate
        matrix, self._block_inputs, self._half_width = design_filter(from_rate, to_rate, "float64")
        self._block_outputs: int = matrix.shape[1]
        # Samples as bytes, so that a batch makes no numpy call per stream.
        self._inputs = bytes(SAMPLE_BYTES * self._half_width)  # Starts `half_width` before the incomplete block.
        self._emitted = 0  # The number of output samples already emitted from that block.

    def push(self, pcm: Pcm) -> Pcm:
        outputs, [output_range] = self.push_batch([self], [pcm], "float64")
        return outputs[output_range]

    def flush(self) -> Pcm:
        return self.push(np.zeros(self._half_width, np.float32))

    @staticmethod
    def push_batch(
        resamplers: Sequence["Resampler"], chunks: Sequence[Pcm], dtype: Precision = "float32"
    ) -> tuple[Pcm, list[slice]]:
        """Push each chunk to its resampler. Return one array, and the range of each chunk's output in it.

        The resamplers must have the same rates, and the samples must be finite. A resampler may occur several times.
        `dtype` is the arithmetic's precision. With float32, the last bit can depend on how a stream is chunked.
        """
        first = resamplers[0]
        matrix, block_inputs, _ = design_filter(first._from_rate, first._to_rate, dtype)
        span, block_outputs = matrix.shape
        parts = []
        output_ranges = []
        block_count = 0
        for resampler, pcm in zip(resamplers, chunks, strict=True):
            inputs, start, end = resampler._consume_inputs(pcm)
            output_ranges.append(slice(block_count * block_outputs + start, block_count * block_outputs + end))
            stream_blocks, padding = divmod(-len(inputs), SAMPLE_BYTES * block_inputs)
            parts += [inputs, bytes(padding)]
            block_count -= stream_blocks
        # Blocks overlap, which BLAS does not allow of a matrix's rows. So each product takes every nth block.
        interleave = math.ceil(span / block_inputs)
        row_count = math.ceil(block_count / interleave)
        parts.append(bytes(SAMPLE_BYTES * (interleave * block_inputs + span)))
        samples = np.frombuffer(b"".join(parts), np.float32).astype(dtype, copy=False)
        # A stream's last blocks reach into the next stream, but only with taps that are zero for its output range.
        strides = [samples.itemsize * stride for stride in (block_inputs, interleave * block_inputs, 1)]
        blocks = np.ndarray((interleave, row_count, span), dtype, samples, strides=strides)
        outputs = np.empty((row_count, interleave, block_outputs), dtype)
        np.matmul(blocks, matrix, out=outputs.swapaxes(0, 1))
        return outputs.ravel().astype(np.float32, copy=False), output_ranges

    def _consume_inputs(self, pcm: Pcm) -> tuple[bytes, int, int]:
        """Return the pending samples with `pcm`, and the start and end of the outputs that `pcm` completes."""
        inputs = self._inputs + pcm.astype(np.float32, copy=False).tobytes()
        usable_inputs = max(0, len(inputs) // SAMPLE_BYTES - 2 * self._half_width)
        start = self._emitted
        end = -(-usable_inputs * self._to_rate // self._from_rate)
        finished_blocks = usable_inputs // self._block_inputs
        self._inputs = inputs[SAMPLE_BYTES * finished_blocks * self._block_inputs :]
        self._emitted = end - finished_blocks * self._block_outputs
        return inputs, start, end


def resample(pcm: Pcm, from_rate: int, to_rate: int) -> Pcm:
    resampler = Resampler(from_rate, to_rate)
    return np.concatenate([resampler.push(pcm), resampler.flush()])


@lru_cache(maxsize=32)
def design_filter(from_rate: int, to_rate: int, dtype: Precision) -> tuple[NDArray[np.floating], int, int]:
    """Return the filter matrix [inputs, block outputs], the inputs per block, and the half width in samples."""
    if from_rate == to_rate:
        return np.eye(MIN_BLOCK_OUTPUTS, dtype=dtype), MIN_BLOCK_OUTPUTS, 0
    common = math.gcd(from_rate, to_rate)
    repeats = math.ceil(MIN_BLOCK_OUTPUTS * common / to_rate)
    block_inputs = repeats * from_rate // common
    block_outputs = repeats * to_rate // common
    half_width = int(LOOKAHEAD_S * from_rate)
    half_width_s = half_width / from_rate

    # Kaiser's formulas. The stopband starts at the lower Nyquist frequency, which prevents aliasing.
    transition_hz = (STOPBAND_DB - 7.95) / (14.36 * 2 * half_width_s)
    cutoff_hz = (min(from_rate, to_rate) - transition_hz) / 2
    beta = 0.1102 * (STOPBAND_DB - 8.7)

    input_times = np.arange(-half_width, block_inputs + half_width) / from_rate
    lag_s = input_times[:, None] - np.arange(block_outputs) / to_rate
    inside = (1 - (lag_s / half_width_s) ** 2).clip(min=0)
    taps = np.sinc(2 * cutoff_hz * lag_s) * np.i0(beta * np.sqrt(inside)) * (inside > 1e-9)
    return (taps / taps.sum(axis=0)).astype(dtype), block_inputs, half_width
