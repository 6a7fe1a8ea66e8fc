"""The recent part of a mu-law stream, addressed by sample offsets from the stream's start."""

from offhook.codecs.mulaw import SILENCE


class AudioBuffer:
    """Samples outside the range from `start` to `end` read as silence."""

    def __init__(self) -> None:
        self.start = self.end = 0
        self._audio = bytearray()

    def append(self, audio: bytes) -> None:
        self._audio += audio
        self.end += len(audio)

    def read(self, start: int, end: int) -> bytes:
        stored = self._audio[max(0, start - self.start) : max(0, end - self.start)]
        return bytes(SILENCE * (min(self.start, end) - start) + stored).ljust(end - start, SILENCE)

    def overwrite(self, start: int, audio: bytes) -> None:
        self._audio[start - self.start : start - self.start + len(audio)] = audio

    def end_at(self, offset: int) -> None:
        """Truncate the buffer, or pad it with silence, so that it ends at `offset`."""
        self.start = min(self.start, offset)
        self._audio += SILENCE * (offset - self.end)
        del self._audio[offset - self.start :]
        self.end = offset

    def forget_before(self, offset: int) -> None:
        if offset > self.start:
            del self._audio[: offset - self.start]
            self.start = offset
            self.end = max(self.end, offset)
