"""One reply's audio, and the caller's playback position in it. Offsets count mu-law samples."""

from bisect import bisect_right
from typing import NamedTuple

from offhook.call.actions import SendAudio, SendMark
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, decode

TYPICAL_CHARS_PER_S = 15
MIN_RATE_SAMPLES = 3 * SAMPLE_RATE  # In less audio, the pauses between sentences skew the measured speaking rate.
# A resumed reply rewinds at least as far as the network delay and the noise can have masked.
MIN_REWIND_SAMPLES = 12 * FRAME_BYTES
MAX_REWIND_SAMPLES = 37 * FRAME_BYTES
MAX_RESTART_SAMPLES = 3 * SAMPLE_RATE


class _SentenceEnd(NamedTuple):
    offset: int
    char_count: int


class PlayoutBuffer:
    def __init__(self, reply_index: int) -> None:
        self.speed = 1.0
        self.is_complete = False
        self._reply_index = reply_index
        self._audio = bytearray()
        self._start_offset = 0  # Earlier audio is out of a rewind's range, and has been discarded.
        self._sentence_ends = [_SentenceEnd(0, 0)]
        self._sent_offset = 0
        self._marked_offset = 0  # The offset of the latest mark that was sent.
        self._pending_marks: dict[str, int] = {}
        self._rewind_count = 0
        self._anchor_offset = 0  # The playback position at `_anchor_time`.
        self._anchor_time = 0.0
        self._max_cleared_offset = 0

    @property
    def is_fully_sent(self) -> bool:
        return self.is_complete and not self.has_unsent_audio

    @property
    def has_unsent_audio(self) -> bool:
        return self._sent_offset < self._end_offset

    @property
    def is_drained(self) -> bool:
        """Whether the carrier has confirmed that it played all of the audio that was sent."""
        return self._marked_offset == self._sent_offset and not self._pending_marks

    @property
    def synthesized_chars(self) -> int:
        return self._sentence_ends[-1].char_count

    @property
    def underrun_at(self) -> float:
        """When the carrier should have played all of the audio that was sent."""
        return self._anchor_time + (self._sent_offset - self._anchor_offset) / SAMPLE_RATE

    def was_cleared_near_end(self, within_s: float) -> bool:
        remaining_s = (self._end_offset - self._max_cleared_offset) / SAMPLE_RATE
        return self.is_complete and self._max_cleared_offset > 0 and remaining_s <= within_s

    def append_audio(self, mulaw: bytes, spoken_chars: int | None, *, last: bool) -> None:
        self._audio += mulaw
        self.is_complete = last
        if spoken_chars is not None:
            self._sentence_ends.append(_SentenceEnd(self._end_offset, spoken_chars))

    def send_audio(self, now: float) -> list[SendAudio | SendMark]:
        """Return the unsent audio, with a mark after each sentence."""
        if self.has_unsent_audio and (self._sent_offset == self._anchor_offset or self.underrun_at <= now):
            self._set_anchor(self._sent_offset, now)
        actions: list[SendAudio | SendMark] = []
        for offset, _ in self._sentence_ends[self._find_sentence_after(self._marked_offset) :]:
            if offset > self._marked_offset:
                name = f"{self._reply_index}.{self._rewind_count}.{offset}"
                actions += [*self._send_until(offset), SendMark(name)]
                self._pending_marks[name] = self._marked_offset = offset
        return [*actions, *self._send_until(self._end_offset)]

    def confirm_mark(self, name: str, now: float) -> None:
        if (offset := self._pending_marks.get(name)) is None:
            return  # The mark was sent before a clear, so its audio may not have played.
        self._pending_marks = {mark: pending for mark, pending in self._pending_marks.items() if pending > offset}
        self._set_anchor(offset, now)
        if offset > MAX_RESTART_SAMPLES:
            discard_count = max(0, offset - MAX_REWIND_SAMPLES - self._start_offset)
            del self._audio[:discard_count]
            self._start_offset += discard_count

    def rewind(self, now: float) -> None:
        """Handle a clear of the carrier's queue: send next from the quietest frame shortly before the position."""
        position = self._estimate_position(now)
        self._max_cleared_offset = max(self._max_cleared_offset, position)
        position -= position % FRAME_BYTES
        earliest = max(self._start_offset, position - MAX_REWIND_SAMPLES)
        candidates = range(earliest, position - MIN_REWIND_SAMPLES, FRAME_BYTES) if earliest else range(0)
        self._seek_to(min(reversed(candidates), key=self._measure_loudness, default=self._start_offset))

    def restart(self) -> None:
        """After a clear, send next from the start, unless more than MAX_RESTART_SAMPLES have played."""
        if self._start_offset == 0 and self._max_cleared_offset <= MAX_RESTART_SAMPLES:
            self._seek_to(0)

    def get_played_samples(self, now: float) -> int:
        return max(self._estimate_position(now), self._max_cleared_offset)

    def estimate_played_chars(self, now: float) -> int:
        """The result is exact at sentence ends, and interpolated by the speaking rate between them."""
        position = self.get_played_samples(now)
        index = self._find_sentence_after(position)
        offset, char_count = self._sentence_ends[index - 1]
        if index < len(self._sentence_ends):
            next_end = self._sentence_ends[index]
            chars_per_sample = (next_end.char_count - char_count) / (next_end.offset - offset)
        elif offset > MIN_RATE_SAMPLES:
            chars_per_sample = char_count / offset
        else:
            chars_per_sample = self.speed * TYPICAL_CHARS_PER_S / SAMPLE_RATE
        return char_count + int((position - offset) * chars_per_sample)

    @property
    def _end_offset(self) -> int:
        return self._start_offset + len(self._audio)

    def _set_anchor(self, offset: int, now: float) -> None:
        self._anchor_offset = offset
        self._anchor_time = now

    def _seek_to(self, offset: int) -> None:
        self._sent_offset = self._marked_offset = self._anchor_offset = offset
        self._pending_marks.clear()
        self._rewind_count += 1

    def _estimate_position(self, now: float) -> int:
        by_clock = self._anchor_offset + int((now - self._anchor_time) * SAMPLE_RATE)
        return min(by_clock, self._sent_offset, *self._pending_marks.values())

    def _find_sentence_after(self, offset: int) -> int:
        return bisect_right(self._sentence_ends, offset, key=lambda end: end.offset)

    def _send_until(self, offset: int) -> list[SendAudio]:
        mulaw = self._read_audio(self._sent_offset, offset)
        self._sent_offset = offset
        return [SendAudio(mulaw)] if mulaw else []

    def _measure_loudness(self, offset: int) -> float:
        return float(abs(decode(self._read_audio(offset, offset + FRAME_BYTES))).sum())

    def _read_audio(self, start: int, end: int) -> bytes:
        return bytes(self._audio[start - self._start_offset : end - self._start_offset])
