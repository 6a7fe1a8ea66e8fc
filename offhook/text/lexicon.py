"""User-defined pronunciations."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from offhook.tables import read_pairs
from offhook.text.characters import WORD
from offhook.text.languages import get_language_rules
from offhook.text.rewriter import PartialRegex, Rewrite, Rewriter

# A number is one token, so that "5" does not match in "5.50". So is "don't".
_TOKEN = PartialRegex(rf" {{1,8}}|\d{{1,20}}(?:[.,:]\d{{1,20}}){{1,8}}|{WORD}{{1,64}}(?:(?<=n)['’]t)?|.")
_TOKEN_LOOKAHEAD_CHARS = 2


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    pronunciations: dict[str, str] = field(default_factory=dict)
    """Keyed by the entry's exact spelling."""

    def find_pronunciation(self, written: str) -> str | None:
        """Return the pronunciation of `written`.

        An uppercase entry matches only uppercase: "US" does not match "us".
        """
        case_insensitive = (
            pronunciation
            for text, pronunciation in self.pronunciations.items()
            if not text.isupper() or written.isupper()
        )
        return self.pronunciations.get(written) or next(case_insensitive, None)


class Lexicon:
    """A token trie with longest-match lookup, whose cost does not depend on the entry count."""

    def __init__(self, entries: Mapping[str, str] | None = None) -> None:
        self._root = _Node()
        for text, pronunciation in (entries or {}).items():
            node = self._root
            for token in _TOKEN.finditer(_collapse_whitespace(text)):
                node = node.children.setdefault(_normalize_token(token[0]), _Node())
            node.pronunciations[_collapse_whitespace(text)] = _collapse_whitespace(pronunciation)

    def rewrite_next(self, text: str, start: int, *, last: bool) -> Rewrite | None:
        if not self._root.children:
            return Rewrite(len(text), text[start:])
        position = start
        for token in _TOKEN.finditer(text, start):
            if _normalize_token(token[0]) in self._root.children or (not last and _is_incomplete(text, *token.span())):
                break
            position = token.end()
        return (
            Rewrite(position, text[start:position]) if position > start else self._match_longest(text, start, last=last)
        )

    def _match_longest(self, text: str, start: int, *, last: bool) -> Rewrite | None:
        node = self._root
        best = None
        for token in _TOKEN.finditer(text, start):
            if not last and _is_incomplete(text, *token.span()):
                return None
            best = best or Rewrite(token.end(), token[0])
            if (child := node.children.get(_normalize_token(token[0]))) is None:
                return best
            node = child
            if pronunciation := node.find_pronunciation(text[start : token.end()]):
                best = Rewrite(token.end(), pronunciation)
            if not node.children:
                return best
        return best if last else None


def read_lexicon(path: Path | None) -> Lexicon:
    pairs = read_pairs(path, "text", "say") if path else {}
    return Lexicon({_strip_markup(text): pronunciation for text, pronunciation in pairs.items()})


def _strip_markup(text: str) -> str:
    """Apply the markup stage to an entry's `text`, because the lexicon matches that stage's output."""
    if text.isascii() and text.isalnum():
        return text
    context = "a "  # At the start of a line, "#" and "-" would be markup.
    return Rewriter(get_language_rules(None).markup).push(context + text, last=True).removeprefix(context)


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _normalize_token(token: str) -> str:
    return unicodedata.normalize("NFC", token).casefold().replace("’", "'").strip(" ")


def _is_incomplete(text: str, start: int, end: int) -> bool:
    return len(text) - end < _TOKEN_LOOKAHEAD_CHARS and _TOKEN.needs_more_text(text, start)
