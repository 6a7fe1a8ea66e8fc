import io

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.codecs.formats import CONTAINERS, Encoding, StreamEncoder
from offhook.codecs.tempo import SpeedConverter
from tests.support.signals import apply_filter, generate_noise, generate_sine, split_pcm


def encode_chunks(encoding, chunks):
    encoder = StreamEncoder(24000, encoding)
    return b"".join([*map(encoder.push, chunks), encoder.flush()])


@pytest.mark.parametrize("name", ["pcm", "mulaw", *CONTAINERS])
@settings(max_examples=10)
@given(st.lists(st.integers(0, 12000), max_size=5))
def test_encoding_is_independent_of_chunking(name, split_points):
    pcm = generate_noise(12000)
    encoding = Encoding(name, 24000)
    assert encode_chunks(encoding, split_pcm(pcm, split_points)) == encode_chunks(encoding, [pcm])


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (24000, 1), (48000, 2)])
def test_stream_preserves_duration(name, rate, channels):
    with av.open(
        io.BytesIO(encode_chunks(Encoding(name, rate, channels), [generate_sine(440, 24000, seconds=2)]))
    ) as container:
        frames = list(container.decode(audio=0))
    assert frames[0].layout.nb_channels == channels
    assert frames[0].sample_rate == (48000 if name == "opus" else rate)  # Opus always decodes at 48 kHz.
    assert 2 <= sum(frame.samples for frame in frames) / frames[0].sample_rate < 2.25


@pytest.mark.parametrize("name", CONTAINERS)
def test_encoder_buffers_at_most_two_frames(name):
    encoder = StreamEncoder(24000, Encoding(name, 24000))
    with av.open(io.BytesIO(encoder.push(generate_noise(12000)))) as container:
        assert sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0)) >= 0.5 - 0.16


def test_discarded_encoder_closes_immediately():
    encoder = StreamEncoder(24000, Encoding("flac", 24000))
    encoder.push(generate_noise(12000))
    container = encoder._writer._output
    assert container.streams
    del encoder
    assert not container.streams


@pytest.mark.parametrize("speed", [0.25, 0.8, 1.5, 4])
def test_speed_changes_duration_and_preserves_pitch(speed):
    converter = SpeedConverter(24000, 16000)
    converter.speed = speed
    pcm = apply_filter(converter, split_pcm(generate_sine(440, 24000, seconds=4), [0, 1920, 50000]))
    assert len(pcm) / 16000 == pytest.approx(4 / speed, rel=0.03)
    assert np.abs(np.fft.rfft(pcm)).argmax() * 16000 / len(pcm) == pytest.approx(440, abs=3)
