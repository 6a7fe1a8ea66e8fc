"""The written and spoken number conventions of one language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from offhook.text.numerals import is_quantity, spell_number
from offhook.text.patterns import NEVER, Regex
from offhook.text.rewriter import Rule

MASCULINE = "cardinal-masculine"
FEMININE = "cardinal-feminine"
NEUTER = "cardinal-neuter"
DIGIT_BY_DIGIT = "digit-by-digit"
"""The style for Chinese years, whose zeros unicode-rbnf drops."""


class Noun(NamedTuple):
    forms: Sequence[str]
    """Indexed by `Locale.plural`. The last form is the fallback for a missing index."""
    style: str | None = None
    """The CLDR rule set for its number, or None for `Locale.count_style`."""


class Inflection(NamedTuple):
    """Selects the CLDR rule set `style` for a numeral between the patterns `before` and `after`."""

    style: str
    before: str = ""
    after: str = ""
    number: str | None = None
    """A pattern for the numeral, or None for any positive integer."""
    suffix: str = ""
    """A pattern for an ending that is consumed, because the spelled number or `template` includes it."""
    template: str = "{}"


class Fractions(NamedTuple):
    spell: Callable[[int, int], str]
    """Spells a numerator and a denominator."""
    mixed: str
    """The format of an integer and a fraction."""
    halves: Mapping[str, str] = {}
    """The word for 1/2 before a noun, keyed by the noun's rule set."""
    mixed_halves: Mapping[str, str] = {}
    """The format of an integer and a half, keyed by the following noun's rule set, or by "" for the default."""
    of: str = ""
    """The word between any other fraction and its noun."""


def get_plural_index(number: int) -> int:
    return int(number != 1)


@dataclass(frozen=True, kw_only=True)
class Locale:
    """Fields with braces are format strings. Those that default to `NEVER`, or are documented so, are patterns."""

    code: str
    space: str = " "
    respellings: Mapping[str, str] = field(default_factory=dict)
    """Corrections to CLDR's output and contractions, keyed by pattern."""
    abbreviations: Mapping[str, str] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    """Rules that only this language has. They take precedence."""

    # Numbers
    decimal_marks: str = ","
    group_marks: str = "."
    """The thousands separators besides a space."""
    ambiguous: str = NEVER
    """The numbers whose value depends on the writer's country. They are left as written."""
    point: str
    max_grouped_decimals: int = 0
    """A fractional part of at most this many digits is read as an integer."""
    decimal_speller: Callable[[str, str], str | None] | None = None
    """Spells an integer part and a fractional part, or returns None for the default reading."""
    fractions: Fractions
    inflections: Sequence[Inflection] = ()
    roman_numerals: Sequence[Inflection] = ()

    # Symbols
    minus: str
    plus: str
    to: str
    per: str
    operators: Mapping[str, str]
    question: str
    """A pattern for the words that ask for the value of an expression."""
    address_symbols: Mapping[str, str]

    # Quantities
    percent: str = ""
    count_style: str = MASCULINE
    plural: Callable[[int], int] = get_plural_index
    genitive_after: str = NEVER
    """The words that put a number and its noun in the genitive."""
    scales: Mapping[str, Noun]
    """The words, such as "millions", between an amount and its currency or unit."""
    of_millions: str = ""
    currencies: Mapping[str, tuple[Noun, Noun | None]]
    cents: str = "{} {}"
    units: Mapping[str, Noun]
    count_noun: str
    """A pattern for the words that make the preceding digits a quantity, besides units and currencies."""
    quantity_prefix: str = NEVER
    """The words that make the following digits a quantity."""

    # Phone numbers and codes
    digit_names: Sequence[str] = ()
    phone_numbers_in_pairs: bool = False
    phone_number: str = NEVER
    """National formats that would otherwise be read as quantities."""
    code_prefix: str
    """A pattern for the words that make the following digits a code."""
    dial_prefix: str = NEVER
    """The words that make even three following digits a phone number."""
    dial_suffix: str = NEVER
    """The words that make even three preceding digits a phone number."""

    # Dates and times
    hour: Noun
    afternoon_hour: Noun | None = None
    """Replaces `hour` above twelve."""
    on_the_hour: str = "{hours}"
    time: str
    time_suffix: str = NEVER
    meridiems: Mapping[str, str] = field(default_factory=dict)
    """The format of a time, keyed by the "a" or "p" of its suffix."""
    months: Sequence[str]
    nominative_months: Sequence[str] = ()
    """The months without a day, if they differ from `months`."""
    date: str
    date_suffix: str = NEVER
    month_and_day: str = "{day} {month}"
    year_and_month: str = "{month} {year}"
    is_month_first: bool = False
    date_prefix: str = NEVER
    """The words that make a following "3/4" a date rather than a fraction."""
    date_particle: str = NEVER
    """The words that make a preceding "3/4" a date rather than a fraction."""
    day_styles: Mapping[str, str] = field(default_factory=dict)
    """The rule set for the day of a date, keyed by a pattern for the preceding words."""
    first_day: str = ""
    year_style: str = "numbering"
    range_year_style: str = "numbering"

    def spell_integer(self, digits: str, style: str = "numbering") -> str:
        if style == DIGIT_BY_DIGIT:
            return self.space.join(map(self.spell_integer, digits))
        if not is_quantity(digits):
            return self.spell_digits(digits)
        return self.join_words(spell_number(int(digits), self.code, style))

    def spell_digits(self, digits: str) -> str:
        names = self.digit_names or [self.spell_integer(digit) for digit in "0123456789"]
        return self.space.join(names[int(digit)] for digit in digits)

    def spell_decimal(self, whole: str, decimals: str | None) -> str:
        if not decimals:
            return self.spell_integer(whole)
        if self.decimal_speller and (words := self.decimal_speller(whole, decimals)):
            return self.join_words(words)
        groups = [decimals] if len(decimals) <= self.max_grouped_decimals else list(decimals)
        return self.join_words(self.spell_integer(whole), self.point, *map(self.spell_integer, groups))

    def spell_count(self, whole: str, decimals: str | None, noun: Noun, *, is_genitive: bool = False) -> str:
        if decimals:
            return self.join_words(self.spell_decimal(whole, decimals), noun.forms[:2][-1])
        style = noun.style or self.count_style
        form_index = self.plural(int(whole))
        if is_genitive:  # The genitive singular and plural are the second and third forms.
            style += "-genitive"
            form_index = 2 if form_index else 1
        preposition = self.of_millions if whole.endswith("000000") else ""
        return self.join_words(self.spell_integer(whole, style), preposition, noun.forms[: form_index + 1][-1])

    def join_words(self, *words: str) -> str:
        """Join the non-empty `words`, and apply `respellings`."""
        text = self.space.join(filter(None, words))
        for pattern, replacement in self._compiled_respellings:
            text = pattern.sub(replacement, text)
        return text

    def pad_word(self, word: str) -> str:
        return f"{self.space}{word}{self.space}"

    @cached_property
    def _compiled_respellings(self) -> list[tuple[Regex, str]]:
        return [(Regex(pattern), replacement) for pattern, replacement in self.respellings.items()]
