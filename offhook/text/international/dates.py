"""Dates and times of day."""

from functools import partial

from offhook.text.international.locale import Locale
from offhook.text.international.syntax import DAY, END, YEAR, build_lookbehind, is_preceded_by
from offhook.text.numerals import is_season
from offhook.text.patterns import NEVER, Match
from offhook.text.rewriter import Rule

_DAY = f"(?P<day>{DAY})"
_MONTH = "(?P<month>1[0-2]|0?[1-9])"
_PADDED_MONTH = "(?P<month>1[0-2]|0[1-9])"
_YEAR = f"(?P<year>{YEAR})"
_RECENT_YEAR = "(?P<year>(?:19|20)[0-9]{2})"
_HOUR = "(?P<hour>2[0-4]|[01]?[0-9])"
_MINUTE = "(?P<minute>[0-5][0-9])"
_SEPARATOR = r"[\-/.·]"


def build_date_rules(locale: Locale) -> list[Rule]:
    spell_date = partial(_spell_date, locale, locale.date)
    date_end = rf"(?:{locale.date_suffix})?{END}"
    short_year = NEVER if locale.is_month_first else "(?P<year>[0-9]{2})"
    return [
        Rule(rf"{_YEAR}{_SEPARATOR}{_MONTH}{_SEPARATOR}{_DAY}{date_end}", spell_date),
        Rule(rf"{_DAY}{_SEPARATOR}{_MONTH}{_SEPARATOR}{_YEAR}{date_end}", spell_date),
        Rule(rf"{_DAY}(?:/{_MONTH}/|\.{_PADDED_MONTH}\.){short_year}{date_end}(?!/)", spell_date),
    ]


def build_partial_date_rules(locale: Locale) -> list[Rule]:
    """Return the rules for dates without a year or a day. They must follow those for units."""
    spell_short_date = partial(_spell_date, locale, locale.month_and_day)
    short_end = rf"{END}(?!/|-[0-9]++(?![/0-9])| ?(?:{locale.count_noun}))"
    short_date = f"{_MONTH}/{_DAY}" if locale.is_month_first else f"{_DAY}/{_MONTH}"
    # A leading zero, a day-first pair in descending order, or a month-first pair with a large day is no fraction.
    not_a_fraction = "0|[0-9]++/0|" + (
        "[0-9]++/(?:1[1-9]|[23][0-9])" if locale.is_month_first else "(?!24/7)1[3-9]|[23][0-9]"
    )
    return [
        Rule(
            rf"(?:{_RECENT_YEAR}[\-/]{_PADDED_MONTH}|{_PADDED_MONTH}[\-/]{_RECENT_YEAR}){short_end}",
            partial(_spell_year_and_month, locale),
            when=rf"(?<![\-/])(?!{build_lookbehind(locale.code_prefix)})",
        ),
        Rule(rf"{short_date}{END}(?={locale.date_particle})", spell_short_date, when="(?<!/)"),
        Rule(
            rf"{short_date}{short_end}(?! d[aeiou']|[的の])",
            spell_short_date,
            when=build_lookbehind(locale.date_prefix),
        ),
        Rule(
            rf"(?!24/7)(?={not_a_fraction}){short_date}{short_end}(?![的の])",
            spell_short_date,
            when=r"(?<!/|(?:有效期|有効期限|유효 ?기간)[^\n]{0,10})",  # A card's expiry date is a month and a year.
        ),
        Rule(
            NEVER if "." in locale.decimal_marks else rf"{_DAY}\.{_PADDED_MONTH}{END}(?:\.(?=[,\-–]| [\p{{Ll}}0-9]))?",
            spell_short_date,
            when=build_lookbehind(locale.date_prefix),
        ),
        Rule(r"0(?P<whole>[1-9])(?= ?[月日号월일])", lambda match: locale.spell_integer(match["whole"])),
    ]


def build_time_rules(locale: Locale) -> list[Rule]:
    spell_time = partial(_spell_time, locale)
    suffix = f"(?:{locale.time_suffix})"
    meridiem = r" ?(?P<meridiem>[aApP])(?:[mM]|\. ?[mM](?:\.(?=,| \p{Ll}))?)" if locale.meridiems else NEVER
    return [
        Rule(rf"{_HOUR}:{_MINUTE}(?::(?P<second>[0-5][0-9]))?(?:{suffix}|{meridiem})?{END}", spell_time),
        Rule(rf"{_HOUR}(?:\.{_MINUTE}(?:{suffix}|{meridiem})|{meridiem}){END}", spell_time),
        Rule(rf"{_HOUR} ?h ?{_MINUTE}(?: ?min)?{END}", spell_time),
    ]


def _spell_date(locale: Locale, template: str, match: Match) -> str:
    day = str(int(match["day"]))
    style = next((style for words, style in locale.day_styles.items() if is_preceded_by(match, words)), "numbering")
    year = match.groupdict().get("year")
    return template.format(
        day=(day == "1" and locale.first_day) or locale.spell_integer(day, style),
        month=locale.months[int(match["month"]) - 1],
        year=year and locale.spell_integer(year, locale.year_style),
    )


def _spell_year_and_month(locale: Locale, match: Match) -> str | None:
    if match[0].startswith(match["year"]) and is_season(match["year"], match["month"]):
        return None
    month = (locale.nominative_months or locale.months)[int(match["month"]) - 1]
    year = locale.spell_integer(match["year"], locale.year_style)
    return locale.join_words(locale.year_and_month.format(month=month, year=year))


def _spell_time(locale: Locale, match: Match) -> str:
    groups = match.groupdict()
    minute = match["minute"] or "00"
    second = int(groups.get("second") or 0)
    hour = int(match["hour"])
    noun = (hour > 12 and locale.afternoon_hour) or locale.hour
    hours = locale.spell_count(str(hour), None, noun, is_genitive=is_preceded_by(match, locale.genitive_after))
    words = (locale.on_the_hour if minute == "00" else locale.time).format(
        hours=hours,
        hour=hours.rpartition(" ")[0],
        minute=locale.spell_integer(str(int(minute))),
        padded_minute=locale.join_words(*map(locale.spell_integer, minute if minute < "10" else [minute])),
    )
    if second:
        words = locale.join_words(words, locale.spell_count(str(second), None, locale.units["s"]))
    if meridiem := groups.get("meridiem"):
        words = locale.meridiems[meridiem.lower()].format(words)
    return locale.join_words(words)
