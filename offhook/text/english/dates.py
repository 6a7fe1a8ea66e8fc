"""Dates and times of day."""

# ruff: noqa: SIM905

from offhook.text.english.numbers import (
    DASH,
    END,
    NOT_A_COUNT,
    SPACED_DASH,
    WORD_END,
    build_lookbehind,
    select_range_word,
    spell_cardinal,
    spell_ordinal,
    spell_pairs,
    spell_year,
)
from offhook.text.numerals import is_season
from offhook.text.patterns import Match, build_alternation
from offhook.text.rewriter import Rule, get_text_before

MONTHS = "January February March April May June July August September October November December".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
SHORT_MONTHS = {name[:3]: name for name in MONTHS if name != "May"} | {"Sept": "September"}
SHORT_WEEKDAYS = {name[:3]: name for name in WEEKDAYS} | {"Tues": "Tuesday", "Thur": "Thursday", "Thurs": "Thursday"}
_NAMES = SHORT_MONTHS | SHORT_WEEKDAYS
_MONTH_NAMES = {name: name for name in MONTHS} | SHORT_MONTHS
# In lowercase, "may", "march" and "mar" are more often verbs.
LOWERCASE_MONTHS = {name.lower(): full for name, full in _MONTH_NAMES.items() if name not in ("May", "March", "Mar")}
_MONTH_NAMES |= LOWERCASE_MONTHS | {name.upper(): full for name, full in _MONTH_NAMES.items()}

MONTH = build_alternation([*MONTHS, *SHORT_MONTHS])
_MONTH_IN_ANY_CASE = build_alternation(_MONTH_NAMES)
WEEKDAY = build_alternation([*WEEKDAYS, *SHORT_WEEKDAYS])
_DAY = r"(?:3[01]|[12][0-9]|0?[1-9])"
_DAY_SUFFIX = r"(?:st|nd|rd|th)"
_PADDED_MONTH = "(?P<month>1[0-2]|0[1-9])"
_HOUR = r"(?:2[0-4]|[01]?[0-9])"
_MERIDIEM = rf"(?:[aApP](?:\. ?[mM]|[mM]|(?<=:[0-5][0-9].)){WORD_END})"
_CLOCK = rf"{_HOUR}(?::[0-5][0-9])?"
_AMBIGUOUS_NAMES = {"Jan", "Mar", "Jun", "Aug", "Dec", "Mon", "Wed", "Thu", "Sat", "Sun"}
AFTER_A_DATE_WORD = (
    rf"(?:on|by|due:?|until|from|since|before|after|through|as of|date(?::| is)?|day,|{WEEKDAY}\.?,?"
    "|(?:start|end|open|clos|arriv|renew)(?:e?s|ed|ing)|effective|(?:scheduled|booked|set) for|appointment is) "
)
_NOT_A_TIME = rf"(?! ?{_MERIDIEM})"


def spell_date(month: int, day: int, year_digits: str | None) -> str | None:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    return f"{MONTHS[month - 1]} {spell_ordinal(day)}" + (f", {spell_year(year_digits)}" if year_digits else "")


def _spell_iso_date(match: Match) -> str | None:
    words = spell_date(int(match["month"]), int(match["day"]), match["year"])
    return words and words + " at " * bool(match["time"])


def _spell_numeric_date(match: Match) -> str | None:
    """Spell a numeric date. One with an ambiguous field order, such as 03/04/2025, is read as written."""
    first = int(match["first"])
    second = int(match["second"])
    if first != second and max(first, second) <= 12:
        return f"{spell_cardinal(first)} slash {spell_cardinal(second)} slash {spell_year(match['year'])}"
    return spell_date(min(first, second), max(first, second), match["year"])


def _spell_year_and_month(match: Match) -> str | None:
    if match[0].startswith(match["year"]) and is_season(match["year"], match["month"]):
        return None
    return f"{MONTHS[int(match['month']) - 1]} {spell_year(match['year'])}"


