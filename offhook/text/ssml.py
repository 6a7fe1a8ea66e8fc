"""The SSML subset that voice agents use. Only known tags are parsed, so `a <b and c> d` stays text."""

from collections.abc import Callable

from offhook.text.characters import SENTENCE_END, encode_pause
from offhook.text.patterns import Match, Regex, build_alternation
from offhook.text.rewriter import Rule

type SayAsExpander = Callable[[str, str, str], str]
"""Maps an element's text, `interpret-as` and `format` to its replacement."""

_ATTRIBUTES = r"""(?:\s++(?P<key>[\w:\-]++)\s*+=\s*+(?:"(?P<value>[^"<>]*+)"|'(?P<value>[^'<>]*+)'))*+\s*+"""
_BLOCK_TAGS = build_alternation(["speak", "p", "s", "br", "div", "li", "ul", "ol", "h1", "h2", "h3"])
_INLINE_TAGS = (
    "(?:emphasis|prosody|phoneme|voice|lang|mark|audio|w|say-as|sub|sup|b|i|u|a|em|strong|span|code"
    r"|(?:amazon|google|mstts):[a-z\-]++)"
)
_STRENGTHS_S = {"none": 0, "x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.7, "x-strong": 1.2}
_DURATION = Regex(r"(?i)\s*(?P<amount>\d*\.?\d+)\s*(?P<milli>m?)s\s*")


def build_ssml_rules(expand_say_as: SayAsExpander, strip_decoration: Callable[[str], str]) -> list[Rule]:
    def expand_tag(tag: Match) -> str:
        attributes = _parse_attributes(tag)
        return expand_say_as(
            strip_decoration(tag["text"]), attributes.get("interpret-as", "").lower(), attributes.get("format", "")
        )

    return [
        Rule(rf"<break{_ATTRIBUTES}/?>", _convert_break),
        Rule(_build_element_pattern("say-as"), expand_tag),
        Rule(
            _build_element_pattern("sub"),
            lambda tag: strip_decoration(_parse_attributes(tag).get("alias", tag["text"])),
        ),
        Rule(rf"</?{_BLOCK_TAGS}{_ATTRIBUTES}/?>", SENTENCE_END),
        Rule(rf"</?{_INLINE_TAGS}{_ATTRIBUTES}/?>|</break>|<\?xml{_ATTRIBUTES}\?>|<!--[^<>]*?-->", ""),
    ]


def _build_element_pattern(name: str) -> str:
    return rf"<{name}{_ATTRIBUTES}>(?P<text>[^<]*+)</{name}>"


def _parse_attributes(tag: Match) -> dict[str, str]:
    return dict(zip(tag.captures("key"), tag.captures("value"), strict=True))


def _convert_break(tag: Match) -> str:
    attributes = _parse_attributes(tag)
    if duration := _DURATION.fullmatch(attributes.get("time", "")):
        seconds = float(duration["amount"]) / (1000 if duration["milli"] else 1)
    else:
        seconds = _STRENGTHS_S.get(attributes.get("strength", ""), _STRENGTHS_S["medium"])
    return encode_pause(seconds) if seconds else " "
