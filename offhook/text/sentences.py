"""Finds sentence boundaries in streamed text."""

import re
from collections.abc import Iterator

import sentencex

from offhook.synthesis import TextSegment

WINDOW_CHARS = 250  # The most text processed without yielding to other calls. sentencex is also quadratic on Chinese.
CONTEXT_CHARS = 200
MAX_WORD_CHARS = 200
_WHOLE_WORDS = re.compile(r".*[\s\u3000-\u9fff\uff00-\uffef]", re.DOTALL)
_LOWERCASE_SENTENCE_START = re.compile(r"(?<=[^\W\d]{2}[.!?] )[a-zа-яß-ÿ]")
_LETTER = re.compile(r"[^\W_]")


class SentenceSplitter:
    """Emits each word once it is complete. The segments concatenate to the input.

    A sentence end is detected only at the next word, so the segment that marks it may be empty.
    """

    def __init__(self, language_code: str = "en", *, whole_words: bool = False) -> None:
        """`whole_words` guarantees that no push ends inside a word, so nothing is buffered."""
        self._language_code = language_code
        self._whole_words = whole_words
        self._context = ""  # The most recently emitted text of the current sentence.
        self._buffer = ""

    def push(self, text: str, *, last: bool = False) -> list[TextSegment]:
        """Return the complete words of `text`. With `last`, also flush the buffer and end the sentence."""
        segments = []
        for window, is_last in split_windows(text, last=last):
            self._buffer += window
            segments += self._emit_segments(last=is_last)
        return segments

    def _emit_segments(self, *, last: bool) -> list[TextSegment]:
        complete_length = len(self._buffer) if last or self._whole_words else _count_complete_chars(self._buffer)
        text = self._context + self._buffer[:complete_length]
        self._buffer = self._buffer[complete_length:]
        segments = []
        position = len(self._context)
        sentence_start = 0
        for start, first_letter in _find_sentence_starts(text, self._language_code)[1:]:
            if first_letter >= position:
                sentence_start = max(start, position)
                segments.append(TextSegment(text[position:sentence_start]))
                position = sentence_start
        if text[position:] or (last and text):
            segments.append(TextSegment(text[position:], ends_sentence=last))
        self._context = "" if last else text[sentence_start:][-CONTEXT_CHARS:]
        return segments


def split_sentences(text: str) -> list[TextSegment]:
    return SentenceSplitter().push(text, last=True)


def split_windows(text: str, *, last: bool) -> Iterator[tuple[str, bool]]:
    """Yield `(window, is_last)` pairs of at most `WINDOW_CHARS` characters. Empty `text` yields one pair."""
    for start in range(0, len(text) or 1, WINDOW_CHARS):
        yield text[start : start + WINDOW_CHARS], last and start + WINDOW_CHARS >= len(text)


def _count_complete_chars(text: str) -> int:
    complete_length = match.end() if (match := _WHOLE_WORDS.match(text)) else 0
    return len(text) if len(text) - complete_length > MAX_WORD_CHARS else complete_length


def _find_sentence_starts(text: str, language_code: str) -> list[tuple[int, int]]:
    """Return each sentence's start and first-letter offsets. Isolated punctuation joins the adjacent sentence."""
    # A sentence that began with a number now begins in lowercase, which sentencex treats as a continuation.
    text = _LOWERCASE_SENTENCE_START.sub("X", text)
    return [
        (_include_opening_quote(text, sentence["start_index"]), sentence["start_index"] + letter.start())
        for sentence in sentencex.get_sentence_boundaries(language_code, text)
        if (letter := _LETTER.search(sentence["text"]))
    ]


def _include_opening_quote(text: str, start: int) -> int:
    """Move `start` before an opening quote, which sentencex assigns to the previous sentence until it is closed."""
    return start - text.endswith(' "', 0, start)
