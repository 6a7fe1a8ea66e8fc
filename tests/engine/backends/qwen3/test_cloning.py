import numpy as np
import pytest
import torch

from offhook.engine.backends.qwen3.config import MAX_POSITIONS
from offhook.engine.backends.qwen3.generation import compute_frame_limit
from offhook.engine.backends.qwen3.prompt import MAX_TRANSCRIPT_TOKENS
from offhook.engine.models import load_backend
from offhook.errors import InvalidVoiceError
from offhook.synthesis import Voice
from offhook.voices import MAX_REFERENCE_S, REFERENCE_RATE, ReferenceAudio
from tests.support.backend_harness import BackendHarness

TEXT = "Your order has shipped."


def generate_noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * REFERENCE_RATE)).astype(np.float32)


@pytest.fixture
def backend():
    return load_backend("random-tiny-base")


def list_steps_to_first_frame(backend, name):
    harness = BackendHarness(backend)
    harness.speak(TEXT, Voice(name), frames=1)
    return [step.step_type.name for step in harness.steps]


def test_cached_clone_takes_the_same_steps_as_a_built_in_voice(backend):
    backend.register_voice("plain", ReferenceAudio(generate_noise(3)))
    backend.register_voice(
        "in context", ReferenceAudio(generate_noise(2.6), "Good day.")
    )  # 39 frames with its silence.
    built_in = list_steps_to_first_frame(load_backend("random-tiny"), "ryan")
    assert list_steps_to_first_frame(backend, "plain") == built_in
    assert list_steps_to_first_frame(backend, "in context") == ["codec x4"] * 9 + ["codec x2", "codec x1", *built_in]
    assert list_steps_to_first_frame(backend, "in context") == built_in


@pytest.mark.parametrize("transcript", ["", "Good day."])
def test_replacing_or_unregistering_a_voice_invalidates_its_cache(backend, transcript):
    harness = BackendHarness(backend)
    codes = []
    for pcm in (generate_noise(3), np.sin(np.arange(72000, dtype=np.float32) / 9), generate_noise(3)):
        backend.register_voice("Ann", ReferenceAudio(pcm, transcript))
        codes.append(harness.speak(TEXT, Voice("ANN"), frames=6).codes)
    assert torch.equal(codes[0], codes[2]) and not torch.equal(codes[0], codes[1])
    backend.unregister_voice("ann")
    with pytest.raises(InvalidVoiceError, match="Unknown voice 'Ann'"):
        backend.begin_generation(0, Voice("Ann", "English"), stream_text=False)


def test_longest_reference_leaves_capacity_for_a_generation(backend):
    backend.register_voice("long", ReferenceAudio(generate_noise(MAX_REFERENCE_S), "word" * MAX_TRANSCRIPT_TOKENS))
    generation = backend.begin_generation(0, backend.voice_resolver.resolve_voice(Voice("long")), stream_text=False)
    tokens = generation.get_text_capacity("word" * 100) // 4
    generation.feed_text("word" * tokens, last=True)
    assert tokens >= 30 and len(generation.pending_positions) + compute_frame_limit(tokens) <= MAX_POSITIONS
    with pytest.raises(InvalidVoiceError, match="256 tokens"):
        backend.validate_transcript("word" * (MAX_TRANSCRIPT_TOKENS + 1))


def test_base_model_warms_up_without_a_default_voice(backend):
    assert backend.warm_up().stream_count >= 1
    backend.register_voice("Ann", ReferenceAudio(generate_noise(3)))
    with pytest.raises(InvalidVoiceError, match="no voice of its own"):
        backend.begin_generation(0, Voice(), stream_text=False)
