"""Matches transcripts against the phrases in `phrases.toml`."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from importlib.resources import files

# Chinese, Japanese and Korean attach particles without a space, so each of their characters is a token.
_SYLLABLES = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"\d+|[{_SYLLABLES}]|(?:[^\W\d_{_SYLLABLES}]|(?<=\w)'(?=\w))+")
_HUM = re.compile(r"([mhuм])\1+")  # Recognizers spell "mm", "hmm" and "uhh" with any number of letters.

type Tokens = Sequence[str]


def split_tokens(text: str) -> list[str]:
    """Return the lowercase words and numerals of `text`."""
    return _TOKEN.findall(_HUM.sub(r"\1", text.casefold().replace("’", "'")))


class PhraseSet:
    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {tuple(tokens) for phrase in phrases if (tokens := split_tokens(phrase))}
        self._lengths = sorted({len(phrase) for phrase in self._phrases})

    def matches_start(self, tokens: Tokens) -> bool:
        return any(tuple(tokens[:length]) in self._phrases for length in self._lengths)

    def matches_end(self, tokens: Tokens) -> bool:
        return any(tuple(tokens[-length:]) in self._phrases for length in self._lengths)

    def matches_anywhere(self, tokens: Tokens) -> bool:
        max_length = max(self._lengths, default=0)
        return any(self.matches_start(tokens[start : start + max_length]) for start in range(len(tokens)))

    def matches_all(self, tokens: Tokens, max_phrases: int = 1) -> bool:
        """Return whether `tokens` are a sequence of 1 to `max_phrases` phrases."""
        return max_phrases > 0 and any(
            length == len(tokens) or self.matches_all(tokens[length:], max_phrases - 1)
            for length in self._lengths
            if length <= len(tokens) and tuple(tokens[:length]) in self._phrases
        )


@dataclass(frozen=True)
class PhraseTable:
    """One language's phrases. `phrases.toml` describes each field."""

    backchannels: PhraseSet
    hellos: PhraseSet
    yes_no: PhraseSet
    closings: PhraseSet
    connectives: PhraseSet
    prepositions: PhraseSet
    question_starts: PhraseSet
    requests: PhraseSet
    wishes: PhraseSet
    introductions: PhraseSet
    address_prefixes: PhraseSet
    spelling_prefixes: PhraseSet
    digits: PhraseSet
    numbers: PhraseSet
    ordinals: PhraseSet
    value_prefixes: PhraseSet
    days: PhraseSet
    count_prefixes: PhraseSet
    pronouns: PhraseSet
    instructions: PhraseSet
    count_questions: PhraseSet
    name_questions: PhraseSet
    number_questions: PhraseSet
    phone_questions: PhraseSet
    address_questions: PhraseSet
    spelling_questions: PhraseSet


def _load_tables() -> dict[str | None, PhraseTable]:
    sections = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))
    common = sections.pop("common")

    def build_table(section: dict[str, str]) -> PhraseTable:
        lists = (f"{common.get(field.name, '')},{section.get(field.name, '')}" for field in fields(PhraseTable))
        return PhraseTable(*(PhraseSet(phrases.split(",")) for phrases in lists))

    return {None: build_table({})} | {language: build_table(section) for language, section in sections.items()}


_TABLES = _load_tables()


def get_phrase_table(language: str | None) -> PhraseTable:
    """`language` is an ISO 639-1 code. Assume English if it is None, and use the common phrases if it has no table."""
    return _TABLES.get(language or "en", _TABLES[None])
