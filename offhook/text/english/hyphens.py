"""Hyphens between numbers that do not mark a range: subtractions, vanity numbers and labelled codes."""

from offhook.text.arithmetic import build_subtraction_rules
from offhook.text.english.numbers import (
    END,
    NOT_A_COUNT,
    NUMBER,
    build_lookbehind,
    spell_characters,
    spell_digit_groups,
    spell_pairs,
    spell_quantity,
)
from offhook.text.patterns import Match, Regex
from offhook.text.rewriter import Rule

_RUN = Regex("[0-9]+|[A-Za-z]+")
_IS_A_WORD = Regex("(?i)(?=.*[aeiouy])..+")
_HYPHENATED_PAIR = rf"[0-9]++-[0-9]++{END}(?!-[A-Z0-9]|/){NOT_A_COUNT}"
_AFTER_A_NAME_LABEL = build_lookbehind(
    r"(?:model|form|item|part|lot|section|rule|version|figure|table|unit|room|suite|apartment|apt\.?):? #?"
)
_AFTER_A_CODE_LABEL = build_lookbehind(
    r"(?:code|pin|passcode|password|id|reference|ref\.?|sku|serial|error|extension|ticket|policy|invoice"
    "|account|confirmation|(?<!(?:that|this|any|which) )case"
    r"|(?:your|the) (?:order|claim)|(?<!\b(?:a|any|the) )number|no\.)(?: is)?:? #?|#"
)


def _spell_vanity_number(match: Match) -> str:
    """Spell "1-800-GO-FEDEX" with its words capitalized, so that a model does not spell them out."""
    area_code = match["area_code"]
    prefix = spell_pairs(area_code) if area_code.endswith("00") else spell_characters(area_code)
    parts = [
        run.capitalize() if _IS_A_WORD.fullmatch(run) else spell_characters(run) for run in _RUN.findall(match["name"])
    ]
    return f"{'one ' if match['country_code'] else ''}{prefix}, {' '.join(parts)}"


def _spell_labelled_name(match: Match) -> str:
    """Spell groups of at most two digits as numbers, as in "section 5-12", and any others by digit."""
    groups = match[0].split("-")
    if all(len(group) <= 2 and not group.startswith("0") for group in groups):
        return " dash ".join(map(spell_quantity, groups))
    return spell_digit_groups(match[0])


def _spell_subtraction(match: Match) -> str | None:
    """Spell "7-2 is 5" as a subtraction only if it is correct, unlike "9-5 is 8 hours"."""
    if int(match["first"]) - int(match["second"]) != int(match["result"]):
        return None
    return f"{spell_quantity(match['first'])} minus {spell_quantity(match['second'])}"


HYPHENS = [
    *build_subtraction_rules(
        NUMBER,
        lambda match: spell_quantity(match[0]),
        minus=" minus ",
        equals="equals",
        question=r"\b(?i:what is|what['’]s|calculate|subtract:|compute)",
    ),
    Rule(
        r"(?:(?P<country_code>\+?1)[\-. ])?(?:\((?P<area_code>[2-9][0-9]{2})\)[\- ]?|(?P<area_code>[2-9][0-9]{2})[\-.])"
        r"(?(country_code)|(?=[0-9\-]{0,8}[A-Z]{2}))(?=(?:-?[A-Za-z0-9]){7})(?=[0-9\-]{0,8}[A-Za-z]{2})"
        rf"(?P<name>[A-Za-z0-9]{{1,12}}+(?:-[A-Za-z0-9]{{1,12}}+){{0,3}}+){END}",
        _spell_vanity_number,
    ),
    Rule(r"(?P<first>[0-9]{1,9})-(?P<second>[0-9]{1,9})(?= is (?P<result>[0-9]{1,9})(?![0-9]))", _spell_subtraction),
    # "Order 12-345" names an order, but "order 50-100" gives a quantity.
    Rule(
        rf"(?=[0-9]++-[0-9]{{3,}}+(?<!0)){_HYPHENATED_PAIR}",
        lambda match: spell_digit_groups(match[0]),
        when=build_lookbehind("(?:order|claim|booking) "),
    ),
    # The digits that follow a vanity number: 1-800-273-TALK (8255)
    Rule(r"[0-9]{3,7}(?=\))", lambda match: spell_digit_groups(match[0]), when=r"(?<=[0-9]-[A-Z\-]{3,12} \()"),
    Rule(_HYPHENATED_PAIR, lambda match: spell_digit_groups(match[0]), when=_AFTER_A_CODE_LABEL),
    Rule(_HYPHENATED_PAIR, _spell_labelled_name, when=_AFTER_A_NAME_LABEL),
]
