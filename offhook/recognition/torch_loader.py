"""Loads the torch models, from checkpoints or with random weights, on CUDA if that is available."""

import torch

from offhook.cuda_graphs import Capture, CudaGraphs, capture_eager
from offhook.recognition.parakeet import config as parakeet_config
from offhook.recognition.parakeet.checkpoint import ParakeetCheckpoint
from offhook.recognition.parakeet.gpu import TorchParakeet
from offhook.recognition.parakeet.model import ParakeetModel
from offhook.recognition.parakeet.random_model import create_random_parakeet
from offhook.recognition.weights import create_checkpoint_reader, create_random_reader
from offhook.recognition.whisper import config as whisper_config
from offhook.recognition.whisper.checkpoint import WhisperCheckpoint
from offhook.recognition.whisper.gpu import TorchWhisper
from offhook.recognition.whisper.random_model import PacedWhisper, build_random_vocabulary
from offhook.recognition.whisper.recognizer import WhisperModel


class TorchLoader:
    """The models of one loader never run concurrently, so their graphs share a memory pool."""

    def __init__(self, *, graphs: bool) -> None:
        self._on_gpu = torch.cuda.is_available()
        self._device = torch.device("cuda" if self._on_gpu else "cpu")
        self.capture: Capture = CudaGraphs() if graphs and self._on_gpu else capture_eager

    def load_whisper(self, name: str) -> WhisperModel:
        dtype = torch.float16 if self._on_gpu else torch.float32
        if config := whisper_config.RANDOM_MODELS.get(name):
            read = create_random_reader(self._device, dtype)
            return PacedWhisper(config, build_random_vocabulary(), read, self.capture)
        checkpoint = WhisperCheckpoint(name)
        read = create_checkpoint_reader(checkpoint.weights_path, self._device, dtype)
        return TorchWhisper(checkpoint.config, checkpoint.vocabulary, read, self.capture)

    def load_parakeet(self, name: str) -> ParakeetModel:
        encoder_dtype = torch.bfloat16 if self._on_gpu else torch.float32
        if config := parakeet_config.RANDOM_MODELS.get(name):
            return create_random_parakeet(config, self._device, encoder_dtype, self.capture)
        checkpoint = ParakeetCheckpoint(name)
        read = create_checkpoint_reader(checkpoint.weights_path, self._device, torch.float32)
        return TorchParakeet(checkpoint.config, checkpoint.vocabulary, read, encoder_dtype, self.capture)
