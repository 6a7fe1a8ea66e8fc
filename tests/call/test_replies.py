"""Streamed text, clips, and the ways in which a call ends."""

import pytest

from offhook.call.actions import ClearAudio, Interrupt, Prompt, ReplyPlayed, SendAudio, StartSynthesis, WriteText
from offhook.call.announcements import ENGLISH, TRANSLATIONS
from offhook.call.config import InputType
from offhook.call.events import (
    AgentFailed,
    Announce,
    AudioSynthesized,
    ChangeVoice,
    DtmfReceived,
    EndCall,
    Ended,
    EndReason,
    HoldChanged,
    PlayClip,
    ReplyOptions,
    Say,
    Transfer,
)
from offhook.call.hangup import FINAL_REPLY_TIMEOUT_S, TRANSFER_GRACE_S
from offhook.call.playback import ENGINE_TIMEOUT_S
from offhook.call.reply import MARK_TIMEOUT_S
from offhook.call.reply_queue import MAX_CHARS
from offhook.call.spoken_reply import TOKEN_TIMEOUT_S
from offhook.language_codes import CODES
from offhook.synthesis import Voice
from tests.support.call_harness import AUDIO, TEXT, CallHarness


def play_to_end(call):
    call.synthesize_reply()
    call.advance_time(6.1)


def test_tokens_are_normalized_incrementally_into_one_turn():
    call = CallHarness()
    for token in ("Thank you for wait", "ing. It is $4."):
        call.send_event(Say(token, last=False))
    assert call.written_text.startswith("Thank you for waiting.") and "four" not in call.written_text
    call.send_event(Say("75 today."))
    assert (
        call.written_text.endswith("four dollars and seventy-five cents today.")
        and call.get_actions(WriteText)[-1].last
    )
    assert call.get_agent_texts() == ["Thank you for waiting. It is $4.75 today."]


@pytest.mark.parametrize("event", [Say, Announce])
def test_long_text_is_normalized_in_steps(event):
    call = CallHarness()
    text = "That is $5. " * 500
    call.send_event(event(text))
    call.send_event(Say(text))
    assert len(call.written_text) < 1000 and not call.get_actions(WriteText)[-1].last
    call.advance_time(0.5)
    assert (
        call.written_text.strip() == " ".join(["That is five dollars."] * 500) and call.get_actions(WriteText)[-1].last
    )
    assert call.get_agent_texts() == [text, text]


def test_voice_change_stays_behind_backlog():
    call = CallHarness()
    call.send_event(Say("It is late. " * 200, last=False))
    call.send_event(ChangeVoice(Voice(language="English", speed=2)))
    call.send_event(Say("Hurry."))
    call.advance_time(0.5)
    phrases = [phrase for action in call.get_actions(WriteText) for phrase in action.segments]
    [change_index] = [index for index, phrase in enumerate(phrases) if phrase.change == {"speed": 2}]
    assert "".join(phrase.text for phrase in phrases[change_index:]).strip() == "Hurry."


def test_stalled_reply_is_flushed_then_closed():
    call = CallHarness()
    call.send_event(Say("One ", last=False))
    call.send_event(Say("moment", last=False))
    call.advance_time(1)
    assert call.get_agent_texts() == ["One moment"]
    call.advance_time(1.1)
    assert (
        call.written_text == "One moment"
        and call.get_actions(WriteText)[-1].flush
        and not call.get_actions(WriteText)[-1].last
    )
    call.advance_time(TOKEN_TIMEOUT_S)
    assert call.get_actions(WriteText)[-1].last


@pytest.mark.parametrize("until", ["last", "prompt"])
def test_late_tokens_of_cancelled_reply_are_dropped(until):
    call = CallHarness()
    call.send_event(Say("We open ", last=False))
    call.make_sound("Wait.", then_s=0.2)
    call.send_event(Say("at nine", last=until == "last"))
    if until == "prompt":
        call.advance_time(0.3)
    call.send_event(Say(""))  # Twilio's own framework sends this after an interrupt.
    call.send_event(Say("Yes?"))
    assert call.get_agent_texts() == ["We open ", "Yes?"]


@pytest.mark.parametrize("preemptible", [False, True])
def test_next_reply_waits_unless_first_is_preemptible(preemptible):
    call = CallHarness()
    call.play_reply(Say(TEXT, options=ReplyOptions(preemptible=preemptible)))
    call.advance_time(1)
    call.send_event(Say("Next."))
    assert (len(call.get_actions(StartSynthesis)), len(call.get_actions(ClearAudio))) == (1 + preemptible, preemptible)
    call.advance_time(5.1)
    assert len(call.get_actions(StartSynthesis)) == 2 and not call.get_actions(Interrupt)


def test_clip_loops_without_gap_and_is_sent_in_chunks():
    call = CallHarness()
    call.send_event(PlayClip(AUDIO[:4000], times=20))
    assert sum(len(play.mulaw) for play in call.get_actions(SendAudio)) <= 3 * 8000
    call.advance_time(10.04)
    assert call.played_audio == AUDIO[:4000] * 20 and call.get_actions(ReplyPlayed)


