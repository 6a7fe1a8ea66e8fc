"""A recognizer's raw output, and the rules that extract the caller's words from it."""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

# Whisper was trained on subtitles, so it writes captions for non-speech: [laughter], (coughs), *barking*, ♪.
CAPTION_MARKS = ("[", "(", "*", "♪", "（")
_CAPTION = re.compile(r"\[[^]]*]?|[(（](?!\d)[^)）]*[)）]?|(?<!\S)\*(?=[^\W\d])[^*]*\*?|♪[^♪]*♪?")
_REPETITION_LOOP = re.compile(r"(.{1,60}?)\1{3,}.{0,60}$")
DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_DIGIT_WORDS = {*map(str.casefold, DIGITS), *"0123456789"}
# Speech seldom has a caption probability above 0.05, and non-speech seldom below 0.15. In between, confidence decides.
CAPTION_THRESHOLD = 0.13
GARBLED_CAPTION_THRESHOLD = 0.07
CONFIDENT_LOG_PROBABILITY = -0.7
GARBLED_LOG_PROBABILITY = -1.3
MAX_WORDS_PER_S = 10
PADDING_S = 0.5  # The silence that a recording includes around its speech.


class Confidence(Enum):
    UNKNOWN = auto()
    """The model's scores do not predict its errors. That is so for Whisper on single words."""
    LOW = auto()
    HIGH = auto()


@dataclass(frozen=True)
class Hypothesis:
    text: str
    log_probability: float
    """The mean over its tokens."""
    caption_probability: float = 0
    """The probability that the transcript starts with a caption of a non-speech sound."""
    is_finished: bool = True
    """False if the model reached its token limit, which indicates a repetition loop."""
    duration_s: float = math.inf
    language: str | None = None
    confidence: Confidence = Confidence.UNKNOWN

    @property
    def may_be_noise(self) -> bool:
        is_garbled = self.log_probability < GARBLED_LOG_PROBABILITY
        is_garbled |= len(self.text.split()) > max(1, MAX_WORDS_PER_S * (self.duration_s - PADDING_S))
        return self.caption_probability > (GARBLED_CAPTION_THRESHOLD if is_garbled else CAPTION_THRESHOLD)

    @property
    def spoken_text(self) -> str:
        """Whisper has low confidence in any single word, so low confidence only rejects what may be noise."""
        text = strip_captions(self.text if self.is_finished else _REPETITION_LOOP.sub(r"\1", self.text))
        if not self.may_be_noise or is_short_answer(text):
            return text
        has_caption = self.text.startswith(CAPTION_MARKS)  # The caption accounts for the noise, so the rest is speech.
        is_credible = has_caption or self.log_probability > CONFIDENT_LOG_PROBABILITY
        return text if self.is_finished and is_credible else ""


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without case or surrounding punctuation."""
    return re.findall(r"\w+(?:['’]\w+)*", text.casefold())


def is_short_answer(text: str) -> bool:
    """Return whether `text` is a single yes, no or digit."""
    return " ".join(split_words(text)) in {"yes", "no", *_DIGIT_WORDS}


def contains_digit(text: str) -> bool:
    return any(word in _DIGIT_WORDS or word.isdecimal() for word in split_words(text))


def strip_captions(text: str) -> str:
    """Remove captions of non-speech sounds, and a subtitle's leading speaker mark."""
    text = " ".join(_CAPTION.sub(" ", text).split())
    return re.sub(r"^(-(?!\d)|>>)\s*", "", text) if any(map(str.isalnum, text)) else ""
