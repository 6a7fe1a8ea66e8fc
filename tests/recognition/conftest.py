import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.caller_voice import synthesize_caller_speech
from offhook.recognition.models import BASE_WHISPER
from offhook.recognition.vad import VoiceDetector
from offhook.recognition.whisper.cpu import load_cpu_whisper
from offhook.recognition.whisper.recognizer import WhisperRecognizer
from offhook.synthesis import Voice

TEXTS = {
    "greeting": "Good morning, you have reached customer care, and we are open all day.",
    "request": "I would like to change my booking.",
    "yes": "Yes.",
    "seven": "Seven.",
    "zero": "Zero.",
    "stop": "Stop.",
    "fine": "Fine.",
    "bye": "Bye.",
    "name": "My name is Shawna Kaplan.",
}


@pytest.fixture(scope="session")
def speech():
    with ThreadPoolExecutor() as pool:  # `asyncio.run` must not replace this thread's event loop.
        recordings = pool.submit(asyncio.run, synthesize_caller_speech(TEXTS.values(), Voice(temperature=0))).result()
    return dict(zip(TEXTS, recordings, strict=True))


@pytest.fixture(scope="session")
def whisper_model():
    return load_cpu_whisper(BASE_WHISPER)


@pytest.fixture(scope="session")
def whisper(whisper_model):
    return WhisperRecognizer(whisper_model)


@pytest.fixture
def detector():
    return VoiceDetector()
