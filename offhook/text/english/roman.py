"""Roman numerals. Most are also letters or abbreviations, and "I" is a pronoun, so the preceding word decides."""

from offhook.text.english.numbers import (
    DASH,
    SENTENCE_OPENER,
    WORD_END,
    build_lookbehind,
    spell_cardinal,
    spell_ordinal,
    spell_year,
)
from offhook.text.numerals import ROMAN, UNAMBIGUOUS_ROMAN, parse_roman
from offhook.text.patterns import Match
from offhook.text.rewriter import Rule

_PART = (
    r"(?:chapter|part|volume|vol\.|book|act|scene|section|article|title|appendix|annex|amendment|episode|psalm|canto"
    "|table|figure|page|phase|stage|grade|class|type|tier|level|category|schedule|division|round|unit|module|factor)"
)
_EVENT = "(?:World War|Super Bowl|Vatican|Apollo|Artemis|Saturn|Rocky|Fantasy|Star Trek|Godfather|Mk|Olympiad)"
_MONARCH = (
    "(?:Albert|Alexander|Alfonso|Alphonse|Baldwin|Benedict|Boniface|Carlos|Catherine|Charles|Christian|Clement"
    "|Cleopatra|Constantine|Darius|David|Edward|Elizabeth|Felipe|Ferdinand|Francis|Frederick|George|Gregory|Gustav"
    "|Gustaf|Haakon|Harald|Henri|Henry|Innocent|Isabella|Ivan|James|John|Joseph|Julius|Leo|Leopold|Louis|Ludwig"
    "|Margrethe|Mary|Maximilian|Mehmed|Mohammed|Napoleon|Nicholas|Otto|Paul|Peter|Philip|Pius|Ptolemy|Ram[e]?s?ses"
    "|Richard|Robert|Sixtus|Thutmose|Urban|Wilhelm|William)"
)
_NAME = r"\p{Lu}[\p{L}'’\-]{1,20}"
_RULER = rf"(?:King|Queen|Pope|Emperor|Empress|Tsar|Czar|Kaiser|Sultan|Pharaoh|Prince|Duke) (?:{_NAME} ){{1,2}}"
_PERSON = (
    rf"(?:(?:{_MONARCH}|Mr\.?|Dr\.?|Michael|Thomas|Daniel|Martin|Samuel|Walter|Frank|Donald|Arthur|Harry|Andrew) "
    rf"(?:(?:{_NAME}|[A-Z]\.) ){{0,2}}|{_NAME} [A-Z]\. ){_NAME},? "
)
_END = rf"{WORD_END}(?![&/]|\.\p{{L}}|-(?![IVX]++{WORD_END}))"
_NOT_INTRAVENOUS = (
    "(?!IV (?:fluid|drip|line|bag|antibiotic|therap|infusion|push|access|injection|medic|contrast|iron"
    rf"|[a-z]{{2,12}}(?:ine|cin|llin|one){WORD_END}))"
)
_NOT_AN_INITIAL = rf"(?![IVX]\. (?!{SENTENCE_OPENER} )\p{{Lu}})"
_NUMERAL = rf"(?!I{WORD_END}){_NOT_INTRAVENOUS}{ROMAN}{_END}"
# What follows the pronoun "I" is a verb or an adverb, which these are not.
_AFTER_NUMERAL_ONE = (
    rf"(?:[,;:?!)\n]|\.(?!\p{{L}}|\.)|['’]s|{DASH}[IVX]|\Z| (?:of|and|or|in|to|through|on|at|for|with|is|has|does"
    rf"|(?!always|sometimes|perhaps)[a-z]{{2,15}}[^\Wsua]s|cancer|error|trial|trauma|drug|sprain){WORD_END})"
)
_HISTORICAL_VERB = (
    rf" (?:began|ended|ruled|reigned|died|became|was (?:born|crowned|king|queen|the|an?|fought)){WORD_END}"
)
_EARLIER_NUMERALS = rf"(?:[IVXL]{{1,7}}(?:, |,? (?:and|or|to|through) |{DASH})){{0,5}}"


def _spell_cardinal(match: Match) -> str:
    return spell_cardinal(parse_roman(match[0]))


def _spell_regnal_number(match: Match) -> str:
    return f"the {spell_ordinal(parse_roman(match[0]))}"


_AFTER_A_PART = build_lookbehind(f"{_PART}s? (?-i:{_EARLIER_NUMERALS})")

ROMAN_NUMERALS = [
    # Chapter IV, Parts I and II, World War I
    Rule(_NUMERAL, _spell_cardinal, when=rf"{_AFTER_A_PART}(?!(?<=[tT]ype )X)|(?<=\b{_EVENT} {_EARLIER_NUMERALS})"),
    Rule(
        rf"I(?={_AFTER_NUMERAL_ONE})",
        _spell_cardinal,
        when=build_lookbehind(f"{_PART}s? ") + r"(?<!\b(?:the|that|this) (?!type|phase|stage)[a-z]{3,9} )",
    ),
    Rule(
        rf"I{_END}(?!['’][mdlv]| (?:am|have|think|believe|mean){WORD_END})", _spell_cardinal, when=rf"(?<=\b{_EVENT} )"
    ),
    Rule(rf"{DASH}(?={ROMAN}{WORD_END})", " to ", when=build_lookbehind(f"{_PART}s? (?-i:[IVXL]{{1,7}})")),
    # Psalm CXIX
    Rule(
        rf"(?=[A-Z]{{2}})(?:C{{1,3}}(?:XC|XL|L?X{{0,3}})|XC)(?:IX|IV|V?I{{0,3}}){_END}",
        _spell_cardinal,
        when=build_lookbehind("(?:chapter|psalm|canto|sonnet|volume) "),
    ),
    # Louis XIV, Queen Elizabeth I, John Smith III
    Rule(_NOT_AN_INITIAL + _NUMERAL, _spell_regnal_number, when=rf"(?<=\b(?:{_RULER}|{_MONARCH} ){_EARLIER_NUMERALS})"),
    Rule(
        rf"{_NOT_AN_INITIAL}I(?={_AFTER_NUMERAL_ONE}|{_HISTORICAL_VERB})",
        _spell_regnal_number,
        when=rf"(?<=\b(?:{_RULER}|{_MONARCH} ))",
    ),
    Rule(rf"{_NOT_INTRAVENOUS}(?:III?|IV){_END}", _spell_regnal_number, when=rf"(?<=\b{_PERSON})"),
    Rule(UNAMBIGUOUS_ROMAN + _END, _spell_cardinal, when="(?<!-)"),
    # MCMXCIV
    Rule(
        rf"(?=[A-Z]{{4}})(?:MCM|MM)(?:XC|XL|L?X{{0,3}})(?:IX|IV|V?I{{0,3}}){_END}",
        lambda match: spell_year(str(parse_roman(match[0]))),
    ),
]
