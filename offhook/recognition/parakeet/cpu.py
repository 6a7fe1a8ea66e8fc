"""Parakeet on a CPU, in 8-bit integers. ONNX Runtime releases the GIL while it computes."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from offhook.recognition.conversion_cache import get_converted_directory
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.mel import HOP_LENGTH
from offhook.recognition.parakeet.checkpoint import ParakeetCheckpoint
from offhook.recognition.parakeet.model import ParakeetModel, build_hypothesis, prepare_audio
from offhook.recognition.parakeet.vocabulary import Vocabulary
from offhook.recognition.recognizer import RecognitionRequest

FORMAT_NAME = "onnx-int8-1"  # Increment it when the network, the search step or the export changes.
ENCODER_THREAD_COUNT = min(4, os.cpu_count() or 1)
FATAL_LOG_SEVERITY = 4
_ONNX_DTYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64}


class CpuParakeet(ParakeetModel):
    max_batch_size = 1  # On a CPU, a batch only delays its first request.

    def __init__(self, vocabulary: Vocabulary, converted_directory: Path) -> None:
        self.vocabulary = vocabulary
        self._encoder = _open_session(converted_directory / "encoder.onnx", ENCODER_THREAD_COUNT)
        self._step = _open_session(converted_directory / "step.onnx", thread_count=1)
        self._run_options = onnxruntime.RunOptions()
        self._run_options.log_severity_level = FATAL_LOG_SEVERITY  # An aborted run is no error.

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        self._run_options.terminate = False
        return [build_hypothesis(request, self.vocabulary, self._search(request)) for request in requests]

    def abort_batch(self) -> None:
        self._run_options.terminate = True

    def _search(self, request: RecognitionRequest) -> list[tuple[int, float]]:
        audio = prepare_audio(request)
        hop_counts = np.array([len(audio) // HOP_LENGTH])
        encoder_inputs = {"audio": audio[None], "hop_counts": hop_counts}
        frames, frame_counts = self._encoder.run(None, encoder_inputs, self._run_options)
        inputs = {
            "frames": frames,
            "frame_counts": frame_counts,
            "language_masks": self.vocabulary.language_masks[request.language or ""][None],
            "hints": self.vocabulary.encode_hints(request.hints)[None],
        }
        state = {
            spec.name: np.zeros(spec.shape, _ONNX_DTYPES[spec.type])
            for spec in self._step.get_inputs()
            if spec.name not in inputs
        }
        steps = []
        while state["frame_indices"] < frame_counts:
            token, score, *next_state = self._step.run(None, inputs | state, self._run_options)
            state = dict(zip(state, next_state, strict=True))
            steps.append((token.item(), score.item()))
        return steps


def load_cpu_parakeet(name: str) -> ParakeetModel:
    checkpoint = ParakeetCheckpoint(name)
    convert = partial(_convert_checkpoint, checkpoint)
    directory = get_converted_directory(checkpoint.weights_path, "parakeet", FORMAT_NAME, convert)
    return CpuParakeet(checkpoint.vocabulary, directory)


def _convert_checkpoint(checkpoint: ParakeetCheckpoint, output_directory: Path) -> None:
    # It imports torch, which a start with a cached conversion does not need.
    from offhook.recognition.parakeet.export import export_checkpoint

    export_checkpoint(checkpoint, output_directory)


def _open_session(path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Calls and synthesis share the cores.
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
