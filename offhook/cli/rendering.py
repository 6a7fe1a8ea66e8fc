"""Synthesizes complete texts without real-time pacing, for output to files."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import closing

from offhook.codecs.tempo import SpeedConverter
from offhook.synthesis import Pcm, StreamOptions, Synthesizer, TextSegment, Voice


async def render_audio(
    synthesizer: Synthesizer,
    segments: Sequence[TextSegment],
    voice: Voice,
    sample_rate: int,
    *,
    trim_silence: bool = True,
) -> AsyncGenerator[Pcm, None]:
    converter = SpeedConverter(synthesizer.sample_rate, sample_rate)
    with closing(synthesizer.open_stream(voice, StreamOptions(paced=False, trim_silence=trim_silence))) as stream:
        stream.write(segments, last=True)
        async for chunk in stream:
            converter.speed = chunk.speed
            yield converter.push(chunk.pcm)
    yield converter.flush()
