"""A synthesis stream that survives one error."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from structlog.typing import FilteringBoundLogger

from offhook.errors import EngineInterruptedError
from offhook.synthesis import AudioChunk, StreamOptions, Synthesizer, TextSegment, Voice, VoiceChange


class RetryingStream:
    """Implements SynthesisStream. After an error, it synthesizes again from the start of the unfinished sentence.

    EngineInterruptedError is not retried here, because the whole call is then resumed, possibly on another node.
    """

    def __init__(
        self, synthesizer: Synthesizer, voice: Voice, options: StreamOptions, log: FilteringBoundLogger
    ) -> None:
        self._synthesizer = synthesizer
        self._voice = voice
        self._options = options
        self._log = log
        self._stream = synthesizer.open_stream(voice, options)
        self._segments: list[TextSegment] = []
        self._is_complete = False
        self._is_flushed = False
        self._is_paused = False

    def write(self, segments: Sequence[TextSegment], *, last: bool) -> None:
        self._segments += segments
        self._is_complete = last
        self._is_flushed &= not any(segment.text.strip() for segment in segments)
        self._stream.write(segments, last=last)

    def flush(self) -> None:
        self._is_flushed = True
        self._stream.flush()

    def change_voice(self, change: VoiceChange) -> None:
        self._voice = replace(self._voice, **change)
        self._segments = [segment.merge_change(change) for segment in self._segments]
        self._stream.change_voice(change)

    def pause(self) -> None:
        self._is_paused = True
        self._stream.pause()

    def resume(self, buffered_s: float) -> None:
        self._is_paused = False
        self._stream.resume(buffered_s)

    def close(self) -> None:
        self._stream.close()

    async def __aiter__(self) -> AsyncIterator[AudioChunk]:
        spoken_chars = 0
        try:
            async for chunk in self._stream:
                spoken_chars = chunk.spoken_chars or spoken_chars
                yield chunk
        except EngineInterruptedError:
            raise
        except Exception as error:
            self._log.warning("retrying a synthesis", cause=str(error))
        else:
            return
        self._reopen_stream(spoken_chars)
        async for chunk in self._stream:
            yield replace(chunk, spoken_chars=chunk.spoken_chars and spoken_chars + chunk.spoken_chars)

    def _reopen_stream(self, skipped_chars: int) -> None:
        voice = self._voice
        remaining: list[TextSegment] = []
        for segment in self._segments:
            if skipped_chars and len(segment.text) <= skipped_chars:
                voice = replace(voice, **(segment.change or {}))
            else:
                remaining.append(replace(segment, text=segment.text[skipped_chars:]))
            skipped_chars = max(0, skipped_chars - len(segment.text))
        self._stream.close()
        self._stream = self._synthesizer.open_stream(voice, self._options)
        if self._is_paused:
            self._stream.pause()
        self._stream.write(remaining, last=self._is_complete)
        if self._is_flushed:
            self._stream.flush()
