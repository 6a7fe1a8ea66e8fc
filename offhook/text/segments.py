"""Builds text segments from normalized text: collapses spaces, and marks sentence ends and pauses."""

from dataclasses import replace

from offhook.synthesis import TextSegment
from offhook.text.alignment import Alignment
from offhook.text.characters import PAUSES, UNSPACED, decode_pause
from offhook.text.patterns import Regex
from offhook.text.sentences import SentenceSplitter

_PUNCTUATION = r"\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Term}…\"'—¿¡"
_GAP = rf" \n{PAUSES}"
_TOKEN = Regex(
    rf"(?P<words>(?:\.(?=\d)|[^{_GAP}{_PUNCTUATION}])(?:[^{_GAP}{_PUNCTUATION}]++|[,.'’]| (?=[\p{{L}}\d]))*+)"
    rf"|(?P<punctuation>[{_PUNCTUATION}])|(?P<space> +)|(?P<end>\n+)|(?P<pause>.)"
)
_ATTACHES_LEFT = Regex(r"[\p{Term}\p{Pe}]")
_IS_UNSPACED = Regex(f"[{UNSPACED}]")
MAX_OPENING_CHARS = 3


class SegmentBuilder:
    """Defers the space after a word, because stripped markup may have separated the word from its punctuation."""

    def __init__(self, language_code: str) -> None:
        self.set_language(language_code)
        self._unsplit: list[str] = []
        self._segments: list[TextSegment] = []
        self._previous = " "
        self._has_pending_space = False
        self._has_words = False
        self._opening = ""  # Leading punctuation, buffered until its word so that it is never synthesized alone.
        self.alignment = Alignment()

    def set_language(self, language_code: str) -> None:
        """Select the sentence splitter for `language_code`. Call only between sentences."""
        self._splitter = SentenceSplitter(language_code, whole_words=True)

    def push(self, text: str, *, last: bool) -> list[TextSegment]:
        for token in _TOKEN.finditer(text):
            match token.lastgroup:
                case "words":
                    self._add_words(token[0])
                case "punctuation":
                    self._add_punctuation(token[0])
                case "space":
                    self._add_space(token[0])
                case "end":
                    self._add_line_end(token[0])
                case _:
                    self._add_pause(token[0])
        if last:
            self._end_sentence()
        else:
            self._split_sentences(last=False)
        segments = self._segments
        self._segments = []
        return segments

    def _add_words(self, words: str) -> None:
        if prefix := " " * self._has_pending_space + self._opening:
            self._emit_text("", prefix)
        self._emit_text(words, words)
        self._has_words = True

    def _add_punctuation(self, mark: str) -> None:
        after_space = self._has_pending_space or self._previous == " "
        opens = mark in "¿¡“«「『" or (mark == '"' and after_space)
        if self._has_words and not opens:
            self._emit_text(mark, " " * (self._has_pending_space and not _ATTACHES_LEFT.match(mark)) + mark)
        else:
            self._emit_text(mark, "")
            self._opening = (self._opening + mark)[-MAX_OPENING_CHARS:]

    def _add_space(self, spaces: str) -> None:
        after_punctuation = self._has_words and _ATTACHES_LEFT.match(self._previous)
        self._emit_text(spaces, " " if after_punctuation else "")
        self._has_pending_space = self._previous not in " (["
        self._opening = ""

    def _add_line_end(self, marks: str) -> None:
        # A voice that joins sentences pauses after a heading or a list item only at a full stop.
        full_stop = "。" if _IS_UNSPACED.match(self._previous) else "."
        self._emit_text(marks, full_stop if self._has_words and self._previous.isalnum() else "")
        self._end_sentence()

    def _add_pause(self, mark: str) -> None:
        self._end_sentence()
        self._emit_text(mark, "")
        segment = self._segments.pop() if self._segments and not self._segments[-1].pause_s else TextSegment("")
        self._segments.append(replace(segment, pause_s=decode_pause(mark)))

    def _end_sentence(self) -> None:
        self._split_sentences(last=True)
        self._has_words = False
        self._opening = ""
        self._has_pending_space = self._previous != " " and not _IS_UNSPACED.match(self._previous)

    def _emit_text(self, input_text: str, output_text: str) -> None:
        self.alignment.add_span(input_text, output_text)
        if output_text:
            self._unsplit.append(output_text)
            self._previous = output_text[-1]
            self._has_pending_space = False
            self._opening = ""

    def _split_sentences(self, *, last: bool) -> None:
        if self._unsplit or (last and self._has_words):
            self._segments += self._splitter.push("".join(self._unsplit), last=last)
            self._unsplit.clear()
