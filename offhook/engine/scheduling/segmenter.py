"""Buffers a reply's text, and splits it into segments, each of which is one generation's input."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from offhook.synthesis import TextSegment, VoiceChange

MIN_SEGMENT_CHARS = 16  # Qwen3 hallucinates on tiny inputs, so a shorter sentence joins the next one.
MAX_SEGMENT_CHARS = 1000
_BREAK_PATTERNS = (re.compile(r".*(?:[,;:.!?—]\s+|[，、；：。])", re.DOTALL), re.compile(r".*\s", re.DOTALL))
_CLAUSE_PATTERN = re.compile(r"(?=\W*\w).*(?:[,;:]\s+|[，、；：])", re.DOTALL)


class TextSpan(NamedTuple):
    text: str
    ends_segment: bool


class TextSegmenter:
    """Offsets count characters from the start of the reply."""

    def __init__(self, *, supports_streaming_text: bool) -> None:
        self.consumed_chars = 0
        self._supports_streaming_text = supports_streaming_text
        self._pending = ""
        self._sentence_end_offsets: deque[int] = deque()
        self._directives: deque[tuple[int, TextSegment]] = deque()  # Pauses and voice changes, which end a segment.
        self._is_complete = False
        self._has_started = False
        self._flush_offset = 0  # Text before this offset does not wait for more text.
        self._segment_offset = 0

    @property
    def is_exhausted(self) -> bool:
        return self._is_complete and self.is_blank

    @property
    def is_blank(self) -> bool:
        return not self._pending or self._pending.isspace()

    def write(self, inputs: Sequence[TextSegment], *, last: bool) -> None:
        end_offset = self.consumed_chars + len(self._pending)
        for item in inputs:
            end_offset += len(item.text)
            if item.ends_sentence:
                self._sentence_end_offsets.append(end_offset)
            if item.pause_s or item.change:
                self._directives.append((end_offset, item))
        self._pending += "".join(item.text for item in inputs)
        self._is_complete = last
        if last:
            self.flush()

    def flush(self) -> None:
        self._flush_offset = self.consumed_chars + len(self._pending)

    def start_segment(self) -> None:
        self._consume_text(len(self._pending) - len(self._pending.lstrip()))
        self._segment_offset = self.consumed_chars

    def override_changes(self, change: VoiceChange) -> None:
        self._directives = deque((offset, item.merge_change(change)) for offset, item in self._directives)

    def pop_directives(self) -> tuple[float, VoiceChange]:
        """Between segments, return the seconds of silence and the voice change that are due."""
        pause_s = 0.0
        change = VoiceChange()
        while self._directives and not self._pending[: self._directives[0][0] - self.consumed_chars].strip():
            offset, item = self._directives.popleft()
            self._consume_text(offset - self.consumed_chars)
            pause_s += item.pause_s
            change.update(item.change or {})
        return pause_s, change

    def pop_span(self, get_text_capacity: Callable[[str], int]) -> TextSpan | None:
        """Return the current segment's next text, or None to wait for more."""
        span = self._select_span(get_text_capacity(self._pending[:MAX_SEGMENT_CHARS]))
        self._has_started |= span is not None
        return span

    def _select_span(self, capacity: int) -> TextSpan | None:
        is_streaming = self._supports_streaming_text
        fed_chars = self.consumed_chars - self._segment_offset
        flushed_chars = self._flush_offset - self.consumed_chars
        if self._directives and (directive_index := self._directives[0][0] - self.consumed_chars) <= capacity:
            capacity = flushed_chars = directive_index
        all_fits = capacity >= len(self._pending)
        ends = list(takewhile(capacity.__ge__, (end - self.consumed_chars for end in self._sentence_end_offsets)))
        flush_end = [flushed_chars] if -fed_chars < flushed_chars <= capacity else []
        min_chars = MIN_SEGMENT_CHARS if is_streaming else 1
        if splits := sorted([end for end in ends if fed_chars + end >= min_chars] + flush_end):
            if not all_fits:  # If possible, leave at least `min_chars` for the next segment.
                splits = [split for split in splits if len(self._pending) - split >= min_chars] or splits
            return TextSpan(self._consume_text(splits[-1] if is_streaming else splits[0]), ends_segment=True)
        if not all_fits:
            return TextSpan(self._consume_text(self._find_break(capacity, may_be_empty=fed_chars > 0)), True)
        # The first clause is a segment of its own, because the listener is waiting for the first audio.
        if not (is_streaming or self._has_started) and (clause := _CLAUSE_PATTERN.match(self._pending)):
            return TextSpan(self._consume_text(clause.end()), ends_segment=True)
        is_mid_sentence = not self.is_blank and capacity not in ends
        if is_streaming and is_mid_sentence:
            return TextSpan(self._consume_text(capacity), ends_segment=False)
        return None

    def _find_break(self, capacity: int, *, may_be_empty: bool) -> int:
        """Return where to split a sentence longer than `capacity`: after a clause, else a word, else anywhere."""
        for pattern in _BREAK_PATTERNS:
            if (match := pattern.match(self._pending, 0, capacity)) and match.end() > capacity // 3:
                return match.end()
        return 0 if may_be_empty else capacity

    def _consume_text(self, char_count: int) -> str:
        text = self._pending[:char_count]
        self._pending = self._pending[char_count:]
        self.consumed_chars += char_count
        while self._sentence_end_offsets and self._sentence_end_offsets[0] < self.consumed_chars:
            self._sentence_end_offsets.popleft()
        return text
