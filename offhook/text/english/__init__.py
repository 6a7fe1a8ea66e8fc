"""Rules for American English. The first matching rule applies, so the more specific rules come first."""

import re

from offhook.text.english.abbreviations import ABBREVIATIONS, LOWERCASE_ABBREVIATIONS, PERIODS, SYMBOLS
from offhook.text.english.codes import CODES, LABELLED, PHONE_NUMBERS
from offhook.text.english.dates import DATES, TIMES, spell_date
from offhook.text.english.hyphens import HYPHENS
from offhook.text.english.medicine import MEDICINE
from offhook.text.english.numbers import NUMBER, spell_characters, spell_digit_groups, spell_ordinal, spell_quantity
from offhook.text.english.quantities import MEASURES, MONEY, NUMBERS
from offhook.text.english.roman import ROMAN_NUMERALS
from offhook.text.english.states import STATES
from offhook.text.english.web import ADDRESSES
from offhook.text.numerals import is_quantity
from offhook.text.patterns import Regex

__all__ = ["LOWERCASE_ABBREVIATIONS", "RULES", "expand_say_as"]

RULES = [
    *ADDRESSES,
    *MEDICINE,
    *HYPHENS,
    *ROMAN_NUMERALS,
    *PHONE_NUMBERS,
    *DATES,
    *TIMES,
    *LABELLED,
    *MONEY,
    *MEASURES,
    *CODES,
    *NUMBERS,
    *STATES,
    *ABBREVIATIONS,
    *PERIODS,
    *SYMBOLS,
]


def expand_say_as(text: str, kind: str, order: str) -> str:
    """Expand `text` as `kind`, with date fields in `order`. Unsupported input is returned for the other rules."""
    match kind:
        case "characters" | "spell-out" | "verbatim" | "digits" | "number_digit":
            return ", ".join(map(spell_characters, text.replace("-", " ").split()))
        case "telephone" if not Regex(r"\p{L}|[*#]").search(text):
            return spell_digit_groups(text)
        case "cardinal" | "number" if Regex(NUMBER).fullmatch(text):
            return spell_quantity(text)
        case "ordinal" if text.isdecimal() and is_quantity(text):
            return spell_ordinal(text)
        case "date":
            return _spell_formatted_date(text, order.lower()) or text
        case _:
            return text


def _spell_formatted_date(text: str, order: str) -> str | None:
    numbers = re.split(r"[\-/.]", text)
    if len(numbers) != len(order) or not all(number.isdecimal() for number in numbers):
        return None
    fields = dict(zip(order, numbers, strict=True))
    return spell_date(int(fields.get("m", 0)), int(fields.get("d", 0)), fields.get("y"))
