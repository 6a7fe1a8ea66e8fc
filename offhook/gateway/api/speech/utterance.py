"""Synthesizes and encodes the text of one speech request."""

import asyncio
import gc
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic

import numpy as np

from offhook.codecs.formats import StreamEncoder
from offhook.gateway.api.speech.feed import TextFeed
from offhook.gateway.api.speech.options import SpeechOptions
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.metrics import AudioMeter
from offhook.synthesis import Pcm, Synthesizer, Voice
from offhook.text.lexicon import Lexicon
from offhook.text.normalizer import TextNormalizer

# Calls share the event loop, so a long chunk is encoded in slices.
FIRST_SLICE_S = 0.2
SLICE_S = 1.0
MIN_LEAD_S = 0.3
SEND_TIMEOUT_S = 300  # Long, because a client that plays in real time can hold a minute of audio in its own buffers.
IDLE_TIMEOUT_S = 10
# Each PyAV filter leaves a reference cycle. The collector counts its few objects, not its 200 kB.
ENCODERS_PER_COLLECTION = 250

SendCallback = Callable[[bytes], Awaitable[None]]
_encoder_counter = count(1)
_ENCODER_POOL = ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 4), "compressor")


class Utterance:
    def __init__(
        self,
        synthesizer: Synthesizer,
        voice: Voice,
        options: SpeechOptions,
        *,
        lexicon: Lexicon,
        meter: AudioMeter,
        send_lock: asyncio.Lock,
        on_close: Callable[["Utterance"], None],
    ) -> None:
        self._voice = voice
        self.encoding = options.build_encoding()
        self.stream = synthesizer.open_stream(voice, options.build_stream_options())
        self._meter = meter
        self._send_lock = send_lock
        self._underrun_at = 0.0  # For a listener who plays in real time.
        self._on_close = on_close
        self._source_rate = synthesizer.sample_rate
        self._encoder: StreamEncoder | None = None
        self._has_sent_audio = asyncio.Event()
        self._speed = voice.speed  # The speed of the chunk that is being encoded.
        self._sent_at = monotonic()
        self.text = TextFeed(self.stream, TextNormalizer(voice.language, lexicon), self._has_sent_audio)
        self._feed_task = asyncio.create_task(self._feed_text())

    @property
    def is_idle(self) -> bool:
        """Whether the text is incomplete, and neither text nor audio has been transferred for IDLE_TIMEOUT_S."""
        return not self.text.is_complete and monotonic() > max(self.text.written_at, self._sent_at) + IDLE_TIMEOUT_S

    def change_voice(self, voice: Voice) -> None:
        change = self._voice.compute_change(voice)
        self._voice = voice
        self.text.change_voice(change)

    async def stream_audio(self, send: SendCallback) -> None:
        """Send all of the audio. Raise ConnectionError if the client has disconnected or stopped reading."""
        slice_s = FIRST_SLICE_S
        async for audio in self.stream:
            self._meter.observe_audio(audio)
            pcm = audio.pcm
            self._speed = audio.speed
            while len(pcm):
                sample_count = round(slice_s * self._source_rate)
                slice_s = SLICE_S
                await self._encode_and_send(pcm[:sample_count], send)
                pcm = pcm[sample_count:]
        await self._feed_task
        if slice_s == FIRST_SLICE_S:  # The text produced no audio, and players reject an empty file.
            await self._encode_and_send(np.zeros(round(slice_s * self._source_rate), np.float32), send)
        await self._encode_and_send(None, send)

    def close(self) -> None:
        self.text.close()
        self._feed_task.cancel()
        self.stream.close()
        self._on_close(self)
        self._encoder = None

    @property
    def _encodes_inline(self) -> bool:
        return self.encoding.format in ("pcm", "mulaw", "wav") and self._speed == 1

    async def _feed_text(self) -> None:
        try:
            await self.text.run()
        except Exception:
            self.stream.close()  # Otherwise `stream_audio` would wait for more audio, and never see the error.
            raise

    async def _encode_and_send(self, pcm: Pcm | None, send: SendCallback) -> None:
        if (slack_s := self._underrun_at - MIN_LEAD_S - monotonic()) > 0:
            # One stream sends per event loop iteration, so that speech requests cannot starve calls.
            # A stream whose listener is about to underrun does not wait behind those that are far ahead.
            with suppress(TimeoutError):
                async with asyncio.timeout(slack_s), self._send_lock:
                    await asyncio.sleep(0)
        if pcm is not None:
            self._underrun_at = max(self._underrun_at, monotonic()) + len(pcm) / self._source_rate / self._speed
        encode = partial(self._encode_pcm, pcm)
        data = (
            encode()
            if self._encodes_inline
            else await asyncio.get_running_loop().run_in_executor(_ENCODER_POOL, encode)
        )
        if data:
            self._has_sent_audio.set()
            self._sent_at = monotonic()
            try:
                async with asyncio.timeout(SEND_TIMEOUT_S):
                    await send(data)
            except TimeoutError:
                raise ConnectionError(f"The client read nothing for {SEND_TIMEOUT_S} s.") from None

    def _encode_pcm(self, pcm: Pcm | None) -> bytes:
        if not (encoder := self._encoder):  # Created lazily, so that a refused request costs nothing.
            if not self._encodes_inline and next(_encoder_counter) % ENCODERS_PER_COLLECTION == 0:
                gc.collect()
            encoder = self._encoder = StreamEncoder(self._source_rate, self.encoding)
        encoder.converter.speed = self._speed
        return encoder.flush() if pcm is None else encoder.push(pcm)


class UtteranceManager:
    """Creates the speech API's utterances, and tracks the open ones so that a drain can wait for them."""

    def __init__(self, engine: EngineHandle, lexicon: Lexicon, meter: AudioMeter) -> None:
        self._engine = engine
        self._lexicon = lexicon
        self._meter = meter
        self._open_utterances: set[Utterance] = set()
        self._send_lock = asyncio.Lock()

    def create_utterance(self, options: SpeechOptions) -> Utterance:
        synthesizer = self._engine.require_ready().synthesizer
        voice = synthesizer.resolve_voice(options.build_voice(self._engine))
        utterance = Utterance(
            synthesizer,
            voice,
            options,
            lexicon=self._lexicon,
            meter=self._meter,
            send_lock=self._send_lock,
            on_close=self._open_utterances.discard,
        )
        self._open_utterances.add(utterance)
        return utterance

    def has_active_utterances(self) -> bool:
        return not all(utterance.is_idle for utterance in self._open_utterances)
