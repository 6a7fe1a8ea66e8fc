"""Money, measures, fractions, ranges and plain numbers."""

from typing import NamedTuple

from offhook.text.characters import WORD
from offhook.text.english.dates import AFTER_A_DATE_WORD
from offhook.text.english.numbers import (
    DASH,
    END,
    GROUPED_INTEGER,
    NOT_A_COUNT,
    NUMBER,
    SPACED_DASH,
    WORD_END,
    build_lookbehind,
    parse_number,
    select_range_word,
    spell_cardinal,
    spell_digit_groups,
    spell_ordinal,
    spell_quantity,
    spell_year,
)
from offhook.text.english.units import CODES, PER, SCALES, SIGNS, UNITS, Currency, Noun
from offhook.text.numerals import VULGAR_FRACTION, is_quantity, parse_fraction
from offhook.text.patterns import Match, Regex, build_alternation
from offhook.text.rewriter import Rule, get_text_before

_SIGN = build_alternation(SIGNS)
_CODE = build_alternation(CODES)
_UNIT = build_alternation(UNITS)
_SCALE = rf"(?: (?:thousand|million|billion|trillion)|{build_alternation(SCALES)}){WORD_END}"
_AMOUNT = rf"(?P<number>{NUMBER})(?P<scale>{_SCALE})?"
_UPPER = rf"(?P<upper>{NUMBER})(?P<upper_scale>{_SCALE})?"
_FRACTION = rf"(?P<fraction>{VULGAR_FRACTION}|(?:1/[2348]|2/3|3/[48]|[57]/8)(?!/))"
_FINE_FRACTION = r"(?P<fraction>[1-9][0-9]?/(?:16|32|64|1000?)|[1-9]/(?:1[02]?|[5-9])(?<!/1))"
"""Only a following unit or "of" distinguishes these from dates and scores."""
_WHOLE = rf"(?:(?P<whole>[0-9]{{1,3}})(?:[ \-]|(?={VULGAR_FRACTION})))?"
_AMBIGUOUS_UNITS = {"'": "ft", '"': "″", "in": "″", "inch": "″", "inches": "″", "s": "sec", "F": "°F", "C": "°C"}
_UNITS = UNITS | {written: UNITS[unit] for written, unit in _AMBIGUOUS_UNITS.items()}
_THREE_DIGIT_GROUPS = Regex("[0-9]{3}(?: [0-9]{3})+(?<!00)")
ARTICLES = (" a ", " an ", "\na ", "\nan ")


class _Amount(NamedTuple):
    number: str
    scale: str | None

    def __str__(self) -> str:
        scale = SCALES.get(self.scale, self.scale.strip()) if self.scale else ""
        return f"{spell_quantity(self.number)} {scale}".rstrip()


def _is_attributive(match: Match) -> bool:
    """Return whether the value modifies a noun: "a $25 fee" is "a twenty-five dollar fee"."""
    return get_text_before(match).lower().endswith(ARTICLES)


def _spell_count(amount: _Amount, noun: Noun, *, singular: bool) -> str:
    return f"{amount} {noun.singular if singular or amount == ('1', None) else noun.plural}"


def _spell_price(amount: _Amount, currency: Currency, *, singular: bool) -> str:
    whole, _, cents = amount.number.partition(".")
    if amount.scale or len(cents) != 2 or not currency.minor:
        return _spell_count(amount, currency.major, singular=singular)
    major = _spell_count(_Amount(whole or "0", None), currency.major, singular=singular)
    minor = _spell_count(_Amount(str(int(cents)), None), currency.minor, singular=singular)
    if cents == "00":
        return major
    return f"{major} and {minor}" if whole.strip("0") else minor


def _spell_money(match: Match) -> str:
    groups = match.groupdict()
    currency = CODES[groups["code"]] if groups["code"] else SIGNS[groups["sign"]]
    amount = _Amount(match["number"], match["scale"])
    singular = _is_attributive(match)
    if groups["code"] and parse_number(amount.number) < 1:  # "Ninety-two cents" would omit the currency.
        currency = currency._replace(minor=None)
    if "upper" not in groups:
        return _spell_price(amount, currency, singular=singular)
    lower = (
        _spell_price(amount, currency, singular=singular)
        if "." in amount.number and not groups["upper_scale"]
        else amount
    )
    upper = _spell_price(_Amount(match["upper"], match["upper_scale"]), currency, singular=singular)
    return f"{lower} {select_range_word(get_text_before(match))} {upper}"


