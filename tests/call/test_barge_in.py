"""Barge-in and turns."""

import pytest

from offhook.call.actions import (
    CancelSynthesis,
    ClearAudio,
    Interrupt,
    LatencyBreakdown,
    PauseSynthesis,
    Prompt,
    ReplyPlayed,
    ResumeSynthesis,
    SendAudio,
    SendMark,
)
from offhook.call.config import InputType
from offhook.call.events import (
    AudioSynthesized,
    DtmfReceived,
    Ended,
    EndReason,
    MarkReturned,
    ReplyOptions,
    Say,
    TranscriptMode,
)
from offhook.call.playback import MAX_PAUSE_S
from offhook.codecs import mulaw
from tests.support.call_harness import AUDIO, TEXT, CallHarness


def start_reply(**config):
    call = CallHarness(**config)
    call.play_reply()
    return call


@pytest.fixture
def call():
    return start_reply()


def test_reply_is_played_when_last_mark_returns(call):
    call.advance_time(5.9)
    assert call.turns[0].heard == ""
    call.advance_time(0.2)
    assert (
        call.played_audio == AUDIO
        and len(call.get_actions(SendMark)) == 3
        and call.get_actions(ReplyPlayed) == [ReplyPlayed(TEXT)]
    )
    assert (call.turns[0].heard, call.turns[0].interrupted, call.turns[0].first_audio_ms) == (TEXT, False, 0)
    assert call.start_sound() == []


def test_barge_in_pauses_first_and_interrupts_on_words(call):
    call.advance_time(3)
    assert call.start_sound("Wait.") == [ClearAudio(), PauseSynthesis()]
    call.advance_time(0.5)  # All pending marks return now, although their audio was not played.
    call.stop_sound()
    call.advance_time(0.2)
    assert call.get_actions(Interrupt | Prompt) == [Interrupt("One two three four. Five six", 3000)]
    call.advance_time(0.22)
    assert (
        call.get_actions(Prompt) == [Prompt("Wait.")]
        and call.turns[0].interrupted
        and call.get_actions(CancelSynthesis)
    )
    assert (call.turns[1].role, call.turns[1].text, call.turns[1].at_ms) == ("caller", "Wait.", 3000)


def test_long_speech_interrupts_before_first_pause(call):
    call.start_sound("I wanted to")
    call.advance_time(1.3)
    assert call.get_actions(Interrupt) and not call.get_actions(Prompt)


@pytest.mark.parametrize(("seconds", "interrupts"), [(0.2, False), (0.6, True)])
def test_half_second_counts_as_words_without_transcripts(seconds, interrupts):
    call = start_reply(transcribes=False)
    call.make_sound(seconds=seconds)
    assert (bool(call.get_actions(Interrupt)), call.get_actions(Prompt)) == (interrupts, [Prompt("")] * interrupts)


def test_heard_text_is_unnormalized():
    call = CallHarness()
    call.play_reply(Say("**It is** $4.75 today. Thanks."))
    assert call.written_text == "It is four dollars and seventy-five cents today. Thanks."
    call.advance_time(4.7)
    call.send_event(DtmfReceived("1"))
    assert call.get_actions(Interrupt)[0].heard == "**It is** $4.75"


def test_cancelled_audio_and_marks_do_not_affect_next_reply():
    call = CallHarness()
    call.send_event(Say(TEXT))
    [_, mark] = call.send_event(AudioSynthesized(0, AUDIO[:16000], 20))
    call.send_event(DtmfReceived("1"))
    call.send_event(Say("Next."))
    assert call.send_event(AudioSynthesized(0, AUDIO, last=True)) == []
    call.send_event(AudioSynthesized(2, AUDIO[:16000], last=True))
    call.send_event(MarkReturned(mark.name))
    assert call.turns[2].heard == ""


def test_reply_can_be_interrupted_before_first_audio():
    call = CallHarness()
    call.send_event(Say(TEXT))
    call.start_sound("Hello?")
    call.advance_time(0.2)
    call.synthesize_reply()
    call.make_sound("Hello?")
    assert call.get_actions(Interrupt) == [Interrupt("", 0)] and not call.get_actions(SendAudio)


