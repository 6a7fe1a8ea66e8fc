"""Rejoins a number that a recognizer split into sentences at a pause, as in "Twenty. Five"."""

import re
from itertools import dropwhile

from offhook.call.phrases import PhraseTable, get_phrase_table, split_tokens

MAX_TRAILING_TOKENS = 2  # As in "Thirty p.m.". With more, the number probably starts a sentence of its own.
_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d]\.) ")  # After a numeral, a period can mark an ordinal.


def remove_number_breaks(text: str, language: str | None) -> str:
    phrases = get_phrase_table(language)
    result, *sentences = _SENTENCE_BREAK.split(text)
    for sentence in sentences:
        if _continues_number(result, sentence, phrases):
            result = f"{result[:-1]} {sentence[0].lower()}{sentence[1:]}"
        else:
            result = f"{result} {sentence}"
    return result


def _continues_number(text: str, sentence: str, phrases: PhraseTable) -> bool:
    def is_number(token: str) -> bool:
        return any(words.matches_all([token]) for words in (phrases.digits, phrases.numbers, phrases.ordinals))

    previous_tokens = split_tokens(text)
    tokens = split_tokens(sentence)
    ends_in_number = phrases.digits.matches_end(previous_tokens) or phrases.numbers.matches_end(previous_tokens)
    if not ends_in_number or phrases.pronouns.matches_end(previous_tokens) or not (tokens and is_number(tokens[0])):
        return False
    # After a single digit, "One moment" and "Oh, sorry" are sentences.
    is_compound = phrases.numbers.matches_end(previous_tokens) or phrases.numbers.matches_start(tokens)
    return len(list(dropwhile(is_number, tokens))) <= (MAX_TRAILING_TOKENS if is_compound else 0)
