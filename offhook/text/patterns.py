"""Regular expressions that hold the GIL.

By default, `regex` releases the GIL for every match. A sentence takes hundreds of matches, and beside a busy engine
thread the event loop would wait to reacquire it after each.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import regex

type Match = regex.Match[str]
escape = regex.escape
NEVER = "(?!)"
"""A pattern that matches nothing."""
_MIN_GUARDED_ALTERNATIVES = 12


@cache  # Languages share many patterns, and there are more than the library's own cache holds.
def _compile_pattern(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.VERSION1 | regex.DOTALL, cache_pattern=False)


class Regex:
    def __init__(self, source: str) -> None:
        self.source = source
        self.compiled = _compile_pattern(source)

    def match(self, text: str, start: int = 0, partial: bool = False) -> Match | None:
        # Most matches fail immediately, and keyword arguments would double their cost.
        return self.compiled.match(text, start, None, False, partial)

    def fullmatch(self, text: str) -> Match | None:
        return self.compiled.fullmatch(text, concurrent=False)

    def search(self, text: str) -> Match | None:
        return self.compiled.search(text, concurrent=False)

    def finditer(self, text: str, start: int = 0) -> Iterator[Match]:
        return self.compiled.finditer(text, start, concurrent=False)

    def findall(self, text: str) -> list[str]:
        return self.compiled.findall(text, concurrent=False)

    def sub(self, replacement: str, text: str) -> str:
        return self.compiled.sub(replacement, text, concurrent=False)


def build_alternation(texts: Iterable[str]) -> str:
    """Return a pattern that matches any of the literal `texts`, longest first."""
    ordered = sorted(texts, key=len, reverse=True)
    # The engine tries alternatives one at a time, so a test of the first character rejects most positions sooner.
    initials = "".join(sorted({escape(text[0]) for text in ordered}))
    guard = f"(?=[{initials}])" if len(ordered) >= _MIN_GUARDED_ALTERNATIVES else ""
    return f"(?:{guard}(?:{'|'.join(map(escape, ordered))}))"