def _spell_months_and_days(match: Match) -> str:
    days = zip(match.captures("month"), match.captures("day"), strict=True)
    return f" {select_range_word(get_text_before(match))} ".join(
        f"{MONTHS[int(month) - 1]} {spell_ordinal(day)}" for month, day in days
    )


def _spell_days(match: Match) -> str:
    return " to ".join(map(spell_ordinal, match.captures("day")))


def _spell_days_of_month(match: Match) -> str:
    article = "" if get_text_before(match).lower().endswith("the ") else "the "
    return f"{article}{_spell_days(match)} of {_MONTH_NAMES[match['month']]}"


def _expand_names(match: Match) -> str:
    return " to ".join(_NAMES.get(name, name) for name in match.captures("name"))


def _spell_time(clock: str, meridiem: str | None) -> str:
    hour, _, minute = clock.partition(":")
    words = spell_cardinal(hour)
    if minute.strip("0"):
        words += f" {spell_pairs(minute)}"
    elif minute and not meridiem:
        words += " o'clock" if 1 <= int(hour) <= 12 else " hundred"
    return f"{words} {meridiem[0].upper()} M" if meridiem else words


def _spell_time_of_day(match: Match) -> str:
    groups = match.groupdict()
    seconds = int(groups.get("seconds") or 0)
    return _spell_time(groups["clock"], groups.get("meridiem")) + (
        f" and {spell_cardinal(seconds)} seconds" if seconds else ""
    )


def _spell_hour_and_minute(match: Match) -> str:
    return _spell_time(f"{match['hour']}:{match['minute']}", match.groupdict().get("meridiem"))


def _spell_minutes_and_seconds(match: Match) -> str:
    counts = {"minute": int(match["minutes"]), "second": int(match["seconds"])}
    words = [f"{spell_cardinal(count)} {unit}{'s' * (count > 1)}" for unit, count in counts.items() if count]
    return " and ".join(words) or "zero minutes"


def _spell_time_range_start(match: Match) -> str:
    clock = match["clock"].removesuffix(":00") if match["end_meridiem"] else match["clock"]
    return f"{_spell_time(clock, match['meridiem'])} {select_range_word(get_text_before(match))} "


_DAYS = rf"(?P<day>{_DAY}){_DAY_SUFFIX}?(?:{DASH}(?P<day>{_DAY}){_DAY_SUFFIX}?{END}{_NOT_A_TIME})?"
_ANY_DAY = rf"(?P<month>1[0-2]|0?[1-9])/(?P<day>{_DAY})"
_UNAMBIGUOUS_DAY = r"(?P<month>1[0-2]|0?[1-9])/(?P<day>1[3-9]|2[0-9]|3[01])"
"""A month and a day above 12."""
_NOT_16THS = "(?<![13579]/16)"
_NOT_INCHES = r"(?![\"″]|[ \-]?in(?:ch|\.)| of an )"
_RANGE_SEPARATOR = rf"(?:{SPACED_DASH}| to )"
_NOT_AN_EXPIRY_OR_A_RATIO = r"(?<!(?i:exp|valid|\b(?:dilut|ratio|odds))[^.\n]{0,20})"
_AFTER_A_MONTH = rf"\b(?:{_MONTH_IN_ANY_CASE}|(?i:{build_alternation(SHORT_MONTHS)})\.) "

