"""Fractions and mixed numbers."""

from functools import partial

from offhook.text.international.locale import Locale
from offhook.text.international.syntax import END, UNIT_END, is_preceded_by
from offhook.text.numerals import VULGAR_FRACTION, parse_fraction
from offhook.text.patterns import Match, build_alternation
from offhook.text.rewriter import Rule

_FRACTION = (
    rf"(?:(?P<whole>[1-9][0-9]{{0,2}})(?:[ \-]|(?={VULGAR_FRACTION})))?"
    rf"(?P<fraction>{VULGAR_FRACTION}|[1-9][0-9]{{0,2}}/(?:1000|[1-9][0-9]{{0,2}})(?![0-9/]))"
)
# A page number, a rating, a street address or an expiry date is not a fraction.
_NOT_AFTER_A_LABEL = (
    r"(?<!/|(?i:p[aá]gina|page|seite|страница|paso|passo|étape|schritt|шаг|not[ae]|voto|(?:straße|str\.|дом|д\.)"
    r"|(?:venc|caduc|expir|scade|valid|válid|gültig|действ|有效期|有効期限|유효)[^.\n]{0,20}):? ?)"
)
_ARTICLE = "(?i:une?|eine?[mnrs]?) "


def build_fractional_measure_rule(locale: Locale) -> Rule:
    unit = rf" ?(?P<unit>{build_alternation(locale.units)}){UNIT_END}"
    return Rule(_FRACTION + unit, partial(_spell_fraction, locale, ""), when="(?<!/)")


def build_fraction_rules(locale: Locale) -> list[Rule]:
    """Return the rules for a fraction before a noun of each gender, and alone."""
    genders = [form for form in locale.inflections if form.style in locale.fractions.halves and not form.before]
    endings = {rf"(?={form.after})": form.style for form in genders} | {END: ""}
    return [
        Rule(_FRACTION + ending, partial(_spell_fraction, locale, style), when=_NOT_AFTER_A_LABEL)
        for ending, style in endings.items()
    ]


def _spell_fraction(locale: Locale, style: str, match: Match) -> str | None:
    """Spell a proper fraction. `style` is the rule set of the following noun, or "" if no noun follows."""
    numerator, denominator = parse_fraction(match["fraction"])
    if numerator >= denominator:
        return None
    fractions = locale.fractions
    unit = locale.units.get(match.groupdict().get("unit") or "")
    if unit:
        style = unit.style or locale.count_style
    is_half = denominator == 2
    words = fractions.spell(numerator, denominator)
    if whole := match["whole"]:
        integer = locale.spell_integer(whole, style or "numbering")
        template = fractions.mixed_halves.get(style, fractions.mixed_halves.get("")) if is_half else None
        return locale.join_words(
            (template or fractions.mixed).format(integer, words), unit.forms[:2][-1] if unit else ""
        )
    if is_half and style in fractions.halves:
        words = fractions.halves[style]
        if is_preceded_by(match, _ARTICLE):  # "eine 1/2 Stunde" already has its article.
            words = words.split()[-1]
    elif style:
        words = locale.join_words(words, fractions.of)
    # A language with a third form takes its second, the genitive singular, after a fraction.
    return locale.join_words(words, unit.forms[len(unit.forms) > 2] if unit else "")
