"""Rewrites streamed text, buffering only where more text could change the result.

A rule sees a fixed window around its position. That bounds its run time and its buffering, and makes the result
independent of how the text is split.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

from offhook.text.alignment import Alignment
from offhook.text.patterns import Match, Regex

LOOKBEHIND_CHARS = 80
LOOKAHEAD_CHARS = 400
PREFIX_CHARS = 2  # About fifty rules can start with "1", but only a few with "1/".
_RARE = "\ufffd"  # Represents every non-ASCII character that no rule references.
_RARE_SAMPLES = "éÉ好٣５\u0301\xa0\u200b\u2028😊∑"  # One sample of each character class that patterns distinguish.


class Rewrite(NamedTuple):
    end: int
    replacement: str


class Grammar(Protocol):
    def rewrite_next(self, text: str, start: int, *, last: bool) -> Rewrite | None:
        """Rewrite `text` from `start`. Return None if the result depends on text that has not arrived."""


class Rewriter:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._text = "\n" * LOOKBEHIND_CHARS  # The lookbehind context, followed by the buffered text.
        self.alignment = Alignment()

    def push(self, text: str, *, last: bool) -> str:
        text = self._text + text
        position = LOOKBEHIND_CHARS
        output = []
        while position < len(text) and (rewrite := self.grammar.rewrite_next(text, position, last=last)):
            self.alignment.add_span(text[position : rewrite.end], rewrite.replacement)
            output.append(rewrite.replacement)
            position = rewrite.end
        self._text = text[position - LOOKBEHIND_CHARS :]
        return "".join(output)


class PartialRegex(Regex):
    """A pattern that detects incomplete input. Write boundaries as lookarounds: `\\b` and `$` never match partially."""

    def __init__(self, pattern: str) -> None:
        super().__init__(pattern)
        # The probe never matches fully, so a partial match means that matching reached the end of the text.
        self._probe = Regex(f"(?>{pattern})(*FAIL)")

    def needs_more_text(self, text: str, start: int) -> bool:
        return self._probe.match(text, start, partial=True) is not None


class Rule:
    """Replaces `pattern` where the lookbehinds in `when` hold.

    A callable `replacement` returns None to skip the rule.
    """

    def __init__(self, pattern: str, replacement: str | Callable[[Match], str | None], *, when: str = "") -> None:
        self.pattern = PartialRegex(pattern)
        # Compiled separately, because a lookbehind can yield a partial match that no further text could complete.
        self.applies_at = Regex(when).match
        self.get_replacement = (lambda _: replacement) if isinstance(replacement, str) else replacement


class RuleSet:
    """Applies the first matching rule. `plain` is a fast path that matches spans in which no rule can start."""

    def __init__(self, rules: Sequence[Rule], *, plain: str) -> None:
        self._plain = Regex(plain)
        self._rules_by_prefix = {"": rules}
        self._referenced_characters = {*map(chr, range(128)), *"".join(rule.pattern.source for rule in rules)}

    def rewrite_next(self, text: str, start: int, *, last: bool) -> Rewrite | None:
        if plain := self._plain.match(text, start):
            return Rewrite(plain.end(), plain[0])
        window = text[start - LOOKBEHIND_CHARS : start + LOOKAHEAD_CHARS]
        may_grow = not last and len(text) < start + LOOKAHEAD_CHARS
        for rule in self.get_candidate_rules(text[start : start + PREFIX_CHARS]):
            # The innermost loop bypasses `Regex.match`, whose call would cost as much as a failed match.
            match = rule.pattern.compiled.match(window, LOOKBEHIND_CHARS, None, False, may_grow)
            if match is None or not rule.applies_at(window, LOOKBEHIND_CHARS):
                continue
            if may_grow and (match.partial or rule.pattern.needs_more_text(window, LOOKBEHIND_CHARS)):
                return None
            if (replacement := rule.get_replacement(match)) is not None:
                return Rewrite(start + len(match[0]), replacement)
        return Rewrite(start + 1, text[start])

    def get_candidate_rules(self, prefix: str) -> Sequence[Rule]:
        """Return the rules that can start with `prefix`.

        Rare characters share one cache entry; otherwise each new one would be tested against every rule.
        """
        if not prefix.isascii():
            prefix = "".join(character if character in self._referenced_characters else _RARE for character in prefix)
        if prefix not in self._rules_by_prefix:
            texts = [
                "".join(text)
                for text in product(*(_RARE_SAMPLES if character == _RARE else character for character in prefix))
            ]
            self._rules_by_prefix[prefix] = [
                rule
                for rule in self.get_candidate_rules(prefix[:-1])
                if any(rule.pattern.compiled.match(text, 0, None, False, True) for text in texts)
            ]
        return self._rules_by_prefix[prefix]


def keep_match(match: Match) -> str:
    return match[0]


def get_text_before(match: Match) -> str:
    return match.string[: match.start()]
