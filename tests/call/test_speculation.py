"""Replies that start before the caller's turn has ended."""

import pytest

from offhook.call.actions import (
    CancelSpeculation,
    CancelSynthesis,
    LatencyBreakdown,
    Prompt,
    SendAudio,
    SpeculativePrompt,
    StartSynthesis,
)
from offhook.call.events import Announce, DtmfReceived, Ended, EndReason, Say, SynthesisFailed
from tests.support.call_harness import AUDIO, TEXT, CallHarness

REQUEST = "I lost my card."


@pytest.fixture
def call():
    """A call 0.4 s after the caller's last sound, whose transcript has just arrived."""
    call = CallHarness(speculates=True)
    call.make_sound(REQUEST, then_s=0.2)
    assert call.get_actions(SpeculativePrompt | Prompt) == [SpeculativePrompt(1, REQUEST)]
    return call


def test_audio_is_withheld_until_turn_ends(call):
    call.play_reply(Say(TEXT, speculation_id=1))
    call.advance_time(0.14)
    assert call.written_text == TEXT and not call.get_actions(SendAudio | Prompt) and not call.turns
    call.advance_time(0.06)
    assert call.get_actions(SendAudio) and call.get_actions(Prompt) == [Prompt(REQUEST)]
    call.advance_time(30)
    assert call.played_audio == AUDIO and len(call.get_actions(StartSynthesis)) == 1
    assert [turn.text for turn in call.turns.values()] == [REQUEST, TEXT]
    assert vars(call.turns[1].delay_ms) == pytest.approx(vars(LatencyBreakdown(380, 200, 0, 0)), abs=21)
    assert call.turns[1].at_ms == pytest.approx(880, abs=21)


@pytest.mark.parametrize("early_text", ["", "One two "])
def test_tokens_continue_after_confirmation(call, early_text):
    call.send_event(Say(early_text, last=False, speculation_id=1))
    call.advance_time(0.3)
    call.play_reply(Say(TEXT.removeprefix(early_text), speculation_id=1))
    assert call.written_text == call.turns[1].text == TEXT
    assert sum(vars(call.turns[1].delay_ms).values()) == pytest.approx(700, abs=2)


def test_more_speech_discards_reply_and_its_late_tokens(call):
    call.play_reply(Say("Which card? ", last=False, speculation_id=1))
    assert call.start_sound(f"{REQUEST} My debit card.") == [CancelSynthesis(), CancelSpeculation()]
    call.make_sound(f"{REQUEST} My debit card.", then_s=0.2)
    call.send_event(Say("Credit?", speculation_id=1))
    call.play_reply(Say(TEXT, speculation_id=2))
    call.advance_time(7)
    call.send_event(Say("Debit?", speculation_id=1))
    assert call.played_audio == AUDIO and call.get_agent_texts() == [TEXT] and len(call.get_actions(Prompt)) == 1


@pytest.mark.parametrize("event", [DtmfReceived("1"), Announce("Hello."), Ended(EndReason.CALLER_HUNG_UP)])
def test_other_events_discard_reply(call, event):
    call.play_reply(Say(TEXT, speculation_id=1))
    call.send_event(event)
    call.advance_time(1)
    assert call.get_actions(CancelSpeculation) and TEXT not in call.get_agent_texts()
    assert not call.get_actions(SendAudio)


def test_synthesis_failure_discards_reply_and_turn_is_answered_again(call):
    call.send_event(Say("Which card?", speculation_id=1))
    assert call.send_event(SynthesisFailed(1, "No.")) == [CancelSynthesis(), CancelSpeculation()]
    call.advance_time(0.3)
    call.play_reply()
    assert call.get_actions(SpeculativePrompt | Prompt) == [SpeculativePrompt(1, REQUEST), Prompt(REQUEST)]
    assert call.get_agent_texts() == [TEXT] and call.get_actions(SendAudio)


def test_incomplete_sentence_defers_request():
    call = CallHarness(speculates=True)
    call.make_sound("I lost my", then_s=0.7)
    assert not call.get_actions(SpeculativePrompt)
    call.advance_time(0.2)
    assert call.get_actions(SpeculativePrompt | Prompt) == [SpeculativePrompt(1, "I lost my")]
