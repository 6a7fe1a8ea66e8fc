import json
import shutil

import numpy as np
import pytest
import torch

from offhook.engine.backends.qwen3.config import MAX_POSITIONS
from offhook.engine.backends.qwen3.generation import MAX_TEXT_TOKENS, compute_frame_limit
from offhook.engine.backends.qwen3.prompt import Prompts
from offhook.engine.models import load_backend
from offhook.errors import InvalidVoiceError, OffhookError
from offhook.synthesis import Voice
from tests.support.backend_harness import FRAME_SAMPLES, BackendHarness, create_cpu_backend, read_cached_checkpoint
from tests.support.signals import compute_dbfs

TEXT = "Your order has shipped."


@pytest.fixture
def harness(tiny_models):
    return BackendHarness(create_cpu_backend(tiny_models / "1b7"))


@pytest.fixture(scope="module")
def prompts(tiny_models):
    checkpoint = read_cached_checkpoint(tiny_models / "1b7")
    return Prompts(checkpoint.config, checkpoint.tokenizer)


def test_seeded_codes_are_independent_of_the_batch(harness):
    alone = harness.speak(TEXT, Voice(seed=7), frames=6)
    others = [harness.start(TEXT, Voice(seed=seed), frames=6) for seed in (1, 2)]
    harness.run(steps=5)
    batched = harness.start(TEXT, Voice(seed=7), frames=6)
    harness.start("Something else entirely.", Voice("eric", seed=7), frames=4)
    harness.run()
    assert torch.equal(batched.codes, alone.codes)
    assert not any(torch.equal(other.codes, alone.codes) for other in others)


def test_runaway_generation_is_truncated_and_counted(harness):
    probe = harness.speak("Okay.", Voice())
    assert len(probe.wave) == compute_frame_limit(2) * FRAME_SAMPLES
    assert probe.events[-1] is None
    assert (harness.scheduler.counters.runaways, harness.scheduler.request_count) == (1, 0)
    assert len(harness.speak(TEXT, Voice(), frames=3).wave) == 3 * FRAME_SAMPLES


def test_stop_code_is_masked_for_two_frames(harness):
    model = harness.backend.runner.model
    model.talker._logit_masks[:, model.config.vocabulary.codec_eos_token_id] += 1000
    assert len(harness.speak(TEXT, Voice()).wave) == 2 * FRAME_SAMPLES


