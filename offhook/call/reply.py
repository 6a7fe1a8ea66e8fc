"""The base class of replies, and the two kinds that need no synthesis: clips and DTMF digits."""

import math
from dataclasses import replace

from offhook.call.actions import (
    Action,
    AgentTurn,
    ClearAudio,
    PauseSynthesis,
    ResumeSynthesis,
    SaveTurn,
    SendDtmf,
    SendMark,
    SpeakingChanged,
)
from offhook.call.config import CallConfig, InputType
from offhook.call.events import PlayClip, ReplyOptions
from offhook.call.playout import PlayoutBuffer
from offhook.call.turn_counter import TurnPosition, convert_to_ms
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.synthesis import VoiceChange

MARK_TIMEOUT_S = 2.0
# Speech that starts this close to a reply's end answers the reply, and does not interrupt it.
STATEMENT_TAIL_S = 0.3
QUESTION_TAIL_S = 0.8  # A long last word.
CLIP_LEAD_S = 2.0
FINAL_LOOPS_S = 30
DIGIT_DURATION_S = 0.5
DIGITS_TIMEOUT_S = 15.0


class Reply:
    """Only the first reply in the call's queue is started."""

    is_open = False
    """Whether more of its text is expected."""

    def __init__(self, position: TurnPosition, config: CallConfig) -> None:
        self.index = position.turn_index
        self.turn = AgentTurn(text="", at_ms=position.at_ms)
        self.playout = PlayoutBuffer(self.index)
        self.interruptible: InputType = config.interruptible
        self.preemptible = config.preemptible
        self.started_at: float | None = None
        self.paused_at: float | None = None
        self.is_audible = False
        self._not_before = 0.0
        self._was_cleared = False

    @property
    def next_timer_at(self) -> float:
        if not self._is_running:
            return math.inf
        if self.playout.has_unsent_audio:
            return self._not_before
        return self.playout.underrun_at + MARK_TIMEOUT_S if self.playout.is_complete else math.inf

    @property
    def is_from_agent(self) -> bool:
        return self.turn.author == "agent"

    @property
    def is_exhausted(self) -> bool:
        """Whether the reply is open, and all of its text so far has played."""
        return False

    @property
    def is_paused_on_last_word(self) -> bool:
        is_question = self.turn.text.rstrip().endswith(("?", "？"))
        tail_s = QUESTION_TAIL_S if is_question else STATEMENT_TAIL_S
        return self.paused_at is not None and self.playout.was_cleared_near_end(tail_s)

    @property
    def stalled_since(self) -> float:
        """The time from which only the engine keeps the reply from playing."""
        return math.inf

    def apply_options(self, options: ReplyOptions) -> None:
        if options.interruptible is not None:
            self.interruptible = options.interruptible
        if options.preemptible is not None:
            self.preemptible = options.preemptible

    def start(self, now: float, not_before: float) -> list[Action]:
        """No audio is sent until `not_before`."""
        self.started_at = now
        self._not_before = max(now, not_before)
        return []

    def advance_to(self, now: float) -> list[Action]:
        """Return the actions that are due at `now`."""
        if self.started_at is None or self.paused_at is not None or now < self._not_before:
            return []
        if not (actions := list[Action](self.playout.send_audio(now))):
            return []
        if self.turn.first_audio_ms is None:
            first_audio_ms = convert_to_ms(now - self.started_at)
            latency = self.turn.delay_ms and replace(self.turn.delay_ms, synthesis=first_audio_ms)
            self.turn = replace(self.turn, first_audio_ms=first_audio_ms, delay_ms=latency)
            actions.append(SaveTurn(self.index, self.turn))
        return actions + self._set_audible(True)

    def confirm_mark(self, name: str, now: float) -> None:
        self.playout.confirm_mark(name, now)

    def override_voice(self, change: VoiceChange) -> list[Action]:
        """Apply `change` to the text that has been written but not yet synthesized."""
        return []

    def is_finished(self, now: float) -> bool:
        playout = self.playout
        has_played = playout.is_drained or now >= playout.underrun_at + MARK_TIMEOUT_S
        return self.paused_at is None and playout.is_fully_sent and has_played

    def pause(self, now: float) -> list[Action]:
        self.paused_at = now
        self._was_cleared = self.is_audible and not self.playout.is_drained
        if not self._was_cleared:
            return [*self._set_audible(False), PauseSynthesis()]
        self.playout.rewind(now)
        return [*self.clear_audio(), PauseSynthesis()]

    def resume(self, now: float) -> list[Action]:
        self.turn = replace(self.turn, false_alarms=self.turn.false_alarms + self._was_cleared)
        self.paused_at = None
        self._not_before = max(now, self._not_before)
        return [*self.advance_to(now), ResumeSynthesis(buffered_s=max(0, self.playout.underrun_at - now))]

    def clear_audio(self) -> list[Action]:
        return [ClearAudio(), *self._set_audible(False)] if self.is_audible else []

    def get_heard_text(self, now: float) -> str:
        return ""

    def get_played_ms(self, now: float) -> int:
        return 1000 * self.playout.get_played_samples(now) // SAMPLE_RATE

    def finalize_turn(self, now: float, *, interrupted: bool) -> list[Action]:
        heard = self.get_heard_text(now) if interrupted else self.turn.text
        self.turn = replace(self.turn, heard=heard, interrupted=interrupted)
        return [*self._set_audible(False), SaveTurn(self.index, self.turn)]

    @property
    def _is_running(self) -> bool:
        return self.started_at is not None and self.paused_at is None

    def _set_audible(self, is_audible: bool) -> list[Action]:
        if is_audible == self.is_audible:
            return []
        self.is_audible = is_audible
        return [SpeakingChanged("agent", is_audible)]


