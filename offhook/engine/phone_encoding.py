"""Encodes a step's audio for all of its calls at once. Mu-law is also a twelfth of the bytes to send to a client."""

from itertools import batched

from offhook.codecs import NO_SAMPLES
from offhook.codecs.mulaw import PhoneEncoder
from offhook.engine.scheduling.request import EventSink, RequestEvent
from offhook.synthesis import AudioChunk

MAX_BATCH_CHUNKS = 64  # Bounds the temporary arrays.


class PhoneEncodingBatch:
    """The chunks that are queued for clients, but are not yet encoded."""

    def __init__(self) -> None:
        self.chunks: list[tuple[PhoneEncoder, AudioChunk]] = []
        self.final_chunks: list[tuple[PhoneEncoder, AudioChunk]] = []
        """Each receives the audio that remains in its encoder."""

    def encode_chunks(self) -> None:
        """Replace each chunk's `pcm` with `mulaw`, in place."""
        for pairs in batched(self.chunks, MAX_BATCH_CHUNKS):
            encoders, chunks = zip(*pairs, strict=True)
            encoded = PhoneEncoder.push_batch(encoders, [chunk.pcm for chunk in chunks])
            for chunk, mulaw in zip(chunks, encoded, strict=True):
                chunk.pcm = NO_SAMPLES
                chunk.mulaw = mulaw
        for encoder, chunk in self.final_chunks:
            chunk.mulaw = encoder.flush()
        self.chunks.clear()
        self.final_chunks.clear()


class PhoneEncodingSink:
    """Forwards one request's events to `sink`, and adds its chunks to `batch`."""

    def __init__(self, sink: EventSink, batch: PhoneEncodingBatch, sample_rate: int) -> None:
        self._sink = sink
        self._batch = batch
        self._encoder: PhoneEncoder | None = PhoneEncoder(sample_rate)

    def __call__(self, event: RequestEvent) -> None:
        if encoder := self._encoder:
            if event is None:
                self._sink(final_chunk := AudioChunk(NO_SAMPLES))
                self._batch.final_chunks.append((encoder, final_chunk))
            elif isinstance(event, AudioChunk) and event.speed == 1:
                self._batch.chunks.append((encoder, event))
            elif isinstance(event, AudioChunk):  # Time-stretching precedes encoding, and the engine has no FFmpeg.
                event.phone_encoder = encoder
                self._encoder = None
        self._sink(event)
