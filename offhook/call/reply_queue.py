"""The agent's side of a call: its replies, in playback order."""

import math
from collections import deque
from dataclasses import replace

from offhook.call.actions import Action, Author, CancelSynthesis, LatencyBreakdown, ReplyPlayed, SaveTurn
from offhook.call.config import CallConfig
from offhook.call.events import AudioSynthesized, ChangeVoice, PlayClip, Say, SendDigits
from offhook.call.late_tokens import LateTokenFilter
from offhook.call.reply import ClipReply, DigitsReply, Reply
from offhook.call.spoken_reply import SpokenReply
from offhook.call.turn_counter import TurnCounter, TurnPosition, convert_to_ms
from offhook.codecs.mulaw import SAMPLE_RATE
from offhook.synthesis import Voice
from offhook.text.lexicon import Lexicon

# Limits on the queued replies.
MAX_REPLIES = 200
MAX_CHARS = 50_000
MAX_CLIP_MINUTES = 30
MAX_CALL_CHARS = 2_000_000  # More than a day of speech. The record also stores text that was never played.


class ReplyQueue:
    def __init__(self, config: CallConfig, voice: Voice, lexicon: Lexicon, turns: TurnCounter) -> None:
        self.voice = voice
        self.replies: deque[Reply] = deque()
        self.late_tokens = LateTokenFilter()
        self._config = config
        self._lexicon = lexicon
        self._turns = turns
        self._not_before = 0.0
        self._unanswered_prompt: tuple[float, LatencyBreakdown] | None = None
        self._finished_chars = 0
        self._last_heard_text = ""

    @property
    def current(self) -> Reply | None:
        return self.replies[0] if self.replies else None

    @property
    def open_reply(self) -> SpokenReply | None:
        last = self.replies[-1] if self.replies else None
        return last if isinstance(last, SpokenReply) and last.is_open else None

    @property
    def clips(self) -> list[ClipReply]:
        return [reply for reply in self.replies if isinstance(reply, ClipReply)]

    @property
    def latest_agent_text(self) -> str:
        """The agent's text that a caller who speaks now is responding to."""
        reply = self.current
        return reply.turn.text if reply and reply.is_from_agent and reply.is_audible else self._last_heard_text

    @property
    def next_timer_at(self) -> float:
        return min((reply.next_timer_at for reply in self._get_active_replies()), default=math.inf)

    def find_exceeded_limit(self, extra_replies: int = 0, extra_chars: int = 0) -> str | None:
        """Describe the limit that the queue exceeds, or would exceed with `extra_replies` and `extra_chars`."""
        char_count = extra_chars + sum(len(reply.turn.text) for reply in self.replies)
        if len(self.replies) + extra_replies > MAX_REPLIES or char_count > MAX_CHARS:
            return f"over {MAX_REPLIES} replies or {MAX_CHARS:,} characters waiting to be spoken"
        if sum(len(clip.mulaw) for clip in self.clips) > 60 * MAX_CLIP_MINUTES * SAMPLE_RATE:
            return f"over {MAX_CLIP_MINUTES} minutes of recordings waiting to be played"
        if self._finished_chars + char_count > MAX_CALL_CHARS:
            return f"over {MAX_CALL_CHARS:,} characters to say in one call"
        return None

    def record_prompt(self, speech_stopped_at: float, transcription_s: float, now: float) -> None:
        """Start the reply pause, and the latency measurement of the next reply."""
        waited_s = now - speech_stopped_at
        transcription_ms = convert_to_ms(min(transcription_s, waited_s))
        self._unanswered_prompt = now, LatencyBreakdown(convert_to_ms(waited_s) - transcription_ms, transcription_ms)
        self._not_before = speech_stopped_at + self._config.reply_pause_s
        self.late_tokens.reset()

    def change_voice(self, event: ChangeVoice) -> list[Action]:
        change = self.voice.compute_change(event.voice)
        self.voice = event.voice
        if reply := self.open_reply:
            reply.change_voice(self.voice)
        if not event.applies_to_queued_text:
            return []
        return [action for queued in self.replies for action in queued.override_voice(change)]

    def create_spoken_reply(self, position: TurnPosition, voice: Voice | None = None) -> SpokenReply:
        return SpokenReply(position, self._config, voice or self.voice, self._lexicon)

    def add_token(self, token: Say, now: float) -> list[Action]:
        actions: list[Action] = []
        if not (reply := self.open_reply):
            if not token.text.strip():
                return []
            reply = self.create_spoken_reply(self._turns.allocate_turn(now), token.options.voice)
            actions = self._append_answer(reply, now)
        reply.write_token(token, now)
        return actions

    def add_speculative_reply(self, reply: SpokenReply, now: float) -> None:
        assert not self.replies
        reply.release_audio(self._turns.allocate_turn(now), now, self._not_before)
        self._append_answer(reply, now)

    def add_announcement(self, say: Say, now: float, author: Author = "gateway") -> list[Action]:
        """Queue the gateway's or an operator's text behind what the agent has written so far."""
        actions = self._close_open_reply(now)
        if say.text.strip():
            reply = self.create_spoken_reply(self._turns.allocate_turn(now))
            reply.turn = replace(reply.turn, author=author)
            reply.write_token(say, now)
            actions += self._append_reply(reply, now)
        return actions

    def add_sound(self, sound: PlayClip | SendDigits, now: float) -> list[Action]:
        actions = self._close_open_reply(now)
        position = self._turns.allocate_turn(now)
        reply = (
            ClipReply(position, self._config, sound)
            if isinstance(sound, PlayClip)
            else DigitsReply(position, self._config, sound.digits)
        )
        return [*actions, *self._append_reply(reply, now), SaveTurn(reply.index, reply.turn)]

    def append_audio(self, audio: AudioSynthesized) -> None:
        if isinstance(reply := self.current, SpokenReply):
            reply.append_audio(audio)

    def start_current(self, now: float) -> list[Action]:
        return self.replies[0].start(now, self._not_before)

    def advance_to(self, now: float) -> list[Action]:
        return [action for reply in self._get_active_replies() for action in reply.advance_to(now)]

    def complete_current(self, now: float) -> list[Action]:
        reply = self.replies.popleft()
        actions = self._finalize_reply(reply, now, interrupted=False)
        return [*actions, ReplyPlayed(reply.turn.text, reply.is_from_agent), CancelSynthesis()]

    def cancel_all(self, now: float) -> list[Action]:
        if not self.replies:
            return []
        if self.open_reply:
            self.late_tokens.discard_open_reply(now)
        actions: list[Action] = []
        while self.replies:
            reply = self.replies.popleft()
            actions += [*reply.clear_audio(), *self._finalize_reply(reply, now, interrupted=True)]
        return [*actions, CancelSynthesis()]

    def _finalize_reply(self, reply: Reply, now: float, *, interrupted: bool) -> list[Action]:
        actions = reply.finalize_turn(now, interrupted=interrupted)
        self._finished_chars += len(reply.turn.text)
        if reply.is_from_agent and reply.turn.heard:
            self._last_heard_text = reply.turn.heard
        return actions

    def _append_answer(self, reply: SpokenReply, now: float) -> list[Action]:
        if self._unanswered_prompt:
            prompted_at, latency = self._unanswered_prompt
            self._unanswered_prompt = None
            reply.set_latency(replace(latency, agent=convert_to_ms(now - prompted_at)))
        return self._append_reply(reply, now)

    def _append_reply(self, reply: Reply, now: float) -> list[Action]:
        actions = self.cancel_all(now) if all(queued.preemptible for queued in self.replies) else []
        self.replies.append(reply)
        return actions

    def _close_open_reply(self, now: float) -> list[Action]:
        if not (reply := self.open_reply):
            return []
        reply.write_token(Say(""), now)
        return reply.advance_to(now)

    def _get_active_replies(self) -> list[Reply]:
        """Only the first reply is playing, and only the last is being written."""
        return [self.replies[0], self.replies[-1]] if len(self.replies) > 1 else list(self.replies)
