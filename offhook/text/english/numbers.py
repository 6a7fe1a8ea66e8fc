"""Number spelling functions and patterns shared by the English rules."""

from functools import lru_cache
from itertools import batched

from offhook.text.characters import WORD
from offhook.text.english.units import COUNTED
from offhook.text.numerals import is_quantity, spell_number
from offhook.text.patterns import Regex, build_alternation

GROUPED_INTEGER = "[1-9][0-9]{0,2}(?:(?:,[0-9]{3})++|(?: [0-9]{3}(?![0-9]))++)"
NUMBER = rf"(?:(?>{GROUPED_INTEGER}|[0-9]++)(?:\.[0-9]++)?+|(?<![\w.])\.[0-9]++)"
WORD_END = rf"(?!{WORD})"
END = rf"(?!{WORD}|[.,:][0-9])"
"""Asserts that the value does not continue."""
NOT_A_COUNT = rf"(?!%|[ \-](?:business |more )?{build_alternation(COUNTED)}{WORD_END})"
DASH = r"[\-–—]"
SENTENCE_OPENER = "(?:The|This|That|It|We|You|Your|I|He|She|If|Is|Would|Do|Can|Please|Our|They|There|For|In|A|What|How)"
SPACED_DASH = rf" ?{DASH} ?"

_SYMBOLS = {"+": "plus", "*": "star", "#": "pound", "@": "at", "&": "and", "_": "underscore", ".": "dot", "/": "slash"}
_GROUP = Regex(r"\+?[0-9]+")


def build_lookbehind(pattern: str) -> str:
    """Return a case-insensitive lookbehind for `pattern`, starting at a word boundary."""
    return rf"(?<=(?<!{WORD})(?i:{pattern}))"


def spell_cardinal(number: int | str) -> str:
    return spell_number(int(number), "en")


def spell_ordinal(number: int | str) -> str:
    return spell_number(int(number), "en", "ordinal")


def spell_year(number: str) -> str:
    return spell_number(int(number), "en", "numbering-year") if len(number) == 4 else spell_pairs(number)


@lru_cache(4096)
def spell_quantity(number: str) -> str:
    whole, _, fraction = _remove_separators(number).partition(".")
    words = [(spell_cardinal if is_quantity(whole) else spell_characters)(whole)] if whole else []
    return " ".join([*words, "point", spell_characters(fraction)] if fraction else words)


def parse_number(number: str) -> float:
    return float(_remove_separators(number))


def _remove_separators(number: str) -> str:
    return number.replace(",", "").replace(" ", "")


def spell_pairs(digits: str) -> str:
    """Spell `digits` in pairs, as for flights, rooms and minutes: "twelve oh five"."""
    head = digits[:-2]
    tail = digits[-2:]
    if len(digits) == 1 or len(digits) > 4 or head.startswith("0") or (head and int(digits) % 1000 == 0):
        return spell_quantity(digits)
    if tail == "00":
        return f"{spell_cardinal(head)} hundred" if head else "oh oh"
    last = f"oh {spell_cardinal(tail)}" if tail.startswith("0") else spell_cardinal(tail)
    return f"{spell_cardinal(head)} {last}" if head else last


def spell_characters(characters: str) -> str:
    return " ".join(
        spell_cardinal(character) if character.isdecimal() else _SYMBOLS.get(character, character.upper())
        for character in characters
    )


def spell_digit_groups(digits: str) -> str:
    """Spell `digits` one at a time, with a comma at each separator and within long groups."""
    return ", ".join(spell_characters(part) for group in _GROUP.findall(digits) for part in _split_digit_group(group))


def _split_digit_group(group: str) -> list[str]:
    if len(group) <= 6:
        return [group]
    if len(group) in (7, 10) or (len(group) == 12 and group.startswith("+1")):
        return list(filter(None, [group[:-10], group[-10:-7], group[-7:-4], group[-4:]]))
    size = 3 if len(group) % 4 == 1 else 4
    return ["".join(digits) for digits in batched(group, size)]


def select_range_word(text_before: str) -> str:
    """Return the word for the dash of a range that follows `text_before`."""
    return "and" if text_before.lower().endswith("between ") else "to"
