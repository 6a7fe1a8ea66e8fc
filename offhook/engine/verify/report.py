"""Runs the three checks, and prints what each found."""

import asyncio
import time
from functools import partial
from typing import Any

import torch

from offhook.cuda_graphs import capture_eager
from offhook.engine.backend import ONE_STREAM, Backend, Capacity
from offhook.engine.backends.qwen3 import timing
from offhook.engine.backends.qwen3.backend import Qwen3Backend
from offhook.engine.backends.qwen3.compare import TOLERANCE, check_optimized_path
from offhook.engine.backends.qwen3.load import load_qwen3
from offhook.engine.backends.qwen3.random_model import RANDOM_MODELS
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.engine.backends.tone import ToneBackend
from offhook.engine.models import get_default_model, load_backend
from offhook.engine.verify.intelligibility import SENTENCES, check_word_error_rate, synthesize_texts
from offhook.kernels.sets import OPTIMIZED
from offhook.recognition.reference import ReferenceTranscriber
from offhook.synthesis import StreamOptions

TEST_MODEL = "random-tiny"
CPU_TIMING_BUDGET_S = 20
CPU_SENTENCES = 2  # Qwen3-TTS on a CPU is several times slower than real time.


def verify_model(
    model: str | None, *, kernels: bool = True, graphs: bool = True, listen: bool = True, whisper: str | None = None
) -> None:
    """Raise OffhookError at the first check that fails."""
    model = model or get_default_model()
    on_gpu = torch.cuda.is_available()
    started = time.perf_counter()
    backend = load_backend(model, kernels=kernels, graphs=graphs)
    capacity = backend.warm_up()
    print(f"{model} on {torch.cuda.get_device_name() if on_gpu else 'the CPU'}, torch {torch.__version__}")
    print(f"Ready in {time.perf_counter() - started:.1f} s, for {capacity.stream_count} streams at once.")

    load_test_model = partial(load_qwen3, TEST_MODEL, kernels=kernels, graphs=graphs)
    if isinstance(backend, Qwen3Backend):
        name = model
        runner = backend.runner
        is_trained = not runner.model.config.is_test_size and model not in RANDOM_MODELS
    else:
        name = TEST_MODEL
        runner = load_test_model().runner
        is_trained = not isinstance(backend, ToneBackend)
    if on_gpu:
        _report_parity(f"The optimized path against the reference path, on {name}", runner, batch=8)
    else:
        is_small = runner.model.config.is_test_size
        small_name = name if is_small else TEST_MODEL
        small = runner if is_small else load_test_model().runner
        title = f"No GPU, so no graphs. The kernels against the reference path in Triton's interpreter, on {small_name}"
        _report_parity(title, ModelRunner(small.model, OPTIMIZED, capture_eager), batch=1)
    _report_step_times(name, runner, on_gpu)
    if not listen:
        print("\nSpeech was not checked.")
    elif backend.capabilities.can_clone:
        print("\nSpeech was not checked, because a Base model has no voice of its own.")
    elif is_trained:
        _report_intelligibility(backend, capacity, ReferenceTranscriber(whisper), on_gpu)
    else:
        print("\nSpeech was not checked, because this is not a trained model.")
    print("\nPassed.")


def _report_parity(title: str, optimized: ModelRunner, batch: int) -> None:
    print(f"\n{title}:", flush=True)
    difference = check_optimized_path(optimized, batch, thorough=torch.cuda.is_available())
    for (name, error), limit in zip(difference._asdict().items(), TOLERANCE, strict=True):
        print(f"  {name.replace('_', ' '):18} relative error {error:.1e}, limit {limit}")


def _report_step_times(name: str, runner: ModelRunner, on_gpu: bool) -> None:
    steps = [case.name for case in timing.iter_step_cases(runner.model, 1)]
    print(f"\nMilliseconds a step, on {name}. A frame is {' + '.join(timing.FRAME_STEPS)}:")
    print("  batch", *(f"{step:>12}" for step in [*steps, "frame"]))
    started = time.perf_counter()
    for batch in timing.list_batch_sizes(runner.model):
        ms = timing.time_steps(runner, batch)
        cells = (f"{ms[step]:12.2f}" if step in ms else " " * 12 for step in [*steps, "frame"])
        print(f"  {batch:5}", *cells, flush=True)
        if not on_gpu and time.perf_counter() - started > CPU_TIMING_BUDGET_S:
            break


def _report_intelligibility(
    backend: Backend[Any], capacity: Capacity, transcriber: ReferenceTranscriber, on_gpu: bool
) -> None:
    sentences = SENTENCES[:CPU_SENTENCES] if backend.supports_streaming_text and not on_gpu else SENTENCES
    layouts = {"whole-text": False, "streaming": True} if backend.supports_streaming_text else {"whole-text": False}
    print(f"\n{len(sentences)} sentences through mu-law, transcribed by {transcriber.name}:", flush=True)
    for layout, stream_text in layouts.items():
        options = StreamOptions(paced=False, stream_text=stream_text)
        recordings = asyncio.run(synthesize_texts(backend, capacity if on_gpu else ONE_STREAM, sentences, options))
        rate = check_word_error_rate(sentences, [transcriber.transcribe(recording) for recording in recordings])
        print(f"  {layout} layout: {rate:.1%} word errors, no NaN, no runaways", flush=True)
