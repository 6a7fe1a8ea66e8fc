from hypothesis import given
from hypothesis import strategies as st

from offhook.engine.scheduling.segmenter import TextSegmenter
from offhook.synthesis import TextSegment


class SegmentConsumer:
    """Consumes segments as a request does, for a model with a capacity of `capacity` characters."""

    def __init__(self, supports_streaming_text, capacity=60):
        self.segmenter = TextSegmenter(supports_streaming_text=supports_streaming_text)
        self.capacity = capacity
        self.segments = []
        self.current = None

    def write(self, *inputs, last=False):
        self.segmenter.write([TextSegment(text) if isinstance(text, str) else text for text in inputs], last=last)
        while self.current or not self.segmenter.is_blank:
            if not self.current:
                self.segmenter.start_segment()
                self.current = ""
            span = self.segmenter.pop_span(lambda text: min(len(text), self.capacity - len(self.current)))
            if span is None:
                break
            self.current += span.text
            if span.ends_segment:
                self.segments.append(self.current)
                self.current = None
        return self.segments


def test_streaming_model_takes_all_sentences_that_fit():
    sentences = ["One short sentence. ", "And another one. ", "A third, which does not fit."]
    assert SegmentConsumer(supports_streaming_text=True).write(*sentences, last=True) == [
        sentences[0] + sentences[1],
        sentences[2],
    ]
    assert SegmentConsumer(supports_streaming_text=False).write(*sentences, last=True) == sentences


def test_short_sentence_joins_the_next_one():
    consumer = SegmentConsumer(supports_streaming_text=True)
    assert consumer.write("Sure. ") == [] and not consumer.current
    assert consumer.write("It opens at nine. ") == ["Sure. It opens at nine. "]
    assert consumer.write("Bye.", last=True)[1:] == ["Bye."]


def test_flush_ends_an_incomplete_segment():
    for supports_streaming_text in (True, False):
        consumer = SegmentConsumer(supports_streaming_text)
        consumer.write(TextSegment("If you ", ends_sentence=False))
        consumer.segmenter.flush()
        assert consumer.write() == ["If you "]
        assert consumer.write("like.", last=True) == ["If you ", "like."]


def test_pause_ends_a_segment_and_follows_it():
    segmenter = TextSegmenter(supports_streaming_text=True)
    segmenter.write(
        [TextSegment(" ", False, 1), TextSegment("One ", False, 2), TextSegment("", False, 3), TextSegment("two.")],
        last=True,
    )
    assert segmenter.pop_directives()[0] == 1
    segmenter.start_segment()
    assert (segmenter.pop_directives()[0], segmenter.pop_span(len), segmenter.pop_directives()[0]) == (
        0,
        ("One ", True),
        5,
    )


def test_last_segment_is_not_a_single_word():
    sentences = ["A sentence of thirty letters. ", "A sentence of thirty letters. ", "Bye."]
    assert SegmentConsumer(supports_streaming_text=True).write(*sentences, last=True) == [
        sentences[0],
        sentences[1] + "Bye.",
    ]


def test_only_streaming_model_receives_incomplete_sentences():
    for supports_streaming_text, expected_text in ((True, "If you like, "), (False, "")):
        consumer = SegmentConsumer(supports_streaming_text)
        consumer.write("The first sentence. ")
        consumer.write(TextSegment("If you like, ", ends_sentence=False))
        assert consumer.current == expected_text
        assert consumer.write("I can check.")[1:] == ["If you like, I can check."]


def test_non_streaming_model_starts_with_the_first_clause():
    assert SegmentConsumer(supports_streaming_text=False).write(
        TextSegment("If you like, I can ", ends_sentence=False)
    ) == ["If you like, "]
    assert SegmentConsumer(supports_streaming_text=False).write("If you like, I can.") == ["If you like, I can."]


def test_long_sentence_splits_after_clause_or_word():
    assert SegmentConsumer(True, capacity=30).write("It costs 1,000 a year, and then some more besides", last=True) == [
        "It costs 1,000 a year, ",
        "and then some more besides",
    ]
    assert SegmentConsumer(True, capacity=12).write("one two three four", last=True) == ["one two ", "three four"]


@given(st.lists(st.builds(TextSegment, st.text("ab ,.\n"), st.booleans())), st.booleans(), st.integers(1, 40))
def test_segments_fit_and_contain_every_character_once(inputs, supports_streaming_text, capacity):
    consumer = SegmentConsumer(supports_streaming_text, capacity)
    for item in inputs:
        consumer.write(item)
    segments = consumer.write(last=True)
    assert consumer.segmenter.is_exhausted and consumer.current is None
    assert all(segment.strip() and len(segment) <= capacity for segment in segments)
    assert "".join("".join(segments).split()) == "".join("".join(item.text for item in inputs).split())
