"""Whisper on one core, in 8-bit integers. CTranslate2 releases the GIL while it computes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offhook.recognition.conversion_cache import get_converted_directory
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.mel import HOP_LENGTH, WINDOW_LENGTH, build_mel_filters
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.whisper.checkpoint import WhisperCheckpoint
from offhook.recognition.whisper.config import HANN_WINDOW
from offhook.recognition.whisper.recognizer import BASE_TOKEN_LIMIT, Prompt, WhisperModel
from offhook.synthesis import Pcm

# Whisper was trained on 30 s windows, and its cost is proportional. A shorter window works if it ends in silence.
MAX_FRAMES = 3000
MIN_FRAMES = 800
SILENT_FRAMES = 500


class CpuWhisper(WhisperModel):
    max_batch_size = 1  # On one core, a batch only delays its first request.

    def __init__(self, checkpoint: WhisperCheckpoint, converted_directory: Path) -> None:
        self._vocabulary = checkpoint.vocabulary
        self._model = ctranslate2.models.Whisper(str(converted_directory), compute_type="int8", intra_threads=1)
        self._mel_filters = build_mel_filters(checkpoint.config.num_mel_bins, WINDOW_LENGTH)

    def encode(self, requests: Sequence[RecognitionRequest], *, is_check: bool = False) -> None:
        [request] = requests
        features = self.compute_features(request.decode_audio(), padding_scale=0.5 if is_check else 1)
        self._encoded = self._model.encode(ctranslate2.StorageView.from_array(features))
        self._language = self._resolve_language(request.language)
        self._duration_s = request.duration_s

    def decode(self, prompts: Mapping[int, Prompt]) -> dict[int, Hypothesis]:
        return {row: self._search(prompt) for row, prompt in prompts.items()}

    def compute_features(self, pcm: Pcm, padding_scale: float = 1) -> Pcm:
        """Return Whisper's log-mel features, as [1, bands, frames]."""
        padding = max(MIN_FRAMES * padding_scale - len(pcm) // HOP_LENGTH, SILENT_FRAMES * padding_scale)
        frame_count = min(MAX_FRAMES, len(pcm) // HOP_LENGTH + int(padding))
        padded = np.pad(pcm, (WINDOW_LENGTH // 2, WINDOW_LENGTH))
        frames = sliding_window_view(padded, WINDOW_LENGTH)[::HOP_LENGTH][:frame_count]
        mel = np.zeros((frame_count, self._mel_filters.shape[1]), np.float32)
        mel[: len(frames)] = np.square(np.abs(np.fft.rfft(frames * HANN_WINDOW))) @ self._mel_filters
        levels = np.log10(mel.clip(min=1e-10))
        return np.ascontiguousarray((levels.clip(min=levels.max() - 8).T[None] + 4) / 4)

    def _resolve_language(self, requested: str | None) -> str:
        if not self._vocabulary.languages:
            return "en"
        if requested in self._vocabulary.languages:
            return requested
        [[(detected, _), *_]] = self._model.detect_language(self._encoded)
        return str(detected).strip("<|>")

    def _search(self, prompt: Prompt) -> Hypothesis:
        # Without timestamps, Whisper loops on a window shorter than 30 s. A search for a single word cannot loop.
        has_timestamps = prompt.token_limit >= BASE_TOKEN_LIMIT
        language_token = self._vocabulary.languages.get(self._language)
        prefix = self._vocabulary.build_prompt(language_token, prompt.context, has_timestamps=has_timestamps)
        [result] = self._model.generate(
            self._encoded,
            [prefix],
            beam_size=1,
            # CTranslate2 generates min(max_length / 2, max_length - len(prefix) + 1) tokens.
            max_length=prompt.token_limit + max(prompt.token_limit, len(prefix) - 1),
            max_initial_timestamp_index=0,
            suppress_tokens=[],
            return_scores=True,
            return_logits_vocab=True,
        )
        [tokens] = result.sequences_ids
        first_text_logits = np.array(result.logits[0][int(has_timestamps)]).ravel()
        return Hypothesis(
            self._vocabulary.decode_text(tokens),
            result.scores[0],
            self._vocabulary.compute_caption_probability(first_text_logits),
            is_finished=len(tokens) < prompt.token_limit,
            duration_s=self._duration_s,
            language=self._language,
        )


def load_cpu_whisper(name: str) -> WhisperModel:
    checkpoint = WhisperCheckpoint(name)
    convert = partial(_convert_checkpoint, checkpoint.directory)
    return CpuWhisper(checkpoint, get_converted_directory(checkpoint.weights_path, "whisper", "int8", convert))


def _convert_checkpoint(source_directory: Path, output_directory: Path) -> None:
    import transformers  # It imports torch, which a start with a cached conversion does not need.
    from ctranslate2.converters import TransformersConverter

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    TransformersConverter(str(source_directory)).convert(str(output_directory), quantization="int8")
