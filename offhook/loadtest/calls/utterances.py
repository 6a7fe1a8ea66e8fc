"""Loads callers' recordings, and locates the speech in them."""

from pathlib import Path
from typing import NamedTuple, Self

import av
import numpy as np

from offhook.codecs import mulaw
from offhook.codecs.files import EXTENSIONS, read_audio
from offhook.errors import OffhookError
from offhook.synthesis import Pcm

SCRIPT = (
    "Can I ask you a question?",
    "Wait a moment, can I ask you a question?",
    "No, that is not what I meant.",
    "I would like to change my booking.",
    "Can I talk to someone about my bill?",
    "Yes, go ahead with that please.",
    "My order still has not arrived.",
    "Sorry, could you say that again?",
    "Actually, next Monday would be better.",
)
SCRIPT_DIRECTORY = Path(__file__).with_name("recordings")
"""One recording for each line of SCRIPT, written by `python -m benchmarks.record_script`."""
MAX_SECONDS = 8
MAX_RECORDINGS = 1000
BLOCK_SAMPLES = 80  # 10 ms
MAX_PAUSE_BLOCKS = 20  # Half of the shortest silence that ends a turn.
LINE_NOISE_RMS = 10 ** (-60 / 20)
_SUFFIXES = {*EXTENSIONS, ".m4a", ".aiff", ".webm"}


class CallerUtterance(NamedTuple):
    mulaw: bytes
    onset_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return len(self.mulaw) / mulaw.SAMPLE_RATE

    @classmethod
    def from_pcm(cls, pcm: Pcm, seed: int = 0, max_seconds: int = MAX_SECONDS) -> Self:
        """Speech spans the outermost blocks within 15 dB of the peak, extended over adjacent blocks within 25 dB."""
        pcm = pcm[: min(len(pcm) // BLOCK_SAMPLES * BLOCK_SAMPLES, max_seconds * mulaw.SAMPLE_RATE)]
        levels = pcm.reshape(-1, BLOCK_SAMPLES).std(axis=1)
        loud_blocks = np.flatnonzero(levels > levels.max() * 10 ** (-15 / 20))
        quiet_blocks = np.r_[-1, np.flatnonzero(levels <= levels.max() * 10 ** (-25 / 20)), len(levels)]
        onset = int(quiet_blocks[quiet_blocks < loud_blocks[0]][-1]) + 1
        end = int(quiet_blocks[quiet_blocks > loud_blocks[-1]][0])
        noise = np.random.default_rng(seed).normal(0, LINE_NOISE_RMS, len(pcm)).astype(np.float32)
        onset_s, end_s = (index * BLOCK_SAMPLES / mulaw.SAMPLE_RATE for index in (onset, end))
        return cls(mulaw.encode(pcm + noise), onset_s, end_s)


def is_audible(pcm: Pcm) -> bool:
    return len(pcm) >= 10 * BLOCK_SAMPLES and bool(pcm.std() >= LINE_NOISE_RMS)


def shorten_pauses(pcm: Pcm) -> Pcm:
    """Cut each run of blocks that are 30 dB below the peak to MAX_PAUSE_BLOCKS. `pcm` must be audible."""
    blocks = pcm[: len(pcm) // BLOCK_SAMPLES * BLOCK_SAMPLES].reshape(-1, BLOCK_SAMPLES)
    levels = blocks.std(axis=1)
    margin = MAX_PAUSE_BLOCKS // 2
    nearby_voiced_counts = np.convolve(levels > levels.max() * 10 ** (-30 / 20), np.ones(2 * margin + 1))
    return blocks[nearby_voiced_counts[margin:-margin] > 0].ravel()


def get_recording_path(text: str) -> Path:
    """Return the packaged recording of `text`, which must be a line of SCRIPT."""
    return SCRIPT_DIRECTORY / f"{SCRIPT.index(text)}.flac"


def read_recordings(directory: Path) -> list[Pcm]:
    if not directory.is_dir():
        raise OffhookError(f"--caller-audio must be a directory of recordings, and {directory} is not a directory.")
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in _SUFFIXES and path.name[0] != ".")
    if not paths:
        raise OffhookError(f"{directory} contains no recordings ({', '.join(sorted(_SUFFIXES))}).")
    return [read_recording(path) for path in paths[:MAX_RECORDINGS]]


def read_recording(path: Path, max_seconds: int = MAX_SECONDS) -> Pcm:
    try:
        pcm = read_audio(path, mulaw.SAMPLE_RATE, max_seconds)
    except (av.FFmpegError, IndexError) as error:
        raise OffhookError(f"{path} cannot be read as audio.") from error
    if not is_audible(pcm):
        raise OffhookError(f"{path} is silent, or too short to be speech.")
    return pcm
