"""Parakeet, with a small Whisper for what it cannot do: other languages, language detection and single words."""

from collections.abc import Sequence
from dataclasses import replace

from offhook.recognition.hypothesis import Confidence, Hypothesis, is_short_answer
from offhook.recognition.parakeet.model import ParakeetModel
from offhook.recognition.recognizer import RecognitionRequest, Recognizer, map_rows
from offhook.recognition.whisper.recognizer import MAX_ANSWER_DURATION_S, WhisperRecognizer


class CheckedParakeet(Recognizer):
    def __init__(self, parakeet: ParakeetModel, whisper: WhisperRecognizer) -> None:
        self._parakeet = parakeet
        self._whisper = whisper
        self.max_batch_size = min(parakeet.max_batch_size, whisper.max_batch_size)

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        languages = self._parakeet.vocabulary.language_masks
        unsupported = {row: request for row, request in enumerate(requests) if request.language not in languages}
        results = map_rows(self._whisper.recognize, unsupported)

        supported = {row: request for row, request in enumerate(requests) if row not in unsupported}
        for row, hypothesis in results.items():
            if hypothesis.language in languages and not _is_single_word(hypothesis):
                supported[row] = replace(requests[row], language=hypothesis.language)
        results |= map_rows(self._parakeet.recognize, supported)

        # Parakeet infers the language from the audio, and one word is too little: "four" becomes "por".
        doubtful = {row: request for row, request in supported.items() if _is_doubtful(results[row])}
        redone = {
            row: doubtful[row] for row in doubtful if doubtful[row].language != "en" and _is_single_word(results[row])
        }
        results |= map_rows(self._whisper.recognize, redone)
        results |= map_rows(self._check_pairs, {row: (doubtful[row], results[row]) for row in doubtful.keys() - redone})
        return [results[row] for row in range(len(requests))]

    def warm_up(self, requests: Sequence[RecognitionRequest]) -> None:
        """Check only a quarter of a batch, which is about the share of real turns that are doubtful."""
        pairs = list(zip(requests, self._parakeet.recognize(requests), strict=True))
        if checked := pairs[: len(pairs) // 4]:
            self._check_pairs(checked)

    def abort_batch(self) -> None:
        self._parakeet.abort_batch()

    def _check_pairs(self, pairs: Sequence[tuple[RecognitionRequest, Hypothesis]]) -> list[Hypothesis]:
        requests, hypotheses = zip(*pairs, strict=True)
        return self._whisper.check_hypotheses(requests, hypotheses)


def _is_single_word(hypothesis: Hypothesis) -> bool:
    return len(hypothesis.spoken_text.split()) <= 1


def _is_doubtful(hypothesis: Hypothesis) -> bool:
    is_english_answer = hypothesis.language == "en" and is_short_answer(hypothesis.text)
    is_short = _is_single_word(hypothesis) or (
        len(hypothesis.text.split()) == 2 and hypothesis.duration_s <= MAX_ANSWER_DURATION_S
    )
    return hypothesis.confidence is Confidence.LOW or (is_short and not is_english_answer)