@pytest.mark.parametrize("cut_at", [0, 0.1, 1, 2.04, 5.5, 5.9])
@pytest.mark.parametrize("seconds", [0.15, 3])
def test_reply_resumes_shortly_before_clear_after_noise(call, cut_at, seconds):
    call.advance_time(cut_at)
    before = len(call.played_audio)
    call.make_sound(seconds=seconds, then_s=0.3)
    assert len(call.played_audio) == before
    call.advance_time(7)
    replayed = call.played_audio[before:]
    assert AUDIO.endswith(replayed) and call.get_actions(ResumeSynthesis) == [
        ResumeSynthesis(pytest.approx(len(replayed) / 8000))
    ]
    assert min(cut_at, 0.24) <= (len(call.played_audio) - len(AUDIO)) / 8000 <= 0.8
    assert (call.turns[0].heard, call.turns[0].interrupted, call.turns[0].false_alarms) == (TEXT, False, 1)
    assert not call.get_actions(Prompt | Interrupt) and len(call.turns) == 1


@pytest.mark.parametrize("words", ["Mm-hm.", "Uh huh", "Okay, right.", "hmm"])
@pytest.mark.parametrize("ignored", [True, False])
def test_backchannel_is_ignored_only_during_reply(words, ignored):
    call = start_reply(ignores_backchannels=ignored, end_of_turn_s=0.6)
    call.advance_time(1)
    call.make_sound(words)
    assert len(call.get_actions(Interrupt | Prompt)) == (0 if ignored else 2)
    call.advance_time(7)
    call.make_sound("Okay.")
    assert call.get_actions(Prompt)[-1] == Prompt("Okay.")


@pytest.mark.parametrize("words", ["Yes.", "No.", "Okay, but why?"])
def test_other_words_are_not_backchannels(words):
    call = start_reply(ignores_backchannels=True)
    call.make_sound(words)
    assert call.get_actions(Prompt) == [Prompt(words)]


@pytest.mark.parametrize("transcribes", [True, False])
def test_short_word_over_last_word_is_answer(transcribes):
    call = start_reply(transcribes=transcribes, end_of_turn_s=0.6, ignores_backchannels=True)
    call.advance_time(5.8)
    call.make_sound("Yeah.", seconds=0.2)
    assert call.get_actions(Prompt) and not call.get_actions(Interrupt) and call.turns[0].heard == TEXT


def test_hangup_during_speech_records_turn(call):
    call.make_sound("Sorry.", then_s=0.2)
    call.send_event(Ended(EndReason.CALLER_HUNG_UP))
    assert [(turn.role, turn.text) for turn in call.turns.values()] == [("agent", TEXT), ("caller", "Sorry.")]


def test_reply_resumes_in_gap_between_words():
    call = CallHarness()
    audio = AUDIO[:12000] + mulaw.SILENCE * 160 + AUDIO[12160:]
    call.send_event(Say(TEXT))
    call.send_event(AudioSynthesized(0, audio, last=True))
    call.advance_time(2)
    call.make_sound()
    assert call.get_actions(SendAudio)[-1] == SendAudio(audio[12000:])


def test_only_words_interrupt_after_two_false_alarms(call):
    for _ in range(3):
        call.make_sound()
    assert len(call.get_actions(ClearAudio)) == 2
    call.make_sound("No.")
    assert len(call.get_actions(ClearAudio)) == 3 and call.get_actions(Interrupt) and call.get_actions(Prompt)


@pytest.mark.parametrize(("seconds", "clears"), [(0.06, 0), (0.4, 1)])
def test_low_sensitivity_ignores_short_sounds(seconds, clears):
    call = start_reply(stop_after_s=0.3)
    call.make_sound(seconds=seconds)
    assert len(call.get_actions(ClearAudio)) == clears


def test_noise_delays_reply_for_bounded_time():
    call = CallHarness()
    call.start_sound()
    call.play_reply()
    call.advance_time(MAX_PAUSE_S - 0.1)
    assert call.played_audio == b""
    call.advance_time(6.2)
    assert call.played_audio == AUDIO and call.turns[0].false_alarms == 0


def test_key_cancels_queued_replies_and_is_not_stored(call):
    call.send_event(Say("And another thing."))
    call.advance_time(2)
    assert call.send_event(DtmfReceived("7")) == [
        ClearAudio(),
        CancelSynthesis(),
        Interrupt("One two three four.", 2000),
        DtmfReceived("7"),
    ]
    assert (call.turns[1].heard, call.turns[1].interrupted) == ("", True)
    assert call.turns[2].keypress and "7" not in repr(call.turns[2])


