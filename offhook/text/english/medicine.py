"""Prescription and clinical abbreviations, expanded for patients."""

from offhook.text.english.numbers import (
    DASH,
    END,
    NUMBER,
    WORD_END,
    parse_number,
    spell_cardinal,
    spell_quantity,
)
from offhook.text.english.quantities import ARTICLES
from offhook.text.patterns import Match, Regex, build_alternation
from offhook.text.rewriter import Rule, get_text_before

DIRECTIONS = {"qd": "once a day", "bid": "twice a day", "tid": "three times a day", "qid": "four times a day"}
DIRECTIONS |= {"qod": "every other day", "qhs": "at bedtime", "prn": "as needed", "po": "by mouth"}
_DOTTED = build_alternation(".".join(short) for short in DIRECTIONS)
_DOSE = "(?:[0-9] ?|one |two )(?:(?:mg|mcg|ml|(?:tab|tablet|capsule|puff|drop)s?),?|(?:cap|unit)s?)"
_AFTER_A_DOSE = (
    rf"(?<=(?i:{_DOSE} (?:(?:{build_alternation(DIRECTIONS)}|{_DOTTED}\.|q[0-9\-]{{1,5}}h|by mouth),? ){{0,3}}))"
)
_TWO_DRUGS = Regex(
    r"(?i:[a-z][\-/](?:HCTZ|hydrochlorothiazide|chlorthalidone|levodopa|[a-z]{3,9}(?:pril|sartan|statin))) \Z"
)


def _expand_direction(match: Match) -> str:
    return DIRECTIONS[match["short"].replace(".", "").lower()]


def _spell_interval(match: Match) -> str:
    hours = match.captures("hours")
    return "every hour" if hours == ["1"] else f"every {' to '.join(map(spell_cardinal, hours))} hours"


def _spell_age(match: Match) -> str:
    is_attributive = get_text_before(match).lower().endswith((*ARTICLES, "my ", "your ", "the "))
    return f"{spell_cardinal(match['age'])} year{'' if is_attributive or match['age'] == '1' else 's'} old"


def _spell_combination_strength(match: Match) -> str | None:
    """Spell the first strength of a combination drug (875-125 mg, 5-325 mg), which is not a dose range."""
    first = parse_number(match["first"])
    second = parse_number(match["second"])
    is_range = (not first or first < second <= 10 * first) and not _TWO_DRUGS.search(get_text_before(match))
    return None if is_range else f"{spell_quantity(match['first'])} dash "


MEDICINE = [
    # The final period is kept if it also ends the sentence.
    Rule(
        rf"(?P<short>(?i:{_DOTTED}))(?<!P\.O){WORD_END}(?!\.? (?i:box))(?:\.(?=[,;:?!)]| [a-z0-9(]))?",
        _expand_direction,
    ),
    # Without periods, "bid" and "PO" are ambiguous.
    Rule(
        rf"(?P<short>(?i:{build_alternation(DIRECTIONS)})){WORD_END}(?! (?i:box|number|#|[0-9]{{3}}))",
        _expand_direction,
        when=_AFTER_A_DOSE,
    ),
    Rule(rf"[qQ]\.?(?P<hours>[0-9]{{1,2}})(?:{DASH}(?P<hours>[0-9]{{1,2}}))?(?:hrs?|h|H){WORD_END}", _spell_interval),
    Rule(rf"[x×] ?(?=[0-9]{{1,2}} (?:day|week)s?{WORD_END})", "for ", when=r"(?<=[A-Za-z.] )"),
    # The space between a count and a size is no thousands separator: "2 500 mg tablets", "3 100-watt bulbs".
    Rule(
        r"[0-9]{1,3}(?= [1-9][0-9]{2}(?:[/x(]|-[a-z]|(?:-[0-9]++)? ?(?:mc?g|m[lL]|g|IU|oz|W|[GM]B|(?:milli)?grams?"
        "|dollar|euro|pound|watt)(?![a-z])))",
        lambda match: f"{spell_quantity(match[0])},",
    ),
    Rule(
        rf"(?P<first>{NUMBER}){DASH}(?=(?P<second>{NUMBER}) ?mc?g{WORD_END})",
        _spell_combination_strength,
        when=r"(?<!\b(?i:from|between|range of) )",
    ),
    Rule(rf"(?P<age>[0-9]{{1,3}})[ \-]?y/o{WORD_END}(?!/)", _spell_age),
    # The diagnosis E11.9
    Rule(
        rf"(?P<letter>[A-Z])(?P<number>[0-9]{{1,2}}\.[0-9]{{1,4}}){END}",
        lambda match: f"{match['letter']} {spell_quantity(match['number'])}",
    ),
]
