"""Finds the digit sequences in a transcript, whether written as digits or as number words in any supported language."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from offhook.language_codes import CODES
from offhook.text.numerals import spell_number

MAX_GAP_CHARS = 60
_CJK = "\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(
    r"(?<![A-Za-z0-9])[A-Za-z0-9]*\d[A-Za-z]+\d[A-Za-z0-9]*"  # An identifier, such as a call SID, is one word.
    rf"|\d+|[{_CJK}]|[^\W\d_{_CJK}]+"
)
_SEPARATORS = re.compile(r"[\s\-\u2010-\u2015\u2212,.\u2026/;、。\uff0c]*")
_JOINERS = re.compile(r"[\s\-\u2010-\u2015]*")
_FILLERS = frozenset(
    [
        "ah",
        "and",
        "dash",
        "er",
        "erm",
        "hyphen",
        "is",
        "it",
        "s",
        "mm",
        "next",
        "ok",
        "okay",
        "space",
        "then",
        "uh",
        "uhm",
        "um",
    ]
)
_REPEAT_COUNTS = {"double": 2, "triple": 3, "treble": 3, "quadruple": 4}
_ZERO_COUNTS = {"hundred": 2, "thousand": 3}
_EXTRA_WORDS = {"oh": 0, "o": 0, "nought": 0, "zwo": 2, "meia": 6, "ноль": 0, "零": 0, "ゼロ": 0, "幺": 1, "공": 0}


class DigitGroup(NamedTuple):
    """A number that was written or spoken as one unit, such as "4111" or "forty-one"."""

    digits: str
    start: int
    end: int


class DigitRun(NamedTuple):
    """Groups with only punctuation and filler words between them."""

    groups: list[DigitGroup]

    @property
    def digits(self) -> str:
        return "".join(group.digits for group in self.groups)


class _Word(NamedTuple):
    text: str
    start: int
    end: int


def find_digit_runs(text: str) -> list[DigitRun]:
    runs: list[DigitRun] = []
    for group in _find_groups(text):
        if runs and _is_pause(text[runs[-1].groups[-1].end : group.start]):
            runs[-1].groups.append(group)
        else:
            runs.append(DigitRun([group]))
    return runs


def is_joined(text: str, left: DigitGroup, right: DigitGroup) -> bool:
    """Return whether only spaces and hyphens separate the two groups."""
    return bool(_JOINERS.fullmatch(text, left.end, right.start))


def _is_pause(gap: str) -> bool:
    if len(gap) > MAX_GAP_CHARS:
        return False
    if _SEPARATORS.fullmatch(gap):
        return True
    remainder = _WORD.sub(lambda match: "" if match[0].lower() in _FILLERS else match[0], gap)
    return bool(_SEPARATORS.fullmatch(re.sub("['\u2019]", "", remainder)))


def _find_groups(text: str) -> list[DigitGroup]:
    words = [_Word(_normalize_word(match[0]), *match.span()) for match in _WORD.finditer(text)]
    return _apply_multipliers(text, _apply_repeats(text, _read_numbers(text, words)))


def _read_numbers(text: str, words: Sequence[_Word]) -> Iterator[DigitGroup]:
    """Yield each number. A word that modifies its neighbour, such as "double", is yielded in place of digits."""
    table = _build_number_table()
    # "Um" is Portuguese for one, and a hesitation among English numbers or digits.
    is_um_filler = any(word.text.isdecimal() or word.text in table.english_words for word in words)
    index = 0
    while index < len(words):
        word = words[index]
        length = 1
        if word.text.isdecimal() or word.text in _REPEAT_COUNTS or word.text in _ZERO_COUNTS:
            yield DigitGroup(word.text, word.start, word.end)
        elif not (word.text == "um" and is_um_filler):
            for phrase, digits in table.phrases_by_first_word.get(word.text, ()):
                candidate = words[index : index + len(phrase)]
                if tuple(part.text for part in candidate) == phrase and all(
                    _JOINERS.fullmatch(text, left.end, right.start) for left, right in pairwise(candidate)
                ):
                    yield DigitGroup(digits, word.start, candidate[-1].end)
                    length = len(phrase)
                    break
        index += length


def _apply_repeats(text: str, groups: Iterable[DigitGroup]) -> list[DigitGroup]:
    """Read "double four" as 44."""
    result: list[DigitGroup] = []
    for group in groups:
        if result and (count := _REPEAT_COUNTS.get(result[-1].digits)) and is_joined(text, result[-1], group):
            group = DigitGroup(group.digits[0] * count + group.digits[1:], result.pop().start, group.end)
        result.append(group)
    return result


def _apply_multipliers(text: str, groups: list[DigitGroup]) -> list[DigitGroup]:
    """Read "forty-two hundred" as 4200, and "four thousand one hundred and eleven" as 4111."""
    for word, zero_count in _ZERO_COUNTS.items():
        if all(group.digits != word for group in groups):
            continue
        result: list[DigitGroup] = []
        has_open_zeros = False
        for group in groups:
            previous = result[-1] if result and result[-1].digits.isdecimal() else None
            gap = text[previous.end : group.start].strip(" -").lower() if previous else None
            is_remainder = has_open_zeros and gap in ("", "and") and len(group.digits) <= zero_count
            has_open_zeros = group.digits == word and gap == ""
            if previous and has_open_zeros:
                result[-1] = DigitGroup(previous.digits + "0" * zero_count, previous.start, group.end)
            elif previous and is_remainder and group.digits.isdecimal() and not group.digits.startswith("0"):
                result[-1] = DigitGroup(previous.digits[: -len(group.digits)] + group.digits, previous.start, group.end)
            else:
                result.append(group)
        groups = result
    return [group for group in groups if group.digits.isdecimal()]


class _NumberTable(NamedTuple):
    phrases_by_first_word: dict[str, list[tuple[tuple[str, ...], str]]]
    """The words and digits of each number from 0 to 99, longest phrase first."""
    english_words: frozenset[str]


@cache
def _build_number_table() -> _NumberTable:
    spellings = {spell_number(number, code): number for code in CODES.values() for number in range(100)}
    phrases = {_split_phrase(spelling): str(number) for spelling, number in (spellings | _EXTRA_WORDS).items()}
    phrases_by_first_word: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    for phrase in sorted(phrases, key=len, reverse=True):
        phrases_by_first_word.setdefault(phrase[0], []).append((phrase, phrases[phrase]))
    english_words = frozenset(_split_phrase(spell_number(number, "en"))[0] for number in range(1, 100))
    return _NumberTable(phrases_by_first_word, english_words)


def _split_phrase(spelling: str) -> tuple[str, ...]:
    return tuple(map(_normalize_word, _WORD.findall(spelling.replace("\xad", ""))))


def _normalize_word(word: str) -> str:
    """Fold case, accents and digit forms, which recognizers do not write consistently."""
    if word.isascii():
        return word.lower()
    if word.isdecimal():
        return "".join(str(unicodedata.decimal(digit)) for digit in word)
    return "".join(char for char in unicodedata.normalize("NFD", word.casefold()) if not unicodedata.combining(char))
