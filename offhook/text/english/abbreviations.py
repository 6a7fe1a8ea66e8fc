"""Abbreviations and symbols."""

from collections.abc import Mapping

from offhook.text.characters import SENTENCE_END
from offhook.text.english.codes import STREET_NAME, STREET_TYPE, STREET_TYPES
from offhook.text.english.dates import LOWERCASE_MONTHS, MONTH, SHORT_MONTHS, SHORT_WEEKDAYS, WEEKDAY
from offhook.text.english.medicine import DIRECTIONS
from offhook.text.english.numbers import NUMBER, SENTENCE_OPENER, WORD_END, build_lookbehind
from offhook.text.english.quantities import PART
from offhook.text.english.units import UNITS
from offhook.text.patterns import build_alternation
from offhook.text.rewriter import Rule, keep_match

_TITLES = {"Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor", "Capt": "Captain"}
_TITLES |= {"Sgt": "Sergeant", "Lt": "Lieutenant", "Rev": "Reverend", "St": "Saint", "Mt": "Mount", "Ft": "Fort"}
_BEFORE_NUMBERS = {"No": "number", "no": "number", "Ref": "reference", "Tel": "telephone"}
_BEFORE_NUMBERS |= {"Max": "Maximum", "Min": "Minimum", "Fl": "floor"}
_LOCATIONS = {"Apt": "apartment", "Ste": "suite", "Rm": "room", "Bldg": "building", "Rte": "Route", "Hwy": "Highway"}
_LOCATIONS |= {"Ext": "extension", "ext": "extension"}
_LIMITS = {"min": "minimum", "max": "maximum", "est": "estimated", "avg": "average"}
_CONNECTIVES = {"e.g": "for example", "E.g": "For example", "i.e": "that is", "I.e": "That is", "vs": "versus"}
_CONNECTIVES |= {"approx": "approximately", "Approx": "Approximately", "incl": "including", "excl": "excluding"}
_MAY_END_A_SENTENCE = {"etc": "et cetera", "Inc": "Incorporated", "Ltd": "Limited", "Corp": "Corporation"}
_MAY_END_A_SENTENCE |= {"Jr": "Junior", "Sr": "Senior", "Dept": "Department", "dept": "department", "Ph.D": "P H D"}
_MAY_END_A_SENTENCE |= {"appt": "appointment", "acct": "account", "Qty": "Quantity", "qty": "quantity"}
_COMPASS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_QUADRANTS = {"NE": "Northeast", "NW": "Northwest", "SE": "Southeast", "SW": "Southwest"}
_SYMBOLS = {"&": "and", "@": "at", "=": "equals", "×": "times", "÷": "divided by", "±": "plus or minus", "%": "percent"}
_SYMBOLS |= {"≤": "at most", "≥": "at least", "≈": "about", "→": "to", "+": "plus", "−": "minus", "§": "section"}
_QUALIFIERS = {"~": "about", "<": "less than", ">": "more than", "<=": "at most", ">=": "at least"}

LOWERCASE_ABBREVIATIONS = [
    *filter(str.islower, _CONNECTIVES | _MAY_END_A_SENTENCE | _LOCATIONS),
    *DIRECTIONS,
    *LOWERCASE_MONTHS,
    "ea",
    "pp",
    "x",
]
"""Abbreviations that resemble ordinary words when written without a period."""

_ZONE = r"(?:[ECMP][SD]?T|UTC|GMT|BST|CET|Eastern|Central|Mountain|Pacific)"
_CAPITALS = r"(?:[A-Z]\.){1,4}[A-Z]"
_INITIALS = rf"(?:{_CAPITALS}|(?:[a-z]\.){{2,4}}[a-z])"
_SHORT_FORM = build_alternation([*_MAY_END_A_SENTENCE, *STREET_TYPES, *SHORT_MONTHS, *SHORT_WEEKDAYS, "ea", "fl", "Co"])
_MEASURE = rf"(?:[0-9] ?|/){build_alternation(spelling for spelling in UNITS if spelling[-1].isalpha())}"


