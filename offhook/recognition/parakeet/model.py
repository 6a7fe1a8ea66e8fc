"""The host-side input and output of Parakeet, which both runtimes share."""

from collections.abc import Iterable
from statistics import fmean
from typing import Protocol

import numpy as np

from offhook.recognition.hypothesis import Confidence, Hypothesis
from offhook.recognition.mel import HOP_LENGTH
from offhook.recognition.parakeet.config import FRAME_SAMPLES
from offhook.recognition.parakeet.vocabulary import Vocabulary
from offhook.recognition.recognizer import RecognitionRequest, Recognizer
from offhook.synthesis import Pcm

MIN_CONFIDENT_LOG_PROBABILITY = -0.25  # A correct sentence typically scores -0.05.


class ParakeetModel(Recognizer, Protocol):
    """The language of each request must be a key of `vocabulary.language_masks`."""

    vocabulary: Vocabulary


def prepare_audio(request: RecognitionRequest) -> Pcm:
    """Return audio of a whole number of hops, and of at least one encoder frame."""
    pcm = request.decode_audio()
    return np.pad(pcm, (0, max(FRAME_SAMPLES - len(pcm), -len(pcm) % HOP_LENGTH)))


def build_hypothesis(
    request: RecognitionRequest, vocabulary: Vocabulary, steps: Iterable[tuple[int, float]]
) -> Hypothesis:
    """`steps` holds the token and the log probability of each search step."""
    emitted = [(token, score) for token, score in steps if token != vocabulary.blank]
    log_probability = fmean([score for _, score in emitted] or [0])
    return Hypothesis(
        vocabulary.decode_text([token for token, _ in emitted]),
        log_probability,
        duration_s=request.duration_s,
        language=request.language,
        confidence=Confidence.HIGH if log_probability > MIN_CONFIDENT_LOG_PROBABILITY else Confidence.LOW,
    )
