"""Converts written text to spoken form incrementally."""

from offhook.synthesis import TextSegment, VoiceChange
from offhook.text.alignment import SourceText
from offhook.text.languages import get_language_rules
from offhook.text.lexicon import Lexicon
from offhook.text.patterns import Regex
from offhook.text.rewriter import LOOKBEHIND_CHARS, Rewriter
from offhook.text.segments import SegmentBuilder

SENTENCE_FLUSH_TIMEOUT_S = 0.4
FRAGMENT_FLUSH_TIMEOUT_S = 2.0
# The period in "$4.", "9 a." or "Dr." may be followed by the rest of a price, time or name.
_AMBIGUOUS_PERIOD = r"(?:\d|(?<![\w'’.])\p{L}|www)\.\Z|\b(?:Mrs?|Ms|Dr|Prof|St|Mt|vs|e\.g|i\.e)\. *\Z"
_SENTENCE_ENDING = Regex(
    rf"(?r)[\p{{Sentence_Terminal}}…\n](?:[^\p{{L}}\p{{N}}<$€£¥]|<[^<>]*>)*\Z(?<!{_AMBIGUOUS_PERIOD})"
)


class TextNormalizer:
    """Normalizes one reply: strips markup, applies the lexicon, then verbalizes values."""

    def __init__(self, language: str | None, lexicon: Lexicon) -> None:
        rules = get_language_rules(language)
        self._rules = rules
        self._stages = [Rewriter(rules.markup), Rewriter(lexicon), Rewriter(rules.verbalizer)]
        self._segment_builder = SegmentBuilder(rules.code)
        self._source = SourceText()
        self._tail = ""
        self._pending_change = VoiceChange()  # Applied at the end of the sentence in which it was requested.
        self._input_length = self._output_length = self._change_offset = 0

    def push(self, text: str, *, last: bool = False) -> list[TextSegment]:
        """Return the segments that later text cannot change.

        With `last`, flush all buffered text and end the sentence. More text may still be pushed.
        """
        self._source.append(text)
        self._input_length += len(text)
        self._tail = (self._tail + text)[-LOOKBEHIND_CHARS:]
        for stage in self._stages:
            text = stage.push(text, last=last)
        segments = self._segment_builder.push(text, last=last)
        return self._insert_pending_change(segments, last=last)

    def change_voice(self, change: VoiceChange) -> list[TextSegment]:
        """Apply `change` from the next sentence. A language change ends the current sentence immediately."""
        rules = get_language_rules(change["language"]) if "language" in change else self._rules
        is_mid_sentence = self._tail.strip() and not _SENTENCE_ENDING.search(self._tail)
        if not change or (is_mid_sentence and rules is self._rules):
            self._pending_change.update(change)
            self._change_offset = self._input_length - (len(self._tail) - len(self._tail.rstrip()))
            return []
        segments = [*self.push("", last=True), TextSegment("", change=change)]
        self._rules = rules
        self._tail = ""
        self._stages[0].grammar = rules.markup
        self._stages[-1].grammar = rules.verbalizer
        self._segment_builder.set_language(rules.code)
        return segments

    def get_source_offset(self, output_offset: int) -> int:
        """Return the length of source text, in whole words, that the first `output_offset` characters cover."""
        offset = self._segment_builder.alignment.get_input_offset(max(output_offset, 0))
        for stage in reversed(self._stages):
            offset = stage.alignment.get_input_offset(offset)
        return self._source.find_word_boundary(offset)

    @property
    def flush_timeout_s(self) -> float:
        """The time to wait for more text before calling `push` with `last`."""
        return SENTENCE_FLUSH_TIMEOUT_S if _SENTENCE_ENDING.search(self._tail) else FRAGMENT_FLUSH_TIMEOUT_S

    def _insert_pending_change(self, segments: list[TextSegment], *, last: bool) -> list[TextSegment]:
        output = []
        for segment in segments:
            output.append(segment)
            self._output_length += len(segment.text)
            if (
                self._pending_change
                and segment.ends_sentence
                and self.get_source_offset(self._output_length) >= self._change_offset
            ):
                output.append(self._pop_change())
        return [*output, self._pop_change()] if last and self._pending_change else output

    def _pop_change(self) -> TextSegment:
        change = self._pending_change
        self._pending_change = VoiceChange()
        return TextSegment("", change=change)


def normalize_text(text: str, language: str | None, lexicon: Lexicon) -> list[TextSegment]:
    return TextNormalizer(language, lexicon).push(text, last=True)
