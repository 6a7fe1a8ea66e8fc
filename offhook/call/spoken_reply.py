"""A synthesized reply, from its first token to its last mark."""

import math
from dataclasses import replace

from offhook.call.actions import Action, LatencyBreakdown, SaveTurn, StartSynthesis, UpdateSynthesisVoice, WriteText
from offhook.call.config import CallConfig
from offhook.call.events import AudioSynthesized, Say
from offhook.call.reply import Reply
from offhook.call.turn_counter import TurnPosition
from offhook.synthesis import Voice, VoiceChange
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer
from offhook.text.streaming import TextPacer

TOKEN_TIMEOUT_S = 10.0  # Some agents never mark a token as the last.
SAVE_INTERVAL_S = 0.5


class SpokenReply(Reply):
    is_open = True

    def __init__(self, position: TurnPosition, config: CallConfig, voice: Voice, lexicon: Lexicon) -> None:
        super().__init__(position, config)
        self.playout.speed = voice.speed
        self._initial_voice = self._latest_voice = voice
        self._normalizer = TextNormalizer(voice.language, lexicon)
        self._pacer = TextPacer(self._normalizer)
        self._spoken_chars = 0
        self._last_word_end = 0
        self._normalized_at = -math.inf
        self._close_at = math.inf
        self._save_at = math.inf

    @property
    def next_timer_at(self) -> float:
        pacer_at = math.inf if self.started_at is None else self._pacer.next_timer_at
        return min(super().next_timer_at, pacer_at, self._close_at, self._save_at)

    @property
    def is_exhausted(self) -> bool:
        playout = self.playout
        is_synthesized = self._pacer.next_timer_at == math.inf and playout.synthesized_chars >= self._last_word_end
        return self.is_open and is_synthesized and playout.is_drained and not playout.has_unsent_audio

    @property
    def stalled_since(self) -> float:
        if self.is_open or self.playout.is_complete or self.paused_at is not None:
            return math.inf
        return max(self.playout.underrun_at, self._not_before, self._normalized_at)

    def set_latency(self, latency: LatencyBreakdown) -> None:
        self.turn = replace(self.turn, delay_ms=latency)

    def write_token(self, token: Say, now: float) -> None:
        self.apply_options(token.options)
        if token.options.voice:
            self.change_voice(token.options.voice)
        self._save_at = min(self._save_at, now + SAVE_INTERVAL_S if self.turn.text and not token.last else now)
        self.turn = replace(self.turn, text=self.turn.text + token.text)
        self.is_open = not token.last
        if token.last:
            self._close_at = math.inf
        elif token.text.strip():
            self._close_at = now + TOKEN_TIMEOUT_S
        self._pacer.write(token.text, last=token.last)

    def change_voice(self, voice: Voice) -> None:
        """Use `voice` for the text that is written after this call."""
        if change := self._latest_voice.compute_change(voice):
            self._latest_voice = voice
            self._pacer.change_voice(change)

    def override_voice(self, change: VoiceChange) -> list[Action]:
        self._pacer.override_voice(change)
        if self.started_at is not None:
            return [UpdateSynthesisVoice(change)]
        self._initial_voice = replace(self._initial_voice, **change)
        return []

    def append_audio(self, audio: AudioSynthesized) -> None:
        if audio.reply_index != self.index:
            return  # It belongs to a cancelled reply.
        spoken_chars = self._spoken_chars if audio.last else audio.spoken_chars
        self.playout.append_audio(audio.mulaw, spoken_chars, last=audio.last)

    def start(self, now: float, not_before: float) -> list[Action]:
        return [*super().start(now, not_before), StartSynthesis(self.index, self._initial_voice)]

    def release_audio(self, position: TurnPosition, now: float, not_before: float) -> None:
        """Let a speculative reply play, and time its turn as if it had started at `now`."""
        assert position.turn_index == self.index
        super().start(now, not_before)
        self.turn = replace(self.turn, at_ms=position.at_ms)
        self._save_at = now

    def advance_to(self, now: float) -> list[Action]:
        if now >= self._close_at:
            self.write_token(Say(""), now)
        actions = super().advance_to(now)
        if self.started_at is not None and (batch := self._pacer.pop_batch(now)):
            self._count_spoken_chars("".join(segment.text for segment in batch.segments), now)
            actions.append(WriteText(*batch))
        if now >= self._save_at:
            self._save_at = math.inf
            actions.append(SaveTurn(self.index, self.turn))
        return actions

    def get_heard_text(self, now: float) -> str:
        spoken_chars = min(self.playout.estimate_played_chars(now), self._spoken_chars)
        return self.turn.text[: self._normalizer.get_source_offset(spoken_chars)].rstrip()

    def _count_spoken_chars(self, spoken: str, now: float) -> None:
        if spoken.strip():
            self._last_word_end = self._spoken_chars + len(spoken.rstrip())
        self._spoken_chars += len(spoken)
        self._normalized_at = now
