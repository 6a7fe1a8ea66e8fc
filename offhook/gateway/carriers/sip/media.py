"""Converts one call's audio between the gateway's mu-law and baresip's 16-bit PCM buffers."""

import audioop
from collections import deque
from contextlib import suppress

from baresip import AudioNotActive, AudioRestarted
from baresip.audio import CallAudio

from offhook.call.actions import SendDtmf, SendMark
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE, SILENCE
from offhook.gateway.carriers.sip.native import get_buffer_epoch

SAMPLE_WIDTH = 2
MAX_LEAD_SAMPLES = SAMPLE_RATE  # baresip buffers and paces up to 1 s, so a busy event loop causes no gap.
MIN_REFILL_SAMPLES = MAX_LEAD_SAMPLES // 4
MAX_READ_SAMPLES = 2 * SAMPLE_RATE
JITTER_S = 0.1
FRAME_S = FRAME_BYTES / SAMPLE_RATE


class OutboundAudio:
    """A queue of audio with cues (marks and digits) at offsets in it. Offsets count samples."""

    def __init__(self, audio: CallAudio) -> None:
        self._audio = audio
        self._unplayed = bytearray()
        self._played_samples = 0
        self._submitted_samples = 0  # How much of `_unplayed` has been written to baresip.
        self._must_flush = self._is_flushing = False
        self._epoch: int | None = None
        self._cues: deque[tuple[int, SendMark | SendDtmf]] = deque()

    def enqueue_audio(self, mulaw: bytes) -> None:
        self._unplayed += mulaw

    def enqueue_cue(self, cue: SendMark | SendDtmf) -> None:
        self._cues.append((self._played_samples + len(self._unplayed), cue))

    def clear_audio(self) -> None:
        """Discard the audio, which makes every cue due."""
        self._played_samples += len(self._unplayed)
        self._unplayed.clear()
        self._schedule_flush()

    def reset_queue(self) -> None:
        self.clear_audio()
        self._cues.clear()

    def pop_due_cue(self) -> SendMark | SendDtmf | None:
        return self._cues.popleft()[1] if self._cues and self._cues[0][0] <= self._played_samples else None

    @property
    def is_open(self) -> bool:
        """Whether the peer accepts audio. baresip's hold event misses an initial hold, and one signaled by address."""
        with suppress(AudioNotActive):
            return self._audio.info().tx_ready
        return False

    def advance_playout(self) -> None:
        if self._unplayed or self._must_flush:
            with suppress(AudioNotActive, AudioRestarted):
                self._submit_audio()

    def _schedule_flush(self) -> None:
        """Schedule a flush of baresip's buffer. Audio that is still unplayed will be written to it again."""
        self._must_flush |= self._submitted_samples > 0
        self._submitted_samples = 0

    def _submit_audio(self) -> None:
        buffered = self._audio.info().tx_buffered // SAMPLE_WIDTH
        if self._epoch != (epoch := get_buffer_epoch(self._audio)):
            self._epoch = epoch
            self._schedule_flush()
        if self._must_flush:
            # The flush happens on baresip's next tick and would discard new audio too. One sentinel sample shows when
            # it is done.
            self._audio.flush_tx()
            self._audio.write(bytes(SAMPLE_WIDTH))
            self._must_flush = False
            self._is_flushing = True
            return
        self._is_flushing &= buffered > 0
        if self._is_flushing:
            return
        played = self._submitted_samples - buffered
        del self._unplayed[:played]
        self._played_samples = self._played_samples + played
        self._submitted_samples = buffered
        end = min(
            [
                MAX_LEAD_SAMPLES,
                *(offset - self._played_samples for offset, cue in self._cues if isinstance(cue, SendDtmf)),
            ]
        )
        if self._submitted_samples < min(end, MAX_LEAD_SAMPLES - MIN_REFILL_SAMPLES):
            self._submitted_samples += (
                self._audio.write(audioop.ulaw2lin(self._unplayed[self._submitted_samples : end], SAMPLE_WIDTH))
                // SAMPLE_WIDTH
            )


class InboundAudio:
    """Received audio as whole frames. A peer may send nothing during a pause, so the VAD is given silence instead."""

    def __init__(self, audio: CallAudio) -> None:
        self._audio = audio
        self._mulaw = b""
        self.last_received_at = self._filled_until = 0.0

    def start(self, now: float) -> None:
        """Discard audio from before the answer, which is a ringback tone or an announcement."""
        self._read_pcm()
        self.last_received_at = self._filled_until = now

    def read_frames(self, now: float) -> list[bytes]:
        if pcm := self._read_pcm():
            self._mulaw += audioop.lin2ulaw(pcm, SAMPLE_WIDTH)
            self.last_received_at = self._filled_until = now
        if now - self.last_received_at > JITTER_S:
            missing_frames = int((now - self._filled_until) / FRAME_S)
            self._mulaw += SILENCE * FRAME_BYTES * missing_frames
            self._filled_until += missing_frames * FRAME_S
        frame_aligned_bytes = len(self._mulaw) - len(self._mulaw) % FRAME_BYTES
        mulaw = self._mulaw[:frame_aligned_bytes]
        self._mulaw = self._mulaw[frame_aligned_bytes:]
        return [mulaw[start : start + FRAME_BYTES] for start in range(0, frame_aligned_bytes, FRAME_BYTES)]

    def _read_pcm(self) -> bytes:
        with suppress(AudioNotActive, AudioRestarted):
            return self._audio.read(MAX_READ_SAMPLES * SAMPLE_WIDTH)
        return b""
