"""Whisper with random weights, for timing where the real ones cannot be downloaded."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, product

from tokenizers import Tokenizer, models

from offhook.recognition.hypothesis import CAPTION_MARKS, PADDING_S, Hypothesis
from offhook.recognition.whisper.gpu import TorchWhisper
from offhook.recognition.whisper.recognizer import Prompt
from offhook.recognition.whisper.vocabulary import Vocabulary

TEXT_TOKEN_COUNT = 50257
ENGLISH_TOKENS_PER_S = 4
LETTERS = "bcdfgjklnpqrstv"  # Without vowels, m or h, no token is a real word or a backchannel.
SPECIAL_TOKENS = ("endoftext", "startoftranscript", "en", "transcribe", "startofprev", "notimestamps")


class PacedWhisper(TorchWhisper):
    """Random weights do not choose the end token, so a row ends after as many tokens as English speech has."""

    def decode(self, prompts: Mapping[int, Prompt]) -> dict[int, Hypothesis]:
        paced = {
            row: prompt._replace(token_limit=min(prompt.token_limit, self._count_english_tokens(row)))
            for row, prompt in prompts.items()
        }
        return {row: replace(hypothesis, is_finished=True) for row, hypothesis in super().decode(paced).items()}

    def _count_english_tokens(self, row: int) -> int:
        """The count includes the end token."""
        return 1 + max(1, round(ENGLISH_TOKENS_PER_S * (self._requests[row].duration_s - PADDING_S)))


def build_random_vocabulary() -> Vocabulary:
    """Each text token is a four-letter word, which is close to the real tokens' length in English."""
    words = map("".join, product(LETTERS, repeat=4))
    names = [*CAPTION_MARKS, *islice(words, TEXT_TOKEN_COUNT - len(CAPTION_MARKS))]
    names += [f"<|{name}|>" for name in SPECIAL_TOKENS]
    tokens = {name: token for token, name in enumerate(names)}
    return Vocabulary(Tokenizer(models.WordLevel(tokens, unk_token="<|endoftext|>")), {"en": tokens["<|en|>"]})
