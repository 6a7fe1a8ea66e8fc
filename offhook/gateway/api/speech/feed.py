"""Drives an utterance's TextPacer from the event loop, and writes its batches to the engine."""

import asyncio
import math
from time import monotonic

from offhook.gateway.tasks import wait_for_event
from offhook.synthesis import SynthesisStream, VoiceChange
from offhook.text.normalizer import TextNormalizer
from offhook.text.streaming import TextPacer

FIRST_AUDIO_TIMEOUT_S = 0.05


class TextFeed:
    """Callers never block, so a cancel does not wait behind a long text."""

    def __init__(self, stream: SynthesisStream, normalizer: TextNormalizer, has_sent_audio: asyncio.Event) -> None:
        self.is_complete = False
        self.written_at = monotonic()
        self._stream = stream
        self._pacer = TextPacer(normalizer)
        self._has_sent_audio = has_sent_audio
        self._has_input = asyncio.Event()
        self._is_closed = False

    def write(self, text: str, *, last: bool) -> None:
        self.is_complete = last
        self.written_at = monotonic()
        if not self._is_closed:
            self._pacer.write(text, last=last)
            self._has_input.set()

    def change_voice(self, change: VoiceChange) -> None:
        if not self._is_closed:
            self._pacer.change_voice(change)
            self._has_input.set()

    def flush(self) -> None:
        if not self._is_closed:
            self._pacer.flush()
            self._has_input.set()

    def close(self) -> None:
        """Drop later input, because a client may keep writing for a while after its utterance has failed."""
        self._is_closed = True

    async def run(self) -> None:
        is_first_batch = True
        while True:
            if not (batch := self._pacer.pop_batch(monotonic())):
                await self._wait_for_pacer()
                continue
            self._stream.write(batch.segments, last=batch.last)
            if batch.last:
                return
            if batch.flush:
                self._stream.flush()
            if is_first_batch and self._pacer.has_backlog:
                # Normalizing the rest of a long text would take the GIL from the engine, and delay the first audio.
                await wait_for_event(self._has_sent_audio, FIRST_AUDIO_TIMEOUT_S)
            is_first_batch = False
            await asyncio.sleep(0)

    async def _wait_for_pacer(self) -> None:
        self._has_input.clear()
        if (timer_at := self._pacer.next_timer_at) == math.inf:
            await self._has_input.wait()
        else:
            await wait_for_event(self._has_input, timer_at - monotonic())
