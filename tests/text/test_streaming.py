import math

from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer, normalize_text
from offhook.text.streaming import STEP_CHARS, STEP_INTERVAL_S, TextPacer


def create_pacer():
    return TextPacer(TextNormalizer("English", Lexicon()))


def join_segments(segments):
    return "".join(segment.text for segment in segments)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["It is $4.", "75. ", "Hel", "lo ", " ", "Go on. " * 90]), st.booleans())))
def test_batches_join_into_whole_normalized_text(writes):
    pacer = create_pacer()
    batches = []
    for text, should_pop in writes:
        pacer.write(text, last=False)
        if should_pop and (batch := pacer.pop_batch(0)):
            batches.append(batch)
    pacer.write("", last=True)
    while pacer.next_timer_at < math.inf:
        batches.append(pacer.pop_batch(pacer.next_timer_at))
    expected = normalize_text("".join(text for text, _ in writes), "English", Lexicon())
    assert "".join(join_segments(batch.segments) for batch in batches) == join_segments(expected)
    assert [batch.last for batch in batches] == [False] * (len(batches) - 1) + [True]


def test_long_text_is_normalized_in_timed_steps():
    pacer = create_pacer()
    pacer.write("Go on. " * 200, last=True)
    assert 0 < len(join_segments(pacer.pop_batch(0).segments)) <= STEP_CHARS
    assert pacer.pop_batch(0) is None and pacer.next_timer_at == STEP_INTERVAL_S


def test_stalled_text_is_flushed_once_despite_whitespace():
    pacer = create_pacer()
    pacer.write("One moment", last=False)
    segments = pacer.pop_batch(0).segments
    flush_at = pacer.next_timer_at
    pacer.write(" ", last=False)
    segments += pacer.pop_batch(flush_at / 2).segments
    batch = pacer.pop_batch(flush_at)
    assert join_segments(segments + batch.segments).strip() == "One moment"
    assert batch.flush and not batch.last and pacer.next_timer_at == math.inf
