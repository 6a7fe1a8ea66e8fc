"""Strips visual markup: Markdown, emoji and invisible characters."""

import html
import unicodedata

from offhook.text.characters import SENTENCE_END, WORD
from offhook.text.patterns import Match, Regex
from offhook.text.rewriter import Rule, RuleSet, keep_match
from offhook.text.ssml import SayAsExpander, build_ssml_rules

_LINE_START = r"(?<=[\r\n][ \t>]{0,20})"
_LINE_END = r"(?= {0,20}(?![^\r\n]))"
_PICTOGRAPH = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}•◦▪●■✓✗★☆]"
_INVISIBLE = r"[[\p{Cc}\p{Cf}\p{Co}\p{Cs}\p{Variation_Selector}\u20e3]--[\s\u200c\u200d]]"
_PLAIN = r"(?:(?<![\r\n][ \t>]{0,20})[-+=:]|[[\p{L}\p{Pi}\p{Pf}]--\p{Extended_Pictographic}]|[0-9 .,;?'\"()$%/@、。])+"
_DECORATION = Regex(rf"\*(?![0-9]++#?\Z)|`|(?<!{WORD})_|_(?!{WORD})|{_PICTOGRAPH}|{_INVISIBLE}")


def _strip_decoration(text: str) -> str:
    """Clean `text` that one rule consumed whole, and that the other rules therefore never see."""
    return " ".join(_DECORATION.sub("", html.unescape(text)).split())


def _get_link_label(link: Match) -> str:
    return _strip_decoration(link["label"])


def _normalize_width(match: Match) -> str:
    return unicodedata.normalize("NFKC", match[0])


_BLOCKS = [
    Rule(r"(?:```|~~~)[\w+#\-]{0,20}" + _LINE_END, "", when=_LINE_START),
    Rule(r"[\-*_=|:][\-*_=|: ]{2,}+" + _LINE_END, "", when=_LINE_START),
    Rule(r"[\-*+] {1,4}(?:\[[ xX]\] )?|#{1,6} |>{1,4}(?!=| ?[\d$])|\|", "", when=_LINE_START),
    Rule(r"\|" + _LINE_END, ""),
    Rule(r"\|(?= )", ", ", when="(?<= )"),
    Rule(r"\r?\n(?=\p{Ll})", " ", when=r"(?<=[\p{L}\d,] ?)"),  # A soft line wrap.
    Rule(r"[\r\n\u2028\u2029]", SENTENCE_END),
]

_INLINE = [
    Rule(r"!(?=\[)", "", when=r"(?<=\s)"),
    Rule(r"\[(?P<label>[^\[\]\n]{0,150})\]\((?:[^()\s]|\([^()\s]*+\))*+(?: \"[^\"\n]*+\")?\)", _get_link_label),
    Rule(r"\[\^\w{1,10}\]", ""),
    Rule(r"<(?P<label>https?://[^<>\s]++|[^<>\s@]++@[^<>\s]++)>", _get_link_label),
    Rule(r"\\(?P<mark>[*_#$`~|\[\]().!\-])", lambda match: match["mark"]),
    # The masked digits of a card number. The marker identifies the remaining digits as a code.
    Rule(r"[*•]{4,}+ ?(?=\d)", "•"),
    # Asterisks and underscores that are not emphasis: 2*3, *69, 2 * 3, 2 ** 3, snake_case.
    Rule(r"\*{1,2}(?=[\d(])", keep_match, when=r"(?<=[\d)])"),
    Rule(r"\*(?=\d{1,4}(?:#|(?![\d.,%]*+[^*\n]{0,40}\*)))", keep_match, when=r"(?<!\S)"),
    Rule(r"\*(?![^\s.,])|_(?!\S)", keep_match, when=r"(?<=\s)"),
    Rule(r"\*\*(?= \d)", keep_match, when=r"(?<=\d )"),
    Rule(rf"(?:_++|\*)(?={WORD})", keep_match, when=rf"(?<={WORD})"),
    Rule(r"[*_]++|`++|~~", ""),
    Rule(r"&#?\w{2,8};", lambda entity: _strip_decoration(entity[0]) or " "),
]

_CHARACTERS = [
    Rule(rf"{_PICTOGRAPH}(?:{_PICTOGRAPH}|[\u200d\ufe0f])*+", " "),
    Rule(rf"{_INVISIBLE}++", ""),
    Rule(r"[^\S\r\n]", " "),
    Rule("[‐‑‒]", "-"),
    Rule("\N{FRACTION SLASH}", "/"),
    Rule("[〜～](?= ?[0-9０-９¥￥$])", "~"),
    Rule("[－／：．＋＝](?=[0-9０-９])", _normalize_width, when="(?<=[0-9０-９])"),
    Rule("（[月火水木金土日](?:・祝)?）", _normalize_width),
    Rule("[０-９％＄￥Ⅰ-Ⅻ]", _normalize_width),
]


def build_markup_rules(expand_say_as: SayAsExpander) -> RuleSet:
    return RuleSet(
        [*build_ssml_rules(expand_say_as, _strip_decoration), *_BLOCKS, *_INLINE, *_CHARACTERS], plain=_PLAIN
    )
