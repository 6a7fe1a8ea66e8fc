"""Validates a recording for cloning, and encodes it as WAV for storage."""

import io
import wave

import av
import numpy as np

from offhook.codecs.files import decode_audio, read_sample_rate
from offhook.errors import InvalidFieldError
from offhook.synthesis import Pcm
from offhook.voices import MAX_REFERENCE_S, MIN_REFERENCE_S, REFERENCE_RATE

MAX_FILE_BYTES = 32 * 2**20
MIN_SOURCE_RATE = 8000
CODEC_PADDING_S = 0.25  # Lossy codecs pad a recording slightly.
SILENCE_DB = -55
MIN_SOUND_S = 0.5


def encode_wav(pcm: Pcm) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, REFERENCE_RATE, 0, "NONE", ""))
        writer.writeframes((pcm.clip(-1, 32767 / 32768) * 32768).round().astype(np.int16).tobytes())
    return file.getvalue()


def decode_recording(audio: bytes) -> Pcm:
    return decode_audio(io.BytesIO(audio), REFERENCE_RATE, MAX_REFERENCE_S + 1)


def validate_recording(audio: bytes) -> Pcm:
    try:
        if (rate := read_sample_rate(io.BytesIO(audio))) < MIN_SOURCE_RATE:
            raise _create_audio_error(f"has a sample rate of {rate} Hz. It needs at least {MIN_SOURCE_RATE}.")
        pcm = decode_recording(audio)
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise _create_audio_error("is unreadable. Send WAV, MP3, FLAC, Ogg, Opus, AAC, M4A, WebM or AIFF.") from None
    seconds = len(pcm) / REFERENCE_RATE
    limits = f"It must last from {MIN_REFERENCE_S} to {MAX_REFERENCE_S} seconds."
    if not np.isfinite(pcm).all():
        raise _create_audio_error("is unreadable: some of its samples are not numbers.")
    if round(seconds, 2) < MIN_REFERENCE_S:
        raise _create_audio_error(f"is too short, at {seconds:.2f} seconds. {limits}")
    if seconds > MAX_REFERENCE_S + CODEC_PADDING_S:
        raise _create_audio_error(f"is too long. {limits}")
    if _measure_sound_duration(pcm.clip(-1, 1)) < MIN_SOUND_S:
        raise _create_audio_error(f"is silent: less than {MIN_SOUND_S} seconds of it is louder than {SILENCE_DB} dBFS.")
    return pcm[: MAX_REFERENCE_S * REFERENCE_RATE]


def _measure_sound_duration(pcm: Pcm) -> float:
    window = REFERENCE_RATE // 50
    levels = pcm[: len(pcm) // window * window].reshape(-1, window).std(1)
    return float((levels > 10 ** (SILENCE_DB / 20)).sum()) * window / REFERENCE_RATE


def _create_audio_error(cause: str) -> InvalidFieldError:
    return InvalidFieldError("audio", f"The recording {cause}")
