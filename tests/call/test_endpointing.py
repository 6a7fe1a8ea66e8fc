"""The silence that ends a turn."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.call.actions import Prompt
from offhook.call.caller_turn import LONG_TURN_S, MAX_TURN_S
from offhook.call.endpointing import DEFAULT_TIMEOUT_S, DICTATION_TIMEOUT_S, OPENER_TIMEOUT_S, choose_timeout
from offhook.call.events import Say
from offhook.call.phrases import get_phrase_table
from offhook.language_codes import CODES
from tests.support.call_harness import CallHarness

ANY_TEXT = st.lists(st.sampled_from([*"a1٣²é好네?., \n", "my name is", "last", "oh", "zip", "-digit"])).map("".join)
OPEN_QUESTION = "Hello. How can I help?"


@pytest.mark.parametrize(
    ("language", "question", "text"),
    [
        ("en", "Shall I book it?", "Yes."),
        ("en", "Is your address 12 Main Street?", "Yes, that's right."),
        ("en", OPEN_QUESTION, "What time do you close?"),
        ("en", "Anything else?", "No, that's all."),
        ("en", "What are the last four digits?", "0142."),
        ("en", "Please read the 6-digit code.", "one two three, forty five six"),
        ("en", "Is that right?", "Yes, it is."),
        ("en", "What is your account number?", "Sorry, where do I find it?"),
        ("en", "Anything else?", "That's all I need."),
        ("en", OPEN_QUESTION, "What is this charge for?"),
        ("de", "Passt das?", "Ja."),
        ("zh", "还有别的事吗？", "没有了，再见。"),
        ("nl", OPEN_QUESTION, "Hoe laat gaat u dicht?"),
    ],
)
def test_complete_answer_ends_turn_early(language, question, text):
    assert choose_timeout(text, question, get_phrase_table(language)) < DEFAULT_TIMEOUT_S


@pytest.mark.parametrize(
    ("language", "question", "text"),
    [
        ("en", OPEN_QUESTION, "I would like a table for four."),
        ("en", OPEN_QUESTION, "Hi, my name is Ada and I lost my card."),
        ("en", OPEN_QUESTION, "Hi, my name is Ada Byron. I need a new card."),
        ("en", OPEN_QUESTION, "is there anything else you can help me with"),
        ("en", OPEN_QUESTION, "Please send me a new one."),
        ("en", OPEN_QUESTION, "Tomorrow at 9 a.m."),
        ("en", "What is your name?", "My name is Ada Byron."),
        ("en", "What is your phone number?", "202-555-0142."),
        ("en", "What is your address?", "12 Main Street, Springfield, 70023."),
        ("en", "What is your email?", "ada at example dot com"),
        ("en", "Shall I email you a copy?", "Yes, that would help."),
        ("en", "How many people?", "Six."),
        ("en", OPEN_QUESTION, "Hi, I'm returning your call."),
        ("en", OPEN_QUESTION, "Hello, it's about my order."),
        ("en", OPEN_QUESTION, "I forgot my PIN."),
        ("en", "What is your number?", "202-555-0142."),
        ("en", "What is the card number?", "4242 4242 4242 4242."),
        ("en", "What time?", "Nine am."),
        ("en", "I have sent it to your email.", "That helps a lot."),
        ("en", "Your order number is 1234.", "Thanks."),
        ("en", "What is your account number?", "I do not have it here."),
        ("en", "What is your phone number?", "202-555-0142, thanks."),
        ("en", "How much?", "$132."),
        ("es", OPEN_QUESTION, "Quiero cambiar mi reserva."),
        ("fr", OPEN_QUESTION, "Une table pour quatre."),
        ("ja", OPEN_QUESTION, "予約を変更したいです。"),
        ("ko", OPEN_QUESTION, "예약을 변경하고 싶어요."),
        ("nl", OPEN_QUESTION, "Ik wil een tafel."),
    ],
)
def test_ordinary_sentence_gets_default_timeout(language, question, text):
    assert choose_timeout(text, question, get_phrase_table(language)) == DEFAULT_TIMEOUT_S


@pytest.mark.parametrize(
    ("language", "question", "text"),
    [
        ("en", OPEN_QUESTION, "I need to."),
        ("en", OPEN_QUESTION, "It is my, ummm"),
        ("en", OPEN_QUESTION, "Hi, this is Ada Byron."),
        ("en", OPEN_QUESTION, "Two oh two."),
        ("en", OPEN_QUESTION, "My number is 202-555."),
        ("en", "What time?", "Nine."),
        ("en", "What is your phone number?", "202 555 01"),
        ("en", "What is the card number?", "4242 4242 4242."),
        ("en", "What are the last four digits?", "Zero one."),
        ("en", "What is your surname?", "B-Y-R"),
        ("en", "Could you spell that?", "B as in bravo."),
        ("en", "What is your address?", "12 Main Street."),
        ("en", OPEN_QUESTION, "My address is 12 Main Street."),
        ("en", OPEN_QUESTION, "Hello. This is Lakeside Dental. My name is Ada."),
        ("en", OPEN_QUESTION, "hi my name is ada byron"),
        ("en", OPEN_QUESTION, "Can you send it to?"),
        ("en", "What is your phone number?", "2:02."),
        ("en", "What is the card number?", "3782 822463."),
        ("en", "What is the card number?", "4242 4242 4242 424."),
        ("en", "What is your last name?", "Byron, BYR."),
        ("en", "Can you repeat that?", "Sure."),
        ("en", "Please tell me your address.", "12 Main Street."),
        ("en", "Can you spell your last name?", "B, why?"),
        ("en", OPEN_QUESTION, "It's spelled S."),
        ("en", "What is your phone number?", "Tu, zero, tu"),
        ("en", OPEN_QUESTION, "Uh, my name is Ada Byron."),
        ("en", OPEN_QUESTION, "March."),
        ("en", "What time?", "At half past."),
        ("en", "What time?", "Book it for nine."),
        ("en", "How many people?", "Twenty."),
        ("en", "How many people?", "A table for 20."),
        ("en", "What is your date of birth?", "March 12th."),
        ("en", "What is your address?", "Main Street."),
        ("de", "Um wie viel Uhr?", "Um halb."),
        ("de", OPEN_QUESTION, "Ich rufe an, weil."),
        ("es", "¿Cuál es su teléfono?", "Seis uno dos."),
        ("fr", OPEN_QUESTION, "À neuf heures."),
        ("it", OPEN_QUESTION, "Vorrei cambiare la."),
        ("ja", OPEN_QUESTION, "予約を"),
        ("ko", OPEN_QUESTION, "제 번호는"),
        ("pt", OPEN_QUESTION, "Eu liguei porque"),
        ("ru", OPEN_QUESTION, "Я звоню, потому что."),
        ("zh", "请问您的手机号码？", "幺三八。"),
        ("nl", OPEN_QUESTION, "Mijn nummer is 020"),
    ],
)
def test_incomplete_answer_extends_turn(language, question, text):
    assert choose_timeout(text, question, get_phrase_table(language)) >= 2 * DEFAULT_TIMEOUT_S


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("Can you repeat that?", "Yes."),
        ("When?", "On Tuesday."),
        ("When?", "At 9:30."),
        (OPEN_QUESTION, "Hi, my name is Ada Byron. I lost my card."),
        (OPEN_QUESTION, "All right, the password"),
    ],
)
def test_answer_that_often_continues_gets_opener_timeout(question, text):
    assert choose_timeout(text, question, get_phrase_table("en")) == OPENER_TIMEOUT_S


@given(ANY_TEXT, ANY_TEXT, st.sampled_from([None, "nl", *CODES.values()]))
def test_timeout_is_bounded_for_any_text(text, question, language):
    assert 0.3 < choose_timeout(text, question, get_phrase_table(language)) <= DICTATION_TIMEOUT_S


def test_phone_number_in_three_groups_is_one_prompt():
    call = CallHarness()
    call.play_reply(Say("What is your phone number? I will read it back."))
    call.advance_time(6.1)
    call.make_sound("202.", then_s=2.2)
    call.make_sound("202-555.", then_s=2.2)
    call.make_sound("202-555-0142.", then_s=0.44)
    assert call.get_actions(Prompt) == [Prompt("202-555-0142.")]


@pytest.mark.parametrize(
    ("text", "expected_s"),
    [("What time is it?", 1), ("202-555.", 1), ("Plan A.", 1), ("So do I.", 1), ("Yes, and", 2.5)],
)
def test_configured_timeout_is_fixed_except_after_connective(text, expected_s):
    call = CallHarness(end_of_turn_s=1)
    call.make_sound(text, then_s=expected_s - 0.24)
    assert not call.get_actions(Prompt)
    call.advance_time(0.08)
    assert call.get_actions(Prompt)


def test_long_turn_ends_at_short_pause():
    call = CallHarness()
    call.make_sound("And then, and", seconds=LONG_TURN_S + 1, then_s=0.24)
    assert call.get_actions(Prompt)


def test_turn_without_any_pause_ends():
    call = CallHarness(transcribes=False)
    call.start_sound()
    call.advance_time(MAX_TURN_S + 0.1)
    assert call.get_actions(Prompt)
    call.play_reply()
    assert sum(vars(call.turns[1].delay_ms).values()) < 200


@pytest.mark.parametrize(("reply", "expected"), [("Have a nice day!", ("Acme", "Bye")), ("How many?", ("Acme",))])
def test_bye_is_hinted_only_after_farewell(reply, expected):
    call = CallHarness(hints=("Acme",))
    call.play_reply(Say(reply))
    call.advance_time(6.1)
    assert call.state_machine.hints == expected
