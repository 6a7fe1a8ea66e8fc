import pytest

from offhook.recognition.reference import count_word_errors


@pytest.mark.parametrize(("transcript", "expected"), [("a b c", 0), ("a c", 1), ("a x b c", 1), ("c b a", 2), ("", 3)])
def test_word_errors_are_the_edit_distance(transcript, expected):
    assert count_word_errors("A, b c.", transcript) == expected


@pytest.mark.parametrize(
    ("text", "transcript", "expected"),
    [("It's twelve dollars (in all).", "It is $12 in all", 0), ("订单已发货。", "订单已发", 1)],
)
def test_word_errors_ignore_spelling_and_count_chinese_characters(text, transcript, expected):
    assert count_word_errors(text, transcript) == expected
