"""Simulates a player from the arrival times of PCM.

The player starts on the first sample, has no jitter buffer, and stalls on every underrun.
"""

import io
import wave

import numpy as np

from offhook.codecs.mulaw import FULL_SCALE
from offhook.errors import OffhookError

AUDIBLE_RMS = FULL_SCALE * 10 ** (-45 / 20)
HOP_S = 0.01  # A window is two hops.
SEARCH_HOPS = 10
MAX_HEADER_BYTES = 4096


class Playback:
    """Accepts 16-bit samples, raw or as WAV. Times count from the start of the request."""

    def __init__(self, sample_rate: int, channels: int = 1, *, record_s: float = 0) -> None:
        self.sample_rate = sample_rate
        self.channels = channels
        self.first_byte_s: float | None = None
        self.first_playable_s: float | None = None
        self.audible_s: float | None = None
        self.leading_silence_s: float | None = None
        self.gaps_s: list[float] = []
        self.byte_count = 0
        self.recording = bytearray()
        """The first `record_s` of the samples."""
        self._record_s = record_s
        self._header: bytes | None = b""  # None once the samples have begun.
        self._unsearched = bytearray()
        self._searched_s = 0.0
        self._underrun_at = 0.0
        self._start_points: list[tuple[float, float]] = []  # The audio offset and time of each start or resumption.

    @property
    def duration_s(self) -> float:
        return self.byte_count // (2 * self.channels) / self.sample_rate

    def receive(self, data: bytes, now: float) -> None:
        if self.first_byte_s is None:
            self.first_byte_s = now
        if self._header is not None:
            data = self._strip_header(self._header + data)
        offset_s = self.duration_s
        self.byte_count += len(data)
        if self.duration_s > offset_s:
            self._schedule_playback(offset_s, now)
        if offset_s < self._record_s:
            self.recording += data
        if self.audible_s is None:
            self._unsearched += data
            self._find_onset()

    def _schedule_playback(self, offset_s: float, now: float) -> None:
        if not self._start_points:
            self.first_playable_s = now
        elif now > self._underrun_at:
            self.gaps_s.append(now - self._underrun_at)
        if not self._start_points or now > self._underrun_at:
            self._start_points.append((offset_s, now))
        self._underrun_at = max(self._underrun_at, now) + self.duration_s - offset_s

    def _strip_header(self, data: bytes) -> bytes:
        self._header = None
        if data.startswith((b"ID3", b"OggS", b"fLaC")):
            raise OffhookError("The audio is compressed, and not PCM or WAV.")
        if not b"RIFF".startswith(data[:4]):
            return data
        # A streamed header cannot state the length, and some servers write zero.
        file = io.BytesIO(b"RIFF\xff\xff\xff\x7f" + data[8:])
        try:
            with wave.open(file) as wav:
                if wav.getsampwidth() != 2 or not 1000 <= wav.getframerate() < 1_000_000 or wav.getnchannels() > 8:
                    raise OffhookError("The WAV is not 16-bit PCM of at most 8 channels, at 1 kHz to 1 MHz.")
                self.sample_rate = wav.getframerate()
                self.channels = wav.getnchannels()
        except (EOFError, RuntimeError, wave.Error) as error:
            if len(data) > MAX_HEADER_BYTES:
                raise OffhookError(f"The WAV's header cannot be read: {error}") from error
            self._header = data
            return b""
        return data[file.tell() :]

    def _find_onset(self) -> None:
        """Find the first two consecutive audible 20 ms windows, and the first audible sample in them."""
        hop = round(HOP_S * self.sample_rate)
        hop_bytes = 2 * self.channels * hop
        while (hops := min(len(self._unsearched) // hop_bytes, SEARCH_HOPS)) >= 3:
            samples = np.frombuffer(self._unsearched[: hops * hop_bytes], "<i2")[:: self.channels].astype(np.float32)
            blocks = samples.reshape(hops, hop)
            is_audible = np.hstack([blocks[:-1], blocks[1:]]).std(axis=1) >= AUDIBLE_RMS
            if len(pairs := np.flatnonzero(is_audible[:-1] & is_audible[1:])):
                window = samples[pairs[0] * hop :][: 2 * hop]
                onset = pairs[0] * hop + np.argmax(np.abs(window - np.sort(window)[hop]) >= AUDIBLE_RMS)
                self.leading_silence_s = self._searched_s + int(onset) / self.sample_rate
                offset_s, at_s = max(start for start in self._start_points if start[0] <= self.leading_silence_s + 1e-9)
                self.audible_s = at_s + self.leading_silence_s - offset_s
                self._unsearched.clear()
                return
            del self._unsearched[: (hops - 2) * hop_bytes]
            self._searched_s += (hops - 2) * hop / self.sample_rate
