"""Converts a synthesis stream's chunks to telephone audio."""

from offhook.codecs.mulaw import PhoneEncoder
from offhook.codecs.tempo import SpeedConverter
from offhook.synthesis import AudioChunk, Pcm, StreamFilter


class PhoneConverter(StreamFilter[AudioChunk, bytes]):
    """Returns complete mu-law frames. It time-stretches and encodes the chunks that the engine has not encoded."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._tempo = SpeedConverter(sample_rate, sample_rate)
        self._encoder: StreamFilter[Pcm, bytes] | None = None

    def push(self, chunk: AudioChunk) -> bytes:
        # A retried reply is a second stream, so audio from the first can still be buffered here.
        if chunk.mulaw is not None:
            return self.flush() + chunk.mulaw
        buffered = self.flush() if chunk.phone_encoder else b""
        self._encoder = chunk.phone_encoder or self._encoder or PhoneEncoder(self._sample_rate)
        self._tempo.speed = chunk.speed
        return buffered + self._encoder.push(self._tempo.push(chunk.pcm))

    def flush(self) -> bytes:
        encoder, self._encoder = self._encoder, None
        return encoder.push(self._tempo.flush()) + encoder.flush() if encoder else b""
