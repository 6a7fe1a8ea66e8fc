from hypothesis import given
from hypothesis import strategies as st

from offhook.codecs.mulaw import SILENCE
from offhook.recognition.audio_buffer import AudioBuffer

offsets = st.integers(0, 40)
steps = st.tuples(st.just("append"), st.binary()) | st.tuples(st.sampled_from(["end_at", "forget_before"]), offsets)


@given(st.lists(steps), st.integers(-10, 50), st.integers(0, 50))
def test_buffer_reads_like_whole_stream_with_discarded_audio_silent(steps, start, length):
    buffer = AudioBuffer()
    whole = b""
    for name, value in steps:
        getattr(buffer, name)(value)
        match name:
            case "append":
                whole += value
            case "end_at":
                whole = whole[:value].ljust(value, SILENCE)
            case "forget_before":
                whole = SILENCE * value + whole[value:]
    assert buffer.end == len(whole)
    assert buffer.read(start, start + length) == (SILENCE * 10 + whole + SILENCE * 100)[start + 10 :][:length]
