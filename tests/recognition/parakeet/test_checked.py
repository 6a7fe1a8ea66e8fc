"""Routing between a scripted Parakeet and the real small Whisper."""

from types import SimpleNamespace

import pytest

from offhook.codecs import mulaw
from offhook.recognition.hypothesis import Confidence, Hypothesis
from offhook.recognition.models import load_recognizer
from offhook.recognition.parakeet.checked import CheckedParakeet
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.reference import normalize_words
from offhook.recognition.whisper.recognizer import STRONG_ANSWER_CONTEXT, WEAK_ANSWER_CONTEXT, WhisperRecognizer
from tests.support.phone_line import extract_speech, generate_non_speech

HIGH = Confidence.HIGH
LOW = Confidence.LOW


class FakeParakeet:
    max_batch_size = 1
    vocabulary = SimpleNamespace(language_masks={"en": None, "de": None})

    def __init__(self, text, confidence):
        self._text = text
        self._confidence = confidence

    def recognize(self, requests):
        return [
            Hypothesis(self._text, 0, language=request.language, confidence=self._confidence) for request in requests
        ]


def recognize(whisper, audio, language, parakeet_text, confidence=HIGH):
    recognizer = CheckedParakeet(FakeParakeet(parakeet_text, confidence), whisper)
    [hypothesis] = recognizer.recognize([RecognitionRequest(audio, language)])
    return hypothesis


@pytest.mark.parametrize(
    ("spoken", "parakeet_text", "confidence", "expected"),
    [
        ("zero", "Cero.", HIGH, "zero"),
        ("seven", "Se ven.", LOW, "seven"),
        ("bye", "Vine.", LOW, "five"),
        ("stop", "", HIGH, "stop"),
        ("zero", "No.", LOW, "zero"),
        ("zero", "No.", HIGH, "No"),
        ("yes", "Y es", LOW, "yes"),
        ("stop", "Stomp.", LOW, "Stomp"),
        ("request", "Estamos con el billete.", LOW, "I would like to change my booking"),
        ("request", "A doubtful booking.", LOW, "A doubtful booking"),
        ("request", "A confident sentence.", HIGH, "A confident sentence"),
    ],
)
async def test_doubtful_english_is_checked(detector, whisper, speech, spoken, parakeet_text, confidence, expected):
    audio = await extract_speech(detector, speech[spoken])
    text = recognize(whisper, audio, "en", parakeet_text, confidence).spoken_text
    assert normalize_words(text) == normalize_words(expected)


class FakeWhisperModel:
    """Returns a text and its log probability for each context."""

    max_batch_size = 1

    def __init__(self, results):
        self._results = dict(zip(("", STRONG_ANSWER_CONTEXT, WEAK_ANSWER_CONTEXT), results, strict=False))

    def encode(self, requests, *, is_check):
        pass

    def decode(self, prompts):
        return {row: Hypothesis(*self._results[prompt.context], language="en") for row, prompt in prompts.items()}


@pytest.mark.parametrize(
    ("parakeet_text", "confidence", "whisper_results", "expected"),
    [
        ("por", HIGH, [("phone", -1), ("4", -0.1)], "4."),
        ("Pour.", HIGH, [("phone", -1), ("4", -0.8)], "Pour."),
        ("Oh", LOW, [("Oh.", -1), ("4", -0.3)], "4."),
        ("Kevin.", HIGH, [("Kevin.", -1), ("7", -0.1)], "Kevin."),
        ("Right.", LOW, [("8", -0.8), ("8", -0.05)], "8."),
        ("No.", LOW, [("Now.", -1), ("9", -0.5)], "No."),
        ("Vamos.", LOW, [("Boom", -1), ("0", -1.2), ("Four.", -0.9)], "Four."),
        ("Billing.", LOW, [("filling", -1), ("0", -1.2), ("Billing", -0.9)], "Billing."),
    ],
)
def test_digit_replaces_a_word_only_with_better_evidence(parakeet_text, confidence, whisper_results, expected):
    whisper = WhisperRecognizer(FakeWhisperModel(whisper_results))
    assert recognize(whisper, mulaw.SILENCE * 6400, "en", parakeet_text, confidence).spoken_text == expected


@pytest.mark.parametrize(("parakeet_text", "confidence"), [("Yeah.", HIGH), ("Ha ha ha.", LOW), ("", HIGH)])
def test_noise_gives_no_text(whisper, parakeet_text, confidence):
    audio = mulaw.encode(generate_non_speech()["knocks"])
    assert recognize(whisper, audio, "en", parakeet_text, confidence).spoken_text == ""


def test_whisper_detects_the_language_for_parakeet(whisper, speech):
    hypothesis = recognize(whisper, mulaw.encode(speech["request"]), None, "From Parakeet.")
    assert (hypothesis.text, hypothesis.language) == ("From Parakeet.", "en")


@pytest.mark.parametrize(("language", "parakeet_text"), [("zh", "From Parakeet."), ("de", "Parakeet.")])
def test_whisper_transcribes_unsupported_languages_and_foreign_single_words(whisper, speech, language, parakeet_text):
    hypothesis = recognize(whisper, mulaw.encode(speech["stop"]), language, parakeet_text)
    assert "Parakeet" not in hypothesis.text and hypothesis.language == language


def test_rows_of_a_mixed_batch_match_single_requests(speech):
    recognizer = load_recognizer("random-parakeet-tiny")
    audio = mulaw.encode(speech["request"])
    batch = [
        RecognitionRequest(*row) for row in [(audio, "zh"), (audio[:8000], "en"), (audio[:9], "en"), (audio, None)]
    ]
    texts = [hypothesis.text for hypothesis in recognizer.recognize(batch)]
    assert texts == [recognizer.recognize([request])[0].text for request in batch]
    assert len(texts[1].split()) == 7  # One word for every two frames.
