"""A call on a virtual clock, with a fake recognizer and a carrier that plays audio and returns marks as Twilio does."""

import math
from collections import deque

from offhook.call.actions import (
    CancelSynthesis,
    ClearAudio,
    ReplyPlayed,
    SaveTurn,
    SendAudio,
    SendMark,
    SpeakingChanged,
    StartSynthesis,
    WriteText,
)
from offhook.call.config import CallConfig
from offhook.call.events import (
    AudioSynthesized,
    MarkReturned,
    Say,
    SpeechStarted,
    SpeechStopped,
    TimerExpired,
    TranscriptMode,
    TranscriptReceived,
)
from offhook.call.state_machine import CallStateMachine
from offhook.codecs import mulaw
from offhook.codecs.mulaw import FRAME_BYTES, SAMPLE_RATE
from offhook.synthesis import Voice
from offhook.text.lexicon import Lexicon
from tests.support.signals import generate_noise

SENTENCES = ["One two three four. ", "Five six seven ten. ", "The last one of all."]
TEXT = "".join(SENTENCES)
SENTENCE_SAMPLES = 2 * SAMPLE_RATE
AUDIO = mulaw.encode(generate_noise(len(SENTENCES) * SENTENCE_SAMPLES))
FRAME_S = 0.02
STOP_DELAY_S = 0.2
TRANSCRIPTION_S = 0.2
PARTIAL_INTERVAL_S = 1.0


class CallHarness:
    def __init__(self, returns_marks=True, language="English", **config):
        self.now = 0.0
        self.state_machine = CallStateMachine(0.0, CallConfig(**config), Voice(language=language), Lexicon())
        self.actions = []
        self.turns = {}
        self.played_audio = bytearray()
        self.carrier_queue = deque()
        self.reply_index = None
        self.written_text = ""
        self.is_awaiting_audio = False
        self._returns_marks = returns_marks
        self._words = ""
        self._final_transcript_at = math.inf
        self._partial_transcript_at = math.inf

    def send_event(self, event):
        """Return the resulting actions, without those that only report state."""
        actions = self.state_machine.handle_event(event, self.now)
        next_timer_at = self.state_machine.next_timer_at
        assert next_timer_at is None or next_timer_at > self.now, "a timer is overdue"
        self.actions += actions
        for action in actions:
            self._perform_action(action)
        return [action for action in actions if not isinstance(action, SaveTurn | SpeakingChanged | ReplyPlayed)]

    def advance_time(self, seconds):
        for _ in range(round(seconds / FRAME_S)):
            self._return_marks()
            self.played_audio += self.carrier_queue.popleft() if self.carrier_queue else b""
            self.now += FRAME_S
            self._return_marks()
            self._deliver_transcripts()
            if self.state_machine.next_timer_at is not None and self.now >= self.state_machine.next_timer_at:
                self.send_event(TimerExpired())

    def play_reply(self, say=Say(TEXT)):  # noqa: B008
        self.send_event(say)
        self.synthesize_reply()

    def synthesize_reply(self):
        """Deliver all 6 s of AUDIO for the current reply."""
        for index in range(len(SENTENCES)):
            audio = AUDIO[SENTENCE_SAMPLES * index :][:SENTENCE_SAMPLES]
            spoken_chars = len(self.written_text) * (index + 1) // len(SENTENCES)
            self.send_event(AudioSynthesized(self.reply_index, audio, spoken_chars))
        self.send_event(AudioSynthesized(self.reply_index, b"", last=True))

    def start_sound(self, words=""):
        """`words` is the transcript of the whole turn. If it is None, transcription fails."""
        self._words = words
        self._final_transcript_at = math.inf
        self._partial_transcript_at = min(self._partial_transcript_at, self.now + PARTIAL_INTERVAL_S + TRANSCRIPTION_S)
        return self.send_event(SpeechStarted(round(self.now * SAMPLE_RATE), 0))

    def stop_sound(self):
        self._final_transcript_at = self.now + TRANSCRIPTION_S - 1e-6
        self._partial_transcript_at = math.inf
        return self.send_event(SpeechStopped(round((self.now - STOP_DELAY_S) * SAMPLE_RATE), STOP_DELAY_S))

    def make_sound(self, words="", seconds=0.3, then_s=0.5):
        """The silence that follows the sound lasts STOP_DELAY_S plus `then_s`."""
        self.start_sound(words)
        self.advance_time(seconds + STOP_DELAY_S)
        self.stop_sound()
        self.advance_time(then_s)

    def get_actions(self, action_type):
        return [action for action in self.actions if isinstance(action, action_type)]

    def get_agent_texts(self):
        return [turn.text for turn in self.turns.values() if turn.role == "agent"]

    def _perform_action(self, action):
        match action:
            case SendAudio(audio):
                self.carrier_queue += [
                    audio[start : start + FRAME_BYTES] for start in range(0, len(audio), FRAME_BYTES)
                ]
            case SendMark(name):
                self.carrier_queue.append(MarkReturned(name))
            case ClearAudio():
                self.carrier_queue = deque(item for item in self.carrier_queue if isinstance(item, MarkReturned))
            case SaveTurn(index, turn):
                self.turns[index] = turn
            case StartSynthesis(reply_index):
                self.reply_index = reply_index
                self.written_text = ""
            case CancelSynthesis():
                self.is_awaiting_audio = False
            case WriteText(segments, last):
                self.is_awaiting_audio = last
                self.written_text += "".join(segment.text for segment in segments)

    def _return_marks(self):
        while self.carrier_queue and isinstance(self.carrier_queue[0], MarkReturned):
            mark = self.carrier_queue.popleft()
            if self._returns_marks:
                self.send_event(mark)

    def _deliver_transcripts(self):
        if self.now >= self._final_transcript_at:
            self._final_transcript_at = math.inf
            self._send_transcript(is_final=True)
        elif self.now >= self._partial_transcript_at and self.state_machine.transcript_mode is TranscriptMode.PARTIAL:
            self._partial_transcript_at = self.now + PARTIAL_INTERVAL_S + TRANSCRIPTION_S
            self._send_transcript(is_final=False)

    def _send_transcript(self, *, is_final):
        if self.state_machine._state.config.transcribes:
            error = "It is down." if self._words is None else None
            self.send_event(TranscriptReceived(self._words or "", is_final=is_final, error=error))
