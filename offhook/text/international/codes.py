"""Phone numbers, service numbers and alphanumeric codes."""

from functools import partial

from offhook.text.international.locale import Locale
from offhook.text.international.syntax import DIGITS, END, UNIT_END, build_lookbehind
from offhook.text.numerals import ALPHANUMERIC_CODE, is_quantity, is_year_range
from offhook.text.patterns import Match, Regex, build_alternation
from offhook.text.rewriter import Rule

_RUN = Regex("[0-9]+|[A-Z]+")
_PRONOUNCEABLE = Regex("(?=.*[AEIOU])[A-Z]{4,}")
_PHONE_NUMBER = (
    r"\+[0-9]{1,3}[ .\-]?\([0-9]{1,4}\)(?:[ .\-]?[0-9]){5,11}+|\+[0-9](?:[ .\-]?[0-9]){7,14}+"
    r"|\([0-9]{2,4}\)(?:[ .\-]?[0-9]){6,10}+|0[0-9](?:[ .\-/]?[0-9]){6,11}+"
    r"|[0-9]++(?:-[0-9]++){2,}+|[0-9]{3}[ .\-][0-9]{3}[ .\-][0-9]{4}|[0-9]{4}(?: [0-9]{4}){2,7}+"
)
_LONG_DIGITS = r"(?![0-9]++(?<=000))[0-9]{7,}+"
"""Seven or more digits are an identifier unless they are round, or the context makes them a quantity."""
_DIAL_LIST = r"(?:[0-9]{3,5} ?(?:[、,，/]|或者?|和|또는|oder) ?){0,4}"


def build_phone_rule(locale: Locale) -> Rule:
    """Return the rule for the formats that are phone numbers in any context."""
    return Rule(rf"(?:{_PHONE_NUMBER}){END}(?!-[A-Z])", partial(_spell_digit_groups, locale))


def build_digit_rules(locale: Locale) -> list[Rule]:
    """Return the rules that read digits one at a time because of their context. They must follow those for units."""
    spell_groups = partial(_spell_digit_groups, locale)
    not_a_count = rf"{END}(?! ?(?:{locale.count_noun}))"
    not_a_range = r"(?![\-~][0-9])"
    return [
        Rule(rf"[0-9]{{3,}}+{END}(?= ?(?:{locale.dial_suffix}))", spell_groups, when=r"(?<![0-9][ \-])"),
        Rule(
            rf"[0-9]{{3,}}+{not_a_range}{not_a_count}(?! [0-9])",
            spell_groups,
            when=build_lookbehind(f"(?:{locale.dial_prefix}){_DIAL_LIST}"),
        ),
        Rule(
            rf"(?:[0-9]++(?:-[0-9]++|(?: [0-9]{{2,4}}+)++)|[0-9]{{4,}}+){not_a_count}(?!-[A-Z])",
            spell_groups,
            when=build_lookbehind(locale.code_prefix),
        ),
        Rule(
            rf"(?:{locale.phone_number}|{_LONG_DIGITS}){not_a_count}",
            spell_groups,
            when=rf"(?!{build_lookbehind(locale.quantity_prefix)})",
        ),
    ]


def build_code_rules(locale: Locale) -> list[Rule]:
    """Return the rules for hyphenated and alphanumeric codes. They must follow the rules for units."""
    symbol = build_alternation([*locale.units, *locale.currencies, "%"])
    return [
        Rule(ALPHANUMERIC_CODE + END, partial(_spell_code, locale)),
        Rule(
            rf"(?P<first>[0-9]{{1,12}})-(?P<second>[0-9]{{1,12}}){END}(?!/| [0-9]{{3}})"
            rf"(?P<count>(?= ?(?:{symbol}{UNIT_END}|{locale.count_noun})))?",
            partial(_spell_hyphenated_pair, locale),
        ),
    ]


def _spell_digit_groups(locale: Locale, match: Match) -> str:
    groups = [
        locale.spell_integer(group) if locale.phone_numbers_in_pairs and len(group) == 2 else locale.spell_digits(group)
        for group in DIGITS.findall(match[0])
    ]
    sign = locale.plus + locale.space if match[0].startswith("+") else ""
    return sign + ", ".join(groups)


def _spell_code(locale: Locale, match: Match) -> str | None:
    """Spell a code by character, except for its words and for the short number of a name such as "B12"."""
    runs = _RUN.findall(match[0])
    if all(run.isdecimal() for run in runs):
        return None
    is_name = len(runs) == 2

    def spell_run(run: str) -> str:
        if run.isdecimal():
            return locale.spell_integer(run) if is_name and len(run) <= 2 else locale.spell_digits(run)
        return run if _PRONOUNCEABLE.fullmatch(run) else " ".join(run)

    groups = (" ".join(map(spell_run, _RUN.findall(group))) for group in match[0].split("-"))
    return (" " if is_name else ", ").join(groups)


def _spell_hyphenated_pair(locale: Locale, match: Match) -> str | None:
    """Spell a phone number, a code or a score. Return None for a range."""
    first = match["first"]
    second = match["second"]
    if is_year_range(first, second):
        end_year = first[: -len(second)] + second
        return locale.pad_word(locale.to).join(
            locale.spell_integer(year, locale.range_year_style) for year in (first, end_year)
        )
    if not (is_quantity(first) and is_quantity(second)):
        return _spell_digit_groups(locale, match)
    is_phone_number = len(first) >= 3 and len(second) >= 4 and not second.endswith("00") and match["count"] is None
    if int(first) < int(second) and not is_phone_number:
        return None
    if len(first) <= 2 and len(second) <= 2:
        return f"{locale.spell_integer(first)}, {locale.spell_integer(second)}"
    return _spell_digit_groups(locale, match)
