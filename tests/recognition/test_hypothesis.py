import pytest

from offhook.recognition.hypothesis import Hypothesis, strip_captions


@pytest.mark.parametrize("text", ["", " ...", "[BLANK_AUDIO]", "(laughs)", "*barking*", "♪ la la ♪", "(dog", "（笑）"])
def test_captions_are_stripped(text):
    assert strip_captions(text) == ""


@pytest.mark.parametrize("text", ["7", "-5 degrees", "Call (202) 555-0142.", "Dial *67, or press * now.", "好的。"])
def test_text_without_captions_is_unchanged(text):
    assert strip_captions(text) == text


def test_words_between_captions_are_kept():
    assert strip_captions("- Well, (coughs) no. [laughter]") == "Well, no."


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        (Hypothesis("Billing.", -2.5, 0.02, is_finished=True), "Billing."),
        (Hypothesis("Billing.", -1.0, 0.1, is_finished=True), "Billing."),
        (Hypothesis("On the head.", -1.0, 0.1, is_finished=True, duration_s=0.64), ""),
        (Hypothesis("On the head.", -1.0, 0.1, is_finished=True, duration_s=1.1), "On the head."),
        (Hypothesis("Pah!", -1.7, 0.1, is_finished=True), ""),
        (Hypothesis("Hey!", -1.3, 0.3, is_finished=True), ""),
        (Hypothesis("Is anyone there?", -0.3, 0.3, is_finished=True), "Is anyone there?"),
        (Hypothesis("Ha ha ha ha ha ha", -0.2, 0.3, is_finished=False), ""),
        (Hypothesis("(laughs) Go on.", -1.3, 0.6, is_finished=True), "Go on."),
        (Hypothesis("Yes.", -1.3, 0.3, is_finished=True), "Yes."),
    ],
)
def test_low_confidence_only_rejects_possible_noise(hypothesis, expected):
    assert hypothesis.spoken_text == expected


@pytest.mark.parametrize(
    ("is_finished", "expected"), [(False, "It is five,"), (True, "It is five, five, five, five, fi")]
)
def test_unfinished_repetition_loop_is_collapsed(is_finished, expected):
    assert Hypothesis("It is five, five, five, five, fi", -0.2, 0.01, is_finished).spoken_text == expected