def _build_expansion_rule(table: Mapping[str, str], suffix: str, *, when: str = "") -> Rule:
    return Rule(rf"(?P<short>{build_alternation(table)}){suffix}", lambda match: table[match["short"]], when=when)


def _pad_values(table: Mapping[str, str]) -> dict[str, str]:
    return {symbol: f" {words} " for symbol, words in table.items()}


ABBREVIATIONS = [
    _build_expansion_rule({"Mr": _TITLES["Mr"], "Dr": _TITLES["Dr"]}, r"\.(?= (?:and (?:Mrs|Dr)|van|von|de)[. ])"),
    # "Dr." and "St." are streets after a house number, or after a name if no other name follows.
    _build_expansion_rule(
        STREET_TYPES,
        WORD_END,
        when=rf"(?<=[0-9][A-Z]? (?!{MONTH} |{WEEKDAY} ){STREET_NAME}|[0-9](?:st|nd|rd|th) (?!Dr))",
    ),
    _build_expansion_rule(
        STREET_TYPES,
        rf"{WORD_END}(?!\.? (?!{SENTENCE_OPENER} |[NS][EW])[A-Z])",
        when=r"(?<=[a-z] [A-Z][a-z]{1,15} |[0-9] [A-Z] )",
    ),
    _build_expansion_rule(
        _COMPASS | _QUADRANTS, rf"\.?(?= [A-Z0-9][a-z0-9]++ (?:[A-Z][a-z]++ )?{STREET_TYPE})", when="(?<=[0-9] )"
    ),
    _build_expansion_rule(_QUADRANTS, WORD_END, when=rf"(?<= {STREET_TYPE}\.? )"),
    _build_expansion_rule(_COMPASS, WORD_END, when=r"(?<=\b(?:I-|US-|Route |Highway |Hwy\.? )[0-9]{1,3} )"),
    _build_expansion_rule(_LOCATIONS, r"\.?(?= #?[0-9])"),
    _build_expansion_rule(_LIMITS, r"\.(?= (?!or |and |to |then )[a-z$0-9])", when="(?<![0-9] ?|/)"),
    _build_expansion_rule({"ea": "each"}, WORD_END, when="(?<=[0-9] )"),
    _build_expansion_rule({"pp": "per person"}, WORD_END, when=r"(?<=[$€£][0-9,.]{1,10} )"),
    _build_expansion_rule({"fl": "floor"}, WORD_END, when="(?<=[0-9](?:st|nd|rd|th) )"),
    _build_expansion_rule({"Co": "Company"}, r"(?=\.)", when="(?<=(?:&|and) )"),
    _build_expansion_rule({"no": "number"}, r"(?=\.)", when=build_lookbehind(r"(?:acct|ref|tel)\. ")),
    _build_expansion_rule(_TITLES, r"\.?(?= \p{Lu})"),
    # "Policy No. 7", but not "No. 2 are left."
    _build_expansion_rule(
        _BEFORE_NUMBERS,
        r"\.(?= ?#?[0-9]++(?![0-9 ]*+(?:is|are|was|of|days|hours|minutes)(?![a-z])))",
        when=r"(?<![\n.!?,] ?(?=No)|\b(?:is|said|or) (?=no))",
    ),
    _build_expansion_rule(_CONNECTIVES, rf"(?:\.|{WORD_END})"),
    _build_expansion_rule(_MAY_END_A_SENTENCE, WORD_END),
    _build_expansion_rule(
        {"w/o": "without", "w/": "with ", "N/A": "not applicable", "and/or": "and or", "Y/N": "yes or no"},
        rf"(?:(?<=w/)(?= )|{WORD_END})",
    ),
    Rule(rf"{_INITIALS}(?=\.)", lambda match: match[0].replace(".", " ").upper()),
]

