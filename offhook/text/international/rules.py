"""Builds a language's rules from its locale."""

from functools import partial

from offhook.text.addresses import build_address_rules
from offhook.text.arithmetic import build_subtraction_rules
from offhook.text.characters import SYLLABIC, WORD
from offhook.text.international.codes import build_code_rules, build_digit_rules, build_phone_rule
from offhook.text.international.dates import build_date_rules, build_partial_date_rules, build_time_rules
from offhook.text.international.fractions import build_fraction_rules, build_fractional_measure_rule
from offhook.text.international.locale import Inflection, Locale
from offhook.text.international.quantities import build_quantity_rules
from offhook.text.international.syntax import (
    END,
    THOUSANDS_GROUP,
    build_integer_pattern,
    build_lookbehind,
    build_number_pattern,
    get_integer_digits,
    spell_number_match,
)
from offhook.text.numerals import ROMAN, UNAMBIGUOUS_ROMAN, parse_roman
from offhook.text.patterns import Match, build_alternation, escape
from offhook.text.rewriter import Rule


def build_rules(locale: Locale) -> list[Rule]:
    """Return the rules in order of precedence."""
    number = build_number_pattern(locale)
    spell_number = partial(spell_number_match, locale)
    roman_numerals = [*locale.roman_numerals, Inflection("numbering", number=UNAMBIGUOUS_ROMAN, after=r"(?!-[A-Z0-9])")]
    return [
        *locale.rules,
        *(_build_abbreviation_rule(locale, short, words) for short, words in locale.abbreviations.items()),
        *build_address_rules(partial(_spell_address_part, locale)),
        *build_subtraction_rules(
            number,
            spell_number,
            minus=locale.pad_word(locale.operators["-"]),
            equals=locale.operators["="],
            question=locale.question,
        ),
        *build_date_rules(locale),
        build_phone_rule(locale),
        *build_time_rules(locale),
        build_fractional_measure_rule(locale),
        *build_quantity_rules(locale),
        *build_partial_date_rules(locale),
        *build_fraction_rules(locale),
        *build_digit_rules(locale),
        *(_build_roman_rule(locale, form) for form in roman_numerals),
        *build_code_rules(locale),
        *(_build_inflection_rule(locale, form) for form in locale.inflections),
        Rule(number + END, spell_number),
        *_build_symbol_rules(locale),
    ]


def expand_say_as(locale: Locale, text: str, kind: str, order: str) -> str:
    if kind not in ("characters", "spell-out", "verbatim", "digits", "telephone"):
        return text
    characters = (character for character in text if character not in " -()")
    return " ".join(locale.spell_digits(character) if character.isdecimal() else character for character in characters)


def _build_abbreviation_rule(locale: Locale, short: str, words: str) -> Rule:
    pattern = " ?".join(map(escape, short.split()))
    if short.endswith("."):  # The number of "Nr.5" needs a space.
        return Rule(
            rf"{pattern}(?:(?!{WORD})|(?=(?P<digit>[0-9])))", lambda match: words + locale.space * bool(match["digit"])
        )
    return Rule(pattern + (rf"(?!{WORD})" if short[-1].isascii() else ""), words)


def _build_inflection_rule(locale: Locale, form: Inflection) -> Rule:
    def spell_inflected(match: Match) -> str:
        return form.template.format(locale.spell_integer(str(int(get_integer_digits(match))), form.style))

    number = form.number or f"(?!0){build_integer_pattern(locale)}"
    ending = form.suffix or rf"{END}(?!{THOUSANDS_GROUP})"
    return Rule(rf"(?P<whole>{number}){ending}(?={form.after})", spell_inflected, when=build_lookbehind(form.before))


def _build_roman_rule(locale: Locale, form: Inflection) -> Rule:
    def spell_roman(match: Match) -> str:
        return form.template.format(locale.spell_integer(str(parse_roman(match["numeral"])), form.style))

    ending = form.suffix or rf"(?!{WORD}|['’])"
    pattern = rf"(?P<numeral>{form.number or ROMAN}){ending}(?={form.after})"
    return Rule(pattern, spell_roman, when=build_lookbehind(form.before))


def _spell_address_part(locale: Locale, part: str) -> str:
    if part.isdecimal():
        return locale.spell_digits(part)
    return "W W W" if part == "www" else locale.address_symbols.get(part, part)


def _build_symbol_rules(locale: Locale) -> list[Rule]:
    operator = build_alternation(locale.operators.keys() - {"-"})
    range_start = (
        rf"[0-9%]|[0-9] ?(?:{build_alternation([*locale.units, *locale.currencies])}|[{SYLLABIC}]{{1,3}}(?:\(.\))?)"
    )
    return [
        Rule(
            rf"{operator}(?= ?[\-−(]?[$€£¥]?[0-9])",
            lambda match: locale.pad_word(locale.operators[match[0]]),
            when="(?<=[0-9%€)] ?)",
        ),
        Rule(
            r"[\-–~](?=[$€£¥₩]?[0-9])|~(?= [0-9])",
            locale.pad_word(locale.to),
            when=rf"(?<={range_start}|(?:[0-9] |[{SYLLABIC}] ?)(?=~))",
        ),
        Rule(
            r"[\-−](?=(?:[A-Z]{0,2}[$€£¥₩])?[0-9])",
            locale.minus + locale.space,
            when=r"(?<=[\s(=：是为温は은는])(?<![0-9] )",
        ),
    ]
