"""Measures the intelligibility of telephone speech, with transformers' Whisper and a word error count."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from offhook.codecs import mulaw
from offhook.codecs.resample import resample
from offhook.hub import fetch_model
from offhook.recognition.mel import MODEL_SAMPLE_RATE

MAX_SECONDS = 30
WHISPER_FILES = (
    *("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer_config.json"),
    *("tokenizer.json", "model.safetensors"),
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # In Chinese and Japanese, each character counts as one.


class ReferenceTranscriber:
    def __init__(self, name: str | None = None, language: str = "English", device: str | None = None) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self._language = None if language.lower() == "auto" else language.lower()
        self.name = name or ("openai/whisper-small" if self._device == "cuda" else "openai/whisper-base")
        directory = fetch_model(self.name, WHISPER_FILES)
        self._processor = transformers.WhisperProcessor.from_pretrained(directory)
        self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(directory, dtype=torch.float32)
        self._model.to(self._device)

    def transcribe(self, phone_audio: bytes) -> str:
        """`phone_audio` is mu-law of at most MAX_SECONDS."""
        pcm = resample(mulaw.decode(phone_audio), mulaw.SAMPLE_RATE, MODEL_SAMPLE_RATE)
        features = self._processor(audio=pcm, sampling_rate=MODEL_SAMPLE_RATE, return_tensors="pt").input_features
        tokens = self._model.generate(features.to(self._device), language=self._language, max_new_tokens=200)
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0]).strip()


def count_word_errors(text: str, transcript: str) -> int:
    """Return the edit distance between the normalized words of `text` and those of `transcript`."""
    return compute_edit_distance(normalize_words(text), normalize_words(transcript))


def compute_edit_distance(expected: Sequence[str], actual: Sequence[str]) -> int:
    row = list(range(len(actual) + 1))
    for expected_word in expected:
        previous = row
        row = [previous[0] + 1]
        for index, word in enumerate(actual):
            row.append(min(row[-1] + 1, previous[index + 1] + 1, previous[index] + (word != expected_word)))
    return row[-1]


def normalize_words(text: str) -> list[str]:
    """Return the words of `text` in a canonical spelling, in which "twelve" equals "12"."""
    return _WORD.findall(_load_normalizer()(re.sub(r"[][()<>]", " ", text)))  # It drops bracketed text.


@cache
def _load_normalizer() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer({})