def _spell_money_range(match: Match) -> str | None:
    """Spell an ascending range. A dash before a smaller amount may be a minus sign."""
    return (
        _spell_money(match)
        if parse_number(match["number"]) < parse_number(match["upper"]) or match["upper_scale"]
        else None
    )


def _spell_measure(match: Match) -> str:
    unit = _UNITS[match["unit"]]
    return _spell_count(_Amount(match["number"], None), unit, singular=match["gap"] == "-" or _is_attributive(match))


def _spell_fraction(match: Match) -> str | None:
    numerator, denominator = parse_fraction(match["fraction"])
    if numerator >= denominator:
        return None
    part = {2: "half", 4: "quarter"}.get(denominator, spell_ordinal(denominator).removeprefix("one "))
    words = f"{spell_cardinal(numerator)} {part}{'s' * (numerator > 1)}"
    if match["whole"]:
        words = f"{spell_cardinal(match['whole'])} and {words.replace('one half', 'a half')}"
    if not match.groupdict().get("unit"):
        return words
    unit = _UNITS[match["unit"]]
    return f"{words} {unit.plural if match['whole'] and not _is_attributive(match) else unit.singular}"


def _spell_letter_suffix(match: Match) -> str:
    """Spell the suffix as a letter, because the "m" of "5m" may mean meters, minutes or millions."""
    return f"{spell_quantity(match['number'])} {match['letter'].upper()}"


def _spell_hours_and_minutes(match: Match) -> str:
    hours, minutes = (_Amount(str(int(match[part])), None) for part in ("hours", "minutes"))
    return f"{_spell_count(hours, UNITS['h'], singular=False)} {_spell_count(minutes, UNITS['min'], singular=False)}"


def _spell_range_start(match: Match) -> str | None:
    if parse_number(match["number"]) >= parse_number(match["upper"]):
        return None
    return f"{spell_quantity(match['number'])} {select_range_word(get_text_before(match))} "


def _spell_plain_number(match: Match) -> str:
    """Spell a number. Five or more digits without a comma are an identifier, unless the number is round."""
    number = match[0]
    is_identifier = number.isdecimal() and len(number) > 4 and not (number.endswith("00") and len(number) < 8)
    is_identifier |= _THREE_DIGIT_GROUPS.fullmatch(number) is not None
    return spell_digit_groups(number) if is_identifier or number.startswith("00") else spell_quantity(number)


def _spell_ordinal_match(match: Match) -> str | None:
    digits = match["number"].replace(",", "")
    return spell_ordinal(digits) if is_quantity(digits) else None


def _spell_decade(match: Match) -> str:
    return f"{spell_year(match['year'])}s".replace("tys", "ties")


_CURRENCY_SUFFIX = rf"(?: (?P<code>{_CODE}){WORD_END}| (?:dollars|euros){WORD_END})?"
_NO_UNIT = rf"(?! ?{_UNIT}{WORD_END})"
_OPENS_A_RANGE = build_lookbehind("(?:from|between|in|within|takes?|about|around|for|of|is|are|allow|ages?|every) ")
_OUTSIDE_QUOTES = r"""(?<!(?<![\w.,!?])["'“‘][^\n]{0,70})"""
_INCHES = rf"in(?=\.,|\. [a-z(]| (?:wide|long|tall|high|deep|thick|[x×]){WORD_END})"
_PORTIONS = "(?:of (?:an?|the|them)|off|turn|mile|hour|tab|tablet|cup|teaspoon|tablespoon|price|full)"
PART = "(?:step|page|part|question|attempt|box|package|leg)"

MONEY = [
    Rule(
        rf"(?P<sign>{_SIGN}){_AMOUNT}(?:{DASH}|{SPACED_DASH}(?P=sign)){_UPPER}{END}{_NO_UNIT}" + _CURRENCY_SUFFIX,
        _spell_money_range,
    ),
    Rule(rf"(?:(?P<code>{_CODE}) ?\$?|(?P<sign>{_SIGN}) ?){_AMOUNT}{END}{_CURRENCY_SUFFIX}", _spell_money),
    Rule(rf"{_AMOUNT} ?(?:(?P<code>{_CODE})|(?P<sign>{_SIGN})){WORD_END}(?! ?[0-9])", _spell_money),
    Rule(rf"(?P<sign>{_SIGN})[\-−]{_AMOUNT}{END}{_CURRENCY_SUFFIX}", lambda match: f"minus {_spell_money(match)}"),
]

