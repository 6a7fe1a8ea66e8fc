"""Maps an offset in rewritten text to an offset in the source text."""

from bisect import bisect_right

from offhook.text.characters import UNSPACED
from offhook.text.patterns import Regex

# The last word is rescanned as it grows, so the word length is bounded.
_WORD = Regex(rf"\s{{1,200}}|(?:</?[a-z][^<>]{{0,200}}>|[^\s{UNSPACED}]){{1,200}}|.")


class Alignment:
    """The spans that one stage copied or replaced."""

    def __init__(self) -> None:
        self._input_ends = [0]
        self._output_ends = [0]
        self._is_copied = [False]

    def add_span(self, input_text: str, output_text: str) -> None:
        is_copied = input_text == output_text
        if not (is_copied and self._is_copied[-1]):
            self._input_ends.append(self._input_ends[-1])
            self._output_ends.append(self._output_ends[-1])
            self._is_copied.append(is_copied)
        self._input_ends[-1] += len(input_text)
        self._output_ends[-1] += len(output_text)

    def get_input_offset(self, output_offset: int) -> int:
        """Map `output_offset` to the input. A replaced span counts only once its whole replacement is covered."""
        span_index = bisect_right(self._output_ends, output_offset) - 1
        is_in_copied_span = span_index + 1 < len(self._is_copied) and self._is_copied[span_index + 1]
        return self._input_ends[span_index] + (
            output_offset - self._output_ends[span_index] if is_in_copied_span else 0
        )


class SourceText:
    """The word boundaries of the source text. A tag is part of the adjacent word."""

    def __init__(self) -> None:
        self._boundaries = [0]
        self._unscanned: list[str] = []

    def append(self, text: str) -> None:
        self._unscanned.append(text)

    def find_word_boundary(self, offset: int) -> int:
        start = self._boundaries[-1]
        text = "".join(self._unscanned)
        if offset >= start + len(text):
            return start + len(text)
        self._boundaries += [start + word.end() for word in _WORD.finditer(text)][:-1]  # The last word may still grow.
        self._unscanned = [text[self._boundaries[-1] - start :]]
        return self._boundaries[bisect_right(self._boundaries, offset) - 1]
