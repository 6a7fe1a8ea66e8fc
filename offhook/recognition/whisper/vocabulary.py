"""Converts between text and a Whisper model's tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from offhook.recognition.hypothesis import CAPTION_MARKS

MAX_PROMPT_LENGTH = 128
MAX_CONTEXT_CHARS = 8 * MAX_PROMPT_LENGTH  # Bounds the time to tokenize.


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, language_tokens: Mapping[str, int]) -> None:
        self._tokenizer = tokenizer
        self.start = self._get_special_token("startoftranscript")
        self.end = self._get_special_token("endoftext")
        """Every token below this one is text."""
        self.no_timestamps = self._get_special_token("notimestamps")
        self.languages = {name.strip("<|>"): token for name, token in language_tokens.items()}
        """Tokens by language code. Empty for an English-only model."""
        texts = tokenizer.decode_batch([[token] for token in range(self.end)])
        self.caption_marks = [token for token, text in enumerate(texts) if text.lstrip().startswith(CAPTION_MARKS)]
        """The tokens that open a caption of a non-speech sound."""

    def build_prompt(self, language: int | None, context: str = "", *, has_timestamps: bool = False) -> list[int]:
        """`language` is None for an English-only model. `context` is truncated to fit in MAX_PROMPT_LENGTH."""
        prompt = [self.start] if language is None else [self.start, language, self._get_special_token("transcribe")]
        if not has_timestamps:
            prompt.append(self.no_timestamps)
        if not context:
            return prompt
        # A hint such as "<|en|>" must not become a control token.
        encoding = self._tokenizer.encode(f" {context[:MAX_CONTEXT_CHARS]}", add_special_tokens=False)
        tokens = [self._get_special_token("startofprev"), *(token for token in encoding.ids if token < self.end)]
        return tokens[: MAX_PROMPT_LENGTH - len(prompt)] + prompt

    def decode_text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self.end])).strip()

    def compute_caption_probability(self, first_logits: NDArray[np.float32]) -> float:
        """Return the probability that the first text token is one of `caption_marks`."""
        logits = first_logits[: self.end]
        weights = np.exp(logits - logits.max())
        return float(weights[self.caption_marks].sum() / weights.sum())

    def _get_special_token(self, name: str) -> int:
        if (token := self._tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise ValueError(f"it has no token <|{name}|>")
        return int(token)
