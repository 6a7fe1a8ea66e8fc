"""Ordinary delays and noise neither end a call nor leave it silent."""

import random

import pytest

from offhook.call.actions import Interrupt, Prompt, ReplyPlayed
from offhook.call.agent_watchdog import FIRST_NOTICE_S
from offhook.call.announcements import ENGLISH
from offhook.call.events import (
    AudioSynthesized,
    DtmfReceived,
    EndCall,
    Ended,
    EndReason,
    PlayClip,
    ReplyOptions,
    ReplyPending,
    Say,
    SynthesisFailed,
    TimerExpired,
    Transfer,
)
from tests.support.call_harness import AUDIO, TEXT, CallHarness

MALFORMED_TEXTS = [
    "",
    " ",
    "\n",
    "…",
    "👍",
    "\0",
    "<speak><break",
    "**",
    "```",
    "](",
    "\u202e",
    "$4.",
    "Fine. ",
    "x" * 300,
]


def run_with_engine(call, seconds):
    """Advance the clock, and synthesize 0.2 s of audio for each reply whose text is complete."""
    for _ in range(round(seconds / 0.1)):
        if call.is_awaiting_audio:
            call.is_awaiting_audio = False
            audio = AUDIO[:1600] if call.written_text.strip() else b""
            call.send_event(AudioSynthesized(call.reply_index, audio, last=True))
        call.advance_time(0.1)


def test_slow_agent_gets_wait_notice_and_its_reply_is_played():
    call = CallHarness(idle_s=5)
    call.make_sound("Where is my order?")
    run_with_engine(call, 12)
    call.send_event(Say("It has shipped."))
    run_with_engine(call, 1)
    assert call.get_actions(ReplyPlayed) == [ReplyPlayed(ENGLISH.please_wait, False), ReplyPlayed("It has shipped.")]
    assert call.turns[2].delay_ms.agent > 12_000 and not call.get_actions(Ended)


def fail_reply(call):
    call.send_event(Say(TEXT))
    call.send_event(SynthesisFailed(call.reply_index, "The model raised."))
    run_with_engine(call, 1)


def test_call_survives_failed_replies_unless_three_are_consecutive():
    call = CallHarness()
    for _ in range(2):
        call.send_event(Say("Fine."))
        run_with_engine(call, 1)
        fail_reply(call)
        fail_reply(call)
    assert call.get_actions(ReplyPlayed).count(ReplyPlayed(ENGLISH.please_repeat, False)) == 4
    assert call.get_actions(Interrupt) == [Interrupt("", 0)] * 4 and not call.get_actions(Ended)
    fail_reply(call)
    assert call.get_actions(Ended) == [Ended(EndReason.ENGINE_FAILED, "The model raised.")]


@pytest.mark.parametrize(("event", "reason"), [(EndCall(), "agent_hung_up"), (Transfer("+12025550199"), "transferred")])
def test_failed_final_reply_keeps_pending_outcome(event, reason):
    call = CallHarness()
    call.send_event(Say(TEXT))
    call.send_event(event)
    call.send_event(SynthesisFailed(0, "The model raised."))
    assert [outcome.reason for outcome in call.get_actions(Ended)] == [reason]


def test_ignored_prompt_leads_to_request_to_repeat():
    call = CallHarness()
    call.make_sound("Where is my order?")
    run_with_engine(call, 200)
    assert call.get_agent_texts() == [ENGLISH.please_wait] * 3 + [ENGLISH.please_repeat]
    assert call.state_machine.is_quiet and not call.get_actions(Ended)


def test_pending_greeting_suspends_idle_timer():
    call = CallHarness(idle_s=5)
    call.send_event(ReplyPending())
    run_with_engine(call, 60)
    assert set(call.get_agent_texts()) == {ENGLISH.please_wait}


def test_empty_pending_reply_after_interrupt_is_an_answer():
    call = CallHarness()
    call.play_reply()
    call.advance_time(1)
    call.make_sound("For sales, press one.")
    call.send_event(ReplyPending())
    call.send_event(Say(""))
    run_with_engine(call, 2 * FIRST_NOTICE_S)
    assert call.get_agent_texts() == [TEXT]


@pytest.mark.parametrize("text", ["…", "👍", "<break/>"])
def test_reply_without_words_is_an_answer(text):
    call = CallHarness(agent_timeout_s=5)
    call.make_sound("Hold on.")
    call.send_event(Say(text))
    run_with_engine(call, 2 * FIRST_NOTICE_S)
    assert call.get_agent_texts() == [text] and not call.get_actions(Ended)


@pytest.mark.parametrize(
    ("stall_s", "tokens"),
    [
        (0, [Say("You pressed one.")]),
        (0, [Say("You ", False), Say("pressed one.")]),
        (0, [Say("sales ", False), Say("You pressed one.")]),
        (0, [Say("sales, ", False), Say("or hold."), Say("you pressed one.")]),
        (0.5, [Say("you pressed one.")]),
        (0.5, [Say(" Sales."), Say("You pressed one.")]),
    ],
    ids=["whole", "streamed", "token in flight", "streamed to its end", "after a stall", "continued after a stall"],
)
def test_answer_to_key_is_spoken_without_rest_of_cancelled_reply(stall_s, tokens):
    call = CallHarness()
    for text in ("Press ", "one ", "for "):
        call.advance_time(0.1)
        call.send_event(Say(text, last=False))
    call.advance_time(stall_s)
    call.send_event(DtmfReceived("1"))
    for token in tokens:
        call.send_event(token)
    assert [text.capitalize() for text in call.get_agent_texts()] == ["Press one for ", "You pressed one."]


