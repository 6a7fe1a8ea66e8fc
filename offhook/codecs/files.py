"""Reads and writes audio files. The extension selects the output format."""

import errno
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import av
import numpy as np

from offhook.codecs import NO_SAMPLES
from offhook.codecs.formats import CONTAINERS, Container, ContainerWriter
from offhook.errors import OffhookError
from offhook.synthesis import Pcm

EXTENSIONS = {f".{name}": container for name, container in CONTAINERS.items()} | {".ogg": CONTAINERS["opus"]}
_ALLOWED_DEMUXERS = "wav,mp3,flac,ogg,aac,aiff,au,mov,matroska"  # No playlists, which would open other files and URLs.
# These limits bound the work that malformed input can cause. The longest valid frame is FLAC's, 8.2 s at 8 kHz.
_MAX_BAD_PACKETS = 1000
_MAX_FORMAT_CHANGES = 100
_MAX_FRAME_S = 10


def select_container(path: Path) -> Container:
    """Return the container for `path`. Raise if `path` is unwritable, so that a command can fail before synthesis."""
    if path.suffix.lower() not in EXTENSIONS:
        raise OffhookError(f"Cannot write {path}: its extension must be one of {', '.join(EXTENSIONS)}.")
    if not path.parent.is_dir():
        raise OffhookError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    return EXTENSIONS[path.suffix.lower()]


@contextmanager
def open_audio_writer(path: Path, sample_rate: int, *, stereo: bool = False) -> Iterator[Callable[[Pcm], None]]:
    """Yield a function that appends samples to `path`. With `stereo`, their shape is [time, 2]."""
    container = select_container(path)
    with _open_atomically(path) as file, closing(ContainerWriter(file, container, sample_rate, 1 + stereo)) as writer:
        yield writer.write


@contextmanager
def _open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` on success, so that a failed write preserves the old file."""
    with TemporaryDirectory(dir=path.parent, prefix=".offhook-") as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)


def read_audio(path: Path, sample_rate: int, max_seconds: float = math.inf) -> Pcm:
    """Decode `path` to mono at `sample_rate`, stopping at the first frame that reaches `max_seconds`."""
    with path.open("rb") as file:  # FFmpeg would parse a file name with a colon as a URL.
        return decode_audio(file, sample_rate, max_seconds)


def read_sample_rate(file: BinaryIO) -> int:
    with _open_container(file) as container:
        return container.streams.audio[0].codec_context.sample_rate


def decode_audio(file: BinaryIO, sample_rate: int, max_seconds: float) -> Pcm:
    """Decode `file` like `read_audio`. Skip corrupt packets, and raise only if no frame decodes."""
    chunks = [NO_SAMPLES]
    samples = 0
    with _open_container(file) as container:
        for frame in _resample_frames(_decode_frames(container), sample_rate):
            chunks.append(frame.to_ndarray().reshape(frame.samples, -1).mean(1, dtype=np.float32))
            samples += frame.samples
            if samples >= max_seconds * sample_rate:
                break
    return np.concatenate(chunks)


def _decode_frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    frame_count = bad_packet_count = 0
    with suppress(av.FFmpegError):  # A corrupt container ends the recording.
        for packet in container.demux(container.streams.audio[0]):
            frames = []
            with suppress(av.FFmpegError):
                frames = [frame for frame in packet.decode() if frame.samples <= _MAX_FRAME_S * frame.sample_rate]
            yield from frames
            frame_count += len(frames)
            bad_packet_count += not frames
            if bad_packet_count > _MAX_BAD_PACKETS:
                break
    if not frame_count:
        raise av.InvalidDataError(errno.EINVAL, "No audio could be decoded")


def _resample_frames(frames: Iterator[av.AudioFrame], sample_rate: int) -> Iterator[av.AudioFrame]:
    """Resample `frames` with one resampler per input format, which can change in concatenated files."""
    runs = groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate))
    for _, run in islice(runs, 1 + _MAX_FORMAT_CHANGES):
        resampler = av.AudioResampler("flt", rate=sample_rate)  # FFmpeg's mono downmix is 3 dB too loud, and clips.
        for frame in chain(run, [None]):
            yield from resampler.resample(frame)


def _open_container(file: BinaryIO) -> av.container.InputContainer:
    return av.open(file, "r", container_options={"format_whitelist": _ALLOWED_DEMUXERS})
