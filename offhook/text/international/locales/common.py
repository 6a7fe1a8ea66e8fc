"""Compact notations for the locales' tables."""

from offhook.text.international.locale import FEMININE, MASCULINE, NEUTER, Inflection, Noun
from offhook.text.numerals import ROMAN

LETTER_END = r"(?!\p{L})"
ROMAN_UP_TO_TEN = "X|IX|IV|VI{0,3}|I{1,3}"
MULTI_LETTER_ROMAN = f"(?=[IVXL]{{2}}){ROMAN}"
_NOT_AN_INITIAL = r"(?![IVX]\. \p{Lu})"
REGNAL_NUMBER = _NOT_AN_INITIAL + ROMAN
HAN_MONTHS = [f"{number}月" for number in (*"一二三四五六七八九十", "十一", "十二")]

_GENDERS = {"": None, "f": FEMININE, "n": NEUTER}
_UNIT_SYMBOLS = "km m cm mm m²|m2 km² m³|m3 kg g mg l|L ml|mL °C|℃ h min s ms km/h kWh kW W V Hz GB MB"


def parse_noun(notation: str) -> Noun:
    """Parse forms separated by "/", with an optional gender suffix: "hora/horas:f"."""
    forms, _, gender = notation.partition(":")
    return Noun(forms.split("/"), _GENDERS[gender])


def parse_units(names: str, symbols: str = _UNIT_SYMBOLS) -> dict[str, Noun]:
    """Pair the comma-separated `names` with `symbols`, in which "|" separates alternative spellings."""
    pairs = zip(symbols.split(), names.split(", "), strict=True)
    return {spelling: parse_noun(name) for spellings, name in pairs for spelling in spellings.split("|")}


def parse_currencies(notations: dict[str, str]) -> dict[str, tuple[Noun, Noun | None]]:
    """Parse values of the form "major unit, minor unit", whose minor unit is optional."""
    currencies = {}
    for sign, notation in notations.items():
        major, _, minor = notation.partition(", ")
        currencies[sign] = (parse_noun(major), parse_noun(minor) if minor else None)
    return currencies


def parse_scales(*notations: str) -> dict[str, Noun]:
    """Key each noun by all of its forms."""
    return {form: noun for noun in map(parse_noun, notations) for form in noun.forms}


def parse_operators(names: str) -> dict[str, str]:
    operators = dict(zip("+-×÷=", names.split(", "), strict=True))
    return operators | {"*": operators["×"]}


def parse_address_symbols(names: str) -> dict[str, str]:
    return dict(zip(".@/-_:", names.split(", "), strict=True))


def build_code_prefix(nouns: str) -> str:
    """Return a pattern for one of `nouns` and up to three words after it, as in "código de acceso es"."""
    return rf"(?i:pin|{nouns})(?: \p{{L}}{{1,12}}){{0,3}}:? "


def build_gender_inflections(feminine: str, not_nouns: str, number: str | None = None) -> list[Inflection]:
    """Make a number agree with the following noun. A wrong gender does not change the value."""
    noun = rf" (?!(?:{not_nouns}){LETTER_END})"
    return [
        Inflection(FEMININE, after=rf"{noun}(?:{feminine}){LETTER_END}", number=number),
        Inflection(MASCULINE, after=rf"{noun}\p{{Ll}}", number=number),
    ]


def build_ordinal_inflections(styles_by_suffix: dict[str, str], number: str = "[1-9][0-9]{0,3}") -> list[Inflection]:
    return [
        Inflection(f"ordinal-{style}", suffix=f"(?:{suffix}){LETTER_END}", number=number)
        for suffix, style in styles_by_suffix.items()
    ]


def build_regnal_inflections(queens: str, kings: str, number: str = ROMAN) -> list[Inflection]:
    """Read a Roman numeral after one of the names `queens` or `kings` as an ordinal."""
    return [
        Inflection("ordinal-feminine", f"(?:{queens}) ", number=f"{_NOT_AN_INITIAL}(?:{number})"),
        Inflection("ordinal-masculine", f"(?:{kings}) ", number=f"{_NOT_AN_INITIAL}(?:{number})"),
    ]
