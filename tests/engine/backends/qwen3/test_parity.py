"""The engine against the official qwen-tts package, greedy and in fp32."""

import json

import numpy as np
import pytest
from safetensors.torch import load_file

from offhook.codecs.files import read_audio
from offhook.engine.scheduling.policy import ScheduledBatch
from offhook.synthesis import TextSegment, Voice
from offhook.voices import REFERENCE_RATE, ReferenceAudio
from tests.support.backend_harness import BackendHarness, create_cpu_backend


def read_cases(directory):
    tensors = load_file(directory / "reference.safetensors")
    for index, case in enumerate(json.loads((directory / "reference.json").read_text())):
        if "recording" in case:  # Both layouts of a case share its clone, and so its cached state.
            case["speaker"] = f"clone {index // 2}"
        yield case, tensors[f"{index}.codes"], tensors[f"{index}.wave"].numpy()


def create_backend_with_clones(directory, **options):
    backend = create_cpu_backend(directory, **options)
    for case, _, _ in read_cases(directory):
        if "recording" in case and case["non_streaming_mode"]:
            pcm = read_audio(directory / case["recording"], REFERENCE_RATE)
            backend.register_voice(case["speaker"], ReferenceAudio(pcm, case.get("ref_text", "")))
    return backend


def start_case(harness, case):
    voice = Voice(case.get("speaker"), case["language"], case.get("instruct", ""), temperature=0)
    return harness.start(case["text"], voice, frames=case["frames"], stream_text=not case["non_streaming_mode"])


def assert_official(probe, codes, wave):
    assert wave.std() > 0.01 and np.abs(wave).max() < 1, "silent or clipped audio proves nothing"
    assert probe.codes.tolist() == codes.tolist()
    np.testing.assert_allclose(probe.wave, wave, rtol=0, atol=2e-5)


@pytest.mark.parametrize("model", ["1b7", "0b6", "base", "design"])
def test_single_request_matches_official(tiny_models, model):
    """All cases share one slot, and each voice's second case starts from its cached prefix."""
    directory = tiny_models / model
    harness = BackendHarness(create_backend_with_clones(directory, slots=1))
    for case, codes, wave in read_cases(directory):
        probe = start_case(harness, case)
        harness.run()
        assert_official(probe, codes, wave)


@pytest.mark.parametrize(("model", "overlap"), [("1b7", 0), ("0b6", 1), ("base", 1)])
def test_mixed_batch_matches_official(tiny_models, model, overlap):
    directory = tiny_models / model
    backend = create_backend_with_clones(directory)
    backend.pipeline_depth = overlap  # As on a GPU, where the host collects a step while the next one runs.
    harness = BackendHarness(backend)
    probes = []
    for index, (case, codes, wave) in enumerate(read_cases(directory)):
        probes.append((start_case(harness, case), codes, wave))
        harness.run(steps=index % 3 * 4)
    harness.run()
    for probe in probes:
        assert_official(*probe)
    shared = {
        step.step_type.name for step in harness.steps if isinstance(step, ScheduledBatch) and len(step.requests) > 1
    }
    assert {"prefill", "talker", "predictor", "codec x1"} <= shared


def test_references_cover_stop_code_and_frame_limit(tiny_models):
    assert all(len(codes) == case["frames"] for case, codes, _ in read_cases(tiny_models / "1b7"))
    assert sum(len(codes) < case["frames"] for case, codes, _ in read_cases(tiny_models / "0b6")) >= 3


@pytest.mark.parametrize("index", [3, 5])
def test_cached_in_context_clone_matches_official_word_by_word(tiny_models, index):
    case, codes, wave = list(read_cases(tiny_models / "base"))[index]
    harness = BackendHarness(create_backend_with_clones(tiny_models / "base", slots=2))
    harness.speak("Something else.", Voice(case["speaker"], case["language"]), frames=1, stream_text=True)
    harness.start("This one keeps the slot where that was said.", Voice("clone 0"), frames=2)
    first, *words = [f"{word} " for word in case["text"].split()]
    voice = Voice(case["speaker"], case["language"], temperature=0)
    probe = harness.start(first, voice, frames=case["frames"], last=False)
    assert probe.stream.generation.position > 9, "the transcript is cached too"
    for word in words:
        harness.run()
        harness.scheduler.write_text(probe.stream, [TextSegment(word, ends_sentence=False)], last=False)
    harness.scheduler.write_text(probe.stream, [], last=True)
    harness.run()
    assert_official(probe, codes, wave)


def test_word_by_word_text_matches_official_streaming_layout(tiny_models):
    case, codes, wave = list(read_cases(tiny_models / "1b7"))[1]
    harness = BackendHarness(create_cpu_backend(tiny_models / "1b7"))
    first, *words = [f"{word} " for word in case["text"].split()]
    probe = harness.start(first, Voice("ryan", temperature=0), frames=case["frames"], last=False)
    harness.run()
    assert len(probe.wave) == 2 * 1920, "a frame for each of 'Hello' and ',', and then it waits"
    for word in words:
        harness.scheduler.write_text(probe.stream, [TextSegment(word, ends_sentence=False)], last=False)
        harness.run()
    harness.scheduler.write_text(probe.stream, [], last=True)
    harness.run()
    assert_official(probe, codes, wave)
