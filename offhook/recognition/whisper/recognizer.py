"""Decides which decoding passes Whisper runs on each request, whichever runtime executes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from offhook.recognition.hypothesis import DIGITS, Confidence, Hypothesis, contains_digit, is_short_answer, split_words
from offhook.recognition.recognizer import RecognitionRequest, Recognizer

BASE_TOKEN_LIMIT = 12
TOKENS_PER_S = 12  # English needs about four a second, and Russian twice that.
MAX_TOKENS = 220
# Without context, a single "seven" is as likely to be "Kevin". These contexts make a yes, no or digit likely.
# They also make Whisper decode a digit from any noise, so they only ever follow a pass without context.
WEAK_ANSWER_CONTEXT = ". ".join(["Yes", "No", "Okay", *DIGITS, "Bye."])
# This one also turns "Maine" into "9", so its result needs a second model to have failed on the audio too.
STRONG_ANSWER_CONTEXT = "Yes. No. 0. 1. 2. 3. 4. 5. 6. 7. 8. 9."
# These are far more frequent on a call than the digits that they resemble, so they count as hints.
# "Bye" is not among them: it is inseparable from "five" on a phone line, and a false one could end a call.
COMMON_REPLIES = ("Hi", "Hello", "Okay", "Right", "Alright", "All right", "Fine", "Sure", "Sorry", "Thanks", "Wait")
# The better the evidence for another word, the higher the log probability that an answer in this context needs.
PLAUSIBLE_ANSWER_LOG_PROBABILITY = -1.0
LIKELY_ANSWER_LOG_PROBABILITY = -0.5
CERTAIN_ANSWER_LOG_PROBABILITY = -0.15
MIN_UNSUPPORTED_LOG_PROBABILITY = -1.0  # For a phrase in audio where the other model found none.
CERTAIN_CAPTION_PROBABILITY = 0.3
MAX_ANSWER_DURATION_S = 1.3  # With the recording's padding.


class Prompt(NamedTuple):
    token_limit: int
    context: str = ""
    """Text that Whisper takes for the transcript of earlier audio."""


class WhisperModel(Protocol):
    max_batch_size: int

    def encode(self, requests: Sequence[RecognitionRequest], *, is_check: bool = False) -> None:
        """Start a batch. `is_check` allows a shorter window, which is faster but more prone to repetition loops."""

    def decode(self, prompts: Mapping[int, Prompt]) -> dict[int, Hypothesis]:
        """Run a greedy search for the rows of the current batch that are keys of `prompts`."""


class WhisperRecognizer(Recognizer):
    def __init__(self, model: WhisperModel) -> None:
        self._model = model
        self.max_batch_size = model.max_batch_size

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        hypotheses = self._decode_without_context(requests, is_check=False)
        speech_rows = [row for row, hypothesis in hypotheses.items() if not hypothesis.may_be_noise]

        # A pass with hints would find them in noise, so the first pass decides what is speech.
        prompts = {
            row: Prompt(compute_token_limit(requests[row]), ", ".join(requests[row].hints) + ".")
            for row in speech_rows
            if requests[row].hints
        }
        for row, hinted in self._model.decode(prompts).items():
            if hinted.is_finished and hinted.spoken_text:
                hypotheses[row] = replace(hypotheses[row], text=hinted.text, is_finished=True)

        prompts = {
            row: Prompt(2, WEAK_ANSWER_CONTEXT)
            for row in speech_rows
            if len(hypotheses[row].spoken_text.split()) <= 1 and _may_be_answer(requests[row], hypotheses[row])
        }
        for row, answer in self._model.decode(prompts).items():
            if is_short_answer(answer.text):
                hypotheses[row] = replace(hypotheses[row], text=answer.text, is_finished=True)
        return list(hypotheses.values())

    def check_hypotheses(
        self, requests: Sequence[RecognitionRequest], hypotheses: Sequence[Hypothesis]
    ) -> list[Hypothesis]:
        """Correct another model's `hypotheses` where the audio is noise, or is a yes, no or digit that it missed."""
        checks = self._decode_without_context(requests, is_check=True)
        checks = {row: _collapse_repeated_word(check) for row, check in checks.items()}
        results = [_select_hypothesis(requests[row], hypotheses[row], check) for row, check in checks.items()]
        thresholds = {
            row: _choose_answer_threshold(requests[row], hypotheses[row], check, results[row])
            for row, check in checks.items()
        }
        answers = self._decode_answers(Prompt(1, STRONG_ANSWER_CONTEXT), thresholds)
        # Neither model has found a credible word in these rows, and the other context makes different errors.
        thresholds = {
            row: threshold
            for row, threshold in thresholds.items()
            if threshold == PLAUSIBLE_ANSWER_LOG_PROBABILITY
            and hypotheses[row].confidence is Confidence.LOW
            and row not in answers
        }
        answers |= self._decode_answers(Prompt(2, WEAK_ANSWER_CONTEXT), thresholds)
        for row, answer in answers.items():
            results[row] = replace(results[row], text=answer, is_finished=True)
        return results

    def _decode_answers(self, prompt: Prompt, thresholds: Mapping[int, float]) -> dict[int, str]:
        """Return the yes, no or digit of each row in which its log probability exceeds the row's threshold."""
        answers = self._model.decode({row: prompt for row, threshold in thresholds.items() if threshold < math.inf})
        return {
            row: f"{answer.text.rstrip('.')}."
            for row, answer in answers.items()
            if is_short_answer(answer.text) and answer.log_probability > thresholds[row]
        }

    def _decode_without_context(
        self, requests: Sequence[RecognitionRequest], *, is_check: bool
    ) -> dict[int, Hypothesis]:
        self._model.encode(requests, is_check=is_check)
        return self._model.decode({row: Prompt(compute_token_limit(request)) for row, request in enumerate(requests)})


