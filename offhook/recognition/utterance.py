"""Transcribes one turn of the caller's speech incrementally, so that its text is ready soon after its last pause."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from itertools import accumulate
from typing import NamedTuple

from structlog.typing import FilteringBoundLogger

from offhook.call.events import TranscriptReceived
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.recognition.number_breaks import remove_number_breaks
from offhook.recognition.transcript import Transcript
from offhook.recognition.vad_stream import MAX_RECORDING_SAMPLES, PADDING_AFTER, PADDING_BEFORE, VadStream

# Less speech than this is transcribed again with what follows it, because a short fragment needs the context.
COMMIT_AFTER_S = 4.0
PARTIAL_INTERVAL_SAMPLES = SAMPLE_RATE
TRANSCRIPTION_TIMEOUT_S = 6
RETRY_DELAY_S = 0.1
# An upper bound on the speaking rate. A longer transcript was hallucinated from a noise.
MAX_LETTERS_PER_S = 32
EXTRA_LETTERS = 4
LETTERS_PER_SYLLABLE = 2.5
MAX_UNCHECKED_WORDS = 2  # The VAD can miss most of a short, quiet answer.
_UNSPACED_CHARS = r"\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_SYLLABLE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_ENDS_UNSPACED = re.compile(rf"[{_UNSPACED_CHARS}]\Z")

type TranscribeFunction = Callable[[bytes], Awaitable[Transcript]]


class _Span(NamedTuple):
    """The speech between two pauses."""

    mulaw: bytes
    voiced_s: float
    """The duration without padding."""


class UtteranceRecognizer:
    """Joins the spans without the silence between them, which costs time and makes Whisper drop the words after it."""

    def __init__(
        self,
        stream: VadStream,
        transcribe: TranscribeFunction,
        on_transcript: Callable[[TranscriptReceived], None],
        log: FilteringBoundLogger,
    ) -> None:
        self._stream = stream
        self._transcribe = transcribe
        self._on_transcript = on_transcript
        self._log = log
        self._spans: list[_Span] = []  # Closed, and not yet committed.
        self._open_span_start: int | None = None
        self._read_offset = 0  # Earlier audio is in a span already.
        self._next_partial_offset: int | None = None
        self._committed_text = ""
        self._tentative_text = ""
        self._language: str | None = None
        self._committed_error: str | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_committing = False
        self._has_new_span = False

    def open_span(self, offset: int) -> None:
        self._open_span_start = offset
        if self._next_partial_offset is None:
            self._next_partial_offset = offset + PARTIAL_INTERVAL_SAMPLES

    def close_span(self, offset: int) -> None:
        self._spans.append(self._read_open_span(offset))
        self._open_span_start = None
        self._read_offset = min(offset + PADDING_AFTER, self._stream.sample_count)
        self._has_new_span = True
        if not self._is_committing:  # Any request in progress would be repeated with the new span.
            self.cancel()
            self._task = asyncio.create_task(self._transcribe_closed_spans())

    def poll_partial(self) -> None:
        """Transcribe the speech in progress, if PARTIAL_INTERVAL_SAMPLES have arrived since the last transcript."""
        if self._open_span_start is None or self._next_partial_offset is None or (self._task and not self._task.done()):
            return
        if self._stream.sample_count >= self._next_partial_offset:
            spans = [*self._spans, self._read_open_span(self._stream.sample_count)]
            self._task = asyncio.create_task(self._transcribe_partial(spans))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _read_open_span(self, end: int) -> _Span:
        assert self._open_span_start is not None
        start = max(self._open_span_start, self._read_offset + PADDING_BEFORE)
        return _Span(self._stream.read_recording(start, end), (end - self._open_span_start) / SAMPLE_RATE)

    async def _transcribe_partial(self, spans: list[_Span]) -> None:
        self._emit_transcript(await self._update_text(spans), is_final=False)

    async def _transcribe_closed_spans(self) -> None:
        while self._has_new_span:
            spans = _take_spans(self._spans)
            self._has_new_span = len(spans) < len(self._spans)
            self._is_committing = self._has_new_span or sum(span.voiced_s for span in spans) >= COMMIT_AFTER_S
            error = await self._update_text(spans)
            if self._is_committing:
                del self._spans[: len(spans)]
                self._committed_text = _join_texts(self._committed_text, self._tentative_text)
                self._committed_error = self._committed_error or error
                self._tentative_text = ""
                self._is_committing = False
            self._emit_transcript(error, is_final=self._open_span_start is None and not self._has_new_span)

    async def _update_text(self, spans: list[_Span]) -> str | None:
        """Return the error message if transcription fails."""
        try:
            transcript = await self._request_transcript(b"".join(span.mulaw for span in spans))
        except Exception as error:
            cause = str(error) or f"No transcript came within {TRANSCRIPTION_TIMEOUT_S} s."
            self._log.warning("transcription failed", cause=cause)
            return cause
        # Earlier words outlast an empty result: if they have interrupted a reply, they must lead to a prompt.
        if transcript.text and is_plausible_length(transcript.text, sum(span.voiced_s for span in spans)):
            self._tentative_text = transcript.text
            self._language = transcript.language
        return None

    async def _request_transcript(self, mulaw: bytes) -> Transcript:
        async with asyncio.timeout(TRANSCRIPTION_TIMEOUT_S):
            try:
                return await self._transcribe(mulaw)
            except Exception as error:
                self._log.info("retrying a transcription", cause=str(error))
            await asyncio.sleep(RETRY_DELAY_S)
            return await self._transcribe(mulaw)

    def _emit_transcript(self, error: str | None, *, is_final: bool) -> None:
        self._next_partial_offset = self._stream.sample_count + PARTIAL_INTERVAL_SAMPLES
        text = remove_number_breaks(_join_texts(self._committed_text, self._tentative_text), self._language)
        self._on_transcript(TranscriptReceived(text, self._language, is_final, error or self._committed_error))


def is_plausible_length(text: str, voiced_s: float) -> bool:
    """Return whether a person could say `text` in `voiced_s` seconds."""
    syllable_count = len(_SYLLABLE.findall(text))
    if len(text.split()) + syllable_count // 3 <= MAX_UNCHECKED_WORDS:
        return True
    letter_count = sum(map(str.isalnum, text)) + (LETTERS_PER_SYLLABLE - 1) * syllable_count
    return letter_count <= EXTRA_LETTERS + MAX_LETTERS_PER_S * voiced_s


def _take_spans(spans: list[_Span]) -> list[_Span]:
    """Return the longest prefix of `spans` that fits in one request."""
    totals = accumulate(len(span.mulaw) for span in spans)
    return spans[: max(1, sum(total <= MAX_RECORDING_SAMPLES for total in totals))]


def _join_texts(first: str, second: str) -> str:
    return first + second if _ENDS_UNSPACED.search(first) else f"{first} {second}".strip()