MEASURES = [
    # 1 1/2 tsp, 3/16", 1/10 of a mile and 3/4 full, but not the dates in "on 1/2" and "3/4 at noon"
    Rule(
        rf"{_WHOLE}(?:{_FRACTION}|{_FINE_FRACTION})"
        rf"(?:[ \-]?(?P<unit>{_UNIT}|{_INCHES}|inch(?:es)?)|(?P<unit>in|\"(?<={_OUTSIDE_QUOTES}.))"
        rf"|(?= {_PORTIONS}{WORD_END})){END}",
        _spell_fraction,
        when="(?<!/)",
    ),
    Rule(
        rf"{_WHOLE}{_FRACTION}{END}(?! at (?:[0-9]|noon))",
        _spell_fraction,
        when=rf"(?<!/|(?i:\b(?:{AFTER_A_DATE_WORD}(?:[0-9/]{{3,5}}(?: to |{DASH}))?|expires |{PART} )))",
    ),
    Rule(rf"{_WHOLE}(?P<fraction>[1-9][0-9]?/[1-9][0-9]{{0,2}})(?i:(?:th|rd)s?){WORD_END}", _spell_fraction),
    # 2h 15m, 2h30
    Rule(
        rf"(?P<hours>[0-9]{{1,2}}) ?h(?:(?:rs?)? ?(?P<minutes>[0-5]?[0-9])m(?:ins?)?|(?P<minutes>[0-5][0-9])){END}",
        _spell_hours_and_minutes,
    ),
    # 5 kg. Most single letters are ambiguous when attached to the number.
    Rule(rf"(?P<number>{NUMBER})(?P<gap>[ \-]?)(?P<unit>{_UNIT})(?<![0-9][mglVW]|-m){WORD_END}", _spell_measure),
    Rule(rf"(?P<number>{NUMBER})(?P<gap>)(?P<unit>[gVW]){WORD_END}", _spell_measure, when=r"(?<!(?i:seat|unit|gate) )"),
    Rule(
        rf"(?P<number>{NUMBER})(?P<gap> ?)(?P<unit>[FC]){WORD_END}",
        _spell_measure,
        when=r"(?<=\b(?i:fever|temp|temperature|thermostat)\b[^.\n]{0,30})(?<! in )",
    ),
    # 5'10"
    Rule(
        rf"(?P<feet>[1-9])(?:['’′] ?(?P<inches>1[01]|[0-9])[\"”″]|['’′](?P<inches>1[01]|[0-9]){END})",
        lambda match: f"{spell_cardinal(match['feet'])} foot {spell_cardinal(match['inches'])}",
    ),
    # $20/mo, 5 mg/kg/day, $25/visit
    Rule(
        rf"/ ?(?P<unit>{build_alternation(PER)}){WORD_END}",
        lambda match: f" per {PER[match['unit']]}",
        when=r"(?<=[0-9][^/\n]{0,12}(?:/[a-z]{1,3})?)",
    ),
    Rule("/(?=[a-z]{3})", " per ", when=r"(?<=[$€£][0-9,.]{1,10})"),
    # 22 x 14 x 9, 8x10
    Rule(
        rf"(?P<number>{NUMBER}) ?[x×] ?(?=[0-9])",
        lambda match: f"{spell_quantity(match['number'])} by ",
        when=r"(?<=[0-9] ?[x×] ?)",
    ),
    Rule(
        rf"(?P<number>{NUMBER})(?:[x×](?=[0-9])| [x×] (?={NUMBER} [x×] ))",
        lambda match: f"{spell_quantity(match['number'])} by ",
    ),
    # a 55" screen, 14 x 9 in
    Rule(rf"(?P<number>{NUMBER})(?P<gap>)(?P<unit>[\"']){WORD_END}", _spell_measure, when=_OUTSIDE_QUOTES),
    Rule("[x×](?= [0-9])", "by", when=r"(?<=[0-9](?:['\"′″]| ?(?:ft|in|cm|mm)\.?) )"),
    # "2 in" is more often the start of "2 in stock".
    Rule(
        rf"(?P<number>{NUMBER})(?:(?P<gap>[ \-]?)(?P<unit>{_INCHES})|(?P<gap>)(?P<unit>in){WORD_END})", _spell_measure
    ),
    Rule(
        rf"(?P<number>{NUMBER})(?P<gap> )(?P<unit>in){WORD_END}(?! [\p{{L}}0-9]|-)",
        _spell_measure,
        when=r"(?<=[0-9] ?(?:[x×]|ft\.?|in\.? [x×]) ?|(?i:measure|length|width|height|depth|diameter)[^.\n]{0,30})",
    ),
    Rule(
        rf"(?P<number>{NUMBER})(?P<gap>)(?P<unit>s){WORD_END}",
        _spell_measure,
        when=build_lookbehind("(?:for|wait|every|within) "),
    ),
    # 10k, 2.0T, 2x
    Rule(rf"(?P<number>{NUMBER})(?P<letter>[kKmM]|(?<=\.[0-9]++)[A-Z]){WORD_END}", _spell_letter_suffix),
    Rule(
        rf"(?P<number>{NUMBER})(?:[x×]{WORD_END}| [x×](?= [0-9$]))",
        lambda match: f"{spell_quantity(match['number'])} times",
    ),
]

