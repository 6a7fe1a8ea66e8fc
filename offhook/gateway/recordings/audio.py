"""The sample layout of a recording: interleaved stereo, with the caller on the left and the agent on the right."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from offhook.codecs.mulaw import SAMPLE_RATE, SILENCE

CALLER_CHANNEL = 0
AGENT_CHANNEL = 1
CHANNEL_COUNT = 2

_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
WAV_HEADER_BYTES = _WAV_HEADER.size


class WavEncoding(NamedTuple):
    format_tag: int
    sample_bytes: int


PCM_16 = WavEncoding(1, 2)
MULAW = WavEncoding(7, 1)


class Span(NamedTuple):
    """A half-open range of offsets."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return max(0, self.end - self.start)

    def intersect(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))


def convert_to_samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


def build_wav_header(encoding: WavEncoding, sample_count: int) -> bytes:
    """`sample_count` is per channel. The standard library's writer can neither stream nor write mu-law."""
    block_bytes = CHANNEL_COUNT * encoding.sample_bytes
    data_bytes = sample_count * block_bytes
    layout = CHANNEL_COUNT, SAMPLE_RATE, SAMPLE_RATE * block_bytes, block_bytes, 8 * encoding.sample_bytes
    riff_bytes = WAV_HEADER_BYTES - 8 + data_bytes
    return _WAV_HEADER.pack(b"RIFF", riff_bytes, b"WAVEfmt ", 16, encoding.format_tag, *layout, b"data", data_bytes)


def silence_spans(mulaw: bytearray, start: int, spans: Iterable[Span]) -> None:
    """Silence both channels of `mulaw`, whose first sample is at offset `start`, within each of `spans`."""
    bounds = Span(start, start + len(mulaw) // CHANNEL_COUNT)
    for span in map(bounds.intersect, spans):
        if byte_count := CHANNEL_COUNT * span.length:
            index = CHANNEL_COUNT * (span.start - start)
            mulaw[index : index + byte_count] = SILENCE * byte_count
