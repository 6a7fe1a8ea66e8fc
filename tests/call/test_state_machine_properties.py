"""Invariants that hold for any events in any order."""

import math

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from offhook.call.actions import (
    CancelSynthesis,
    Interrupt,
    PauseSynthesis,
    Prompt,
    ReplyPlayed,
    ResumeSynthesis,
    SendAudio,
    SpeakingChanged,
    SpeculativePrompt,
    StartSynthesis,
    WriteText,
)
from offhook.call.config import InputType
from offhook.call.events import (
    Announce,
    AudioSynthesized,
    ChangeVoice,
    DtmfReceived,
    EndCall,
    Ended,
    EndReason,
    InterruptReply,
    MarkReturned,
    PlayClip,
    ReplyOptions,
    Say,
    SendDigits,
    SynthesisFailed,
    Transfer,
)
from offhook.synthesis import Voice
from tests.support.call_harness import AUDIO, STOP_DELAY_S, TEXT, CallHarness

INPUTS = st.sampled_from([InputType.ANY, InputType.NONE, InputType.SPEECH, InputType.DTMF])
REPLY_OPTIONS = st.builds(
    ReplyOptions, interruptible=st.none() | INPUTS, preemptible=st.sampled_from([None, None, True]), voice=st.none()
)
CONFIG_FIELDS = {
    "transcribes": st.booleans(),
    "ignores_backchannels": st.booleans(),
    "speculates": st.booleans(),
    "is_outbound": st.booleans(),
    "partial_prompts": st.booleans(),
    "reported_during_speech": INPUTS,
    "stop_after_s": st.sampled_from([0, 0.3, math.inf]),
    "idle_s": st.sampled_from([math.inf, 5]),
    "reply_pause_s": st.sampled_from([0, 1.5]),
}


class RandomCall(RuleBasedStateMachine):
    @initialize(config=st.fixed_dictionaries(CONFIG_FIELDS))
    def start_call(self, config):
        self.call = CallHarness(**config)
        self.config = config
        self.checked_count = 0
        self.operator_interrupt_count = 0
        self.is_sounding = self.is_synthesized = self.is_written = self.is_paused = False

    @rule(event=st.builds(Say, st.sampled_from([TEXT, "It is $4.", " ", ""]), st.booleans(), REPLY_OPTIONS))
    def send_token(self, event):
        self.call.send_event(event)

    @precondition(lambda self: self.call.get_actions(SpeculativePrompt))
    @rule(text=st.sampled_from([TEXT, ""]), last=st.booleans())
    def send_speculative_token(self, text, last):
        speculation_id = self.call.get_actions(SpeculativePrompt)[-1].speculation_id
        self.call.send_event(Say(text, last, speculation_id=speculation_id))

    @rule(event=st.sampled_from([DtmfReceived("1"), MarkReturned("x"), PlayClip(AUDIO[:3000], 3)] * 3 + [EndCall()]))
    def send_input(self, event):
        self.call.send_event(event)

    @rule(
        event=st.sampled_from(
            [
                Announce("Hi."),
                InterruptReply(),
                SendDigits("1w"),
                ChangeVoice(Voice(speed=2), True),
                ChangeVoice(Voice(language="French")),
            ]
            * 2
            + [Transfer("+12025550199")]
        )
    )
    def send_operator_event(self, event):
        self.operator_interrupt_count += event == InterruptReply()
        self.call.send_event(event)

    @rule(seconds=st.sampled_from([0.02, 0.3, 1, 6]))
    def advance_time(self, seconds):
        self.call.advance_time(seconds)

    @rule(words=st.sampled_from(["", "Mm-hm.", "Stop that.", None]))
    def toggle_caller_speech(self, words):
        self.is_sounding = not self.is_sounding
        if self.is_sounding:
            self.call.start_sound(words)
            self.call.advance_time(STOP_DELAY_S + 0.06)
        else:
            self.call.stop_sound()

    @precondition(lambda self: self.call.reply_index is not None and not self.is_synthesized)
    @rule(frames=st.integers(0, 100), last=st.booleans())
    def send_audio(self, frames, last):
        self.is_synthesized = last and self.is_written
        self.call.send_event(AudioSynthesized(self.call.reply_index, AUDIO[: 160 * frames], last=self.is_synthesized))

    @precondition(lambda self: self.call.reply_index is not None and not self.is_synthesized)
    @rule()
    def fail_synthesis(self):
        self.operator_interrupt_count += 1  # It also interrupts a reply without the caller.
        self.call.send_event(SynthesisFailed(self.call.reply_index, "The model raised."))

    @invariant()
    def check_no_audio_while_paused_and_no_text_after_last(self):
        actions = self.call.actions[self.checked_count :]
        self.checked_count = len(self.call.actions)
        for index, action in enumerate(actions):
            if isinstance(action, SendAudio) and self.is_paused:
                assert any(isinstance(later, ResumeSynthesis) for later in actions[index:])
            elif isinstance(action, PauseSynthesis | ResumeSynthesis | CancelSynthesis | ReplyPlayed):
                self.is_paused = isinstance(action, PauseSynthesis)
            if isinstance(action, StartSynthesis):
                self.is_synthesized = self.is_written = False
            elif isinstance(action, WriteText):
                assert not self.is_written
                self.is_written = action.last

    def teardown(self):
        if not hasattr(self, "call"):
            return
        call = self.call
        if self.is_sounding:
            call.stop_sound()
        call.advance_time(3)
        reply = call.state_machine._state.queue.current
        assert not reply or reply.paused_at is None, "a silent caller pauses no reply"
        interrupts = 0
        for action in call.actions:
            interrupts = interrupts + 1 if isinstance(action, Interrupt) else interrupts
            interrupts = (
                0 if isinstance(action, DtmfReceived) or action == SpeakingChanged("caller", False) else interrupts
            )
            assert interrupts <= 2 + self.operator_interrupt_count, (
                "one for the caller's words, and one for a key that follows"
            )
        call.send_event(EndCall())
        for _ in range(100):
            if not call.get_actions(Ended):
                call.advance_time(4)
        assert call.get_actions(Ended), "the call ends after EndCall"
        call.send_event(Ended(EndReason.CALLER_HUNG_UP))
        assert (
            call.state_machine.next_timer_at is None
            and call.send_event(Say(TEXT)) == []
            and len(call.get_actions(Ended)) == 1
        )
        assert sorted(call.turns) == list(range(len(call.turns)))
        for turn in call.turns.values():
            if turn.role == "agent":
                assert turn.text.startswith(turn.heard) and (turn.interrupted or turn.heard == turn.text)
        assert all(prompt.text or not self.config["transcribes"] for prompt in call.get_actions(Prompt))


TestRandomCall = RandomCall.TestCase
TestRandomCall.settings = settings(max_examples=150)
