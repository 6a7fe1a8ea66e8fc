"""Selects and loads the recognition models. Runtimes are imported on demand, because torch takes seconds to import."""

import json
from pathlib import Path

from offhook.cuda import has_cuda
from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.recognition.parakeet import config as parakeet_config
from offhook.recognition.parakeet.checked import CheckedParakeet
from offhook.recognition.recognizer import Recognizer
from offhook.recognition.whisper import config as whisper_config
from offhook.recognition.whisper.recognizer import WhisperRecognizer
from offhook.recognition.whisper.screened import ScreenedWhisper

CPU_MODEL = "nvidia/parakeet-tdt-0.6b-v3"
GPU_MODEL = "openai/whisper-large-v3-turbo"
BASE_WHISPER = "openai/whisper-base"
RANDOM_MODELS = {*whisper_config.RANDOM_MODELS, *parakeet_config.RANDOM_MODELS}
_CHECKING_MODELS = {
    GPU_MODEL: BASE_WHISPER,
    "random-large-v3-turbo": "random-base",
    "random-parakeet": "random-base",
    "random-parakeet-tiny": "random-tiny",
}


def get_default_model() -> str:
    return GPU_MODEL if has_cuda() else CPU_MODEL


def is_parakeet(name: str) -> bool:
    """Decide by a directory's config.json, or else by `name`, so that nothing needs to be downloaded."""
    if not Path(name).is_dir():
        return "parakeet" in name.lower()
    path = fetch_model(name, ["config.json"]) / "config.json"
    try:
        return "parakeet" in json.loads(path.read_bytes()).get("model_type", "")
    except (ValueError, AttributeError, TypeError) as error:
        raise OffhookError(f"{path} is not a model's configuration: {error}") from error


def get_checking_model(name: str) -> str | None:
    """Return the small Whisper that cross-checks the output of the model `name`, if it needs one."""
    return _CHECKING_MODELS.get(name, BASE_WHISPER if is_parakeet(name) else None)


def load_recognizer(name: str | None, *, graphs: bool = True) -> Recognizer:
    """`name` is a hub id, a directory or a random model. `graphs` enables CUDA graphs."""
    name = name or get_default_model()
    if name in RANDOM_MODELS or has_cuda():
        from offhook.recognition.torch_loader import TorchLoader

        loader = TorchLoader(graphs=graphs)
        load_whisper = loader.load_whisper
        load_parakeet = loader.load_parakeet
    else:
        from offhook.recognition.parakeet.cpu import load_cpu_parakeet as load_parakeet
        from offhook.recognition.whisper.cpu import load_cpu_whisper as load_whisper

    checking_model = get_checking_model(name)
    if checking_model is None:
        return WhisperRecognizer(load_whisper(name))
    if is_parakeet(name):
        return CheckedParakeet(load_parakeet(name), WhisperRecognizer(load_whisper(checking_model)))
    return ScreenedWhisper(WhisperRecognizer(load_whisper(name)), WhisperRecognizer(load_whisper(checking_model)))
