import numpy as np

from offhook.codecs.mulaw import decode

_LEVELS = np.unique(decode(bytes(range(256))))


def assert_equal_to_rounding(actual, expected):
    """Assert that two mu-law streams differ only in a few samples, and in those by one quantization level."""
    assert len(actual) == len(expected)
    differences = np.searchsorted(_LEVELS, decode(actual)) - np.searchsorted(_LEVELS, decode(expected))
    assert np.all(np.abs(differences) <= 1) and np.count_nonzero(differences) <= 2 + len(expected) // 1000
