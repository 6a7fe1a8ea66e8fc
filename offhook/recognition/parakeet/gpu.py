"""Parakeet in torch, batched across calls. Shapes are bucketed, so that every step can be a CUDA graph."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from offhook.cuda_graphs import Capture
from offhook.recognition.device_stream import DeviceStream
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.mel import HOP_LENGTH
from offhook.recognition.parakeet.config import FRAME_SAMPLES, Config
from offhook.recognition.parakeet.model import ParakeetModel, build_hypothesis, prepare_audio
from offhook.recognition.parakeet.network import MAX_FRAMES, Decoder, Encoder
from offhook.recognition.parakeet.search import SearchInputs, SearchState, advance_search, create_search_tensors
from offhook.recognition.parakeet.vocabulary import MAX_HINT_TOKENS, Vocabulary
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.weights import ReadTensor
from offhook.synthesis import Pcm

BATCH_SIZES = (1, 2, 4, 8, 16)
FRAME_COUNTS = (24, 48, 96, 192, MAX_FRAMES)
MAX_BATCH_FRAMES = 1536  # Bounds the memory of the subsampling's activations.
STEPS_PER_REPLAY = 12  # The host reads the device once for this many search steps.
# In order of cost, so that the first one that fits a batch is the cheapest.
BUCKETS = sorted(
    ((size, count) for size in BATCH_SIZES for count in FRAME_COUNTS if size * count <= MAX_BATCH_FRAMES),
    key=lambda bucket: bucket[0] * bucket[1],
)


class TorchParakeet(ParakeetModel):
    max_batch_size = BATCH_SIZES[-1]

    def __init__(
        self, config: Config, vocabulary: Vocabulary, read: ReadTensor, encoder_dtype: torch.dtype, capture: Capture
    ) -> None:
        """`read` returns float32, in which the decoder stays: it is small, and its logits need the precision."""
        self.vocabulary = vocabulary
        self._encoder = Encoder(config, lambda name, shape: read(name, shape).to(encoder_dtype))
        self._decoder = Decoder(config, read)
        device = self._decoder.embedding.device
        self._audio = torch.zeros(self.max_batch_size, MAX_FRAMES * FRAME_SAMPLES, device=device)
        self._hop_counts = torch.full((self.max_batch_size,), FRAME_SAMPLES // HOP_LENGTH, device=device)
        self._inputs, self._state = create_search_tensors(
            config, self.max_batch_size, MAX_FRAMES, MAX_HINT_TOKENS, device
        )
        # Largest first, so that the smaller graphs reuse its memory.
        self._encode_steps = {bucket: capture(partial(self._encode, *bucket)) for bucket in reversed(BUCKETS)}
        self._search_steps = {size: capture(partial(self._search, size)) for size in reversed(BATCH_SIZES)}
        self._stream = DeviceStream(device)

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        signals = [prepare_audio(request) for request in requests]
        hypotheses = {}
        with self._stream.activate():
            for rows, bucket in _group_rows([len(signal) for signal in signals]):
                self._upload([requests[row] for row in rows], [signals[row] for row in rows])
                self._encode_steps[bucket]()
                for row, steps in zip(rows, self._run_search(bucket[0]), strict=False):
                    hypotheses[row] = build_hypothesis(requests[row], self.vocabulary, steps)
        return [hypotheses[row] for row in range(len(requests))]

    def _upload(self, requests: Sequence[RecognitionRequest], signals: Sequence[Pcm]) -> None:
        """The encoder masks the samples after each row's length. A padding row is one frame long."""
        hop_counts = np.full(self.max_batch_size, FRAME_SAMPLES // HOP_LENGTH)
        hop_counts[: len(signals)] = [len(signal) // HOP_LENGTH for signal in signals]
        masks = [self.vocabulary.language_masks[request.language or ""] for request in requests]
        hints = [self.vocabulary.encode_hints(request.hints) for request in requests]
        self._stream.upload_audio(self._audio, signals)
        self._stream.upload(self._hop_counts, hop_counts)
        self._stream.upload(self._inputs.language_masks[: len(requests)], np.stack(masks))
        self._stream.upload(self._inputs.hints[: len(requests)], np.stack(hints))

    def _run_search(self, batch_size: int) -> list[list[tuple[int, float]]]:
        """Return the token and the log probability of each step, for each row."""
        steps: list[list[tuple[int, float]]] = [[] for _ in range(batch_size)]
        while True:
            outputs = self._stream.download(self._search_steps[batch_size]())
            tokens, scores, is_done = (output.tolist() for output in outputs)
            for row_steps, row_tokens, row_scores in zip(steps, tokens, scores, strict=True):
                row_steps += zip(row_tokens, row_scores, strict=True)
            if all(is_done):
                return steps

    def _encode(self, batch_size: int, frame_count: int) -> list[Tensor]:
        audio = self._audio[:batch_size, : frame_count * FRAME_SAMPLES]
        frames, frame_counts = self._encoder(audio, self._hop_counts[:batch_size])
        self._inputs.frames[:batch_size, :frame_count].copy_(frames)
        self._inputs.frame_counts[:batch_size].copy_(frame_counts)
        for tensor in self._state:
            tensor.zero_()
        return []

    def _search(self, batch_size: int) -> list[Tensor]:
        inputs = SearchInputs(*(tensor[:batch_size] for tensor in self._inputs))
        state = SearchState(*(tensor[:batch_size] for tensor in self._state))
        tokens = []
        scores = []
        for _ in range(STEPS_PER_REPLAY):
            token, score, state = advance_search(self._decoder, inputs, state)
            tokens.append(token)
            scores.append(score)
        for buffer, tensor in zip(self._state, state, strict=True):
            buffer[:batch_size].copy_(tensor)
        return [torch.stack(tokens, 1), torch.stack(scores, 1), state.frame_indices >= inputs.frame_counts]


def _group_rows(sample_counts: Sequence[int]) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """Yield groups of row indices, longest rows first, each with the cheapest bucket that holds it."""
    remaining = sorted(range(len(sample_counts)), key=lambda row: -sample_counts[row])
    while remaining:
        buckets = [bucket for bucket in BUCKETS if bucket[1] * FRAME_SAMPLES >= sample_counts[remaining[0]]]
        rows = remaining[: max(size for size, _ in buckets)]
        del remaining[: len(rows)]
        yield rows, next(bucket for bucket in buckets if bucket[0] >= len(rows))
