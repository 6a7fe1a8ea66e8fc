"""Simulated caller audio for the recognition tests and benchmark, and helpers that run the VAD on it."""

import asyncio

import numpy as np

from offhook.codecs import mulaw
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE
from tests.support.signals import generate_noise, generate_sine

CLEAR = None


def mix_line(*parts, seconds, noise_dbfs=-60, seed=0):
    """Return mu-law line noise with `parts` added. Each part is a start time in seconds and its PCM."""
    line = generate_noise(round(seconds * SAMPLE_RATE), noise_dbfs, seed)
    for at_s, pcm in parts:
        span = line[round(at_s * SAMPLE_RATE) :][: len(pcm)]
        span += pcm[: len(span)]
    return mulaw.encode(line)


def apply_gain(pcm, decibels):
    return pcm * np.float32(10 ** (decibels / 20))


def simulate_echo(pcm, decibels):
    """Pass `pcm` through mu-law and a second-order band-pass filter like a handset's."""
    size = len(pcm) + 256
    s = 1j * np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    low = s / 250
    high = s / 3200
    response = low**2 / (low**2 + 1.41 * low + 1) / (high**2 + 1.41 * high + 1)
    spectrum = np.fft.rfft(mulaw.decode(mulaw.encode(pcm)), size)
    return apply_gain(np.fft.irfft(spectrum * response, size).astype(np.float32), decibels)


def generate_non_speech():
    """Return 2 s of each sound, by name."""
    time = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    hiss = generate_noise(len(time))
    sounds = {
        "silence": 0 * time,
        "hiss": hiss,
        "burst": 2 * hiss * (abs(time - 0.5) < 0.075),
        "knocks": generate_sine(180, SAMPLE_RATE, 2) * np.exp(-60 * (time % 0.3)),
        "mains": 0.1 * np.sign(generate_sine(60, SAMPLE_RATE, 2)),
        "keypad": (generate_sine(770, SAMPLE_RATE, 2, 0.2) + generate_sine(1336, SAMPLE_RATE, 2, 0.2))
        * (time % 0.4 < 0.15),
        "siren": 0.3 * np.sin(2 * np.pi * 900 * time + 300 * np.sin(2 * np.pi * time)),
    }
    return {name: pcm.astype(np.float32) for name, pcm in sounds.items()}


async def run_detector(detector, near_end, far_end=()):
    """Push `near_end` one frame at a time. Return the VadStream and its events.

    `far_end` holds pairs of a time and the PCM that was sent to the carrier then, or CLEAR.
    """
    due = {round(at_s * SAMPLE_RATE / FRAME_BYTES): pcm for at_s, pcm in far_end}
    events = []
    stream = detector.open(events.append)
    for frame, offset in enumerate(range(0, len(near_end), FRAME_BYTES)):
        if frame in due:
            stream.clear_far_end_audio() if due[frame] is CLEAR else stream.add_far_end_audio(mulaw.encode(due[frame]))
        detector.push_audio(stream, near_end[offset : offset + FRAME_BYTES])
        await wait_until_processed(stream)
    detector.close(stream)
    return stream, events


async def wait_until_processed(stream):
    while stream.has_window:
        await asyncio.sleep(0)


async def extract_speech(detector, pcm, at_s=0.5):
    """Return the recording from the first SpeechStarted to the last SpeechStopped, or no audio if there is none."""
    stream, events = await run_detector(detector, mix_line((at_s, pcm), seconds=at_s + len(pcm) / SAMPLE_RATE + 1))
    return stream.read_recording(events[0].offset, events[-1].offset) if events else b""
