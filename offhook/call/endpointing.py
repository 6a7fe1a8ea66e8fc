"""Chooses the silence that ends the caller's turn, from what they said and what the agent asked."""

import re
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from offhook.call.phrases import PhraseTable, Tokens, split_tokens

QUESTION_TIMEOUT_S = 0.48
SHORT_ANSWER_TIMEOUT_S = 0.52
DEFAULT_TIMEOUT_S = 0.58
OPENER_TIMEOUT_S = 1.0
AMBIGUOUS_TIMEOUT_S = 1.4
INCOMPLETE_TIMEOUT_S = 2.0
DICTATION_TIMEOUT_S = 2.8
INCOMPLETE_TURN_TIMEOUT_FACTOR = 2.5

CONTEXT_CHARS = 200
MAX_UNCASED_NAME_TOKENS = 3
MIN_BARE_INTRODUCTION_TOKENS = 3  # Without a hello, "my name is" introduces a name, but "I am" seldom does.
MIN_PHONE_DIGITS = 9
PHONE_DIGITS = (10, 11)
CARD_DIGITS = 16
POSTAL_CODE_DIGITS = 5

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_CONTINUATION_MARKS = (",", "，", "、", "...", "…", "-", "—")
_QUESTION_MARKS = ("?", "？")
_TIME = re.compile(r"\d:\d\d\W*$")
# An amount, or a time with its "p.m.".
_COMPLETE_VALUE = re.compile(r"(?:[$€£¥][\d,.]*\d|\d ?[%€]|(?:\d|\b(?<!\bi ))[ap]\.?m)\W*$", re.IGNORECASE)
_DOMAIN_NAME = re.compile(r"(?:\.|dot )(?:com|org|net|edu|gov)\W*$", re.IGNORECASE)
_CAPITAL_LETTER = re.compile(r"\b[A-Z]\.?$")  # "Plan A" and "So do I" are complete.
_CAPITALS = re.compile(r"\b[A-Z]+\.?$")  # Recognizers write spelled letters with or without spaces.
_REQUESTED_DIGITS = re.compile(r"\b(?:(\w+)[ -]digit|last (\w+))", re.IGNORECASE)
_LENGTH_BY_WORD = {"three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}


@dataclass(frozen=True, kw_only=True)
class _Question:
    has_question_mark: bool
    is_request: bool
    digit_count: int | None
    asks_count: bool
    asks_name: bool
    asks_number: bool
    asks_phone: bool
    asks_address: bool
    asks_spelling: bool

    @property
    def asks_dictation(self) -> bool:
        return self.asks_number or self.asks_phone or self.asks_address or self.asks_spelling


def scale_fixed_timeout(timeout_s: float, text: str, phrases: PhraseTable) -> float:
    """Return the configured `timeout_s`, extended if `text` ends in a comma or a connective."""
    is_incomplete = _ends_in_connective(text, phrases) and not _CAPITAL_LETTER.search(text)
    return timeout_s * (INCOMPLETE_TURN_TIMEOUT_FACTOR if is_incomplete else 1)


def choose_timeout(text: str, agent_text: str, phrases: PhraseTable) -> float:
    """The first rule that applies decides. A period is no evidence, because recognizers also end fragments with one."""
    text = text[-CONTEXT_CHARS:].rstrip()
    if not (tokens := split_tokens(text)):
        return DEFAULT_TIMEOUT_S
    question = _parse_question(agent_text, tokens, phrases)
    if phrases.closings.matches_end(tokens):
        return SHORT_ANSWER_TIMEOUT_S
    if phrases.yes_no.matches_all(tokens, 2) and not text.endswith(_CONTINUATION_MARKS):
        if question.is_request:
            return OPENER_TIMEOUT_S  # "Can you repeat that?" is answered by what follows the "Yes".
        return SHORT_ANSWER_TIMEOUT_S if question.has_question_mark else DEFAULT_TIMEOUT_S
    if _DOMAIN_NAME.search(text) or (_COMPLETE_VALUE.search(text) and not question.asks_dictation):
        return DEFAULT_TIMEOUT_S
    # A recognizer may write the "two oh two" of a phone number as the time 2:02.
    if _TIME.search(text) and not question.asks_dictation:
        return OPENER_TIMEOUT_S
    if _ends_in_letters(tokens) or ((question.asks_name or question.asks_dictation) and _CAPITALS.search(text)):
        return INCOMPLETE_TIMEOUT_S
    if timeout_s := _choose_number_timeout(tokens, question, phrases):
        return timeout_s
    if _is_incomplete(text, phrases):
        return DICTATION_TIMEOUT_S if question.asks_dictation else INCOMPLETE_TIMEOUT_S
    has_question_word = phrases.question_starts.matches_anywhere(tokens) or phrases.requests.matches_anywhere(tokens)
    # Dictation rises in pitch before a pause, so there a question mark alone shows no question.
    if text.endswith(_QUESTION_MARKS) and (has_question_word or not question.asks_dictation):
        return DEFAULT_TIMEOUT_S if phrases.hellos.matches_all(tokens) else QUESTION_TIMEOUT_S
    if phrases.value_prefixes.matches_end(tokens):
        return AMBIGUOUS_TIMEOUT_S
    if phrases.ordinals.matches_end(tokens) and question.asks_number:
        return INCOMPLETE_TIMEOUT_S  # A date of birth, whose year follows.
    if phrases.hellos.matches_all(tokens, 2) or phrases.days.matches_end(tokens):
        return OPENER_TIMEOUT_S
    if phrases.backchannels.matches_all(tokens, 2):  # "Sure" answers a question, or opens a longer turn.
        if question.asks_dictation or question.is_request:
            return AMBIGUOUS_TIMEOUT_S
        return DEFAULT_TIMEOUT_S if question.has_question_mark else OPENER_TIMEOUT_S
    if question.asks_address and any(_count_digits(token, phrases) for token in tokens):
        return DICTATION_TIMEOUT_S  # A street, whose town and postal code follow.
    if (question.asks_number or question.asks_phone) and _may_be_misheard_digits(tokens, phrases):
        return INCOMPLETE_TIMEOUT_S
    if question.asks_spelling and not phrases.yes_no.matches_start(tokens):
        return INCOMPLETE_TIMEOUT_S
    if _ends_in_introduction(text, phrases) and not question.asks_name:
        return INCOMPLETE_TIMEOUT_S  # The reason for the call follows.
    if _lacks_request(text, phrases) or _lacks_final_punctuation(text):
        return OPENER_TIMEOUT_S
    if question.asks_address and not phrases.yes_no.matches_start(tokens):
        return AMBIGUOUS_TIMEOUT_S  # A town, or a street without its number.
    return DEFAULT_TIMEOUT_S


def _parse_question(agent_text: str, answer: Tokens, phrases: PhraseTable) -> _Question:
    """Classify the last question in `agent_text`, or else its last sentence.

    An address or a spelling that `answer` volunteers counts as requested.
    """
    sentences = [sentence for sentence in _SENTENCE_BREAK.split(agent_text[-CONTEXT_CHARS:].strip()) if sentence]
    questions = [sentence for sentence in sentences if sentence.endswith(_QUESTION_MARKS)]
    sentence = (questions or sentences or [""])[-1]
    tokens = split_tokens(sentence)
    cues = (phrases.instructions, phrases.requests, phrases.question_starts)
    if not (questions or any(cue.matches_anywhere(tokens) for cue in cues)):
        tokens = []  # "I have sent it to your email" asks for nothing.
    return _Question(
        has_question_mark=bool(questions),
        is_request=phrases.requests.matches_anywhere(tokens),
        digit_count=_parse_requested_digits(sentence),
        asks_count=phrases.count_questions.matches_anywhere(tokens),
        asks_name=phrases.name_questions.matches_anywhere(tokens),
        asks_number=phrases.number_questions.matches_anywhere(tokens),
        asks_phone=phrases.phone_questions.matches_anywhere(tokens),
        asks_address=phrases.address_questions.matches_anywhere(tokens)
        or phrases.address_prefixes.matches_anywhere(answer),
        asks_spelling=phrases.spelling_questions.matches_anywhere(tokens)
        or phrases.spelling_prefixes.matches_anywhere(answer),
    )


def _ends_in_connective(text: str, phrases: PhraseTable) -> bool:
    if text.endswith(_QUESTION_MARKS):
        return False
    return text.endswith(_CONTINUATION_MARKS) or phrases.connectives.matches_end(split_tokens(text))


def _is_incomplete(text: str, phrases: PhraseTable) -> bool:
    if _ends_in_connective(text, phrases):
        return True
    tokens = split_tokens(_SENTENCE_BREAK.split(text)[-1])
    is_question = text.endswith(_QUESTION_MARKS) or phrases.question_starts.matches_start(tokens)
    is_request = phrases.requests.matches_start(tokens)  # "What is it for?" is complete, but not "Can you send it to?"
    return phrases.prepositions.matches_end(tokens) and (is_request or not is_question)


def _may_be_misheard_digits(tokens: Tokens, phrases: PhraseTable) -> bool:
    """A recognizer can take a slowly read digit for another word, as in "zero, tu"."""
    digit_counts = [_count_digits(token, phrases) for token in tokens]
    return len(tokens) == 1 or (any(digit_counts[-3:]) and sum(digit_counts) < MIN_PHONE_DIGITS)


def _ends_in_letters(tokens: Tokens) -> bool:
    return len(tokens) > 1 and all(len(token) == 1 and token.islower() for token in tokens[-2:])


def _ends_in_introduction(text: str, phrases: PhraseTable) -> bool:
    """Return whether `text` opens a call and ends in a name, as "Hi, this is Ada Byron" does."""
    tokens = list(dropwhile(lambda token: phrases.backchannels.matches_all([token]), split_tokens(text)))
    name_words = takewhile(lambda word: not word.islower(), reversed(text.split()))
    max_name_tokens = MAX_UNCASED_NAME_TOKENS if text == text.lower() else len(split_tokens(" ".join(name_words)))
    prefixes = (tokens[:end] for end in range(max(1, len(tokens) - max_name_tokens), len(tokens)))
    return any(
        phrases.introductions.matches_end(prefix)
        if phrases.hellos.matches_start(prefix)
        else phrases.introductions.matches_all(prefix) and len(prefix) >= MIN_BARE_INTRODUCTION_TOKENS
        for prefix in prefixes
    )


def _lacks_request(text: str, phrases: PhraseTable) -> bool:
    """Return whether `text` is an introduction and then a problem, as in "Hi, this is Ada. I lost my card"."""
    sentences = _SENTENCE_BREAK.split(text)
    has_introduction = any(_ends_in_introduction(" ".join(sentences[:end]), phrases) for end in range(len(sentences)))
    return has_introduction and not phrases.wishes.matches_anywhere(split_tokens(text))


def _lacks_final_punctuation(text: str) -> bool:
    """A recognizer that writes capitals also writes a period, unless the audio sounds unfinished."""
    return text[0].isupper() and text[-1].isalpha() and " " in text


def _choose_number_timeout(tokens: Tokens, question: _Question, phrases: PhraseTable) -> float | None:
    """Return None unless `tokens` end in a number."""
    prefix, digit_count = _split_trailing_number(tokens, phrases)
    if not digit_count or phrases.pronouns.matches_end(tokens):
        return None
    if question.digit_count:
        return SHORT_ANSWER_TIMEOUT_S if digit_count >= question.digit_count else DICTATION_TIMEOUT_S
    if digit_count == CARD_DIGITS or (question.asks_count and not _is_round_number(tokens[-1], phrases)):
        return DEFAULT_TIMEOUT_S
    if digit_count in PHONE_DIGITS:  # An account or card number can be longer.
        return AMBIGUOUS_TIMEOUT_S if question.asks_number and not question.asks_phone else DEFAULT_TIMEOUT_S
    if question.asks_phone:
        return DICTATION_TIMEOUT_S if digit_count < MIN_PHONE_DIGITS else AMBIGUOUS_TIMEOUT_S
    if question.asks_address:
        return DEFAULT_TIMEOUT_S if digit_count == POSTAL_CODE_DIGITS else DICTATION_TIMEOUT_S
    if question.asks_number or phrases.number_questions.matches_anywhere(prefix):
        return INCOMPLETE_TIMEOUT_S
    if digit_count > 2 and not phrases.numbers.matches_end(tokens):
        return INCOMPLETE_TIMEOUT_S  # A group of digits.
    # "Nine" may become "nine thirty", and "twenty" may become "twenty-five".
    is_count = phrases.count_prefixes.matches_end(prefix) and not _is_round_number(tokens[-1], phrases)
    return DEFAULT_TIMEOUT_S if is_count else AMBIGUOUS_TIMEOUT_S


def _is_round_number(token: str, phrases: PhraseTable) -> bool:
    """Return whether `token` may be the first part of a compound number, as "twenty" and "100" may."""
    return token.endswith("0") or phrases.numbers.matches_all([token])


def _split_trailing_number(tokens: Tokens, phrases: PhraseTable) -> tuple[Tokens, int]:
    """Return the tokens before the numerals and number words that end `tokens`, and the digit count of those."""
    digit_count = 0
    start = len(tokens)
    while start and (token_digit_count := _count_digits(tokens[start - 1], phrases)):
        is_compound = phrases.numbers.matches_end(tokens[:start]) and phrases.digits.matches_start(tokens[start:])
        digit_count += token_digit_count - is_compound  # "Forty two" has two digits, not three.
        start -= 1
    return tokens[:start], digit_count


def _count_digits(token: str, phrases: PhraseTable) -> int:
    if token.isdecimal():
        return len(token)
    return 1 if phrases.digits.matches_all([token]) else 2 if phrases.numbers.matches_all([token]) else 0


def _parse_requested_digits(question: str) -> int | None:
    """Return the length in a question such as "your six-digit code" or "the last 4"."""
    if not (match := _REQUESTED_DIGITS.search(question)):
        return None
    word = (match[1] or match[2]).lower()
    return int(word) if word.isdecimal() else _LENGTH_BY_WORD.get(word)