DATES = [
    Rule(
        r"(?P<year>[12][0-9]{3})([\-/])(?P<month>[01][0-9])\2(?P<day>[0-3][0-9])(?:(?P<time>T)|(?![0-9\-]))",
        _spell_iso_date,
    ),
    Rule(rf"(?P<first>{_DAY})([\-/.])(?P<second>{_DAY})\2(?P<year>(?:19|20)[0-9][0-9]){END}", _spell_numeric_date),
    Rule(rf"(?P<first>{_DAY})/(?P<second>{_DAY})/(?P<year>[0-9][0-9]){END}", _spell_numeric_date),
    # March 5, 5 March, March 5 - April 2
    Rule(rf"{_DAYS}{END}{_NOT_A_TIME}{NOT_A_COUNT}(?! of )", _spell_days, when=rf"(?<={_AFTER_A_MONTH})"),
    # December 24 and 31.
    Rule(
        rf"{_DAYS}(?=[.,;?](?![0-9]))", _spell_days, when=rf"(?<={_AFTER_A_MONTH}{_DAY}{_DAY_SUFFIX}? (?:and|or|&|to) )"
    ),
    # 12/24-1/2, due 3/31 and expires 09/2027, but not the card that expires 09/27
    Rule(
        rf"(?:{_UNAMBIGUOUS_DAY}{_NOT_16THS}{_RANGE_SEPARATOR}{_ANY_DAY}|{_ANY_DAY}{_RANGE_SEPARATOR}{_UNAMBIGUOUS_DAY}{_NOT_16THS}){END}(?!/)",
        _spell_months_and_days,
        when="(?<!/)" + _NOT_AN_EXPIRY_OR_A_RATIO,
    ),
    Rule(
        rf"{_UNAMBIGUOUS_DAY}{END}(?!/){_NOT_INCHES}",
        _spell_months_and_days,
        when=build_lookbehind(AFTER_A_DATE_WORD) + _NOT_AN_EXPIRY_OR_A_RATIO,
    ),
    Rule(rf"{DASH} (?=[0-9]{{1,2}}/[0-9])", "to ", when="(?<=/[0-9]{1,2}/[0-9]{2,4} )"),
    Rule(
        rf"(?:{_PADDED_MONTH}[\-/](?P<year>20[1-9][0-9])|(?P<year>(?:19|20)[0-9][0-9])[\-/]{_PADDED_MONTH}){END}(?![\-/])",
        _spell_year_and_month,
        when=r"(?<![\-/#]|(?i:\b(?:case|order|invoice|number|code|no\.))(?: is)?:? )",
    ),
    Rule(rf"{_DAYS} (?P<month>{_MONTH_IN_ANY_CASE}){WORD_END}(?! I )", _spell_days_of_month),
    Rule(rf"{DASH} ?(?={MONTH}\.? [0-9])", " to ", when=rf"(?<=\b{MONTH}\.? [0-9]{{1,2}}{_DAY_SUFFIX}? ?)"),
    # "Sat" and "Jan" are also words, so they require an adjacent range, number or preposition.
    Rule(rf"(?P<name>{WEEKDAY})\.?{SPACED_DASH}(?P<name>{WEEKDAY}){WORD_END}", _expand_names),
    Rule(rf"(?P<name>{MONTH})\.?{SPACED_DASH}(?P<name>{MONTH}){WORD_END}", _expand_names),
    Rule(rf"(?P<name>{build_alternation(SHORT_MONTHS)})\.?(?= [0-9])", _expand_names),
    Rule(
        rf"(?P<name>{build_alternation(LOWERCASE_MONTHS)})(?:(?<=\b[a-z]{{3}})\.)?(?= [0-9])",
        lambda match: LOWERCASE_MONTHS[match["name"]],
    ),
    Rule(
        rf"1[0-8][0-9][0-9]{END}{NOT_A_COUNT}",
        lambda match: spell_year(match[0]),
        when=rf"(?<={_AFTER_A_MONTH}(?:{_DAY},? )?)",
    ),
    Rule(rf"(?P<name>{build_alternation(SHORT_WEEKDAYS)})\.?(?=[,:]? (?:[0-9]|{MONTH}{WORD_END}))", _expand_names),
    Rule(rf"(?P<name>{build_alternation(_NAMES.keys() - _AMBIGUOUS_NAMES)}){WORD_END}", _expand_names),
    Rule(
        rf"(?P<name>{build_alternation(_AMBIGUOUS_NAMES)}){WORD_END}(?![ \-][A-Z]|['’])",
        _expand_names,
        when=build_lookbehind("(?:on|in|until|since|next|this|last|every|open|closed) "),
    ),
    Rule(rf"M{DASH}F{WORD_END}", "Monday to Friday"),
]