def compute_token_limit(request: RecognitionRequest) -> int:
    return min(MAX_TOKENS, BASE_TOKEN_LIMIT + int(TOKENS_PER_S * request.duration_s))


def _collapse_repeated_word(check: Hypothesis) -> Hypothesis:
    """In the short window of a check, Whisper can repeat a single word: "0. 0. 0."."""
    words = split_words(check.spoken_text)
    is_repeated = len(words) > 1 and len(set(words)) == 1 and check.duration_s <= MAX_ANSWER_DURATION_S
    return replace(check, text=f"{words[0].capitalize()}.", is_finished=True) if is_repeated else check


def _select_hypothesis(request: RecognitionRequest, hypothesis: Hypothesis, check: Hypothesis) -> Hypothesis:
    """Choose between another model's `hypothesis` and Whisper's `check` of the same audio."""
    words = split_words(hypothesis.spoken_text)
    check_words = split_words(check.spoken_text)
    if not check_words:
        # A clipped digit can resemble a noise, so it takes a higher caption probability to drop one.
        is_digit = contains_digit(hypothesis.text) and check.caption_probability < CERTAIN_CAPTION_PROBABILITY
        return check if check.may_be_noise and not is_digit else hypothesis
    if not words:
        is_credible = check.log_probability > MIN_UNSUPPORTED_LOG_PROBABILITY or len(check_words) == 1
        return check if is_credible else hypothesis
    if _matches_phrase(request, hypothesis):
        return hypothesis
    is_check_expected = is_short_answer(check.spoken_text) or _matches_phrase(request, check)
    if is_check_expected and _is_short_speech(request, hypothesis, check):
        is_missed_nine = words == ["no"] and contains_digit(check.text) and hypothesis.confidence is Confidence.LOW
        return check if is_missed_nine or _may_be_answer(request, hypothesis) else hypothesis
    # A model without a language input can decode a whole phrase in the wrong language.
    is_unrelated = len(words) > 1 and check.is_finished and not set(words) & set(check_words)
    is_replaceable = hypothesis.confidence is Confidence.LOW and not _is_expected(request, hypothesis)
    return check if is_unrelated and is_replaceable else hypothesis


def _is_short_speech(request: RecognitionRequest, hypothesis: Hypothesis, check: Hypothesis) -> bool:
    is_short = request.duration_s <= MAX_ANSWER_DURATION_S and len(split_words(hypothesis.spoken_text)) <= 2
    return is_short and not check.may_be_noise


def _choose_answer_threshold(
    request: RecognitionRequest, hypothesis: Hypothesis, check: Hypothesis, selected: Hypothesis
) -> float:
    """Return the log probability above which an answer decoded with STRONG_ANSWER_CONTEXT replaces `selected`."""
    if selected.language != "en" or not _is_short_speech(request, hypothesis, check):
        return math.inf
    words = split_words(hypothesis.spoken_text)
    models_agree = bool(words) and words == split_words(check.spoken_text)
    if _is_expected(request, selected):  # "No" can be a "nine", and "right" an "eight".
        is_hint = split_words(selected.spoken_text) in map(split_words, request.hints)
        is_doubtful = hypothesis.confidence is Confidence.LOW and not models_agree
        is_replaceable = is_doubtful and not (is_hint or contains_digit(selected.text))
        return CERTAIN_ANSWER_LOG_PROBABILITY if is_replaceable else math.inf
    if models_agree:
        return LIKELY_ANSWER_LOG_PROBABILITY if hypothesis.confidence is Confidence.LOW else math.inf
    is_confident = bool(words) and hypothesis.confidence is Confidence.HIGH
    return LIKELY_ANSWER_LOG_PROBABILITY if is_confident else PLAUSIBLE_ANSWER_LOG_PROBABILITY


def _may_be_answer(request: RecognitionRequest, hypothesis: Hypothesis) -> bool:
    """Return whether `hypothesis` could be a misrecognized English yes, no or digit."""
    return hypothesis.language == "en" and not _is_expected(request, hypothesis)


def _is_expected(request: RecognitionRequest, hypothesis: Hypothesis) -> bool:
    text = hypothesis.spoken_text
    return is_short_answer(text) or contains_digit(text) or _matches_phrase(request, hypothesis)


def _matches_phrase(request: RecognitionRequest, hypothesis: Hypothesis) -> bool:
    words = split_words(hypothesis.spoken_text)
    return bool(words) and words in map(split_words, (*COMMON_REPLIES, *request.hints))
