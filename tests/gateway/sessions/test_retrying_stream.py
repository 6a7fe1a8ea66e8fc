import pytest
import structlog

from offhook.engine.backend import ONE_STREAM
from offhook.engine.models import load_backend
from offhook.engine.thread import run_engine_thread
from offhook.gateway.sessions.retrying_stream import RetryingStream
from offhook.synthesis import StreamOptions, TextSegment, Voice

SEGMENTS = [
    TextSegment("This is the first sentence. ", change={"speed": 1.5}),
    TextSegment("Here comes the second one. ", pause_s=0.1),
    TextSegment("And this is the last."),
]


async def synthesize_segments(monkeypatch, failing_indexes):
    """Return the sample count, the sentence ends and the last speed. The generations at `failing_indexes` raise."""
    backend = load_backend("tone")
    begin_generation = backend.begin_generation
    indexes = iter(range(100))

    def begin_or_raise(*args, **kwargs):
        return 1 / 0 if next(indexes) in failing_indexes else begin_generation(*args, **kwargs)

    async with run_engine_thread(backend, ONE_STREAM) as engine:
        monkeypatch.setattr(backend, "begin_generation", begin_or_raise)
        stream = RetryingStream(engine, Voice(), StreamOptions(paced=False), structlog.get_logger())
        stream.write(SEGMENTS, last=True)
        chunks = [chunk async for chunk in stream]
    sentence_ends = [chunk.spoken_chars for chunk in chunks if chunk.spoken_chars]
    return sum(len(chunk.pcm) for chunk in chunks), sentence_ends, chunks[-1].speed


@pytest.mark.parametrize("failing_index", [0, 1, 2])
async def test_one_error_neither_drops_nor_repeats_text(monkeypatch, failing_index):
    expected_samples, *expected = await synthesize_segments(monkeypatch, [])
    sample_count, *actual = await synthesize_segments(monkeypatch, [failing_index])
    assert actual == expected and sample_count == pytest.approx(expected_samples, rel=0.1)


async def test_second_error_is_raised(monkeypatch):
    with pytest.raises(Exception, match="division"):
        await synthesize_segments(monkeypatch, range(1, 100))
