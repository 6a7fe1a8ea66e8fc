"""The caller's current turn: one or more spans of speech with short pauses between them, and their transcript."""

import math

from offhook.call.config import CallConfig
from offhook.call.endpointing import DEFAULT_TIMEOUT_S, choose_timeout, scale_fixed_timeout
from offhook.call.events import SpeechStarted, SpeechStopped, TranscriptReceived
from offhook.call.phrases import get_phrase_table, split_tokens

WORDS_WITHOUT_TRANSCRIPT_S = 0.5
# A television never stops talking, so a long turn ends at a shorter pause, and finally without one.
LONG_TURN_S = 30
LONG_TURN_TIMEOUT_S = 0.3
MAX_TURN_S = 90
MAX_BACKCHANNEL_PHRASES = 4
MAX_PICKUP_TOKENS = 8


class CallerTurnTracker:
    def __init__(self, config: CallConfig, started_at: float, question: str, language: str | None) -> None:
        """`question` is what the agent said last. `language` applies to transcripts that report none."""
        self.started_at = self.stopped_at = started_at
        self.transcript = TranscriptReceived("")
        self.transcribed_at = -math.inf
        self.transcription_s = 0.0
        self.is_backchannel = False
        self.is_hello = False
        self.started_over_reply = False
        self.started_at_pickup = False
        """Whether the turn started before the callee could react to an outbound greeting."""
        self.has_interrupted = False
        self.is_background = False
        """Whether the turn has lasted so long without words that it no longer pauses a reply."""
        self.delays_silence_timer = False
        self.allows_speculation = config.speculates
        self._config = config
        self._question = question
        self._language = language
        self._speaking_since: float | None = started_at
        self._voiced_s = 0.0
        self._transcribing_since: float | None = None
        self._timeout_s = config.end_of_turn_s or DEFAULT_TIMEOUT_S

    @property
    def text(self) -> str:
        return self.transcript.text

    @property
    def is_settled(self) -> bool:
        """Whether the caller is silent, and the transcript covers all of their speech."""
        return self._speaking_since is None and self._transcribing_since is None

    @property
    def words_at(self) -> float:
        """When the turn is known to contain words."""
        if self._config.transcribes:
            return self.started_at if self.text else math.inf
        return self.predict_voiced_at(WORDS_WITHOUT_TRANSCRIPT_S)

    def predict_voiced_at(self, duration_s: float) -> float:
        """Return when the turn's speech will total `duration_s`, if the current span continues."""
        if duration_s <= self._voiced_s:
            return self.started_at
        return math.inf if self._speaking_since is None else self._speaking_since + duration_s - self._voiced_s

    def get_end_time(self, *, is_ignored: bool = False) -> float:
        """If `is_ignored`, a paused reply is waiting to resume, so an incomplete phrase gets no extra time."""
        if not self.is_settled:
            return self.started_at + MAX_TURN_S
        timeout_s = self._timeout_s
        if self.stopped_at - self.started_at > LONG_TURN_S:
            timeout_s = min(timeout_s, LONG_TURN_TIMEOUT_S)
        elif is_ignored:
            timeout_s = min(timeout_s, self._config.end_of_turn_s or DEFAULT_TIMEOUT_S)
        return self.stopped_at + timeout_s

    def handle_speech_started(self, event: SpeechStarted, now: float) -> None:
        self._speaking_since = now - event.ago_s

    def handle_speech_stopped(self, event: SpeechStopped, now: float) -> None:
        if self._speaking_since is not None and self._config.transcribes:
            self._transcribing_since = now
        self.stop_speech(now - event.ago_s)

    def stop_speech(self, stopped_at: float) -> None:
        if self._speaking_since is not None:
            self.stopped_at = stopped_at
            self._voiced_s += stopped_at - self._speaking_since
            self._speaking_since = None

    def handle_transcript(self, transcript: TranscriptReceived, now: float) -> None:
        self.transcript = transcript
        self.transcribed_at = now
        if transcript.is_final and self._transcribing_since is not None:
            self.transcription_s = now - self._transcribing_since
            self._transcribing_since = None
        phrases = get_phrase_table(transcript.language or self._language)
        tokens = split_tokens(self.text)
        self.is_backchannel = phrases.backchannels.matches_all(tokens, MAX_BACKCHANNEL_PHRASES)
        self.is_hello = len(tokens) <= MAX_PICKUP_TOKENS and (
            phrases.hellos.matches_start(tokens) or (phrases.yes_no.matches_all(tokens) and self.text.endswith("?"))
        )
        if self._config.end_of_turn_s is None:
            self._timeout_s = choose_timeout(self.text, self._question, phrases)
        else:
            self._timeout_s = scale_fixed_timeout(self._config.end_of_turn_s, self.text, phrases)