_SHORT_TIME = rf"(?P<clock>1[0-2]|[1-9])(?P<meridiem>[ap]){WORD_END}"
_TIME_WORD = "(?:at|until|till|before|after) "  # A price goes up "by 5p".
_UNAMBIGUOUS_TIME = rf"(?:[0-9]{{1,2}}(?::[0-9][0-9][ap]m?|[ap]m)|{_TIME_WORD}[0-9]{{1,2}}[ap])"
_TIME_SEPARATOR = rf"(?:{_RANGE_SEPARATOR}|, |,? (?:or|and) )"

TIMES = [
    Rule(
        rf"(?P<minutes>[0-9]{{1,2}}):(?P<seconds>[0-5][0-9]) min(?:ute)?s{WORD_END}",
        _spell_minutes_and_seconds,
        when=r"(?<!\b(?i:the) )",
    ),
    Rule(
        rf"(?P<clock>{_CLOCK})(?: ?(?P<meridiem>{_MERIDIEM})\.?)?(?:{DASH}|(?<![ \n][0-9]{{1,2}}) {DASH} )"
        rf"(?=(?:{_CLOCK} ?(?P<end_meridiem>{_MERIDIEM})|{_HOUR}:[0-5][0-9]{END}|noon|midnight))",
        _spell_time_range_start,
    ),
    Rule(rf"(?P<clock>{_CLOCK})(?::(?P<seconds>[0-5][0-9]))? ?(?P<meridiem>{_MERIDIEM})", _spell_time_of_day),
    Rule(
        rf"(?P<clock>{_HOUR}:[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?(?: o'clock)?{END}",
        _spell_time_of_day,
    ),
    Rule(
        rf"(?P<hour>1[0-2]|[1-9])\.(?P<minute>[0-5][0-9]) ?(?P<meridiem>{_MERIDIEM})",
        _spell_hour_and_minute,
    ),
    # At 9 30 am, as a transcript may have it, but not "May 9 10 am"
    Rule(
        rf"(?P<hour>1[0-2]|[1-9]) (?P<minute>0[0-9]|1[3-9]|[2-5][0-9]) ?(?P<meridiem>{_MERIDIEM})",
        _spell_hour_and_minute,
    ),
    # 8a-5p, at 2p. Elsewhere, "9a" may be an exit and "2p" a price.
    Rule(rf"{_SHORT_TIME}(?<=a)(?={_TIME_SEPARATOR}{_HOUR}(?::[0-5][0-9][ap]m?|am|pm?){WORD_END})", _spell_time_of_day),
    Rule(
        rf"{_SHORT_TIME}(?!/| (?:a|an|per|each){WORD_END})",
        _spell_time_of_day,
        when=build_lookbehind(f"{_TIME_WORD}|{_UNAMBIGUOUS_TIME}{_TIME_SEPARATOR}"),
    ),
    Rule(rf"(?=[0-9]++p){_SHORT_TIME}", _spell_time_of_day, when=build_lookbehind(f"[0-9]{{1,2}}a{_TIME_SEPARATOR}")),
    Rule(rf"{DASH}(?={_CLOCK}[ap]m?{WORD_END})", " to ", when="(?<=[0-9](?:a|[ap]m|:[0-9][0-9]p))"),
    # Open 9h00 to 17h30. Elsewhere, 2h30 is a length of time.
    Rule(
        rf"(?P<hour>{_HOUR})h(?P<minute>[0-5][0-9]){END}",
        _spell_hour_and_minute,
        when=build_lookbehind(f"(?:at|open|until|till) (?:[0-9h]{{4,5}}{_RANGE_SEPARATOR})?"),
    ),
    Rule(rf"24/7{END}", "twenty-four seven"),
]
