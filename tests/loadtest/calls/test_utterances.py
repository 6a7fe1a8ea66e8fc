import numpy as np

from offhook.loadtest.calls.utterances import shorten_pauses
from tests.support.signals import generate_noise


def test_shorten_pauses_cuts_only_long_pauses():
    word = generate_noise(800)

    def join_words(*pause_sample_counts):
        return np.concatenate([word, *(np.pad(word, (count, 0)) for count in pause_sample_counts)])

    assert np.array_equal(shorten_pauses(join_words(800, 8000)), join_words(800, 1600))
