"""Loads a model's backend by name. Each backend is imported on first use."""

from typing import Any

from offhook.cuda import has_cuda
from offhook.engine.backend import Backend
from offhook.engine.core import EngineCore
from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.synthesis import Voice

GPU_MODEL = "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice"


def get_default_model() -> str:
    return GPU_MODEL if has_cuda() else "piper"


def load_core(model: str, default_voice: Voice, *, kernels: bool, graphs: bool, cache_bytes: int) -> EngineCore:
    """Load `model`, validate `default_voice`, and warm up."""
    backend = load_backend(model, default_voice.name, kernels=kernels, graphs=graphs)
    if not backend.capabilities.can_clone:  # A cloning model's voices are registered later.
        backend.voice_resolver.resolve_voice(default_voice)
    return EngineCore(backend, backend.warm_up(), model, cache_bytes)


def load_backend(
    model: str | None, voice_name: str | None = None, *, kernels: bool = True, graphs: bool = True
) -> Backend[Any]:
    model = model or get_default_model()
    try:
        if model.lower() == "tone":
            from offhook.engine.backends.tone import ToneBackend

            return ToneBackend()
        if model.lower() == "piper":
            from offhook.engine.backends.piper.backend import PiperBackend

            return PiperBackend(voice_name)
        if not model.lower().startswith("random-"):
            fetch_model(model, ["config.json"])  # A wrong name is rejected before the slow imports.
        from offhook.engine.backends.qwen3.load import load_qwen3

        return load_qwen3(model, kernels=kernels, graphs=graphs)
    except ModuleNotFoundError as error:
        install_hint = 'Install Offhook with its "cpu" extra.'
        hints = {"piper_tts": install_hint, "onnx": install_hint, "triton": "Qwen3-TTS runs on Linux only."}
        if error.name not in hints:
            raise
        raise OffhookError(f"The model {model} needs {error.name}. {hints[error.name]}") from error
