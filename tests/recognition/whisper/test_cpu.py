import os
import subprocess
import sys

import numpy as np
import pytest
import transformers

from offhook.codecs import mulaw
from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.recognition.mel import MODEL_SAMPLE_RATE
from offhook.recognition.models import BASE_WHISPER
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.reference import WHISPER_FILES, normalize_words
from offhook.recognition.transcriber import load_transcriber
from tests.support.phone_line import extract_speech, generate_non_speech, mix_line


def recognize_text(whisper, audio, language="en", hints=()):
    [hypothesis] = whisper.recognize([RecognitionRequest(audio, language, hints)])
    return hypothesis.spoken_text


@pytest.mark.parametrize("at_s", [0.5, 0.517])
@pytest.mark.parametrize("word", ["yes", "seven", "zero", "stop"])
async def test_single_word_is_transcribed_once(detector, whisper, speech, word, at_s):
    assert normalize_words(
        recognize_text(whisper, await extract_speech(detector, speech[word], at_s))
    ) == normalize_words(word)


@pytest.mark.parametrize("sound", generate_non_speech())
def test_non_speech_gives_no_text(whisper, sound):
    assert recognize_text(whisper, mulaw.encode(generate_non_speech()[sound])) == ""


@pytest.mark.parametrize("language", [None, "xx"])
def test_a_missing_or_unknown_language_is_detected(whisper, speech, language):
    [hypothesis] = whisper.recognize([RecognitionRequest(mulaw.encode(speech["request"]), language)])
    assert (hypothesis.spoken_text, hypothesis.language) == ("I would like to change my booking.", "en")


def test_hints_choose_the_spelling_of_a_name(whisper, speech):
    audio = mulaw.encode(speech["name"])
    assert "Shawnah" not in recognize_text(whisper, audio)
    assert "Shawnah" in recognize_text(whisper, audio, hints=("Shawnah Kaplan", "<|endoftext|>"))


def test_hints_are_not_decoded_from_noise(whisper):
    assert recognize_text(whisper, mulaw.encode(generate_non_speech()["knocks"]), hints=("Knock knock",)) == ""


def test_requested_language_is_used(whisper, speech):
    assert not recognize_text(whisper, mulaw.encode(speech["request"]), "zh").isascii()


def test_long_audio_is_transcribed_to_its_end(whisper, speech):
    text = recognize_text(whisper, mix_line((0.3, speech["greeting"]), (12, speech["request"]), seconds=14.5))
    assert "customer care" in text and text.endswith("change my booking.")


def test_features_match_transformers(whisper_model, speech):
    pcm = RecognitionRequest(mulaw.encode(speech["request"]), None).decode_audio()
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(fetch_model(BASE_WHISPER, WHISPER_FILES))
    actual = whisper_model.compute_features(pcm)
    expected = extractor(pcm, sampling_rate=MODEL_SAMPLE_RATE).input_features
    np.testing.assert_allclose(
        actual[0, :, 2:], expected[0][:, 2 : actual.shape[2]], atol=1e-3
    )  # It reflect-pads the start.


@pytest.mark.usefixtures("whisper")  # Converts the model, if this is its first use.
def test_converted_directory_transcribes_without_torch(speech):
    script = """
import asyncio, sys
from offhook.recognition.transcriber import load_transcriber
print(asyncio.run(load_transcriber(sys.argv[1]).transcribe(sys.stdin.buffer.read(), "en")).text)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, fetch_model(BASE_WHISPER, WHISPER_FILES)]
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output(command, input=mulaw.encode(speech["request"]), env=os.environ | no_gpu)
    assert output == b"I would like to change my booking.\n"


def test_directory_of_another_model_is_rejected(tmp_path):
    for name in WHISPER_FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(OffhookError, match="is not a Whisper model"):
        load_transcriber(str(tmp_path))
