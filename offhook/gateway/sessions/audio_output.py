"""Synthesizes a call's replies one at a time, and encodes them as telephone audio."""

import asyncio
from collections.abc import Callable

from structlog.typing import FilteringBoundLogger

from offhook.call.actions import (
    CancelSynthesis,
    PauseSynthesis,
    ResumeSynthesis,
    StartSynthesis,
    ToEngine,
    UpdateSynthesisVoice,
    WriteText,
)
from offhook.call.events import AudioSynthesized, Ended, EndReason, SynthesisFailed
from offhook.codecs.phone import PhoneConverter
from offhook.errors import EngineInterruptedError, OffhookError
from offhook.gateway.metrics import AudioMeter
from offhook.gateway.sessions.retrying_stream import RetryingStream
from offhook.synthesis import StreamOptions, SynthesisStream, Synthesizer, Voice

GREETING_INDEX = 0  # The turn index of the greeting, if the agent speaks first.


class AudioOutput:
    def __init__(
        self,
        synthesizer: Synthesizer,
        on_event: Callable[[AudioSynthesized | SynthesisFailed | Ended], None],
        log: FilteringBoundLogger,
        meter: AudioMeter,
    ) -> None:
        self._synthesizer = synthesizer
        self._on_event = on_event
        self._log = log
        self._meter = meter
        self._task: asyncio.Task[None] | None = None
        self._stream: SynthesisStream | None = None

    def perform_action(self, action: ToEngine) -> None:
        match action:
            case StartSynthesis(reply_index, voice):
                self._start_synthesis(reply_index, voice)
            case WriteText(segments, last, flush) if self._stream:
                self._stream.write(segments, last=last)
                if flush:
                    self._stream.flush()
            case UpdateSynthesisVoice(change) if self._stream:
                self._stream.change_voice(change)
            case PauseSynthesis() if self._stream:
                self._stream.pause()
            case ResumeSynthesis(buffered_s) if self._stream:
                self._stream.resume(buffered_s)
            case CancelSynthesis():
                self.stop()

    def stop(self) -> None:
        if self._task and self._stream:
            self._task.cancel()
            self._stream.close()
        self._task = self._stream = None

    def _start_synthesis(self, reply_index: int, voice: Voice) -> None:
        self.stop()
        options = StreamOptions(is_cacheable=reply_index == GREETING_INDEX, encodes_mulaw=True)
        try:
            self._stream = RetryingStream(self._synthesizer, voice, options, self._log)
        except OffhookError as error:
            self._report_failure(reply_index, error)
        else:
            self._task = asyncio.create_task(self._forward_audio(reply_index, self._stream))

    async def _forward_audio(self, reply_index: int, stream: SynthesisStream) -> None:
        converter = PhoneConverter(self._synthesizer.sample_rate)
        try:
            async for audio in stream:
                self._on_event(AudioSynthesized(reply_index, converter.push(audio), audio.spoken_chars))
                self._meter.observe_audio(audio)
                if audio.wait_s is not None:
                    await asyncio.sleep(0)  # Send the first chunk before encoding any that are queued behind it.
        except Exception as error:
            self._report_failure(reply_index, error)
        else:
            self._on_event(AudioSynthesized(reply_index, converter.flush(), last=True))

    def _report_failure(self, reply_index: int, error: Exception) -> None:
        self._log.error("synthesis failed", cause=str(error))
        if isinstance(error, EngineInterruptedError):
            self._on_event(Ended(EndReason.ENGINE_INTERRUPTED, str(error)))
        else:
            self._on_event(SynthesisFailed(reply_index, str(error)))
