"""Masks card numbers in one call's turns, including a number that is spoken or read back over several turns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

from offhook.gateway.store.card_numbers import (
    MAX_DIGITS,
    find_card_spans,
    find_cards,
    mask_groups,
    remove_phones_and_prices,
)
from offhook.gateway.store.spoken_digits import DigitGroup, DigitRun, find_digit_runs

MAX_TURN_GAP = 6  # Between two parts of one number.
MAX_TURN_SPAN = 40
MIN_PART_DIGITS = 3
MIN_FRAGMENT_DIGITS = 4
NEAR_MATCH_DIGITS = 8  # A number with one misrecognized digit still has this many consecutive correct ones.

Turn = dict[str, Any]


class MaskUpdate(NamedTuple):
    turns: dict[int, Turn]
    """By index: the added turn, and each earlier turn whose mask has changed."""
    masks_saved_digits: bool
    """Whether an earlier update returned digits that are now masked."""


@dataclass
class _Entry:
    """A turn that contains digits."""

    turn: Turn
    runs: list[DigitRun]
    masked_offsets: set[int] = field(default_factory=set)


class _LocatedGroup(NamedTuple):
    turn_index: int
    group: DigitGroup


class TranscriptMasker:
    def __init__(self, saved_turns: Sequence[Turn] = ()) -> None:
        """`saved_turns` are from the call's earlier sessions, and may end with the first part of a number."""
        self._entries: dict[int, _Entry] = {}
        self._card_numbers: set[str] = set()
        for index, turn in list(enumerate(saved_turns))[-MAX_TURN_SPAN:]:
            if runs := find_digit_runs(turn.get("text", "")):
                self._entries[index] = _Entry(turn, runs)

    def add_turn(self, index: int, turn: Turn) -> MaskUpdate:
        """Add or replace the turn at `index`."""
        previous = self._entries.pop(index, None)
        if previous and previous.turn["text"] == turn["text"]:
            self._entries[index] = replace(previous, turn=turn)
            return MaskUpdate({index: _mask_turn(self._entries[index])}, masks_saved_digits=False)
        if not (runs := find_digit_runs(turn["text"])):
            return MaskUpdate({index: turn}, masks_saved_digits=False)
        self._entries[index] = _Entry(turn, runs, previous.masked_offsets if previous else set())
        card_count = len(self._card_numbers)
        cards = [[_LocatedGroup(index, group) for group in card] for card in find_cards(turn["text"], runs)]
        cards += self._find_split_cards(index)
        self._card_numbers |= {"".join(part.group.digits for part in card) for card in cards}
        parts = [part for card in cards for part in card]
        parts += self._find_fragments(self._entries if len(self._card_numbers) > card_count else [index])
        new_parts = [part for part in parts if part.group.start not in self._entries[part.turn_index].masked_offsets]
        for part in new_parts:
            self._entries[part.turn_index].masked_offsets.add(part.group.start)
        changed_indexes = {index} | {part.turn_index for part in new_parts}
        return MaskUpdate(
            {changed: _mask_turn(self._entries[changed]) for changed in changed_indexes},
            masks_saved_digits=len(changed_indexes) > 1 or bool(previous and new_parts),
        )

    def _find_split_cards(self, index: int) -> Iterator[list[_LocatedGroup]]:
        """Yield the card numbers that consecutive runs of one speaker form, near the turn at `index`."""
        earlier_runs = self._collect_runs(index, range(index - 1, index - MAX_TURN_SPAN, -1))
        later_runs = self._collect_runs(index, range(index + 1, index + MAX_TURN_SPAN))
        located_runs = [*earlier_runs[-2 * MAX_DIGITS :], *self._locate_runs(index), *later_runs[: 2 * MAX_DIGITS]]
        # The second list omits numbers such as the one in "the next four are", which are not part of the card.
        long_runs = [run for run in located_runs if sum(len(part.group.digits) for part in run) >= MIN_PART_DIGITS]
        for runs in (located_runs, long_runs):
            parts = [part for run in runs for part in run]
            starts = accumulate(map(len, runs[:-1]), initial=0)
            yield from (parts[span] for span in find_card_spans([part.group for part in parts], starts))

    def _collect_runs(self, index: int, candidate_indexes: range) -> list[list[_LocatedGroup]]:
        """Return, in spoken order, the same speaker's runs from `index` outwards until a gap of MAX_TURN_GAP."""
        role = self._entries[index].turn["role"]
        runs: list[list[_LocatedGroup]] = []
        for candidate in candidate_indexes:
            if abs(candidate - index) > MAX_TURN_GAP or len(runs) >= 2 * MAX_DIGITS:
                break
            if (entry := self._entries.get(candidate)) and entry.turn["role"] == role:
                runs += self._locate_runs(index := candidate)
        return sorted(runs, key=lambda run: run[0].turn_index)

    def _locate_runs(self, index: int) -> list[list[_LocatedGroup]]:
        entry = self._entries[index]
        runs = remove_phones_and_prices(entry.turn["text"], entry.runs)
        return [[_LocatedGroup(index, group) for group in run.groups] for run in runs]

    def _find_fragments(self, indexes: Iterable[int]) -> Iterator[_LocatedGroup]:
        """Yield the groups of each run that repeats part of a known card number, other than its last four digits."""
        for index in indexes:
            for run in self._entries[index].runs:
                if any(_is_fragment(run.digits, card_number) for card_number in self._card_numbers):
                    yield from (_LocatedGroup(index, group) for group in run.groups)


def _is_fragment(digits: str, card_number: str) -> bool:
    if len(digits) < NEAR_MATCH_DIGITS:
        return len(digits) >= MIN_FRAGMENT_DIGITS and digits in card_number and digits != card_number[-4:]
    offsets = range(len(card_number) - NEAR_MATCH_DIGITS + 1)
    return any(card_number[offset : offset + NEAR_MATCH_DIGITS] in digits for offset in offsets)


def _mask_turn(entry: _Entry) -> Turn:
    """`heard` is a prefix of `text`, so the same offsets apply to both."""
    turn = dict(entry.turn)
    for name in ("text", "heard"):
        if entry.masked_offsets and (text := turn.get(name)):
            groups = (group for run in find_digit_runs(text) for group in run.groups)
            turn[name] = mask_groups(text, (group for group in groups if group.start in entry.masked_offsets))
    return turn
