"""Detects and masks payment card numbers: an issuer's prefix and length, with a valid Luhn check digit."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec

from offhook.gateway.store.spoken_digits import DigitGroup, DigitRun, find_digit_runs, is_joined

MASK = "•"
MIN_DIGITS = 13
MAX_DIGITS = 19
_ISSUER_FORMATS = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})"  # Visa
    r"|(?:5[1-5]|2[2-7]|8[12])\d{14}|9792\d{12}"  # Mastercard, Mir, RuPay, Troy
    r"|3[47]\d{13}"  # American Express
    r"|3[0689]\d{12}(?:\d\d)?"  # Diners Club
    r"|(?:35|5[0678]|6\d)\d{14,17}"  # JCB, Maestro, Discover, UnionPay
)
_DOUBLED_DIGIT_SUMS = str.maketrans("0123456789", "0246813579")
_PHONE_OR_PRICE = re.compile(r"\+\d(?:[ ().-]{0,2}\d){6,14}|(?<![\d-])\d{3}\)?[ .-]\d{3}[ .-]\d{4}(?!-?\d)|[$€£¥]\d+")


def mask_card_numbers(text: str) -> str:
    """Replace each digit of each card number with MASK. A JSON object, array or string stays valid JSON."""
    try:
        document = msgspec.json.decode(text, type=dict[str, Any] | list[Any] | str)
        masked_document = _mask_json_value(document)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _mask_plain_text(text)
    return text if masked_document == document else msgspec.json.encode(masked_document).decode()


def is_card_number(digits: str) -> bool:
    if not _ISSUER_FORMATS.fullmatch(digits):
        return False
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED_DIGIT_SUMS))) % 10 == 0


def find_cards(text: str, runs: Sequence[DigitRun]) -> Iterator[Sequence[DigitGroup]]:
    """Yield the groups of each card number in `runs`. An expiry date or a false start may share its run."""
    for run in runs:
        if is_card_number(run.digits) and not text.endswith("+", 0, run.groups[0].start):
            yield run.groups
    for groups in (run.groups for run in remove_phones_and_prices(text, runs)):
        # Trying every offset of a long reference would often find a valid check digit by chance.
        starts = (
            index
            for index, group in enumerate(groups)
            if index <= 1 or len(group.digits) >= 4 or not is_joined(text, groups[index - 1], group)
        )
        yield from (groups[span] for span in find_card_spans(groups, starts))


def find_card_spans(groups: Sequence[DigitGroup], starts: Iterable[int]) -> Iterator[slice]:
    """Yield each slice of `groups` that begins at an index in `starts` and whose digits form a card number."""
    digits = "".join(group.digits for group in groups)
    if len(digits) < MIN_DIGITS:
        return
    offsets = list(accumulate((len(group.digits) for group in groups), initial=0))
    for start in starts:
        first_end = bisect_left(offsets, offsets[start] + MIN_DIGITS)
        for end in range(first_end, bisect_right(offsets, offsets[start] + MAX_DIGITS)):
            if is_card_number(digits[offsets[start] : offsets[end]]):
                yield slice(start, end)


def remove_phones_and_prices(text: str, runs: Sequence[DigitRun]) -> list[DigitRun]:
    offsets = {offset for match in _PHONE_OR_PRICE.finditer(text) for offset in range(*match.span())}
    remaining = (DigitRun([group for group in run.groups if group.start not in offsets]) for run in runs)
    return [run for run in remaining if run.groups]


def mask_groups(text: str, groups: Iterable[DigitGroup]) -> str:
    parts = []
    offset = 0
    for group in sorted(set(groups), key=lambda group: group.start):
        parts += [text[offset : group.start], MASK * len(group.digits)]
        offset = group.end
    return "".join(parts) + text[offset:]


def _mask_plain_text(text: str) -> str:
    return mask_groups(text, (group for card in find_cards(text, find_digit_runs(text)) for group in card))


def _mask_json_value(value: Any) -> Any:
    match value:
        case dict():
            return {_mask_plain_text(name): _mask_json_value(member) for name, member in value.items()}
        case list():
            return [_mask_json_value(item) for item in value]
        case str():
            return _mask_plain_text(value)
        case int() if is_card_number(str(value)):
            return MASK * len(str(value))
    return value
