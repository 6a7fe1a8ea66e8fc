"""Phone numbers, reference codes and other numeric identifiers."""

from offhook.text.english.numbers import (
    END,
    NOT_A_COUNT,
    WORD_END,
    build_lookbehind,
    select_range_word,
    spell_characters,
    spell_digit_groups,
    spell_pairs,
    spell_quantity,
    spell_year,
)
from offhook.text.numerals import ALPHANUMERIC_CODE, is_quantity, is_year_range
from offhook.text.patterns import Match, Regex, build_alternation
from offhook.text.rewriter import Rule, get_text_before

STREET_TYPES = {"St": "Street", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Dr": "Drive", "Ln": "Lane"}
STREET_TYPES |= {"Ct": "Court", "Pl": "Place", "Pkwy": "Parkway", "Hwy": "Highway", "Sq": "Square"}
STREET_NAME = r"(?:[NSEW]\.? )?(?:(?:[A-Z][a-z]{1,15}|[0-9]{1,3}(?:st|nd|rd|th)) ){1,3}"
STREET_TYPE = build_alternation([*STREET_TYPES, *STREET_TYPES.values(), "Way"])

_RUN = Regex(r"[0-9]+|[A-Z]+")
_IS_A_WORD = Regex(r"(?=.*[AEIOU])(?!.*[^AEIOUY]{4})[A-Z]{4,}")
_IS_A_RATING = Regex("[1-9]00[A-Z]")  # 200A
_CODE_END = r"(?![0-9A-Za-z]|[.,:/\-][0-9]|%)"
_DIGIT_GROUPS = rf"[0-9]{{3,}}+(?:[ \-][0-9]{{3,4}}+)*{_CODE_END}"
_RECORD = "(?:order|account|ticket|policy|claim|case|invoice|booking)"
_AFTER_A_CODE_WORD = build_lookbehind(
    r"(?:(?:code|pin|passcode|password|otp|number|id|digits|reference|locator|zip|extension|last four|last 4)"
    r"(?: is| are| was| of)?|last (?:four|4) [a-z ]{1,40} (?:is|are)"
    rf"|(?:your|the|for) {_RECORD}"
    r"|text \w{2,12} to|confirmation|ext\.?|call|call or text|dial|ending|ending with|ends with)"
    r"(?<!number of):? [\"“'#]?"
)
_AFTER_A_LOCATION_WORD = build_lookbehind(
    r"(?:flight|room|rm\.?|suite|ste\.?|apartment|apt\.?|unit|route|rte\.?|highway|hwy\.?|o\.? box|gate|form|boeing) #?"
)


def _spell_digits(match: Match) -> str:
    return spell_digit_groups(match[0])


def _spell_hyphenated_pair(match: Match) -> str | None:
    """Spell a phone number (555-0142) or a year range. Return None for other ranges (500-1000, 101-105)."""
    first = match["first"]
    second = match["second"]
    if is_year_range(first, second):
        return f"{spell_year(first)} to {spell_year(second)}"
    is_score = len(first) < 3 and len(second) < 3
    if first == second and is_score and int(first) > 12:  # 50-50
        return f"{spell_quantity(first)} {spell_quantity(second)}"
    is_short_or_round = len(first) < 3 or len(second) == 3 or (first[-1] + second[-1] in ("00", "10", "09"))
    is_measure = match["uncounted"] is None and (len(first + second) != 7 or second[-1] == "0")
    is_range = (is_short_or_round or is_measure) and int(first) < int(second) < 100_000
    return (
        None if (is_score or is_range) and is_quantity(first) and is_quantity(second) else spell_digit_groups(match[0])
    )


def _spell_code(match: Match) -> str | None:
    """Spell a code (X7K-9QP) by character, except for a short number such as a gate, seat or vitamin has."""
    groups = match[0].split("-")
    runs = _RUN.findall(match[0])
    numbers = [run for run in runs if run.isdecimal()]
    if len(numbers) in (0, len(runs)):
        return None
    if len(runs) == 2 and (len(numbers[0]) <= 2 or _IS_A_RATING.fullmatch(match[0])):
        return " ".join(spell_quantity(run) if run.isdecimal() else _spell_letters(run) for run in runs)
    return ", ".join(_spell_letters(group) if group.isalpha() else _spell_alphanumeric(group) for group in groups)


def _spell_lowercase_code(match: Match) -> str | None:
    """Spell "ab-12-34" like its uppercase form. Return None for a compound such as "3-5-day"."""
    groups = match[0].upper().split("-")
    if groups[0].isdecimal() and groups[1].isdecimal() and all(len(group) > 2 for group in groups[2:]):
        return None
    return ", ".join(map(_spell_alphanumeric, groups))


def _spell_lettered_range(match: Match) -> str | None:
    """Spell a range such as "A1-A12"."""
    if int(match["first"]) >= int(match["last"]):
        return None
    return f" {select_range_word(get_text_before(match))} ".join(
        f"{match['letter']} {spell_quantity(match[end])}" for end in ("first", "last")
    )


def _spell_letters(letters: str) -> str:
    return letters if _IS_A_WORD.fullmatch(letters) else spell_characters(letters)


def _spell_alphanumeric(group: str) -> str:
    return " ".join(
        spell_digit_groups(run) if run.isdecimal() else spell_characters(run) for run in _RUN.findall(group)
    )


def _spell_house_number(match: Match) -> str:
    """Spell a house number. The comma distinguishes "350 5th Avenue" from "355th Avenue"."""
    return f"{spell_pairs(match['number'])} {match['letter']}".rstrip() + "," * match["street"][0].isdecimal()


def _spell_identifier(match: Match) -> str:
    """Spell an identifier such as UA 1205, I-405, 1099-INT or 5W-30, with its digits in pairs."""
    return " ".join(
        spell_pairs(run) if run.isdecimal() else spell_characters(run) for run in _RUN.findall(match[0].upper())
    )


PHONE_NUMBERS = [
    Rule(
        rf"\+[0-9]{{1,3}}(?:[ .\-]?\([0-9]{{1,4}}\))?(?:[ \-]?[0-9]|\.(?=[0-9]{{3}})){{7,14}}+{_CODE_END}",
        _spell_digits,
    ),
    Rule(rf"(?:1[ .\-]?)?\([0-9]{{3}}\)[ \-]?[0-9]{{3}}[ .\-][0-9]{{4}}{_CODE_END}", _spell_digits),
    Rule(rf"(?:1[ .\-])?[0-9]{{3}}[ .\-][0-9]{{3}}[ .\-][0-9]{{4}}{_CODE_END}", _spell_digits),
    Rule(
        rf"[2-9][0-9]{{2}}(?<!00)-[0-9]{{4}}{_CODE_END}",
        _spell_digits,
        when=build_lookbehind("(?:call|dial|text)(?: us at)? "),
    ),
    Rule(rf"[0-9]{{4}}(?: [0-9]{{4}}){{2,7}}(?: [0-9]{{1,3}}(?![ \-][a-z]))?{_CODE_END}", _spell_digits),
    Rule(rf"0[0-9]{{2,4}}(?: [0-9]{{3,6}}){{1,3}}{_CODE_END}", _spell_digits),
    Rule(r"\*[0-9]{1,4}#?", lambda match: spell_characters(match[0]), when=r"(?<=\s)"),
    # 555-0142 x12
    Rule(
        r"x(?=[0-9]{2,5})[0-9]++",
        lambda match: f"extension {spell_characters(match[0][1:])}",
        when=r"(?<=[0-9][.\-][0-9]{4},? )",
    ),
]

LABELLED = [
    # code 4821, #4821, ending in 4821, XXXX-4821
    Rule(_DIGIT_GROUPS, _spell_digits, when=_AFTER_A_CODE_WORD + r"(?<!(?i: is| are| was| of|call|text) )"),
    # The code is 4821, but: the code is 200 characters long.
    Rule(rf"(?:[2-9]11|988){_CODE_END}(?! [0-9])|{_DIGIT_GROUPS}{NOT_A_COUNT}", _spell_digits, when=_AFTER_A_CODE_WORD),
    # Order 55012 items have shipped, but: you can claim 55012 points.
    Rule(
        rf"[0-9]{{5,}}+(?<!00){_CODE_END}",
        _spell_digits,
        when=build_lookbehind(f"{_RECORD} ") + r"(?<!\b(?i:to|can|may|will|please|I|we|you) [a-z]{4,7} )",
    ),
    Rule(rf"0x[0-9A-Fa-f]{{2,16}}{WORD_END}", lambda match: _spell_alphanumeric(match[0].upper())),
    Rule(
        rf"[0-9]{{3,}}+{_CODE_END}",
        _spell_digits,
        when=r"(?:(?<=[#•])|(?<=(?i:card|account|number|checking|savings|visa)[^.\n]{0,30} end(?:s|ing) in ))",
    ),
    Rule(rf"(?!19|20)[0-9]{{4}}{_CODE_END}", _spell_digits, when=build_lookbehind("end(?:s|ing) in ")),
    Rule(rf"(?:[X*x]{{4}}[ \-]?)++(?P<shown>[0-9]{{2,4}}){WORD_END}", lambda match: spell_digit_groups(match["shown"])),
    # booking reference QXKLMP
    Rule(
        rf"[A-Z]{{5,8}}{WORD_END}",
        lambda match: spell_characters(match[0]),
        when=build_lookbehind(
            r"(?:(?:confirmation|booking|reservation) (?:code|number|reference)|locator|reference)(?: is)?:? "
        ),
    ),
    # flight UA 1205, room 305, Boeing 737-800, 1250 Main Street
    Rule(rf"(?:[A-Z]{{2}} ?|[A-Z][0-9] )?[0-9]{{3,4}}{_CODE_END}", _spell_identifier, when=_AFTER_A_LOCATION_WORD),
    Rule(
        "(?P<model>7[0-9]7)-(?=[0-9])",
        lambda match: f"{spell_pairs(match['model'])} dash ",
        when=build_lookbehind("boeing "),
    ),
    Rule(
        rf"(?P<number>[0-9]{{1,4}})(?P<letter>[A-Z]?)(?= (?P<street>{STREET_NAME}|[A-Z] ){STREET_TYPE}{WORD_END})",
        _spell_house_number,
    ),
    # Option 1 100 minutes: the space is no thousands separator.
    Rule(
        "[0-9]{1,3}(?= [1-9][0-9]{2})",
        lambda match: f"{spell_quantity(match[0])},",
        when=build_lookbehind("(?:option|plan|step|line|press|page|room|gate|day|week|number) "),
    ),
    # Austin, TX 78700
    Rule(rf"[0-9]{{5}}(?:-[0-9]{{4}})?{_CODE_END}", _spell_digits, when=r"(?<=, [A-Z]{2} )"),
    # Savings plans, tax forms, highways and motor oils
    Rule(rf"(?:40[13]|457)\([kb]\)|(?:40[13][kKb]|457b|109[589]-[A-Z]{{1,4}}){WORD_END}", _spell_identifier),
    Rule(rf"(?:(?:I|US)-[1-9][0-9]{{2}}|[0-9]{{1,2}}W-?[1-9][0-9]{{1,2}}){_CODE_END}", _spell_identifier),
    # Seat 12L is not twelve liters.
    Rule(
        rf"(?P<row>[0-9]{{1,2}}(?:\.5)?)(?P<letter>[A-Z]){WORD_END}",
        lambda match: f"{spell_quantity(match['row'])} {match['letter']}",
        when=build_lookbehind(
            r"(?:seats?|unit|gate|apartment|apt\.?|room|suite|size) (?:is |are )?"
            r"(?:[0-9]{1,2}[A-Z](?:-|, |,? and |,? or )){0,4}"
        ),
    ),
]

CODES = [
    Rule(
        rf"(?P<letter>[A-Z])(?P<first>[1-9][0-9]?)[\-–](?P=letter)(?P<last>[1-9][0-9]?){END}(?!-[A-Z0-9])",
        _spell_lettered_range,
        when=build_lookbehind("(?:gates|rows|seats|rooms|units|aisles|sections|lots|between) "),
    ),
    Rule(rf"[0-9]++(?:-[0-9]++){{2,}}+{END}", _spell_digits),
    Rule(
        rf"(?P<first>[0-9]{{1,12}})[\-–](?P<second>[0-9]{{1,12}}){END}(?!-[A-Z])(?P<uncounted>{NOT_A_COUNT})?",
        _spell_hyphenated_pair,
    ),
    # 1-413-te-b: a hyphen in a longer chain does not mark a range.
    Rule(
        rf"(?=[a-z0-9\-]{{0,40}}?[0-9]-[0-9])[a-z0-9]{{1,10}}+(?:-[a-z0-9]{{1,10}}+){{2,9}}+{END}",
        _spell_lowercase_code,
    ),
    Rule(ALPHANUMERIC_CODE + END, _spell_code),
    Rule(rf"[a-z]{{1,3}}[0-9]{{4,20}}{END}", lambda match: _spell_alphanumeric(match[0].upper())),
]
