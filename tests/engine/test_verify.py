import subprocess
import sys

import pytest

from offhook.engine.backend import Capacity
from offhook.engine.models import load_backend
from offhook.engine.verify.intelligibility import SENTENCES, check_word_error_rate, synthesize_texts
from offhook.errors import OffhookError
from offhook.recognition.reference import count_word_errors
from offhook.synthesis import StreamOptions
from tests.support.backend_harness import create_cpu_backend

UNPACED = StreamOptions(paced=False)
BARE_IMAGE = """
import runpy, sys
for name in "aiohttp av cyclopts msgspec onnxruntime piper_tts redis sentencex structlog twilio uvloop".split():
    sys.modules[name] = None
import offhook.kernels, pytest
from offhook.engine.backends.qwen3 import timing
from tests.kernels.interpreter import apply_interpreter_patches
apply_interpreter_patches(pytest.MonkeyPatch())
timing.TIMING_BUDGET_S = 0
runpy.run_module("offhook.engine.verify", run_name="__main__")
"""


def test_verify_runs_with_only_the_engine_dependencies():
    report = subprocess.check_output([sys.executable, "-c", BARE_IMAGE, "--model", "random-tiny"], text=True)
    assert "waveform" in report and "predictor" in report and "Speech was not checked" in report
    assert report.endswith("Passed.\n")


async def test_real_speech_passes_and_mismatched_text_fails(listener):
    recordings = await synthesize_texts(load_backend("piper"), Capacity(2, 0), SENTENCES[:4], UNPACED)
    transcripts = [listener.transcribe(recording) for recording in recordings]
    assert sum(map(count_word_errors, SENTENCES, transcripts)) <= 6
    with pytest.raises(OffhookError, match="was transcribed as"):
        check_word_error_rate(SENTENCES[4:8], transcripts)


async def test_runaway_generation_fails(tiny_models, monkeypatch):
    monkeypatch.setattr("offhook.engine.backends.qwen3.generation.compute_frame_limit", lambda _: 4)
    with pytest.raises(OffhookError, match="1 of 1 generations never stopped"):
        await synthesize_texts(create_cpu_backend(tiny_models / "1b7"), Capacity(1, 0), ["Hi."], UNPACED)


def test_one_garbled_sentence_fails():
    assert check_word_error_rate(SENTENCES, [sentence.upper() for sentence in SENTENCES]) == 0
    with pytest.raises(OffhookError, match="Thank you"):
        check_word_error_rate(SENTENCES, ["Thank you", *SENTENCES[1:]])
