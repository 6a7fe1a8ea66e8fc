import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offhook.codecs.trim import SilenceTrimmer
from tests.support.signals import apply_filter, generate_noise, generate_sine, split_pcm

RATE = 24000
VOWEL = generate_sine(220, RATE, seconds=0.1)


def generate_hiss(milliseconds, dbfs):
    return generate_noise(milliseconds * RATE // 1000, dbfs)


def measure_lead_ms(*before_vowel):
    trimmed = apply_filter(SilenceTrimmer(RATE), [*before_vowel, VOWEL])
    np.testing.assert_array_equal(trimmed[-len(VOWEL) :], VOWEL)
    return (len(trimmed) - len(VOWEL)) * 1000 / RATE


def test_leading_silence_is_trimmed_to_1_ms():
    assert 0 < measure_lead_ms(generate_hiss(333, -80)) <= 1


def test_unvoiced_onset_is_preserved():
    assert 90 <= measure_lead_ms(generate_hiss(200, -80), generate_hiss(90, -54)) < 100


def test_background_noise_is_trimmed():
    assert measure_lead_ms(generate_hiss(2000, -54)) == 150


def test_dc_offset_is_trimmed():
    assert measure_lead_ms(generate_hiss(200, -80) + 0.02) < 10


def test_immediate_speech_and_later_pauses_are_preserved():
    chunks = [VOWEL, generate_hiss(300, -90), VOWEL]
    np.testing.assert_array_equal(apply_filter(SilenceTrimmer(RATE), chunks), np.concatenate(chunks))


@given(st.lists(st.tuples(st.integers(1, 200), st.sampled_from([-80, -54]))), st.lists(st.integers(0, 20000)))
def test_trimming_is_independent_of_chunking(lead, split_points):
    pcm = np.concatenate([*(generate_hiss(*part) for part in lead), VOWEL])
    np.testing.assert_array_equal(
        apply_filter(SilenceTrimmer(RATE), split_pcm(pcm, split_points)), apply_filter(SilenceTrimmer(RATE), [pcm])
    )
