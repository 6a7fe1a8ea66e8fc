import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.codecs.resample import Resampler, resample
from tests.support.signals import apply_filter, compute_dbfs, generate_noise, generate_sine, split_pcm

RATES = [(24000, 8000), (22050, 8000), (16000, 8000), (22050, 24000), (8000, 16000), (24000, 24000)]


@given(st.sampled_from(RATES), st.integers(0, 3000), st.lists(st.integers(0, 3000), max_size=12))
def test_resampling_is_independent_of_chunking(rates, length, split_points):
    pcm = generate_noise(length)
    streamed = apply_filter(Resampler(*rates), split_pcm(pcm, split_points))
    assert len(streamed) == math.ceil(length * rates[1] / rates[0])
    np.testing.assert_allclose(streamed, resample(pcm, *rates), atol=1e-7)


@pytest.mark.parametrize("rates", RATES)
def test_latency_is_at_most_3_ms(rates):
    resampler = Resampler(*rates)
    output_count = 0
    for input_count in range(1, 1500):
        output_count += len(resampler.push(generate_noise(1)))
        assert input_count / rates[0] - output_count / rates[1] <= 0.003


@pytest.mark.parametrize("rates", RATES)
@pytest.mark.parametrize("hertz", [100, 440, 3000])
def test_passband_preserves_level_and_phase(rates, hertz):
    error = resample(generate_sine(hertz, rates[0]), *rates) - generate_sine(hertz, rates[1])
    assert compute_dbfs(error[100:-100]) - compute_dbfs(generate_sine(hertz, rates[1])) < -65


@pytest.mark.parametrize("rate", [16000, 22050, 24000])
def test_aliases_are_attenuated_by_70_db(rate):
    for hertz in [*range(4001, 4400, 7), *range(4400, rate // 2, 97)]:
        tone = generate_sine(hertz, rate, seconds=0.25)
        assert compute_dbfs(resample(tone, rate, 8000)[100:-100]) - compute_dbfs(tone) < -70, hertz


def test_flush_emits_final_samples():
    pcm = np.zeros(2400, np.float32)
    pcm[-3] = 1
    assert resample(pcm, 24000, 8000).argmax() == 799
