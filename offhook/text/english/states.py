"""The postal abbreviations of US states."""

from offhook.text.english.numbers import WORD_END
from offhook.text.patterns import Match, build_alternation
from offhook.text.rewriter import Rule

_ENTRIES = (
    "AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, DE Delaware, "
    "FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, KS Kansas, KY Kentucky, "
    "LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, MN Minnesota, MS Mississippi, MO Missouri, "
    "MT Montana, NE Nebraska, NV Nevada, NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, "
    "NC North Carolina, ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, "
    "SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, WA Washington, "
    "WV West Virginia, WI Wisconsin, WY Wyoming"
)
_STATES = {entry[:2]: entry[3:] for entry in _ENTRIES.split(", ")}
# After a name and a comma, the others may be a word, a degree, a time zone, or a place outside the US.
_UNAMBIGUOUS = "AK|AZ|FL|GA|IA|IL|KS|KY|MN|NH|NJ|NM|NV|NY|TN|TX|WI|WV|WY"


def _expand_state(match: Match) -> str:
    return _STATES[match[0]]


STATES = [
    Rule(
        rf"{build_alternation(_STATES.keys() - {'ID'})}(?= [0-9]{{5}}{WORD_END})"
        rf"|(?:{_UNAMBIGUOUS})(?=[.,;?)\n]|\Z| \p{{Ll}})",
        _expand_state,
        when=r"(?<=\p{Lu}\p{Ll}{1,20}, )",
    ),
]
