"""Paces the normalization of text that is still arriving, and flushes it when its writer stalls."""

import math
from collections import deque
from typing import NamedTuple

from offhook.synthesis import TextSegment, VoiceChange
from offhook.text.normalizer import TextNormalizer
from offhook.text.sentences import WINDOW_CHARS

# Calls share the event loop, so a long text is normalized in steps. One step is longer than the engine's first segment.
STEP_CHARS = 2 * WINDOW_CHARS
STEP_INTERVAL_S = 0.01
VOICE_CHANGE_CHARS = 25  # What a voice change counts as, which bounds their number in a step.


class TextBatch(NamedTuple):
    """The arguments of one write to a SynthesisStream."""

    segments: list[TextSegment]
    last: bool = False
    flush: bool = False
    """Whether to flush the stream after the write."""


class _Text(NamedTuple):
    text: str
    last: bool = False
    flush: bool = False

    @property
    def ends_batch(self) -> bool:
        return self.last or self.flush


class TextPacer:
    """Queues text, voice changes and flushes in order. Call `pop_batch` after each of them, and at `next_timer_at`."""

    def __init__(self, normalizer: TextNormalizer) -> None:
        self._normalizer = normalizer
        self._items: deque[_Text | VoiceChange] = deque()
        self._next_step_at = -math.inf
        self._flush_at = math.inf

    @property
    def next_timer_at(self) -> float:
        """Infinite once all of the text has been returned."""
        return self._next_step_at if self._items else self._flush_at

    @property
    def has_backlog(self) -> bool:
        return bool(self._items)

    def write(self, text: str, *, last: bool) -> None:
        self._append_text(_Text(text, last=last))

    def flush(self) -> None:
        self._append_text(_Text("", flush=True))

    def change_voice(self, change: VoiceChange) -> None:
        """Apply `change` to the text that is written after this call."""
        self._items.append(change)

    def override_voice(self, change: VoiceChange) -> None:
        """Merge `change` into every queued voice change, so that none of them reverts it."""
        self._items = deque(item if isinstance(item, _Text) else item | change for item in self._items)

    def pop_batch(self, now: float) -> TextBatch | None:
        """Normalize up to STEP_CHARS characters. Return None if nothing is due at `now`."""
        if now < self.next_timer_at:
            return None
        if not self._items:
            self.flush()  # Synthesizes a stalled writer's text, which also frees its slot in the engine.
        segments: list[TextSegment] = []
        piece = _Text("")
        budget = STEP_CHARS
        while self._items and budget > 0 and not piece.ends_batch:
            item = self._pop_item(budget)
            if isinstance(item, _Text):
                piece = item
                segments += self._normalizer.push(piece.text, last=piece.ends_batch)
                self._schedule_flush(piece, now)
                budget -= len(piece.text)
            else:
                segments += self._normalizer.change_voice(item)
                budget -= VOICE_CHANGE_CHARS
        self._next_step_at = now + STEP_INTERVAL_S if self._items and budget <= 0 else -math.inf
        return TextBatch(segments, piece.last, piece.flush)

    def _append_text(self, item: _Text) -> None:
        if self._items and isinstance(previous := self._items[-1], _Text) and not previous.ends_batch:
            self._items[-1] = item._replace(text=previous.text + item.text)
        else:
            self._items.append(item)

    def _pop_item(self, max_chars: int) -> _Text | VoiceChange:
        item = self._items.popleft()
        if isinstance(item, _Text) and len(item.text) > max_chars:
            self._items.appendleft(item._replace(text=item.text[max_chars:]))
            return _Text(item.text[:max_chars])
        return item

    def _schedule_flush(self, piece: _Text, now: float) -> None:
        if piece.ends_batch:
            self._flush_at = math.inf
        elif piece.text.strip():
            self._flush_at = now + self._normalizer.flush_timeout_s
        elif self._flush_at < math.inf:  # Whitespace can end a sentence, but must not postpone the flush.
            self._flush_at = min(self._flush_at, now + self._normalizer.flush_timeout_s)