class ClipReply(Reply):
    """A recording. It is sent to the carrier in chunks, because it may loop for hours."""

    def __init__(self, position: TurnPosition, config: CallConfig, clip: PlayClip) -> None:
        super().__init__(position, config)
        self.apply_options(clip.options)
        self.mulaw = clip.mulaw
        self._buffered_samples = 0
        self._total_samples = len(clip.mulaw) * clip.times

    @property
    def next_timer_at(self) -> float:
        return min(super().next_timer_at, self._refill_at)

    def advance_to(self, now: float) -> list[Action]:
        if now >= self._refill_at:
            self._refill_playout()
        return super().advance_to(now)

    def limit_loops(self) -> None:
        """End with the loop that is playing after FINAL_LOOPS_S, so that hold music cannot prevent a hangup."""
        loop_count = math.ceil((self._buffered_samples + FINAL_LOOPS_S * SAMPLE_RATE) / len(self.mulaw))
        self._total_samples = min(self._total_samples, loop_count * len(self.mulaw))

    @property
    def _refill_at(self) -> float:
        if self._is_running and not self.playout.has_unsent_audio and self._buffered_samples < self._total_samples:
            return self.playout.underrun_at - CLIP_LEAD_S / 2
        return math.inf

    def _refill_playout(self) -> None:
        end = min(self._buffered_samples + round(CLIP_LEAD_S * SAMPLE_RATE), self._total_samples)
        while self._buffered_samples < end:
            start = self._buffered_samples % len(self.mulaw)
            chunk = self.mulaw[start : start + end - self._buffered_samples]
            self._buffered_samples += len(chunk)
            spoken_chars = 0 if self._buffered_samples == end else None  # A count makes the playout send a mark.
            self.playout.append_audio(chunk, spoken_chars, last=self._buffered_samples == self._total_samples)


class DigitsReply(Reply):
    """DTMF tones. The carrier generates them, and the far end cannot interrupt them."""

    def __init__(self, position: TurnPosition, config: CallConfig, digits: str) -> None:
        super().__init__(position, config)
        self.turn = replace(self.turn, keypress=True)
        self.interruptible = InputType.NONE
        self.preemptible = False
        self._digits = digits
        self._mark_name = f"{self.index}.digits"
        self._finishes_at = math.inf

    @property
    def next_timer_at(self) -> float:
        return self._finishes_at

    def start(self, now: float, not_before: float) -> list[Action]:
        self._finishes_at = now + DIGIT_DURATION_S * len(self._digits) + DIGITS_TIMEOUT_S
        return [*super().start(now, not_before), SendDtmf(self._digits), SendMark(self._mark_name)]

    def confirm_mark(self, name: str, now: float) -> None:
        if name == self._mark_name:
            self._finishes_at = now

    def is_finished(self, now: float) -> bool:
        return now >= self._finishes_at