@pytest.mark.parametrize("interruptible", [InputType.NONE, InputType.SPEECH, InputType.DTMF])
@pytest.mark.parametrize("reported", [InputType.NONE, InputType.ANY])
@pytest.mark.parametrize("kind", [InputType.SPEECH, InputType.DTMF])
def test_interruptible_and_reported_inputs(interruptible, reported, kind):
    call = CallHarness(reported_during_speech=reported)
    call.play_reply(Say(TEXT, options=ReplyOptions(interruptible=interruptible)))
    call.make_sound("Stop.") if kind is InputType.SPEECH else call.send_event(DtmfReceived("1"))
    assert bool(call.get_actions(ClearAudio)) == bool(call.get_actions(Interrupt)) == (kind in interruptible)
    assert bool(call.get_actions(Prompt | DtmfReceived)) == (kind in interruptible | reported)


def test_unreported_key_does_not_interrupt():
    assert start_reply(reports_keys=False).send_event(DtmfReceived("1")) == []


def test_pauses_within_turn_give_one_final_prompt():
    call = CallHarness(partial_prompts=True, end_of_turn_s=0.6)
    call.make_sound("My name is", then_s=0.3)
    call.make_sound("My name is, um", then_s=1)
    call.make_sound("My name is, um, Ada.")
    assert [prompt.last for prompt in call.get_actions(Prompt)] == [False, False, False, True]
    assert call.get_actions(Prompt)[-1].text == "My name is, um, Ada."


def test_reply_waits_for_reply_pause_and_splits_latency():
    call = CallHarness(reply_pause_s=1, end_of_turn_s=0.6)
    call.make_sound("Hello.", then_s=0.5)  # Speech ends at 0.3 s, and the prompt is sent at 0.9 s.
    call.play_reply()
    call.advance_time(0.28)
    assert not call.get_actions(SendAudio)
    call.advance_time(0.04)
    delay = call.turns[1].delay_ms
    assert call.get_actions(SendAudio) and vars(delay) == pytest.approx(
        vars(LatencyBreakdown(400, 200, 100, 300)), abs=21
    )


def test_chinese_heard_text_is_by_character():
    call = CallHarness()
    call.send_event(Say("您的订单已经发货了。"))
    call.send_event(AudioSynthesized(0, AUDIO[:16000], last=True))
    call.advance_time(1.1)
    call.send_event(DtmfReceived("1"))
    assert call.get_actions(Interrupt)[0].heard == "您的订单已"


@pytest.mark.parametrize(
    ("language", "backchannel", "objection"),
    [
        ("Chinese", "嗯嗯，好的。", "不对。"),
        ("French", "D’accord.", "Non."),
        ("German", "Ja, genau.", "Nein."),
        ("Italian", "Va bene.", "Aspetti."),
        ("Japanese", "はい、なるほど。", "いいえ。"),
        ("Korean", "네, 네.", "아니요."),
        ("Portuguese", "Aham, tá bom.", "Não."),
        ("Russian", "Угу.", "Нет."),
        ("Spanish", "Ajá, vale.", "Espere."),
    ],
)
def test_backchannels_are_ignored_in_call_language(language, backchannel, objection):
    call = start_reply(language=language, ignores_backchannels=True)
    call.make_sound(backchannel)
    assert call.get_actions(ResumeSynthesis) and not call.get_actions(Interrupt | Prompt)
    call.make_sound(objection)
    assert call.get_actions(Interrupt)


@pytest.mark.parametrize(("text", "is_answer"), [("Shall I book it for tomorrow?", True), ("It is booked.", False)])
def test_early_yeah_over_last_word_answers_only_a_question(text, is_answer):
    call = CallHarness(ignores_backchannels=True)
    call.play_reply(Say(text))
    call.advance_time(5.4)
    call.make_sound("Yeah.")
    assert call.get_actions(Interrupt | Prompt) == [Prompt("Yeah.")] * is_answer


def test_partial_transcripts_are_requested_only_until_barge_in_is_decided(call):
    call.start_sound("I wanted to")
    assert call.state_machine.transcript_mode is TranscriptMode.PARTIAL
    call.advance_time(1.3)
    assert call.state_machine.transcript_mode is TranscriptMode.FINAL
