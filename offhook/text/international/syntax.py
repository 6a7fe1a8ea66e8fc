"""The patterns and match accessors that the rule builders share."""

from functools import cache

from offhook.text.characters import SYLLABIC, WORD
from offhook.text.international.locale import Locale
from offhook.text.patterns import Match, Regex, build_alternation

DIGITS = Regex("[0-9]+")
END = rf"(?!{WORD}|[.,:][0-9])"
"""Asserts that the value does not continue."""
UNIT_END = rf"(?!{WORD}|['’]\p{{L}})"
"""Also excludes an elision, such as the "s" of "1 s'il vous plaît"."""
THOUSANDS_GROUP = " [0-9]{3}(?![0-9])"
YEAR = "[12][0-9]{3}"
DAY = "3[01]|[12][0-9]|0?[1-9]"


def build_integer_pattern(locale: Locale) -> str:
    groups = "|".join(rf"(?:{build_alternation([mark])}[0-9]{{3}}(?![0-9]))++" for mark in (*locale.group_marks, " "))
    return rf"(?:[1-9][0-9]{{0,2}}(?:{groups})|[0-9]++)"


def build_number_pattern(locale: Locale) -> str:
    """Return a pattern with the groups `whole` and `decimals`."""
    decimal_mark = build_alternation(locale.decimal_marks)
    return rf"(?P<whole>{build_integer_pattern(locale)})(?:{decimal_mark}(?P<decimals>[0-9]++))?"


def build_lookbehind(words: str) -> str:
    """Return a lookbehind for the pattern `words`, which must start a word unless its script has no spaces."""
    return rf"(?<=(?:(?<!{WORD})|(?=[{SYLLABIC}]))(?:{words}))" if words else ""


def get_integer_digits(match: Match) -> str:
    return "".join(DIGITS.findall(match["whole"]))


def spell_number_match(locale: Locale, match: Match) -> str:
    return locale.spell_decimal(get_integer_digits(match), match["decimals"])


def is_preceded_by(match: Match, words: str) -> bool:
    return _compile_lookbehind(words).match(match.string, match.start()) is not None


@cache
def _compile_lookbehind(words: str) -> Regex:
    return Regex(build_lookbehind(words))
