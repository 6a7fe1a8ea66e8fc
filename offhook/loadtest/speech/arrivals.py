"""Generates request arrival times. They are independent of responses, so a slow server cannot reduce its load."""

import heapq
import random
from collections.abc import Iterator
from itertools import chain, count, repeat, takewhile

from offhook.loadtest.options import SpeechOptions


def iter_arrival_times(rps: float, options: SpeechOptions) -> Iterator[float]:
    """Warm-up times are negative. The warm-up's duration does not affect the other times."""
    warmup = (at_s - options.warmup_s for at_s in _iter_poisson_times(rps, options.warmup_s, f"warm-up {options.seed}"))
    first_burst_s = min(options.burst_every, options.seconds) / 2
    burst_times = takewhile(lambda at_s: at_s < options.seconds, count(first_burst_s, options.burst_every))
    bursts = chain.from_iterable(repeat(at_s, options.burst) for at_s in burst_times)
    return chain(warmup, heapq.merge(_iter_poisson_times(rps, options.seconds, f"arrivals {options.seed}"), bursts))


def _iter_poisson_times(rps: float, seconds: float, seed: str) -> Iterator[float]:
    rng = random.Random(seed)
    at_s = 0.0
    while (at_s := at_s + rng.expovariate(rps)) < seconds:
        yield at_s
