"""Each step is safe to capture, and the check that guards the optimized path catches a wrong one."""

import weakref
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from offhook.codecs.files import read_audio
from offhook.cuda_graphs import CudaGraphs, capture_eager
from offhook.engine.backends.qwen3 import timing
from offhook.engine.backends.qwen3.backend import Qwen3Backend
from offhook.engine.backends.qwen3.compare import check_optimized_path
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.random_model import create_random_checkpoint
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.errors import OffhookError
from offhook.kernels.sets import OPTIMIZED, REFERENCE
from offhook.synthesis import Voice
from offhook.voices import REFERENCE_RATE, ReferenceAudio
from tests.kernels.interpreter import patch_interpreter  # noqa: F401
from tests.support.backend_harness import BackendHarness, create_cpu_backend
from tests.support.fake_cuda_graph import NotGraphSafeError, capture_fake_graph

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, real graphs are checked at load")


def create_tiny_model(dtype=torch.float32, slots=2):
    return Model(create_random_checkpoint("random-tiny"), torch.device("cpu"), dtype, slots)


def run_mixed_batch(backend, frames):
    harness = BackendHarness(backend)
    probes = [harness.start("Hello there, how are you?", Voice(seed=1), frames=frames)]
    harness.run(steps=4)
    probes += [harness.start("Fine, thank you.", Voice(seed=seed), frames=frames, stream_text=True) for seed in (2, 3)]
    harness.run()
    return probes, {step.step_type.name for step in harness.steps}


def test_replayed_steps_equal_eager_ones(tiny_models):
    replayed, steps = run_mixed_batch(create_cpu_backend(tiny_models / "1b7", capture=capture_fake_graph), frames=12)
    assert steps == {"prefill", "talker", "predictor", "codec x1", "codec x2", "codec x4"}
    for probe, expected in zip(
        replayed, run_mixed_batch(create_cpu_backend(tiny_models / "1b7"), frames=12)[0], strict=True
    ):
        assert torch.equal(probe.codes, expected.codes)
        np.testing.assert_array_equal(probe.wave, expected.wave)


@without_gpu
@pytest.mark.usefixtures("patch_interpreter")
def test_replayed_kernels_equal_the_eager_reference():
    optimized = ModelRunner(create_tiny_model(), OPTIMIZED, capture_fake_graph)
    assert max(check_optimized_path(optimized, batch=2)) < 2e-5


def test_compiling_ahead_leaves_no_nan_in_the_model(monkeypatch):
    model = create_tiny_model()
    with monkeypatch.context() as patch:  # Kernels do not run, so their outputs are whatever the allocator returns.
        patch.setattr(torch.Tensor, "new_empty", lambda x, *shape: torch.empty(*shape, dtype=x.dtype).fill_(torch.nan))
        timing.compile_kernels(model)
    assert max(check_optimized_path(ModelRunner(model, REFERENCE, capture_eager), batch=1, thorough=True)) == 0


def test_clones_replay_the_steps_that_the_warm_up_captured(tiny_models):
    def speak(capture, warm_up):
        backend = create_cpu_backend(tiny_models / "base", slots=2, capture=capture)
        warm_up(backend.runner)
        captured = len(backend.runner._captured)
        pcm = read_audio(tiny_models / "base/short.wav", REFERENCE_RATE)
        backend.register_voice("plain", ReferenceAudio(pcm))
        backend.register_voice("in context", ReferenceAudio(pcm[:20_000], "Good day."))
        harness = BackendHarness(backend)
        probes = [harness.start("Hello there.", Voice(name, seed=1), frames=4) for name in ("plain", "in context")]
        harness.run()
        probes.append(harness.speak("Hello again.", Voice("in context"), frames=4))
        return np.concatenate([probe.wave for probe in probes]), len(backend.runner._captured) - captured

    replayed, new_captures = speak(capture_fake_graph, timing.capture_all)
    np.testing.assert_array_equal(replayed, speak(capture_eager, lambda _: None)[0])
    assert new_captures == 0


def test_warming_up_captures_every_shape_that_serving_needs():
    captures = []
    runner = ModelRunner(create_tiny_model(slots=3), REFERENCE, lambda step: captures.append(step) or step)
    timing.capture_all(runner)
    warm = len(captures)
    backend = Qwen3Backend(runner, create_random_checkpoint("random-tiny").tokenizer)
    run_mixed_batch(backend, frames=12)
    BackendHarness(backend).speak("A long sentence. " * 18, Voice(instructions="Slowly. " * 20), frames=1)
    assert len(captures) == warm


def test_graph_is_retained_for_the_shared_workspace(monkeypatch):
    class Graph:
        def __init__(self):
            alive.add(self)

    alive = weakref.WeakSet()
    monkeypatch.setattr(torch, "cuda", MagicMock(CUDAGraph=Graph, graph=lambda *_, **__: nullcontext()))
    capture = CudaGraphs()
    capture(list)
    assert len(alive) == 1


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.add_(x[0].item()),
        lambda x: x.add_(1) if x.sum() > 0 else x,
        lambda x: x.add_(x.nonzero().sum()),
        lambda x: x.add_(x[x > 0].sum()),
        lambda x: x.add_(x.tolist()[0]),
        lambda x: x.add_(torch.tensor([1.0, 2.0])),
    ],
)
def test_fake_graph_rejects_host_reads(step):
    x = torch.ones(2)
    with pytest.raises(NotGraphSafeError):
        capture_fake_graph(lambda: step(x))


def test_fake_graph_freezes_python_state():
    state = SimpleNamespace(count=0, total=torch.zeros(1))

    def step():
        state.count += 1
        state.total.add_(state.count)

    capture_fake_graph(step)()
    assert state.total == 2  # Eagerly, it would be 3.


def attend_at_wrong_position(qkv, layer, slots, starts):
    return REFERENCE.attention(qkv, layer, slots, starts * 0)


def convolve_without_history(x, layer, streams, residual):
    return REFERENCE.convolution(x, layer, streams._replace(chunk_indices=streams.chunk_indices * 0), residual)


def break_sampler(dtype):
    def sample(logits, sampling_inputs, top_k, table):
        return REFERENCE.sample(logits, sampling_inputs, top_k + 5 * (logits.dtype == dtype), table)

    return sample


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"attention": attend_at_wrong_position}, "talker_logits"),
        ({"linear": lambda *args: REFERENCE.linear(*args) * torch.nan}, "predictor_logits"),
        ({"convolution": convolve_without_history}, "waveform"),
        ({"depthwise": lambda *args: 1 / 0}, "division by zero"),
        ({"sample": break_sampler(torch.float32)}, "sampler"),
        ({"sample": break_sampler(torch.bfloat16)}, "sampler"),
    ],
)
def test_incorrect_kernel_error_names_the_flags(fault, named):
    with pytest.raises(OffhookError, match=f"(?s){named}.*--no-kernels and --no-graphs"):
        check_optimized_path(ModelRunner(create_tiny_model(torch.bfloat16), REFERENCE._replace(**fault), capture_eager))


def test_thorough_check_wraps_the_codec_cache():
    def fail_after_the_wrap(qkv, layer, slots, starts):
        is_codec = layer.norm_gains is None
        return REFERENCE.attention(qkv, layer, slots, starts) * (torch.nan if is_codec and starts[0] > 75 else 1)

    with pytest.raises(OffhookError, match="waveform"):
        check_optimized_path(
            ModelRunner(create_tiny_model(), REFERENCE._replace(attention=fail_after_the_wrap), capture_eager),
            batch=1,
            thorough=True,
        )