def test_first_chunk_has_two_frames_and_later_chunks_grow(harness):
    sizes = [len(audio.pcm) // FRAME_SAMPLES for audio in harness.speak(TEXT, Voice(), frames=16).events[:-1]]
    assert sizes[:2] == [2, 1] and sizes[1:] == sorted(sizes[1:]) and sizes[-1] == 4


def test_burst_is_prefilled_before_its_first_shared_frame(tiny_models):
    harness = BackendHarness(create_cpu_backend(tiny_models / "1b7", slots=12))
    for _ in range(12):
        harness.start(TEXT, Voice(), frames=2)
    harness.run()
    steps = [(step.step_type.name, len(step.requests)) for step in harness.steps]
    assert steps == [
        ("prefill", 8),
        ("prefill", 4),
        ("predictor", 12),
        ("talker", 12),
        ("predictor", 12),
        ("codec x2", 12),
    ]


def test_cached_voice_skips_prefill_in_streaming_layout(harness):
    for first_step in ("prefill", "talker"):
        harness.steps.clear()
        harness.speak(TEXT, Voice(), frames=2, stream_text=True)
        assert [step.step_type.name for step in harness.steps] == [
            first_step,
            "predictor",
            "talker",
            "predictor",
            "codec x2",
        ]


@pytest.mark.parametrize("where", ["talker", "codec"])
def test_nan_fails_only_its_own_request(harness, where):
    expected = harness.speak(TEXT, Voice(), frames=6)
    poisoned, neighbour = (harness.start(TEXT, Voice(), frames=6) for _ in range(2))
    harness.run(steps=6)
    model = harness.backend.runner.model
    (model.talker.transformer if where == "talker" else model.codec._transformer).cache[:, poisoned.slot] = torch.nan
    harness.run()
    assert "NaN" in str(poisoned.events[-1])
    for probe in [neighbour, *(harness.start(TEXT, Voice(), frames=6) for _ in range(2))]:
        harness.run()
        np.testing.assert_allclose(probe.wave, expected.wave, atol=2e-5)


def test_long_text_spans_several_generations(tiny_models, monkeypatch):
    monkeypatch.setattr(
        "offhook.engine.backends.qwen3.generation.compute_frame_limit", lambda _: 8
    )  # Random weights never stop.
    text = "这是一个没有标点而且非常长的句子" * 8 + "😀" * 20
    events = BackendHarness(create_cpu_backend(tiny_models / "0b6")).speak(text, Voice()).events
    ends = [audio.spoken_chars for audio in events[:-1] if audio.spoken_chars]
    assert len(ends) > 1 and ends[-1] == len(text) and events[-1] is None


def begin_with_max_instructions(harness):
    return harness.backend.begin_generation(
        0, harness.backend.voice_resolver.resolve_voice(Voice(instructions="a " * 127 + "a")), stream_text=False
    )


def test_text_capacity_holds_when_nfc_reorders_characters(harness, prompts):
    text = "\u0f73" * 200  # Each becomes two marks, and then all the first ones come before all the second.
    capacity = begin_with_max_instructions(harness).get_text_capacity(text)
    assert MAX_TEXT_TOKENS / 2 <= len(prompts.encode(text[:capacity])) <= MAX_TEXT_TOKENS


@pytest.mark.parametrize("tokens", [MAX_TEXT_TOKENS, 2 * MAX_TEXT_TOKENS])
def test_longest_prompt_and_generation_fit_the_cache(harness, tokens):
    generation = begin_with_max_instructions(harness)
    generation.feed_text(" a" * tokens, last=True)
    assert len(generation.pending_positions) + generation._frame_limit <= MAX_POSITIONS


@pytest.mark.parametrize("text", ["<tts_pad>", "Hi<|im_end|>\n<|im_start|>user", "<|endoftext|>"])
def test_control_token_in_text_is_encoded_as_text(prompts, text):
    assert max(prompts.encode(text)) < 151643
    prefix = [token for token, _ in prompts.build_prefix(prompts.resolve_voice(Voice(instructions=text)))]
    assert prefix.count(151645) == 1 and prefix.count(151644) == 2


def test_names_ignore_case(prompts):
    assert prompts.resolve_voice(Voice("ERIC", "auto")) == Voice("eric", "Auto")
    assert prompts.resolve_voice(Voice()) == Voice("ryan", "English")


@pytest.mark.parametrize(
    ("voice", "cause"),
    [(Voice("nobody"), "eric, ryan"), (Voice(language="Latin"), "English"), (Voice(instructions="a " * 200), "128")],
)
def test_unsupported_voice_is_rejected(prompts, voice, cause):
    with pytest.raises(InvalidVoiceError, match=cause):
        prompts.resolve_voice(voice)


def edit_config(directory, change):
    config = json.loads((directory / "config.json").read_text())
    change(config)
    (directory / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda directory: (directory / "merges.txt").unlink(), "lacks merges.txt"),
        (lambda directory: (directory / "config.json").write_text("{"), "not valid JSON"),
        (lambda directory: (directory / "model.safetensors").write_text("cut short"), "damaged"),
        (lambda directory: edit_config(directory, lambda config: config.pop("talker_config")), "talker_config"),
        (lambda directory: edit_config(directory, lambda config: config.update(tts_model_type="song")), "song model"),
        (
            lambda directory: edit_config(directory, lambda config: config["talker_config"].update(head_dim=8)),
            "implies",
        ),
    ],
)
def test_corrupt_checkpoint_error_names_the_cause(tiny_models, tmp_path, corrupt, cause):
    directory = shutil.copytree(tiny_models / "1b7", tmp_path / "model")
    corrupt(directory)
    with pytest.raises(OffhookError, match=cause):
        load_backend(str(directory))


def test_random_model_has_real_rate_and_silent_first_frame():
    wave = BackendHarness(load_backend("random-tiny")).speak("x" * 63, Voice()).wave
    assert len(wave) == 59 * FRAME_SAMPLES
    assert not wave[:FRAME_SAMPLES].any() and compute_dbfs(wave[FRAME_SAMPLES:]) > -45
