"""Parakeet with random weights, for timing where the real ones cannot be downloaded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import torch
from tokenizers import Tokenizer, models
from torch import Tensor

from offhook.cuda_graphs import Capture
from offhook.recognition.hypothesis import Confidence, Hypothesis
from offhook.recognition.parakeet.config import Config
from offhook.recognition.parakeet.gpu import TorchParakeet
from offhook.recognition.parakeet.vocabulary import Vocabulary
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.weights import create_random_reader

LETTERS = "bcdfgjklnpqrstvwxzBCD"  # Without vowels, m or h, no token is a real word or a backchannel.
FRAMES_PER_STEP = 2  # About the real model's mean on telephone speech.
DURATION_BIAS = 100


class _ConfidentParakeet(TorchParakeet):
    """Random weights have low confidence, which would send every request to the cross-check."""

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        return [replace(hypothesis, confidence=Confidence.HIGH) for hypothesis in super().recognize(requests)]


def create_random_parakeet(
    config: Config, device: torch.device, encoder_dtype: torch.dtype, capture: Capture
) -> TorchParakeet:
    """Each search step emits a three-letter word, and advances by FRAMES_PER_STEP."""
    create_tensor = create_random_reader(device, torch.float32)

    def read_tensor(name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = create_tensor(name, shape)
        if name == "joint.head.bias":
            tensor[config.vocab_size + FRAMES_PER_STEP] += DURATION_BIAS
        return tensor

    words = islice(map("".join, product(LETTERS, repeat=3)), config.vocab_size)
    tokens = {word: token for token, word in enumerate(words)}
    vocabulary = Vocabulary(Tokenizer(models.WordLevel(tokens, unk_token="bbb")), config.vocab_size)
    return _ConfidentParakeet(config, vocabulary, read_tensor, encoder_dtype, capture)