def test_clip_resumes_after_noise_and_is_interrupted_by_words():
    call = CallHarness()
    call.send_event(PlayClip(AUDIO, times=1000))
    call.advance_time(3)
    call.make_sound()
    call.advance_time(3)
    assert call.played_audio[-8000:] in AUDIO * 2 and len(call.played_audio) > 5.9 * 8000
    call.make_sound("Hello?")
    assert call.get_actions(Interrupt)[0].heard == "" and call.get_actions(Prompt)


@pytest.mark.parametrize(("returns_marks", "ends_at"), [(True, 6), (False, 6 + MARK_TIMEOUT_S)])
def test_final_reply_plays_despite_caller_input(returns_marks, ends_at):
    call = CallHarness(returns_marks)
    call.play_reply()
    call.send_event(EndCall("data"))
    call.send_event(DtmfReceived("1"))
    call.make_sound("Bye.")
    call.advance_time(ends_at - 1.1)
    assert not call.get_actions(Ended)
    call.advance_time(0.2)
    assert call.played_audio == AUDIO and call.actions[-1] == Ended(EndReason.AGENT_HUNG_UP, handoff_data="data")


@pytest.mark.parametrize(("language", "words"), [("German", "Sind Sie noch da?"), ("Dutch", ENGLISH.still_there)])
def test_announcements_follow_call_language(language, words):
    call = CallHarness(idle_s=1)
    call.send_event(ChangeVoice(Voice(language=language)))
    call.advance_time(1.1)
    assert call.get_agent_texts() == [words]


def test_turns_record_their_author():
    call = CallHarness()
    for event in (Say("Hello."), Announce("This is the supervisor."), AgentFailed("It is down.")):
        call.send_event(event)
    assert [turn.author for _, turn in sorted(call.turns.items())] == ["agent", "operator", "gateway"]


def test_every_language_has_announcements():
    assert TRANSLATIONS.keys() | {"English"} == CODES.keys()


def test_idle_caller_is_prompted_once_then_disconnected():
    call = CallHarness(idle_s=10)
    call.advance_time(5)
    call.make_sound()
    call.advance_time(4.1)
    assert call.get_agent_texts() == [ENGLISH.still_there]
    play_to_end(call)
    call.advance_time(10)
    play_to_end(call)
    assert call.get_agent_texts()[1:] == [ENGLISH.goodbye_to_silence] and call.actions[-1] == Ended(
        EndReason.CALLER_SILENT
    )


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda call: call.send_event(AgentFailed("It is down.")), "It is down."),
        (lambda call: (call.make_sound("Hello?"), call.advance_time(5)), "no answer within 5 s"),
        (lambda call: call.send_event(Say("x " * MAX_CHARS)), "characters waiting"),
        (lambda call: [call.send_event(PlayClip(AUDIO * 100)) for _ in range(4)], "30 minutes of recordings"),
        (
            lambda call: [
                call.send_event(Say("x " * 20_000, options=ReplyOptions(preemptible=True))) for _ in range(51)
            ],
            "one call",
        ),
    ],
    ids=["down", "slow", "queued text", "queued clips", "total text"],
)
def test_agent_failure_plays_message_and_reports_cause(fault, cause):
    call = CallHarness(agent_timeout_s=5)
    call.advance_time(60)  # Silence before any prompt is not a failure.
    fault(call)
    play_to_end(call)
    [outcome] = call.get_actions(Ended)
    assert call.get_agent_texts()[-1] == ENGLISH.failure and outcome.reason == "agent_failed" and cause in outcome.error


@pytest.mark.parametrize("after_interrupt", [False, True])
def test_empty_reply_is_answer_unless_it_closes_interrupted_reply(after_interrupt):
    call = CallHarness(agent_timeout_s=10)
    if after_interrupt:
        call.play_reply()
    call.make_sound("Hold on.")
    call.send_event(Say(""))
    call.advance_time(11)
    assert (ENGLISH.failure in call.get_agent_texts()) == after_interrupt


def test_hangup_during_failure_message_keeps_end_reason():
    call = CallHarness()
    call.send_event(AgentFailed("It is down."))
    assert call.send_event(Ended(EndReason.CALLER_HUNG_UP))[-1] == Ended(EndReason.AGENT_FAILED, "It is down.")


def test_transcription_failure_asks_to_repeat_twice():
    call = CallHarness()
    for _ in range(3):
        call.make_sound(None)
        play_to_end(call)
    assert call.get_agent_texts() == [ENGLISH.please_repeat, ENGLISH.please_repeat, ENGLISH.failure]
    assert call.actions[-1] == Ended(EndReason.HEARING_FAILED, "It is down.") and not call.get_actions(Prompt)


@pytest.mark.parametrize("is_endless", [False, True])
def test_call_ends_at_time_limit(is_endless):
    call = CallHarness(time_limit_s=20)
    call.send_event(PlayClip(AUDIO, times=1000))
    call.advance_time(20.1)
    assert call.get_agent_texts()[-1] == ENGLISH.goodbye_at_time_limit
    call.send_event(AudioSynthesized(call.reply_index, AUDIO * 10 if is_endless else AUDIO, last=True))
    call.advance_time(FINAL_REPLY_TIMEOUT_S if is_endless else 6.1)
    assert call.actions[-1] == Ended(EndReason.TIME_LIMIT)