PERIODS = [
    # Expansion leaves an abbreviation's final period, which is kept only if it also ends the sentence.
    Rule(r"\.(?=[,;:?!/\-–]| [a-z0-9($&\-–])", "", when=rf"(?<=\b{_SHORT_FORM}|{_MEASURE}|[aApP]\. ?[mM]|{_INITIALS})"),
    Rule(r"\.(?=,| [a-z(])", "", when=r"(?<=\p{N}[ \-]?in)"),
    Rule(rf"\.(?= (?:{WEEKDAY}|{MONTH}|{_ZONE}){WORD_END}(?! (?:I|is|works) ))", "", when=r"(?<=[aApP]\. ?[mM])"),
    Rule(rf"\.(?= (?!{SENTENCE_OPENER}{WORD_END})[A-Z])", "", when=rf"(?<={_CAPITALS})"),
    # Once these are spelled out, their last letter would be mistaken for an initial.
    Rule(
        r"\.(?= \p{Lu})",
        "." + SENTENCE_END,
        when=r"(?<=[aApP]\. ?[mM]|[0-9] ?[aApP][mM]|[0-9][A-Z]{1,6}|[A-Z]{5}|\w\.[a-z]{1,3}|\bno)",
    ),
]

SYMBOLS = [
    _build_expansion_rule(
        {"#": "pound", "*": "star"}, r"(?![0-9])", when=build_lookbehind("(?:press|dial|hit|by|the|then|or) ")
    ),
    Rule(r"#(?=[0-9A-Z]*[0-9])", "", when=build_lookbehind(r"(?:number|no\.|apt\.?|suite|unit|room):? ")),
    Rule(r"#(?= ?[0-9]|[0-9A-Z\-]*[0-9])", " number "),
    Rule("#(?![0-9A-Z])", " pound", when=r"(?<=(?i:code|dial|enter|press)[^.\n]{0,20}[0-9])"),
    Rule("#(?=:| is )", "number", when="(?<=[a-z.] )"),
    _build_expansion_rule(_pad_values(_QUALIFIERS), r"(?= ?[$€£]?[0-9])", when=r"(?<=[\s(])"),
    Rule("-?>(?= [A-Z][a-z])", ", then", when=r"(?<=[A-Z][\w\-]{1,20} )"),  # Settings > General
    Rule("=++", keep_match, when="(?<=[<>!])"),
    Rule("==++", keep_match),
    Rule("/(?=[0-9]{2,3} ?mmHg)", " over ", when="(?<=[0-9])"),
    Rule("/(?=[0-9])", " over ", when=r"(?<=(?i:pressure|BP)[^.\n]{0,40}[0-9]{2,3})"),
    # 250 mg/5 mL is a rate, but 50 lb/23 kg is one weight twice.
    Rule(rf"/(?={NUMBER} ?m[lL]{WORD_END})", " per ", when="(?<=[0-9] ?(?:mg|mcg|g|IU))"),
    Rule(rf"/(?=[0-9]++ (?:day|hour|month|km)s?{WORD_END})", " per ", when=f"(?<={_MEASURE})"),
    Rule(r"/(?=\$[0-9])", " for ", when=r"(?<=\s[0-9]{1,2})"),
    Rule(
        rf"/(?=(?:5|10){WORD_END})",
        " out of ",
        when=r"(?<=(?i:rated|rating|scored?|pain)(?: of| is| was|:)? [0-9.]{1,4})",
    ),
    Rule("/(?=[0-9])", " of ", when=build_lookbehind(PART + " [0-9]{1,2}")),
    Rule(":(?=[0-9])", " port ", when=r"(?<=[0-9](?:\.[0-9]{1,3}){3})"),
    Rule(r"\^(?=[0-9])", " to the power of ", when="(?<=[0-9])"),
    Rule("/(?=[$€£]?[0-9])", " slash ", when=f"(?<=[0-9]|{_MEASURE})"),
    _build_expansion_rule(_pad_values(_SYMBOLS), ""),
]
