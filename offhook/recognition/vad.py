"""Silero's voice activity detector, batched over the next window of every call."""

import asyncio
from contextvars import Context

import numpy as np

from offhook.codecs import mulaw
from offhook.recognition.vad_model import STATE_SIZE, SileroModel
from offhook.recognition.vad_stream import ActivityCallback, VadStream

# After an idle period the CPU's caches are cold, and one run of the model costs as much as twenty more windows in it.
MAX_DEFERRAL_S = 0.04
FULL_BATCH_SIZE = 32  # A larger batch saves little, and blocks the event loop for a millisecond.


class VoiceDetector:
    def __init__(self) -> None:
        self._model = SileroModel()
        self._streams: set[VadStream] = set()
        self._ready_streams: set[VadStream] = set()
        self._is_batch_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._context = Context()  # A batch is shared, so it must not inherit one call's logging context.
        self._run_model([VadStream(lambda _: None)])  # The first run is slow.

    def open(self, on_activity: ActivityCallback) -> VadStream:
        self._streams.add(stream := VadStream(on_activity))
        return stream

    def close(self, stream: VadStream) -> None:
        self._streams.discard(stream)
        self._ready_streams.discard(stream)

    def push_audio(self, stream: VadStream, audio: bytes) -> None:
        stream.append_audio(audio)
        self._schedule_stream(stream)

    def _schedule_stream(self, stream: VadStream) -> None:
        """Defer a window to share a batch, unless it could confirm a change or the batch cannot grow."""
        if not (stream.has_window and stream in self._streams):
            return
        self._ready_streams.add(stream)
        if self._is_batch_due:
            return
        if stream.is_due or len(self._ready_streams) >= min(FULL_BATCH_SIZE, len(self._streams)):
            self._is_batch_due = True
            asyncio.get_running_loop().call_soon(self._run_batch, context=self._context)
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(MAX_DEFERRAL_S, self._run_batch, context=self._context)

    def _run_batch(self) -> None:
        """Process one window per stream. A stream with a backlog joins the next batch, so it delays no other."""
        streams = list(self._ready_streams)
        self._ready_streams.clear()
        self._is_batch_due = False
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if not streams:
            return
        for stream, probability in zip(streams, self._run_model(streams), strict=True):
            stream.consume_window(probability)
            self._schedule_stream(stream)

    def _run_model(self, streams: list[VadStream]) -> list[float]:
        windows = mulaw.decode(b"".join([stream.peek_window() for stream in streams]))
        states = np.frombuffer(b"".join([stream.silero_state for stream in streams]), np.float32)
        probabilities, states = self._model.run_batch(windows.reshape(len(streams), -1), states.reshape(-1, STATE_SIZE))
        for stream, state in zip(streams, states, strict=True):
            stream.silero_state = state.tobytes()
        return probabilities
