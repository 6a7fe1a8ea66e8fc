from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.text.sentences import SentenceSplitter, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Vell costs $4.75 today. ", "Right?"],
        ["您好。", "订单已发货！」"],
        ["First part.\n\n", "Second part"],
        ["..."],
        [],
    ],
)
def test_sentence_ends(sentences):
    assert [segment.text for segment in split_sentences("".join(sentences))] == sentences


def push_chunks(text, split_points):
    splitter = SentenceSplitter()
    chunks = [text[start:end] for start, end in pairwise([0, *sorted(split_points), None])]
    return [segment for chunk in chunks for segment in splitter.push(chunk)] + splitter.push("", last=True)


def find_sentence_ends(segments):
    ends = accumulate(len(segment.text) for segment in segments)
    return [end for end, segment in zip(ends, segments, strict=True) if segment.ends_sentence]


@given(st.lists(st.integers(0, 90)))
def test_sentence_boundaries_are_independent_of_chunking(split_points):
    sentences = ["Dr. Vell costs $4.75 today. ", "Born in 1984. ", "Right?\n\n", "您好。", "订单已发货！」"]
    assert find_sentence_ends(push_chunks("".join(sentences), split_points)) == list(accumulate(map(len, sentences)))


@given(st.text() | st.text("ab .!?\n\r\"'()。」é😀"), st.lists(st.integers(0, 30)))
def test_segments_concatenate_to_input(text, split_points):
    for segments in (split_sentences(text), push_chunks(text, split_points)):
        assert "".join(segment.text for segment in segments) == text


def test_word_is_emitted_once_complete():
    splitter = SentenceSplitter()
    assert [[segment.text for segment in splitter.push(chunk)] for chunk in ("It is $4.", "75", " to")] == [
        ["It is "],
        [],
        ["$4.75 "],
    ]


def test_sentence_boundaries_survive_windowing():
    assert find_sentence_ends(split_sentences("Please ask Dr. Vell first. " * 500)) == list(range(27, 13501, 27))
