"""Splits transcripts and queries into tokens that ignore case, accents and punctuation.

In a script without spaces between words, each character is a token. So it is in Korean, which appends its particles.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise

from offhook.text.patterns import Regex

type Phrase = Sequence[str]
"""Tokens that must be adjacent."""

_UNSPACED = Regex(r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\w]")
# Accents, Hebrew and Arabic vowel marks, variation selectors, and invisible characters such as the soft hyphen.
_IGNORED = Regex(r"[\u0300-\u036f\p{Variation_Selector}[\p{Cf}--\u200b][\p{Mn}&&[\u0590-\u06ff]]]")
_SEPARATOR = Regex(r"[^\p{L}\p{N}\p{M}]")
_UNDECOMPOSABLE_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ħ": "h"})


class _FoldingTable(dict[int, str]):
    """A table for `str.translate`, which computes each character's replacement on first use."""

    def __missing__(self, code_point: int) -> str:
        if _is_unspaced(character := chr(code_point)):
            replacement = f" {character} "
        else:
            letters = _IGNORED.sub("", unicodedata.normalize("NFD", character.casefold()))
            replacement = _SEPARATOR.sub(" ", letters.translate(_UNDECOMPOSABLE_LETTERS))
        self[code_point] = replacement
        return replacement


_FOLDING_TABLE = _FoldingTable()


def split_tokens(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).translate(_FOLDING_TABLE).split()


def parse_phrases(query: str) -> list[Phrase]:
    """Return each word of `query`, and each run of unspaced characters, as one phrase."""
    phrases: list[Phrase] = []
    for part in query.split():
        for is_unspaced, group in groupby(split_tokens(part), _is_unspaced_token):
            tokens = list(group)
            phrases += [tokens] if is_unspaced else [[token] for token in tokens]
    return phrases


def contains_phrases(texts: Iterable[str], phrases: Iterable[Phrase]) -> bool:
    """Return whether each of `phrases` is in one of `texts`."""
    transcript = "".join(f" {' '.join(split_tokens(text))} " for text in texts)
    return all(f" {' '.join(phrase)} " in transcript for phrase in phrases)


def iter_ngrams(tokens: Sequence[str]) -> Iterator[str]:
    """Yield `tokens`, and each adjacent pair of unspaced ones. A text has all n-grams of a phrase that it contains."""
    yield from tokens
    for first, second in pairwise(tokens):
        if not first.isascii() and _is_unspaced_token(first) and _is_unspaced_token(second):
            yield first + second


def _is_unspaced_token(token: str) -> bool:
    return len(token) == 1 and _is_unspaced(token)


@cache
def _is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))
