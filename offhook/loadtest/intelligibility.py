"""Transcribes sampled recordings with Whisper, and checks their word error rate."""

from collections.abc import Sequence
from functools import cached_property
from threading import Event
from typing import NamedTuple

from msgspec import Struct, field

from offhook.errors import OffhookError
from offhook.language_codes import get_language_code
from offhook.loadtest.options import LoadOptions
from offhook.loadtest.report import Check
from offhook.recognition.reference import ReferenceTranscriber, count_word_errors, normalize_words

CHECK_NAME = "Intelligible speech"


class SpeechSample(NamedTuple):
    references: Sequence[str]
    """The candidate texts, shortest first. There are several if the audio was cut at an unknown word."""
    mulaw: bytes


class ScoredTranscript(Struct):
    reference: str = field(name="said")
    hypothesis: str = field(name="heard")
    word_errors: int
    word_count: int = field(name="words")


class Intelligibility(NamedTuple):
    check: Check
    word_error_rate: float | None = None
    transcripts: Sequence[ScoredTranscript] = ()


class IntelligibilityChecker:
    def __init__(self, options: LoadOptions, stop: Event, *, speaks_words: bool) -> None:
        self._options = options
        self._stop = stop
        self._speaks_words = speaks_words

    @cached_property
    def _transcriber(self) -> ReferenceTranscriber:
        """Loaded on first use, which follows all timing. It uses the CPU, because the server may fill the GPU."""
        language = self._options.language or "English"
        return ReferenceTranscriber(self._options.whisper, get_language_code(language) or language, device="cpu")

    def check_samples(self, samples: Sequence[SpeechSample]) -> Intelligibility:
        if reason := self._get_skip_reason():
            return Intelligibility(Check(CHECK_NAME, None, reason))
        if not (samples := [sample for sample in samples if normalize_words(sample.references[-1])]):
            detail = "no recording can be transcribed. --transcribe 0 skips this check"
            return Intelligibility(Check(CHECK_NAME, False, detail))
        try:
            transcripts = [_score_sample(sample, self._transcriber.transcribe(sample.mulaw)) for sample in samples]
        except (OffhookError, OSError, ValueError, RuntimeError) as error:  # The timings are still reported.
            return Intelligibility(Check(CHECK_NAME, False, f"transcription failed: {str(error)[:300]}"))
        word_count = sum(transcript.word_count for transcript in transcripts)
        error_rate = sum(transcript.word_errors for transcript in transcripts) / max(1, word_count)
        limit = self._options.max_word_errors
        detail = f"{error_rate:.1%} word errors in {len(samples)} recordings (limit {limit:.0%})"
        return Intelligibility(Check(CHECK_NAME, error_rate <= limit, detail), error_rate, transcripts)

    def _get_skip_reason(self) -> str | None:
        if not self._options.transcribe:
            return "--transcribe is 0"
        if self._stop.is_set():
            return "the test was stopped"
        return None if self._speaks_words else "this model is for timing, and says no words"


def _score_sample(sample: SpeechSample, hypothesis: str) -> ScoredTranscript:
    if len(sample.references) > 1:
        hypothesis = hypothesis.rpartition(" ")[0]  # The last word may be truncated.
    reference = min(reversed(sample.references), key=lambda text: count_word_errors(text, hypothesis))
    word_errors = count_word_errors(reference, hypothesis)
    return ScoredTranscript(reference, hypothesis, word_errors, len(normalize_words(reference)))
