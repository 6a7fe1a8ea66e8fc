"""The cross-check of another model's output, with the real small Whisper."""

from types import SimpleNamespace

import pytest

from offhook.codecs import mulaw
from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.reference import normalize_words
from offhook.recognition.whisper.screened import ScreenedWhisper
from tests.support.phone_line import extract_speech, generate_non_speech


def recognize_text(whisper, audio, large_text, hints=()):
    hypothesis = Hypothesis(large_text, 0, language="en")
    large = SimpleNamespace(max_batch_size=1, recognize=lambda _: [hypothesis])
    [result] = ScreenedWhisper(large, whisper).recognize([RecognitionRequest(audio, "en", hints)])
    return result.spoken_text


@pytest.mark.parametrize("large_text", ["Yes.", "Two.", "Thank you for watching."])
def test_text_hallucinated_from_noise_is_dropped(whisper, large_text):
    assert recognize_text(whisper, mulaw.encode(generate_non_speech()["knocks"]), large_text) == ""


@pytest.mark.parametrize(
    ("spoken", "large_text", "hints", "expected"),
    [
        ("seven", "Kevin.", (), "seven"),
        ("zero", "", (), "zero"),
        ("seven", "Kevin.", ("kevin",), "Kevin"),
        ("seven", "Seventy 7", (), "Seventy 7"),
        ("fine", "Vine.", (), "Fine"),
        ("bye", "Bye.", (), "Bye"),
        ("bye", "Vine.", (), "five"),
        ("bye", "Vine.", ("Bye",), "Bye"),
        ("stop", "Stomp.", (), "Stomp"),
        ("request", "Booking.", (), "Booking"),
    ],
)
async def test_only_a_misrecognized_short_answer_is_replaced(
    detector, whisper, speech, spoken, large_text, hints, expected
):
    text = recognize_text(whisper, await extract_speech(detector, speech[spoken]), large_text, hints)
    assert normalize_words(text) == normalize_words(expected)
