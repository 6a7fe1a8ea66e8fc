import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offhook.codecs import mulaw
from tests.codecs.helpers import assert_equal_to_rounding
from tests.support.signals import generate_noise, split_pcm


def encode_g711(sample):
    """Encode the top 14 bits of `sample` with the G.711 segment table."""
    magnitude = min(abs(sample >> 2) + 33, 8191)
    segment = magnitude.bit_length() - 6
    return ~((sample < 0) << 7 | segment << 4 | (magnitude >> (segment + 1)) & 15) & 0xFF


def decode_g711(code):
    bits = ~code & 0xFF
    magnitude = ((2 * (bits & 15) + 33) << (bits >> 4 & 7)) - 33
    return 4 * (-magnitude if bits & 0x80 else magnitude)


def test_every_sample_encodes_as_g711():
    samples = range(-32768, 32768)
    assert mulaw.encode(np.array(samples, np.float32) / 32768) == bytes(map(encode_g711, samples))


def test_every_code_decodes_as_g711():
    assert (mulaw.decode(bytes(range(256))) * 32768).tolist() == [decode_g711(code) for code in range(256)]


def test_out_of_range_samples_clip():
    assert mulaw.encode(np.array([1.0, 3.0, -3.0], np.float32)) == b"\x80\x80\x00"


def test_last_frame_is_padded_with_silence():
    encoded = mulaw.PhoneEncoder.encode_whole(generate_noise(8070), 8000)
    assert encoded == mulaw.encode(generate_noise(8070)) + b"\xff" * 90


@given(st.lists(st.integers(0, 5000), max_size=10))
def test_frames_are_independent_of_chunking(split_points):
    encoder = mulaw.PhoneEncoder(24000)
    chunks = [*map(encoder.push, split_pcm(generate_noise(5000), split_points)), encoder.flush()]
    assert all(len(chunk) % 160 == 0 for chunk in chunks)
    assert b"".join(chunks) == mulaw.PhoneEncoder.encode_whole(generate_noise(5000), 24000)


@given(
    st.sampled_from([8000, 16000, 22050, 24000]),
    st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3000)), min_size=1, max_size=8), max_size=5),
)
def test_batches_match_separate_streams_to_rounding(sample_rate, batches):
    """A batch holds pairs of a stream's index and a chunk's length."""
    encoders = [mulaw.PhoneEncoder(sample_rate) for _ in range(4)]
    references = [mulaw.PhoneEncoder(sample_rate) for _ in range(4)]
    for batch in batches:
        chunks = [generate_noise(length, -10 - 15 * index, seed=length) for index, length in batch]
        chunks[0] = chunks[0].astype(float)  # A backend's dtype must not be misread as float32.
        outputs = mulaw.PhoneEncoder.push_batch([encoders[index] for index, _ in batch], chunks)
        for (index, _), chunk, output in zip(batch, chunks, outputs, strict=True):
            assert_equal_to_rounding(output, references[index].push(chunk))
    for encoder, reference in zip(encoders, references, strict=True):
        assert_equal_to_rounding(encoder.flush(), reference.flush())
