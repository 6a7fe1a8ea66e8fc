"""Captures one session's audio in memory. It performs no I/O, so it is safe on the audio path."""

from collections.abc import Callable, Sequence

from offhook.call.actions import Action, CallerTurn, ClearAudio, SaveTurn, SendAudio, SpeakingChanged
from offhook.codecs.mulaw import FRAME_BYTES, SILENCE
from offhook.gateway.recordings.audio import AGENT_CHANNEL, CALLER_CHANNEL, Span, convert_to_samples
from offhook.gateway.recordings.card_spans import CardSpanFinder
from offhook.gateway.recordings.chunk_buffer import CHUNK_SAMPLES, ChunkBuffer
from offhook.gateway.recordings.dtmf import MIN_TONE_SAMPLES, find_tone_frames
from offhook.gateway.recordings.jitter_buffer import JitterBuffer
from offhook.gateway.store.transcript_masker import Turn

KEY_MARGIN_SAMPLES = convert_to_samples(1)
"""Muted on both sides of a key event. Newer audio than this is not stored, since an event may still mute it."""
MAX_JITTER_BYTES = convert_to_samples(10)


class Recorder:
    def __init__(self, get_elapsed_s: Callable[[], float], saved_turns: Sequence[Turn] = ()) -> None:
        """`get_elapsed_s` returns the time since the call was answered."""
        self._get_elapsed_s = get_elapsed_s
        self.end: int | None = None
        """The offset at which the session ended."""
        self.start = self.offset
        self.buffer = ChunkBuffer(self.start)
        self.card_spans: list[Span] = []
        """Muted spans whose audio may already have been stored. The writer removes them."""
        self._card_span_finder = CardSpanFinder(saved_turns, self.start)
        self._jitter_buffer = JitterBuffer(self.start)
        self._caller_tail = bytearray()
        self._playback_end = self.start

    @property
    def offset(self) -> int:
        return convert_to_samples(self._get_elapsed_s()) if self.end is None else self.end

    def add_caller_audio(self, mulaw: bytes) -> None:
        if self.end is not None:
            return
        self._jitter_buffer.push_frame(mulaw, self.offset)
        if self._jitter_buffer.byte_count > MAX_JITTER_BYTES:  # The writer is blocked on the store.
            self._commit_caller_audio(self.offset)

    def observe_action(self, action: Action) -> None:
        """Model the carrier's playback queue. Network delay shifts audio and clears equally, so it cancels out."""
        match action:
            case SendAudio(mulaw):
                start = max(self._playback_end, self.offset)
                self.buffer.write_audio(AGENT_CHANNEL, start, mulaw)
                self._playback_end = start + len(mulaw)
            case ClearAudio():
                offset = self.offset
                self.buffer.write_audio(AGENT_CHANNEL, offset, SILENCE * (self._playback_end - offset))
                self._playback_end = offset
            case SaveTurn(turn=CallerTurn(keypress=True)):
                offset = self.offset
                self.buffer.mute_span(Span(offset - KEY_MARGIN_SAMPLES, offset + KEY_MARGIN_SAMPLES))
            case SaveTurn():
                self._mute_card_spans(self._card_span_finder.add_turn(action, self.offset))
            case SpeakingChanged("caller", True):
                self._card_span_finder.start_speech(self.offset)
            case SpeakingChanged("caller", False):
                self._mute_card_spans(self._card_span_finder.end_speech(self.offset))

    def observe_transcript(self, text: str) -> None:
        self._card_span_finder.transcript = text

    def stop(self) -> None:
        """End the recording, which excludes the agent's audio that was queued and not yet played."""
        self.end = self.offset
        self.buffer.write_audio(CALLER_CHANNEL, self.end - 1, SILENCE)  # Allocates the last chunk on a silent line.

    def commit_audio(self) -> int:
        """Return the offset up to which `buffer` may be stored."""
        until = self.offset - KEY_MARGIN_SAMPLES if self.end is None else self.end
        self._commit_caller_audio(until)
        return until

    def discard_backlog(self) -> int:
        """Free every chunk that can receive no more audio, and return the number of unstored samples."""
        until = self.commit_audio()
        dirty_spans = [
            Span(chunk.stored_end, min(chunk.span.end, until)) for chunk in self.buffer.get_dirty_chunks(until)
        ]
        self.buffer.evict_chunks(until if self.end is None else max(until, self._playback_end) + CHUNK_SAMPLES)
        return sum(span.length for span in dirty_spans if span.end <= self.buffer.evicted_end)

    def _mute_card_spans(self, spans: Sequence[Span]) -> None:
        for span in spans:
            self.buffer.mute_span(span)
        self.card_spans += spans

    def _commit_caller_audio(self, until: int) -> None:
        for start, mulaw in self._jitter_buffer.pop_runs(until):
            self.buffer.write_audio(CALLER_CHANNEL, start, mulaw)
            scanned = self._caller_tail + mulaw  # A tone can straddle two runs.
            for index in find_tone_frames(scanned):
                tone_start = start - len(self._caller_tail) + index
                self.buffer.mute_span(Span(tone_start - MIN_TONE_SAMPLES, tone_start + FRAME_BYTES + MIN_TONE_SAMPLES))
            self._caller_tail = scanned[-MIN_TONE_SAMPLES:]
