"""Money, measures and percentages."""

from collections.abc import Mapping
from functools import partial

from offhook.text.characters import SYLLABIC, WORD
from offhook.text.international.locale import Locale, Noun
from offhook.text.international.syntax import (
    END,
    UNIT_END,
    build_number_pattern,
    get_integer_digits,
    is_preceded_by,
    spell_number_match,
)
from offhook.text.patterns import Match, build_alternation
from offhook.text.rewriter import Rule, keep_match

_CURRENCY_CODES = {"EUR": "€", "USD": "US$", "GBP": "£", "BRL": "R$", "RUB": "₽", "KRW": "₩"}
_DECADE = "(?:19|20)?[1-9]0s"  # "80s" is as often a decade as a duration.
_ABBREVIATION_PERIOD = r"(?:(?<=\p{Ll})\.(?=,| \p{Ll}))?"


def build_quantity_rules(locale: Locale) -> list[Rule]:
    currencies = {"US$": locale.currencies["$"], **locale.currencies}
    currencies |= {code: currencies[sign] for code, sign in _CURRENCY_CODES.items() if sign in currencies}
    number = build_number_pattern(locale)
    scale = rf" ?(?P<scale>{build_alternation(locale.scales)})(?!{WORD})"
    amount = rf"{number}(?:{scale})?"
    currency = rf"(?P<currency>{build_alternation(currencies)})"
    unit = rf"(?P<unit>{build_alternation(locale.units)}){UNIT_END}"
    spell_money = partial(_spell_money, locale, currencies)
    symbol = build_alternation([*locale.units, *currencies])
    after_amount = rf"(?<=[0-9] ?(?:{symbol}|[{SYLLABIC}]{{1,2}}) ?|[$€£¥₩] ?[0-9.,]{{1,12}})"
    return [
        Rule(rf"{currency} ?{amount}{END}(?: {currency}(?!{WORD}))?", spell_money),
        Rule(f"(?:{locale.ambiguous}|{_DECADE}){END}", keep_match),
        Rule(rf"{amount} ?{currency}(?!{WORD}){_ABBREVIATION_PERIOD}", spell_money),
        Rule(rf"{amount} ?{unit}", lambda match: _spell_amount(locale, match, locale.units[match["unit"]])),
        Rule(rf"{number} ?%", lambda match: locale.percent.format(spell_number_match(locale, match))),
        Rule(number + scale, lambda match: _spell_count(locale, match, locale.scales[match["scale"]])),
        Rule(
            rf"/ ?{unit}",
            lambda match: locale.space + locale.join_words(locale.per, locale.units[match["unit"]].forms[0]),
            when=after_amount,
        ),
        Rule(r"/(?=\p{L})", locale.pad_word(locale.per), when=after_amount),
    ]


def _spell_count(locale: Locale, match: Match, noun: Noun) -> str:
    is_genitive = is_preceded_by(match, locale.genitive_after)
    return locale.spell_count(get_integer_digits(match), match["decimals"], noun, is_genitive=is_genitive)


def _spell_amount(locale: Locale, match: Match, noun: Noun) -> str:
    """Spell a number, its optional scale word and `noun`."""
    if not (scale := match["scale"]):
        return _spell_count(locale, match, noun)
    preposition = "" if scale == "mil" else locale.of_millions
    return locale.join_words(_spell_count(locale, match, locale.scales[scale]), preposition, noun.forms[-1])


def _spell_money(locale: Locale, currencies: Mapping[str, tuple[Noun, Noun | None]], match: Match) -> str:
    major, minor = currencies[match["currency"]]
    cents = match["decimals"]
    if match["scale"] or not (minor and cents and len(cents) == 2):
        return _spell_amount(locale, match, major)
    spell_count = partial(locale.spell_count, is_genitive=is_preceded_by(match, locale.genitive_after))
    whole = get_integer_digits(match)
    major_words = spell_count(whole, None, major)
    minor_words = spell_count(str(int(cents)), None, minor)
    if cents == "00":
        return major_words
    return minor_words if whole == "0" else locale.cents.format(major_words, minor_words)
