import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.recognition.number_breaks import remove_number_breaks


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Twenty. Five.", "Twenty five."),
        ("en", "Make it nine. Thirty p.m.", "Make it nine thirty p.m."),
        ("en", "Two hundred. Forty. Six dollars.", "Two hundred forty six dollars."),
        ("en", "Four one five. Five five five. Zero one.", "Four one five five five five zero one."),
        (None, "May twenty. Third.", "May twenty third."),
        ("fr", "Neuf heures. Trente.", "Neuf heures trente."),
    ],
)
def test_split_number_is_rejoined(language, text, expected):
    assert remove_number_breaks(text, language) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I need two. One moment.",
        "Five. Oh, sorry.",
        "We are twenty. Three of us are children.",
        "Send a new one. Two.",
        "Am 3. 4. 2026.",
        "It is nine. Thanks.",
    ],
)
def test_separate_sentences_are_unchanged(text):
    assert remove_number_breaks(text, "en") == text


@given(st.lists(st.sampled_from(["Twenty", "Five", "new one", "3", ".", ". ", " ", "?", "好"])).map("".join))
def test_only_periods_and_case_change(text):
    assert remove_number_breaks(text, "en").replace(".", "").lower() == text.replace(".", "").lower()