@pytest.mark.parametrize(("outcome", "within_s"), [(EndCall(), 40), (AgentFailed("It is down."), 0)])
def test_hold_music_does_not_prevent_hangup(outcome, within_s):
    call = CallHarness()
    call.send_event(PlayClip(AUDIO, times=1000))
    call.send_event(outcome)
    call.advance_time(within_s) if within_s else play_to_end(call)
    assert call.get_actions(Ended)


def test_agent_timeout_excludes_caller_typing_and_speech():
    call = CallHarness(agent_timeout_s=10)
    call.make_sound("I will type it.")
    for _ in range(16):
        call.send_event(DtmfReceived("1"))
        call.advance_time(0.7)
    call.make_sound("And my name is long.", seconds=12)
    call.advance_time(7)
    assert not call.get_agent_texts()
    call.advance_time(3)
    assert call.get_agent_texts() == [ENGLISH.failure]


@pytest.mark.parametrize("interruptible", [InputType.ANY, InputType.NONE])
def test_answer_to_unclosed_reply_is_turn(interruptible):
    call = CallHarness(interruptible=interruptible, ignores_backchannels=True)
    call.send_event(Say("Shall I book it? ", last=False))
    call.advance_time(0.5)
    call.send_event(AudioSynthesized(0, AUDIO[:8000], len(call.written_text)))
    call.advance_time(2)
    call.make_sound("Sure.")
    assert call.get_actions(Prompt | Interrupt) == [Prompt("Sure.")] and call.turns[0].heard == "Shall I book it? "


@pytest.mark.parametrize("interruptible", [InputType.ANY, InputType.NONE])
def test_reply_to_interrupt_causes_no_second_interrupt(interruptible):
    call = CallHarness()
    call.play_reply()
    call.start_sound("Cancel my order.")
    call.advance_time(1.3)
    call.play_reply(Say("Sorry, go ahead.", options=ReplyOptions(interruptible=interruptible)))
    call.make_sound("Cancel my order.")
    assert len(call.get_actions(Interrupt)) == 1 and call.get_actions(Prompt) == [Prompt("Cancel my order.")]


def test_failed_transcript_asks_to_repeat_and_late_tokens_stay_dropped():
    call = CallHarness()
    call.send_event(Say("Your balance is ", last=False))
    call.make_sound("Well", then_s=0.2)
    call.send_event(Say("more ", last=False))
    call.start_sound(None)
    call.advance_time(8)
    call.send_event(Say("than ", last=False))
    call.make_sound(None, seconds=3)
    call.send_event(Say("overdue."))
    assert not call.get_actions(Prompt) and call.get_agent_texts() == ["Your balance is ", ENGLISH.please_repeat]


def test_repeated_noises_do_not_block_reply():
    call = CallHarness(reply_pause_s=1.2, end_of_turn_s=0.6)
    call.make_sound("Hello.")
    call.play_reply()
    for _ in range(12):
        call.make_sound(seconds=0.1, then_s=0.8)
    assert call.turns[1].heard == TEXT


def test_silent_engine_ends_call():
    call = CallHarness()
    call.send_event(Say(TEXT))
    call.advance_time(ENGINE_TIMEOUT_S + 0.1)
    assert call.get_actions(Ended)[0].reason == "engine_failed"


@pytest.mark.parametrize(("hangs_up", "reason"), [(False, EndReason.TRANSFERRED), (True, EndReason.CALLER_HUNG_UP)])
def test_transfer_waits_for_grace_period(hangs_up, reason):
    call = CallHarness()
    call.play_reply()
    call.send_event(Transfer("+12025550199"))
    call.advance_time(TRANSFER_GRACE_S - 0.1)
    assert not call.get_actions(Ended)
    call.send_event(Ended(EndReason.CALLER_HUNG_UP)) if hangs_up else call.advance_time(0.2)
    assert [outcome.reason for outcome in call.get_actions(Ended)] == [reason]


def test_call_ends_at_turn_limit(monkeypatch):
    monkeypatch.setattr("offhook.call.hangup.MAX_TURNS", 5)
    call = CallHarness()
    for _ in range(50):
        call.send_event(DtmfReceived("1"))
    call.synthesize_reply()
    call.advance_time(7)
    assert [outcome.reason for outcome in call.get_actions(Ended)] == [EndReason.TIME_LIMIT] and len(call.turns) == 7


def test_hold_pauses_reply_and_ignores_music_and_idle_timer():
    call = CallHarness(idle_s=5)
    call.play_reply()
    call.advance_time(1)
    call.send_event(HoldChanged(True))
    call.make_sound("La la la.", seconds=2, then_s=30)
    assert len(call.played_audio) < 1.1 * 8000 and not call.get_actions(Prompt)
    call.send_event(HoldChanged(False))
    call.advance_time(6.5)
    call.send_event(HoldChanged(True))
    call.advance_time(30)
    assert [(turn.heard, turn.interrupted) for turn in call.turns.values()] == [(TEXT, False)]
