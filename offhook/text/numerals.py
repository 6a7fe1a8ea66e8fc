"""Spells out numbers with the Unicode CLDR rules."""

import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

from unicode_rbnf import RbnfEngine

MAX_DIGITS = 15  # unicode-rbnf selects its rule through a float, which is exact only up to this length.
VULGAR_FRACTION = "[¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞]"
ROMAN = "(?=[IVXL])(?!L(?![IVX]))(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
"""A Roman numeral below 90. It excludes "L", and any numeral with C, D or M, which are usually just letters."""
UNAMBIGUOUS_ROMAN = f"(?=II|VII|IX|XII|XIV|XIX|XV|XX[IV]|XXX[IV]){ROMAN}"
"""A Roman numeral that is not also a common abbreviation, as IV, VI and XL are."""
ALPHANUMERIC_CODE = r"(?=[0-9\-]{0,40}+[A-Z])(?=[A-Z\-]{0,20}+[0-9])[A-Z0-9]{1,40}+(?:-[A-Z0-9]{1,20}+(?!\p{Ll})){0,7}+"

_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_get_engine = cache(RbnfEngine.for_language)


@lru_cache(4096)
def spell_number(number: int, language_code: str, style: str = "numbering") -> str:
    """Spell out `number` with the CLDR rule set `style`, such as "ordinal" or "cardinal-feminine"."""
    return _get_engine(language_code).format_number(number, ruleset_names=[f"spellout-{style}"]).text


def is_quantity(digits: str) -> bool:
    """Return False if `digits` has a leading zero or exceeds `MAX_DIGITS`, and so is read digit by digit."""
    return len(digits) <= MAX_DIGITS and (len(digits) == 1 or not digits.startswith("0"))


def parse_fraction(fraction: str) -> tuple[int, int]:
    """Return the numerator and denominator of `fraction`, such as "3/4" or "¾"."""
    numerator, denominator = unicodedata.normalize("NFKD", fraction).replace("\N{FRACTION SLASH}", "/").split("/")
    return int(numerator), int(denominator)


def parse_roman(numeral: str) -> int:
    values = [_ROMAN_DIGITS[letter] for letter in numeral.upper()]
    return sum(-value if value < following else value for value, following in pairwise([*values, 0]))


def is_year_range(first: str, second: str) -> bool:
    """Return whether `first` and `second` are ascending years. `second` may omit the century."""
    return 1900 <= int(first) < 2100 and 0 < int(first[: -len(second)] + second) - int(first) < 100


def is_season(year: str, second: str) -> bool:
    """Return whether `second` abbreviates the next year, as in "2011-12", which is then not a year and a month."""
    return (int(year) + 1) % 100 == int(second)
