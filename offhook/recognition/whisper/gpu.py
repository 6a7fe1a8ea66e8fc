"""Whisper in torch, batched across calls. The host only uploads inputs, replays steps and reads tokens.

CTranslate2's wheels need CUDA 12's cuBLAS, which torch's CUDA 13 build does not include.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch

from offhook.cuda_graphs import Capture
from offhook.recognition.device_stream import DeviceStream
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.weights import ReadTensor
from offhook.recognition.whisper.config import Config
from offhook.recognition.whisper.greedy import DETECT_LANGUAGE, GreedySearch
from offhook.recognition.whisper.recognizer import Prompt, WhisperModel
from offhook.recognition.whisper.vocabulary import Vocabulary

BATCH_SIZES = (1, 2, 3, 4, 6, 8, 12, 16)  # Finer than powers of two, because a padding row costs a full encoder pass.


class TorchWhisper(WhisperModel):
    max_batch_size = BATCH_SIZES[-1]

    def __init__(self, config: Config, vocabulary: Vocabulary, read: ReadTensor, capture: Capture) -> None:
        # On an H100, torch prefers cuDNN's attention, which stops to build a plan for each new shape.
        # The switch applies to the whole process, so it cannot be set per batch beside the engine's thread.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._vocabulary = vocabulary
        self._language_codes = {token: code for code, token in vocabulary.languages.items()}
        self._search = search = GreedySearch(config, vocabulary, read, self.max_batch_size)
        # Largest first, so that the smaller graphs reuse its memory.
        self._steps = {
            size: [capture(partial(step, size)) for step in (search.encode, search.prefill, search.decode)]
            for size in reversed(BATCH_SIZES)
        }
        self._stream = DeviceStream(search.audio.device)

    def encode(self, requests: Sequence[RecognitionRequest], *, is_check: bool = False) -> None:
        self._requests = requests
        batch_size = min(size for size in BATCH_SIZES if size >= len(requests))
        encode, self._prefill, self._decode = self._steps[batch_size]
        with self._stream.activate():
            self._stream.upload_audio(self._search.audio, [request.decode_audio() for request in requests])
            encode()

    def decode(self, prompts: Mapping[int, Prompt]) -> dict[int, Hypothesis]:
        if not prompts:
            return {}
        table = np.zeros(tuple(self._search.prompts.shape), np.int64)
        for row, prompt in prompts.items():
            tokens = self._vocabulary.build_prompt(self._get_language_token(row), prompt.context)
            table[row, : 2 + len(tokens)] = prompt.token_limit, len(tokens) - 1, *tokens
        with self._stream.activate():
            self._stream.upload(self._search.prompts, table)
            self._prefill()
            while True:
                is_done, *outputs = self._decode()
                if all(self._stream.download([is_done])[0].tolist()):
                    break
            columns = [output.tolist() for output in self._stream.download(outputs)]
        return {
            row: self._build_hypothesis(row, prompt, *(column[row] for column in columns))
            for row, prompt in prompts.items()
        }

    def _get_language_token(self, row: int) -> int | None:
        languages = self._vocabulary.languages
        return languages.get(self._requests[row].language or "", DETECT_LANGUAGE) if languages else None

    def _build_hypothesis(
        self, row: int, prompt: Prompt, tokens: list[int], score: float, caption_probability: float, detected: list[int]
    ) -> Hypothesis:
        tokens = tokens[: prompt.token_limit]
        if is_finished := self._vocabulary.end in tokens:
            tokens = tokens[: tokens.index(self._vocabulary.end) + 1]
        language_token = self._get_language_token(row)
        return Hypothesis(
            self._vocabulary.decode_text(tokens),
            score / len(tokens),
            caption_probability,
            is_finished,
            self._requests[row].duration_s,
            self._language_codes.get(detected[0] if language_token == DETECT_LANGUAGE else language_token or 0, "en"),
        )
