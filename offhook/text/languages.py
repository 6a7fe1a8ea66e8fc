"""Builds and caches the rule sets of each language."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from offhook.language_codes import CODES
from offhook.text import english
from offhook.text.characters import SYLLABIC, WORD
from offhook.text.international import rules as international
from offhook.text.international.locales import LOCALES
from offhook.text.markup import build_markup_rules
from offhook.text.numerals import spell_number
from offhook.text.patterns import build_alternation
from offhook.text.rewriter import Rule, RuleSet, keep_match
from offhook.text.sentences import SentenceSplitter
from offhook.text.ssml import SayAsExpander

# No rule starts at a space, a comma or a CJK syllable, and few start at a lowercase word.
_PLAIN = rf"(?:[ ,\n{SYLLABIC}]|\p{{Ll}}{{1,40}}+(?= )(?<!\b{build_alternation(english.LOWERCASE_ABBREVIATIONS)}))+"
_LIST_NUMBER = Rule(r"[.)](?= \S)", ",", when=r"(?<=\n {0,20}[0-9]{1,2})")
_FALLBACK_RULES = [
    Rule(rf"\.?\d++(?:[.,:]\d++)*+{WORD}*+|{WORD}++(?:['’_]{WORD}++)*+", keep_match),
    Rule("•", ""),
]


class LanguageRules(NamedTuple):
    code: str
    markup: RuleSet
    verbalizer: RuleSet


def get_language_rules(name: str | None) -> LanguageRules:
    """Return the rules for `name`. None selects English, as in the models. "Auto" leaves numbers to the model."""
    name = (name or "English").strip().title()
    return _load_language(name if name in CODES else None)


@cache
def _load_language(name: str | None) -> LanguageRules:
    if name is None:
        return _compile_rules("en", [], lambda text, kind, order: text)
    if name == "English":
        return _compile_rules("en", english.RULES, english.expand_say_as)
    locale = LOCALES[CODES[name]]
    return _compile_rules(locale.code, international.build_rules(locale), partial(international.expand_say_as, locale))


def _compile_rules(code: str, rules: Sequence[Rule], expand_say_as: SayAsExpander) -> LanguageRules:
    spell_number(0, code)  # Load the number rules now rather than during a reply.
    SentenceSplitter(code).push("One. Two.", last=True)
    return LanguageRules(
        code, build_markup_rules(expand_say_as), RuleSet([_LIST_NUMBER, *rules, *_FALLBACK_RULES], plain=_PLAIN)
    )
