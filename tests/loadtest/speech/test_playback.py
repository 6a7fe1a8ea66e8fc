import io
import wave
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.codecs.mulaw import to_int16
from offhook.errors import OffhookError
from offhook.loadtest.speech.playback import Playback
from tests.support.signals import generate_noise, generate_sine

RATE = 24000


def create_speech_pcm(silence_s, seconds=0.3, floor=None):
    before = np.zeros(round(silence_s * RATE), np.float32) if floor is None else floor
    return to_int16(np.concatenate([before, generate_sine(300, RATE, seconds)])).tobytes()


def play_chunks(*arrivals):
    playback = Playback(RATE)
    for at_s, data in arrivals:
        playback.receive(data, at_s)
    return playback


@given(st.integers(0, 400), st.lists(st.integers(1, 30000), max_size=8))
def test_leading_silence_is_independent_of_chunking(silence_ms, cuts):
    chunks = np.split(np.frombuffer(create_speech_pcm(silence_ms / 1000), np.uint8), sorted(cuts))
    playback = play_chunks(*((0.1, chunk_size.tobytes()) for chunk_size in chunks))
    assert playback.leading_silence_s == pytest.approx(silence_ms / 1000, abs=0.001)
    assert playback.audible_s == pytest.approx(0.1 + silence_ms / 1000, abs=0.001) and not playback.gaps_s


@pytest.mark.parametrize(
    "floor", [generate_noise(4800, dbfs=-60), np.full(4800, 0.002, np.float32)], ids=["hiss", "offset"]
)
def test_noise_floor_and_dc_offset_are_silence(floor):
    assert play_chunks((0, create_speech_pcm(0, floor=floor))).leading_silence_s == pytest.approx(0.2, abs=0.001)


def test_only_stalls_before_onset_delay_audible_time():
    playback = play_chunks(
        (0.02, bytes(4800)),
        (0.3, create_speech_pcm(0.05, 0.1)),
        (0.4, create_speech_pcm(0, 0.1)),
        (0.6, create_speech_pcm(0)),
    )
    assert (playback.first_byte_s, playback.leading_silence_s) == pytest.approx((0.02, 0.15), abs=0.001)
    assert playback.audible_s == pytest.approx(0.35, abs=0.001)
    assert playback.gaps_s == pytest.approx([0.18, 0.05])


def test_silence_is_never_audible():
    assert play_chunks((0, bytes(48000))).audible_s is None


@pytest.mark.parametrize("chunk_size", [1, 7, 44])
def test_wav_header_counts_as_first_byte_but_not_playable(chunk_size):
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((2, 2, 48000, 0, "NONE", ""))
    header = file.getvalue()[:36] + b"LIST\4\0\0\0loud" + file.getvalue()[36:]
    playback = play_chunks(
        *((0.01, header[at : at + chunk_size]) for at in range(0, len(header), chunk_size)),
        (0.2, create_speech_pcm(0.4, 0.4)),
    )
    assert (playback.first_byte_s, playback.first_playable_s, playback.duration_s) == (0.01, 0.2, 0.2)
    assert playback.leading_silence_s == pytest.approx(0.1, abs=0.001)


def test_invalid_wav_header_raises():
    with pytest.raises(OffhookError, match="header"):
        play_chunks((0, b"RIFF" + bytes(9999)))


@given(st.dictionaries(st.integers(4, 43), st.sampled_from([0, 1, 255]), max_size=4), st.integers(1, 60))
def test_corrupt_wav_header_is_played_or_rejected(corruption, cut):
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((1, 2, 256 * 94, 0, "NONE", ""))
        wav.writeframes(create_speech_pcm(0))
    data = bytes(corruption.get(at, byte) for at, byte in enumerate(file.getvalue()[:60])) + file.getvalue()[60:]
    with suppress(OffhookError):
        assert play_chunks((0, data[:cut]), (0, data[cut:])).duration_s < 10
