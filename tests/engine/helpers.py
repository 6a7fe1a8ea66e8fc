"""Core factories that a child process can import quickly, and helpers for streams."""

import logging
import os

from offhook.engine.backend import Capacity
from offhook.engine.backends.tone import CHARS_PER_S, SAMPLE_RATE, ToneBackend
from offhook.engine.core import EngineCore
from offhook.errors import InvalidVoiceError
from offhook.synthesis import StreamOptions, TextSegment, Voice
from offhook.voices import ModelCapabilities

ONE_SECOND_TEXT = "x" * CHARS_PER_S
UNPACED = StreamOptions(paced=False)
DEFAULT_VOICE = Voice()


class FakeCloningBackend(ToneBackend):
    capabilities = ModelCapabilities([], ["English"], can_clone=True)

    def validate_transcript(self, transcript):
        if len(transcript) > 10:
            raise InvalidVoiceError("transcript", "The transcript is too long.")

    def register_voice(self, name, recording):
        if not len(recording.pcm):
            raise ValueError("empty recording", lambda: "This argument cannot be pickled.")

    def unregister_voice(self, name):
        pass


def create_tone_core(stream_count):
    return EngineCore(ToneBackend(), Capacity(stream_count, 0.01))


def create_cloning_core():
    return EngineCore(FakeCloningBackend(), Capacity(1, 0))


def crash_during_load():
    logging.getLogger("offhook.engine").warning("Loading %s", "weights")
    os._exit(3)


def open_stream(engine, *sentences, voice=DEFAULT_VOICE, options=UNPACED):
    stream = engine.open_stream(voice, options)
    stream.write([TextSegment(sentence) for sentence in sentences], last=True)
    return stream


async def measure_duration(stream):
    return sum([len(audio.pcm) async for audio in stream]) / SAMPLE_RATE
