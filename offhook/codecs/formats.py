"""Output formats for files and streams."""

import weakref
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import av
import numpy as np

from offhook.codecs import mulaw
from offhook.codecs.tempo import SpeedConverter
from offhook.synthesis import Pcm, StreamFilter

FormatName = Literal["pcm", "mulaw", "wav", "mp3", "opus", "flac", "aac"]


class Container(NamedTuple):
    muxer: str
    codec: str
    codec_options: dict[str, str]
    muxer_options: Mapping[str, str] = {}


CONTAINERS = {
    "wav": Container("wav", "pcm_s16le", {}),
    "mp3": Container("mp3", "libmp3lame", {"b": "128k", "reservoir": "0"}),
    "opus": Container("ogg", "libopus", {"b": "48k"}, {"page_duration": "20000"}),
    "flac": Container("flac", "flac", {"frame_size": "1024"}),
    "aac": Container("adts", "aac", {"aac_coder": "fast"}),
}
_RAW_ENCODERS: dict[str, Callable[[Pcm], bytes]] = {
    "pcm": lambda pcm: mulaw.to_int16(pcm).tobytes(),
    "mulaw": mulaw.encode,
}
# By default, a muxer buffers seconds of audio before its first write.
_MUXER_OPTIONS = {"fflags": "bitexact", "flush_packets": "1"}


class ContainerWriter:
    """Encodes into a container. If `file` is seekable, `close` writes the length into the header."""

    def __init__(self, file: Any, container: Container, sample_rate: int, channels: int) -> None:
        self._sample_rate = sample_rate
        self._layout = "stereo" if channels == 2 else "mono"
        self._output = av.open(
            file, "w", container.muxer, container_options={**_MUXER_OPTIONS, **container.muxer_options}
        )
        stream = self._output.add_stream(container.codec, sample_rate, container.codec_options, layout=self._layout)
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        stream.codec_context.thread_count = 1
        self._output.start_encoding()

    def write(self, pcm: Pcm) -> None:
        """Encode `pcm`, which is interleaved in stereo."""
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(mulaw.to_int16(pcm).reshape(1, -1), "s16", self._layout)
            frame.sample_rate = self._sample_rate
            self._output.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._output.mux(self._stream.encode(None))
        self._output.close()


class Encoding(NamedTuple):
    format: FormatName
    sample_rate: int
    channels: int = 1


class StreamEncoder(StreamFilter[Pcm, bytes]):
    """Emits encoded bytes as early as the format allows."""

    def __init__(self, from_rate: int, encoding: Encoding) -> None:
        self._encoding = encoding
        self.converter = SpeedConverter(from_rate, encoding.sample_rate)
        self._output = bytearray()
        self._writer: ContainerWriter | None = None
        if container := CONTAINERS.get(encoding.format):
            pipe = SimpleNamespace(write=self._output.extend)
            self._writer = ContainerWriter(pipe, container, encoding.sample_rate, encoding.channels)
            # An encoder discarded in mid-stream would otherwise retain megabytes until a garbage collection.
            self._close_writer = weakref.finalize(self, self._writer.close)

    def push(self, pcm: Pcm) -> bytes:
        self._encode_samples(self.converter.push(pcm))
        return self._pop_output()

    def flush(self) -> bytes:
        self._encode_samples(self.converter.flush())
        if self._writer:
            self._close_writer()
        return self._pop_output()

    def _encode_samples(self, pcm: Pcm) -> None:
        if self._encoding.channels > 1:
            pcm = np.repeat(pcm, self._encoding.channels)
        if self._writer:
            self._writer.write(pcm)
        else:
            self._output += _RAW_ENCODERS[self._encoding.format](pcm)

    def _pop_output(self) -> bytes:
        output = bytes(self._output)
        self._output.clear()
        return output
