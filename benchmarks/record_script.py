"""Regenerates the packaged caller recordings with Piper: python -m benchmarks.record_script"""

import asyncio

from benchmarks.caller_voice import synthesize_caller_speech
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer
from offhook.loadtest.calls.utterances import SCRIPT, get_recording_path
from offhook.synthesis import Voice

if __name__ == "__main__":
    for text, pcm in zip(SCRIPT, asyncio.run(synthesize_caller_speech(SCRIPT, Voice(temperature=0))), strict=True):
        with open_audio_writer(get_recording_path(text), mulaw.SAMPLE_RATE) as write:
            write(pcm)