def test_caller_turn_resets_idle_timer():
    call = CallHarness(idle_s=10)
    call.advance_time(7)
    call.make_sound("I have a question.")
    call.make_sound("It is about my bill.")
    call.send_event(Say(""))  # An agent closes the reply that the second prompt cancelled.
    call.advance_time(9.9)
    assert not call.get_agent_texts()
    call.advance_time(0.2)
    assert call.get_agent_texts() == [ENGLISH.still_there]


@pytest.mark.parametrize("has_pauses", [False, True])
def test_idle_timer_fires_during_wordless_noise(has_pauses):
    call = CallHarness(idle_s=5)
    call.start_sound()
    for _ in range(30):
        run_with_engine(call, 1)
        if has_pauses:
            call.stop_sound()
            call.advance_time(0.24)
            call.start_sound()
    assert call.get_agent_texts() == [ENGLISH.still_there, ENGLISH.goodbye_to_silence]
    assert [outcome.reason for outcome in call.get_actions(Ended)] == ["caller_silent"]


def test_idle_timer_waits_for_transcript_of_speech_in_progress():
    call = CallHarness(idle_s=5)
    call.advance_time(4.9)
    call.make_sound("Sorry, I was looking for it.", seconds=4)
    assert call.get_actions(Prompt) and not call.get_agent_texts()


@pytest.mark.parametrize(
    ("language", "words", "at_s"),
    [
        ("English", "Hello?", 0),
        ("English", "Acme Plumbing, how can I help?", 0.4),
        ("English", "Hello, who is this?", 2.4),
        ("English", "Yes?", 1.5),
        ("Spanish", "¿Dígame?", 1.5),
        ("Japanese", "もしもし。", 1.5),
    ],
)
def test_outbound_greeting_restarts_after_callee_answers(language, words, at_s):
    call = CallHarness(language=language, is_outbound=True)
    call.play_reply()
    call.advance_time(at_s)
    call.make_sound(words, then_s=7)
    assert call.played_audio.endswith(AUDIO) and not call.get_actions(Interrupt | Prompt)
    assert (call.turns[0].heard, call.turns[1].text) == (TEXT, words)


@pytest.mark.parametrize(
    ("is_outbound", "at_s", "sounds"),
    [
        (False, 0.4, [("Hello?", 0.3)]),
        (True, 2, [("Not interested.", 0.3)]),
        (True, 0.4, [("Leave a message after the tone.", 6)]),
        (True, 0.4, [("Hello?", 0.3)] * 3),
    ],
    ids=["inbound", "objection", "long speech", "third hello"],
)
def test_other_speech_interrupts_greeting(is_outbound, at_s, sounds):
    call = CallHarness(is_outbound=is_outbound)
    call.play_reply()
    call.advance_time(at_s)
    for words, seconds in sounds:
        call.make_sound(words, seconds)
    assert len(call.get_actions(Interrupt)) == len(call.get_actions(Prompt)) == 1


@pytest.mark.parametrize("has_prompt", [False, True])
def test_suspended_process_does_not_end_call(has_prompt):
    call = CallHarness(idle_s=5, agent_timeout_s=5)
    if has_prompt:
        call.make_sound("Hello.", then_s=1)
    else:
        call.send_event(Say(TEXT))
        call.send_event(AudioSynthesized(call.reply_index, AUDIO[:8000]))
    call.now += 17
    call.send_event(TimerExpired())
    call.advance_time(1)
    if has_prompt:
        call.play_reply()
    else:
        call.send_event(AudioSynthesized(call.reply_index, AUDIO[8000:], last=True))
    call.advance_time(6.1)
    assert call.played_audio == AUDIO and call.get_agent_texts() == [TEXT] and not call.get_actions(Ended)


@pytest.mark.parametrize("seed", range(40))
def test_no_agent_output_ends_or_silences_call(seed):
    rng = random.Random(seed)
    call = CallHarness(speculates=rng.random() < 0.5)
    for _ in range(25):
        match rng.choice(["token", "token", "token", "clip", "pending", "key", "speech", "delay"]):
            case "token":
                options = ReplyOptions(preemptible=rng.choice([None, True]))
                speculation_id = rng.choice([None, None, 1, 2])
                call.send_event(Say(rng.choice(MALFORMED_TEXTS), rng.random() < 0.4, options, speculation_id))
            case "clip":
                call.send_event(PlayClip(AUDIO[:800]))
            case "pending":
                call.send_event(ReplyPending())
            case "key":
                call.send_event(DtmfReceived("1"))
            case "speech":
                call.make_sound(rng.choice(["", "Hello?", "Yes, and"]), then_s=rng.choice([0.22, 2]))
            case "delay":
                run_with_engine(call, rng.choice([0.1, 3, 12, 40]))

    run_with_engine(call, 15)
    call.make_sound("Are you there?")
    assert call.get_actions(Prompt)[-1].text == "Are you there?"
    played_length = len(call.played_audio)
    run_with_engine(call, FIRST_NOTICE_S + 1)
    assert len(call.played_audio) > played_length, "an agent that stays silent is covered by a notice"
    call.send_event(Say("I am here."))
    run_with_engine(call, 1)
    assert call.get_actions(ReplyPlayed)[-1] == ReplyPlayed("I am here.") and not call.get_actions(Ended)
