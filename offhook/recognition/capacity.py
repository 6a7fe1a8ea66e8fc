"""Estimates how many calls a transcriber can serve, from its throughput on the warm-up audio."""

import numpy as np

from offhook.codecs import mulaw

REQUEST_INTERVAL_S = 5  # A turn every ten seconds, with one pause in it.
TARGET_UTILIZATION = 0.6  # Speech takes longer than the warm-up audio, and queueing delay grows with utilization.
WARM_UP_AUDIO = mulaw.encode(np.random.default_rng(0).normal(0, 0.01, 2 * mulaw.SAMPLE_RATE).astype(np.float32))


def estimate_call_capacity(requests_per_s: float) -> int:
    return max(1, int(requests_per_s * REQUEST_INTERVAL_S * TARGET_UTILIZATION))
