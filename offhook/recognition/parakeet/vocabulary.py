"""Converts between text and a Parakeet model's tokens, and restricts the tokens to a language's script."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray
from tokenizers import Tokenizer

MAX_HINT_TOKENS = 4096
MASKED_LOGIT = -1e4
# The model has no language input. Each pattern matches the letters that a group of languages must not contain.
# ASCII letters are always allowed, for names and brands.
_FOREIGN_LETTERS = {
    "en": r"[^\P{L}A-Za-z]|[¿¡]",
    "cs da de es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv": r"[^\P{L}\p{Latin}]",
    "bg ru uk": r"[^\P{L}A-Za-z\p{Cyrillic}]",
    "el": r"[^\P{L}A-Za-z\p{Greek}]",
}


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self._tokenizer = tokenizer
        self.blank = size - 1
        pieces = [tokenizer.id_to_token(token) or "<missing>" for token in range(self.blank)]
        is_multilingual = "<|predict_lang|>" in pieces
        self.language_masks: dict[str, NDArray[np.float32]] = {}
        """For each supported language, what to add to the logits of the tokens other than the blank."""
        for languages, letters in _FOREIGN_LETTERS.items():
            pattern = regex.compile(rf"^<.+>$|{letters}")
            mask = np.array([MASKED_LOGIT if pattern.search(piece) else 0 for piece in pieces], np.float32)
            self.language_masks |= {code: mask for code in languages.split() if is_multilingual or code == "en"}
        self.encode_hints = lru_cache(maxsize=256)(self._encode_hints)

    def decode_text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens))).strip()

    def _encode_hints(self, hints: tuple[str, ...]) -> NDArray[np.int64]:
        """Return [2, MAX_HINT_TOKENS]: the concatenated tokens of `hints`, and 1 where a hint starts.

        The padding is the blank token. A hint is also encoded with a capital, as it would start a sentence.
        """
        table = np.zeros((2, MAX_HINT_TOKENS), np.int64)
        table[0] = self.blank
        start = 0
        for phrase in dict.fromkeys(form for hint in hints for form in (hint, hint[:1].upper() + hint[1:])):
            tokens = self._tokenizer.encode(phrase, add_special_tokens=False).ids
            if tokens and start + len(tokens) <= MAX_HINT_TOKENS:
                table[0, start : start + len(tokens)] = tokens
                table[1, start] = 1
                start += len(tokens)
        return table
