"""Checks and times the ways to encode a Codec step's audio for calls: by stream, by batch, and on the device.

    python -m benchmarks.scheduler_encoding [BATCH_SIZE ...]

The engine encodes by batch. The device variant is not in the engine, because it has not been timed on a GPU.
"""

import sys
import time
from functools import partial

import numpy as np
import torch

from offhook.codecs import mulaw
from offhook.codecs.mulaw import PhoneEncoder
from offhook.codecs.resample import design_filter
from offhook.cuda_graphs import CudaGraphs, capture_eager
from offhook.errors import OffhookError

SAMPLE_RATE = 24000
DECIMATION = SAMPLE_RATE // mulaw.SAMPLE_RATE
CHUNK_SAMPLES = 7680  # Four frames.
STEP_COUNT = 30
MAX_DIFFERING_FRACTION = 0.001


class DeviceEncoder:
    """Low-pass filters and encodes every input sample, with static shapes, so that it can join the Codec's graph.

    The host decimates by slicing bytes, because a stream's phase depends on the leading silence that it trimmed.
    """

    def __init__(self, slot_count, device):
        matrix, self._block_samples, self.delay_samples = design_filter(SAMPLE_RATE, mulaw.SAMPLE_RATE, "float32")
        shifted_taps = [np.roll(matrix[:, 0], shift) for shift in range(self._block_samples)]
        # A matrix product, because cuDNN's convolutions round to TF32 by default.
        self._matrix = torch.tensor(np.stack(shifted_taps, axis=1), device=device)
        self._table = torch.tensor(mulaw.ENCODE_TABLE, device=device)
        self._histories = torch.zeros(slot_count, 2 * self.delay_samples, device=device)

    def encode_batch(self, pcm, slots):
        """Return uint8 codes shaped like `pcm` [batch, samples], delayed by `delay_samples`."""
        inputs = torch.cat([self._histories[slots], pcm], dim=1)
        self._histories[slots] = inputs[:, pcm.shape[1] :]
        filtered = (inputs.unfold(1, len(self._matrix), self._block_samples) @ self._matrix).flatten(1)
        samples = (filtered * mulaw.FULL_SCALE).round().clamp(-mulaw.FULL_SCALE, mulaw.FULL_SCALE - 1)
        return self._table[samples.long() & 0xFFFF]


def encode_on_device(steps, capture):
    """Return each stream's mu-law, and each step's wall time. `steps` is a tensor [steps, batch, samples]."""
    batch_size = steps.shape[1]
    encoder = DeviceEncoder(batch_size, steps.device)
    pcm = torch.zeros_like(steps[0])
    slots = torch.arange(batch_size, device=steps.device)
    replay = capture(lambda: [encoder.encode_batch(pcm, slots)])

    def encode_step(step_pcm):
        pcm.copy_(step_pcm)
        codes = replay()[0].cpu().numpy()[:, encoder.delay_samples % DECIMATION :: DECIMATION]
        return [row.tobytes() for row in codes]

    streams, times_s = run_steps(encode_step, steps)
    return [stream[encoder.delay_samples // DECIMATION :] for stream in streams], times_s


def encode_by_stream(steps):
    encoders = [PhoneEncoder(SAMPLE_RATE) for _ in steps[0]]
    return run_steps(lambda chunks: list(map(PhoneEncoder.push, encoders, chunks)), steps)


def encode_by_batch(steps):
    return run_steps(partial(PhoneEncoder.push_batch, [PhoneEncoder(SAMPLE_RATE) for _ in steps[0]]), steps)


def run_steps(encode_step, steps):
    outputs = []
    times_s = []
    for step in steps:
        started_at = time.perf_counter()
        outputs.append(encode_step(step))
        times_s.append(time.perf_counter() - started_at)
    return [b"".join(chunks) for chunks in zip(*outputs, strict=True)], times_s


def check_streams(name, streams, expected_streams):
    """Raise unless few samples differ, and those by one quantization level. The host withholds a partial frame."""
    levels = np.unique(mulaw.decode(bytes(range(256))))
    actual = b"".join(stream[: len(expected)] for stream, expected in zip(streams, expected_streams, strict=True))
    ranks = [np.searchsorted(levels, mulaw.decode(audio)) for audio in (actual, b"".join(expected_streams))]
    differences = np.abs(ranks[0] - ranks[1])
    if differences.max() > 1 or differences.mean() > MAX_DIFFERING_FRACTION:
        raise OffhookError(f"{name}: {np.mean(differences > 0):.2%} of samples differ, by up to {differences.max()}.")


def main(batch_sizes):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    capture = CudaGraphs() if device == "cuda" else capture_eager
    for batch_size in batch_sizes:
        steps = np.random.default_rng(0).normal(0, 0.3, (STEP_COUNT, batch_size, CHUNK_SAMPLES)).astype(np.float32)
        results = {
            "by stream": encode_by_stream(steps),
            "by batch": encode_by_batch(steps),
            f"torch on {device}": encode_on_device(torch.tensor(steps, device=device), capture),
        }
        for name, (streams, times_s) in results.items():
            check_streams(name, streams, results["by stream"][0])
            audio_s = batch_size * CHUNK_SAMPLES / SAMPLE_RATE
            print(f"Batch {batch_size}, {name}: {1000 * np.median(times_s) / audio_s:.3f} ms per audio second")


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [1, 16, 64])
