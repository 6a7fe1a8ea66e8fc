"""The synchronous, batched interface of a speech recognition model in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from offhook.codecs import mulaw
from offhook.codecs.resample import resample
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.mel import MODEL_SAMPLE_RATE
from offhook.recognition.reference import MAX_SECONDS
from offhook.synthesis import Pcm

TARGET_PEAK = 0.3
MIN_PEAK = 0.015  # Limits the gain.


@dataclass(frozen=True)
class RecognitionRequest:
    mulaw: bytes
    language: str | None
    """An ISO 639-1 code, or None to detect the language."""
    hints: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return len(self.mulaw) / mulaw.SAMPLE_RATE

    def decode_audio(self) -> Pcm:
        """Return at most MAX_SECONDS at MODEL_SAMPLE_RATE. Quiet audio is amplified, or it would pass for noise."""
        pcm = mulaw.decode(self.mulaw[: MAX_SECONDS * mulaw.SAMPLE_RATE])
        pcm = resample(pcm, mulaw.SAMPLE_RATE, MODEL_SAMPLE_RATE)
        return pcm * max(1, TARGET_PEAK / float(np.abs(pcm).max(initial=MIN_PEAK)))


class Recognizer(Protocol):
    max_batch_size: int

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]: ...

    def warm_up(self, requests: Sequence[RecognitionRequest]) -> None:
        """Do the work that a typical batch of speech needs, whatever the audio of `requests` is."""
        self.recognize(requests)

    def abort_batch(self) -> None:
        """Let the `recognize` that is running on another thread raise an error early. By default it runs to its end."""
        return


def map_rows[T, U](function: Callable[[list[T]], Sequence[U]], inputs: dict[int, T]) -> dict[int, U]:
    """Call `function` once on the selected rows of a batch, unless there are none, and keep their row indices."""
    return dict(zip(inputs, function(list(inputs.values())), strict=True)) if inputs else {}
