"""Matches phrases by whole words, ignoring case and punctuation."""

import unicodedata

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # In these scripts, each character counts as a word.
_LETTERS = rf"(?:(?!{_UNSPACED})[\p{{L}}\p{{M}}])+"
_WORD = regex.compile(rf"{_UNSPACED}|\d+(?:[.,:]\d+)*|{_LETTERS}(?:'{_LETTERS})*")


def split_words(text: str) -> list[str]:
    """A number such as 7:30 is one word, and so is a contraction, so that "can" does not match "can't"."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


def has_words(text: str) -> bool:
    return _WORD.search(unicodedata.normalize("NFKC", text)) is not None


def contains_phrase(text: str, phrase: str) -> bool:
    return f" {' '.join(split_words(phrase))} " in f" {' '.join(split_words(text))} "