NUMBERS = [
    Rule(rf"(?P<number>[0-9][0-9,]*+)(?i:st|nd|rd|th){WORD_END}", _spell_ordinal_match),
    # the 1990s, your 20s
    Rule(
        rf"['’]?(?P<year>(?:1[0-9]|20)?[0-9]0)['’]?s{WORD_END}",
        _spell_decade,
        when=build_lookbehind("(?:the|your|their|his|her|early|late|mid|low|high|upper)[ -]"),
    ),
    Rule(rf"(?:(?P<year>(?:1[89]|20)[0-9]0)['’]?|['’](?P<year>[2-9]0))s{WORD_END}", _spell_decade),
    Rule(rf"(?:19|20)[0-9][0-9]{END}{NOT_A_COUNT}", lambda match: spell_year(match[0])),
    Rule(rf"(?:19|20)[0-9][0-9]{END}", lambda match: spell_year(match[0]), when=build_lookbehind("(?:in|since|year) ")),
    Rule(rf"['’](?P<year>[0-9][0-9]){END}(?!['’]| )", lambda match: spell_year(match["year"]), when="(?<= )"),
    Rule(
        rf"1[0-8][0-9][0-9]{END}(?! [a-z]{{2,20}}s{WORD_END})",
        lambda match: spell_year(match[0]),
        when=build_lookbehind("(?:in|since|year) "),
    ),
    # A dash with spaces makes a range only where one is expected: "Option 1 - 20 GB" is none.
    Rule(rf"(?P<number>{NUMBER}){DASH}(?=(?P<upper>{NUMBER}))", _spell_range_start),
    Rule(rf"(?P<number>{NUMBER}){SPACED_DASH}(?=(?P<upper>{NUMBER})(?!:))", _spell_range_start, when=_OPENS_A_RANGE),
    Rule(rf"{DASH}(?=[0-9])", " to ", when=r"(?<=[0-9%]|[0-9][A-Z]|0s)"),
    Rule(rf"[\-−](?={_SIGN}?\.?[0-9])", "minus ", when=r"(?<=[\s(:=~])(?<![0-9%] )"),
    # v2.1, 192.168.0.1, 3:1
    Rule(r"v(?=[0-9]++\.[0-9])", "version "),
    Rule(
        r"[0-9]{1,3}(?:\.[0-9]{1,3}){2,3}" + rf"(?!{WORD}|[.,][0-9])",
        lambda match: " dot ".join(map(spell_quantity, match[0].split("."))),
    ),
    Rule(rf"(?P<number>{NUMBER}):(?=[0-9]{{1,4}}{END})", lambda match: f"{spell_quantity(match['number'])} to "),
    # "Twenty 5 mg tablets" are not twenty-five.
    Rule(
        rf"(?!{GROUPED_INTEGER})[0-9]{{1,3}}(?= [1-9])",
        lambda match: f"{spell_quantity(match[0])},",
        when=r"(?<![/:.\-])",
    ),
    Rule(NUMBER + END + NOT_A_COUNT, _spell_plain_number),
    Rule(NUMBER + END, lambda match: spell_quantity(match[0])),
]
