from collections import Counter

import numpy as np
import pytest

from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.speech.arrivals import iter_arrival_times


def get_times(rps=50, **options):
    return list(iter_arrival_times(rps, SpeechOptions(**options)))


def test_arrivals_are_poisson_after_warm_up():
    intervals = np.diff(times := get_times())
    assert (times[0], times[-1]) == pytest.approx((-30, 300), abs=0.2) and intervals.min() > 0
    assert (intervals.mean(), intervals.std()) == pytest.approx((0.02, 0.02), rel=0.03)


def test_measured_arrivals_depend_only_on_seed():
    assert get_times(warmup=0) == [at_s for at_s in get_times(warmup=9) if at_s >= 0] != get_times(warmup=0, seed=1)


def test_bursts_add_to_poisson_arrivals():
    bursty = get_times(seconds=20, burst=30)
    assert Counter(bursty) - Counter(get_times(seconds=20)) == {5: 30, 15: 30} and bursty == sorted(bursty)
