"""Locates in the audio each turn or other speech whose transcript has a card number."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from offhook.call.actions import SaveTurn
from offhook.gateway.recordings.audio import Span, convert_to_samples
from offhook.gateway.store.card_numbers import MASK, mask_card_numbers
from offhook.gateway.store.transcript_masker import MAX_TURN_SPAN, TranscriptMasker, Turn

MARGIN_SAMPLES = convert_to_samples(0.5)  # For the VAD's onset delay, and for the echo of a reply.


class _TurnAudio(NamedTuple):
    span: Span
    original_mask_count: int
    """The text can contain MASK as a list bullet."""


class CardSpanFinder:
    def __init__(self, saved_turns: Sequence[Turn], start: int) -> None:
        """`saved_turns` are from the sessions before offset `start`, and may have the first part of a number."""
        self._masker = TranscriptMasker(saved_turns)
        self._turns: dict[int, _TurnAudio] = {}
        self._speech_start = start
        self.transcript = ""
        """The latest transcript of the caller's speech in progress."""
        for index, turn in list(enumerate(saved_turns))[-MAX_TURN_SPAN:]:
            # A record has no end times, so the turn is assumed to last until the other party's next one.
            replies = (later for later in saved_turns[index:] if later["role"] != turn["role"])
            self._locate_turn(index, turn, next(map(_get_start, replies), start))

    def add_turn(self, action: SaveTurn, offset: int) -> list[Span]:
        """Return the spans to mute. A turn is saved for the last time when it ends, so `offset` is its end so far."""
        turn = msgspec.to_builtins(action.turn)
        self._locate_turn(action.index, turn, offset)
        return [
            self._turns[index].span
            for index, masked in self._masker.add_turn(action.index, turn).turns.items()
            if masked["text"].count(MASK) > self._turns[index].original_mask_count
        ]

    def start_speech(self, offset: int) -> None:
        self._speech_start = offset
        self.transcript = ""

    def end_speech(self, offset: int) -> list[Span]:
        """Return the spans to mute. Speech that the agent is not told of, as over a reply, is never saved as a turn."""
        has_card_number = mask_card_numbers(self.transcript) != self.transcript
        return [Span(self._speech_start - MARGIN_SAMPLES, offset + MARGIN_SAMPLES)] if has_card_number else []

    def _locate_turn(self, index: int, turn: Turn, end: int) -> None:
        span = Span(_get_start(turn) - MARGIN_SAMPLES, end + MARGIN_SAMPLES)
        self._turns[index] = _TurnAudio(span, turn.get("text", "").count(MASK))


def _get_start(turn: Turn) -> int:
    return convert_to_samples(turn["at_ms"] / 1000)
